"""An experiment as data, read from Python values or a TOML file. Each error names the key."""

import contextlib
import itertools
import json
import math
import os
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.evaluation.sampling import check_range
from rl_agents.experiments.making import Wrapping
from rl_agents.experiments.registry import AGENTS, find_wrapper
from rl_envs import MDP
from rl_envs.extraction.unwrapping import single_env
from rl_envs.model.checks import check_count, check_flag, check_name, check_number
from rl_envs.model.files import PathLike, read_text
from rl_envs.rendering.text import printable

DEFAULTS: dict[str, Any] = {
    "envs": ("LectureMaze-v0", "ExactFrozenLake-v0"),
    "agents": ("q-learning", "dqn", "ppo"),
    "seeds": 5,
    "total_timesteps": 20_000,
    "gamma": 0.99,
    "checkpoints": 20,
    "episodes": 100,
    "deterministic": True,
    "wrappers": (),
}
MAX_RUNS, MAX_ROWS, MAX_CHECKPOINTS = 200_000, 10_000_000, 10_000
MAX_FILE_BYTES = 10_000_000
FILE_OPTIONS = ("map_file", "mdp")
OPTIONS = ("options", "settings", "sweep")
RANGES = ("return_range", "value_range")


@dataclass(frozen=True)
class EnvChoice:
    key: str  # where it was given, for messages
    label: str
    source: Any  # an id, `module:Class`, a class, a function or an env
    options: dict[str, Any]
    wrappers: tuple[Wrapping, ...]
    total_timesteps: int
    ranges: dict[str, Any]  # `return_range` and `value_range`, if given


@dataclass(frozen=True)
class AgentChoice:
    key: str
    label: str
    name: Any  # a name, `module:Class` or a class
    settings: dict[str, Any]
    preset: str | bool  # the agent whose preset to use, or whether to use its own


@dataclass(frozen=True)
class Experiment:
    envs: list[EnvChoice]
    agents: list[AgentChoice]
    seeds: list[int]
    gamma: float
    checkpoints: int
    episodes: int
    deterministic: bool


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` before the message of whatever a user's input makes go wrong."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{place}: {error}") from error
    except Exception as error:  # other people's envs and agents raise anything
        message = str(error).partition(" was raised from the environment creator")[0]
        is_clear = message and isinstance(error, ValueError | TypeError | AssertionError | OSError | gym.error.Error)
        raise ValueError(f"{place}: {message if is_clear else f'{type(error).__name__}: {message}'}") from error


def read_file(path: PathLike) -> tuple[dict[str, Any], str]:
    """The data and the text of a TOML file. Paths in it are relative to the file, and modules may lie beside it."""
    text = read_text(path, MAX_FILE_BYTES)
    with located(str(path)):
        data = _toml(text)
        for key in data:
            check_name("key", key, DEFAULTS)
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


def parse(data: Mapping[str, Any]) -> Experiment:
    for key in data:
        check_name("key", key, DEFAULTS)
    data = DEFAULTS | dict(data)
    steps, seeds = check_count("total_timesteps", data["total_timesteps"]), _seeds(data["seeds"])
    envs = [_env(f"envs[{at}]", entry, steps, data["wrappers"]) for at, entry in enumerate(listed(data["envs"]))]
    agents = [each for at, entry in enumerate(listed(data["agents"])) for each in _agents(f"agents[{at}]", entry)]
    _check_labels("envs", envs)
    _check_labels("agents", agents)
    checkpoints = check_count("checkpoints", data["checkpoints"], 1, MAX_CHECKPOINTS)
    runs = len(envs) * len(agents) * len(seeds)
    if runs > MAX_RUNS or runs * checkpoints > MAX_ROWS:
        raise ValueError(
            f"{runs:,} runs of {checkpoints:,} checkpoints is above the limit of {MAX_RUNS:,} runs or {MAX_ROWS:,} rows"
        )
    gamma, episodes = check_number("gamma", data["gamma"], 0, 1), check_count("episodes", data["episodes"], 2, 10**6)
    return Experiment(
        envs, agents, seeds, gamma, checkpoints, episodes, check_flag("deterministic", data["deterministic"])
    )


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def shown(value: Any) -> str:
    """A setting as a label or a report shows it."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=lambda each: getattr(each, "__name__", None) or str(each))


def _toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Quoting the line shows up what was pasted in unseen, such as a non-breaking space.
        lines = [text.split("\n")[int(number) - 1][:200] for number in re.findall(r"at line (\d+)", str(error))]
        raise ValueError(": ".join([str(error), *map(repr, lines)])) from None


def _seeds(seeds: Any) -> list[int]:
    if not isinstance(seeds, list | tuple | range | np.ndarray):
        return list(range(check_count("seeds", seeds, 1, MAX_RUNS)))
    check_count("the number of seeds", len(seeds), 1, MAX_RUNS)
    checked = [check_count("each of seeds", seed, 0, 2**31 - 1) for seed in seeds]
    if len(set(checked)) < len(checked):
        raise ValueError("seeds holds the same seed twice")
    return checked


def _env(key: str, entry: Any, steps: int, wrappers: Any) -> EnvChoice:
    with located(key):
        entry = _table(entry, "id", ("label", "options", "wrappers", "total_timesteps", *RANGES))
        source, options = entry["id"], _mapping("options", entry)
        if isinstance(source, MDP):
            source, options = "rl_envs/Tabular-v0", {"mdp": source, **options}
        elif hasattr(source, "num_envs") and not isinstance(source, gym.Env):
            source = single_env(source)
        if isinstance(source, gym.Env):
            name = source.unwrapped.spec.id if source.unwrapped.spec else type(source.unwrapped).__name__
        else:
            name = (
                getattr(getattr(source, "func", source), "__name__", "env") if callable(source) else _text("id", source)
            )
        label = _text("label", entry.get("label", name.removeprefix("rl_envs/").strip("<>")))
        steps = check_count("total_timesteps", entry.get("total_timesteps", steps))
        ranges = {name: check_range(name, entry[name]) for name in RANGES if name in entry}
        wrappers = tuple(_wrapping(at, each) for at, each in enumerate(listed(entry.get("wrappers", wrappers))))
        return EnvChoice(key, printable(label), source, options, wrappers, steps, ranges)


def _wrapping(at: int, entry: Any) -> Wrapping:
    with located(f"wrappers[{at}]"):
        entry = _table(entry, "name", ("options",))
        return find_wrapper(entry["name"]), _mapping("options", entry)


def _agents(key: str, entry: Any) -> list[AgentChoice]:
    with located(key):
        entry = _table(entry, "name", ("label", "settings", "sweep", "preset"))
        name, settings, sweep = entry["name"], _mapping("settings", entry), _mapping("sweep", entry)
        label = _text("label", entry.get("label", getattr(name, "__name__", str(name))))
        for setting in (*settings, *sweep):
            if setting in ("gamma", "seed", "env"):
                raise ValueError(f"{setting} is set by the experiment, for all agents alike")
        for setting, values in sweep.items():
            if setting in settings or not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
                raise ValueError(f"sweep.{setting} must be a list of values, for a key that is not in settings too")
        sweep = {setting: each.tolist() if isinstance(each, np.ndarray) else each for setting, each in sweep.items()}
        check_count("the number of points in sweep", math.prod(map(len, sweep.values())), 1, MAX_RUNS)
        preset, choices = entry.get("preset", True), []
        if not isinstance(preset, bool):
            check_name("preset", preset, AGENTS)
        for values in itertools.product(*sweep.values()):
            point = dict(zip(sweep, values, strict=True))
            full_label = " ".join([label, *(f"{setting}={shown(value)}" for setting, value in point.items())])
            choices.append(AgentChoice(key, printable(full_label), name, settings | point, preset))
        return choices


def _table(entry: Any, required: str, optional: tuple[str, ...]) -> Mapping[str, Any]:
    if not isinstance(entry, Mapping):
        return {required: entry}
    for key in entry:
        if key in DEFAULTS and key not in optional:
            raise ValueError(f"{key} belongs at the top, before the first [[table]] of a file")
        check_name("key", key, (required, *optional))
    if required not in entry:
        raise ValueError(f"the key {required} is missing")
    return entry


def _mapping(key: str, entry: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(value := entry.get(key, {}), Mapping):
        raise ValueError(f"{key} must be a table of names and values, not {value!r}")
    return dict(value)


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"{key} must be text, not {value!r}")
    return value


def _check_labels(key: str, choices: list[Any]) -> None:
    if not choices:
        raise ValueError(f"{key} is empty")
    first: dict[str, Any] = {}
    for choice in choices:
        if first.setdefault(choice.label, choice) is not choice:
            raise ValueError(
                f"{choice.key}: {first[choice.label].key} is called {choice.label!r} too; give one the key label"
            )
