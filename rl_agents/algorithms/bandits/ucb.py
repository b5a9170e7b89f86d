"""UCB1 (Auer, Cesa-Bianchi and Fischer, 2002; Sutton and Barto, section 2.7)."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from rl_agents.algorithms.bandits.base import BanditAgent
from rl_agents.core.search import Between


class UCB(BanditAgent):
    """Pulls the arm whose mean could still be the highest."""

    class Config(BanditAgent.Config):
        bonus: Annotated[float, Between(0.05, 2.0, log=True)] = Field(
            math.sqrt(2),
            ge=0,
            description="Scales the bonus for rarely tried actions. The default is UCB1's, for rewards from 0 to 1.",
        )

    def index(self, state: int, action: int, pulls: int) -> float:
        """Q(a) + bonus sqrt(log(all pulls) / pulls of a)"""
        own = self.visits[state, action]
        return self.q[state, action] + self.bonus * math.sqrt(math.log(pulls) / own) if own else np.inf
