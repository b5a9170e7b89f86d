"""The form in which the solvers' kernels see a model."""

from typing import Any, NamedTuple

import numpy as np

from rl_agents.jit.decorators import compiled
from rl_envs.model import MDP
from rl_envs.model.arrays import take_rows


class PlanningError(ValueError):
    """No answer can be given to the accuracy that was asked for. The message says why."""


class Unbounded(PlanningError):
    """A policy can collect reward for ever."""


class TooSlow(PlanningError):
    """Episodes are too long for the proof at hand. A user sees it only if the last proof fails too."""

    def __init__(self) -> None:
        super().__init__("a policy takes so many steps to end that float64 cannot count them. Use a gamma below 1")


class Problem(NamedTuple):
    """An `MDP`'s arrays and a discount. A row is a state-action pair; here states may differ in how many they own.

    So `rows`, one for each state, are a deterministic policy, and `weights`, a probability for each row, a stochastic
    one. All arrays are read-only, so that numba compiles each kernel once.
    """

    first_row: np.ndarray  # state s owns rows first_row[s] to first_row[s + 1]
    offsets: np.ndarray  # row i has the outcomes offsets[i] to offsets[i + 1], which index the next four arrays
    probabilities: np.ndarray
    next_states: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    gamma: float

    @classmethod
    def of(cls, mdp: MDP, gamma: float) -> "Problem":
        first_row = np.arange(0, mdp.action_mask.size + 1, mdp.n_actions, dtype=np.int64)
        first_row.setflags(write=False)
        return cls(first_row, mdp.offsets, mdp.probabilities, mdp.next_states, mdp.rewards, mdp.terminated, gamma)

    @property
    def n_states(self) -> int:
        return len(self.first_row) - 1

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    def owners(self) -> np.ndarray:
        """The state of each row."""
        return self.per_row(np.arange(self.n_states))

    def per_row(self, per_state: np.ndarray) -> np.ndarray:
        return np.repeat(per_state, np.diff(self.first_row))

    def per_outcome(self, per_row: np.ndarray) -> np.ndarray:
        return np.repeat(per_row, np.diff(self.offsets))

    def rows_with(self, outcomes: np.ndarray) -> np.ndarray:
        """For each row, whether one of the marked outcomes can happen."""
        return _any_in(self.offsets, outcomes & (self.probabilities > 0))

    def states_with(self, rows: np.ndarray) -> np.ndarray:
        """For each state, whether it owns one of the marked rows."""
        return _any_in(self.first_row, rows)

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        """A choice of one row per state, as a probability for each row."""
        weights = np.zeros(self.n_rows)
        weights[rows] = 1.0
        return weights

    def with_rewards(self, rewards: np.ndarray) -> "Problem":
        """The same problem with other rewards, one for each outcome."""
        return self._replace(rewards=read_only(rewards, float))

    def with_self_loops(self, outcomes: np.ndarray) -> "Problem":
        """The same problem, where the marked outcomes stay in place for a reward of -1."""
        return self._replace(
            next_states=read_only(np.where(outcomes, self.per_outcome(self.owners()), self.next_states), np.int32),
            rewards=read_only(np.where(outcomes, -1.0, self.rewards), float),
            terminated=read_only(self.terminated & ~outcomes, bool),
        )

    def regrouped(self, rows: np.ndarray, owners: np.ndarray, stops: np.ndarray) -> tuple["Problem", np.ndarray]:
        """A problem on the same states with just `rows`, now owned by `owners`, and the old number of each row.

        The states marked in `stops`, and any left without a row, get a row that terminates for 0 (number -1).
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

    def restricted_to(self, states: np.ndarray, outside: float) -> tuple["Problem", np.ndarray]:
        """The problem on just these states, renumbered, and the old number of each row. Leaving them pays `outside`."""
        first_row, rows = take_rows(self.first_row, states)
        offsets, taken = take_rows(self.offsets, rows)
        numbers = np.full(self.n_states, -1, np.int32)
        numbers[states] = np.arange(len(states))
        next_states, ends = numbers[self.next_states[taken]], self.terminated[taken]
        leaves = (next_states < 0) & ~ends
        return Problem(
            read_only(first_row, np.int64),
            read_only(offsets, np.int64),
            read_only(self.probabilities[taken], float),
            read_only(next_states.clip(min=0), np.int32),
            read_only(self.rewards[taken] + outside * leaves, float),
            read_only(ends | leaves, bool),
            self.gamma,
        ), rows

    def merged(self, into: np.ndarray, kept: np.ndarray, stops: np.ndarray) -> tuple["Problem", np.ndarray]:
        """As `regrouped`, where state `into[s]` takes over the `kept` rows of s, and all that led to s."""
        rows = np.flatnonzero(kept)
        redirect_masked = self._replace(next_states=read_only(into[self.next_states], np.int32))
        return redirect_masked.regrouped(rows, into[self.owners()[rows]], stops)

    def stopping_in(self, states: np.ndarray, weights: np.ndarray) -> tuple["Problem", np.ndarray]:
        """The problem with just a policy's rows, where these states terminate for 0; and the weights of those rows."""
        owners = self.owners()
        rows = np.flatnonzero((weights > 0) & ~states[owners])
        problem, origin = self.regrouped(rows, owners[rows], stops=states)
        return problem, np.where(origin < 0, 1.0, weights[origin])

    def markov_chain(self, weights: np.ndarray) -> "Problem":
        """A policy's Markov chain, as a problem with one row per state."""
        rows = np.flatnonzero(weights)
        offsets, taken = take_rows(self.offsets, rows)
        probabilities = self.probabilities[taken] * np.repeat(weights[rows], np.diff(offsets))
        return Problem(
            read_only(np.arange(self.n_states + 1), np.int64),
            read_only(offsets[np.searchsorted(rows, self.first_row)], np.int64),
            read_only(probabilities, float),
            read_only(self.next_states[taken], np.int32),
            read_only(self.rewards[taken], float),
            read_only(self.terminated[taken], bool),
            self.gamma,
        )


@compiled
def _any_in(offsets: np.ndarray, marks: np.ndarray) -> np.ndarray:
    found = np.zeros(len(offsets) - 1, np.bool_)
    for part in range(len(found)):
        for at in range(np.uint64(offsets[part]), np.uint64(offsets[part + 1])):
            found[part] |= marks[at]
    return found


def read_only(values: np.ndarray, dtype: Any) -> np.ndarray:
    array = np.ascontiguousarray(values, dtype=dtype)
    array.flags.writeable = False
    return array
