"""R-max (Brafman and Tennenholtz, 2002)."""

from typing import Annotated

from pydantic import Field

from rl_agents.algorithms.optimistic.base import OptimisticAgent
from rl_agents.core.config import Count
from rl_agents.core.search import Between
from rl_agents.training.steps import Step


class RMax(OptimisticAgent):
    """Assumes that a pair earns the most possible until it has been tried often enough, and then trusts its counts."""

    class Config(OptimisticAgent.Config):
        known_after: Annotated[Count, Between(1, 200, log=True)] = Field(
            20, description="How often an action is tried in a state before its model is trusted."
        )

    def observe(self, pair: int, step: Step) -> None:
        tries = int(self.model.tries[pair])
        rounds = tries // self.known_after  # it plans again whenever a known pair's count has doubled, too
        self.is_stale[0] |= tries % self.known_after == 0 and rounds & (rounds - 1) == 0

    def backup(self, pair: int, left: int, time: int) -> float:
        """Q(s, a) = r + P V if the pair is known, and else more than can ever be earned."""
        if self.model.tries[pair] < self.known_after:
            return self.bounds.max_reward * left + self.bounds.reward_span
        return self.model.backup(pair, self.values, self.bounds.discount)
