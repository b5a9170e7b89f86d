"""A policy's file, as an array or as rows of text. What the rows mean is left to `policy_tables`."""

import csv
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rl_agents.experiments.errors import error_prefix
from rl_envs.utils.files import read_text

MAX_BYTES = 100_000_000
BRACKETED = re.compile(r'"[^"]*"|(\([^()"]*\))')  # a state such as (1, 2), where it has no quotes
RULE = re.compile(r"\s*[+|][-+|:=\s]*--[-+|:=\s]*|\s*\+[+\s]*\+\s*|```\w*|sep=.")  # frames, and Excel's hint


class Row(NamedTuple):
    place: str
    cells: list[str]
    is_spaced: bool = False  # then its one cell is still to be split at spaces, which names may hold too


def read_table(path: Path) -> np.ndarray | list[Row]:
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file, error_prefix(f"{path} is no .npy array of numbers or names"):
            array = np.lib.format.read_array(file, allow_pickle=False)
        return array if array.dtype.kind in "biuf" else _json_rows(array.astype(str).tolist())
    text = read_text(path, MAX_BYTES)
    with error_prefix(str(path)):
        if path.suffix.lower() == ".json":
            return _json_rows(json.loads(text, object_pairs_hook=_without_repeats))
        return _text_rows(text)


def _text_rows(text: str) -> list[Row]:
    lines = {
        f"line {number}": BRACKETED.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], line)
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip() and not RULE.fullmatch(line.rstrip())
    }
    # A comma comes last, since it may be a decimal one. A title need not have the delimiter.
    bare = [BRACKETED.sub("", line) for line in lines.values()]
    delimiter = next((each for each in "\t;," if 2 * sum(each in line for line in bare) > len(bare)), None)
    if delimiter is None and bare:
        delimiter = next((each for each in "\t;," if each in bare[-1] and len(bare) <= 2), None)
    rows = []
    for place, line in lines.items():
        if delimiter is None:
            line = BRACKETED.sub(lambda found: re.sub(r"\s", "", found[0]), line)
            rows.append(Row(place, [re.sub(r'[|:=\[\]"]|(?<=\S) +-> +(?=\w)', " ", line).strip(" ,;\t")], True))
        else:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            rows.append(Row(place, [cell.strip().strip("[]") for cell in cells]))
    return [row for row in rows if any(row.cells)]


def _json_rows(data: Any) -> list[Row]:
    """The rows that a CSV file would have for the same table."""
    if isinstance(data, dict) and list(data) in (["policy"], ["action"]):
        (data,) = data.values()
    if not isinstance(data, list | dict):
        raise ValueError(f"it holds only {data!r}; a policy is a list or a dict, with an entry for each state")
    entries = {
        f"entry {key!r}": (key, each) for key, each in (data.items() if isinstance(data, dict) else enumerate(data))
    }
    values = [each for _, each in entries.values()]
    if any(isinstance(each, dict) for each in values):
        return _named_rows(entries)
    if isinstance(data, list):
        return [Row(place, _cells(each)) for place, (_, each) in entries.items()]
    has_rows = any(isinstance(each, list) for each in values)
    header = Row("the keys", ["state"] if has_rows else ["state", "action"])
    return [header, *(Row(place, [str(key), *_cells(each)]) for place, (key, each) in entries.items())]


def _named_rows(entries: dict[str, tuple[Any, Any]]) -> list[Row]:
    """Each entry is {action: number}, a plain action, or a record such as {"state": 0, "action": "up"}."""
    first = next(each for _, each in entries.values() if isinstance(each, dict))
    is_records = "action" in first
    rows = [Row("the keys", list(first) if is_records else ["state", "action", "probability"])]
    for place, (key, each) in entries.items():
        each = each if isinstance(each, dict) else {each if isinstance(each, str) else _cell(each): 1}
        if is_records:
            rows.append(Row(place, [_cell(each.get(name)) for name in first]))
        else:
            rows += [Row(place, _cells([key, action, number])) for action, number in each.items()]
    return rows


def _cells(value: Any) -> list[str]:
    return [_cell(each) for each in (value if isinstance(value, list) else [value])]


def _cell(value: Any) -> str:
    return "-" if value is None or value == "" else str(value).strip()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).most_common(1):
        if count > 1:
            raise ValueError(f"the key {key!r} comes {count} times; keep one")
    return dict(pairs)
