"""Compile a function of structs, once for each combination of their types.

Only kernels made wholly of our own code are kept on disk. A cache entry that names a user's class cannot be read once
that class is gone, and an edit to their files would go unseen. So a user's code is compiled in each process, and again
whenever its version changes (see `user_code.users_code`).
"""

import contextlib
import functools
import hashlib
import re
import sys
import warnings
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numba

from rl_agents.jit.decorators import cached, is_on_disk
from rl_agents.jit.internals import STRUCTS, warn_once
from rl_agents.jit.sources import SOURCE_STAMP
from rl_agents.jit.structs import packed
from rl_agents.jit.user_code import CannotCompile, with_jitted_helpers

if not STRUCTS.obstacle:
    from rl_agents.jit.struct_types import type_of

MAX_WAIT = 60  # seconds, for another process that compiles the same kernel
_kernels: dict[Hashable, Callable[..., Any] | str] = {}  # the kernel, or why numba refused it


def why_not_compiled() -> str:
    """Why `bound_kernel` gives plain Python, or "" if it compiles. Warns once if the cause is a change in numba."""
    if numba.config.DISABLE_JIT:
        return "NUMBA_DISABLE_JIT is set"
    return "" if STRUCTS.is_available() else STRUCTS.obstacle


def bound_kernel(function: Any, *arguments: Any, version: str = "", notice: str = "") -> functools.partial[Any]:
    """`function(*arguments)`, compiled and ready to call. Raises `CannotCompile` if numba refuses a user's code.

    `version` is that of the users' code which it reaches, and "" if there is none. `notice` is printed if it has to be
    compiled, and is not just loaded. If our own code cannot be compiled, the result's `func` is `function` itself.
    """
    if why_not_compiled():
        return functools.partial(function, *arguments)
    keys, values = zip(*map(packed, arguments), strict=True)
    if (key := (function, version, keys)) not in _kernels:  # the keys are much quicker to get than numba's types
        signature = tuple(type_of(each, version) for each in arguments)
        try:
            _kernels[key] = (_users_kernel if version else _our_kernel)(function, signature, notice)
        except Exception as error:  # numba has changed, or the user has put an odd value in one of our attributes
            cause = f"numba {numba.__version__} cannot compile {function.__name__}: {_cause(error)}"
            warn_once(f"{cause}. So it runs in plain Python, which is much slower")
            _kernels[key] = function
    if isinstance(kernel := _kernels[key], str):
        raise CannotCompile(kernel)
    return functools.partial(kernel, *(arguments if kernel is function else values))


@functools.cache
def _our_kernel(function: Any, signature: tuple[Any, ...], notice: str) -> Callable[..., Any]:
    copy: Any = with_jitted_helpers(function)
    # numba names the cache's files after the function. With a name for each signature, no two agents share a file.
    digest = hashlib.sha256(f"{signature} {SOURCE_STAMP}".encode()).hexdigest()[:12]
    copy.__qualname__ = f"{function.__name__}_{digest}"
    kernel = cached(copy)
    folder = kernel.stats.cache_path
    with _one_process_at_a_time(folder, digest):
        if notice and not is_on_disk(kernel, signature):
            print(f"{notice} The result is kept on disk." if folder else notice, file=sys.stderr, flush=True)
        return kernel.compile(signature)


@functools.cache
def _users_kernel(function: Any, signature: tuple[Any, ...], notice: str) -> Callable[..., Any] | str:
    copy = with_jitted_helpers(function)
    if notice:
        print(notice, file=sys.stderr, flush=True)
    try:
        with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
            return numba.njit(error_model="numpy")(copy).compile(signature)
    except Exception as error:  # the compiler raises errors of many kinds
        return _cause(error)


@contextlib.contextmanager
def _one_process_at_a_time(folder: str | None, name: str) -> Iterator[None]:
    """The workers of a comparison start together. Those that wait find the result in the cache."""
    with contextlib.ExitStack() as stack:
        if folder:
            with contextlib.suppress(OSError, NotImplementedError):  # too long a wait, or a disk with no locks
                stack.enter_context(filelock.FileLock(Path(folder, f"{name}.lock"), timeout=MAX_WAIT))
        yield


def _cause(error: Exception) -> str:
    """The innermost cause, and its line in a user's file. numba's message lists each enclosing call before it."""
    if isinstance(error, CannotCompile | AttributeError):  # the second comes from a name that numba lacks
        return str(error)
    lines = [line.strip(" -") for line in str(error).splitlines()]
    causes = [lines[at + 1] for at, line in enumerate(lines[:-1]) if "Failed in nopython mode" in line]
    causes = [cause for cause in causes if not cause.startswith("Resolution")]
    cause = causes[-1][:300] if causes else "it does not take some call"
    for path, number in re.findall(r'File "(.*)", line (\d+)', str(error)):
        if "rl_agents" not in path and "numba" not in path:
            return f"{cause} ({path}, line {number})"
    return cause
