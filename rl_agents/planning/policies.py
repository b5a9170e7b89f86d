"""Policies given as arrays."""

from typing import Any

import numpy as np

from rl_envs.model import MDP, ModelError
from rl_envs.model.checks import normalised


def policy_table(mdp: MDP, policy: Any) -> np.ndarray:
    """(S,) actions or (S, A) probabilities, checked, as (S, A) probabilities with a choice in every state."""
    table = probability_table(policy, mdp.n_states, mdp.n_actions)
    check_available(mdp, table)
    check_complete(mdp, table)
    return carried_out(mdp, table)


def carried_out(mdp: MDP, table: np.ndarray) -> np.ndarray:
    """What an env of ours does for these choices. A state for which there is none gets its first action."""
    if (is_silent := ~table.any(axis=1)).any():
        table = table.copy()
        table[is_silent, 0] = 1.0
    return redirected(table, mdp.action_mask) if mdp.has_masks else table


def first_unavailable(mdp: MDP, table: np.ndarray) -> tuple[int, int] | None:
    """A state that the policy reaches, and an unavailable action that it takes there."""
    if not mdp.has_masks or not (taken := (table > 0) & ~mdp.action_mask & ~mdp.absorbing[:, None]).any():
        return None
    found = np.argwhere(taken & mdp.reached_by(table * mdp.action_mask)[:, None])
    return (int(found[0, 0]), int(found[0, 1])) if len(found) else None


def first_silent(mdp: MDP, table: np.ndarray) -> int | None:
    """A state that the policy reaches, and for which it has no action."""
    if not (is_silent := ~table.any(axis=1) & ~mdp.absorbing).any():
        return None
    found = np.flatnonzero(is_silent & mdp.reached_by(table))
    return int(found[0]) if len(found) else None


def check_available(mdp: MDP, table: np.ndarray) -> None:
    if found := first_unavailable(mdp, table):
        state, action = found
        available = ", ".join(map(mdp.name_of_action, np.flatnonzero(mdp.action_mask[state])[:12]))
        raise ValueError(
            f"the policy takes action {mdp.name_of_action(action)} in {mdp.name_of(state)}, where it is not available. "
            f"The actions there are {available}"
        )


def check_complete(mdp: MDP, table: np.ndarray) -> None:
    if (state := first_silent(mdp, table)) is not None:
        raise ValueError(f"the policy has no action in {mdp.name_of(state)}, which it can reach")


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
    """(S,) actions or (S, A) probabilities, checked, as a new (S, A) array of probabilities.

    A state for which the policy gives -1, None, NaN or a row of zeros has no action, and gets a row of zeros.
    """
    array = _numbers(policy)
    if array.shape not in ((n_states,), (n_states, n_actions)):
        raise ValueError(
            f"a policy is {n_states} actions or a {(n_states, n_actions)} array of probabilities, "
            f"not shape {array.shape}"
        )
    table = np.zeros((n_states, n_actions))
    if array.ndim == 2:
        states = np.flatnonzero(array.any(axis=1) & ~np.isnan(array).all(axis=1))
        offsets = np.arange(len(states) + 1) * n_actions
        try:
            rows: Any = (
                normalised(array[states].ravel(), offsets, lambda at: f"the policy in state {states[at]}")
                if len(states)
                else []
            )
        except ModelError as error:
            raise ValueError(f"{error}. If these are Q-values, pass Greedy(q)") from None
        table[states] = np.reshape(rows, (-1, n_actions))
        return table
    acts = (array != -1) & ~np.isnan(array)
    if (is_wrong := acts & ~((array >= 0) & (array < n_actions) & (array == np.round(array)))).any():
        state = is_wrong.argmax()
        raise ValueError(f"the policy in state {state}: action {array[state]:g} is out of range 0 to {n_actions - 1}")
    table[acts, array[acts].astype(np.intp)] = 1.0
    return table


def _numbers(policy: Any) -> np.ndarray:
    try:
        array = np.asarray(policy)
        if array.dtype.kind in "biuf" or (array.ndim and not any(isinstance(each, str) for each in array.flat)):
            return array.astype(float)
    except (TypeError, ValueError):
        raise ValueError(
            "a policy given as a list holds an action, or a row of probabilities, for each state"
        ) from None
    if array.ndim:
        name = next(each for each in array.flat if isinstance(each, str))
        raise ValueError(f"a policy gives actions by number, not by a name such as {str(name)!r}")
    raise ValueError(f"a policy is an array of actions or of probabilities, not a {type(policy).__name__}")
