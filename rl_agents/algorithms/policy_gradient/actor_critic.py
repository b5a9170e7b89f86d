"""One-step actor-critic (Barto, Sutton and Anderson, 1983; Sutton and Barto, section 13.5)."""

import numpy as np

from rl_agents.algorithms.policy_gradient.base import PolicyGradientAgent, StepSize
from rl_agents.core.schedules import Linear
from rl_agents.training.steps import Transition, td_target


class ActorCritic(PolicyGradientAgent):
    """Judges each action at once, by the TD error. That has less variance than a return, and the critic's bias."""

    class Config(PolicyGradientAgent.Config):
        learning_rate: StepSize = Linear(0.03, 0.0)  # it takes many more steps than `Reinforce`

    def begin_episodes(self, n_envs: int) -> None:
        self.weights = np.ones(n_envs)

    def update(self, step: Transition) -> None:
        """delta = r + gamma v(s') - v(s); logits += alpha gamma^t delta grad log pi(a | s); v(s) += beta delta"""
        env, is_last = step.env_index, step.terminated or step.truncated
        target = td_target(step.reward, step.terminated, self.gamma, self.v[step.next_state])
        self.add_gradient(step.state, step.action, self.weights[env] * (target - self.v[step.state]))
        self.ascend(step.time, is_last)
        self.update_critic(step.state, target, step.time)
        self.weights[env] = 1.0 if is_last else self.next_weight(self.weights[env])
