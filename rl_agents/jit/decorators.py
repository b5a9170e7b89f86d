"""Decorators that compile a function of arrays and numbers with numba.

| Decorator | Called from | Kept on disk |
|---|---|---|
| `compiled` | Python, or compiled code | Yes |
| `cached`, `vectorised` | Compiled code; from Python, Ctrl-C is not held back | Yes |
| `inlined`, `jitted` | Compiled code | As part of their callers |
"""

import functools
import signal
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted, typeof_impl

from rl_agents.jit.internals import DISK_CACHE, HELPER_PIPELINE
from rl_agents.jit.interpreter import INTERPRETER
from rl_envs.internals.cpython import get_signal_handler, set_signal_handler

if not DISK_CACHE.obstacle:
    from rl_agents.jit import cache
if not HELPER_PIPELINE.obstacle:
    from rl_agents.jit import pipeline

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """A kernel for Python to call. Ctrl-C waits for its end, since numba would turn it into a `SystemError`."""
    kernel = cached(function)
    return cast(Function, _Kernel(kernel)) if is_jitted(kernel) else function  # as under NUMBA_DISABLE_JIT=1


def cached(function: Function, **options: Any) -> Function:
    """`numba.njit` with a disk cache."""
    kernel = numba.njit(error_model="numpy", **options)(function)
    if is_jitted(kernel) and DISK_CACHE.is_available():
        cache.attach(kernel, needs_compiler=not _is_planning(function))
    return kernel


def vectorised(function: Function) -> Function:
    """For long loops of arithmetic: sums may be reordered, and indices are not checked."""
    return cached(function, fastmath={"contract", "reassoc", "nsz"}, boundscheck=False)


def inlined(function: Function) -> Function:
    """A helper that numba inlines before it infers types. A real call would count references to each array."""
    return numba.njit(inline="always", error_model="numpy")(function)


def jitted(function: Any) -> Any:
    """A helper that LLVM inlines, and that Python cannot call. An index out of range is an error, as in Python."""
    options = pipeline.HELPER_OPTIONS if HELPER_PIPELINE.is_available() else {}
    return numba.njit(forceinline=True, boundscheck=True, error_model="numpy", **options)(function)


@functools.cache
def is_on_disk(kernel: Any, signature: Any) -> bool:
    """Whether a `cached` kernel would load its code for these types, and not compile it."""
    return not DISK_CACHE.obstacle and cache.holds(kernel, signature)


def _is_planning(function: Any) -> bool:
    """The planner's kernels are simple enough to load without numba's compiler, and to give the same bits in Python."""
    return function.__module__.startswith("rl_agents.planning.")


class _Kernel:
    """What `compiled` returns. It is a class so that numba can be told its type, and other kernels can call it."""

    def __init__(self, dispatcher: Any) -> None:
        functools.update_wrapper(self, dispatcher.py_func)
        self.dispatcher, self.py_func = dispatcher, dispatcher.py_func
        self._has_run = False  # to ask for `signatures` at each call would take longer than a small kernel

    def __call__(self, *args: Any) -> Any:
        if not (self._has_run or self.dispatcher.signatures):
            signature = tuple(map(numba.typeof, args))
            if _is_planning(self.py_func) and INTERPRETER.takes(args) and not is_on_disk(self.dispatcher, signature):
                return INTERPRETER.call(self.py_func, args)
            self.dispatcher.compile(signature)  # this can take seconds, and is safe to interrupt
        self._has_run = True
        with InterruptsHeld():
            return self.dispatcher(*args)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__  # pickled by name, like a function


typeof_impl.register(_Kernel, lambda kernel, _: numba.typeof(kernel.dispatcher))


class InterruptsHeld:
    """Put off Ctrl-C until the block has ended."""

    _previous: Any = None
    _is_caught = False

    def __enter__(self) -> None:
        if callable(get_signal_handler(signal.SIGINT)) and threading.current_thread() is threading.main_thread():
            self._previous = set_signal_handler(signal.SIGINT, self._catch)

    def __exit__(self, *_: Any) -> None:
        if self._previous is not None:
            set_signal_handler(signal.SIGINT, self._previous)
            if self._is_caught:
                signal.raise_signal(signal.SIGINT)

    def _catch(self, *_: Any) -> None:
        self._is_caught = True
