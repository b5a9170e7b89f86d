"""The lecture's queueing problem, with the numbers of Sutton and Barto's example 10.2."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rl_envs.env.tabular import TabularEnv
from rl_envs.model import MDP
from rl_envs.model.columns import Outcome
from rl_envs.model.observations import StateNumbers
from rl_envs.problems.options import check_numbers
from rl_envs.rendering.applications import queue_pixels
from rl_envs.utils.arguments import check_count, check_number

PAYMENTS = (1, 2, 4, 8)


class AccessControl(TabularEnv):
    """A queue that never ends. Reject (0) or accept (1) each customer, who pays and then keeps a server busy.

    State `len(payments) * free + kind` has so many free servers, and a customer who would pay `payments[kind]`.
    """

    def __init__(
        self, servers: int = 10, freeing: float = 0.06, payments: Sequence[float] = PAYMENTS, **options: Any
    ) -> None:
        super().__init__(servers, freeing, payments, **options)
        self.servers, self.payments = int(servers), tuple(payments)

    def pixels(self, state: int) -> np.ndarray:
        free, kind = divmod(state, len(self.payments))
        return queue_pixels(free, self.servers, self.payments[kind])

    @staticmethod
    def build(servers: int = 10, freeing: float = 0.06, payments: Sequence[float] = PAYMENTS) -> MDP:
        """The model for these options.

        Args:
            servers: How many customers can be served at once.
            freeing: The probability in each step that a busy server becomes free.
            payments: What each kind of customer pays. All kinds are equally likely.
        """
        servers, freeing = check_count("servers", servers, 1, 300), check_number("freeing", freeing, 0, 1)
        paid = check_numbers("payments", payments)
        kinds = check_count("the number of payments", len(paid), 1, 10)

        def outcomes(free: int, reward: float) -> list[Outcome]:
            busy = servers - free  # a server that has just been taken may be freed too
            probabilities = [math.comb(busy, n) * freeing**n * (1 - freeing) ** (busy - n) for n in range(busy + 1)]
            return [
                (probability / kinds, kinds * (free + freed) + kind, reward, False)
                for freed, probability in enumerate(probabilities)
                for kind in range(kinds)
            ]

        labels = [(free, payment) for free in range(servers + 1) for payment in paid]
        table = [
            [outcomes(free, 0.0), outcomes(free - 1, payment) if free else []]
            for free in range(servers + 1)
            for payment in paid
        ]
        mdp = MDP.from_table(table, start={kinds * servers + kind: 1 / kinds for kind in range(kinds)})
        return mdp.replace(
            state_labels=[f"{free} free, pays {payment:g}" for free, payment in labels],
            action_labels=("reject", "accept"),
            observations=StateNumbers(mdp.n_states, is_given=True),
        )
