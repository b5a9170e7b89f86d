"""Read transition and reward arrays, dense or sparse, and work on CSR-style rows."""

from typing import Any

import numpy as np
import scipy  # which loads its parts on first use

from rl_envs.model.checks import ModelError, check_size
from rl_envs.model.columns import table_arguments
from rl_envs.utils.arguments import check_name

LAYOUTS = ("state-first", "action-first")


def read_arrays(transitions: Any, rewards: Any, action_mask: Any, layout: str | None) -> dict[str, Any]:
    if layout is not None:
        check_name("layout", layout, LAYOUTS)
    is_list = _is_sparse_list(transitions)
    transitions, rewards = _array("transitions", transitions), _array("rewards", rewards)
    n_states, n_actions, layout = _sizes(transitions, rewards, layout, is_list)
    check_size(n_states, n_states * n_actions)
    matrix = scipy.sparse.csr_array(_state_first(transitions, layout, n_states), dtype=float, copy=True)
    matrix.eliminate_zeros()
    mask = np.ones((n_states, n_actions), bool) if action_mask is None else np.asarray(action_mask, bool)
    if mask.shape != (n_states, n_actions):
        raise ModelError(f"action_mask must have shape {(n_states, n_actions)}, not {mask.shape}")
    rows = np.repeat(np.arange(mask.size), np.diff(matrix.indptr))
    if rewards.shape in ((n_states,), mask.shape):
        table = np.broadcast_to(
            (rewards.toarray() if scipy.sparse.issparse(rewards) else rewards).reshape(n_states, -1), mask.shape
        )
        outcome_rewards, mask = table.ravel()[rows], mask & (table != -np.inf)
    elif rewards.shape in (_cube(n_states, n_actions, layout), matrix.shape):
        outcome_rewards = np.asarray(_state_first(rewards, layout, n_states)[rows, matrix.indices])
    else:
        shapes = f"{(n_states,)}, {mask.shape} or {_cube(n_states, n_actions, layout)}"
        raise ModelError(f"rewards must have shape {shapes}, not {rewards.shape}")
    absorbing = absorbing_states(
        matrix.indptr[::n_actions], matrix.data * mask.ravel()[rows], matrix.indices, outcome_rewards
    )
    columns = matrix.data, matrix.indices, outcome_rewards, absorbing[matrix.indices]
    return table_arguments(matrix.indptr, columns) | {"action_mask": mask}


def read_pairs(transitions: Any, rewards: Any, states: Any, actions: Any) -> dict[str, Any]:
    """QuantEcon's form: row i of `transitions`, and reward i, belong to action `actions[i]` in state `states[i]`."""
    transitions, rewards = _array("transitions", transitions), _array("rewards", rewards)
    states, actions = np.asarray(states), np.asarray(actions)
    if transitions.ndim != 2 or not (states.shape == actions.shape == rewards.shape == transitions.shape[:1]):
        raise ModelError(
            "for L state-action pairs, transitions is (L, S), and rewards, s_indices and a_indices are (L,)"
        )
    n_pairs, n_states = transitions.shape
    for name, numbers, limit in (("s_indices", states, n_states), ("a_indices", actions, np.inf)):
        if numbers.dtype.kind not in "iu" or not n_pairs or numbers.min() < 0 or numbers.max() >= limit:
            raise ModelError(f"{name} must be whole numbers from 0" + f" to {n_states - 1}" * (numbers is states))
    n_actions = int(actions.max()) + 1
    check_size(n_states, n_states * n_actions)
    rows = states.astype(np.int64) * n_actions + actions.astype(np.int64)
    if (counts := np.bincount(rows)).max() > 1:
        raise ModelError("state {}, action {} is listed twice".format(*divmod(counts.argmax(), n_actions)))
    placing = scipy.sparse.csr_array(
        (np.ones(n_pairs), (rows, np.arange(n_pairs))), shape=(n_states * n_actions, n_pairs)
    )
    table = np.full((n_states, n_actions), -np.inf)
    table.flat[rows] = rewards
    return read_arrays(placing @ scipy.sparse.csr_array(transitions), table, None, "state-first")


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


def _sizes(transitions: Any, rewards: Any, layout: str | None, is_list: bool) -> tuple[int, int, str]:
    """(S, A, the layout)"""
    shape = tuple(map(int, transitions.shape))
    n_states = shape[-1] if shape else 0
    if len(shape) == 2 and 0 not in shape and shape[0] % n_states == 0:
        return n_states, shape[0] // n_states, layout or "state-first"
    n_actions = shape[0] * shape[1] // n_states if len(shape) == 3 and n_states else 0
    fitting = [
        each for each in LAYOUTS if n_actions and layout in (each, None) and shape == _cube(n_states, n_actions, each)
    ]
    if not fitting:
        expected = {None: "(S, A, S), (A, S, S)", "state-first": "(S, A, S)", "action-first": "(A, S, S)"}[layout]
        raise ModelError(f"transitions must have shape {expected} or (S * A, S), not {shape}")
    if len(fitting) == 2 and not is_list:
        for cube in (each for each in (transitions, rewards) if each.shape == shape):
            one, other = (scipy.sparse.csr_array(_state_first(cube, each, n_states)) for each in LAYOUTS)
            if (one != other).nnz:
                raise ModelError(
                    f"with {n_states} states and as many actions, the shape does not show which comes first. Pass "
                    'layout="state-first" for P[s][a], as in QuantEcon, or layout="action-first" for P[a][s], as in '
                    "pymdptoolbox"
                )
    return n_states, n_actions, fitting[-1]


def _cube(n_states: int, n_actions: int, layout: str) -> tuple[int, int, int]:
    return (n_states, n_actions, n_states) if layout == "state-first" else (n_actions, n_states, n_states)


def _state_first(array: Any, layout: str, n_states: int) -> Any:
    """An array with an entry for each state, action and next state, as (S * A, S) with row s * A + a."""
    rows = array.reshape(-1, n_states)
    rows = scipy.sparse.csr_array(rows) if scipy.sparse.issparse(rows) else rows
    return rows if layout == "state-first" else rows[np.arange(rows.shape[0]).reshape(-1, n_states).T.ravel()]


def _is_sparse_list(values: Any) -> bool:
    is_list = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.dtype == object)
    return is_list and any(scipy.sparse.issparse(each) for each in values)


def _array(name: str, values: Any) -> Any:
    try:
        if _is_sparse_list(values):
            matrices = [scipy.sparse.coo_array(each) for each in values]
            if len({each.shape for each in matrices}) > 1:
                raise ValueError(f"its matrices have the shapes {', '.join(str(each.shape) for each in matrices[:9])}")
            return scipy.sparse.coo_array(scipy.sparse.vstack(matrices)).reshape(len(matrices), *matrices[0].shape)
        if isinstance(values, np.ndarray) and values.dtype == object:
            values = values.tolist()
        return values if scipy.sparse.issparse(values) else np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name} must be a rectangular array of numbers: {error}") from None
