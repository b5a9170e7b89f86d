"""Experiment files, in TOML."""

import os
import re
import sys
import tomllib
from pathlib import Path
from typing import Any

from rl_agents.experiments.errors import error_prefix
from rl_agents.experiments.spec import Experiment
from rl_envs.utils.files import PathLike, read_text

MAX_FILE_BYTES = 10_000_000
FILE_OPTIONS = ("map_file", "mdp")
OPTIONS = ("options", "settings", "sweep")


def read_file(path: PathLike) -> tuple[dict[str, Any], str]:
    """The data and the text of a TOML file. Paths in it are relative to the file, and modules may lie beside it."""
    text = read_text(path, MAX_FILE_BYTES)
    with error_prefix(str(path)):
        data = _toml(text)
        Experiment.check_names(data)
        if missing := [key for key in ("envs", "agents") if key not in data]:
            raise ValueError(f"the key {missing[0]} is missing")
    folder = Path(path).parent
    sys.path += [str(folder.resolve())] * (str(folder.resolve()) not in sys.path)
    return _with_paths(data, folder, False), text


def _with_paths(value: Any, folder: Path, is_option: bool, key: str = "") -> Any:
    """A text in an option or a setting is a path if there is such a file beside the experiment's."""
    if isinstance(value, dict):
        return {name: _with_paths(each, folder, is_option or name in OPTIONS, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_paths(each, folder, is_option, key) for each in value]
    if not (is_option and isinstance(value, str) and value):
        return value
    path = os.path.join(folder, os.path.expanduser(value))
    is_path = key in FILE_OPTIONS or os.path.isfile(path) or ("/" in value and os.path.isdir(path))
    return os.path.normpath(path) if is_path else value


def _toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Quoting the line shows up what was pasted in unseen, such as a non-breaking space.
        lines = [text.split("\n")[int(number) - 1][:200] for number in re.findall(r"at line (\d+)", str(error))]
        raise ValueError(": ".join([str(error), *map(repr, lines)])) from None
