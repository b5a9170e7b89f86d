"""Agents with a `predict` method: ours, and anybody's."""

import re
from typing import Any

import numpy as np

from rl_agents.adapters.policy import Policy, Setting, WrongAnswer, detached
from rl_envs import MDP
from rl_envs.model.observations import StateNumbers
from rl_envs.utils.spaces import batch_of, unbatch


class PredictPolicy(Policy):
    """Any agent with `predict`. It is passed SB3's keywords, less those for which it has raised a `TypeError`."""

    reads_info = False

    def __init__(self, agent: Any, setting: Setting) -> None:
        super().__init__(agent, setting)
        own = agent.get_vec_normalize_env() if hasattr(agent, "get_vec_normalize_env") else None
        self.normaliser = setting.normaliser or own
        self._refused: set[str] = set()

    def answer(self, observation: Any, mask: Any, memory: Any, is_first: bool) -> tuple[Any, Any]:
        if self.normaliser is not None:
            observation = unbatch(self.normalised(batch_of(self.setting.observation_space, [observation])))[0]
        return self.predict(observation, mask, memory, np.array([is_first]), self.setting.deterministic)

    def predict(self, observation: Any, masks: Any, memory: Any, starts: Any, deterministic: bool) -> tuple[Any, Any]:
        offered = {"deterministic": deterministic, "state": memory, "episode_start": starts}
        offered |= self._mask_option(masks)
        while True:  # each round drops a keyword
            given = {name: value for name, value in offered.items() if name not in self._refused}
            try:
                answer = self.agent.predict(observation, **given)
                break
            except TypeError as error:
                found = re.search(
                    r"(?:unexpected keyword argument|multiple values for (?:keyword )?argument) '(\w+)'", str(error)
                )
                if found is None or found[1] not in given:
                    raise
                self._refused.add(found[1])
        if not isinstance(answer, tuple | list) or not answer:
            raise WrongAnswer(f"predict must return (action, None), as in SB3, not {answer!r}")
        return answer[0], answer[1] if len(answer) > 1 and "state" not in self._refused else None

    def _mask_option(self, masks: Any) -> dict[str, Any]:
        """The masks as the env's `action_masks()` gives them, if the agent takes any."""
        if masks is None or "action_masks" in self._refused:
            return {}
        return {"action_masks": self.setting.actions.joined_mask(masks) if self.is_discrete else masks}

    def normalised(self, observations: Any) -> Any:
        """A batch as the agent's `VecNormalize` would show it."""
        return observations if self.normaliser is None else self.normaliser.normalize_obs(observations)

    def probabilities(self, observations: Any, masks: np.ndarray | None) -> Any:
        if not hasattr(self.agent, "action_probabilities"):
            return None
        return self.agent.action_probabilities(self.normalised(observations), deterministic=self.setting.deterministic)

    def q_values(self, observations: Any) -> np.ndarray | None:
        return self.agent.action_values(self.normalised(observations)) if hasattr(self.agent, "action_values") else None

    def state_values(self, observations: Any) -> np.ndarray | None:
        has_critic = hasattr(self.agent, "state_values")
        return np.ravel(detached(self.agent.state_values(self.normalised(observations)))) if has_critic else None

    def q_table_for(self, mdp: MDP) -> np.ndarray | None:
        q = None if hasattr(self.agent, "action_values") else getattr(self.agent, "q", None)
        is_table = isinstance(q, np.ndarray) and q.shape == mdp.action_mask.shape
        return q if is_table and isinstance(mdp.observations, StateNumbers) else None


class OwnAgentPolicy(PredictPolicy):
    """One of our agents. Its `action_probabilities` are those of its `predict`, masks included, so they suffice."""

    is_pure = is_ours = takes_batches = True

    def answer(self, observation: Any, mask: Any, memory: Any, is_first: bool) -> tuple[Any, Any]:
        return Policy.answer(self, observation, mask, memory, is_first)
