"""To and from a table with a row for each step: a DataFrame, or a CSV file as people save it."""

import contextlib
import csv
import io
import json
import math
import os
import re
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_agents.offline.steps import BadStep, Steps, assembled, check_spaces, parts_of
from rl_envs.model.frames import FLAGS, MAX_CSV_BYTES, Place, each_distinct, label_of, numbers_in, parsed_csv
from rl_envs.utils.files import read_text
from rl_envs.utils.spaces import leaves, space_from_data, space_to_data

REQUIRED = ("observation", "action", "reward", "next_observation", "terminated")
NUMBERED = ("observation", "next_observation", "action_mask", "next_action_mask")  # these may have several columns
SPELLINGS = {
    "observation": "observation obs state",
    "next_observation": "nextobservation nextobs nextstate",
    "action": "action",
    "reward": "reward",
    "terminated": "terminated termination terminal",
    "done": "done",
    "truncated": "truncated truncation timeout",
    "probability": "probability prob propensity actionprobability actionprob behaviourprobability behaviorprobability",
    "episode": "episode episodeid",
    "time": "time step timestep",
    "action_mask": "actionmask",
    "next_action_mask": "nextactionmask",
}
NAMES = {each + plural: name for name, all_ in SPELLINGS.items() for each in all_.split() for plural in ("", "s")}
NAMES["probabilities"] = "probability"
SPACES = "exact-rl spaces"  # in a DataFrame's `attrs`


def to_frame(data: Steps) -> Any:
    import pandas

    space = data.observation_space
    columns = {"episode": data.episodes, "time": data.times}
    columns |= _spread("observation", parts_of(space, data.observations))
    columns |= {"action": data.actions, "reward": data.rewards}
    columns |= _spread("next_observation", parts_of(space, data.next_observations))
    columns |= {"terminated": data.terminated, "truncated": data.truncated, "probability": data.probabilities}
    if data.action_masks is not None:
        columns |= _spread("action_mask", [data.action_masks]) | _spread("next_action_mask", [data.next_action_masks])
    frame = pandas.DataFrame(columns)
    described = [space_to_data(space), space_to_data(data.action_space)]
    frame.attrs[SPACES] = json.dumps(described, default=lambda array: array.tolist())
    return frame


def _spread(name: str, parts: list[np.ndarray]) -> dict[str, np.ndarray]:
    columns = [column for part in parts for column in part.reshape(len(part), -1).T]
    return {name: columns[0]} if len(columns) == 1 else {f"{name}_{at}": each for at, each in enumerate(columns)}


@contextlib.contextmanager
def fields_of(source: Any, env: Any, observation_space: Any, action_space: Any) -> Iterator[dict[str, Any]]:
    """Yields the arguments of `Dataset`. An error in the block gets the name of the file and of the row."""
    import pandas

    is_file = isinstance(source, str | os.PathLike)
    text = read_text(source, MAX_CSV_BYTES) if is_file else ""
    place: Place = "line {}".format if is_file else "row {}".format
    if env is not None:
        env = gym.make(env) if isinstance(env, str) else env
        prefix = "single_" if isinstance(env, gym.vector.VectorEnv) else ""
        observation_space, action_space = (getattr(env, f"{prefix}{each}_space") for each in ("observation", "action"))
    try:
        frame = parsed_csv(_from_header(text)) if is_file else pandas.DataFrame(source)
        kept = [space_from_data(each) for each in json.loads(getattr(source, "attrs", {}).get(SPACES, "[]"))]
        given = observation_space, action_space
        known = [kept[at] if kept and each is None else each for at, each in enumerate(given)]
        columns = _in_order(_columns(frame), place)
        try:
            yield _fields(columns, place, *known)
        except BadStep as error:
            raise ValueError(f"{place(columns['action'][0].index[error.step])}: {error.cause}") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{source}: {error}" if is_file else str(error)) from None


def _from_header(text: str) -> str:
    """With the lines above the header emptied, so that the others keep their numbers."""
    lines = io.StringIO(text, newline=None).readlines()
    for at, line in enumerate(lines[:1_000]):
        if {"action", "reward"} <= {_name_of(cell)[0] for cell in re.split(r"[,;\t|]", line)}:
            return "\n" * at + "".join(lines[at:])
    return text


def _name_of(title: Any) -> tuple[str | None, int]:
    """Our name for a column, and its number among those of that name."""
    plain = re.sub(r"[\W_]+", "", str(title)).lower()
    stem = plain.rstrip("0123456789")
    name = NAMES.get(stem)
    return (name, int(plain[len(stem) :] or 0)) if stem == plain or name in NUMBERED else (None, 0)


def _columns(frame: Any) -> dict[str, list[Any]]:
    found: dict[str, dict[int, Any]] = {}
    for at, title in enumerate(frame.columns):
        name, number = _name_of(title)
        if name is None:
            continue
        if number in found.setdefault(name, {}):
            raise ValueError(f"the columns {found[name][number].name!r} and {title!r} both stand for {name}")
        found[name][number] = frame.iloc[:, at]
    for name in REQUIRED:
        if name not in found and not (name == "terminated" and "done" in found):
            titles = ", ".join(repr(title) for title in frame.columns[:20])
            raise ValueError(f"there is no column {name}; it takes {', '.join(REQUIRED)}, not {titles}")
    for name in ("observation", "action_mask"):
        if found.get(name, {}).keys() != found.get(f"next_{name}", {}).keys():
            raise ValueError(f"each column of {name} needs one of next_{name} with the same number, and the reverse")
    if not len(frame):
        raise ValueError("there is no row under the header")
    return {name: [each[number] for number in sorted(each)] for name, each in found.items()}


def _in_order(columns: dict[str, list[Any]], place: Place) -> dict[str, list[Any]]:
    """Each episode's rows together, by their time if that is a number. The episode becomes a number."""
    import pandas

    if "episode" not in columns:
        return columns
    codes, labels = each_distinct(column := columns["episode"][0], "episode", place, label_of)
    episodes, times = pandas.Series(labels, dtype=object).factorize()[0][codes], np.zeros(len(codes))
    if "time" in columns:
        with contextlib.suppress(ValueError):  # it may be the time of day
            times = numbers_in(columns["time"][0], "time", place)
    order = np.lexsort([times, episodes])
    columns = columns | {"episode": [pandas.Series(episodes, column.index)]}
    return {name: [each.iloc[order] for each in group] for name, group in columns.items()}


def _fields(columns: dict[str, list[Any]], place: Place, space: Any, action_space: Any) -> dict[str, Any]:
    def numbers(name: str) -> np.ndarray:
        return np.column_stack([numbers_in(each, name, place) for each in columns[name]])

    def flags(name: str) -> np.ndarray:
        return np.column_stack([_flags(each, name, place) for each in columns[name]])

    actions = numbers("action")[:, 0]
    truncated = flags("truncated")[:, 0] if "truncated" in columns else np.zeros(len(actions), bool)
    terminated = flags("terminated")[:, 0] if "terminated" in columns else flags("done")[:, 0] & ~truncated
    if "done" in columns:
        truncated |= flags("done")[:, 0] & ~terminated
    if "episode" in columns:  # an episode whose rows just stop was cut off
        truncated[:-1] |= (np.diff(columns["episode"][0]) != 0) & ~terminated[:-1]

    # Nothing follows a terminated step, so its next observation may be left out.
    columns["next_observation"] = [
        after.astype(object).mask(is_left_out, before.to_numpy()) if is_left_out.any() else after
        for before, after in zip(columns["observation"], columns["next_observation"], strict=True)
        for is_left_out in [_is_empty(after) & terminated]
    ]
    for column in columns["observation"] + columns["next_observation"]:
        _check_separators(column, place)
    before, after = numbers("observation"), numbers("next_observation")
    fields = {"actions": actions, "rewards": numbers("reward")[:, 0], "terminated": terminated, "truncated": truncated}
    if "probability" in columns:
        column = columns["probability"][0]
        probabilities, is_given = np.full(len(actions), np.nan), ~_is_empty(column)
        probabilities[is_given] = numbers_in(column[is_given], "probability", place) if is_given.any() else []
        fields["probabilities"] = probabilities
    if "action_mask" in columns:
        fields |= {f"{name}s": flags(name) for name in ("action_mask", "next_action_mask")}
    if action_space is None:
        action_space = _counting(actions, len(columns.get("action_mask", ())))
    space = _guessed(np.concatenate([before, after])) if space is None else space
    check_spaces(space, action_space)
    fields |= {"observations": _batch(space, before), "next_observations": _batch(space, after)}
    why = "their cells in the table were empty" if "probability" in columns else "the table had no column probability"
    return fields | {"observation_space": space, "action_space": action_space, "why_unknown": why}


def _check_separators(column: Any, place: Place) -> None:
    """1,200 would be read as 1.2."""
    if column.dtype.kind not in "biuf":
        for row, cell in column[column.astype(str).str.fullmatch(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")].items():
            raise ValueError(
                f"{place(row)}: the observation {cell!r} may or may not have a thousands separator; "
                "write it with none, and with a decimal point"
            )


def _is_empty(column: Any) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.isna().to_numpy()
    return (column.isna() | column.astype(str).str.strip().isin(["", "NA", "N/A"])).to_numpy()


def _flags(column: Any, name: str, place: Place) -> np.ndarray:
    def read(cell: Any) -> bool:
        if str(cell).lower() not in FLAGS:
            raise ValueError("is neither true nor false")
        return FLAGS[str(cell).lower()]

    codes, flags = each_distinct(column, name, place, read)
    return np.array(flags)[codes]


def _counting(numbers: np.ndarray, size: int = 0) -> spaces.Discrete:
    """From 0, or from the least number if that is lower. What is not a whole number is refused later, with its row."""
    usable = numbers[abs(numbers) < 2**53]
    start = int(usable.min(initial=0))
    return spaces.Discrete(size or int(usable.max(initial=0)) + 1 - start, start=start)


def _guessed(observations: np.ndarray) -> spaces.Space[Any]:
    finite = observations[np.isfinite(observations)]
    if (finite != np.round(finite)).any():
        return spaces.Box(-np.inf, np.inf, observations.shape[1:], np.float64)
    parts = [_counting(column) for column in observations.T]
    if len(parts) == 1:
        return parts[0]
    return spaces.MultiDiscrete([int(each.n) for each in parts], start=[int(each.start) for each in parts])


def _batch(space: Any, table: np.ndarray) -> Any:
    shapes = [leaf.shape for leaf, _ in leaves(space, space)]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    if ends[-1] != table.shape[1]:
        raise ValueError(f"an observation from {space} takes {ends[-1]} columns, but there are {table.shape[1]}")
    parts = np.split(table, ends[:-1], axis=1)
    return assembled(space, (part.reshape(len(table), *shape) for part, shape in zip(parts, shapes, strict=True)))
