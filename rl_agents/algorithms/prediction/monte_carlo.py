"""Every-visit Monte Carlo prediction, with weighted importance sampling (Sutton and Barto, sections 5.1 and 5.6)."""

import numpy as np

from rl_agents.algorithms.prediction.base import PredictionAgent
from rl_agents.core.action_selection import policy_value
from rl_agents.core.buffers import EpisodeBuffer
from rl_agents.training.steps import Step


class MonteCarlo(PredictionAgent):
    """Learns Q of a given policy. By default it acts by that, and learns only about the actions that it takes."""

    def init(self) -> None:
        super().init()
        self.weights = np.zeros(self.q.shape)  # the summed importance weights
        self.before_learning()

    def before_learning(self) -> None:
        if (is_uncovered := (self.policy > 0) & (self.acting == 0)).any():
            state, action = np.argwhere(is_uncovered)[0]
            raise ValueError(f"in state {state}, the policy takes action {action} but the behaviour never does")

    def begin_episodes(self, n_envs: int) -> None:
        self.episodes = EpisodeBuffer(n_envs)

    def update(self, step: Step) -> None:
        """Q(s, a) = the mean return after every visit, weighted by importance if another policy acted.

        An episode that is cut off, or outgrows its buffer, is completed by the current estimate. Only the rest of such
        a return counts as evidence; otherwise the mean would hold on to the first, poor estimates.
        """
        count = self.episodes.add(step)
        if count == 0:
            return
        episode_return = 0.0 if step.terminated else policy_value(self.q, self.policy, step.next_state)
        weight, bootstrapped = 1.0, 0.0 if step.terminated else 1.0
        for at in range(count - 1, -1, -1):
            old = self.episodes.steps[step.env_index, at]
            pair = old["state"], old["action"]
            episode_return, bootstrapped = old["reward"] + self.gamma * episode_return, self.gamma * bootstrapped
            self.weights[pair] += weight * (1 - bootstrapped)
            self.q[pair] += weight / max(self.weights[pair], weight) * (episode_return - self.q[pair])
            weight *= self.policy[pair] / self.acting[pair]
            if weight == 0:
                break
