"""An observation as a network's input: a *code*, which has a one-hot part's index in place of all its zeros."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_agents.training.encoding.features import FeatureSlots
from rl_envs.utils.spaces import as_batch, leaves

MAX_ONE_HOT = 2**24  # float32 holds whole numbers up to here


class InputCodes:
    """`columns` says which inputs each entry of a code stands for. The order is SB3's."""

    def __init__(self, space: Any) -> None:
        starts, counts = list[int](), list[int]()  # a count of 0 for a plain number
        for leaf, _ in leaves(space, space):
            if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
                starts += np.ravel(leaf.start).tolist()
                counts += np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).tolist()
            elif isinstance(leaf, spaces.Box | spaces.MultiBinary) and not (
                len(leaf.shape) == 3 and leaf.dtype == np.uint8
            ):
                starts, counts = starts + [0] * math.prod(leaf.shape), counts + [0] * math.prod(leaf.shape)
            else:
                raise ValueError(
                    f"a multilayer perceptron takes numbers and flat arrays, not {leaf}. For images, use SB3"
                )
        if max(counts) > MAX_ONE_HOT:
            raise ValueError(f"a Discrete part may have up to {MAX_ONE_HOT:,} values, not {max(counts):,}")
        self._space, self._starts, self._counts = space, np.array(starts), np.array(counts)
        widths = np.maximum(self._counts, 1)
        self.columns = np.column_stack([np.cumsum(widths) - widths, self._counts > 0])
        self.n_inputs, self.possible = int(widths.sum()), math.prod(counts) or np.inf
        self.is_vector = isinstance(space, spaces.Box) and len(space.shape) == 1

    def of(self, batch: Any) -> np.ndarray:
        parts = [np.reshape(part, (len(part), math.prod(leaf.shape))) for leaf, part in leaves(self._space, batch)]
        codes = (parts[0] if len(parts) == 1 else np.hstack(parts)) - self._starts
        is_valid = np.where(self._counts, (codes >= 0) & (codes < self._counts) & (codes % 1 == 0), abs(codes) < 3e38)
        if not is_valid.all():
            raise ValueError(
                f"the observation {(codes + self._starts)[is_valid.all(axis=1).argmin()]} is not in {self._space}"
            )
        return codes

    def of_one(self, observation: Any) -> Any:
        if (
            type(self._space) is spaces.Discrete
            and 0 <= (code := int(observation) - int(self._starts[0])) < self.possible
        ):
            return code
        if (
            self.is_vector
            and np.shape(observation) == self._space.shape
            and math.isfinite(np.dot(observation, observation))
        ):
            return observation
        return self.of(as_batch(self._space, observation)[0])[0]

    def new_slots(self, count: int, n_actions: int) -> FeatureSlots:
        slots = FeatureSlots(count, n_actions, len(self.columns), self.of_one)
        if self.is_vector:
            slots.vectors = slots.values
        return slots
