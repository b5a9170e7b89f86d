"""The outcomes that a search collects."""

from array import array
from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from rl_envs.extraction.search.simulator import Outcome, Simulator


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


def with_final_states(table: Table, simulator: Simulator) -> tuple[dict[str, Any], np.ndarray]:
    """`MDP`'s arguments, with a state for each observation that an episode ends with; and each state's observation."""
    n_acting, n_actions, ends = len(table.states), simulator.n_actions, table.next_states < 0
    last_seen, final = np.unique(-1 - table.next_states[ends], return_inverse=True)
    next_states = table.next_states.copy()
    next_states[ends] = n_acting + final
    staying = np.repeat(n_acting + np.arange(len(last_seen)), n_actions)
    offsets = np.append(table.offsets, table.offsets[-1] + 1 + np.arange(len(staying)))
    model = {
        "offsets": offsets,
        "probabilities": np.append(table.probabilities, np.ones(len(staying))),
        "next_states": np.append(next_states, staying),
        "rewards": np.append(table.rewards, np.zeros(len(staying))),
        "terminated": np.append(ends, np.ones(len(staying), bool)),
        "truncated": np.append(table.truncated, np.zeros(len(staying), bool)),
        "action_mask": np.diff(offsets).reshape(-1, n_actions) > 0,
    }
    return model, np.append(np.array(simulator.observation_ids)[table.states], last_seen)
