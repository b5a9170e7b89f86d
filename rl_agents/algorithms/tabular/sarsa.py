"""SARSA, with one step or several (Sutton and Barto, sections 6.4 and 7.2)."""

from typing import Annotated

import numpy as np
from pydantic import Field

from rl_agents.algorithms.configs import FixedCount
from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.buffers import STORED_STEP, store
from rl_agents.core.search import Between
from rl_agents.training.steps import Step, td_target


class Sarsa(TabularAgent):
    """Learns the value of its own behaviour, exploration included."""

    class Config(TabularAgent.Config):
        n_steps: Annotated[FixedCount, Between(1, 16, log=True)] = Field(
            1, le=10_000, description="How many real rewards a target holds, before an estimate stands in for the rest."
        )

    def begin_episodes(self, n_envs: int) -> None:
        # For each env, a ring of the steps that wait for their target; and how many were added and updated.
        self.pending, self.alphas = np.zeros((n_envs, self.n_steps), STORED_STEP), np.zeros((n_envs, self.n_steps))
        self.added, self.updated = np.zeros(n_envs, np.int64), np.zeros(n_envs, np.int64)

    def update(self, step: Step) -> None:
        """Q(s, a) += alpha [r + gamma r' + ... + gamma^n Q(s_n, a_n) - Q(s, a)], for the step n - 1 before this one."""
        env, n = step.env_index, self.n_steps
        if n == 1:
            self.move_towards(step, self.q[step.next_state, step.next_action])
            return
        store(self.pending[env, self.added[env] % n], step)
        self.alphas[env, self.added[env] % n] = step.alpha
        self.added[env] += 1
        may_wait = 0 if step.terminated or step.truncated else n - 1
        while self.added[env] - self.updated[env] > may_wait:
            target = self.q[step.next_state, step.next_action]
            for at in range(self.added[env] - 1, self.updated[env] - 1, -1):
                old = self.pending[env, at % n]
                target = td_target(old["reward"], old["terminated"], self.gamma, target)
            oldest = self.updated[env] % n
            state, action = self.pending[env, oldest]["state"], self.pending[env, oldest]["action"]
            self.q[state, action] += self.alphas[env, oldest] * (target - self.q[state, action])
            self.updated[env] += 1
