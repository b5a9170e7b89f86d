"""Semi-gradient Q-learning with Q(s, a) = features(s) . weights[:, a]."""

import copy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl_agents.learning.agent import NEEDS_CODE, check_table_size
from rl_agents.learning.behaviour import choose
from rl_agents.learning.features import TileCoder
from rl_agents.learning.lanes import Move
from rl_agents.learning.python_driver import Episode
from rl_agents.learning.q_agent import QAgent
from rl_agents.learning.schedules import BY_VISITS, value_at
from rl_agents.learning.settings import from_data
from rl_agents.learning.spaces import Numbering
from rl_envs.model.checks import MAX_REWARD
from rl_envs.model.spaces import unbatch


class Features(NamedTuple):
    """A state's features that are not 0, and its available actions."""

    indices: np.ndarray
    values: np.ndarray
    mask: Any


class LinearQLearning(QAgent):
    """`features` is a `TileCoder`, or a function from an observation to a vector.

    By default a bounded `Box` is tiled, and a finite space is one-hot, which gives `QLearning`'s table.
    A step is divided by the features' squared length, so `learning_rate` is the share of the error that it removes.
    """

    def __init__(self, *args: Any, features: Any = None, **options: Any) -> None:
        super().__init__(*args, **options)
        self.features, space = from_data(features), self.observation_space
        if self.features is None and isinstance(space, gym.spaces.Box):
            try:
                self.features = TileCoder(space.low.tolist(), space.high.tolist())
            except ValueError as error:
                raise ValueError(f"pass features=TileCoder(low, high), since {error}") from None
        if self.features is None:
            self._numbering = Numbering(space)
            size = self._numbering.size
        elif isinstance(self.features, TileCoder):
            if space.shape != (len(self.features.low),):
                raise ValueError(f"the tile coder has {len(self.features.low)} dimensions, but the space is {space}")
            size, self._ones = self.features.size, np.ones(self.features.tilings)
        else:
            size = np.size(self.features(_example(space)))
        check_table_size("the weights", size * self.n_actions)
        self.weights = np.zeros((size, self.n_actions))
        self.visits = np.zeros(self.weights.shape, np.int64)

    def action_values(self, observations: Any) -> np.ndarray:
        if isinstance(self.features, TileCoder):
            return self.weights[self.features.active(observations)].sum(axis=1)
        return np.concatenate([self._values(self._perceive(each, None)) for each in unbatch(observations)])

    def _state_visits(self, observations: Any) -> np.ndarray:
        return np.array([self._visits_to(self._perceive(each, None)) for each in unbatch(observations)])

    def _visits_to(self, state: Features) -> float:
        return self.visits[state.indices].sum() / max(len(state.indices), 1)

    def _perceive(self, observation: Any, mask: Any) -> Features:
        self._masks.note(observation, mask)
        if self.features is None:
            return Features(np.array([self._numbering.one(observation)]), np.ones(1), mask)
        if isinstance(self.features, TileCoder):
            return Features(self.features.active(observation), self._ones, mask)
        vector = np.asarray(self.features(observation), dtype=float)
        if vector.shape != self.weights.shape[:1] or not np.isfinite(vector).all():
            raise ValueError(f"the features of {observation} must be {len(self.weights)} finite numbers")
        indices = np.flatnonzero(vector)
        return Features(indices, vector[indices], mask)

    def _values(self, state: Features) -> np.ndarray:
        """Q in one state, as a table of one row."""
        values = (state.values @ self.weights[state.indices])[None]
        return values if state.mask is None else np.where(state.mask, values, -np.inf)

    def _choose(self, state: Features) -> int:
        return self._act(state, self._values(state), self.num_timesteps)

    def _act(self, state: Features, values: np.ndarray, time: int) -> int:
        curves = self._curves.epsilon, self._curves.temperature
        count = 1 + int(self._visits_to(state)) if BY_VISITS in (curves[0].kind, curves[1].kind) else 1
        epsilon, temperature = value_at(curves[0], time, count), value_at(curves[1], time, count)
        return choose(values, 0, epsilon, temperature, self._rng.random(), self._rng.random())

    def _learn_from(self, env_index: int, episode: Episode, move: Move, next_state: Features) -> int:
        """w[:, a] += alpha [r + gamma max_a' Q(s', a') - Q(s, a)] x(s) / |x(s)|^2"""
        (indices, features, _), action = episode.state, episode.action
        ahead = self._values(next_state)
        next_action = self._act(next_state, ahead, self.num_timesteps + 1)
        target = move.reward + (0.0 if move.terminated else self.gamma * ahead.max())
        weights, visits = self.weights[:, action], self.visits[:, action]
        error = target - features @ weights[indices]
        if not abs(error) < MAX_REWARD:
            raise self._diverged()
        visits[indices] += 1
        alpha = value_at(self._curves.learning_rate, self.num_timesteps, visits[indices])
        weights[indices] += alpha * error * features / (features @ features)
        return next_action

    def _settings(self) -> dict[str, Any]:
        return {**super()._settings(), "features": NEEDS_CODE if callable(self.features) else self.features}

    def _arrays(self) -> dict[str, np.ndarray]:
        return {**super()._arrays(), "weights": self.weights, "visits": self.visits}


def _example(space: gym.Space[Any]) -> Any:
    """An element of the space, drawn without touching its generator."""
    private = copy.deepcopy(space)
    private.seed(0)
    return (
        np.clip(np.zeros(space.shape), space.low, space.high) if isinstance(space, gym.spaces.Box) else private.sample()
    )
