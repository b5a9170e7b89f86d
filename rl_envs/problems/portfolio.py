"""The lecture's portfolio. It gives only a picture, so the dynamics are ours."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rl_envs.env.tabular import TabularEnv
from rl_envs.model import MDP
from rl_envs.model.checks import check_size
from rl_envs.model.columns import Outcome
from rl_envs.model.observations import StateNumbers
from rl_envs.problems.options import check_numbers
from rl_envs.rendering.applications import portfolio_pixels
from rl_envs.utils.arguments import check_count, check_number


class Portfolio(TabularEnv):
    """Hold the share `action / (n_shares - 1)` of the wealth in a risky asset, and the rest as cash.

    The asset rises by `gain` with the probability `up_chances[regime]`, and otherwise falls by `loss`. The reward is
    the log of the wealth's growth, after paying `cost` on what is traded to change the share. Keeping a share is free.
    State `n_shares * regime + action` remembers the last action.
    """

    @staticmethod
    def build(
        up_chances: Sequence[float] = (0.58, 0.52, 0.45),
        gain: float = 0.2,
        loss: float = 0.2,
        switching: float = 0.1,
        cost: float = 0.01,
        n_shares: int = 11,
    ) -> MDP:
        """The model for these options.

        Args:
            up_chances: For each regime of the market, the probability that the asset rises in a step.
            gain: How much it then rises, as a share of its price.
            loss: How much it otherwise falls, as a share of its price.
            switching: The probability in each step that the market changes to another regime.
            cost: The fee for trading, as a share of what is traded.
            n_shares: How many evenly spaced shares, from 0% to 100%, there are to choose from.
        """
        up_chances, switching = (
            check_numbers("up_chances", up_chances, 0, 1),
            check_number("switching", switching, 0, 1),
        )
        gain, loss = check_number("gain", gain, 0), check_number("loss", loss, 0, 1)
        cost, n_shares = check_number("cost", cost, 0, 1), check_count("n_shares", n_shares, 2, 201)
        if 1 in (loss, cost):
            raise ValueError("loss and cost must be below 1, since losing all the wealth has a log growth of -inf")
        regimes, shares = len(up_chances), [action / (n_shares - 1) for action in range(n_shares)]
        check_size(regimes * n_shares, 2 * (regimes * n_shares) ** 2)
        switches = np.full((regimes, regimes), switching / max(regimes - 1, 1))
        np.fill_diagonal(switches, 1 - switching if regimes > 1 else 1)

        def outcomes(regime: int, held: float, action: int) -> list[Outcome]:
            share = shares[action]
            trading = math.log1p(-cost * abs(share - held))
            return [
                (probability * switch, n_shares * next_regime + action, trading + math.log1p(share * change), False)
                for probability, change in ((up_chances[regime], gain), (1 - up_chances[regime], -loss))
                for next_regime, switch in enumerate(switches[regime].tolist())
            ]

        labels = [(regime, held) for regime in range(regimes) for held in shares]
        table = [[outcomes(regime, held, action) for action in range(n_shares)] for regime, held in labels]
        mdp = MDP.from_table(table, start={n_shares * regime: 1 / regimes for regime in range(regimes)})
        return mdp.replace(
            state_labels=labels,
            action_labels=[f"hold {100 * share:.3g}%" for share in shares],
            coordinate_names=("regime", "share held"),
            observations=StateNumbers(mdp.n_states, is_given=True),
        )

    def pixels(self, state: int) -> np.ndarray:
        labels: Any = self.mdp.state_labels
        regime, share = labels[state]
        growths = self.mdp.expected_rewards[self.n_actions - 1 :: self.n_actions, -1]  # of staying fully invested
        return portfolio_pixels(share, regime, growths.tolist())
