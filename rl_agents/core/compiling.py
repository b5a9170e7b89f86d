"""Compile with numba, and keep the result on disk so that the next process starts fast."""

import contextlib
import functools
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """A kernel for Python to call. Ctrl-C waits for its end, since numba would turn it into a `SystemError`."""
    kernel: Any = cached(function)
    if not is_jitted(kernel):
        return function

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if not kernel.overloads:
            kernel.compile(tuple(map(numba.typeof, args)))  # this can take seconds, and is safe to interrupt
        with interrupts_held():
            return kernel(*args)

    return cast(Function, call)


def cached(function: Function, **options: Any) -> Function:
    """`numba.njit` with a cache. The cache watches one file, so keep compiled helpers in their caller's file."""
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


class _ForgivingCache(FunctionCache):
    """A damaged cache, or a full disk, costs a compilation and nothing more."""

    def load_overload(self, *args: Any) -> Any:
        try:
            return super().load_overload(*args)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *args: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(*args)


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


@contextlib.contextmanager
def interrupts_held() -> Iterator[None]:
    """Put off Ctrl-C until the block has ended."""
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield
        return
    caught: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, frame: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if caught:
            signal.raise_signal(signal.SIGINT)
