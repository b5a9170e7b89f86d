"""States and grids as text."""

import re
from collections.abc import Sequence
from typing import Any

from rl_envs.model import MDP, Grid
from rl_envs.model.grid import DOWN, LEFT, RIGHT, UP

CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: Any) -> str:
    """`value` as text that cannot move the cursor or recolour a terminal."""
    return CONTROLS.sub(lambda found: repr(found.group())[1:-1], str(value))


def grid_text(grid: Grid, cells: Sequence[str]) -> str:
    """One string per cell, laid out in a frame with the grid's thin walls and exits."""
    height, width = grid.shape
    size = max(map(len, cells)) + 2
    closed = grid.closed_sides()

    def rule(row: int, direction: int) -> str:
        return "+" + "".join(
            ("-" if (row, column, direction) in closed else " ") * size + "+" for column in range(width)
        )

    lines = [rule(0, UP)]
    for row in range(height):
        line = "|" if (row, 0, LEFT) in closed else " "
        for column in range(width):
            line += cells[row * width + column].center(size) + ("|" if (row, column, RIGHT) in closed else " ")
        lines += [line.rstrip(), rule(row, DOWN)]
    return "\n".join(lines) + "\n"


def state_text(mdp: MDP, state: int) -> str:
    """The grid with the agent as @, or the state's number and label."""
    if mdp.grid is None:
        return f"{printable(mdp.name_of(state))} of {mdp.n_states}\n"
    cells = list("".join(mdp.grid.rows))
    if state >= len(cells):
        return grid_text(mdp.grid, cells) + "@ has left the grid\n"
    cells[state] = "@"
    return grid_text(mdp.grid, cells)


def cart_text(position: float, angle_degrees: float, track: float) -> str:
    """The cart on its track, and the pole's angle."""
    at = round(20 + 20 * min(max(position / track, -1), 1))
    return f"|{'-' * at}@{'-' * (40 - at)}|  x {position:+.2f}  angle {angle_degrees:+.1f} degrees\n"
