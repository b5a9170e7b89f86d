"""Draw a number per cell, and arrows, on a model's grid."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from rl_agents.plots.style import INK, PALETTE
from rl_envs import MDP, Grid
from rl_envs.model.grid import STEPS

MAX_SIDE_WITH_NUMBERS, MAX_SIDE_WITH_ARROWS = 12, 60
FINAL_CELLS = {b"#": (0.25, 0.25, 0.25, 1.0), b"H": (0.62, 0.62, 0.62, 1.0), b"G": (1.0, 1.0, 1.0, 1.0)}
NO_VALUE = "#eeeeee"


def figure_size(grid: Grid | None) -> tuple[float, float]:
    if grid is None:
        return 6.0, 3.5
    cell = min(0.95, 6.5 / max(grid.shape))
    return max(grid.shape[1] * cell, 2.0) + 1.9, max(grid.shape[0] * cell, 1.8) + 0.8


def draw_grid(
    ax: Axes, mdp: MDP, numbers: np.ndarray | None, colours: ScalarMappable | None, arrows: np.ndarray | None = None
) -> None:
    """`arrows` is (S, 4), and sets each one's length. Cells in which nothing more happens get neither."""
    grid = mdp.grid
    assert grid is not None
    letters, is_final = (
        grid.letters.ravel(),
        np.isin(grid.letters.ravel(), list(FINAL_CELLS)),
    )
    shown = np.full(grid.size, np.nan) if numbers is None else numbers[: grid.size]
    faces = (colours or colour_scale(shown, "Greys")).to_rgba(np.ma.masked_invalid(shown))
    for letter, colour in FINAL_CELLS.items():
        faces[is_final & (letters == letter)] = colour
    ax.imshow(faces.reshape(*grid.shape, 4), interpolation="nearest")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.tick_params(length=0, labelsize=8)
    inks = np.where(faces[:, :3] @ (0.3, 0.59, 0.11) > 0.5, INK, "white")
    _draw_sides(ax, grid)
    if max(grid.shape) <= MAX_SIDE_WITH_NUMBERS:
        _draw_text(ax, grid, shown, is_final, inks, is_centred=arrows is None)
    if arrows is not None and max(grid.shape) <= MAX_SIDE_WITH_ARROWS:
        states, actions = np.nonzero(arrows[: grid.size] * ~is_final[:, None] > 0.01)
        dy, dx = (np.array(STEPS)[mdp.directions][actions] * 0.29 * np.sqrt(arrows[states, actions])[:, None]).T
        rows, columns = np.divmod(states, grid.shape[1])
        shape: dict[str, Any] = {"width": 0.035, "headwidth": 4, "headlength": 3.5, "headaxislength": 3.2}
        if len(states):
            ax.quiver(
                columns, rows, dx, dy, color=inks[states], angles="xy", units="x", scale_units="xy", scale=1, **shape
            )


def colour_scale(numbers: np.ndarray, palette: str, norm: Normalize | None = None) -> ScalarMappable:
    finite = numbers[np.isfinite(numbers)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    return ScalarMappable(
        norm or Normalize(low, high if high > low else low + 1), colormaps[palette].with_extremes(bad=NO_VALUE)
    )


def add_colour_bar(ax: Axes, colours: ScalarMappable, label: str) -> None:
    bar = ax.figure.colorbar(colours, cax=ax.inset_axes((1.04, 0.0, 0.05, 1.0)), label=label)
    bar.ax.tick_params(labelsize=8)


def _draw_sides(ax: Axes, grid: Grid) -> None:
    if max(grid.shape) <= MAX_SIDE_WITH_ARROWS:
        height, width = grid.shape
        ax.hlines(np.arange(1, height) - 0.5, -0.5, width - 0.5, "#bbbbbb", linewidth=0.5)
        ax.vlines(np.arange(1, width) - 0.5, -0.5, height - 0.5, "#bbbbbb", linewidth=0.5)
    for sides, colour, style in ((grid.walls, "black", "-"), (grid.exits, PALETTE[1], ":")):
        for row, column, way in sides:
            dy, dx = np.array(STEPS[way]) / 2
            ends = (column + dx - dy, column + dx + dy), (row + dy - dx, row + dy + dx)
            ax.plot(
                *ends,
                color=colour,
                linestyle=style,
                linewidth=4,
                solid_capstyle="butt",
                scalex=False,
                scaley=False,
                clip_on=False,
                zorder=3,
            )


def _draw_text(
    ax: Axes, grid: Grid, shown: np.ndarray, is_final: np.ndarray, inks: np.ndarray, is_centred: bool
) -> None:
    exits = {side[:2] for side in grid.exits}
    size = 8.5 if max(grid.shape) <= 6 else 7
    for state, letter in enumerate("".join(grid.rows)):
        row, column = divmod(state, grid.shape[1])
        style: dict[str, Any] = {"color": inks[state], "ha": "center", "va": "center", "parse_math": False}
        if is_final[state]:
            ax.text(column, row, letter.strip("#"), fontsize=size + 3, **style)
            continue
        if not np.isnan(shown[state]) and not (is_centred and shown[state] == -np.inf):
            text = f"{shown[state]:,.0f}" if 1_000 <= abs(shown[state]) < 1e6 else f"{shown[state]:.3g}"
            ax.text(column, row + (0.0 if is_centred else 0.39), text, fontsize=size, **style)
        if note := " ".join(
            ["S"] * (letter == "S") + ["exit"] * ((row, column) in exits) + [grid.notes.get((row, column), "")]
        ).strip():
            style["ha"] = "left"
            ax.text(column - 0.45, row - 0.37, note, fontsize=size - 1, **style)
