"""Turn deterministic continuous dynamics into a finite MDP that approximates them."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rl_envs.model import MDP
from rl_envs.model.checks import check_size
from rl_envs.utils.arguments import check_count

Dynamics = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


class Lattice:
    """A grid of points in a continuous space, numbered with the last dimension changing fastest.

    Args:
        axes: For each dimension, two or more rising coordinates.
    """

    def __init__(self, axes: Sequence[Any]) -> None:
        self.axes = [np.array(axis, dtype=float) for axis in axes]
        for number, axis in enumerate(self.axes):
            if axis.ndim != 1 or len(axis) < 2 or not np.isfinite(axis).all() or (np.diff(axis) <= 0).any():
                raise ValueError(f"axis {number} must be two or more finite, rising numbers")
        self.shape = tuple(map(len, self.axes))
        self.size = math.prod(self.shape)
        check_size(self.size, self.size * 2 ** len(self.axes))
        self._corners = np.array(list(itertools.product((0, 1), repeat=len(self.axes))))

    def points(self, numbers: Any = None) -> np.ndarray:
        """The coordinates of points, a row for each.

        Args:
            numbers: The numbers of the points. By default all of them.
        """
        indices = np.unravel_index(np.arange(self.size) if numbers is None else numbers, self.shape)
        return np.stack([axis[index] for axis, index in zip(self.axes, indices, strict=True)], axis=-1)

    def spread(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The 2^d points around each state, and their multilinear weights. Outliers are clipped.

        Args:
            states: (n, d) continuous states, where d is the number of axes.
        """
        points = np.zeros((len(states), len(self._corners)), np.int64)
        weights = np.ones(points.shape)
        for axis, values, upper in zip(self.axes, np.asarray(states, float).T, self._corners.T, strict=True):
            below = (np.searchsorted(axis, values, side="right") - 1).clip(0, len(axis) - 2)
            share = ((values - axis[below]) / (axis[below + 1] - axis[below])).clip(0, 1)[:, None]
            points = points * len(axis) + below[:, None] + upper
            weights *= np.where(upper, share, 1 - share)
        return points, weights

    def interpolate(self, table: np.ndarray, states: np.ndarray) -> np.ndarray:
        """A table's values between the points.

        Args:
            table: An array with a row for each point, such as V or Q.
            states: (n, d) continuous states, where d is the number of axes.
        """
        points, weights = self.spread(states)
        return np.einsum("nc,nc...->n...", weights, table[points])


def discretise(dynamics: Dynamics, lattice: Lattice, n_actions: int, start_states: Any) -> MDP:
    """The MDP on the lattice's points, plus one last state in which episodes end.

    Each next state is spread over the points around it: snapping it to the nearest would lose every step that is
    smaller than a cell.

    Args:
        dynamics: `dynamics(states, actions)` gives (next states, rewards, terminated) for (n, d) states and n actions.
        lattice: The points that become the states.
        n_actions: How many actions there are, numbered from 0.
        start_states: One or (n, d) continuous states, in which episodes start with equal probability.
    """
    n_actions, end = check_count("n_actions", n_actions), lattice.size
    check_size(end + 1, end * n_actions * 2 ** len(lattice.shape))
    next_states, rewards, terminated = dynamics(
        lattice.points().repeat(n_actions, axis=0), np.tile(range(n_actions), end)
    )
    terminated = np.append(terminated, np.ones(n_actions, bool)).astype(bool)
    points, weights = (np.pad(each, ((0, n_actions), (0, 0))) for each in lattice.spread(next_states))
    points[terminated], weights[terminated] = end, np.eye(1, weights.shape[1])
    used = weights != 0
    counts = used.sum(axis=1)
    first_points, first_weights = lattice.spread(np.atleast_2d(start_states))
    return MDP(
        offsets=np.append(0, np.cumsum(counts)),
        probabilities=weights[used],
        next_states=points[used],
        rewards=np.append(rewards, np.zeros(n_actions)).repeat(counts),
        terminated=terminated.repeat(counts),
        start=np.bincount(first_points.ravel(), first_weights.ravel(), end + 1) / len(first_points),
        action_mask=np.ones((end + 1, n_actions), bool),
    )
