"""REINFORCE (Williams, 1992; Sutton and Barto, sections 13.3 and 13.4)."""

import numpy as np
from pydantic import Field

from rl_agents.algorithms.policy_gradient.base import PolicyGradientAgent
from rl_agents.core.buffers import EpisodeBuffer
from rl_agents.training.steps import Transition


class Reinforce(PolicyGradientAgent):
    """After each episode, makes its actions likelier by how much followed them."""

    class Config(PolicyGradientAgent.Config):
        baseline: bool = Field(True, description="Take v(s) off each return. That lowers the variance, with no bias.")

    def begin_episodes(self, n_envs: int) -> None:
        self.episodes, self.weights = EpisodeBuffer(n_envs), np.ones(n_envs)

    def update(self, step: Transition) -> None:
        """logits += alpha sum_t gamma^t (G_t - v(s_t)) grad log pi(a_t | s_t), where G_t is the return from step t.

        An episode that is cut off, or outgrows its buffer, is completed by v.
        """
        env, is_last = step.env_index, step.terminated or step.truncated
        count = self.episodes.add(step)
        if not count:
            return
        episode_return = 0.0 if step.terminated else self.v[step.next_state]
        for at in range(count - 1, -1, -1):
            old = self.episodes.steps[env, at]
            episode_return = old["reward"] = old["reward"] + self.gamma * episode_return
        for at in range(count):
            old = self.episodes.steps[env, at]
            advantage = old["reward"] - self.baseline * self.v[old["state"]]
            self.add_gradient(old["state"], old["action"], self.weights[env] * advantage)
            self.weights[env] = self.next_weight(self.weights[env])
        for at in range(count):
            self.update_critic(self.episodes.steps[env, at]["state"], self.episodes.steps[env, at]["reward"], step.time)
        self.ascend(step.time, is_last)
        if is_last:
            self.weights[env] = 1.0
