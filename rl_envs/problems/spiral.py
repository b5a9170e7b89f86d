"""The lecture's spiral. It gives only a picture, so the rules are ours."""

import numpy as np

from rl_envs.env.tabular import TabularEnv
from rl_envs.model import MDP, Grid
from rl_envs.model.grid import DOWN, LEFT, RIGHT
from rl_envs.problems.grids import Rewards, grid_mdp
from rl_envs.utils.arguments import check_count


class Spiral(TabularEnv):
    """One corridor winds through every cell, from the centre to the exit at the top left. Each step costs 1."""

    @staticmethod
    def build(size: int = 7) -> MDP:
        """The model for these options.

        Args:
            size: The cells along one side of the square.
        """
        places = _places_along_corridor(check_count("size", size, 2, 500))
        walls = [
            (row, column, direction)
            for axis, direction in enumerate((DOWN, RIGHT))
            for row, column in np.argwhere(np.abs(np.diff(places, axis=axis)) > 1).tolist()
        ]
        rows = tuple("".join(row) for row in np.where(places == places.max(), "S", "."))
        return grid_mdp(Grid(rows, tuple(walls), exits=((0, 0, LEFT),)), Rewards(step=-1, goal=-1))


def _places_along_corridor(size: int) -> np.ndarray:
    """The cells, numbered clockwise from the top left inward."""
    places = np.empty((size, size), int)
    rest, count = places, 0
    while rest.size:  # number the top row, then turn the rest so that the next side is on top
        rest[0] = count + np.arange(rest.shape[1])
        rest, count = np.rot90(rest[1:]), count + rest.shape[1]
    return places
