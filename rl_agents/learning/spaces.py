"""Observation spaces: numbering their elements."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_agents.learning.features import Discretiser
from rl_envs.model.spaces import is_tuple_of_discrete


class Numbering:
    """Gives each observation of a finite space, or each cell of a discretiser, a row of a table."""

    def __init__(self, space: spaces.Space[Any], discretiser: Discretiser | None = None) -> None:
        self.space, self.discretiser = space, discretiser
        if discretiser is not None:
            if space.shape != (len(discretiser.edges),):
                raise ValueError(f"the discretiser has {len(discretiser.edges)} dimensions, but the space is {space}")
            self._starts, self._sizes = [0] * len(discretiser.edges), discretiser.shape
        else:
            self._starts, self._sizes = map(list, zip(*_digits(space), strict=True))
        self.size = math.prod(self._sizes)
        self._is_plain = isinstance(space, spaces.Discrete)
        self._is_flat = is_tuple_of_discrete(space)
        self._rows: dict[tuple[Any, ...], int] = {}  # of the observations met, where they are tuples of numbers

    def one(self, observation: Any) -> int:
        if self._is_plain and 0 <= (row := int(observation) - self._starts[0]) < self.size:
            return row
        if not self._is_flat:
            return self._row(observation)
        key = tuple(map(float, observation))
        if key not in self._rows:
            self._rows[key] = self._row(observation)
        return self._rows[key]

    def _row(self, observation: Any) -> int:
        return int(self.many(as_batch(self.space, observation)[0])[0])

    def many(self, batch: Any) -> np.ndarray:
        digits = _columns(batch) if self.discretiser is None else self.discretiser.cells(batch)
        shifted = digits - self._starts
        valid = ((shifted >= 0) & (shifted < self._sizes) & (shifted % 1 == 0)).all(axis=1)
        if not valid.all():
            raise ValueError(f"the observation {digits[valid.argmin()].squeeze()} is not in {self.space}")
        return np.ravel_multi_index(shifted.astype(np.intp).T, self._sizes)


def as_batch(space: spaces.Space[Any], observation: Any) -> tuple[Any, bool]:
    """(a batch, whether it was a single observation)"""
    is_result = isinstance(observation, tuple) and len(observation) in (2, 5) and isinstance(observation[-1], dict)
    if is_result and not (isinstance(space, spaces.Tuple) and isinstance(space[-1], spaces.Dict)):
        raise ValueError("this is all that reset or step returned; pass only the observation, which comes first")
    if isinstance(space, spaces.Dict):
        named = {name: as_batch(each, observation[name]) for name, each in space.items()}
        return {name: batch for name, (batch, _) in named.items()}, all(is_single for _, is_single in named.values())
    if isinstance(space, spaces.Tuple):
        is_stacked = isinstance(observation, np.ndarray) and observation.ndim == 2
        parts = observation.T if is_stacked else observation
        if not hasattr(parts, "__len__") or len(parts) != len(space):
            raise ValueError(f"the observation {observation!r} is not in {space}")
        batches = [as_batch(each, part) for each, part in zip(space, parts, strict=True)]
        return tuple(batch for batch, _ in batches), batches[0][1]
    array = np.asarray(observation)
    if array.shape != space.shape and array.shape[1:] != space.shape:
        raise ValueError(f"an observation of shape {array.shape} is neither one nor a batch from {space}")
    return (array[None], True) if array.shape == space.shape else (array, False)


def batch_size(batch: Any) -> int:
    batch = tuple(batch.values()) if isinstance(batch, dict) else batch
    return batch_size(batch[0]) if isinstance(batch, tuple) else len(batch)


def _digits(space: Any) -> list[tuple[int, int]]:
    """(least value, number of values) for each number in an observation."""
    if isinstance(space, spaces.Discrete):
        return [(int(space.start), int(space.n))]
    if isinstance(space, spaces.MultiDiscrete):
        return list(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True))
    if isinstance(space, spaces.MultiBinary):
        return [(0, 2)] * math.prod(space.shape)
    if isinstance(space, spaces.Tuple):
        return [digit for part in space for digit in _digits(part)]
    raise ValueError(
        f"a table needs Discrete, MultiDiscrete, MultiBinary or Tuple observations, not a {type(space).__name__}. "
        "For a Box, pass discretiser=Discretiser.uniform(low, high, bins), or use LinearQLearning"
    )


def _columns(batch: Any) -> np.ndarray:
    return np.hstack([_columns(part) for part in batch]) if isinstance(batch, tuple) else batch.reshape(len(batch), -1)
