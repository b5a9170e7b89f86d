"""UCRL2 (Jaksch, Ortner and Auer, 2010), planning for an episode as in Osband, Russo and Van Roy (2013)."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from rl_agents.algorithms.optimistic.base import OptimisticAgent
from rl_agents.core.search import Between
from rl_agents.training.steps import Step


class UCRL2(OptimisticAgent):
    """Acts as in the best of all models that its counts cannot rule out. It plans again when a count has doubled."""

    class Config(OptimisticAgent.Config):
        delta: float = Field(0.05, gt=0, lt=1, description="The probability that the true model is ever ruled out.")
        width: Annotated[float, Between(1e-3, 1.0, log=True)] = Field(
            1.0, ge=0, description="Scales the confidence sets. 1 is the paper's, which explores for very long."
        )

    def init(self) -> None:
        super().init()
        self.planned_with, self.has_doubled = np.zeros(self.q.size), np.zeros(1, bool)  # tries
        self.reward_widths, self.transition_widths = np.full((2, self.q.size), np.inf)
        self.max_value = np.zeros(1)

    def after_change(self, name: str) -> None:
        super().after_change(name)
        self.has_doubled[0] |= name in ("delta", "width")  # so that the widths are worked out again

    def observe(self, pair: int, step: Step) -> None:
        self.has_doubled[0] |= self.model.tries[pair] >= 2 * self.planned_with[pair]

    def before_episode(self, time: int) -> None:
        if not self.has_doubled[0]:
            return
        size, odds = len(self.values), 2 * self.n_actions * max(time, 1) / self.delta
        for pair in range(len(self.planned_with)):
            self.planned_with[pair] = tries = self.model.tries[pair]
            self.reward_widths[pair] = self.width * math.sqrt(3.5 * math.log(size * odds) / max(tries, 1))
            self.transition_widths[pair] = self.width * math.sqrt(14 * size * math.log(odds) / max(tries, 1))
        self.has_doubled[0], self.is_stale[0] = False, True

    def before_stage(self) -> None:
        self.max_value[0] = max(self.values.max(), 0.0)

    def backup(self, pair: int, left: int, time: int) -> float:
        """Q(s, a) = the highest plausible r + the highest plausible P V, for P within an L1 distance of the counts.

        That moves half of the distance to the best state, from the worst ones upwards.
        """
        model, tries = self.model, self.model.tries[pair]
        if tries == 0:
            return self.bounds.max_reward + self.bounds.discount * self.max_value[0]
        mean = model.rewards[pair] / tries
        reward = min(mean + self.bounds.reward_span * self.reward_widths[pair], self.bounds.max_reward)
        ahead, movable, passed = model.backup(pair, self.values, 1.0) - mean, self.transition_widths[pair] / 2, -np.inf
        while movable > 0 and passed < self.max_value[0]:
            passed, probability = self.next_worst(pair, passed)
            ahead, movable = ahead + min(probability, movable) * (self.max_value[0] - passed), movable - probability
        return reward + self.bounds.discount * ahead

    def next_worst(self, pair: int, passed: float) -> tuple[float, float]:
        """The lowest value above `passed` that the pair has led to, and its probability. An ending is worth 0."""
        lowest, count, endings, at = self.max_value[0], 0.0, self.model.tries[pair], self.model.first_out[pair]
        while at:
            edge = self.model.edges[at]
            value, endings, at = self.values[edge["next_state"]], endings - edge["count"], edge["next_out"]
            if passed < value <= lowest:
                lowest, count = value, edge["count"] + count * (value == lowest)
        if endings and passed < 0 <= lowest:
            lowest, count = 0.0, endings + count * (lowest == 0)
        return lowest, count / self.model.tries[pair]
