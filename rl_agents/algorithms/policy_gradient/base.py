"""The base class of the policy gradient agents: a softmax policy over a table of logits, and a critic."""

import contextlib
import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field, model_validator

from rl_agents.algorithms.configs import TableConfig
from rl_agents.algorithms.policy_gradient.gradient_error import GradientError, measure_gradient_error
from rl_agents.algorithms.tables import checked_table, has_diverged, initial_table, mask_table, table_columns
from rl_agents.core.action_selection import best_value, choose, greedy_probabilities
from rl_agents.core.schedules import Linear, RobbinsMonro, Schedule, ShareSchedule
from rl_agents.core.search import Between
from rl_agents.planning.gradients import softmax
from rl_agents.training.agent import Agent
from rl_agents.training.encoding.rows import RowEncoder
from rl_agents.training.steps import Transition
from rl_envs import NoExactModel
from rl_envs.env.layers import time_limit
from rl_envs.extraction import single_env

StepSize = Annotated[
    Schedule,
    Field(description="The step size of the policy's logits: a number or a schedule."),
    Between(1e-4, 1.0, log=True),
]
TOUCHED, UPDATES = range(2)  # the entries of `counts`
MIN_WEIGHT = 1e-3  # of a step, where there is no time limit
SQUARE_DECAY = 0.99  # of the running mean square, per update


class PolicyGradientAgent(Agent):
    """The policy is the softmax of `logits`, which are -inf for an unavailable action. `v` estimates its values.

    A subclass's `update` calls `add_gradient`, and then `ascend`.
    """

    class Config(TableConfig):
        learning_rate: StepSize = Linear(0.1, 0.0)
        initial_q: Any = Field(0.0, frozen=True, description="The logits at the start: a number, or an (S, A) array.")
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
        self.v, self.state_visits = np.zeros(len(self.logits)), np.zeros(len(self.logits), np.int64)
        self.gradient, self.probabilities = np.zeros(self.logits.shape), np.zeros(self.n_actions)
        # The rows of `gradient` that are not 0, so that a step takes no time for the others.
        self.touched_states, self.is_touched = (
            np.zeros(len(self.logits) + 1, np.int64),
            np.zeros(len(self.logits), bool),
        )
        self.counts, self.mean_square = np.zeros(2, np.int64), np.zeros(1)
        self.is_measuring, self.moments = False, np.zeros((2, 0, 0))

    def before_learning(self) -> None:
        has_limit = False
        with contextlib.suppress(NoExactModel):
            has_limit = self.env is None or time_limit(single_env(self.env)) is not None
        self.min_weight = 0.0 if has_limit or self.is_measuring else MIN_WEIGHT

    def next_weight(self, weight: float) -> float:
        """gamma^t, a step later. With no time limit it starts again once it has faded, or learning would end there."""
        weight *= self.gamma if self.discounts_steps else 1.0
        return 1.0 if weight < self.min_weight else weight

    def act(self, state: int, time: int) -> int:
        return choose(self.logits, state, 0.0, 1.0, 1.0, self.rng.random())

    def make_step(self, transition: Transition) -> Transition:
        self.visits[transition.state, transition.action] += 1
        return transition

    def add_gradient(self, state: int, action: int, weight: float) -> None:
        """gradient += weight x the gradient of log pi(action | state)"""
        if not self.is_touched[state]:
            self.touched_states[self.counts[TOUCHED]], self.is_touched[state] = state, True
            self.counts[TOUCHED] += 1
        highest, total = best_value(self.logits, state), 0.0
        for each in range(self.n_actions):
            self.probabilities[each] = math.exp(self.logits[state, each] - highest)
            total += self.probabilities[each]
        for each in range(self.n_actions):
            self.gradient[state, each] += weight * ((each == action) - self.probabilities[each] / total)

    def ascend(self, time: int, is_last: bool) -> None:
        """logits += alpha x gradient. While it is measured, an episode's gradient is only recorded."""
        if self.is_measuring and not is_last:
            return
        self.counts[UPDATES] += 1
        alpha, square = self.schedules.learning_rate.at(time, self.counts[UPDATES]), 0.0
        if self.normalise:
            for at in range(self.counts[TOUCHED]):
                for action in range(self.n_actions):
                    square += self.gradient[self.touched_states[at], action] ** 2
            self.mean_square[0] += max(1 - SQUARE_DECAY, 1 / self.counts[UPDATES]) * (square - self.mean_square[0])
            alpha /= math.sqrt(self.mean_square[0]) + 1e-300
        for at in range(self.counts[TOUCHED]):
            state = self.touched_states[at]
            for action in range(self.n_actions):
                change, self.gradient[state, action] = self.gradient[state, action], 0.0
                if self.is_measuring:
                    self.moments[0, state, action] += change
                    self.moments[1, state, action] += change**2
                elif change:
                    self.logits[state, action] += alpha * change
            self.is_touched[state] = False
        self.counts[TOUCHED] = 0

    def update_critic(self, state: int, target: float, time: int) -> None:
        """v(s) += beta (target - v(s))"""
        if not self.is_measuring:
            self.state_visits[state] += 1
            self.v[state] += self.schedules.critic_rate.at(time, self.state_visits[state]) * (target - self.v[state])

    def gradient_error(self, episodes: int = 10_000) -> GradientError:
        """Hold this agent's estimate of the gradient against the exact one, at its present policy and critic.

        Args:
            episodes: How many to play, on a copy of the agent and its env.
        """
        return measure_gradient_error(self, episodes)

    def state_values(self, observations: Any) -> np.ndarray:
        """The critic's estimates for a batch of observations.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """
        return self.v[self.rows(observations)]

    def rows(self, observations: Any) -> np.ndarray:
        """The row of `logits` and `v` for each of a batch of observations."""
        return self.observation_encoder.rows(observations)

    def create_state(self, n_envs: int) -> None:
        available = self.observation_encoder.available
        self.logits, self.visits = initial_table(self.initial_q, available), np.zeros(available.shape, np.int64)
        vars(self)["initial_q"] = 0.0 if np.ndim(self.initial_q) else float(self.initial_q)  # for rows that come later
        super().create_state(n_envs)

    def apply_masks(self, rows: Any, masks: np.ndarray) -> None:
        mask_table(self.logits, rows, masks, self.observation_encoder.available)

    def check_tables(self) -> None:
        vars(self)["logits"] = checked_table("logits", self.logits, self.visits, self.observation_encoder.available)

    def check_finite(self) -> None:
        if has_diverged(self.logits, self.visits, self.observation_encoder.available):
            raise self.divergence_error()

    def history_columns(self) -> dict[str, float]:
        return table_columns(self.visits)

    def _make_encoder(self, saved: dict[str, Any] | None) -> RowEncoder:
        return RowEncoder(self, self.discretiser, saved)

    def _has_greedy_policy(self) -> bool:
        return True

    def _masked_probabilities(self, batch: Any, deterministic: bool, masks: np.ndarray) -> np.ndarray:
        logits = np.where(masks, self.logits[self.rows(batch)], -np.inf)
        return greedy_probabilities(logits) if deterministic else softmax(logits)
