"""From the setting `features` of a linear agent to an encoding."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.core.features import TileCoder
from rl_agents.core.numbering import by_digits
from rl_agents.training.algorithm import MAX_TABLE_ENTRIES
from rl_agents.training.encodings import FeatureRows, OneHot, Tiles, UsersFeatures


class FeatureMap:
    """`size` features: of a `TileCoder`, of a function or, given None, those that suit the space."""

    def __init__(self, features: Any, space: Any, n_actions: int) -> None:
        if features is None and isinstance(space, gym.spaces.Box):
            try:
                features = TileCoder(space.low.tolist(), space.high.tolist())
            except ValueError as error:
                raise ValueError(f"pass features=TileCoder(low, high), since {error}") from None
        self._features, self._n_actions = features, n_actions
        if features is None:
            self._numbering: Any = by_digits(space, MAX_TABLE_ENTRIES)
            if self._numbering is None:
                raise ValueError(f"pass features=, a function from an observation to a vector, for the space {space}")
            self.size = self._numbering.size
        elif isinstance(features, TileCoder):
            if space.shape != (len(features.low),):
                raise ValueError(f"the tile coder has {len(features.low)} dimensions, but the space is {space}")
            self.size = features.size
        else:
            self.size = np.size(features(_example(space)))

    def encoding(self, slots: int) -> FeatureRows:
        if self._features is None:
            return OneHot(slots, self._n_actions, self._numbering.meet)
        if isinstance(self._features, TileCoder):
            return Tiles(slots, self._n_actions, self._features)
        return UsersFeatures(slots, self._n_actions, self.size, self._features)


def _example(space: gym.Space[Any]) -> Any:
    """An element of the space, drawn without touching its generator."""
    private = copy.deepcopy(space)
    private.seed(0)
    return (
        np.clip(np.zeros(space.shape), space.low, space.high) if isinstance(space, gym.spaces.Box) else private.sample()
    )
