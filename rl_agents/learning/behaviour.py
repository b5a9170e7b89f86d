"""How an agent acts on its Q-table. Q is -inf for an unavailable action, so that nothing here picks one.

These are plain functions that numba can compile too. Explicit loops are several times faster there than `q[s].max()`.
"""

import math

import numpy as np

from rl_agents.compiling import jitable

LOWEST = float(np.finfo(float).min)


@jitable
def best_value(q: np.ndarray, state: int) -> float:
    """max_a Q(s, a)"""
    best = q[state, 0]
    for action in range(1, q.shape[1]):
        best = max(best, q[state, action])
    return best


@jitable
def choose(q: np.ndarray, state: int, epsilon: float, temperature: float, explore: float, draw: float) -> int:
    """With probability epsilon any action; else softmax or, at temperature 0, one of the best.

    `explore` and `draw` are uniform in [0, 1).
    """
    best = best_value(q, state)
    chosen = 0
    if temperature > 0 and explore >= epsilon:
        total = 0.0
        for action in range(q.shape[1]):
            total += math.exp((q[state, action] - best) / temperature)
        passed = 0.0
        for action in range(q.shape[1] - 1):
            passed += math.exp((q[state, action] - best) / temperature)
            chosen += int(passed <= draw * total)
        return chosen
    good_enough = LOWEST if explore < epsilon else best
    count = 0
    for action in range(q.shape[1]):
        count += int(q[state, action] >= good_enough)
    to_skip = int(draw * count)
    for action in range(q.shape[1] - 1):
        to_skip -= int(q[state, action] >= good_enough)
        chosen += int(to_skip >= 0)
    return chosen


@jitable
def expected_value(q: np.ndarray, state: int, epsilon: float, temperature: float) -> float:
    """The mean of Q(s, a) for a drawn as `choose` draws it."""
    best = best_value(q, state)
    count = total = weights = weighted = 0.0
    for action in range(q.shape[1]):
        if q[state, action] >= LOWEST:
            count += 1.0
            total += q[state, action]
            if temperature > 0:
                weight = math.exp((q[state, action] - best) / temperature)
                weights += weight
                weighted += weight * q[state, action]
    return epsilon * total / max(count, 1.0) + (1 - epsilon) * (weighted / weights if weights > 0 else best)


@jitable
def sample(policy: np.ndarray, state: int, draw: float) -> int:
    """An action from (S, A) probabilities."""
    chosen, passed = 0, 0.0
    for action in range(policy.shape[1]):
        if policy[state, action] > 0 and passed <= draw:
            chosen = action
        passed += policy[state, action]
    return chosen


@jitable
def policy_value(q: np.ndarray, policy: np.ndarray, state: int) -> float:
    """sum_a pi(a | s) Q(s, a)"""
    total = 0.0
    for action in range(q.shape[1]):
        if policy[state, action] > 0:
            total += policy[state, action] * q[state, action]
    return total


def greedy_probabilities(values: np.ndarray) -> np.ndarray:
    """For (n, A) values, 1 at the first best action."""
    return (values.argmax(axis=1)[:, None] == np.arange(values.shape[1])).astype(float)


def behaviour_probabilities(values: np.ndarray, epsilon: np.ndarray, temperature: np.ndarray) -> np.ndarray:
    """The distribution of `choose`, for (n, A) values and (n, 1) settings."""
    below_best, available = values - values.max(axis=1, keepdims=True), values >= LOWEST
    soft = np.exp(below_best / np.where(temperature > 0, temperature, 1.0))
    weights = np.where(temperature > 0, soft, below_best == 0)
    uniform = available / available.sum(axis=1, keepdims=True)
    return epsilon * uniform + (1 - epsilon) * weights / weights.sum(axis=1, keepdims=True)
