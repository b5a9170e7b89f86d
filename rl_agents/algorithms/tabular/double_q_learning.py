"""Double Q-learning (van Hasselt, 2010; Sutton and Barto, section 6.7)."""

import numpy as np

from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.training.steps import Step, td_target


class DoubleQLearning(TabularAgent):
    """Picks the best next action with one table and values it with another, which removes the upward bias."""

    is_off_policy = True

    def init(self) -> None:
        self.tables = np.stack([self.q, self.q])

    def update(self, step: Step) -> None:
        """A(s, a) += alpha [r + gamma B(s', argmax_a' A(s', a')) - A(s, a)], or the reverse. Q is their mean."""
        tables, state, action, own = self.tables, step.state, step.action, int(self.rng.random() < 0.5)
        self.follow_edit(state, action)
        best, best_so_far = 0, -np.inf
        for candidate in range(self.n_actions):
            self.follow_edit(step.next_state, candidate)
            value = tables[own, step.next_state, candidate]
            best, best_so_far = candidate if value > best_so_far else best, max(value, best_so_far)
        target = td_target(step.reward, step.terminated, self.gamma, tables[1 - own, step.next_state, best])
        tables[own, state, action] += step.alpha * (target - tables[own, state, action])
        self.q[state, action] = (tables[0, state, action] + tables[1, state, action]) / 2

    def follow_edit(self, state: int, action: int) -> None:
        """If the user or a mask has set this entry of `q`, both tables go on from that value."""
        if self.q[state, action] != (self.tables[0, state, action] + self.tables[1, state, action]) / 2:
            self.tables[0, state, action] = self.tables[1, state, action] = self.q[state, action]
