"""FrozenLake: a drop-in for Gymnasium's, and seeded random lakes."""

from typing import Any

import numpy as np

from rl_envs.env.tabular import TabularEnv
from rl_envs.model import MDP, Grid
from rl_envs.model.checks import check_size
from rl_envs.problems.grids import Rewards, grid_mdp
from rl_envs.problems.maps import numbered_lines, read_rows
from rl_envs.utils.arguments import check_count, check_flag, check_name, check_number

MAPS = {
    "4x4": ("SFFF", "FHFH", "FFFH", "HFFG"),
    "8x8": ("SFFFFFFF", "FFFFFFFF", "FFFHFFFF", "FFFFFHFF", "FFFHFFFF", "FHHFFFHF", "FHFFHFHF", "FFFHFFFG"),
}


class FrozenLake(TabularEnv):
    """Gymnasium's FrozenLake, with its options."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        assert self.mdp.grid is not None
        self.desc = self.mdp.grid.letters
        self.nrow, self.ncol = self.desc.shape
        self.reward_range = (float(self.mdp.rewards.min()), float(self.mdp.rewards.max()))

    @staticmethod
    def build(
        desc: Any = None,
        map_name: str | None = "4x4",
        is_slippery: bool = True,
        success_rate: float = 1.0 / 3.0,
        reward_schedule: Any = (1, 0, 0),
    ) -> MDP:
        """The model for these options.

        Args:
            desc: Your own map, as rows such as ["SF", "HG"]: S start, F frozen, H hole, G goal.
            map_name: Without `desc`: "4x4", "8x8", or None for a new random 8x8 map.
            is_slippery: Whether a move may go sideways instead.
            success_rate: On a slippery lake, the probability of moving as intended. The two sides share the rest.
            reward_schedule: The rewards for arriving at (the goal, a hole, frozen ice).
        """
        if desc is not None:
            rows = read_rows(numbered_lines(desc))
        elif map_name is None:
            rows = random_map(8, 0.2, None)
        else:
            check_name("map_name", map_name, MAPS)
            rows = MAPS[map_name]
        if np.shape(reward_schedule) != (3,):
            raise ValueError(f"reward_schedule must be three numbers (goal, hole, frozen), not {reward_schedule!r}")
        goal, hole, step = (check_number("each of reward_schedule", reward) for reward in reward_schedule)
        success_rate = check_number("success_rate", success_rate, 0, 1)
        slips = check_flag("is_slippery", is_slippery)
        return grid_mdp(Grid(rows), Rewards(step, goal, hole), success_rate=success_rate if slips else None)


class RandomLake(FrozenLake):
    """A seeded random lake. There is always a way from the start to the goal."""

    @staticmethod
    def build(  # type: ignore[override]
        *,
        size: Any = 8,
        hole_rate: float = 0.2,
        map_seed: int = 0,
        is_slippery: bool = True,
        success_rate: float = 1.0 / 3.0,
        reward_schedule: Any = (1, 0, 0),
    ) -> MDP:
        """The model for these options.

        Args:
            size: The cells along one side, or (rows, columns).
            hole_rate: The probability that a cell is a hole, except along one safe path.
            map_seed: Fixes where the holes are.
            is_slippery: Whether a move may go sideways instead.
            success_rate: On a slippery lake, the probability of moving as intended. The two sides share the rest.
            reward_schedule: The rewards for arriving at (the goal, a hole, frozen ice).
        """
        rows = random_map(size, hole_rate, check_count("map_seed", map_seed, 0))
        return FrozenLake.build(rows, None, is_slippery, success_rate, reward_schedule)


def random_map(size: Any, hole_rate: float, seed: int | None) -> tuple[str, ...]:
    """Holes at random, except along one random path from the top left to the bottom right."""
    height, width = (check_count("size", side) for side in (size if np.shape(size) == (2,) else (size, size)))
    if height * width < 2:
        raise ValueError("size must leave room for a start and a goal")
    check_size(height * width, 12 * height * width)
    rng = np.random.default_rng(seed)
    holes = rng.random((height, width)) < check_number("hole_rate", hole_rate, 0, 1)
    goes_down = rng.permutation(np.arange(height + width - 2) < height - 1)
    holes[np.cumsum(goes_down), np.cumsum(~goes_down)] = False
    letters = np.where(holes, b"H", b"F")
    letters[0, 0], letters[-1, -1] = b"S", b"G"
    return tuple(row.tobytes().decode() for row in letters)
