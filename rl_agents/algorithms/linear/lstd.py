"""Least-squares TD (Bradtke and Barto, 1996; Sutton and Barto, section 9.8)."""

import numpy as np

from rl_agents.algorithms.linear.base import LinearPredictor
from rl_agents.evaluation.linear_values import td_solution
from rl_agents.training.steps import Transition


class LSTD(LinearPredictor):
    """Solves TD's equations on all its steps so far. It needs no step size, and k^2 work a step for k features."""

    def init(self) -> None:
        super().init()
        self.matrix, self.vector = np.zeros((self.x.shape[1],) * 2), np.zeros(self.x.shape[1])

    def update(self, step: Transition) -> None:
        """A += rho x(s) [x(s) - gamma x(s')]^T; b += rho r x(s)"""
        discount = 0.0 if step.terminated else self.gamma
        for row in range(len(self.vector)):
            weight = self.ratio(step) * self.x[step.state, row]
            for column in range(len(self.vector) if weight else 0):
                self.matrix[row, column] += weight * (
                    self.x[step.state, column] - discount * self.x[step.next_state, column]
                )
            self.vector[row] += weight * step.reward

    def after_change(self, name: str) -> None:
        if name == "gamma" and self.matrix.any():
            raise ValueError("LSTD has summed its steps with the old gamma; make a new agent")

    @property
    def weights(self) -> np.ndarray:
        """A solution of A w = b, where A is `matrix` and b is `vector`."""
        return td_solution(self.matrix, self.vector, self.x)
