"""What one episode earns: undiscounted, and within the time limit."""

import math
from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rl_agents.planning import PlanningError, Total, optimum, policy_values
from rl_agents.planning.policies import carried_out, reachable_by_time
from rl_agents.planning.problem import Problem, Unbounded
from rl_agents.planning.proving.total import total_values
from rl_agents.planning.textbook.horizon import Returns, best_return, policy_returns
from rl_envs import MDP

LONG_LIMIT = 10_000  # steps; beyond it, the sum stops once the states that the policy reaches have settled


@dataclass(frozen=True, eq=False)
class EpisodeReturns:
    """The exact mean and spread of a policy's episode return, and the best mean. Each is computed when read."""

    mdp: MDP
    policy: np.ndarray  # (S, A) probabilities, or such a table for each time
    time_limit: int | None

    @cached_property
    def mean(self) -> float:
        return self._from_the_start(self._returns(with_variance=False).mean)

    @cached_property
    def standard_deviation(self) -> float:
        if math.isinf(self.mean):
            return math.nan
        mean, variance = self._returns(with_variance=True)
        return math.sqrt(self._from_the_start(variance + (mean - self.mean) ** 2))

    @cached_property
    def best(self) -> float:
        if self.time_limit is not None:
            return best_return(self.mdp, self.time_limit)
        try:
            return optimum(self.mdp, Total()).value
        except Unbounded:
            return math.inf

    def _from_the_start(self, per_state: np.ndarray) -> float:
        starts = self.mdp.start > 0
        return float(self.mdp.start[starts] @ per_state[starts])

    def _returns(self, with_variance: bool) -> Returns:
        mdp, policy, steps = self.mdp, self.policy, self.time_limit
        if policy.ndim == 3:
            if steps is None or steps > len(policy):
                self._check_ends_in_time()
            return policy_returns(mdp, policy, 1.0, min(steps or len(policy), len(policy)), with_variance)
        if steps is None:
            return self._unlimited_returns(with_variance)
        policy = policy if steps <= LONG_LIMIT else policy * mdp.reached_by(policy)[:, None]
        return policy_returns(mdp, policy, 1.0, steps, with_variance)

    def _unlimited_returns(self, with_variance: bool) -> Returns:
        """The variance is the expected sum of the squared TD errors."""
        try:
            mean = policy_values(self.mdp, self.policy, Total()).v
        except PlanningError as error:
            raise PlanningError(f"no episode_return, since the env has no time limit and {error}") from None
        if not with_variance:
            return Returns(mean, np.zeros(len(mean)))
        problem, finite = Problem.of(self.mdp, 1.0), np.where(np.isfinite(mean), mean, 0.0)
        next_value, value = (
            finite[problem.next_states] * ~problem.terminated,
            problem.per_outcome(finite[problem.owners()]),
        )
        squares = problem.with_rewards((problem.rewards + next_value - value) ** 2)
        return Returns(mean, total_values(squares, carried_out(self.mdp, self.policy).ravel())[0].high)

    def _check_ends_in_time(self) -> None:
        present = deque(reachable_by_time(self.mdp, self.policy), maxlen=1).pop()
        if (present & ~self.mdp.absorbing).any():
            raise PlanningError(
                f"no episode_return, since the policy is for {len(self.policy):,} steps and an episode can last longer"
            )
