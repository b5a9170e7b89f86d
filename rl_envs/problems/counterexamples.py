"""Two problems from Sutton and Barto's book on which a method that works with a table fails with approximation."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rl_envs.env.tabular import TabularEnv
from rl_envs.model import MDP
from rl_envs.model.observations import ListedObservations
from rl_envs.rendering.puzzles import corridor_pixels, star_pixels


class ShortCorridor(TabularEnv):
    """Three cells that look alike, before the goal. The middle one swaps left (0) and right (1). A step costs 1."""

    @staticmethod
    def build() -> MDP:
        """The model, which has no options."""
        goal, reached = 3, [(0, 1), (2, 0), (1, 3)]
        table = [[[(1.0, cell, -1.0, cell == goal)] for cell in by_action] for by_action in reached]
        mdp = MDP.from_table([*table, [[(1.0, goal, 0.0, True)]] * 2], start=0)
        unseen = ListedObservations.of(spaces.Discrete(1), [0] * 4)
        return mdp.replace(action_labels=("left", "right"), observations=unseen)

    def pixels(self, state: int) -> np.ndarray:
        return corridor_pixels(state)


def _read_only(values: Any) -> np.ndarray:
    """All envs share these arrays, so a learner must not be able to update `initial_weights` in place."""
    array = np.array(values, float)
    array.flags.writeable = False
    return array


class Baird(TabularEnv):
    """Baird's star. Dashed (0) leads to any of states 0 to 5, and solid (1) to state 6. Nothing pays.

    Semi-gradient TD with `features` diverges from `initial_weights`, if it evaluates `target_policy` on the steps
    of `behaviour`.
    """

    features = _read_only(np.column_stack([np.diag([2] * 6 + [1]), [1] * 6 + [2]]))
    initial_weights = _read_only([1, 1, 1, 1, 1, 1, 10, 1])
    behaviour = _read_only([[6 / 7, 1 / 7]] * 7)
    target_policy = _read_only([[0, 1]] * 7)

    @staticmethod
    def build() -> MDP:
        """The model, which has no options."""
        dashed, solid = [(1 / 6, state, 0.0, False) for state in range(6)], [(1.0, 6, 0.0, False)]
        mdp = MDP.from_table([[dashed, solid]] * 7, start=np.full(7, 1 / 7))
        return mdp.replace(action_labels=("dashed", "solid"))

    def pixels(self, state: int) -> np.ndarray:
        return star_pixels(self.features, state)
