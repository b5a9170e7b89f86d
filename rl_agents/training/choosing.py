"""How an agent chooses actions outside of training."""

from typing import Any

import numpy as np

from rl_agents.core.action_selection import behaviour_probabilities, greedy_probabilities
from rl_agents.core.schedules import BY_VISITS
from rl_agents.jit.functions import is_ours
from rl_agents.planning.policies import draw_actions, redirected
from rl_agents.training.algorithm import Algorithm
from rl_envs.utils.spaces import as_batch, batch_size


class Choosing(Algorithm):
    """The part of `Agent` that answers `predict`, from its Q-values, its probabilities or its own `act`."""

    _predict_rng: np.random.Generator

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """(action, None) for one observation, or (actions, None) for a batch.

        An agent whose policy depends on the time returns the steps so far in place of None.

        Args:
            observation: What the env gave, or a batch of those.
            state: The second result of the last call. Only a policy that depends on the time uses it.
            episode_start: True, or a flag for each of a batch, where an episode has just begun, so that the time is 0.
            deterministic: Take the greedy action. If False, explore as in training.
            action_masks: (A,) or (n, A), true for the actions that may be chosen.
        """
        if deterministic and action_masks is None and (action := self._looked_up(observation)) is not None:
            return action, None
        batch, is_single = as_batch(self.observation_space, observation)
        masks = None if action_masks is None else np.reshape(action_masks, (-1, self.n_actions)) != 0
        times = None
        if (plan := self.timed_policy) is not None:
            times = np.zeros(batch_size(batch), int) + (0 if state is None else state)
            times *= True if episode_start is None else np.logical_not(episode_start)
            chances = np.eye(self.n_actions)[plan[times.clip(max=len(plan) - 1), self.rows(batch)]]
        elif self.predicts_by_acting(deterministic):
            chances = np.eye(self.n_actions)[self._acted(batch, masks)]
        elif masks is not None and type(self).action_probabilities is Choosing.action_probabilities:
            chances = self._masked_probabilities(batch, deterministic, masks)
        else:
            chances = self.action_probabilities(batch, deterministic)
        chances = chances if masks is None else redirected(chances, masks)
        actions = draw_actions(chances, self._predict_rng) + int(self.action_space.start)
        return actions[0] if is_single else actions, None if times is None else times + 1

    @property
    def timed_policy(self) -> np.ndarray | None:
        """(steps, S) actions, if what the agent does depends on the time. After those steps, the last row holds."""
        return None

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        """The (n, A) chances that `predict` draws from.

        Args:
            observations: A batch of n observations, stacked as a vector env would.
            deterministic: Take the greedy action. If False, explore as in training.
        """
        return self._masked_probabilities(observations, deterministic, self._masks.of(observations))

    def _masked_probabilities(self, observations: Any, deterministic: bool, masks: np.ndarray) -> np.ndarray:
        values = np.where(masks, self.action_values(observations), -np.inf)
        if not (values.max(axis=1) < np.inf).all():
            raise self._diverged()
        if deterministic:
            return greedy_probabilities(values)
        curves = self.curves.epsilon, self.curves.temperature
        by_visits = any(curve.kind == BY_VISITS for curve in curves)
        visits = 1 + (self._state_visits(observations) if by_visits else np.zeros(len(values)))
        return behaviour_probabilities(
            values, *(np.reshape(each.at(self.num_timesteps, visits), (-1, 1)) for each in curves)
        )

    def _looked_up(self, observation: Any) -> Any:
        """The greedy action, if it can be had without making a batch, which takes ten times as long; or None."""

    def _state_visits(self, observations: Any) -> np.ndarray:
        return np.zeros(batch_size(observations))

    def predicts_by_acting(self, deterministic: bool) -> bool:
        """Whether only a user's own `act` can say what the agent does."""
        acts_as_ours = is_ours(self.act) and is_ours(getattr(self, "exploration", Choosing))
        if acts_as_ours or not is_ours(self.action_probabilities):
            return False
        return not (deterministic and hasattr(self, "action_values"))

    def _acted(self, observations: Any, masks: np.ndarray | None) -> list[int]:
        training_rng, vars(self)["rng"] = self.rng, self._predict_rng
        try:
            with np.errstate(all="ignore"):
                return [self.act(state, self.num_timesteps) for state in self._states(observations, masks)]
        finally:
            vars(self)["rng"] = training_rng

    def _encoded(self, observations: Any) -> Any:
        batch = as_batch(self.observation_space, observations)[0]
        return self._encoding(batch_size(batch)).filled(batch)

    def _states(self, observations: Any, masks: np.ndarray | None) -> list[Any]:
        seen = self._encoded(observations)
        seen.available[:] = self._masks.of(observations) if masks is None else masks
        return [seen.at(slot) for slot in range(len(seen.available))]
