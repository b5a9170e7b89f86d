"""Read a Gymnasium-style table, `P[state][action] = [(p, s', r, terminated), ...]`."""

from array import array
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from rl_envs.model.checks import ModelError, check_size
from rl_envs.model.columns import WIDTH, OutcomeColumns, split_columns, table_arguments


def malformed(place: str, outcome: Any) -> ModelError:
    return ModelError(f"{place}: expected (probability, next_state, reward, terminated), got {outcome!r}")


def read_table(table: Any) -> dict[str, Any]:
    states = _numbered(table, "the table")
    check_size(len(states), 0)
    if not states:
        raise ModelError("a model needs at least one state and one action")
    missing = next((state for state in range(len(states)) if state not in states), None)
    if missing is not None:
        raise ModelError(f"the table has no state {missing}; its keys must be 0 to {len(states) - 1}")
    rows = [_numbered(states[state], f"state {state}") for state in range(len(states))]
    n_actions = 1 + max(max(actions, default=0) for actions in rows)
    check_size(len(rows), len(rows) * n_actions)

    listed = [actions.get(action, ()) for actions in rows for action in range(n_actions)]
    try:
        arguments = _in_bulk(listed)
    except (TypeError, ValueError):
        arguments = _one_by_one(listed, n_actions)
    return {**arguments, "action_mask": np.diff(arguments["offsets"]).reshape(-1, n_actions) > 0}


def _in_bulk(listed: list[Any]) -> dict[str, Any]:
    """The fast path, with every loop in C. It matters since each call that gets a toy-text env reads its table."""
    offsets = np.cumsum([0, *map(len, listed)])  # first, so that an iterator is turned down before it is used up
    outcomes = list(chain.from_iterable(listed))
    if set(map(len, outcomes)) - {WIDTH}:
        raise ValueError("an outcome has four parts")
    arguments = table_arguments(offsets, split_columns(array("d", list(chain.from_iterable(outcomes)))))
    if not np.isin(arguments["terminated"], (0, 1)).all():
        raise ValueError("terminated must be True or False")
    return arguments


def _one_by_one(listed: list[Any], n_actions: int) -> dict[str, Any]:
    """The slow path, which takes iterators too, and names the place of a fault."""
    columns = OutcomeColumns()
    for row, outcomes in enumerate(listed):
        outcome = outcomes
        try:
            for outcome in outcomes:
                columns.add(*outcome)
        except (TypeError, ValueError):
            raise malformed(f"state {row // n_actions}, action {row % n_actions}", outcome) from None
        columns.end_row()
    return columns.arguments()


def _numbered(entries: Any, place: str) -> Mapping[int, Any]:
    if type(entries) is dict and set(map(type, entries)) == {int} and min(entries) >= 0:
        return entries
    if not isinstance(entries, Iterable) or isinstance(entries, str):
        raise ModelError(f"{place} must be a dict or a list, not {entries!r}")
    if not isinstance(entries, Mapping):
        return dict(enumerate(entries))
    for key in entries:
        if not isinstance(key, int | np.integer) or key < 0:
            raise ModelError(f"{place} has the key {key!r}; keys count from 0. For labels, use MDP.from_function")
    return entries
