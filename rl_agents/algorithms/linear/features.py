"""The features of `LinearQLearning`: one-hot, tile coding, or the user's function."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.core.features import TileCoder
from rl_agents.core.numbering import by_digits
from rl_agents.training.encoding.encoder import Slots
from rl_agents.training.encoding.features import Features, FeatureSlots, check_not_nan
from rl_agents.training.envs.known_envs import CannotSimulate
from rl_agents.training.limits import MAX_TABLE_ENTRIES
from rl_envs import MDP


def feature_map(features: Any, space: Any) -> tuple[int, Callable[[int, int], FeatureSlots]]:
    """How many features the setting gives, and what makes their slots. None picks those that suit the space."""
    if features is None and isinstance(space, gym.spaces.Box):
        try:
            features = TileCoder(space.low.tolist(), space.high.tolist())
        except ValueError as error:
            raise ValueError(f"pass features=TileCoder(low, high), since {error}") from None
    if features is None:
        if (numbering := by_digits(space, MAX_TABLE_ENTRIES)) is None:
            raise ValueError(f"pass features=, a function from an observation to a vector, for the space {space}")
        return numbering.size, partial(OneHotSlots, row_of=numbering.row)
    if isinstance(features, TileCoder):
        if space.shape != (len(features.low),):
            raise ValueError(f"the tile coder has {len(features.low)} dimensions, but the space is {space}")
        return features.size, partial(TileSlots, coder=features)
    size = np.size(features(_example(space)))
    return size, partial(FunctionSlots, width=size, read=features)


class FunctionSlots(FeatureSlots):
    """What the user's function gives."""

    def put(self, slot: int, observation: Any) -> None:
        vector = np.asarray(self._read(observation), float)
        if vector.shape != self.values.shape[1:] or not np.isfinite(vector).all():
            raise ValueError(f"the features of {observation} must be {self.values.shape[1]} finite numbers")
        self.values[slot] = vector

    def put_states(self, mdp: MDP) -> None:
        raise CannotSimulate("the feature function must see every step")


class OneHotSlots(FeatureSlots):
    def __init__(self, count: int, n_actions: int, row_of: Callable[[Any], int]) -> None:
        super().__init__(count, n_actions, 1, row_of)

    def put(self, slot: int, observation: Any) -> None:
        self.indices[slot, 0] = self._read(observation)


class TileSlots(FeatureSlots):
    """The active tile of each tiling."""

    put = Slots.put

    def __init__(self, count: int, n_actions: int, coder: TileCoder) -> None:
        super().__init__(count, n_actions, coder.tilings)
        self.low, self.tiles, self.vectors = (
            np.array(coder.low),
            np.array(coder.tiles),
            np.zeros((count, len(coder.low))),
        )
        self.scale, self.strides = self.tiles / (coder.high - self.low), np.cumprod([1, *(self.tiles + 1)])
        # Odd multiples keep the tilings off the diagonal, where they would generalise unevenly.
        odd = 2 * np.arange(len(self.low)) + 1
        self.shifts = np.outer(odd, np.arange(coder.tilings)) % coder.tilings / coder.tilings

    def encode(self, slot: int) -> Features:
        for tiling in range(self.indices.shape[1]):
            self.indices[slot, tiling] = tiling * self.strides[-1]
        for axis in range(len(self.low)):
            position = (check_not_nan(self.vectors[slot, axis]) - self.low[axis]) * self.scale[axis]
            position = min(max(position, 0.0), self.tiles[axis])
            for tiling in range(self.indices.shape[1]):
                self.indices[slot, tiling] += int(position + self.shifts[axis, tiling]) * self.strides[axis]
        return self.at(slot)


def _example(space: gym.Space[Any]) -> Any:
    """An element of the space, drawn without touching its generator."""
    private = copy.deepcopy(space)
    private.seed(0)
    return (
        np.clip(np.zeros(space.shape), space.low, space.high) if isinstance(space, gym.spaces.Box) else private.sample()
    )
