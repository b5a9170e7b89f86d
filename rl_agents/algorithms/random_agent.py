"""The floor of a comparison."""

from functools import partial
from typing import Any

import numpy as np

from rl_agents.planning.policies import uniform_policy
from rl_agents.training.agent import Agent
from rl_agents.training.encoding.features import FeatureEncoder, Features, FeatureSlots


class RandomAgent(Agent):
    """Picks among the available actions with equal probability, also when asked to be deterministic."""

    def act(self, state: Features, time: int) -> int:
        available = np.flatnonzero(state.available)
        return int(available[int(self.rng.random() * len(available))])

    def _masked_probabilities(self, batch: Any, deterministic: bool, masks: np.ndarray) -> np.ndarray:
        return uniform_policy(masks & self.observation_encoder.masks(batch))

    def _make_encoder(self, saved: dict[str, Any] | None) -> FeatureEncoder:
        return FeatureEncoder(self, partial(FeatureSlots, width=0), saved)  # it needs only the masks
