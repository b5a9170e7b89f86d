"""The one file format: a zip of NumPy arrays and a JSON header. It holds no pickle and is written atomically."""

import contextlib
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

FORMAT_VERSION = 1
PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that replaces `path` only once it is whole and on disk."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_archive(path: PathLike | IO[bytes], kind: str, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Store `header` and `arrays` at exactly `path`, or in an open binary file."""
    text = json.dumps({"format": f"exact-rl {kind}", "version": FORMAT_VERSION, **header}, default=_plain)
    opened = atomic_write(path) if isinstance(path, str | os.PathLike) else contextlib.nullcontext(path)
    with opened as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("header.json", text)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_archive(path: PathLike | IO[bytes], kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and arrays of a file that `write_archive` wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read("header.json"))
            found, version = header["format"], int(header["version"])
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
                if name.endswith(".npy")
            }
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not an exact-rl {kind} file, or it is damaged or cut short ({error})") from None
    check_format(path, kind, found, version)
    return header, arrays


def check_format(path: Any, kind: str, found: Any, version: int) -> None:
    if found != f"exact-rl {kind}":
        raise ValueError(f"{path} holds {found!r}, not an exact-rl {kind}")
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}; this release reads up to {FORMAT_VERSION}. Upgrade.")


def read_text(path: PathLike, max_bytes: int) -> str:
    """A file that a user has typed."""
    with Path(path).open("rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise ValueError(f"{path} is above the limit of {max_bytes:,} bytes")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{value!r} cannot be stored: files hold only arrays and JSON")
