"""Find the states that a model given as a function can reach, and number them."""

from collections.abc import Callable, Hashable, Iterable
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from rl_envs.model.arrays import take_rows
from rl_envs.model.checks import MAX_STATES, ModelError, check_size, start_distribution
from rl_envs.model.columns import OutcomeColumns, final_outcome
from rl_envs.model.numbering import numbered_by_observation
from rl_envs.model.observations import ListedObservations
from rl_envs.model.tables import malformed
from rl_envs.utils.arguments import check_count

MAX_BRANCHES = 1_000_000  # actions of one state, or outcomes of one action: stops an endless generator


def explore(
    outcomes: Callable[[Any, Any], Iterable[tuple[Any, ...]]],
    start: Any,
    actions: Any,
    max_states: int,
    observe: Callable[[Any], Any] | None,
    space: Any,
) -> dict[str, Any]:
    """Breadth-first search. A state that is only ever entered as an episode ends is not asked for its outcomes."""
    max_states = check_count("max_states", max_states, high=MAX_STATES)
    if (observe is None) != (space is None):
        raise ModelError("give observe and observation_space together")
    if not callable(actions):
        actions = _bounded(
            actions if isinstance(actions, Iterable) else range(check_count("actions", actions)), "actions"
        )
    starts = start if isinstance(start, dict) else {_hashable(start, "start"): 1.0}
    state_number = {state: number for number, state in enumerate(starts)}
    action_number: dict[Hashable, int] = {}
    queue, queued = list(starts), set(starts)
    columns = OutcomeColumns()
    row_states, row_actions = [], []

    for state in queue:
        available = _bounded(actions(state), f"actions of state {state!r}") if callable(actions) else actions
        for action in available:
            listed = _bounded(outcomes(state, action), f"outcomes of state {state!r}, action {action!r}")
            for outcome in listed:
                try:
                    probability, next_state, reward, terminated = outcome
                    if probability == 0:
                        continue
                    number = state_number.setdefault(next_state, len(state_number))
                    columns.add(probability, number, reward, terminated)
                except (TypeError, ValueError):
                    raise malformed(f"state {state!r}, action {action!r} (states must be hashable)", outcome) from None
                if not terminated and next_state not in queued:
                    queued.add(next_state)
                    queue.append(next_state)
            if listed:
                columns.end_row()
                row_states.append(state_number[state])
                row_actions.append(action_number.setdefault(action, len(action_number)))
        if len(state_number) > max_states:
            raise ModelError(
                f"found more than {max_states:,} states, the last being {queue[-1]!r}. "
                "Bound the states, or raise max_states"
            )
        check_size(0, max(columns.offsets[-1], len(state_number) * len(action_number)))

    for state, number in state_number.items():
        if state not in queued:
            columns.add(*final_outcome(number))
            columns.end_row()
            row_states.append(number)
            row_actions.append(-1)

    states = _in_order(state_number)
    labels = _in_order(action_number) if callable(actions) else list(dict.fromkeys(actions))
    new_state, new_action = _places(state_number, states), np.append(_places(action_number, labels), 0)
    found = columns.arguments()
    found["next_states"] = new_state[found["next_states"].astype(int)]
    first = {int(new_state[state_number[state]]): probability for state, probability in starts.items()}
    model = {
        **_in_row_order(found, new_state[row_states], new_action[row_actions], (len(states), len(labels))),
        "start": start_distribution(first, len(states)),
        "state_labels": states,
        "action_labels": labels,
    }
    if observe is None:
        return model
    seen = [observe(state) for state in states]
    for state, observation in zip(states, seen, strict=True):
        if state in queued and not space.contains(observation):
            raise ModelError(f"state {state!r} is observed as {observation!r}, which is not in {space}")
    model["observations"] = ListedObservations.of(space, seen)
    return numbered_by_observation(model, np.array([state in queued for state in states])) or model


def _in_order(met: dict[Any, int]) -> list[Any]:
    """Whole numbers are sorted, so that the labels 0 to n - 1 are their own numbers. Others stay as they were met."""
    return sorted(met) if all(isinstance(label, Integral) for label in met) else list(met)


def _places(met: dict[Any, int], ordered: list[Any]) -> np.ndarray:
    return np.array(list(map({label: at for at, label in enumerate(ordered)}.get, met)), int)


def _in_row_order(found: dict[str, Any], states: np.ndarray, actions: np.ndarray, shape: tuple[int, int]) -> dict:
    """Sort rows from the order in which they were found into (state, action) order."""
    offsets = found.pop("offsets")
    empty_row = len(offsets) - 1
    source = np.full(shape, empty_row)
    source[states, actions] = np.arange(empty_row)
    offsets, taken = take_rows(np.append(offsets, offsets[-1]), source.ravel())
    columns = {name: column[taken] for name, column in found.items()}
    return {**columns, "offsets": offsets, "action_mask": source != empty_row}


def _bounded(entries: Any, place: str) -> list[Any]:
    if not isinstance(entries, Iterable):
        raise ModelError(f"{place}: expected a list, got {entries!r}")
    listed = list(islice(entries, MAX_BRANCHES + 1))
    if len(listed) > MAX_BRANCHES:
        raise ModelError(f"{place}: more than {MAX_BRANCHES:,} entries")
    return listed


def _hashable(state: Any, place: str) -> Hashable:
    try:
        hash(state)
    except TypeError:
        raise ModelError(f"{place}: {state!r} is not hashable; use a tuple") from None
    return state
