"""The lecture's hydroelectric dam. It gives only a picture, so the dynamics are ours."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rl_envs.env.tabular import TabularEnv
from rl_envs.model import MDP
from rl_envs.model.checks import check_size
from rl_envs.model.columns import Outcome
from rl_envs.model.observations import StateNumbers
from rl_envs.problems.options import check_numbers
from rl_envs.problems.poisson import capped_poisson
from rl_envs.rendering.applications import dam_pixels
from rl_envs.utils.arguments import check_count


class HydroDam(TabularEnv):
    """Each season, release `action` units of water at that season's price. Then rain flows in, and overflow is lost.

    State `(capacity + 1) * season + level` has so much water stored. The inflow is Poisson, with the season's mean.
    """

    @staticmethod
    def build(
        capacity: int = 20,
        max_release: int = 8,
        inflows: Sequence[float] = (2, 9, 5, 3),
        prices: Sequence[float] = (4, 1, 2, 3),
    ) -> MDP:
        """The model for these options.

        Args:
            capacity: The most units of water that the dam holds.
            max_release: The most units that can be released in a season.
            inflows: The mean units of rain, for each season.
            prices: What releasing one unit pays, for each season.
        """
        capacity = check_count("capacity", capacity, 1, 500)
        max_release = check_count("max_release", max_release, 1, 500)
        inflows, prices = check_numbers("inflows", inflows, 0, 500), check_numbers("prices", prices)
        if len(inflows) != len(prices):
            raise ValueError(f"there are {len(inflows)} inflows and {len(prices)} prices; give one of each per season")
        seasons, levels = len(prices), capacity + 1
        check_size(seasons * levels, seasons * levels * (max_release + 1) * levels)

        def outcomes(season: int, level: int, release: int) -> list[Outcome]:
            left, next_season = level - release, (season + 1) % seasons
            return [
                (probability, levels * next_season + left + inflow, prices[season] * release, False)
                for inflow, probability in enumerate(capped_poisson(inflows[season], capacity - left).tolist())
            ]

        labels = [(season, level) for season in range(seasons) for level in range(levels)]
        table = [
            [outcomes(season, level, release) if release <= level else [] for release in range(max_release + 1)]
            for season, level in labels
        ]
        mdp = MDP.from_table(table, start=capacity // 2)
        return mdp.replace(
            state_labels=labels,
            coordinate_names=("season", "water level"),
            observations=StateNumbers(mdp.n_states, is_given=True),
        )

    def pixels(self, state: int) -> np.ndarray:
        labels: Any = self.mdp.state_labels
        (season, level), (_, capacity) = labels[state], labels[-1]
        prices = self.mdp.expected_rewards[capacity :: capacity + 1, 1]  # what one unit from a full dam pays
        return dam_pixels(level, capacity, season, prices.tolist())
