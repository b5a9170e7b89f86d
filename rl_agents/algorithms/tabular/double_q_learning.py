"""Double Q-learning (van Hasselt, 2010; Sutton and Barto, section 6.7)."""

import numpy as np

from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.training.algorithm import Step, td_target


class DoubleQLearning(TabularAgent):
    """Picks the best next action with one table and values it with another, which removes the upward bias."""

    is_off_policy = True

    def init(self) -> None:
        self.tables = np.stack([self.q, self.q])

    def before_learning(self) -> None:
        edited = self.q != self.tables.sum(axis=0) / 2
        self.tables[:, edited] = self.q[edited]

    def update(self, step: Step) -> None:
        """A(s, a) += alpha [r + gamma B(s', argmax_a' A(s', a')) - A(s, a)], or the reverse. Q is their mean."""
        pair, state, action, own = self.tables, step.state, step.action, int(self.rng.random() < 0.5)
        best, best_so_far = 0, -np.inf
        for candidate in range(self.n_actions):
            value = pair[own, step.next_state, candidate] if self.available[step.next_state, candidate] else -np.inf
            best, best_so_far = candidate if value > best_so_far else best, max(value, best_so_far)
        target = td_target(step.reward, step.terminated, self.gamma, pair[1 - own, step.next_state, best])
        pair[own, state, action] += step.alpha * (target - pair[own, state, action])
        self.q[state, action] = (pair[0, state, action] + pair[1, state, action]) / 2
