"""The Bellman operators, on an env or an `MDP`. V has shape (S,) and Q (S, A); Q of an unavailable action is -inf."""

from typing import Any

import numpy as np

from rl_agents.planning.policies import policy_table
from rl_envs import MDP, get_mdp
from rl_envs.utils.arguments import check_number


def q_from_v(mdp: Any, v: Any, gamma: float) -> np.ndarray:
    """Q(s, a) = r(s, a) + gamma sum_s' p(s' | s, a) V(s'), where an ending is followed by nothing.

    Args:
        mdp: An `MDP`, a Gymnasium env or its id, with S states and A actions.
        v: (S,) values, one for each state.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times.
    """
    mdp = get_mdp(mdp)
    next_values = mdp.continuation_matrix @ _shaped("v", v, (mdp.n_states,))
    q = mdp.expected_rewards + check_number("gamma", gamma, 0, 1) * next_values.reshape(mdp.action_mask.shape)
    return np.where(mdp.action_mask, q, -np.inf) if mdp.has_masks else q


def optimality_operator(mdp: Any, v: Any, gamma: float) -> np.ndarray:
    """(T* V)(s) = max_a [r(s, a) + gamma sum_s' p(s' | s, a) V(s')]

    Args:
        mdp: An `MDP`, a Gymnasium env or its id, with S states and A actions.
        v: (S,) values, one for each state.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times.
    """
    return q_from_v(mdp, v, gamma).max(axis=1)


def optimality_operator_q(mdp: Any, q: Any, gamma: float) -> np.ndarray:
    """(T* Q)(s, a) = r(s, a) + gamma sum_s' p(s' | s, a) max_a' Q(s', a')

    Args:
        mdp: An `MDP`, a Gymnasium env or its id, with S states and A actions.
        q: (S, A) values, one for each state and action.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times.
    """
    mdp = get_mdp(mdp)
    return q_from_v(mdp, _available(mdp, q).max(axis=1), gamma)


def evaluation_operator(mdp: Any, policy: Any, v: Any, gamma: float) -> np.ndarray:
    """(T_pi V)(s) = sum_a pi(a | s) [r(s, a) + gamma sum_s' p(s' | s, a) V(s')]

    Args:
        mdp: An `MDP`, a Gymnasium env or its id, with S states and A actions.
        policy: (S,) actions or (S, A) probabilities.
        v: (S,) values, one for each state.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times.
    """
    mdp = get_mdp(mdp)
    return average(policy_table(mdp, policy), q_from_v(mdp, v, gamma))


def evaluation_operator_q(mdp: Any, policy: Any, q: Any, gamma: float) -> np.ndarray:
    """(T_pi Q)(s, a) = r(s, a) + gamma sum_s' p(s' | s, a) sum_a' pi(a' | s') Q(s', a')

    Args:
        mdp: An `MDP`, a Gymnasium env or its id, with S states and A actions.
        policy: (S,) actions or (S, A) probabilities.
        q: (S, A) values, one for each state and action.
        gamma: The discount, from 0 to 1: a reward t steps ahead counts gamma^t times.
    """
    mdp = get_mdp(mdp)
    return q_from_v(mdp, average(policy_table(mdp, policy), _available(mdp, q)), gamma)


def greedy_policy(mdp: Any, q: Any) -> np.ndarray:
    """In each state, the first available action with the highest Q.

    Args:
        mdp: An `MDP`, a Gymnasium env or its id, with S states and A actions.
        q: (S, A) values, one for each state and action.
    """
    mdp = get_mdp(mdp)
    return mdp.carried_out(_available(mdp, q).argmax(axis=1))


def soft_maximum(mdp: MDP, q: np.ndarray, temperature: float) -> np.ndarray:
    """V(s) = temperature log sum_a exp(Q(s, a) / temperature)"""
    return q.max(axis=1) + temperature * np.log(_softmax_weights(mdp, q, temperature).sum(axis=1))


def softmax_policy(mdp: MDP, q: np.ndarray, temperature: float) -> np.ndarray:
    """pi(a | s) = exp((Q(s, a) - V(s)) / temperature)"""
    weights = _softmax_weights(mdp, q, temperature)
    return weights / weights.sum(axis=1, keepdims=True)


def average(table: np.ndarray, q: np.ndarray) -> np.ndarray:
    """sum_a pi(a | s) Q(s, a). An action that is never taken counts for nothing, even if its Q is infinite."""
    with np.errstate(invalid="ignore"):
        return (table * np.where(table > 0, q, 0.0)).sum(axis=1)


def _softmax_weights(mdp: MDP, q: np.ndarray, temperature: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        weights = np.exp((q - q.max(axis=1, keepdims=True)) / temperature)
    is_over = mdp.absorbing & ~mdp.reachable  # no one acts after the end, so there is no entropy to be paid for
    weights[is_over] = np.arange(mdp.n_actions) == q[is_over].argmax(axis=1, keepdims=True)
    return weights


def _available(mdp: MDP, q: Any) -> np.ndarray:
    return np.where(mdp.action_mask, _shaped("q", q, mdp.action_mask.shape), -np.inf)


def _shaped(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    return array
