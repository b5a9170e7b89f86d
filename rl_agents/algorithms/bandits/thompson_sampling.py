"""Thompson sampling (Thompson, 1933; Agrawal and Goyal, 2012)."""

import numpy as np

from rl_agents.algorithms.bandits.base import BanditAgent
from rl_agents.training.steps import Step


class ThompsonSampling(BanditAgent):
    """Pulls each arm with the probability that it is the best one. Rewards must be from 0 to 1."""

    def init(self) -> None:
        super().init()
        self.wins = np.zeros(self.q.shape)

    def index(self, state: int, action: int, pulls: int) -> float:
        """A draw from Beta(1 + wins, 1 + losses)"""
        wins = self.wins[state, action]
        return self.rng.beta(1 + wins, 1 + self.visits[state, action] - wins)

    def update(self, step: Step) -> None:
        """A reward between 0 and 1 counts as a win with that probability."""
        if not 0 <= step.reward <= 1:
            raise ValueError("ThompsonSampling needs rewards from 0 to 1; scale them with a wrapper")
        self.wins[step.state, step.action] += self.rng.random() < step.reward
        BanditAgent.update(self, step)
