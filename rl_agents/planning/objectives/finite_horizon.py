"""The sum of rewards within so many steps."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from rl_agents.planning.objectives.objective import Objective, RegretSplit
from rl_agents.planning.operators import average, greedy_policy, q_from_v, softmax_policy
from rl_agents.planning.proving.residuals import EPS
from rl_agents.planning.request import Request, check_storage, distance, largest
from rl_agents.planning.solution import Solution, Values
from rl_agents.planning.textbook.horizon import MAX_HORIZON, backward_induction, policy_returns, rounding_per_step
from rl_agents.planning.textbook.soft import softmax_roundoff
from rl_envs.model import MDP
from rl_envs.utils.arguments import check_count, check_number

MAX_POLICY_ENTRIES = 500_000_000


@dataclass(frozen=True)
class FiniteHorizon(Objective):
    """r_0 + gamma r_1 + ..., for `horizon` steps. The best policy depends on the time.

    Args:
        horizon: How many steps' rewards count.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times.
    """

    criterion = "finite-horizon"
    meaning = "return from the start within the horizon"
    has_plain_q = False
    stepwise_method = "auto"
    horizon: int
    gamma: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "horizon", check_count("horizon", self.horizon, 1, MAX_HORIZON))
        object.__setattr__(self, "gamma", check_number("gamma", self.gamma, 0, 1))

    def __str__(self) -> str:
        return f"horizon {self.horizon:,}" + f" and gamma {self.gamma:.12g}" * (self.gamma < 1)

    @property
    def settings(self) -> dict[str, Any]:
        return {"horizon": self.horizon} | ({"gamma": self.gamma} if self.gamma < 1 else {})

    @property
    def sampled_steps(self) -> float:
        return self.horizon

    def checked_policy(self, table: np.ndarray) -> np.ndarray:
        if table.ndim == 3 and len(table) < self.horizon:
            raise ValueError(f"the policy is for {len(table):,} steps, but the horizon is {self.horizon:,}")
        return table[: self.horizon] if table.ndim == 3 else table

    def weight(self, step: int) -> float:
        return self.gamma**step if step < self.horizon else 0.0

    def solve(self, mdp: MDP, request: Request) -> Solution:
        """Backward induction, which sums each step's rounding into the bound. Iterate k has k steps to go."""
        request.refuse("a horizon is solved by backward induction", "initial_policy", "sweeps", "method")
        temperature, v, bound = request.temperature, request.first_values(mdp), 0.0
        shape = (mdp.n_states, mdp.n_actions) if temperature else (mdp.n_states,)
        check_count("horizon", self.horizon, 1, MAX_POLICY_ENTRIES // int(np.prod(shape)))
        policy = np.empty((self.horizon, *shape), float if temperature else np.int32)
        rounding, reward_sizes = rounding_per_step(mdp), _reward_sizes(mdp)
        request.record(v, None)
        stages = backward_induction(mdp, v, self.gamma, temperature)
        for time, (q, earlier) in zip(reversed(range(self.horizon)), stages, strict=False):
            slack, greedy = rounding * (reward_sizes + largest(v)), greedy_policy(mdp, q)
            if temperature:
                policy[time] = softmax_policy(mdp, q, temperature)
                error = slack.max() + EPS * largest(earlier) + softmax_roundoff(mdp, temperature)
            else:
                policy[time] = greedy
                error = ((q + slack).max(axis=1) - (q - slack)[np.arange(len(v)), greedy]).max()
            request.record(earlier, distance(earlier, v))
            v, bound = earlier, self.gamma * bound + float(error)
        if request.tol is not None:
            request.check(v, bound)
        ties = mdp.action_mask & (q + slack >= q.max(axis=1, keepdims=True) - 2 * bound)
        request.method = "backward_induction"
        return Solution(mdp, self, v, q, bound, *request.trace(), policy, ties, temperature)

    def values(self, mdp: MDP, table: np.ndarray, request: Request) -> Values:
        if request.method != "direct":
            raise ValueError('a horizon needs method="direct"')
        tables = self._tables(table)
        next_v = policy_returns(mdp, table[1:] if table.ndim == 3 else table, self.gamma, self.horizon - 1).mean
        q = q_from_v(mdp, next_v, self.gamma)
        steps = min(self.horizon, 1 / (1 - self.gamma) if self.gamma < 1 else np.inf)
        used = table.reshape(-1, *mdp.action_mask.shape).any(axis=0)
        size = float(_reward_sizes(mdp)[used].max()) * (steps + 1)  # bounds the values at every time
        bound = rounding_per_step(mdp) * int(used.sum(axis=1).max()) * size * steps
        return Values(mdp, self, average(tables[0], q), q, bound, *request.trace())

    def split_regret(self, best: Solution, table: np.ndarray) -> RegretSplit:
        """The performance difference lemma, summed over the time as well."""
        mdp, tables, occupancy_at = best.mdp, self._tables(table), [best.mdp.start]
        check_storage(self.horizon * mdp.n_states, "visits at each time")
        for each in tables[:-1]:
            occupancy_at.append(self.gamma * ((occupancy_at[-1][:, None] * each).ravel() @ mdp.continuation_matrix))
        losses, choices = np.zeros((2, *mdp.action_mask.shape))
        worst, times, best_actions = np.zeros(mdp.n_states), np.zeros(mdp.n_states, int), best.policy[0].copy()
        stages = islice(backward_induction(mdp, np.zeros(mdp.n_states), self.gamma), self.horizon)
        for time, (q, v) in zip(reversed(range(self.horizon)), stages, strict=True):
            flow, gaps = occupancy_at[time][:, None] * tables[time], v[:, None] - q
            lost = flow * np.where((flow > 0) & (gaps > 2 * best.error_bound), gaps, 0.0)
            losses, choices = losses + lost, choices + flow
            is_worst = lost.sum(axis=1) > worst
            worst[is_worst], times[is_worst] = lost.sum(axis=1)[is_worst], time
            best_actions[is_worst] = best.policy[time, is_worst]
        occupancy = choices.sum(axis=1)
        visits = np.where(occupancy > 0, occupancy, 1.0)[:, None]
        policy = np.where(occupancy[:, None] > 0, choices / visits, tables[0])
        return RegretSplit(occupancy, losses / visits, policy, best_actions, times)

    def _tables(self, table: np.ndarray) -> np.ndarray:
        return table if table.ndim == 3 else np.broadcast_to(table, (self.horizon, *table.shape))


def _reward_sizes(mdp: MDP) -> np.ndarray:
    return np.add.reduceat(mdp.probabilities * np.abs(mdp.rewards), mdp.offsets[:-1]).reshape(-1, mdp.n_actions)
