"""The format of a model's table. Each part of an outcome is one flat array, a column, with an entry per outcome."""

from array import array
from collections.abc import Iterable
from typing import Any

import numpy as np

Outcome = tuple[float, int, float, bool]
# In the order of an outcome's parts. These are also the names of `MDP`'s arguments, and of the arrays in its file.
COLUMNS = ("probabilities", "next_states", "rewards", "terminated")
ALL_COLUMNS = (*COLUMNS, "truncated")  # the last is optional
WIDTH = len(COLUMNS)


def final_outcome(state: Any) -> Outcome:
    """The one outcome of a state in which episodes have ended: it stays there, and pays nothing."""
    return 1.0, state, 0.0, True


def table_arguments(offsets: np.ndarray, columns: Iterable[Any]) -> dict[str, Any]:
    """`MDP`'s arguments for these columns, which are in the order of `COLUMNS`."""
    return {"offsets": offsets, **dict(zip(COLUMNS, columns, strict=True))}


def split_columns(numbers: "array[float]") -> np.ndarray:
    """The columns of outcomes that are stored one after another."""
    return np.frombuffer(numbers).reshape(-1, WIDTH).T


class OutcomeColumns:
    """Collects outcomes, one row after another, as the arrays that `MDP` takes."""

    def __init__(self) -> None:
        self.offsets = array("q", [0])
        self._numbers = array("d")

    def add(self, probability: float, next_state: int, reward: float, terminated: bool) -> None:
        if terminated not in (0, 1):
            raise ValueError("terminated must be True or False")
        self._numbers.extend((probability, next_state, reward, terminated))

    def end_row(self) -> None:
        self.offsets.append(len(self._numbers) // WIDTH)

    def arguments(self) -> dict[str, Any]:
        return table_arguments(np.array(self.offsets), split_columns(self._numbers))
