"""Value iteration with upper confidence bounds (Azar, Osband and Munos, 2017), with Hoeffding's bonus."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from rl_agents.algorithms.optimistic.base import OptimisticAgent
from rl_agents.core.search import Between


class UCBVI(OptimisticAgent):
    """Plans each episode on its counts, with a bonus that falls as a pair is tried."""

    class Config(OptimisticAgent.Config):
        bonus: Annotated[float, Between(1e-3, 1.0, log=True)] = Field(
            0.05, ge=0, description="The bonus's scale. The proof needs 7 or more, which explores for very long."
        )

    def init(self) -> None:
        super().init()
        self.log_time = np.ones(1)

    def before_episode(self, time: int) -> None:
        self.is_stale[0], self.log_time[0] = True, math.log(time + 2)

    def backup(self, pair: int, left: int, time: int) -> float:
        """Q(s, a) = min(the most possible, r + P V + bonus x the range of a return x sqrt(log t / tries))"""
        tries, most = self.model.tries[pair], self.max_return_in(left)
        if tries == 0:
            return most
        bonus = self.bonus * max(most, self.bounds.reward_span) * math.sqrt(self.log_time[0] / tries)
        return min(self.model.backup(pair, self.values, self.bounds.discount) + bonus, most)
