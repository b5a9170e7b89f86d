"""The two or three coordinates of a model's states, if they have such, and what to call them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_envs.model.mdp import MDP
from rl_envs.model.observations import StateNumbers

UNNAMED = ("first coordinate", "second coordinate", "third coordinate")


class Coordinates(NamedTuple):
    """Coordinate c of `states[i]` is `levels[c][ranks[c][i]]`."""

    states: np.ndarray
    levels: tuple[np.ndarray, ...]
    ranks: tuple[np.ndarray, ...]
    names: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels))

    def only(self, is_kept: np.ndarray) -> "Coordinates":
        """Those of some of the states, with just the levels that they use."""
        columns = [levels[ranks[is_kept]] for levels, ranks in zip(self.levels, self.ranks, strict=True)]
        return _ranked(self.states[is_kept], columns, self.names)


def acting_states(mdp: MDP) -> np.ndarray:
    """The states in which an agent acts. An observation at the end of an episode need not even be in the space."""
    return np.flatnonzero(~mdp.absorbing if isinstance(mdp.observations, StateNumbers) else mdp.reachable)


def coordinates_of(mdp: MDP, also: Sequence[int] = ()) -> Coordinates | None:
    """The coordinates of the acting states and of those in `also`: from their labels, or else their observations."""
    states, space = np.union1d(acting_states(mdp), also).astype(int), mdp.observations.space
    if not len(states):
        return None
    found = None if mdp.state_labels is None else _read(mdp, states, [mdp.state_labels[each] for each in states])
    is_short = isinstance(space, spaces.Tuple | spaces.Dict) or space.shape in ((2,), (3,))
    return found or (_read(mdp, states, [mdp.observations[each] for each in states]) if is_short else None)


def _read(mdp: MDP, states: np.ndarray, points: list[Any]) -> Coordinates | None:
    names = getattr(points[0], "_fields", None)
    if all(isinstance(point, Mapping) for point in points):
        names = tuple(points[0])
        points = [tuple(point[name] for name in names) for point in points]
    if not all(isinstance(point, tuple | list | np.ndarray) for point in points):
        return None
    if {len(point) for point in points} not in ({2}, {3}):
        return None
    if not all(np.isscalar(part) or getattr(part, "shape", None) == () for point in points for part in point):
        return None
    columns = [np.array(column) for column in zip(*points, strict=True)]
    if any(column.dtype.hasobject for column in columns):
        return None
    return _ranked(states, columns, mdp.coordinate_names or names or UNNAMED[: len(columns)])


def _ranked(states: np.ndarray, columns: list[np.ndarray], names: tuple[str, ...]) -> Coordinates:
    levels, ranks = zip(*(np.unique(column, return_inverse=True) for column in columns), strict=True)
    return Coordinates(states, levels, ranks, names)
