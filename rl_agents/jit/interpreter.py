"""Run a kernel as plain Python while that is quicker than compiling it.

Compiling the planner takes seconds, while Python solves a small model in milliseconds. So a kernel that is neither in
memory nor on disk is first run as the Python function that it is written as, with the Python source of its helpers too.
It does the same float64 operations in the same order, so each bit of the result is the same. Large inputs are compiled
at once, and so is everything after the process has spent `ALLOWANCE` seconds here.
"""

import functools
import time
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

MAX_ENTRIES = 5_000  # in the longest array
MAX_WORK = 5_000_000  # entries times sweeps, since a call cannot be abandoned once it has written into its arrays
ALLOWANCE = 2.0  # seconds in one process; beyond that, compiling pays


class Interpreter:
    def __init__(self) -> None:
        self.seconds_left = ALLOWANCE

    def takes(self, args: tuple[Any, ...]) -> bool:
        """Whether a call with these arguments is small enough."""
        entries = _longest(args)
        sweeps = max((each for each in args if type(each) is int), default=1)  # any integer may be a loop's length
        return self.seconds_left > 0 and entries <= MAX_ENTRIES and entries * sweeps <= MAX_WORK

    def call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        started = time.perf_counter()
        try:
            with np.errstate(all="ignore"):
                return _as_compiled(_plain(function)(*args))
        finally:
            self.seconds_left -= time.perf_counter() - started


INTERPRETER = Interpreter()


@functools.cache
def _plain(function: Any) -> FunctionType:
    """A copy that calls the Python source of its helpers too."""
    scope = function.__globals__
    kernels = [name for name in function.__code__.co_names if hasattr(scope.get(name), "py_func")]
    helpers = {name: _plain(scope[name].py_func) for name in kernels}
    return FunctionType(function.__code__, scope | helpers, argdefs=function.__defaults__)


def _longest(value: Any) -> int:
    """The size of the largest array in it."""
    if isinstance(value, tuple):
        return max(map(_longest, value), default=0)
    return value.size if isinstance(value, np.ndarray) else 1


def _as_compiled(result: Any) -> Any:
    """Compiled code returns Python's numbers, and not NumPy's."""
    if type(result) is tuple:
        return tuple(map(_as_compiled, result))
    return result.item() if isinstance(result, np.generic) else result
