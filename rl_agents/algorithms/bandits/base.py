"""The base class of the agents for bandits."""

import numpy as np

from rl_agents.algorithms.configs import TableConfig
from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.action_selection import choose
from rl_agents.training.steps import Step


class BanditAgent(TabularAgent):
    """Pulls the arm with the highest `index`. `q` has the mean rewards. Each state is a bandit of its own."""

    class Config(TableConfig):
        pass

    acts_ahead, is_off_policy = False, True

    def init(self) -> None:
        self.indices = np.zeros((1, self.n_actions))

    def index(self, state: int, action: int, pulls: int) -> float:
        """`pulls` is how often any arm has been pulled in this state."""
        raise NotImplementedError

    def act(self, state: int, time: int) -> int:
        pulls = 0
        for action in range(self.n_actions):
            pulls += self.visits[state, action]
        for action in range(self.n_actions):
            self.indices[0, action] = self.index(state, action, pulls) if self.available[state, action] else -np.inf
        return choose(self.indices, 0, 0.0, 0.0, 1.0, self.rng.random())

    def update(self, step: Step) -> None:
        self.q[step.state, step.action] += (step.reward - self.q[step.state, step.action]) / step.visits
