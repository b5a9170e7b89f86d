"""The one-step learning rules. Each changes `q` in place, and runs unchanged on both drivers."""

from typing import Any

import numpy as np

from rl_agents.compiling import jitable
from rl_agents.learning.behaviour import best_value, expected_value, policy_value
from rl_agents.learning.stepping import Step


@jitable
def move_towards(q: np.ndarray, step: Step, future: float) -> None:
    """Q(s, a) += alpha [r + gamma future - Q(s, a)], with no future after the end."""
    target = step.reward + (0.0 if step.terminated else step.gamma * future)
    q[step.state, step.action] += step.alpha * (target - q[step.state, step.action])


def q_learning(q: np.ndarray, step: Step) -> None:
    """Q(s, a) += alpha [r + gamma max_a' Q(s', a') - Q(s, a)]"""
    move_towards(q, step, best_value(q, step.next_state))


def sarsa(q: np.ndarray, step: Step) -> None:
    """Q(s, a) += alpha [r + gamma Q(s', a') - Q(s, a)]"""
    move_towards(q, step, q[step.next_state, step.next_action])


def expected_sarsa(q: np.ndarray, step: Step) -> None:
    """Q(s, a) += alpha [r + gamma sum_a' behaviour(a' | s') Q(s', a') - Q(s, a)]"""
    move_towards(q, step, expected_value(q, step.next_state, step.epsilon, step.temperature))


def td0(q: np.ndarray, step: Step, memory: Any, rng: np.random.Generator) -> None:
    """Q(s, a) += alpha [r + gamma sum_a' pi(a' | s') Q(s', a') - Q(s, a)], whatever policy chose a."""
    move_towards(q, step, policy_value(q, memory.policy, step.next_state))


def double_q_learning(q: np.ndarray, step: Step, memory: Any, rng: np.random.Generator) -> None:
    """A(s, a) += alpha [r + gamma B(s', argmax_a' A(s', a')) - A(s, a)], or the reverse. Q is their mean."""
    pair, state, action = memory.tables, step.state, step.action
    own = int(rng.random() < 0.5)
    best, best_so_far = 0, -np.inf
    for candidate in range(q.shape[1]):
        value = pair[own, step.next_state, candidate] if q[step.next_state, candidate] > -np.inf else -np.inf
        best, best_so_far = candidate if value > best_so_far else best, max(value, best_so_far)
    target = step.reward + (0.0 if step.terminated else step.gamma * pair[1 - own, step.next_state, best])
    pair[own, state, action] += step.alpha * (target - pair[own, state, action])
    q[state, action] = (pair[0, state, action] + pair[1, state, action]) / 2
