"""What the tabular policy gradient agents share: a softmax policy, a critic, and measuring their estimator."""

import contextlib
import copy
import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, model_validator

from rl_agents.algorithms.tabular.base import TabularAgent
from rl_agents.core.action_selection import best_value, choose, greedy_probabilities
from rl_agents.core.schedules import Linear, RobbinsMonro, Schedule, ShareSchedule
from rl_agents.core.search import Between
from rl_agents.planning.gradients import gradient_at, softmax
from rl_agents.training.configs import TableConfig
from rl_envs import NoExactModel, get_mdp
from rl_envs.env.layers import time_limit
from rl_envs.extraction.unwrapping import single_env
from rl_envs.utils.arguments import check_count

StepSize = Annotated[
    Schedule,
    Field(description="The step size of the policy's logits: a number or a schedule."),
    Between(1e-4, 1.0, log=True),
]
FADED = 1e-3
MEMORY = 0.99  # of the running mean square, per update


@dataclass(frozen=True, eq=False)
class GradientError:
    """One episode's estimate of the gradient, against the true one. The arrays are shaped like the logits."""

    true: np.ndarray
    mean: np.ndarray
    variances: np.ndarray
    episodes: int

    @property
    def bias(self) -> float:
        """The length of mean - true. Chance alone makes it about `noise`."""
        return float(np.linalg.norm(self.mean - self.true))

    @property
    def variance(self) -> float:
        """The expected squared length of one estimate's distance from their mean."""
        return float(self.variances.sum())

    @property
    def noise(self) -> float:
        return math.sqrt(self.variance / self.episodes)

    def __repr__(self) -> str:
        return (
            f"GradientError(bias={self.bias:.3g}, noise={self.noise:.3g}, variance={self.variance:.4g}; "
            f"the true gradient has length {np.linalg.norm(self.true):.4g})"
        )


class PolicyGradientAgent(TabularAgent):
    """The policy is the softmax of `logits`, and `v` estimates its values. A subclass calls `credit`, then `ascend`."""

    class Config(TableConfig):
        learning_rate: StepSize = Linear(0.1, 0.0)
        critic_rate: ShareSchedule = Field(
            RobbinsMonro(offset=30, power=0.7, start=0.2),
            description="The step size of the critic, the estimate `v` of each state's value.",
        )
        normalise: bool = Field(
            True,
            description="Divide each step by the usual length of the recent ones, so that the size of the rewards does "
            "not matter. If you give a learning_rate this is off by default, which is the book's rule.",
        )
        discounts_steps: bool = Field(True, description="Weight step t by gamma^t, as the true gradient does.")

        @model_validator(mode="before")
        @classmethod
        def _as_in_the_book(cls, data: Any) -> Any:
            return {"normalise": data.get("learning_rate") is None} | data

    acts_ahead = False

    def init(self) -> None:
        """`q` serves as the logits, since that keeps the masks."""
        self.v, self.state_visits = np.zeros(len(self.q)), np.zeros(len(self.q), np.int64)
        self.direction, self.chances = np.zeros(self.q.shape), np.zeros(self.n_actions)
        self.credited, self.is_credited = np.zeros(len(self.q) + 1, np.int64), np.zeros(len(self.q), bool)
        self.counts, self.mean_square = np.zeros(2, np.int64), np.zeros(1)  # credited states, and updates
        self.is_measuring, self.moments = False, np.zeros((2, 0, 0))

    def before_learning(self) -> None:
        has_limit = False
        with contextlib.suppress(NoExactModel):
            has_limit = self.env is None or time_limit(single_env(self.env)) is not None
        self.faded = 0.0 if has_limit or self.is_measuring else FADED

    def next_weight(self, weight: float) -> float:
        """gamma^t, a step later. With no time limit it starts again once it has faded, or learning would end there."""
        weight *= self.gamma if self.discounts_steps else 1.0
        return 1.0 if weight < self.faded else weight

    @property
    def logits(self) -> np.ndarray:
        """-inf for an unavailable action."""
        return self.q

    def act(self, state: int, time: int) -> int:
        return choose(self.q, state, 0.0, 1.0, 1.0, self.rng.random())

    def credit(self, state: int, action: int, weight: float) -> None:
        """direction += weight x the gradient of log pi(action | state)"""
        if not self.is_credited[state]:
            self.credited[self.counts[0]], self.is_credited[state] = state, True
            self.counts[0] += 1
        highest, total = best_value(self.q, state), 0.0
        for each in range(self.n_actions):
            self.chances[each] = math.exp(self.q[state, each] - highest)
            total += self.chances[each]
        for each in range(self.n_actions):
            self.direction[state, each] += weight * ((each == action) - self.chances[each] / total)

    def ascend(self, time: int, is_last: bool) -> None:
        """logits += alpha x direction. While it is measured, an episode's direction is only recorded."""
        if self.is_measuring and not is_last:
            return
        self.counts[1] += 1
        alpha, square = self.curves.learning_rate.at(time, self.counts[1]), 0.0
        if self.normalise:
            for at in range(self.counts[0]):
                for action in range(self.n_actions):
                    square += self.direction[self.credited[at], action] ** 2
            self.mean_square[0] += max(1 - MEMORY, 1 / self.counts[1]) * (square - self.mean_square[0])
            alpha /= math.sqrt(self.mean_square[0]) + 1e-300
        for at in range(self.counts[0]):
            state = self.credited[at]
            for action in range(self.n_actions):
                change, self.direction[state, action] = self.direction[state, action], 0.0
                if self.is_measuring:
                    self.moments[0, state, action] += change
                    self.moments[1, state, action] += change**2
                elif change:
                    self.q[state, action] += alpha * change
            self.is_credited[state] = False
        self.counts[0] = 0

    def criticise(self, state: int, target: float, time: int) -> None:
        """v(s) += beta (target - v(s))"""
        if not self.is_measuring:
            self.state_visits[state] += 1
            self.v[state] += self.curves.critic_rate.at(time, self.state_visits[state]) * (target - self.v[state])

    def gradient_error(self, episodes: int = 10_000) -> GradientError:
        """Hold this agent's estimate of the gradient against the exact one, at its present policy and critic.

        Args:
            episodes: How many to play, on a copy of the agent and its env.
        """
        if self.env is None or self.n_envs > 1 or self.discretiser is not None:
            raise ValueError("gradient_error needs one env with a finite model, and no discretiser")
        mdp, episodes = get_mdp(self.env), check_count("episodes", episodes, 2)
        if time_limit(single_env(self.env)) is None and not mdp.terminated.any():
            raise ValueError("gradient_error needs episodes that end; give the env a time limit")
        rows, twin = self._rows_of(mdp), copy.deepcopy(self)
        true = gradient_at(mdp, np.where(self.available, self.q, 0.0), rows, self.gamma).gradient
        twin.is_measuring, twin.moments = True, np.zeros((2, *self.q.shape))
        mean, square = twin.learn(episodes=episodes).moments / episodes
        return GradientError(true, mean, (square - mean**2) * episodes / (episodes - 1), episodes)

    def action_values(self, observations: Any) -> Any:
        """None: it learns no Q.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """

    def state_values(self, observations: Any) -> np.ndarray:
        """The critic's estimates for a batch of observations.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """
        return self.v[self.rows(observations)]

    def _masked_probabilities(self, observations: Any, deterministic: bool, masks: np.ndarray) -> np.ndarray:
        logits = np.where(masks, self.q[self.rows(observations)], -np.inf)
        return greedy_probabilities(logits) if deterministic else softmax(logits)

    def _true_values(self) -> tuple[Any, np.ndarray]:
        return (), np.empty(0)
