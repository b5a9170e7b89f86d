"""Read transition and reward arrays, dense or sparse, and work on CSR-style rows."""

from typing import Any

import numpy as np
from scipy import sparse

from rl_envs.model.checks import ModelError, check_size


def read_arrays(transitions: Any, rewards: Any, action_mask: Any) -> dict[str, Any]:
    matrix, n_states, n_actions = _transition_rows(transitions)
    mask = np.ones((n_states, n_actions), bool) if action_mask is None else np.asarray(action_mask, bool)
    if mask.shape != (n_states, n_actions):
        raise ModelError(f"action_mask must have shape {(n_states, n_actions)}, not {mask.shape}")
    rows = np.repeat(np.arange(n_states * n_actions), np.diff(matrix.indptr))
    paid = _outcome_rewards(rewards, rows, matrix.indices, mask)
    absorbing = absorbing_states(matrix.indptr[::n_actions], matrix.data * mask.ravel()[rows], matrix.indices, paid)
    return {
        "offsets": matrix.indptr,
        "probabilities": matrix.data,
        "next_states": matrix.indices,
        "rewards": paid,
        "terminated": absorbing[matrix.indices],
        "action_mask": mask,
    }


def absorbing_states(
    state_offsets: np.ndarray, probabilities: np.ndarray, next_states: np.ndarray, rewards: np.ndarray
) -> np.ndarray:
    """For each state, whether all its possible outcomes stay in it and pay nothing."""
    absorbing = np.ones(len(state_offsets) - 1, bool)
    states = np.repeat(np.arange(len(absorbing), dtype=np.int32), np.diff(state_offsets))
    absorbing[states[(probabilities > 0) & ((next_states != states) | (rewards != 0))]] = False
    return absorbing


def take_rows(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of a selection of CSR-style rows, and the index of each of its entries."""
    lengths = offsets[rows + 1] - offsets[rows]
    taken = np.concatenate(([0], np.cumsum(lengths)))
    check_size(0, int(taken[-1]))
    return taken, np.repeat(offsets[rows] - taken[:-1], lengths) + np.arange(taken[-1])


def _transition_rows(transitions: Any) -> tuple[sparse.csr_array, int, int]:
    if isinstance(transitions, list | tuple) and any(sparse.issparse(each) for each in transitions):
        raise ModelError("transitions must be one sparse array of shape (S * A, S), with row s * A + a, not a list")
    if not sparse.issparse(transitions):
        transitions = _dense("transitions", transitions)
    shape = tuple(map(int, transitions.shape))
    n_states = shape[-1] if shape else 0
    is_cube = len(shape) == 3 and shape[0] == n_states
    if 0 in shape or not (is_cube or (len(shape) == 2 and shape[0] % n_states == 0)):
        raise ModelError(f"transitions must have shape (S, A, S) or (S * A, S), not {shape}")
    n_actions = shape[1] if is_cube else shape[0] // n_states
    check_size(n_states, n_states * n_actions)
    matrix = sparse.csr_array(transitions.reshape(n_states * n_actions, n_states), dtype=float, copy=True)
    matrix.eliminate_zeros()
    return matrix, n_states, n_actions


def _outcome_rewards(rewards: Any, rows: np.ndarray, next_states: np.ndarray, mask: np.ndarray) -> np.ndarray:
    n_states, n_actions = mask.shape
    if not sparse.issparse(rewards):
        rewards = _dense("rewards", rewards)
    if rewards.shape in ((n_states,), mask.shape):
        table = rewards.toarray() if sparse.issparse(rewards) else rewards
        return np.broadcast_to(table.reshape(n_states, -1), mask.shape).ravel()[rows]
    if rewards.shape in ((n_states, n_actions, n_states), (mask.size, n_states)):
        table = rewards.reshape(mask.size, n_states)
        return np.asarray((sparse.csr_array(table) if sparse.issparse(table) else table)[rows, next_states])
    raise ModelError(
        f"rewards must have shape {(n_states,)}, {mask.shape} or {(n_states, n_actions, n_states)}, not {rewards.shape}"
    )


def _dense(name: str, values: Any) -> np.ndarray:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name} must be a rectangular array of numbers: {error}") from None
