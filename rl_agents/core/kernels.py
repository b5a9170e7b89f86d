"""Compile a function of structs, once for each combination of their types."""

import functools
import hashlib
import warnings
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import numba

from rl_agents.core.compiling import cached
from rl_agents.core.functions import CannotCompile, with_jitted_helpers
from rl_agents.core.structs import packed, type_of

ROOT = Path(__file__).parents[2]
SOURCES = ("rl_agents/core", "rl_agents/training", "rl_agents/algorithms", "rl_envs/problems")
_kernels: dict[Hashable, Callable[..., Any] | str] = {}  # or why numba refused


def bound_kernel(function: Any, *arguments: Any, version: str = "") -> Callable[[], Any]:
    """`function(*arguments)`, compiled and ready to call. Raises `CannotCompile` if numba refuses a user's code.

    `version` is that of the users' code which it reaches. Only without any is the result kept on disk, since a cache
    that names a user's class breaks once that class is gone.
    """
    if numba.config.DISABLE_JIT:
        return functools.partial(function, *arguments)
    keys, values = zip(*map(packed, arguments), strict=True)
    if (key := (function, version, keys)) not in _kernels:
        _kernels[key] = _compiled(function, tuple(type_of(each, version) for each in arguments), bool(version))
    if isinstance(kernel := _kernels[key], str):
        raise CannotCompile(kernel)
    return functools.partial(kernel, *values)


@functools.cache
def _compiled(function: Any, signature: tuple[Any, ...], is_users: bool) -> Callable[..., Any] | str:
    copy: Any = with_jitted_helpers(function)
    if not is_users:
        # numba's cache does not see edits to the files that a function calls into, so their hash goes in its name.
        digest = hashlib.sha256(f"{signature} {_source_hash()}".encode()).hexdigest()[:12]
        copy.__qualname__ = f"{function.__name__}_{digest}"
        return cached(copy).compile(signature)
    try:
        with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
            return numba.njit(error_model="numpy")(copy).compile(signature)
    except Exception as error:  # the compiler raises errors of many kinds
        return _cause(error)


def _cause(error: Exception) -> str:
    """numba reports each enclosing call first."""
    if isinstance(error, CannotCompile):
        return str(error)
    lines = [line.strip(" -") for line in str(error).splitlines()]
    after_failures = [lines[at + 1] for at, line in enumerate(lines[:-1]) if "Failed in nopython mode" in line]
    return next(filter(None, [*reversed(after_failures), *lines]), type(error).__name__)[:300]


@functools.cache
def _source_hash() -> str:
    paths = sorted(path for folder in SOURCES for path in (ROOT / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
