"""The floor of a comparison."""

from typing import Any

import numpy as np

from rl_agents.planning.policies import uniform_policy
from rl_agents.training.agent import Agent
from rl_agents.training.encodings import FeatureRows, Features


class RandomAgent(Agent):
    """Picks among the available actions with equal chance, also when asked to be deterministic."""

    def act(self, state: Features, time: int) -> int:
        available = np.flatnonzero(state.available)
        return int(available[int(self.rng.random() * len(available))])

    def _masked_probabilities(self, observations: Any, deterministic: bool, masks: np.ndarray) -> np.ndarray:
        return uniform_policy(masks & self._masks.of(observations))

    def _encoding(self, slots: int) -> FeatureRows:
        return FeatureRows(slots, self.n_actions, 0)
