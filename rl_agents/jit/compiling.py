"""Compile with numba, and keep the result on disk so that the next process starts fast."""

import _signal  # type: ignore[import-not-found]
import contextlib
import functools
import pickle
import signal
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys

from rl_agents.jit.interpreting import INTERPRETER

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """A kernel for Python to call. Ctrl-C waits for its end, since numba would turn it into a `SystemError`."""
    kernel: Any = cached(function)
    if not is_jitted(kernel):
        return function
    may_be_interpreted = function.__module__.startswith("rl_agents.planning.")

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if not kernel.overloads:
            signature = tuple(map(numba.typeof, args))
            if may_be_interpreted and INTERPRETER.takes(args) and not _is_on_disk(kernel, signature):
                return INTERPRETER.call(function, args)
            kernel.compile(signature)  # this can take seconds, and is safe to interrupt
        with InterruptsHeld():
            return kernel(*args)

    vars(call)["_numba_type_"] = numba.typeof(kernel)  # so other kernels can call it too
    return cast(Function, call)


def cached(function: Function, **options: Any) -> Function:
    """`numba.njit` with a cache, which watches the files of the function's layer: call no helper outside of it."""
    kernel = numba.njit(error_model="numpy", **options)(function)
    if is_jitted(kernel):
        with contextlib.suppress(RuntimeError):  # neither the install nor the home directory can be written to
            kernel._cache = _ForgivingCache(function)
    return kernel


def vectorised(function: Function) -> Function:
    """For long loops of arithmetic: sums may be reordered, and indices are not checked."""
    return cached(function, fastmath={"contract", "reassoc", "nsz"}, boundscheck=False)


def is_jitted(kernel: Any) -> bool:
    """False under `NUMBA_DISABLE_JIT=1`, where numba hands back the plain function."""
    return hasattr(kernel, "signatures")


@functools.cache
def _is_on_disk(kernel: Any, signature: Any) -> bool:
    cache = kernel._cache
    try:
        return cache._index_key(signature, kernel.targetctx.codegen()) in cache._cache_file._load_index()
    except Exception:  # there is no cache, or a damaged one
        return False


class _ForgivingCache(FunctionCache):
    """A damaged cache, or a full disk, costs a compilation and nothing more."""

    @property
    def _layer(self) -> str:
        return self._py_func.__module__.split(".")[1]

    def _index_key(self, *args: Any) -> Any:
        return super()._index_key(*args), _layer_stamp(self._layer)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            if self._layer != "planning":
                return super().load_overload(signature, context)
            # numba would first import its whole compiler, for 0.2 s. These kernels need only its memory manager.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *args: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(*args)


@functools.cache
def _layer_stamp(layer: str) -> int:
    """numba itself sees only edits to the function's own file."""
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted((Path(__file__).parents[1] / layer).rglob("*.py")))))


def inlined(function: Function) -> Function:
    """A helper that is pasted into its compiled callers. A real call would count references to each array."""
    return numba.njit(inline="always", error_model="numpy")(function)


def jitted(function: Any) -> Any:
    """For compiled callers only, into which it is pasted. An index out of range is an error, as in Python."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return numba.njit(forceinline=True, boundscheck=True, pipeline_class=_ForCallersOnly, **options)(function)


class _ForCallersOnly(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *args: Any) -> None:
        super().__init__(typing, target, _Unfinished(target.codegen(), "helper"), *args)


class _Unfinished(JITCodeLibrary):
    """numba would optimise a helper and make its machine code, and then again for each caller: half of the time."""

    def _optimize_final_module(self) -> None:
        """The outermost caller does it."""

    def _finalize_final_module(self) -> None:
        whole: Any = vars(self)["_final_module"]
        needed = [str(each) for each in whole.global_variables if each.linkage == llvm.Linkage.common]
        self._final_module = llvm.parse_assembly("\n".join(needed))  # numba writes to these variables
        super()._finalize_final_module()
        self._final_module = whole


class InterruptsHeld:
    """Put off Ctrl-C until the block has ended. `signal`'s own wrappers would take longer than a small kernel."""

    _previous: Any = None
    _is_caught = False

    def __enter__(self) -> None:
        if callable(_signal.getsignal(signal.SIGINT)) and threading.current_thread() is threading.main_thread():
            self._previous = _signal.signal(signal.SIGINT, self._catch)

    def __exit__(self, *_: Any) -> None:
        if self._previous is not None:
            _signal.signal(signal.SIGINT, self._previous)
            if self._is_caught:
                signal.raise_signal(signal.SIGINT)

    def _catch(self, *_: Any) -> None:
        self._is_caught = True
