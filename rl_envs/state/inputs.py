"""The files and environment variables that some code reads. What it computed is reused only while they are unchanged.

An agent or an env may open a file that no setting names. So an audit hook (`sys.addaudithook`) notes each path that the
thread opens or lists. Installed packages, system files and paths that the code itself writes are left out. What
compiled code reads without going through Python is not seen.
"""

import contextlib
import functools
import hashlib
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from rl_envs.state.variables import INSTALLED, is_users

SYSTEM = (*INSTALLED, "/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/", "/lib/")
# These read code, which a fingerprint covers already.
CODE_READERS = ("importlib", "_frozen_importlib", "tokenize", "linecache", "numba")
NO_FILE = "missing"
_Environ: Any = type(os.environ)
_thread = threading.local()
_variables_lock, _variables_read = threading.Lock(), dict[object, dict[str, str | None]]()


@contextlib.contextmanager
def recording_inputs() -> Iterator[dict[str, str]]:
    """After the block, the dict has a hash for each path that this thread has tried to read, and not written to."""
    _install_audit_hook()
    inputs: dict[str, str] = {}
    read: dict[str, Any] = {}
    written, loaded = set[str](), set(sys.modules)
    outer = getattr(_thread, "recordings", ())
    _thread.recordings = (*outer, (read, written))
    try:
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
        found = os.stat(path)
        return found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None


@functools.cache
def _install_audit_hook() -> None:
    """Once for each process, since a hook cannot be removed."""
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("open", "os.listdir", "os.scandir", "os.mkdir") and getattr(_thread, "recordings", None):
        if isinstance(arguments[0], int) or str(sys._getframe(1).f_globals.get("__name__")).startswith(CODE_READERS):
            return
        path = os.fsdecode(arguments[0] or ".")
        absolute = os.path.abspath(path)
        for read, written in _thread.recordings:
            if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
                written.add(absolute)
            elif not absolute.startswith(SYSTEM) and "-info" + os.sep not in absolute:
                read.setdefault(path, _stat_key(path))
