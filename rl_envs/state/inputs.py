"""The files and environment variables that some code reads. What it computed is reused only while they are unchanged.

An agent or an env may open a file that no setting names. So each path that the thread opens or lists is noted.
Installed packages, system files and paths that the code itself writes are left out. What compiled code reads without
going through Python is not seen.

An audit hook (`sys.addaudithook`) sees the most. But it can never be removed, and it halves the speed of `deepcopy`. So
it is for workers; in the user's own process, the usual functions for files are wrapped for a while instead.
"""

import builtins
import contextlib
import functools
import hashlib
import io
import os
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from rl_envs.state.variables import INSTALLED, is_users

SYSTEM = (*INSTALLED, "/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/", "/lib/")
# These read code, which a fingerprint covers already.
CODE_READERS = ("importlib", "_frozen_importlib", "tokenize", "linecache", "numba")
NO_FILE = "missing"
_Environ: Any = type(os.environ)
_stat, _thread = os.stat, threading.local()
PATCHING = threading.RLock()  # held while functions that belong to the whole process are replaced
_variables_lock, _variables_read = threading.Lock(), dict[object, dict[str, str | None]]()


@contextlib.contextmanager
def recording_inputs(with_hook: bool = True) -> Iterator[dict[str, str]]:
    """After the block, the dict has a hash for each path that this thread has tried to read, and not written to."""
    if with_hook:
        _install_audit_hook()
    inputs: dict[str, str] = {}
    read: dict[str, Any] = {}
    written, loaded = set[str](), set(sys.modules)
    outer = getattr(_thread, "recordings", ())
    _thread.recordings = (*outer, (read, written))
    try:
        with contextlib.nullcontext() if with_hook else _wrapped_file_functions():
            yield inputs
    finally:
        _thread.recordings = outer
    for name in sys.modules.keys() - loaded:  # modules imported meanwhile, which a fingerprint may have missed
        if (path := getattr(sys.modules[name], "__file__", None)) and is_users(name):
            read[path] = _stat_key(path)
    for path, stat_key in read.items():
        if not any(_overlap(os.path.abspath(path), each) for each in written):
            inputs[path] = content_hash(path) if _stat_key(path) == stat_key else "changed during the run"


@contextlib.contextmanager
def recording_environ() -> Iterator[dict[str, str | None]]:
    """The dict gets each environment variable that any thread reads in the block, with None if it is not set."""
    token, read = object(), dict[str, str | None]()
    with _variables_lock:
        _variables_read[token] = read
        os.environ.__class__ = _RecordedEnviron  # no audit event tells of a read, and code may hold the object itself
    try:
        yield read
    finally:
        with _variables_lock:
            del _variables_read[token]
            if not _variables_read:
                os.environ.__class__ = _Environ


class _RecordedEnviron(_Environ):
    def __getitem__(self, name: str) -> str | None:
        """`get`, `in`, `items`, `copy` and `os.getenv` all come through here."""
        value = None
        try:
            return (value := super().__getitem__(name))
        finally:
            for read in list(_variables_read.values()) if isinstance(name, str) else ():
                read.setdefault(name, value)


def content_hash(path: Any) -> str:
    """A hash of a file's bytes, or of the names in a folder. It counts as reading the path, even if it is cached."""
    for read, _ in getattr(_thread, "recordings", ()):
        read.setdefault(path, _stat_key(path))
    return _content_hash(os.path.abspath(path), _stat_key(path))


@functools.lru_cache(maxsize=4_096)
def _content_hash(path: str, stat_key: Any) -> str:
    """`stat_key` is there only to invalidate the cache."""
    try:
        if not os.path.isfile(path):
            return hashlib.sha256(repr(sorted(os.listdir(path))).encode()).hexdigest()[:16]
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except (OSError, ValueError):
        return NO_FILE


def _overlap(one: str, other: str) -> bool:
    """Whether two absolute paths are the same, or one lies inside the other."""
    one, other = os.path.join(one, ""), os.path.join(other, "")
    return one.startswith(other) or other.startswith(one)


def _stat_key(path: Any) -> tuple[int, ...] | None:
    with contextlib.suppress(OSError, ValueError):
        found = _stat(path)
        return found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None


@functools.cache
def _install_audit_hook() -> None:
    """Once for each process, since a hook cannot be removed."""
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("open", "os.listdir", "os.scandir", "os.mkdir"):
        _note(arguments[0], event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)))


@contextlib.contextmanager
def _wrapped_file_functions() -> Iterator[None]:
    """`os.stat` is behind `os.path.exists`, which NumPy's readers call before an `open` of their own."""

    def wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            path, mode = next(iter(args or kwargs.values()), "."), args[1] if args[1:] else kwargs.get("mode", "r")
            if isinstance(path, str | bytes | os.PathLike) and not (function is _stat and _is_folder(path)):
                _note(path, not set("wax+").isdisjoint(str(mode)))
            return function(*args, **kwargs)

        return functools.wraps(function)(call)

    with PATCHING, contextlib.ExitStack() as stack:
        for module, name in (builtins, "open"), (io, "open"), (os, "stat"), (os, "listdir"), (os, "scandir"):
            stack.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, wrapped(getattr(module, name)))
        yield


def _is_folder(path: Any) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return stat.S_ISDIR(_stat(path).st_mode)
    return False


def _note(path: Any, is_written: bool) -> None:
    recordings = getattr(_thread, "recordings", ())
    if not recordings or isinstance(path, int):
        return
    if not str(sys._getframe(2).f_globals.get("__name__")).startswith(CODE_READERS):
        path = os.fsdecode(path or ".")
        absolute = os.path.abspath(path)
        for read, written in recordings:
            if is_written:
                written.add(absolute)
            elif not absolute.startswith(SYSTEM) and "-info" + os.sep not in absolute:
                read.setdefault(path, _stat_key(path))
