"""Ways to describe a continuous observation: by one cell, or by overlapping tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from rl_envs.utils.arguments import check_count

MAX_EXTENT = 1e30  # wider ranges stand for "unbounded"


@dataclass(frozen=True)
class Discretiser:
    """Cuts each dimension at its `edges`. The outer cells are unbounded, so every observation has one.

    Args:
        edges: For each dimension of the observation, the rising values at which one cell ends and the next begins.
        kind: The class's name, by which it is recognised in a saved file. Leave it as it is.
    """

    edges: Sequence[Sequence[float]]
    kind: Literal["Discretiser"] = field(default="Discretiser", repr=False, kw_only=True)

    def __post_init__(self) -> None:
        for dimension, cuts in enumerate(self.edges):
            if np.ndim(cuts) != 1 or not np.isfinite(cuts).all() or (np.diff(cuts) <= 0).any():
                raise ValueError(f"the edges of dimension {dimension} must be finite and rising")
        object.__setattr__(self, "edges", tuple(tuple(map(float, cuts)) for cuts in self.edges))

    @classmethod
    def uniform(cls, low: Any, high: Any, bins: Any) -> "Discretiser":
        """With cells of equal size.

        Args:
            low: For each dimension of the observation, the lowest value to cover.
            high: For each dimension of the observation, the highest value to cover.
            bins: How many cells a dimension has: one number for all, or one for each.
        """
        return cls(
            [
                np.linspace(first, last, count + 1)[1:-1].tolist()
                for first, last, count in zip(*_spans(low, high, bins), strict=True)
            ]
        )

    @property
    def shape(self) -> list[int]:
        return [len(cuts) + 1 for cuts in self.edges]


@dataclass(frozen=True)
class TileCoder:
    """Several grids over the observations, each shifted a little. One tile in each is active.

    Args:
        low: For each dimension of the observation, the lowest value to cover.
        high: For each dimension of the observation, the highest value to cover.
        tiles: How many tiles span a dimension: one number for all, or one for each.
        tilings: How many grids there are. More tell nearby observations apart better.
        kind: The class's name, by which it is recognised in a saved file. Leave it as it is.
    """

    low: Sequence[float]
    high: Sequence[float]
    tiles: int | Sequence[int] = 6
    tilings: int = 8
    kind: Literal["TileCoder"] = field(default="TileCoder", repr=False, kw_only=True)

    def __post_init__(self) -> None:
        low, high, tiles = _spans(self.low, self.high, self.tiles)
        vars(self).update(low=tuple(low), high=tuple(high), tiles=tuple(tiles))
        check_count("tilings", self.tilings, 1, 1_024)

    @property
    def size(self) -> int:
        return self.tilings * math.prod(np.add(self.tiles, 1).tolist())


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
