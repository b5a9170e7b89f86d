"""Posterior sampling for reinforcement learning (Strens, 2000; Osband, Russo and Van Roy, 2013)."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from rl_agents.algorithms.optimistic.base import OptimisticAgent
from rl_agents.core.search import Between
from rl_agents.training.steps import Step

PRIOR_PIECES, NEGLIGIBLE = 12, 1e-4  # stick-breaking ends at so many pieces, or with so small a share left


class PSRL(OptimisticAgent):
    """Draws one model from its posterior for each episode, and acts as if that were the true one.

    The prior of a pair's next state is Dirichlet with 1 / S for each state. That of its reward is normal-gamma, with
    the largest reward as its mean, the rewards' range as its deviation, and the weight of one observation.
    """

    class Config(OptimisticAgent.Config):
        prior_spread: Annotated[float, Between(0.01, 1.0, log=True)] = Field(
            1.0, gt=0, description="Scales the prior's deviation of the rewards. Less explores less."
        )

    def init(self) -> None:
        super().init()
        self.squares, self.drawn_rewards = np.zeros((2, self.q.size))
        room = len(self.model.edges) + self.q.size * min(PRIOR_PIECES, len(self.q))
        self.offsets, self.next_states = np.zeros(self.q.size + 1, np.uint32), np.zeros(room, np.uint32)
        self.probabilities, self.slots = np.zeros(room), np.zeros(len(self.q), np.uint32)

    def observe(self, pair: int, step: Step) -> None:
        self.squares[pair] += step.reward**2

    def before_episode(self, time: int) -> None:
        for pair in range(len(self.squares)):
            self.drawn_rewards[pair] = self.drawn_reward(pair)
            self.draw_transitions(pair)
        self.is_stale[0] = True

    def backup(self, pair: int, left: int, time: int) -> float:
        """Q(s, a) = r + P V, in the model that was drawn."""
        ahead = 0.0
        for at in range(self.offsets[pair], self.offsets[pair + 1]):
            ahead += self.probabilities[at] * self.values[self.next_states[at]]
        return self.drawn_rewards[pair] + self.bounds.discount * ahead

    def drawn_reward(self, pair: int) -> float:
        """A precision from its gamma posterior, and then a mean from its normal one."""
        count, total = self.model.tries[pair] + 1, self.model.rewards[pair] + self.bounds.max_reward
        scatter = max(self.squares[pair] + self.bounds.max_reward**2 - total**2 / count, 0.0)
        rate = (self.prior_spread * self.bounds.reward_span) ** 2 + scatter / 2
        precision = self.rng.standard_gamma((count + 1) / 2) / rate
        return total / count + self.rng.standard_normal() / math.sqrt(count * precision)

    def draw_transitions(self, pair: int) -> None:
        """A Dirichlet draw is a gamma draw for each count, over their sum.

        The prior's S counts are drawn as one. That is then broken like a stick, and each piece goes to a random state,
        which gives the same distribution in a time that does not grow with S.
        """
        self.offsets[pair + 1] = self.offsets[pair]
        total, endings, at = 0.0, self.model.tries[pair], self.model.first_out[pair]
        while at:
            edge = self.model.edges[at]
            total += self.add_transition(pair, edge["next_state"], self.rng.standard_gamma(edge["count"]))
            endings, at = endings - edge["count"], edge["next_out"]
        stick = self.rng.standard_exponential()
        total += stick + (self.rng.standard_gamma(endings) if endings else 0.0)
        for piece in range(1, PRIOR_PIECES + 1):
            share = 1.0 if piece == PRIOR_PIECES or stick < NEGLIGIBLE * total else self.rng.random()
            stick -= self.add_transition(pair, int(self.rng.random() * len(self.values)), share * stick)
            if share == 1:
                break
        for at in range(self.offsets[pair], self.offsets[pair + 1]):
            self.probabilities[at] /= total

    def add_transition(self, pair: int, state: int, weight: float) -> float:
        at = self.slots[state]
        if not (self.offsets[pair] <= at < self.offsets[pair + 1] and self.next_states[at] == state):
            at = self.slots[state] = self.offsets[pair + 1]
            self.next_states[at], self.probabilities[at] = state, 0.0
            self.offsets[pair + 1] += 1
        self.probabilities[at] += weight
        return weight
