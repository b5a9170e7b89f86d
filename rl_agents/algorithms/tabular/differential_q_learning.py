"""Differential Q-learning (Wan, Naik and Sutton, 2021)."""

from typing import Annotated

import numpy as np
from pydantic import Field

from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.action_selection import best_value
from rl_agents.core.search import Between
from rl_agents.planning import Average, Objective
from rl_agents.training.steps import Step
from rl_envs import MDP

GAIN, END = 0, 1


class DifferentialQLearning(TabularAgent):
    """Learns the best reward per step, `gain`, and Q up to a constant. It uses no gamma.

    One gain serves all states, so the best gain must be the same from each.
    """

    class Config(TabularAgent.Config):
        eta: Annotated[float, Between(1e-3, 1.0, log=True)] = Field(
            0.01, gt=0, le=100, description="The gain's step size, as a multiple of `learning_rate`."
        )

    is_off_policy = True

    def init(self) -> None:
        self.estimates = np.zeros(2)  # of the gain, and of the value of being at the end

    def update(self, step: Step) -> None:
        """delta = r - gain + max_a' Q(s', a') - Q(s, a); Q(s, a) += alpha delta; gain += eta alpha delta"""
        future = self.estimates[END] if step.terminated else best_value(self.q, step.next_state)
        error = step.reward - self.estimates[GAIN] + future - self.q[step.state, step.action]
        self.q[step.state, step.action] += step.alpha * error
        self.estimates[GAIN] += self.eta * step.alpha * error
        if step.terminated:  # the end leads to itself and pays nothing: the same rule for one such step
            self.estimates[END] -= step.alpha * self.estimates[GAIN]
            self.estimates[GAIN] -= self.eta * step.alpha * self.estimates[GAIN]

    @property
    def gain(self) -> float:
        """Its estimate of the best reward per step."""
        return float(self.estimates[GAIN])

    @property
    def objective(self) -> Objective:
        return Average()

    def true_q(self, mdp: MDP) -> None:
        """Its Q is right only up to a constant."""
