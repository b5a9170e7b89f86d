"""The shapes in which a user may write a policy, V, Q or counts as an array.

The last axis may hold one entry's numbers, such as Q for each action. The axes before it go over the `Discrete`
observations or the states, `q[state]`; over the observation's parts, `q[total, card, ace]`; or over the model's grid
or coordinates, `q[row, column]`.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_agents.adapters.policy import Setting, detached
from rl_envs import MDP
from rl_envs.model.coordinates import coordinates_of
from rl_envs.model.observations import Observations, StateNumbers
from rl_envs.utils.spaces import is_tuple_of_discrete, shown, unbatch


class RowIndex:
    """Finds an observation's row in a table. `owner` is the model that the table is for, if that is known."""

    def __init__(self, count: int, setting: Setting, owner: MDP | None = None) -> None:
        space, mdp = setting.observation_space, setting.mdp
        self.observations: Observations
        if owner is not None and owner.observations.space == space:
            self.mdp, self.observations = owner, owner.observations
        elif isinstance(space, spaces.Discrete) and (count == space.n or mdp is None or count != mdp.n_states):
            self.mdp, self.observations = None, StateNumbers(int(space.n), int(space.start))  # type: ignore[assignment]
        elif mdp is not None:
            self.mdp, self.observations = mdp, mdp.observations
        else:
            raise ValueError(f"a table needs Discrete observations or a finite model, and this env has {space}")
        self.shape: tuple[int, ...] = (len(self.observations),)

    def are_states_of(self, mdp: MDP) -> bool:
        """Whether row s is for state s of this model."""
        if isinstance(self.observations, StateNumbers):
            return isinstance(mdp.observations, StateNumbers) and self.shape == (mdp.n_states,)
        return self.mdp.digest == mdp.digest

    def look_up(self, table: np.ndarray, observations: Any, missing: float) -> np.ndarray:
        """The rows for a batch of observations. One that no state shows gets `missing`."""
        batch = unbatch(observations)
        found = np.full((len(batch), table.shape[1]), missing)
        for row, observation in zip(found, batch, strict=True):
            if (number := self.observations.id_of(observation)) is not None:
                rows = table[self._states_by_id.get(number, number) if self.mdp else number].reshape(-1, table.shape[1])
                if (rows[1:] != rows[0]).any():
                    raise ValueError(
                        f"this table differs between states that show the {shown(observation)}, so it can only be "
                        "scored on its own model, exactly"
                    )
                row[:] = rows[0]
        return found

    @cached_property
    def _states_by_id(self) -> dict[int, list[int]]:
        """The reachable states that show each observation or, if there is none, one that is not reachable."""
        states: dict[int, list[int]] = {}
        for state in np.argsort(~self.mdp.reachable, kind="stable").tolist():
            alike = states.setdefault(int(self.observations.observation_ids[state]), [])
            if self.mdp.reachable[state] or not alike:
                alike.append(state)
        return states


class PartsIndex(RowIndex):
    """For a table that had an axis for each part of the observation. It needs no model."""

    def __init__(self, parts: list[Any]) -> None:
        self.shape, self._starts = tuple(int(part.n) for part in parts), [part.start for part in parts]

    def are_states_of(self, mdp: MDP) -> bool:
        return False

    def look_up(self, table: np.ndarray, observations: Any, missing: float) -> np.ndarray:
        columns = observations if isinstance(observations, tuple) else observations.T
        return table.reshape(*self.shape, -1)[tuple(map(np.subtract, columns, self._starts))]


def indexed_rows(given: Any, entry: tuple[int, ...], setting: Setting, what: str) -> tuple[np.ndarray, RowIndex]:
    """An array of any of these shapes as (rows, numbers in an entry), with NaN for the states that it lacks."""
    try:
        array, tried = np.asarray(detached(given), float), []
    except (TypeError, ValueError) as error:
        raise ValueError(f"this {type(given).__name__} is not a table of numbers: {error}") from None
    for shape, index, states, places in _layouts(len(array) if array.ndim else 0, setting):
        if array.shape in ((*shape, *entry), (*shape, width := math.prod(entry))):
            rows = np.full((math.prod(index.shape), width), np.nan)
            rows[states] = array[places].reshape(-1, width)
            return rows, index
        tried.append(str((*shape, *entry)))
    raise ValueError(f"{what} must have shape {' or '.join(dict.fromkeys(tried))}, not {array.shape}")


def _layouts(length: int, setting: Setting) -> Iterator[tuple[tuple[int, ...], RowIndex, Any, Any]]:
    """Each as (the shape, the index of its rows, the rows that it fills, their places in the array)."""
    space, mdp = setting.observation_space, setting.mdp
    if is_tuple_of_discrete(space) or (isinstance(space, spaces.MultiDiscrete) and len(space.shape) == 1):
        yield (by_parts := PartsIndex([space[at] for at in range(len(space))])).shape, by_parts, ..., ...
        if mdp is None:
            return
    yield (plain := RowIndex(length, setting)).shape, plain, ..., ...
    if mdp is not None and mdp.grid is not None:
        for shape in mdp.grid.shape, (mdp.grid.size,):  # the state behind the exits has no cell
            yield shape, RowIndex(mdp.n_states, setting, mdp), slice(mdp.grid.size), ...
    elif mdp is not None and (points := coordinates_of(mdp)) is not None:
        yield points.shape, RowIndex(mdp.n_states, setting, mdp), points.states, points.ranks
