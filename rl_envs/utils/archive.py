"""The one file format: a zip of NumPy arrays and a JSON header. It holds no pickle and is written atomically."""

import contextlib
import io
import json
import os
import zipfile
from typing import IO, Any

import numpy as np

from rl_envs.utils.files import PathLike, atomic_write

FORMAT_VERSION = 3


class DamagedFile(ValueError):
    """A file is not one of ours, or no longer whole."""


def write_archive(path: PathLike | IO[bytes], kind: str, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Store `header` and `arrays` at exactly `path`, or in an open binary file."""
    about = {"format": f"exact-rl {kind}", "version": FORMAT_VERSION, "arrays": list(arrays)}
    text = json.dumps(about | header, default=_plain)
    opened = atomic_write(path) if isinstance(path, str | os.PathLike) else contextlib.nullcontext(path)
    with opened as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("header.json", text)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_archive(path: PathLike | IO[bytes], kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and arrays of a file that `write_archive` wrote."""
    with open(path, "rb") if isinstance(path, str | os.PathLike) else contextlib.nullcontext(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if "policy.pth" in archive.namelist():
                    raise ValueError("it is SB3's: use its own class's load, and then from_sb3")
                header = json.loads(archive.read("header.json"))
                found, version = header["format"], int(header["version"])
                # The zip's own list of members has no checksum. Format 1 has no other.
                listed = [name.removesuffix(".npy") for name in archive.namelist() if name != "header.json"]
                arrays = {
                    name: _read_array(archive, name) for name in dict.fromkeys([*header.get("arrays", ()), *listed])
                }
        except MemoryError:
            raise
        except Exception as error:  # one wrong bit can make zipfile, zlib or NumPy raise nearly anything
            raise DamagedFile(
                f"{path} is not an exact-rl {kind} file, or it is damaged or cut short ({error})"
            ) from None
    check_format(path, kind, found, version)
    return header, arrays


def check_format(path: Any, kind: str, found: Any, version: int) -> None:
    if found != f"exact-rl {kind}":
        raise ValueError(f"{path} holds {found!r}, not an exact-rl {kind}")
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}; this release reads up to {FORMAT_VERSION}. Upgrade.")


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    content = archive.read(f"{name}.npy")  # to its end, where the checksum is tested
    return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{value!r} cannot be stored: files hold only arrays and JSON")
