"""Q-learning with upper confidence bounds (Jin, Allen-Zhu, Bubeck and Jordan, 2018; Dong and others, 2020)."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from rl_agents.algorithms.optimistic.base import Explorer, most_from_anywhere
from rl_agents.core.action_selection import best_value, choose
from rl_agents.core.search import Between
from rl_agents.training.algorithm import Step, td_target
from rl_envs import MDP


class OptimisticQLearning(Explorer):
    """Starts from the highest possible values, adds a bonus to each target, and always acts greedily. It has no model.

    It acts on `hopes`. `q` follows the same steps with no bonus and from 0, so it is what the agent would exploit.
    """

    class Config(Explorer.Config):
        bonus: Annotated[float, Between(1e-3, 1.0, log=True)] = Field(
            0.05, ge=0, description="The bonus's scale, as a share of the range of a reward."
        )

    is_off_policy = True

    def init(self) -> None:
        super().init()
        self.hopes = np.full(self.q.shape, self.ceiling + self.bonus * self.reward_span)

    def _read_bounds(self) -> MDP | None:
        """It learns values with no time limit, so its ceiling has none either."""
        mdp, ceiling = super()._read_bounds(), self.best_reward / (1 - self.gamma) if self.gamma < 1 else math.inf
        ceiling = ceiling if mdp is None else min(ceiling, most_from_anywhere(mdp, self.gamma, None))
        self.ceiling = float(self.best_return if self.max_return is not None or ceiling == math.inf else ceiling)
        return mdp

    def act(self, state: int, time: int) -> int:
        return choose(self.masked_hopes(state), state, 0.0, 0.0, 1.0, self.rng.random())

    def update(self, step: Step) -> None:
        """Q(s, a) += alpha [r + gamma V(s') + bonus / sqrt(n) - Q(s, a)], with alpha = (H + 1) / (H + n)"""
        pair, alpha = (step.state, step.action), (self.steps + 1) / (self.steps + step.visits)
        future = min(best_value(self.masked_hopes(step.next_state), step.next_state), self.ceiling)
        doubt = self.bonus * self.reward_span / math.sqrt(step.visits)
        self.hopes[pair] += alpha * (
            td_target(step.reward, step.terminated, self.gamma, future) + doubt - self.hopes[pair]
        )
        self.q[pair] += alpha * self.td_error(step, best_value(self.q, step.next_state))

    def masked_hopes(self, state: int) -> np.ndarray:
        for action in range(self.n_actions):
            if not self.available[state, action]:
                self.hopes[state, action] = -np.inf
        return self.hopes
