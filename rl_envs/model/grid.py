"""Where a model's states lie on a grid. Cells are numbered row by row from the top left."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

LEFT, DOWN, RIGHT, UP = range(4)
DIRECTIONS = ("left", "down", "right", "up")
STEPS = ((0, -1), (1, 0), (0, 1), (-1, 0))
ARROWS = "←↓→↑"
Cell = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Grid:
    """A layout. A model may have one more state than the grid has cells: the one behind the exits.

    Args:
        rows: A string for each row, from the top: S start, G goal, H hole, # solid, F or . free.
        walls: (row, column, direction) of each thin wall, which blocks both ways. The directions are 0 left, 1 down, 2
            right and 3 up.
        exits: (row, column, direction) of each way out of the grid.
        notes: Short marks to draw in cells, by (row, column).
    """

    rows: tuple[str, ...]
    walls: tuple[tuple[int, int, int], ...] = ()
    exits: tuple[tuple[int, int, int], ...] = ()
    notes: dict[Cell, str] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    @property
    def size(self) -> int:
        return len(self.rows) * len(self.rows[0])

    @property
    def letters(self) -> np.ndarray:
        """The cells as a (rows, columns) array of bytes."""
        return np.frombuffer("".join(self.rows).encode("ascii"), dtype="S1").reshape(self.shape)

    def state(self, cell: Cell) -> int:
        """The number of the state in a cell.

        Args:
            cell: (row, column), counted from 0 at the top left.
        """
        return cell[0] * self.shape[1] + cell[1]

    def contains(self, cell: Cell) -> bool:
        """Whether a cell is on the grid.

        Args:
            cell: (row, column), counted from 0 at the top left.
        """
        return 0 <= cell[0] < self.shape[0] and 0 <= cell[1] < self.shape[1]

    def wall_sides(self) -> set[tuple[int, int, int]]:
        """Every thin wall, seen from each of the cells that it separates."""
        opposite = {
            (row + STEPS[direction][0], column + STEPS[direction][1], (direction + 2) % 4)
            for row, column, direction in self.walls
        }
        return {side for side in {*self.walls, *opposite} if self.contains(side[:2])}

    def closed_sides(self) -> set[tuple[int, int, int]]:
        """The sides of cells that are drawn as a line: the thin walls and the border, less the exits."""
        height, width = self.shape
        border = {
            (row, column, direction) for row in range(height) for column, direction in ((0, LEFT), (width - 1, RIGHT))
        }
        border |= {
            (row, column, direction) for column in range(width) for row, direction in ((0, UP), (height - 1, DOWN))
        }
        return (border | self.wall_sides()) - set(self.exits)

    def destinations(self) -> np.ndarray:
        """For each cell and direction, the cell that a move reaches. A blocked move stays."""
        cells = np.arange(self.size, dtype=np.int32).reshape(self.shape)
        free = np.pad(np.where(self.letters == b"#", -1, cells), 1, constant_values=-1)
        height, width = self.shape
        beside = np.stack([free[1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width] for dy, dx in STEPS], axis=-1)
        for side in self.wall_sides():
            beside[side] = -1
        return np.where(beside < 0, cells[..., None], beside).reshape(self.size, 4)

    def to_json(self) -> dict[str, Any]:
        """The layout as data that JSON can hold."""
        return {"rows": self.rows, "walls": self.walls, "exits": self.exits, "notes": list(self.notes.items())}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Grid":
        """The reverse of `to_json`.

        Args:
            data: The dict that `to_json` gave.
        """
        walls, exits = (tuple(map(tuple, data[key])) for key in ("walls", "exits"))
        return cls(tuple(data["rows"]), walls, exits, {tuple(cell): note for cell, note in data["notes"]})
