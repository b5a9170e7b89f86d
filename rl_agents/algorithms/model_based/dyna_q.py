"""Dyna-Q (Sutton, 1990; Sutton and Barto, section 8.2)."""

import numpy as np
from pydantic import Field

from rl_agents.algorithms.configs import FixedCount, Updates
from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.algorithms.tabular.replay_q_learning import replay_step
from rl_agents.core.action_selection import best_value
from rl_agents.core.buffers import STORED_STEP, store
from rl_agents.core.schedules import RobbinsMonro, ShareSchedule
from rl_agents.training.limits import check_table_size
from rl_agents.training.steps import Step


class DynaQ(TabularAgent):
    """Q-learning on each step, and on steps that a learnt model gives for pairs drawn from all those tried.

    The model draws from a pair's last few outcomes. The textbook keeps just one, which suits only certain moves.
    """

    class Config(TabularAgent.Config):
        planning_steps: Updates = Field(10, description="Updates from the model after each step.")
        model_size: FixedCount = Field(32, description="Outcomes kept for each state and action.")
        learning_rate: ShareSchedule = RobbinsMonro(offset=3)  # it falls faster, as each step is used many times

    is_off_policy = True

    def init(self) -> None:
        check_table_size("Dyna's model", self.q.size * self.model_size)
        self.tried, self.filled = np.zeros(self.q.size, np.int64), np.zeros(1, np.int64)  # as state * A + action
        self.outcomes = np.zeros((*self.q.shape, self.model_size), STORED_STEP)
        self.seen, self.alphas = np.zeros(self.q.shape, np.int64), np.zeros(self.q.shape)

    def update(self, step: Step) -> None:
        self.move_towards(step, best_value(self.q, step.next_state))
        state, action = step.state, step.action
        if self.seen[state, action] == 0:
            self.tried[self.filled[0]] = state * self.n_actions + action
            self.filled[0] += 1
        store(self.outcomes[state, action, self.seen[state, action] % self.model_size], step)
        self.seen[state, action] += 1
        self.alphas[state, action] = step.alpha
        for _ in range(self.planning_steps):
            state, action = divmod(self.tried[int(self.rng.random() * self.filled[0])], self.n_actions)
            drawn = int(self.rng.random() * min(self.seen[state, action], self.model_size))
            replay_step(self.q, self.outcomes[state, action, drawn], self.alphas, self.gamma)
