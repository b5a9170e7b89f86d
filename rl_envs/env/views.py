"""Other observations of the same states. Each is one to one, so the problem and its answer stay the same."""

import math
from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from rl_envs.model import MDP
from rl_envs.model.observations import Observations, StateNumbers
from rl_envs.rendering.pixels import AGENT, cell_colours, layout_of

MIN_IMAGE_SIDE = 36  # the least that SB3's CnnPolicy takes
MAX_IMAGE_SIDE = 256


class OneHotView(Observations):
    def __init__(self, mdp: MDP) -> None:
        super().__init__(spaces.Box(0, 1, (mdp.n_states,), np.float32), mdp.n_states)

    def __call__(self, states: np.ndarray) -> np.ndarray:
        batch = np.zeros((len(states), self.n_states), np.float32)
        batch[np.arange(len(states)), states] = 1
        return batch


class CoordinateView(Observations):
    """A grid's (row, column), or else the states' numeric labels or numbers, each scaled to [0, 1].

    The state behind a grid's exit is (-1, -1).
    """

    def __init__(self, mdp: MDP, points: np.ndarray | None = None) -> None:
        if points is None:
            points = np.indices(mdp.grid.shape).reshape(2, -1).T if mdp.grid else _numeric_labels(mdp)
        self._points = np.full((mdp.n_states, points.shape[1]), -1, np.float32)
        extent = np.ptp(points, axis=0)
        self._points[: len(points)] = (points - points.min(axis=0)) / np.where(extent > 0, extent, 1)
        super().__init__(spaces.Box(-1, 1, self._points.shape[1:], np.float32), mdp.n_states)

    def __call__(self, states: np.ndarray) -> np.ndarray:
        return self._points[states]


class ImageView(Observations):
    """A small RGB picture of the layout with the agent's cell filled in."""

    def __init__(self, mdp: MDP) -> None:
        self._grid = layout_of(mdp)
        if max(self._grid.shape) > MAX_IMAGE_SIDE:
            raise ValueError(f"image observations take up to {MAX_IMAGE_SIDE} cells a side, not {self._grid.shape}")
        self._scale = math.ceil(MIN_IMAGE_SIDE / max(self._grid.shape))
        cells = cell_colours(self._grid, self._scale)
        margins = [(0, max(MIN_IMAGE_SIDE - side, 0)) for side in cells.shape[:2]]
        self._background = np.pad(cells, [*margins, (0, 0)])
        super().__init__(spaces.Box(0, 255, self._background.shape, np.uint8), mdp.n_states)

    def __call__(self, states: np.ndarray) -> np.ndarray:
        batch = np.repeat(self._background[None], len(states), axis=0)
        for image, state in zip(batch, states, strict=True):
            if state < self._grid.size:
                top, left = (self._scale * at for at in divmod(int(state), self._grid.shape[1]))
                image[top : top + self._scale, left : left + self._scale] = AGENT
        return batch


VIEWS: dict[str, Callable[[MDP], Observations]] = {
    "state": lambda mdp: StateNumbers(mdp.n_states),
    "one_hot": OneHotView,
    "coordinates": CoordinateView,
    "image": ImageView,
}


def _numeric_labels(mdp: MDP) -> np.ndarray:
    points: np.ndarray
    try:
        points = np.array(mdp.state_labels or [], dtype=float).reshape(mdp.n_states, -1)
    except (TypeError, ValueError):
        points = np.empty(0)
    return points if points.size and np.isfinite(points).all() else np.arange(mdp.n_states, dtype=float)[:, None]
