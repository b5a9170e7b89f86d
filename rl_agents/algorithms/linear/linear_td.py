"""Linear TD(0) prediction by semi-gradient descent (Sutton, 1988; Sutton and Barto, sections 9.3 and 11.1)."""

from rl_agents.algorithms.linear.base import SGDPredictor
from rl_agents.training.steps import Transition


class LinearTD(SGDPredictor):
    """On its own policy's steps it goes to `td_fixed_point`. On another's it can diverge, as on Baird's star."""

    def update(self, step: Transition) -> None:
        """w += alpha rho delta x(s)"""
        self.add(self.weights, step.state, self.step_size(step) * self.ratio(step) * self.error(step))
