"""The files that a run reads, whoever names them. A stored run is reused only while they are unchanged."""

import contextlib
import functools
import hashlib
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from rl_envs.extraction.variables import INSTALLED, is_users

SYSTEM = (*INSTALLED, "/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/", "/lib/")
# These read code, which is in a run's identity already.
CODE_READERS = ("importlib", "_frozen_importlib", "tokenize", "linecache", "numba")
MISSING = "missing"
_run = threading.local()


@contextlib.contextmanager
def recording_inputs() -> Iterator[dict[str, str]]:
    """After the block, the dict has a hash for each path that this thread has tried to read, and not written to."""
    _listen()
    inputs: dict[str, str] = {}
    read: dict[str, Any] = {}
    written, loaded = set[str](), set(sys.modules)
    _run.files = read, written
    try:
        yield inputs
    finally:
        _run.files = None
    for name in sys.modules.keys() - loaded:  # imported by a name that no code spells out
        if (path := getattr(sys.modules[name], "__file__", None)) and is_users(name):
            read[path] = _stamp(path)
    for path, stamp in read.items():
        inside = os.path.join(os.path.abspath(path), "")
        if not any(
            os.path.join(each, "").startswith(inside) or inside.startswith(os.path.join(each, "")) for each in written
        ):
            inputs[path] = content_hash(path) if _stamp(path) == stamp else "changed during the run"


def content_hash(path: Any) -> str:
    """Of a file's bytes, or of the names in a folder."""
    return _content_hash(os.path.abspath(path), _stamp(path))


@functools.lru_cache(maxsize=4_096)
def _content_hash(path: str, stamp: Any) -> str:
    try:
        if not os.path.isfile(path):
            return hashlib.sha256(repr(sorted(os.listdir(path))).encode()).hexdigest()[:16]
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except (OSError, ValueError):
        return MISSING


def _stamp(path: Any) -> tuple[int, ...] | None:
    with contextlib.suppress(OSError, ValueError):
        found = os.stat(path)
        return found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None


@functools.cache
def _listen() -> None:
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("open", "os.listdir", "os.scandir", "os.mkdir") and getattr(_run, "files", None):
        if isinstance(arguments[0], int) or str(sys._getframe(1).f_globals.get("__name__")).startswith(CODE_READERS):
            return
        path = os.fsdecode(arguments[0] or ".")
        (read, written), whole = _run.files, os.path.abspath(path)
        if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            written.add(whole)
        elif not whole.startswith(SYSTEM) and "-info" + os.sep not in whole:
            read.setdefault(path, _stamp(path))
