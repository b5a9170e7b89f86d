"""Q-learning with upper confidence bounds (Jin, Allen-Zhu, Bubeck and Jordan, 2018; Dong and others, 2020)."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from rl_agents.algorithms.optimistic.bounds import Bounds, BoundsConfig, highest_return
from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.action_selection import best_value, choose
from rl_agents.core.search import Between
from rl_agents.training.steps import Step, td_target


class OptimisticQLearning(TabularAgent):
    """Starts from the highest possible values, adds a bonus to each target, and always acts greedily. It has no model.

    It acts on `optimistic_q`. `q` learns from the same steps with no bonus, so it is what the agent would exploit.
    """

    class Config(BoundsConfig):
        bonus: Annotated[float, Between(1e-3, 1.0, log=True)] = Field(
            0.05, ge=0, description="The bonus's scale, as a share of the range of a reward."
        )

    acts_ahead, is_off_policy = False, True

    def init(self) -> None:
        self.optimistic_q = np.zeros(self.q.shape)
        self._use_bounds(Bounds(self))

    def before_learning(self) -> None:
        if self.env is not None:
            self._use_bounds(Bounds(self, self.bounds))

    def after_change(self, name: str) -> None:
        if name in ("env", "gamma"):
            self._use_bounds(Bounds(self, None if name == "env" else self.bounds))

    def _use_bounds(self, bounds: Bounds) -> None:
        """It learns values with no time limit, so their upper bound has none either."""
        highest = bounds.max_reward / (1 - self.gamma) if self.gamma < 1 else math.inf
        if bounds.model is not None:
            highest = min(highest, highest_return(bounds.model, self.gamma, None))
        is_given = self.max_return is not None
        self.bounds, self.max_value = bounds, float(bounds.max_return if is_given or highest == math.inf else highest)
        self.optimistic_q[(self.visits == 0) & self.available] = self.initial_value()

    def initial_value(self) -> float:
        """The optimistic Q of an action that has not been tried."""
        return self.max_value + self.bonus * self.bounds.reward_span

    def act(self, state: int, time: int) -> int:
        return choose(self.masked_optimistic_q(state), state, 0.0, 0.0, 1.0, self.rng.random())

    def update(self, step: Step) -> None:
        """Q(s, a) += alpha [r + gamma V(s') + bonus / sqrt(n) - Q(s, a)], with alpha = (H + 1) / (H + n)"""
        pair, alpha = (step.state, step.action), (self.bounds.horizon + 1) / (self.bounds.horizon + step.visits)
        future = min(best_value(self.masked_optimistic_q(step.next_state), step.next_state), self.max_value)
        bonus = self.bonus * self.bounds.reward_span / math.sqrt(step.visits)
        self.optimistic_q[pair] += alpha * (
            td_target(step.reward, step.terminated, self.gamma, future) + bonus - self.optimistic_q[pair]
        )
        self.q[pair] += alpha * self.td_error(step, best_value(self.q, step.next_state))

    def masked_optimistic_q(self, state: int) -> np.ndarray:
        for action in range(self.n_actions):
            if not self.available[state, action]:
                self.optimistic_q[state, action] = -np.inf
            elif self.optimistic_q[state, action] == -np.inf:
                self.optimistic_q[state, action] = self.initial_value()
        return self.optimistic_q
