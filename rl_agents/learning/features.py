"""Ways to describe a continuous observation: by one cell, or by overlapping tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rl_agents.learning.settings import Setting
from rl_envs.model.checks import check_count

MAX_EXTENT = 1e30  # wider ranges stand for "unbounded"


@dataclass(frozen=True)
class Discretiser(Setting):
    """Cuts each dimension at its `edges`. The outer cells are unbounded, so every observation has one."""

    edges: Sequence[Sequence[float]]

    def __post_init__(self) -> None:
        for dimension, cuts in enumerate(self.edges):
            if np.ndim(cuts) != 1 or not np.isfinite(cuts).all() or (np.diff(cuts) <= 0).any():
                raise ValueError(f"the edges of dimension {dimension} must be finite and rising")
        object.__setattr__(self, "edges", tuple(tuple(map(float, cuts)) for cuts in self.edges))

    @classmethod
    def uniform(cls, low: Any, high: Any, bins: Any) -> "Discretiser":
        """`bins` equal cells per dimension, given as one number or one for each."""
        return cls(
            [
                np.linspace(first, last, count + 1)[1:-1].tolist()
                for first, last, count in zip(*_spans(low, high, bins), strict=True)
            ]
        )

    @property
    def shape(self) -> list[int]:
        return [len(cuts) + 1 for cuts in self.edges]

    def cells(self, batch: np.ndarray) -> np.ndarray:
        """The cell's index in each dimension, for an (n, d) batch."""
        _refuse_nan(batch)
        return np.array(
            [np.searchsorted(cuts, values, "right") for cuts, values in zip(self.edges, batch.T, strict=True)]
        ).T


@dataclass(frozen=True)
class TileCoder(Setting):
    """`tilings` grids, each `tiles` cells across [low, high] and shifted a little. One tile in each is active."""

    low: Sequence[float]
    high: Sequence[float]
    tiles: int | Sequence[int] = 6
    tilings: int = 8

    def __post_init__(self) -> None:
        low, high, tiles = _spans(self.low, self.high, self.tiles)
        vars(self).update(low=tuple(low), high=tuple(high), tiles=tuple(tiles))
        check_count("tilings", self.tilings, 1, 1_024)

    @property
    def size(self) -> int:
        return self.tilings * math.prod(np.add(self.tiles, 1).tolist())

    def active(self, batch: np.ndarray) -> np.ndarray:
        """The numbers of the active tiles: (tilings,) for one observation, (n, tilings) for a batch."""
        _refuse_nan(batch)
        low, scale, tiles, shifts, strides, firsts = self._layout
        position = np.minimum(np.maximum((batch - low) * scale, 0.0), tiles)
        return (position[..., None, :] + shifts).astype(np.intp) @ strides + firsts

    @cached_property
    def _layout(self) -> tuple[np.ndarray, ...]:
        low, tiles = np.array(self.low), np.array(self.tiles)
        # Odd multiples keep the tilings off the diagonal, where they would generalise unevenly.
        shifts = np.outer(np.arange(self.tilings), 2 * np.arange(len(low)) + 1) % self.tilings / self.tilings
        strides = np.cumprod([1, *(tiles[:-1] + 1)])
        return (
            low,
            tiles / (self.high - low),
            tiles,
            shifts,
            strides,
            np.arange(self.tilings) * (self.size // self.tilings),
        )


def _spans(low: Any, high: Any, counts: Any) -> tuple[list[float], list[float], list[int]]:
    low, high, counts = np.broadcast_arrays(np.atleast_1d(low).astype(float), np.asarray(high, float), counts)
    with np.errstate(invalid="ignore"):
        is_usable = (low < high) & (high - low < MAX_EXTENT)
    if not is_usable.all():
        at = is_usable.argmin()
        raise ValueError(
            f"dimension {at} runs from {low[at]:.3g} to {high[at]:.3g}; "
            "give a finite low and high that cover its usual values"
        )
    return (
        low.tolist(),
        high.tolist(),
        [check_count("the number of cells", count, 1, 10**6) for count in counts.tolist()],
    )


def _refuse_nan(batch: np.ndarray) -> None:
    if np.isnan(batch).any():
        raise ValueError("an observation holds NaN")
