"""Gradient TD, in the form called TDC (Sutton and others, 2009; Sutton and Barto, section 11.7)."""

from typing import Annotated

import numpy as np
from pydantic import Field

from rl_agents.algorithms.linear.base import SGDPredictor
from rl_agents.core.search import Between
from rl_agents.training.steps import Transition


class GradientTD(SGDPredictor):
    """Descends the projected Bellman error. So it goes to `td_fixed_point` on any behaviour's steps."""

    class Config(SGDPredictor.Config):
        eta: Annotated[float, Between(0.1, 10.0, log=True)] = Field(
            2.0, gt=0, description="The step size of the second weights, as a multiple of `learning_rate`."
        )

    def init(self) -> None:
        super().init()
        self.error_weights = np.zeros(len(self.weights))  # h, whose product with x(s) estimates the mean of delta

    def update(self, step: Transition) -> None:
        """w += alpha rho [delta x(s) - gamma (h . x(s)) x(s')]; h += eta alpha [rho delta - h . x(s)] x(s)"""
        alpha, ratio, error = self.step_size(step), self.ratio(step), self.error(step)
        expected = self.dot(self.error_weights, step.state)
        self.add(self.weights, step.state, alpha * ratio * error)
        if not step.terminated:
            self.add(self.weights, step.next_state, -alpha * ratio * self.gamma * expected)
        self.add(self.error_weights, step.state, self.eta * alpha * (ratio * error - expected))
