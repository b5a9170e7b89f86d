"""Observations in the form that an algorithm takes: a table's row, or features.

An encoding holds them in numbered slots. Python code fills a slot by `put`, and compiled code by writing to `vectors`,
if the encoding has those. `encoded` then finishes a new slot, and `at` reads it again.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_agents.core.features import Discretiser, TileCoder
from rl_agents.core.numbering import Numbering
from rl_agents.jit.functions import CannotCompile
from rl_agents.jit.kernels import bound_kernel
from rl_agents.jit.structs import Struct, protected
from rl_envs.model.observations import Observations
from rl_envs.utils.spaces import unbatch

ANY_ROW = 2**31 - 1  # masking with it changes nothing, and spares numba each test for a negative index


class Features(NamedTuple):
    """Feature `indices[i]` has the value `values[i]`, and all others are 0. `available` marks the actions."""

    indices: np.ndarray
    values: np.ndarray
    available: np.ndarray


class Encoding(Struct):
    vectors: np.ndarray

    def put(self, slot: int, observation: Any) -> None:
        self.vectors[slot] = observation

    def at(self, slot: int) -> Any:
        raise NotImplementedError

    def encoded(self, slot: int) -> Any:
        return self.at(slot)

    def put_all(self, observations: Observations) -> None:
        for state, observation in enumerate(observations):
            self.put(state, observation)

    def filled(self, batch: Any) -> Any:
        """Itself, with a batch of observations in its slots."""
        if "vectors" in vars(self):
            self.vectors[:] = batch
            if type(self).encoded is not Encoding.encoded:
                bound_kernel(_encode_all, self)()
        else:
            for slot, observation in enumerate(unbatch(batch)):
                self.put(slot, observation)
        return self


def _encode_all(seen: Encoding) -> None:
    for slot in range(len(seen.vectors)):
        seen.encoded(slot)


class Rows(Encoding):
    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows

    def at(self, slot: int) -> int:
        return int(self.rows[slot & ANY_ROW]) & ANY_ROW


class Cells(Rows):
    """The row is the number of a discretiser's cell."""

    def __init__(self, slots: int, discretiser: Discretiser) -> None:
        super().__init__(np.zeros(slots, np.int64))
        self.vectors, self.sizes = np.zeros((slots, len(discretiser.edges))), np.array(discretiser.shape)
        self.edges = np.array([[*cuts, *[np.inf] * (max(discretiser.shape) - len(cuts))] for cuts in discretiser.edges])

    def encoded(self, slot: int) -> int:
        row = 0
        for axis in range(len(self.sizes)):
            cuts = self.edges[axis, : self.sizes[axis] - 1]
            row = row * self.sizes[axis] + count_up_to(cuts, _number(self.vectors[slot, axis]))
        self.rows[slot] = row
        return int(row)


class ByCell(Numbering):
    def __init__(self, space: Any, discretiser: Discretiser) -> None:
        if space.shape != (len(discretiser.edges),):
            raise ValueError(f"the discretiser has {len(discretiser.edges)} dimensions, but the space is {space}")
        super().__init__(space, math.prod(discretiser.shape))
        self.discretiser = discretiser

    def many(self, batch: Any) -> np.ndarray:
        return Cells(len(batch), self.discretiser).filled(batch).rows


class FeatureRows(Encoding):
    """Each slot has room for `width` features. By default they are the first ones, and `read` gives their values."""

    def __init__(self, slots: int, n_actions: int, width: int, read: Callable[[Any], Any] = lambda seen: 0) -> None:
        self.indices, self.values = np.tile(np.arange(width), (slots, 1)), np.ones((slots, width))
        self.available, self._read = np.ones((slots, n_actions), bool), read

    def members(self) -> dict[str, Any]:
        """Where `vectors` is just another name, it is no reason to compile again."""
        return {name: each for name, each in vars(self).items() if name != "vectors" or each is not self.values}

    def put(self, slot: int, observation: Any) -> None:
        self.values[slot] = self._read(observation)

    def at(self, slot: int) -> Features:
        return Features(protected(self.indices[slot]), protected(self.values[slot]), protected(self.available[slot]))


class FlatFeatures(FeatureRows):
    """The observation, as Gymnasium flattens it."""

    def __init__(self, slots: int, n_actions: int, space: Any) -> None:
        super().__init__(slots, n_actions, spaces.flatdim(space), lambda seen: spaces.flatten(space, seen))
        if isinstance(space, spaces.Box) and len(space.shape) == 1:
            self.vectors = self.values


class UsersFeatures(FeatureRows):
    def put(self, slot: int, observation: Any) -> None:
        vector = np.asarray(self._read(observation), float)
        if vector.shape != self.values.shape[1:] or not np.isfinite(vector).all():
            raise ValueError(f"the features of {observation} must be {self.values.shape[1]} finite numbers")
        self.values[slot] = vector

    def put_all(self, observations: Observations) -> None:
        raise CannotCompile("the feature function must see every step")


class OneHot(FeatureRows):
    def __init__(self, slots: int, n_actions: int, row_of: Callable[[Any], int]) -> None:
        super().__init__(slots, n_actions, 1, row_of)

    def put(self, slot: int, observation: Any) -> None:
        self.indices[slot, 0] = self._read(observation)


class Tiles(FeatureRows):
    """The active tile of each tiling."""

    put = Encoding.put

    def __init__(self, slots: int, n_actions: int, coder: TileCoder) -> None:
        super().__init__(slots, n_actions, coder.tilings)
        self.low, self.tiles, self.vectors = (
            np.array(coder.low),
            np.array(coder.tiles),
            np.zeros((slots, len(coder.low))),
        )
        self.scale, self.strides = self.tiles / (coder.high - self.low), np.cumprod([1, *(self.tiles + 1)])
        # Odd multiples keep the tilings off the diagonal, where they would generalise unevenly.
        odd = 2 * np.arange(len(self.low)) + 1
        self.shifts = np.outer(odd, np.arange(coder.tilings)) % coder.tilings / coder.tilings

    def encoded(self, slot: int) -> Features:
        for tiling in range(self.indices.shape[1]):
            self.indices[slot, tiling] = tiling * self.strides[-1]
        for axis in range(len(self.low)):
            position = (_number(self.vectors[slot, axis]) - self.low[axis]) * self.scale[axis]
            position = min(max(position, 0.0), self.tiles[axis])
            for tiling in range(self.indices.shape[1]):
                self.indices[slot, tiling] += int(position + self.shifts[axis, tiling]) * self.strides[axis]
        return self.at(slot)


def _number(value: float) -> float:
    if value != value:
        raise ValueError("an observation holds NaN")
    return value


def count_up_to(rising: np.ndarray, value: float) -> int:
    """`np.searchsorted(rising, value, "right")`, which takes numba a second to compile."""
    low, high = 0, len(rising)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rising[middle] <= value else (low, middle)
    return low
