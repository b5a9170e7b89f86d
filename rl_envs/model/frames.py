"""Read a table with a row per outcome, from a DataFrame or from a CSV file as people save it."""

import contextlib
import csv
import io
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rl_envs.model.arrays import absorbing_states
from rl_envs.model.checks import ModelError, check_size
from rl_envs.model.columns import final_outcome, table_arguments
from rl_envs.utils.files import read_text

MAX_CSV_BYTES = 500_000_000
REQUIRED = ("state", "action", "next_state", "probability", "reward")
OTHER_NAMES = {"nextstate": "next_state", "prob": "probability", "done": "terminated", "terminal": "terminated"}
FLAGS = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True)
FLAGS |= dict.fromkeys(("false", "no", "n", "f", "0", "0.0", ""), False)
Place = Callable[[Any], str]  # from a row's index to its name in messages


@contextlib.contextmanager
def opened(source: Any) -> Iterator[tuple[Any, Place]]:
    """A DataFrame and the names of its rows. For a file, errors in the block get its name."""
    import pandas

    if not isinstance(source, str | os.PathLike):
        yield pandas.DataFrame(source), "row {!r}".format
        return
    text = read_text(source, MAX_CSV_BYTES)
    try:
        yield parsed_csv(text), "line {}".format
    except (ModelError, csv.Error) as error:
        raise ModelError(f"{source}: {error}") from None


def read_frame(frame: Any, place: Place, start: Any) -> dict[str, Any]:
    import pandas

    columns = _columns(frame)
    numbers, states = _numbered(pandas.concat([columns["state"], columns["next_state"]]), "state", place)
    (owners, next_states), (actions, labels) = np.split(numbers, 2), _numbered(columns["action"], "action", place)
    probabilities, rewards = (numbers_in(columns[name], name, place) for name in ("probability", "reward"))
    check_size(len(states), len(states) * len(labels))
    is_final = np.bincount(owners, minlength=len(states)) == 0
    ends = _flags(columns["terminated"], place) if "terminated" in columns else is_final[next_states]
    _check_final_states(states, is_final, next_states, ends, lambda at: place(frame.index[at]))

    finals = np.flatnonzero(is_final)  # each gets one action, which leads to itself
    rows = np.append(owners * len(labels) + actions, finals * len(labels))
    order, counts = np.argsort(rows, kind="stable"), np.bincount(rows, minlength=len(states) * len(labels))
    probabilities, next_states, rewards, ends = (
        np.append(column, np.broadcast_to(added, finals.shape))[order]
        for column, added in zip((probabilities, next_states, rewards, ends), final_outcome(finals), strict=True)
    )
    offsets = np.append(0, counts.cumsum())
    if "terminated" not in columns:
        ends = absorbing_states(offsets[:: len(labels)], probabilities, next_states, rewards)[next_states]
    return table_arguments(offsets, (probabilities, next_states, rewards, ends)) | {
        "start": _start(start, states, int(owners[0])),
        "action_mask": counts.reshape(len(states), -1) > 0,
        "state_labels": states,
        "action_labels": labels,
    }


def parsed_csv(text: str) -> Any:
    """The cells as text, indexed by line. The header is the first line that names the next state."""
    import pandas

    lines = io.StringIO(text, newline=None).readlines()
    named = (at for at, line in enumerate(lines) if re.search(r"next[\W_]*state", line, re.IGNORECASE))
    first = next(named, next((at for at, line in enumerate(lines) if line.strip()), None))
    if first is None:
        raise ModelError("the file is empty")
    reader = csv.reader(lines[first:], delimiter=max(",;\t|", key=lines[first].count), skipinitialspace=True)
    header, rows = next(reader), {}
    for cells in reader:
        if "".join(cells).strip() and cells != header:
            if "".join(cells[len(header) :]).strip():
                raise ModelError(
                    f"line {first + reader.line_num} has {len(cells)} cells, but the header has {len(header)}; "
                    "put quotes around a cell that holds a comma"
                )
            rows[first + reader.line_num] = cells[: len(header)] + [""] * (len(header) - len(cells))
    return pandas.DataFrame(list(rows.values()), list(rows), header, dtype=object)


def _columns(frame: Any) -> dict[str, Any]:
    found = {}
    for at, title in enumerate(frame.columns):
        name = re.sub(r"[\W_]+", "", str(title)).lower()
        name = OTHER_NAMES.get(name, name)
        if name in found:
            raise ModelError(f"there are two columns for {name}")
        if name in (*REQUIRED, "terminated"):
            found[name] = frame.iloc[:, at]
    if missing := [name for name in REQUIRED if name not in found]:
        titles = ", ".join(repr(title) for title in frame.columns[:20])
        raise ModelError(f"there is no column {missing[0]}; it takes {', '.join(REQUIRED)}[, terminated], not {titles}")
    if not len(frame):
        raise ModelError("there is no row under the header")
    return found


def each_distinct(column: Any, name: str, place: Place, read: Callable[[Any], Any]) -> tuple[np.ndarray, list[Any]]:
    """Read each distinct cell once. Returns which one each row holds, and the results."""
    codes, cells = column.factorize(use_na_sentinel=False)
    results = []
    for code, (cell, is_empty) in enumerate(zip(cells.tolist(), cells.isna(), strict=True)):
        try:
            results.append(read("" if is_empty else cell.strip() if isinstance(cell, str) else cell))
        except (ValueError, TypeError, ZeroDivisionError) as error:
            shown = "is empty" if is_empty or not str(cell).strip() else f"{cell!r} {error}"
            raise ModelError(f"{place(column.index[(codes == code).argmax()])}: the {name} {shown}") from None
    return codes, results


def _numbered(column: Any, name: str, place: Place) -> tuple[np.ndarray, list[Any]]:
    """Each row's number, and the labels. Whole numbers are sorted, and others stay as they were met."""
    codes, labels = each_distinct(column, name, place, label_of)
    ordered = list(dict.fromkeys(labels))
    if all(isinstance(label, int) for label in ordered):
        ordered.sort()
    number = {label: at for at, label in enumerate(ordered)}
    return np.array([number[label] for label in labels])[codes], ordered


def label_of(cell: Any) -> Any:
    if cell == "":
        raise ValueError
    if isinstance(cell, str) and (whole := re.fullmatch(r"([-+]?(?:0|[1-9]\d*))(?:[.,]0{1,2})?", cell)):
        return int(whole[1])
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell)  # an accent can be typed in two ways that look the same
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def numbers_in(column: Any, name: str, place: Place) -> np.ndarray:
    if column.dtype.kind in "iuf" and not column.isna().any():
        return column.to_numpy(float)
    texts = [cell for cell in column.unique() if isinstance(cell, str)]
    has_commas = any("," in text for text in texts)

    def read(cell: Any) -> float:
        if not isinstance(cell, str):
            return float(cell)
        text = cell.replace("\N{MINUS SIGN}", "-")
        if has_commas and name == "reward" and re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", text):
            raise ValueError("may or may not have a thousands separator; write it with none, and with a decimal point")
        above, _, below = text.removesuffix("%").replace(",", ".").partition("/")
        try:
            return float(above) / float(below or 1) / (100 if text.endswith("%") else 1)
        except ValueError:
            raise ValueError("is not a number such as 0.5, 1/2 or 50%") from None

    codes, values = each_distinct(column, name, place, read)
    return np.array(values)[codes]


def _flags(column: Any, place: Place) -> np.ndarray:
    def read(cell: Any) -> bool:
        if str(cell).lower() not in FLAGS:
            raise ValueError("is neither true nor false")
        return FLAGS[str(cell).lower()]

    codes, flags = each_distinct(column, "terminated", place, read)
    return np.array(flags)[codes]


def _check_final_states(
    states: list[Any], is_final: np.ndarray, next_states: np.ndarray, ends: np.ndarray, place: Place
) -> None:
    """A next state with no rows of its own ends the episode, so a misspelt one must not pass for that."""
    spellings = {str(label).casefold(): label for label, final in zip(states, is_final, strict=True) if not final}
    is_misspelt = is_final & [str(label).casefold() in spellings for label in states]
    for at in np.flatnonzero(is_misspelt[next_states] | (is_final[next_states] & ~ends))[:1]:
        label = states[next_states[at]]
        meant = spellings.get(str(label).casefold())
        hint = "add them, or mark this row as terminated" if meant is None else f"did you mean {meant!r}?"
        raise ModelError(f"{place(at)}: the next state {label!r} has no rows of its own; {hint}")


def _start(start: Any, states: list[Any], first_row: int) -> Any:
    number = {label: at for at, label in enumerate(states)}
    if start is None:
        return number.get(0, first_row)
    probabilities = {
        label_of(label): probability
        for label, probability in (start if isinstance(start, dict) else {start: 1}).items()
    }
    for label in probabilities.keys() - number.keys():
        raise ModelError(f"start: {label!r} is not one of the states")
    return {number[label]: probability for label, probability in probabilities.items()}
