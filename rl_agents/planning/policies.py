"""Policies given as arrays."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rl_envs.model import MDP, ModelError
from rl_envs.model.checks import normalised


def policy_table(mdp: MDP, policy: Any) -> np.ndarray:
    """A policy, checked, as (S, A) probabilities with a choice in every state.

    It is given as (S,) actions, (S, A) probabilities, or a dict or function from a state's number to either.
    """
    if callable(policy) or isinstance(policy, Mapping):
        policy = _tabulated(mdp, policy)
    table = probability_table(policy, mdp.n_states, mdp.n_actions)
    check_available(mdp, table)
    check_complete(mdp, table)
    return carried_out(mdp, table)


def takes_time_argument(agent: Any) -> bool:
    """Whether it is a function that needs two arguments."""
    if not callable(agent) or hasattr(agent, "predict"):
        return False
    try:
        parameters = inspect.signature(agent).parameters.values()
    except ValueError:  # some built-in functions do not tell
        return False
    return sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters) == 2


def check_is_unambiguous(policy: Any, n_actions: int, horizon: int | None) -> None:
    if horizon == n_actions > 1 and np.shape(policy) == (horizon, horizon) and np.asarray(policy).dtype.kind in "iu":
        raise ValueError(
            "with as many steps as states and actions, these whole numbers could be actions by time or probabilities "
            "by state. For the first pass np.eye(n_actions)[policy], and for the second, floats"
        )


def policy_tables(mdp: MDP, policy: Any, horizon: int | None, has_times: bool = False) -> np.ndarray:
    """As `policy_table` or, if the policy depends on the time, (times, S, A) probabilities."""
    if takes_time_argument(policy):
        if horizon is None:
            raise ValueError("this policy depends on the time, so it needs a horizon")
        policy = [_tabulated(mdp, lambda state, time=time: policy(state, time)) for time in range(horizon)]
    elif not has_times:
        check_is_unambiguous(policy, mdp.n_actions, horizon)
        if not is_timed(policy, mdp.n_states, mdp.n_actions):
            return policy_table(mdp, policy)
    tables = timed_tables(policy, mdp.n_states, mdp.n_actions)
    check_timed(mdp, tables)
    return carried_out(mdp, tables)


def is_timed(policy: Any, n_states: int, n_actions: int) -> bool:
    """Whether an array is (times, S) actions or (times, S, A) probabilities. (S, A) counts as probabilities."""
    try:
        shape = np.shape(policy)
    except ValueError:  # rows of different lengths
        return False
    return shape[1:] in ((n_states,), (n_states, n_actions)) and shape != (n_states, n_actions) and shape[0] > 0


def timed_tables(policy: Any, n_states: int, n_actions: int) -> np.ndarray:
    """`probability_table` for each time. A deterministic policy is kept as bytes, to save memory."""
    policy = np.asarray(policy)
    if policy.ndim == 2 and policy.dtype.kind in "iu" and policy.min() >= -1 and policy.max() < n_actions:
        return (policy[..., None] == np.arange(n_actions)).view(np.uint8)
    tables = np.empty((len(policy), n_states, n_actions))
    for time, each in enumerate(policy):
        try:
            tables[time] = probability_table(each, n_states, n_actions)
        except ValueError as error:
            raise ValueError(f"at time {time}, {error}") from None
    return tables


def check_timed(mdp: MDP, tables: np.ndarray) -> None:
    """Refuse a missing or unavailable action at a time and in a state that the policy can reach."""
    is_wrong = ~tables.any(axis=2) | ((tables > 0) & ~mdp.action_mask).any(axis=2)
    is_wrong &= ~mdp.absorbing
    for time, present in zip(range(len(tables) if is_wrong.any() else 0), reachable_by_time(mdp, tables), strict=False):
        for state in np.flatnonzero(present & is_wrong[time])[:1]:
            fault = "takes an action that is not available" if tables[time, state].any() else "has no action"
            raise ValueError(f"at time {time} the policy {fault} in {mdp.name_of(state)}, which it can reach")


def reachable_by_time(mdp: MDP, tables: np.ndarray) -> Iterator[np.ndarray]:
    """The states in which a policy can be at each time, and after its last step."""
    yield (present := mdp.start > 0)
    for table in tables:
        yield (present := (present[:, None] * table).ravel() @ mdp.continuation_matrix > 0)


def carried_out(mdp: MDP, table: np.ndarray) -> np.ndarray:
    """The policy as our envs execute it: a missing or unavailable action becomes the first available one."""
    if (has_no_action := ~table.any(axis=-1)).any():
        table = table.copy()
        table[has_no_action, 0] = 1
    return redirect_masked(table, mdp.action_mask) if mdp.has_masks else table


def first_unavailable(mdp: MDP, table: np.ndarray) -> tuple[int, int] | None:
    """A state that the policy reaches, and an unavailable action that it takes there."""
    if not mdp.has_masks or not (taken := (table > 0) & ~mdp.action_mask & ~mdp.absorbing[:, None]).any():
        return None
    found = np.argwhere(taken & mdp.reached_by(table * mdp.action_mask)[:, None])
    return (int(found[0, 0]), int(found[0, 1])) if len(found) else None


def first_without_action(mdp: MDP, table: np.ndarray) -> int | None:
    """A state that the policy reaches, and for which it has no action."""
    if not (has_no_action := ~table.any(axis=1) & ~mdp.absorbing).any():
        return None
    found = np.flatnonzero(has_no_action & mdp.reached_by(table))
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
    if (state := first_without_action(mdp, table)) is not None:
        raise ValueError(f"the policy has no action in {mdp.name_of(state)}, which it can reach")


def redirect_masked(probabilities: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Move the probabilities of unavailable actions to the first available one, as an env does."""
    is_first = np.arange(masks.shape[-1]) == masks.argmax(axis=-1, keepdims=True)
    return probabilities * masks + is_first * (probabilities * ~masks).sum(axis=-1, keepdims=True)


def draw_actions(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One action for each row of (n, A) weights."""
    cumulative = probabilities.cumsum(axis=1)
    return (cumulative[:, :-1] <= rng.random((len(cumulative), 1)) * cumulative[:, -1:]).sum(axis=1)


def uniform_policy(masks: np.ndarray) -> np.ndarray:
    """Equal probabilities for the available actions."""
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


def _tabulated(mdp: MDP, policy: Any) -> np.ndarray:
    table = np.zeros(mdp.action_mask.shape)
    for state in range(mdp.n_states):
        try:
            answer = policy(state) if callable(policy) else policy.get(state)
        except KeyError:
            continue
        try:
            table[state] = probability_table([answer], 1, mdp.n_actions)
        except ValueError as error:
            raise ValueError(str(error).replace("in state 0", f"in {mdp.name_of(state)}")) from None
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
