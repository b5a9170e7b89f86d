"""The outcomes that a search collects."""

from array import array
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from rl_envs.extraction.search.simulator import Outcome


class Table(NamedTuple):
    """Rows of outcomes, as in an `MDP`. An episode that ends with observation n has the next state -1 - n."""

    offsets: np.ndarray
    probabilities: np.ndarray
    next_states: np.ndarray
    rewards: np.ndarray
    truncated: np.ndarray
    states: np.ndarray  # the simulator's state for each of these
    times: np.ndarray | None = None  # if they are part of the states. Those of time 0 come first, in rising order


class Rows:
    """Collects a `Table`, one row after another."""

    def __init__(self) -> None:
        self._offsets, self._probabilities, self._outcomes = array("q", [0]), array("d"), array("d")

    def __len__(self) -> int:
        """The number of outcomes."""
        return len(self._probabilities)

    def add(self, outcomes: Iterable[Outcome], probabilities: Iterable[float]) -> None:
        self._outcomes.fromlist(list(chain.from_iterable(outcomes)))
        self._probabilities.fromlist(list(probabilities))
        self._offsets.append(len(self._probabilities))

    def table(self, states: np.ndarray) -> Table:
        next_states, rewards, truncated = np.frombuffer(self._outcomes).reshape(-1, 3).T
        columns = (
            np.array(self._probabilities),
            next_states.astype(np.int64),
            rewards.copy(),
            (truncated > 0) & (next_states < 0),
        )
        return Table(np.array(self._offsets), *columns, states)
