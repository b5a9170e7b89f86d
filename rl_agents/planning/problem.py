"""The form in which the solvers' kernels see a model."""

from typing import Any, NamedTuple

import numpy as np

from rl_envs.model import MDP
from rl_envs.model.arrays import take_rows


class PlanningError(ValueError):
    """No answer can be given to the accuracy that was asked for. The message says why."""


class Problem(NamedTuple):
    """An `MDP`'s arrays and a discount. Unlike in an `MDP`, states may differ in how many rows (choices) they own.

    All arrays are read-only, so that numba compiles each kernel once.
    """

    first_row: np.ndarray  # state s owns rows first_row[s] to first_row[s + 1]
    offsets: np.ndarray
    probabilities: np.ndarray
    next_states: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    gamma: float

    @classmethod
    def of(cls, mdp: MDP, gamma: float) -> "Problem":
        first_row = read_only(np.arange(0, mdp.action_mask.size + 1, mdp.n_actions), np.int64)
        return cls(first_row, mdp.offsets, mdp.probabilities, mdp.next_states, mdp.rewards, mdp.terminated, gamma)

    @property
    def n_states(self) -> int:
        return len(self.first_row) - 1

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    def owners(self) -> np.ndarray:
        """The state of each row."""
        return np.repeat(np.arange(self.n_states), np.diff(self.first_row))

    def per_outcome(self, per_row: np.ndarray) -> np.ndarray:
        return np.repeat(per_row, np.diff(self.offsets))

    def rows_with(self, outcomes: np.ndarray) -> np.ndarray:
        """For each row, whether one of the marked outcomes can happen."""
        return np.logical_or.reduceat(outcomes & (self.probabilities > 0), self.offsets[:-1])

    def states_with(self, rows: np.ndarray) -> np.ndarray:
        """For each state, whether it owns one of the marked rows."""
        return np.logical_or.reduceat(rows, self.first_row[:-1])

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        """A choice of one row per state, as a probability for each row."""
        weights = np.zeros(self.n_rows)
        weights[rows] = 1.0
        return weights

    def paying(self, rewards: np.ndarray) -> "Problem":
        return self._replace(rewards=read_only(rewards, float))

    def regrouped(self, rows: np.ndarray, owners: np.ndarray, stops: np.ndarray) -> tuple["Problem", np.ndarray]:
        """A problem on the same states with just `rows`, now owned by `owners`, and the old number of each row.

        The states marked in `stops`, and any left without a row, get the choice to stop for nothing (number -1).
        """
        stoppers = np.flatnonzero(stops | (np.bincount(owners, minlength=self.n_states) == 0))
        owners = np.concatenate((stoppers, owners))
        order = np.argsort(owners, kind="stable")
        origin = np.concatenate((np.full(len(stoppers), -1), rows))[order]
        offsets, taken = take_rows(np.append(self.offsets, self.offsets[-1] + 1), origin % (self.n_rows + 1))
        old = (self.probabilities, self.next_states, self.rewards, self.terminated)
        new = (
            read_only(np.append(each, stop)[taken], each.dtype) for each, stop in zip(old, (1, 0, 0, True), strict=True)
        )
        first_row = read_only(np.searchsorted(owners[order], np.arange(self.n_states + 1)), np.int64)
        return Problem._make((first_row, read_only(offsets, np.int64), *new, self.gamma)), origin


def read_only(values: np.ndarray, dtype: Any) -> np.ndarray:
    array = np.ascontiguousarray(values, dtype=dtype)
    array.flags.writeable = False
    return array
