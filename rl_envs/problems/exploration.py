"""Problems whose whole difficulty is to explore."""

import math
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from rl_envs.env.tabular import TabularEnv
from rl_envs.model import MDP
from rl_envs.model.observations import ListedObservations, StateNumbers
from rl_envs.problems.options import check_numbers
from rl_envs.rendering.puzzles import bandit_pixels, deep_sea_pixels
from rl_envs.utils.arguments import check_count


class Bandit(TabularEnv):
    """An episode is one pull of an arm, which pays 1 with the probability `means[arm]`. The observation is always 0."""

    @staticmethod
    def build(means: Sequence[float] = (0.2, 0.4, 0.6, 0.8, 0.5)) -> MDP:
        """The model for these options.

        Args:
            means: For each arm, its probability of paying 1.
        """
        pulls = [[(mean, 1, 1.0, True), (1 - mean, 1, 0.0, True)] for mean in check_numbers("means", means, 0, 1)]
        mdp = MDP.from_table([pulls, [[(1.0, 1, 0.0, True)]] * len(pulls)], start=0)
        unseen = ListedObservations.of(spaces.Discrete(1), [0, 0])
        return mdp.replace(state_labels=("ready", "over"), observations=unseen)

    def pixels(self, state: int) -> np.ndarray:
        return bandit_pixels(self.mdp.expected_rewards[0].tolist(), self.lastaction)


class DeepSea(TabularEnv):
    """Each step goes a row down, and left or right. Right costs a little, and pays 1 in the bottom right cell.

    State `row * size + column` is a cell, and state `size * size` the end. Which action goes right differs from cell
    to cell, so that a liking for one action is no help (Osband and others, 2019).
    """

    @staticmethod
    def build(size: int = 10, map_seed: int = 0) -> MDP:
        """The model for these options.

        Args:
            size: The number of rows and of columns, and so of steps in an episode.
            map_seed: Fixes which action goes right in each cell.
        """
        size, rng = check_count("size", size, 1, 1_000), np.random.default_rng(check_count("map_seed", map_seed, 0))
        end = size * size
        rows, columns = np.divmod(np.arange(end)[:, None], size)
        goes_right = rng.integers(2, size=(end, 1)) == np.arange(2)
        below = (rows + 1) * size + (columns + np.where(goes_right, 1, -1)).clip(0, size - 1)
        rewards = np.where(goes_right, -0.01 / size, 0.0)
        rewards[-1] += goes_right[-1]
        next_states = np.append(below.clip(max=end), [end, end])
        return MDP(
            offsets=np.arange(len(next_states) + 1),
            probabilities=np.ones(len(next_states)),
            next_states=next_states,
            rewards=np.append(rewards, [0.0, 0.0]),
            terminated=next_states == end,
            start=0,
            action_mask=np.ones((end + 1, 2), bool),
            state_labels=[divmod(state, size) for state in range(end + 1)],
            coordinate_names=("row", "column"),
            observations=StateNumbers(end + 1, is_given=True),
        )

    def pixels(self, state: int) -> np.ndarray:
        return deep_sea_pixels(math.isqrt(self.mdp.n_states - 1), state)
