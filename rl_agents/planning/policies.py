"""Policies given as arrays."""

from typing import Any

import numpy as np

from rl_envs.model import MDP
from rl_envs.model.checks import normalised


def policy_table(mdp: MDP, policy: Any) -> np.ndarray:
    """(S,) actions or (S, A) probabilities, checked, as (S, A) probabilities of the action that is carried out."""
    table = probability_table(policy, mdp.n_states, mdp.n_actions)
    return redirected(table, mdp.action_mask) if mdp.has_masks else table


def redirected(chances: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Move the chances of unavailable actions to the first available one, as an env does."""
    is_first = np.arange(masks.shape[-1]) == masks.argmax(axis=-1, keepdims=True)
    return chances * masks + is_first * (chances * ~masks).sum(axis=-1, keepdims=True)


def draw_actions(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One action for each row of (n, A) weights."""
    passed = chances.cumsum(axis=1)
    return (passed[:, :-1] <= rng.random((len(passed), 1)) * passed[:, -1:]).sum(axis=1)


def uniform_policy(masks: np.ndarray) -> np.ndarray:
    """Equal chances for the available actions."""
    return masks / masks.sum(axis=-1, keepdims=True)


def probability_table(policy: Any, n_states: int, n_actions: int) -> np.ndarray:
    """(S,) actions or (S, A) probabilities, checked, as a new (S, A) array of probabilities."""
    array = np.asarray(policy)
    if array.dtype.kind not in "biuf" or array.shape not in ((n_states,), (n_states, n_actions)):
        found = f"shape {array.shape}" if array.dtype.kind in "biuf" else type(policy).__name__
        raise ValueError(
            f"a policy is {n_states} actions or a {(n_states, n_actions)} array of probabilities, not {found}"
        )
    if array.ndim == 2:
        offsets = np.arange(0, array.size + 1, n_actions)
        rows = normalised(array.astype(float).ravel(), offsets, lambda state: f"the policy in state {state}")
        return rows.reshape(array.shape)
    valid = (array >= 0) & (array < n_actions) & (array == np.round(array))
    if not valid.all():
        state = valid.argmin()
        raise ValueError(f"the policy in state {state}: action {array[state]} is out of range 0 to {n_actions - 1}")
    table = np.zeros((n_states, n_actions))
    table[np.arange(n_states), array.astype(np.intp)] = 1.0
    return table
