"""In which cell of a picture each state lies: on the model's grid, or on a map of its coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rl_envs import MDP
from rl_envs.model.coordinates import Coordinates, coordinates_of

FINAL_LETTERS = (b"#", b"H", b"G")
MAX_PANELS = 6
MAX_CELLS_PER_STATE = 50  # a map that is emptier than this shows nothing


@dataclass(frozen=True)
class Layout:
    """`states[i]` lies in `cells[i]`. Cells go row by row. A map's panels lie side by side, a column apart."""

    mdp: MDP
    shape: tuple[int, int]
    states: np.ndarray
    cells: np.ndarray
    # The rest is for maps.
    names: tuple[str, ...] = ()  # of the rows and the columns
    rows: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()  # of one panel
    panels: tuple[str, ...] = ()

    def gather(self, per_state: np.ndarray) -> np.ndarray:
        """Each cell's entry: NaN if it has no state, and the mean if it has several, which look alike."""
        size = self.shape[0] * self.shape[1]
        columns = per_state[self.states].reshape(len(self.states), per_state[0].size).T
        sums = np.array([np.bincount(self.cells, column, size) for column in columns])
        with np.errstate(invalid="ignore"):
            return (sums / np.bincount(self.cells, minlength=size)).T.reshape(size, *per_state.shape[1:])


def layout_of(
    mdp: MDP, names: Sequence[str] | None = None, panel: Any = None, also: Sequence[int] = ()
) -> Layout | None:
    """None if the states fit no grid or map. A map leaves out final states, except those in `also`."""
    points = None if mdp.grid is not None else coordinates_of(mdp, also)
    if points is not None and (layout := _map(mdp, points, names, panel)) is not None:
        return layout
    if names is not None or panel is not None:
        raise ValueError("names and panel are for a map of two or three coordinates, and this env is not drawn as one")
    if mdp.grid is None:
        return None
    states = np.flatnonzero(~np.isin(mdp.grid.letters.ravel(), FINAL_LETTERS))
    return Layout(mdp, mdp.grid.shape, states, states)


def _map(mdp: MDP, points: Coordinates, names: Sequence[str] | None, panel: Any) -> Layout | None:
    sizes = points.shape
    names = points.names if names is None else names
    if isinstance(names, str) or len(names) != len(sizes):
        raise ValueError(f"names needs a name for each of the {len(sizes)} coordinates, not {names!r}")
    across, titles = np.zeros(len(points.states), int), [""]
    third = None if len(sizes) == 2 else 2 if sizes[2] <= MAX_PANELS or panel is not None else int(np.argmin(sizes))
    row, column = (at for at in range(len(sizes)) if at != third)
    if third is not None:
        across, titles = points.ranks[third], [f"{names[third]}: {each}" for each in _texts(points.levels[third])]
    if panel is not None:
        if third is None:
            raise ValueError("panel chooses a value of the third coordinate, and these states have only two")
        if panel not in (levels := points.levels[third].tolist()):
            raise ValueError(f"panel must be a value of {names[third]!r}, from {levels[:20]}, not {panel!r}")
        points = points.only(across == levels.index(panel))
        across, titles = points.ranks[third], [titles[levels.index(panel)]]
    height, stride = points.shape[row], points.shape[column] + 1
    width = len(titles) * stride - 1
    if len(titles) > MAX_PANELS or height * width > MAX_CELLS_PER_STATE * len(points.states):
        return None
    cells = points.ranks[row] * width + across * stride + points.ranks[column]
    labels = (names[row], names[column]), _texts(points.levels[row]), _texts(points.levels[column]), tuple(titles)
    return Layout(mdp, (height, width), points.states, cells, *labels)


def _texts(levels: np.ndarray) -> tuple[str, ...]:
    return tuple(f"{each:.4g}" if isinstance(each, float) else str(each) for each in levels.tolist())
