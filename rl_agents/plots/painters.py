"""Choose the painter that suits a model's states."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from rl_agents.plots.cells import ActionCells, Triangles, ValueCells
from rl_agents.plots.colours import add_colour_bar, colour_scale
from rl_agents.plots.grid import MAX_SIDE_WITH_ARROWS, MAX_SIDE_WITH_NUMBERS, figure_size
from rl_agents.plots.layout import layout_of
from rl_agents.plots.numbered import ActionDots, ActionTable, ValueDots
from rl_envs import MDP

MAX_CELLS_WITH_TRIANGLES = 40_000


class Painters:
    """Each method sets up one axes, and returns a painter whose `show` draws a table there, as often as wanted."""

    def __init__(
        self, mdp: MDP, numbers: bool | None = None, names: Sequence[str] | None = None, panel: Any = None
    ) -> None:
        self.mdp, self.layout, self._numbers = mdp, layout_of(mdp, names, panel), numbers
        self.is_map = self.layout is not None and mdp.grid is None
        self.has_arrows = mdp.grid is not None and max(mdp.grid.shape) <= MAX_SIDE_WITH_ARROWS
        self._drawn = ~mdp.absorbing if self.layout is None else self.layout.states
        self.has_triangles = mdp.grid is not None and mdp.n_actions == 4 and mdp.grid.size <= MAX_CELLS_WITH_TRIANGLES

    def size(self, per_action: bool = False) -> tuple[float, float]:
        """Inches for one picture. Four numbers in a cell need more room, and so do numbers in many cells."""
        is_full = self.layout is not None and (
            bool(self._numbers) if max(self.layout.shape) > MAX_SIDE_WITH_NUMBERS else per_action and self.has_triangles
        )
        return figure_size(self.layout, (2.0 if self.is_map else 1.4) if is_full else 1.0)

    def scale(self, tables: Sequence[np.ndarray], *ends: Any, **kind: Any) -> ScalarMappable:
        """One colour scale for all the tables, over the drawn states. The other arguments are `colour_scale`'s."""
        return colour_scale(np.concatenate([table[self._drawn].ravel() for table in tables]), *ends, **kind)

    def error_text(self, estimate: np.ndarray, exact: np.ndarray) -> str:
        """For a caption: the largest difference among the entries that are drawn, and that have an estimate."""
        estimate, exact = estimate[self._drawn], exact[self._drawn]
        is_known = ~np.isnan(estimate) & ~np.isnan(exact)
        differs = is_known & (estimate != exact)
        largest = np.abs(estimate[differs] - exact[differs]).max(initial=0)
        return f": largest error {largest:.3g}" * bool(is_known.any())

    def table(
        self,
        ax: Axes,
        colours: ScalarMappable,
        label: str,
        like: np.ndarray,
        arrows: np.ndarray | None = None,
        has_bar: bool = True,
    ) -> Callable[[np.ndarray, np.ndarray | None], None]:
        """A function that draws a table and its arrows, for tables shaped `like` this one: (S,) or (S, A)."""
        if like.ndim == 1:
            return self.values(ax, colours, label, arrows is not None, has_bar).show
        painter = self.action_values(ax, colours, label, has_bar)
        return lambda table, _: painter.show(table)

    def values(
        self, ax: Axes, colours: ScalarMappable, label: str, has_arrows: bool = False, has_bar: bool = True
    ) -> ValueCells | ValueDots:
        """For a number per state."""
        if self.layout is None:
            return ValueDots(ax, self.mdp, colours, label)
        if has_bar:
            add_colour_bar(ax, colours, label)
        return ValueCells(ax, self.layout, colours, self._numbers, has_arrows)

    def action_values(
        self, ax: Axes, colours: ScalarMappable, label: str, has_bar: bool = True
    ) -> Triangles | ActionTable:
        """For a number per state and action."""
        if has_bar:
            add_colour_bar(ax, colours, label)
        if self.layout is None or not self.has_triangles:
            return ActionTable(ax, self.mdp, colours, self._numbers)
        return Triangles(ax, self.layout, colours, self._numbers, marks_best=label != "visits")

    def policy(self, ax: Axes, has_legend: bool = True) -> "Arrows | ActionCells | ActionDots":
        if self.layout is None:
            return ActionDots(ax, self.mdp)
        if not self.has_arrows:
            return ActionCells(ax, self.layout, self._numbers, has_legend)
        return Arrows(ValueCells(ax, self.layout, colour_scale(np.empty(0)), False, has_arrows=True))


class Arrows:
    """A policy on a grid: arrows in cells with no value."""

    def __init__(self, cells: ValueCells) -> None:
        self._cells = cells

    def show(self, weights: np.ndarray) -> None:
        self._cells.show(np.full(len(weights), np.nan), weights)
