"""Semi-gradient Q-learning with Q(s, a) = features(s) . weights[:, a] (Sutton and Barto, sections 9.4 and 9.5)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import Field

from rl_agents.algorithms.configs import ExplorationConfig, StepSizeConfig
from rl_agents.algorithms.linear.features import feature_map
from rl_agents.core.action_selection import best_value, choose
from rl_agents.core.features import TileCoder
from rl_agents.training.agent import Agent
from rl_agents.training.encoding.features import FeatureEncoder, Features
from rl_agents.training.limits import check_table_size
from rl_agents.training.steps import Diverged, Transition, td_target
from rl_envs.model.checks import MAX_REWARD
from rl_envs.utils.spaces import as_batch


class LinearQLearning(Agent):
    """Steps are divided by the features' squared length: `learning_rate` is the share of the error that one removes."""

    class Config(StepSizeConfig, ExplorationConfig):
        features: TileCoder | Callable[[Any], Any] | None = Field(
            None,
            frozen=True,
            description="A `TileCoder`, or a function from an observation to a vector. By default a bounded `Box` is "
            "tiled, and a finite space is one-hot, which gives `QLearning`'s table.",
        )

    is_off_policy = True

    def init(self) -> None:
        check_table_size("the weights", self._n_features * self.n_actions)
        self.weights = np.zeros((self._n_features, self.n_actions))
        self.visits = np.zeros(self.weights.shape, np.int64)

    def act(self, state: Features, time: int) -> int:
        epsilon, temperature = self.schedules.epsilon, self.schedules.temperature
        visits = 1 + (int(self.mean_visits(state)) if epsilon.counts_visits() or temperature.counts_visits() else 0)
        explore, draw = self.rng.random(), self.rng.random()
        return choose(self.values(state), 0, epsilon.at(time, visits), temperature.at(time, visits), explore, draw)

    def update(self, step: Transition) -> None:
        """w[:, a] += alpha [r + gamma max_a' Q(s', a') - Q(s, a)] x(s) / |x(s)|^2"""
        (indices, features, _), action = step.state, step.action
        target = td_target(step.reward, step.terminated, self.gamma, best_value(self.values(step.next_state), 0))
        error, squared_length = target - self.value(step.state, action), 0.0
        if not abs(error) < MAX_REWARD:
            raise Diverged
        for feature in features:
            squared_length += feature * feature
        for at in range(len(indices)):
            if features[at] != 0:
                self.visits[indices[at], action] += 1
                alpha = self.schedules.learning_rate.at(step.time, self.visits[indices[at], action])
                self.weights[indices[at], action] += alpha * error * features[at] / squared_length

    def value(self, state: Features, action: int) -> float:
        total = 0.0
        for at in range(len(state.indices)):
            total += state.values[at] * self.weights[state.indices[at], action]
        return total

    def values(self, state: Features) -> np.ndarray:
        """Q in one state, as a table of one row."""
        row = np.empty((1, self.n_actions))
        for action in range(self.n_actions):
            row[0, action] = self.value(state, action) if state.available[action] else -np.inf
        return row

    def mean_visits(self, state: Features) -> float:
        """Over the state's features that are not 0."""
        total = count = 0
        for at in range(len(state.indices)):
            if state.values[at] != 0:
                total, count = total + self.visits[state.indices[at]].sum(), count + 1
        return total / max(count, 1)

    def action_values(self, observations: Any) -> np.ndarray:
        """(n, A) Q-values for a batch of observations.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
        """
        slots = self.observation_encoder.slots_for_batch(as_batch(self.observation_space, observations)[0])
        return np.einsum("nk,nka->na", slots.values, self.weights[slots.indices])

    def _make_encoder(self, saved: dict[str, Any] | None) -> FeatureEncoder:
        self._n_features, make_slots = feature_map(self.features, self.observation_space)
        return FeatureEncoder(self, make_slots, saved)

    def _state_visits(self, batch: Any) -> np.ndarray:
        return np.array([self.mean_visits(state) for state in self.observation_encoder.states(batch)])
