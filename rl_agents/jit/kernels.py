"""Compile a function of structs, once for each combination of their types."""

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
from numba.core import event

from rl_agents.jit.compiling import cached
from rl_agents.jit.functions import CannotCompile, with_jitted_helpers
from rl_agents.jit.structs import packed, type_of

ROOT = Path(__file__).parents[2]
SOURCES = [f"rl_agents/{each}" for each in ("jit", "core", "nn", "offline", "training", "algorithms")]
SOURCES += ["rl_envs/problems"]
MAX_WAIT = 60  # seconds
_kernels: dict[Hashable, Callable[..., Any] | str] = {}  # or why numba refused


def bound_kernel(function: Any, *arguments: Any, version: str = "", notice: str = "") -> Callable[[], Any]:
    """`function(*arguments)`, compiled and ready to call. Raises `CannotCompile` if numba refuses a user's code.

    `version` is that of the users' code which it reaches. Only without any is the result kept on disk, since a cache
    that names a user's class breaks once that class is gone. `notice` is shown if it has to be compiled.
    """
    if numba.config.DISABLE_JIT:
        return functools.partial(function, *arguments)
    keys, values = zip(*map(packed, arguments), strict=True)
    if (key := (function, version, keys)) not in _kernels:
        _kernels[key] = _compiled(function, tuple(type_of(each, version) for each in arguments), bool(version), notice)
    if isinstance(kernel := _kernels[key], str):
        raise CannotCompile(kernel)
    return functools.partial(kernel, *values)


@functools.cache
def _compiled(function: Any, signature: tuple[Any, ...], is_users: bool, notice: str) -> Callable[..., Any] | str:
    copy: Any = with_jitted_helpers(function)
    if not is_users:
        # numba's cache does not see edits to the files that a function calls into, so their hash goes in its name.
        digest = hashlib.sha256(f"{signature} {_source_hash()}".encode()).hexdigest()[:12]
        copy.__qualname__ = f"{function.__name__}_{digest}"
        kernel = cached(copy)
        with _one_process_at_a_time(kernel, digest), _announced(notice and f"{notice} The result is kept on disk."):
            return kernel.compile(signature)
    try:
        with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning), _announced(notice):
            return numba.njit(error_model="numpy")(copy).compile(signature)
    except Exception as error:  # the compiler raises errors of many kinds
        return _cause(error)


@contextlib.contextmanager
def _one_process_at_a_time(kernel: Any, name: str) -> Iterator[None]:
    """The workers of a comparison start together. Those that wait find the result in the cache."""
    with contextlib.ExitStack() as stack:
        if folder := kernel._cache.cache_path:
            with contextlib.suppress(OSError, NotImplementedError):  # too long a wait, or a disk with no locks
                stack.enter_context(filelock.FileLock(Path(folder, f"{name}.lock"), timeout=MAX_WAIT))
        yield


@contextlib.contextmanager
def _announced(notice: str) -> Iterator[None]:
    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            nonlocal notice
            if notice:
                print(notice, file=sys.stderr, flush=True)
            notice = ""

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


def _cause(error: Exception) -> str:
    """numba reports each enclosing call first."""
    if isinstance(error, CannotCompile):
        return str(error)
    lines = [line.strip(" -") for line in str(error).splitlines()]
    causes = [lines[at + 1] for at, line in enumerate(lines[:-1]) if "Failed in nopython mode" in line]
    places = re.findall(r'File "(.*)", line (\d+)', str(error))
    place = next(
        (f" ({path}, line {number})" for path, number in places if "rl_agents" not in path and "numba" not in path), ""
    )
    cause = next((each for each in reversed(causes) if not each.startswith("Resolution")), "it does not take some call")
    return cause[:300] + place


@functools.cache
def _source_hash() -> str:
    paths = sorted(path for folder in SOURCES for path in (ROOT / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
