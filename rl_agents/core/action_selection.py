"""How an agent acts on its Q-table. Q is -inf for an unavailable action, so that nothing here picks one.

Compiled, these explicit loops are several times faster than `q[s].max()`.
"""

import math

import numpy as np

LOWEST = float(np.finfo(float).min)
USUAL_ACTIONS = 4  # as on a grid. With this count as a constant, the compiler unrolls the loops over the actions.


def best_value(q: np.ndarray, state: int) -> float:
    """max_a Q(s, a)"""
    return _best_of(q, state, USUAL_ACTIONS) if q.shape[1] == USUAL_ACTIONS else _best_of(q, state, q.shape[1])


def _best_of(q: np.ndarray, state: int, n_actions: int) -> float:
    best = q[state, 0]
    for action in range(1, n_actions):
        best = q[state, action] if q[state, action] > best else best
    return best


def choose(q: np.ndarray, state: int, epsilon: float, temperature: float, explore: float, draw: float) -> int:
    """With probability epsilon any action; else softmax or, at temperature 0, one of the best at random.

    `explore` and `draw` are uniform in [0, 1).
    """
    best = best_value(q, state)
    if temperature > 0 and explore >= epsilon:
        chosen, total = 0, 0.0
        for action in range(q.shape[1]):
            total += math.exp((q[state, action] - best) / temperature)
        passed = 0.0
        for action in range(q.shape[1] - 1):
            passed += math.exp((q[state, action] - best) / temperature)
            chosen += int(passed <= draw * total)
        return chosen
    good_enough = LOWEST if explore < epsilon else best
    if q.shape[1] == USUAL_ACTIONS:
        return _one_of(q, state, USUAL_ACTIONS, good_enough, draw)
    return _one_of(q, state, q.shape[1], good_enough, draw)


def _one_of(q: np.ndarray, state: int, n_actions: int, good_enough: float, draw: float) -> int:
    """Each action that is good enough has the same probability."""
    count = chosen = 0
    for action in range(n_actions):
        count += int(q[state, action] >= good_enough)
    # int(draw * count) in fixed point, which is faster since `count` need not become a float and back.
    to_skip = int(draw * 2.0**36) * count >> 36
    for action in range(n_actions - 1):
        to_skip -= int(q[state, action] >= good_enough)
        chosen += int(to_skip >= 0)
    return chosen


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


def sample(policy: np.ndarray, state: int, draw: float) -> int:
    """An action from (S, A) probabilities, or -1 if the state's are all 0."""
    chosen, passed = -1, 0.0
    for action in range(policy.shape[1]):
        if policy[state, action] > 0 and passed <= draw:
            chosen = action
        passed += policy[state, action]
    return chosen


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
