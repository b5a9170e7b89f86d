"""A stamp that changes whenever a Python file of `rl_agents` or `rl_envs` does."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[2]


def _files(folder: str) -> Iterator[tuple[str, int, int]]:
    """Sizes and times, as for Python's own `.pyc` files. Reading the contents would slow down each start."""
    for entry in os.scandir(folder) if os.path.isdir(folder) else ():
        if entry.name.endswith(".py") and entry.is_file():
            yield entry.name, entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _files(entry.path)


# Taken at import: by the first compilation, the files may no longer be those that this process runs.
_STATS = sorted(file for package in ("rl_agents", "rl_envs") for file in _files(str(ROOT / package)))
SOURCE_STAMP = hashlib.sha256(repr(_STATS).encode()).hexdigest()
