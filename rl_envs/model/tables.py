"""Read a Gymnasium-style table, `P[state][action] = [(p, s', r, terminated), ...]`."""

from array import array
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rl_envs.model.checks import ModelError, check_size


class OutcomeColumns:
    """Collects outcomes, one row after another, as the arrays that `MDP` takes."""

    def __init__(self) -> None:
        self.offsets = array("q", [0])
        self._numbers = array("d")

    def add(self, probability: float, next_state: int, reward: float, terminated: bool) -> None:
        if terminated not in (0, 1):
            raise ValueError("terminated must be True or False")
        self._numbers.extend((probability, next_state, reward, terminated))

    def end_row(self) -> None:
        self.offsets.append(len(self._numbers) // 4)

    def arguments(self) -> dict[str, Any]:
        columns = np.frombuffer(self._numbers).reshape(-1, 4).T
        names = ("probabilities", "next_states", "rewards", "terminated")
        return {"offsets": np.array(self.offsets), **dict(zip(names, columns, strict=True))}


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

    columns = OutcomeColumns()
    for state, actions in enumerate(rows):
        for action in range(n_actions):
            outcome = listed = actions.get(action, ())
            try:
                for outcome in listed:
                    columns.add(*outcome)
            except (TypeError, ValueError):
                raise malformed(f"state {state}, action {action}", outcome) from None
            columns.end_row()
    arguments = columns.arguments()
    return {**arguments, "action_mask": np.diff(arguments["offsets"]).reshape(-1, n_actions) > 0}


def _numbered(entries: Any, place: str) -> Mapping[int, Any]:
    if not isinstance(entries, Iterable) or isinstance(entries, str):
        raise ModelError(f"{place} must be a dict or a list, not {entries!r}")
    if not isinstance(entries, Mapping):
        return dict(enumerate(entries))
    for key in entries:
        if not isinstance(key, int | np.integer) or key < 0:
            raise ModelError(f"{place} has the key {key!r}; keys count from 0. For labels, use MDP.from_function")
    return entries
