"""On-policy, every-visit Monte Carlo control (Sutton and Barto, section 5.4)."""

import numpy as np

from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.buffers import EpisodeBuffer
from rl_agents.core.schedules import RobbinsMonro, ShareSchedule
from rl_agents.training.steps import Step


class MonteCarloControl(TabularAgent):
    """Learns the value of its own behaviour from whole returns. `RobbinsMonro()` as the step size gives their mean."""

    class Config(TabularAgent.Config):
        learning_rate: ShareSchedule = RobbinsMonro(offset=10)

    def begin_episodes(self, n_envs: int) -> None:
        self.episodes = EpisodeBuffer(n_envs)
        self.alphas = np.zeros(self.episodes.steps.shape)

    def update(self, step: Step) -> None:
        """At an episode's end, Q(s, a) += alpha [G - Q(s, a)] for each of its steps, where G is the return from there.

        An episode that is cut off, or outgrows its buffer, is completed by the current estimate.
        """
        env = step.env_index
        self.alphas[env, self.episodes.filled[env]] = step.alpha
        count = self.episodes.add(step)
        episode_return = 0.0 if step.terminated else self.q[step.next_state, step.next_action]
        for at in range(count - 1, -1, -1):
            old = self.episodes.steps[env, at]
            episode_return = old["reward"] = old["reward"] + self.gamma * episode_return
        for at in range(count):  # in the order of the visits, which the step sizes have counted
            old = self.episodes.steps[env, at]
            pair = old["state"], old["action"]
            self.q[pair] += self.alphas[env, at] * (old["reward"] - self.q[pair])
