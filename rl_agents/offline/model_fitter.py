"""A tabular model of logged steps, and a policy's values and visits in it."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from rl_agents.offline.steps import Steps
from rl_agents.planning import Objective, PlanningError
from rl_agents.planning.operators import average, q_from_v
from rl_agents.planning.policies import carried_out
from rl_agents.planning.problem import Problem
from rl_agents.planning.proving.linear_system import PolicySystem
from rl_agents.planning.request import Request
from rl_envs import MDP

ALMOST_ONE = 1 - 1e-9  # the discount for counting the visits of a policy that may never end


class ModelFitter:
    """The maximum-likelihood model, whose states are the data's distinct observations.

    A pair that was never tried ends the episode and pays 0. `tables` has the policy's (S, A) probabilities for each
    time, or just one table for all times.
    """

    def __init__(self, data: Steps, tables: np.ndarray, objective: Objective) -> None:
        self.data, self.tables, self.objective = data, tables, objective
        self.shape = n_states, n_actions = tables.shape[1:]
        self.pairs = data.distinct.before * n_actions + data.action_indices
        # An outcome is a pair and its next state. Being at the end counts as the state after the last.
        next_states = np.where(data.terminated, n_states, data.distinct.after)
        codes, self._outcomes = np.unique(self.pairs * (n_states + 1) + next_states, return_inverse=True)
        self._owners, self._next_states = np.divmod(codes, n_states + 1)

    def pair_counts(self) -> np.ndarray:
        """(S, A): how often the data has each pair."""
        return np.bincount(self.pairs, minlength=self.tables[0].size).reshape(self.shape)

    def model(self) -> MDP:
        """The model of all steps, with their frequencies and mean rewards."""
        counts, reward_sums = np.bincount(self._outcomes), np.bincount(self._outcomes, self.data.rewards)
        return self._model(counts, reward_sums, self.data.episode_starts)

    def models_without(self, groups: np.ndarray, count: int) -> Iterator[MDP]:
        """For each of so many groups of steps, the model of the others. The data is gone through only once."""
        codes, shape = groups * len(self._owners) + self._outcomes, (count, len(self._owners))
        counts, reward_sums = (
            np.bincount(codes, each, math.prod(shape)).reshape(shape) for each in (None, self.data.rewards)
        )
        starts = self.data.episode_starts
        for group in range(count):
            others, firsts = np.arange(count) != group, starts[groups[starts] != group]
            yield self._model(
                counts[others].sum(axis=0), reward_sums[others].sum(axis=0), firsts if len(firsts) else starts
            )

    def _model(self, counts: np.ndarray, reward_sums: np.ndarray, first_steps: np.ndarray) -> MDP:
        (n_states, n_actions), data = self.shape, self.data
        pair_counts, is_seen = np.bincount(self._owners, counts, n_states * n_actions), counts > 0
        missing = np.flatnonzero(pair_counts == 0)
        owners = np.append(self._owners[is_seen], missing)
        order = np.argsort(owners, kind="stable")
        probabilities = np.append(counts[is_seen] / pair_counts[self._owners[is_seen]], np.ones(len(missing)))[order]
        next_states = np.append(self._next_states[is_seen], np.full(len(missing), n_states))[order]
        rewards = np.append(reward_sums[is_seen] / counts[is_seen], np.zeros(len(missing)))[order]
        offsets, ends = np.append(0, np.bincount(owners).cumsum()), next_states == n_states
        firsts = np.bincount(data.distinct.before[first_steps], minlength=n_states)
        start = firsts / firsts.sum()
        return MDP(
            offsets, probabilities, np.where(ends, 0, next_states), rewards, ends, start, np.ones(self.shape, bool)
        )

    def value(self, mdp: MDP) -> float:
        table = self.tables if len(self.tables) > 1 else self.tables[0]
        return self.objective.values(mdp, carried_out(mdp, table), Request("direct")).value

    def table_at(self, time: int) -> np.ndarray:
        return self.tables[min(time, len(self.tables) - 1)]

    def control_variates(self, mdp: MDP, steps: np.ndarray) -> np.ndarray:
        """(3, steps): Q(s, a), V(s) and V(s') in this model. They are finite, and V is the policy's mean of Q."""
        data, horizon, found = self.data, self.objective.horizon, np.zeros((3, len(steps)))
        before, after, actions = data.distinct.before[steps], data.distinct.after[steps], data.action_indices[steps]
        if horizon is None:
            with contextlib.suppress(PlanningError):  # any Q will do, and at gamma 1 there may be no finite one
                q = self.objective.values(mdp, carried_out(mdp, self.tables[0]), Request("direct")).q
                q = np.where(np.isfinite(q), q, 0.0)
                v = average(self.tables[0], q)
                found[:] = q[before, actions], v[before], v[after]
            return found
        order, v = np.argsort(data.times[steps]), np.zeros(mdp.n_states)
        bounds = np.searchsorted(data.times[steps][order], np.arange(horizon + 1))
        for time in reversed(range(horizon)):
            q, next_v, now = q_from_v(mdp, v, self.objective.gamma), v, order[bounds[time] : bounds[time + 1]]
            v = average(self.table_at(time), q)
            found[:, now] = q[before[now], actions[now]], v[before[now]], next_v[after[now]]
        return found

    def visits(self, mdp: MDP) -> tuple[np.ndarray, np.ndarray]:
        """The policy's expected discounted visits to each pair; and to each state for which it has no action."""
        gamma, horizon = self.objective.gamma, self.objective.horizon
        if horizon is None:
            table = self.tables[0]
            system = PolicySystem(Problem.of(mdp, min(gamma, ALMOST_ONE)), carried_out(mdp, table).ravel())
            states = np.where(mdp.reached_by(table), system.occupancy(mdp.start), 0.0)
            return states[:, None] * table, states * ~table.any(axis=1)
        pairs, no_action, states = np.zeros(self.shape), np.zeros(mdp.n_states), mdp.start
        for table in map(self.table_at, range(horizon)):
            pairs += states[:, None] * table
            no_action += states * ~table.any(axis=1)
            states = gamma * ((states[:, None] * table).ravel() @ mdp.continuation_matrix)
        return pairs, no_action
