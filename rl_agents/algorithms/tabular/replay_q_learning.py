"""Q-learning with experience replay (Lin, 1992)."""

import numpy as np
from pydantic import Field

from rl_agents.algorithms.configs import FixedCount, Updates
from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.action_selection import best_value
from rl_agents.core.buffers import STORED_STEP, store
from rl_agents.core.schedules import RobbinsMonro, ShareSchedule
from rl_agents.training.steps import Step, td_target


class ReplayQLearning(TabularAgent):
    """After each step, Q-learning also replays steps that it draws from the most recent ones."""

    class Config(TabularAgent.Config):
        replay_steps: Updates = Field(
            10, description="How many stored steps are learnt from again after each real one."
        )
        buffer_size: FixedCount = Field(
            100_000, le=50_000_000, description="How many of the latest steps are stored for replay."
        )
        learning_rate: ShareSchedule = RobbinsMonro(offset=3)  # it falls faster, as each step is used many times

    is_off_policy = True

    def init(self) -> None:
        self.buffer, self.filled = np.zeros(self.buffer_size, STORED_STEP), np.zeros(1, np.int64)
        self.alphas = np.zeros(self.q.shape)  # each pair's latest step size

    def update(self, step: Step) -> None:
        self.move_towards(step, best_value(self.q, step.next_state))
        store(self.buffer[self.filled[0] % self.buffer_size], step)
        self.alphas[step.state, step.action] = step.alpha
        self.filled[0] += 1
        for _ in range(self.replay_steps):
            old = self.buffer[int(self.rng.random() * min(self.filled[0], self.buffer_size))]
            replay_step(self.q, old, self.alphas, self.gamma)


def replay_step(q: np.ndarray, old: np.void, alphas: np.ndarray, gamma: float) -> None:
    """Q-learning on a stored step, unless its action is no longer available."""
    if q[old["state"], old["action"]] == -np.inf:
        return
    target = td_target(old["reward"], old["terminated"], gamma, best_value(q, old["next_state"]))
    q[old["state"], old["action"]] += alphas[old["state"], old["action"]] * (target - q[old["state"], old["action"]])
