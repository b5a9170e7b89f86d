"""Compile with numba, and keep the result on disk so that the next process starts fast."""

import contextlib
import functools
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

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


def cached(function: Function) -> Function:
    """`numba.njit` with a cache. The cache watches one file, so keep compiled helpers in their caller's file."""
    kernel = numba.njit(error_model="numpy")(function)
    if is_jitted(kernel):
        with contextlib.suppress(RuntimeError):  # neither the install nor the home directory can be written to
            kernel._cache = _ForgivingCache(function)
    return kernel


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
