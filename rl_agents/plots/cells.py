"""Painters of a layout's cells. Each makes its artists once, and `show` gives them new numbers."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap, Normalize, to_rgba, to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rl_agents.plots.cell_text import CellText, number_text
from rl_agents.plots.colours import NO_VALUE, add_colour_bar, face_colours, text_colours_on
from rl_agents.plots.grid import EDGE, EDGE_ROOM, MAX_SIDE_WITH_ARROWS, MAX_SIDE_WITH_NUMBERS, draw_frame, empty_faces
from rl_agents.plots.layout import Layout
from rl_agents.plots.sources import best_actions
from rl_agents.plots.style import PALETTE, VALUES, plain
from rl_envs import MDP
from rl_envs.model.grid import STEPS, UP
from rl_envs.rendering.text import printable
from rl_envs.utils.arguments import check_flag

ARROW_LENGTH = 0.26  # in cells; text begins just beyond
ARROW_SHAPE: dict[str, Any] = {"width": 0.035, "headwidth": 4, "headlength": 3.5, "headaxislength": 3.2}
MAX_CELLS_WITH_NUMBERS = 2_500
MAX_SIDE_WITH_MARKS, MAX_LEGEND, STRIPES = 25, 16, 12


class CellPainter:
    """What the painters share: the frame, and an image with a colour for each cell."""

    def __init__(self, ax: Axes, layout: Layout, numbers: bool | None, max_side: int = MAX_SIDE_WITH_NUMBERS) -> None:
        self.ax, self.layout = ax, layout
        self._cells = np.unique(layout.cells)
        self._rows, self._columns = np.divmod(self._cells, layout.shape[1])
        self._has_numbers = shows_numbers(numbers, layout.shape, len(self._cells), max_side)
        self._faces = empty_faces(layout)
        extent = -0.5, layout.shape[1] - 0.5, layout.shape[0] - 0.5, -0.5
        image = self._faces.reshape(*layout.shape, 4)
        self._image = ax.imshow(image, interpolation="nearest", origin="upper", extent=extent)
        self._notes = draw_frame(ax, layout)

    def _gathered(self, per_state: np.ndarray) -> np.ndarray:
        return self.layout.gather(per_state)[self._cells]

    def _new_texts(
        self, room: tuple[float, float], dy: float = 0.0, dx: float = 0.0, letters: int = 5
    ) -> list[CellText]:
        places = zip(self._columns + dx, self._rows + dy, strict=True) if self._has_numbers else ()
        return [CellText(self.ax, x, y, room, letters=letters) for x, y in places]

    def _recolour_notes(self, faces: np.ndarray) -> None:
        for cell, note in self._notes.items():
            note.set_color(text_colours_on(faces[np.searchsorted(self._cells, cell)]).item())


class ValueCells(CellPainter):
    """A colour and a number in each cell. On a grid, arrows too."""

    def __init__(
        self, ax: Axes, layout: Layout, colours: ScalarMappable, numbers: bool | None, has_arrows: bool = False
    ) -> None:
        super().__init__(ax, layout, numbers)
        self._colours = colours
        self._quiver: Any = None
        self._has_arrows = has_arrows and layout.mdp.grid is not None and max(layout.shape) <= MAX_SIDE_WITH_ARROWS
        self._texts = self._new_texts(EDGE_ROOM, EDGE) if self._has_arrows else self._new_texts((0.88, 0.45))

    def show(self, values: np.ndarray, arrows: np.ndarray | None = None) -> None:
        """`arrows` is (S, 4), and sets each one's length."""
        shown = self._gathered(values)
        self._faces[self._cells] = faces = face_colours(self._colours, shown)
        self._image.set_data((255 * self._faces).round().astype(np.uint8).reshape(*self.layout.shape, 4))
        self._recolour_notes(faces)
        write_numbers(self._texts, shown, faces)
        if self._quiver is not None:  # a quiver cannot change its number of arrows
            self._quiver = self._quiver.remove()
        if self._has_arrows and arrows is not None:
            self._draw_arrows(self._gathered(arrows), faces)

    def _draw_arrows(self, weights: np.ndarray, faces: np.ndarray) -> None:
        at, actions = np.nonzero(weights > 0.01)
        steps = np.array(STEPS)[self.layout.mdp.directions][actions]
        dy, dx = steps.T * ARROW_LENGTH * np.sqrt(weights[at, actions])
        units: dict[str, Any] = {"angles": "xy", "units": "x", "scale_units": "xy", "scale": 1, "zorder": 2.5}
        if len(at):
            places, inks = (self._columns[at], self._rows[at]), text_colours_on(faces[at])
            self._quiver = self.ax.quiver(*places, dx, dy, color=inks, **units, **ARROW_SHAPE)


class Triangles(CellPainter):
    """Four triangles in each cell of a grid, each on the side to which its action points."""

    def __init__(
        self, ax: Axes, layout: Layout, colours: ScalarMappable, numbers: bool | None, marks_best: bool = False
    ) -> None:
        super().__init__(ax, layout, numbers)
        self._colours, self._marks_best = colours, marks_best
        steps = [STEPS[direction] for direction in layout.mdp.directions]
        corners = np.array([[(0, 0), (dx - dy, dy - dx), (dx + dy, dy + dx)] for dy, dx in steps]) / 2
        centres = np.stack([self._columns, self._rows], axis=1)[:, None, None]
        is_small = max(layout.shape) <= MAX_SIDE_WITH_NUMBERS
        self._triangles = PolyCollection(
            (centres + corners).reshape(-1, 3, 2),
            edgecolors="#ffffff66",
            linewidths=0.4 * is_small,
            antialiaseds=is_small,
        )
        ax.add_collection(self._triangles, autolim=False)
        self._texts = [self._new_texts((0.38, 0.15), 0.3 * dy, 0.28 * dx) for dy, dx in steps]
        for note in self._notes.values():  # above the upper triangle's number
            note.set(x=note.get_position()[0] + 0.45, y=note.get_position()[1] - 0.045, ha="center")
            note.room = 0.7, 0.11

    def show(self, table: np.ndarray) -> None:
        shown = self._gathered(np.where(np.isneginf(table), np.nan, table))
        faces = face_colours(self._colours, shown)
        self._triangles.set_facecolor(faces.reshape(-1, 4))  # type: ignore[arg-type]
        self._recolour_notes(faces[:, self.layout.mdp.directions.index(UP)])
        is_best = best_actions(shown) & self._marks_best
        for action, texts in enumerate(self._texts):
            write_numbers(texts, shown[:, action], faces[:, action])
            for text, is_bold in zip(texts, is_best[:, action], strict=False):
                text.set_fontweight("bold" if is_bold else "normal")


class ActionCells(CellPainter):
    """A colour for each action, on a map. A cell with several actions is split into stripes."""

    def __init__(self, ax: Axes, layout: Layout, numbers: bool | None, has_legend: bool = True) -> None:
        names = [str(name) for name in layout.mdp.action_names]
        self._marks = [printable(name.rpartition(" ")[2]) for name in names]  # "+3" for "move +3"
        if len(set(self._marks)) < len(names) or layout.mdp.actions.is_composite:
            self._marks = [printable(name) for name in names]
        super().__init__(ax, layout, numbers, MAX_SIDE_WITH_MARKS * (max(map(len, self._marks)) <= 4))
        count = len(names)
        # Many actions are mostly amounts, so their colours are in order.
        self._palette = to_rgba_array(PALETTE[:count]) if count <= 6 else colormaps[VALUES](np.linspace(0, 1, count))
        self._texts = self._new_texts((0.7, 0.55), letters=max(map(len, self._marks)))
        if has_legend and count <= MAX_LEGEND:
            patches, labels = [Patch(color=each) for each in self._palette], [plain(name, 20) for name in names]
            place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1.0, 0.5), "frameon": False}
            ax.legend(patches, labels, title="action", fontsize=8, **place)
        elif has_legend:
            colours = ScalarMappable(Normalize(-0.5, count - 0.5), ListedColormap(self._palette))
            add_colour_bar(ax, colours, "action", ticks=MaxNLocator(integer=True), format=action_formatter(layout.mdp))

    def show(self, weights: np.ndarray) -> None:
        shown = self._gathered(weights)
        ends = np.cumsum(shown, axis=1)
        middles = (np.arange(STRIPES) + 0.5) / STRIPES
        actions = np.stack([(ends > middle * ends[:, -1:]).argmax(axis=1) for middle in middles], axis=1)
        faces = np.where(ends[:, -1, None, None] > 0, self._palette[actions], to_rgba(NO_VALUE))
        image = np.repeat(self._faces[:, None], STRIPES, axis=1)
        image[self._cells] = faces
        self._image.set_data(image.reshape(self.layout.shape[0], -1, 4))
        for text, row, ink in zip(self._texts, shown, text_colours_on(faces[:, 0]), strict=False):
            text.set(text=self._marks[row.argmax()] if np.count_nonzero(row) == 1 else "", color=ink)


def action_formatter(mdp: MDP) -> FuncFormatter:
    """Labels an axis of the actions' numbers with the env's own actions."""
    return FuncFormatter(lambda at, _: plain(mdp.actions.text(round(at)), 24) if 0 <= round(at) < mdp.n_actions else "")


def shows_numbers(
    asked: bool | None, shape: tuple[int, int], cells: int, max_side: int = MAX_SIDE_WITH_NUMBERS
) -> bool:
    if asked is None:
        return max(shape) <= max_side
    if check_flag("numbers", asked) and cells > MAX_CELLS_WITH_NUMBERS:
        raise ValueError(f"numbers fit in up to {MAX_CELLS_WITH_NUMBERS:,} cells, not {cells:,}")
    return asked


def write_numbers(texts: list[CellText], numbers: np.ndarray, faces: np.ndarray) -> None:
    for text, number, ink in zip(texts, numbers, text_colours_on(faces).tolist() if texts else (), strict=False):
        text.set_text(number_text(number))
        text.set_color(ink)
