"""Compile with numba, and keep the result on disk so that the next process starts fast."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """`numba.njit` with a cache. The cache watches one file, so keep compiled helpers in their caller's file."""
    try:
        return numba.njit(cache=True, error_model="numpy")(function)
    except RuntimeError:  # neither the install nor the home directory can be written to
        return numba.njit(error_model="numpy")(function)


def inlined(function: Function) -> Function:
    """A helper that is pasted into its compiled callers. A real call would count references to each array."""
    return numba.njit(inline="always", error_model="numpy")(function)


def jitable(function: Function) -> Function:
    """Leave a function plain for Python callers, and let compiled ones paste it in. It may not allocate arrays."""
    return register_jitable(forceinline=True, boundscheck=True, error_model="numpy", _nrt=False)(function)
