"""What does not change in a picture of cells: a grid's walls and letters, or a map's labelled axes."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rl_agents.plots.cell_text import CellText
from rl_agents.plots.layout import Layout
from rl_agents.plots.style import INK, PALETTE, plain
from rl_envs import Grid
from rl_envs.model.grid import STEPS

MAX_SIDE_WITH_NUMBERS, MAX_SIDE_WITH_ARROWS = 12, 60
FINAL_CELLS = {b"#": (0.25, 0.25, 0.25, 1.0), b"H": (0.62, 0.62, 0.62, 1.0), b"G": (1.0, 1.0, 1.0, 1.0)}
EDGE, EDGE_ROOM = 0.385, (0.9, 0.18)  # how far from the centre text lies when there are arrows, and its room there
MAX_TICKS = 12


def figure_size(grid: Grid | Layout | None, zoom: float = 1.0) -> tuple[float, float]:
    """Inches for one picture with its colour bar."""
    if grid is None:
        return 6.0, 3.5
    cell = min(0.95, 6.5 * zoom / max(grid.shape))
    if isinstance(grid, Layout) and grid.mdp.grid is None:
        cell = min(0.7, 4.5 * zoom / max(grid.shape))
    return max(grid.shape[1] * cell, 2.0) + 1.9, max(grid.shape[0] * cell, 1.8) + 0.8


def empty_faces(layout: Layout) -> np.ndarray:
    """The (cells, 4) colours of the cells that hold no state."""
    faces = np.ones((math.prod(layout.shape), 4))
    if (grid := layout.mdp.grid) is not None:
        for letter, colour in FINAL_CELLS.items():
            faces[grid.letters.ravel() == letter] = colour
    return faces


def draw_frame(ax: Axes, layout: Layout) -> dict[int, CellText]:
    """Draw the fixed parts. Returns the notes by cell, since their colour has to contrast with the cell's."""
    (height, width), grid = layout.shape, layout.mdp.grid
    ax.tick_params(length=0, labelsize=8)
    ax.grid(False)
    ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5) if grid else (-0.5, height - 0.5))
    ax.set_aspect("equal" if grid or max(height, width) <= 3 * min(height, width) else "auto")
    if grid is None:
        _label_map(ax, layout)
        return {}
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _draw_sides(ax, grid)
    return _draw_letters(ax, grid) if max(grid.shape) <= MAX_SIDE_WITH_NUMBERS else {}


def _label_map(ax: Axes, layout: Layout) -> None:
    count, starts = len(layout.columns), (len(layout.columns) + 1) * np.arange(len(layout.panels))
    rows = range(0, len(layout.rows), math.ceil(len(layout.rows) / (2 * MAX_TICKS)))
    rows = rows[:: 1 + (len(rows) > 21)]
    room = sum(len(each) + 1 for each in layout.columns) * len(starts) / (4 * MAX_TICKS)
    columns = range(0, count, math.ceil(room))
    ax.set_yticks(rows, [plain(layout.rows[row], 16) for row in rows])
    ax.set_xticks(
        [start + column for start in starts for column in columns],
        [plain(layout.columns[column], 16) for column in columns] * len(starts),
    )
    ax.set(ylabel=plain(layout.names[0]), xlabel=plain(layout.names[1]))
    if any(layout.panels):  # as ticks, so that the axes' title stays free and moves out of their way
        ax.xaxis.remove_overlapping_locs = False
        ax.set_xticks(starts + (count - 1) / 2, [plain(title, 24) for title in layout.panels], minor=True)
        ax.tick_params("x", which="minor", labeltop=True, labelbottom=False, length=0, labelsize=9)
    ax.spines[:].set_visible(False)


def _draw_sides(ax: Axes, grid: Grid) -> None:
    if max(grid.shape) <= MAX_SIDE_WITH_ARROWS:
        height, width = grid.shape
        ax.hlines(np.arange(1, height) - 0.5, -0.5, width - 0.5, "#bbbbbb", linewidth=0.7)
        ax.vlines(np.arange(1, width) - 0.5, -0.5, height - 0.5, "#bbbbbb", linewidth=0.7)
    for sides, colour, style in ((grid.walls, "black", "-"), (grid.exits, PALETTE[1], ":")):
        for row, column, direction in sides:
            dy, dx = np.array(STEPS[direction]) / 2
            ends = (column + dx - dy, column + dx + dy), (row + dy - dx, row + dy + dx)
            ax.plot(*ends, color=colour, linestyle=style, linewidth=4, solid_capstyle="butt", clip_on=False, zorder=3)


def _draw_letters(ax: Axes, grid: Grid) -> dict[int, CellText]:
    exits, notes = {side[:2] for side in grid.exits}, {}
    for cell, letter in enumerate("".join(grid.rows)):
        row, column = divmod(cell, grid.shape[1])
        words = ["S"] * (letter == "S") + ["exit"] * ((row, column) in exits) + [grid.notes.get((row, column), "")]
        if letter in "GH":
            CellText(ax, column, row, (0.8, 0.6), letter, fontsize=11, color=INK)
        elif letter != "#" and (note := " ".join(words).strip()):
            notes[cell] = CellText(ax, column - 0.45, row - EDGE, EDGE_ROOM, note, fontsize=8, ha="left")
    return notes
