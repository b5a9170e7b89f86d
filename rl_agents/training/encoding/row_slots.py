"""Slots that hold a table's row: given, or found by a `Discretiser`."""

import math
from typing import Any

import numpy as np

from rl_agents.core.features import Discretiser
from rl_agents.core.numbering import Numbering
from rl_agents.core.sampler import search_sorted
from rl_agents.training.encoding.encoder import Slots
from rl_agents.training.encoding.features import check_not_nan

NOT_NEGATIVE = 2**31 - 1  # masking a row with it changes nothing, and spares numba each test for a negative index


class RowSlots(Slots):
    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows

    def at(self, slot: int) -> int:
        return int(self.rows[slot & NOT_NEGATIVE]) & NOT_NEGATIVE


class CellSlots(RowSlots):
    """The row is the number of a discretiser's cell."""

    def __init__(self, count: int, discretiser: Discretiser) -> None:
        super().__init__(np.zeros(count, np.int64))
        self.vectors, self.sizes = np.zeros((count, len(discretiser.edges))), np.array(discretiser.shape)
        self.edges = np.array([[*cuts, *[np.inf] * (max(discretiser.shape) - len(cuts))] for cuts in discretiser.edges])

    def encode(self, slot: int) -> int:
        row = 0
        for axis in range(len(self.sizes)):
            cuts = self.edges[axis, : self.sizes[axis] - 1]
            row = row * self.sizes[axis] + search_sorted(cuts, check_not_nan(self.vectors[slot, axis]))
        self.rows[slot] = row
        return int(row)


class ByCell(Numbering):
    def __init__(self, space: Any, discretiser: Discretiser) -> None:
        if space.shape != (len(discretiser.edges),):
            raise ValueError(f"the discretiser has {len(discretiser.edges)} dimensions, but the space is {space}")
        super().__init__(space, math.prod(discretiser.shape))
        self.discretiser = discretiser

    def rows(self, batch: Any) -> np.ndarray:
        slots = CellSlots(len(batch), self.discretiser)
        slots.put_batch(batch)
        return slots.rows
