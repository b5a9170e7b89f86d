"""Stable-Baselines3's models and policies, read in batches and without disturbing their training."""

import copy
import math
import sys
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.adapters.agents import PredictPolicy
from rl_agents.adapters.greedy import inference
from rl_agents.adapters.policy import Setting, stacked
from rl_agents.core.sb3_internals import last_observations
from rl_envs.env.layers import STOCK_PACKAGES, has_stock_methods
from rl_envs.state import Snapshot, global_generators, shared_generators
from rl_envs.utils.spaces import batch_of, batch_size, is_inside

LOST_NORMALISER = (
    "this model was trained on observations from VecNormalize, which its file does not hold; load it with "
    "env=VecNormalize.load(...). To score it on the raw observations all the same, pass model.policy"
)


class SB3Policy(PredictPolicy):
    def __init__(self, agent: Any, setting: Setting) -> None:
        super().__init__(agent, setting)
        self._policy = agent if hasattr(agent, "obs_to_tensor") else agent.policy
        is_stock = has_stock_methods(agent, "predict") and has_stock_methods(self._policy, "predict", "_predict")
        self.takes_batches = self.is_pure = False
        if is_stock:
            self._probe()

    def predict(self, observation: Any, masks: Any, memory: Any, starts: Any, deterministic: bool) -> tuple[Any, Any]:
        with inference(self._policy):
            return super().predict(observation, masks, memory, starts, deterministic)

    def probabilities(self, observations: Any, masks: np.ndarray | None) -> Any:
        seen = self.normalised(observations)
        actions, memory = self.predict(seen, masks, None, None, True)
        count, shape = batch_size(seen), self.setting.action_space.shape
        if memory is not None or np.size(actions) != count * math.prod(shape):
            return None
        if not self.setting.deterministic and hasattr(self._policy, "get_distribution"):
            with inference(self._policy):
                tensor, _ = self._policy.obs_to_tensor(seen)
                joined = _component_probabilities(self._policy.get_distribution(tensor, **self._mask_option(masks)))
            probabilities = self.setting.actions.product(joined)
            return probabilities / probabilities.sum(axis=1, keepdims=True)
        epsilon = 0.0 if self.setting.deterministic else getattr(self.agent, "exploration_rate", 0.0)
        numbers = self.setting.actions.numbers_of(np.reshape(actions, (count, *shape)), count)
        return (1 - epsilon) * (numbers[:, None] == np.arange(self.n_actions)) + epsilon / self.n_actions

    def q_values(self, observations: Any) -> np.ndarray | None:
        """Of DQN or QR-DQN."""
        with inference(self._policy):
            tensor, _ = self._policy.obs_to_tensor(self.normalised(observations))
            if hasattr(self._policy, "q_net"):
                return self._policy.q_net(tensor).double().cpu().numpy()
            if hasattr(self._policy, "quantile_net"):
                return self._policy.quantile_net(tensor).mean(dim=1).double().cpu().numpy()
        return None

    def state_values(self, observations: Any) -> np.ndarray | None:
        """Of PPO and its relatives. A recurrent critic would need a history."""
        if not hasattr(self._policy, "predict_values") or hasattr(self._policy, "lstm_actor"):
            return None
        with inference(self._policy):
            tensor, _ = self._policy.obs_to_tensor(self.normalised(observations))
            return self._policy.predict_values(tensor).double().cpu().numpy().ravel()

    def act(
        self,
        observations: Sequence[Any],
        masks: Sequence[Any],
        memories: list[Any],
        rng: np.random.Generator,
        is_first: bool,
    ) -> Any:
        if not self.takes_batches or (self.is_pure and self.is_discrete):
            return super().act(observations, masks, memories, rng, is_first)
        batch = self.normalised(batch_of(self.setting.observation_space, observations))
        memory = None if memories[0] is None else tuple(np.stack(part, axis=1) for part in zip(*memories, strict=True))
        starts = np.full(len(observations), is_first)
        actions, memory = self.predict(batch, stacked(masks), memory, starts, self.setting.deterministic)
        if memory is not None:
            memories[:] = [tuple(part[:, at] for part in memory) for at in range(len(observations))]
        return list(actions)

    def check_observations(self, seen: Any) -> None:
        """Refuse a model that has lost its `VecNormalize`. The last observations that it stores can reveal that."""
        model, space = self.agent, self.setting.observation_space
        last, original = last_observations(model)
        if self.normaliser is not None or last is None or original is None:
            return
        was_wrapped = hasattr(model, "rollout_buffer")  # on-policy models set `original` only under VecNormalize
        for key, part in space.items() if isinstance(space, gym.spaces.Dict) else [(..., space)]:
            if isinstance(part, gym.spaces.Box) and last[key].shape[1:] == part.shape:
                if is_inside(original[key], part) and not is_inside(last[key], part):
                    raise ValueError(LOST_NORMALISER)
                is_float = last[key].dtype.kind == "f"
                if was_wrapped and is_float and not _could_be_raw(last[key], original[key], seen()[key]):
                    raise ValueError(LOST_NORMALISER)

    def _probe(self) -> None:
        """See from one call whether it has a memory, draws at random, or changes itself."""
        space = copy.deepcopy(self.setting.observation_space)
        space.seed(0)
        packages = {type(each).__module__.partition(".")[0] for each in self._policy.modules()}
        roots = [] if packages <= {"torch", *STOCK_PACKAGES} else [self._policy, shared_generators()]
        with (
            global_generators(),
            Snapshot(roots, lambda value, place: isinstance(value, gym.Env)).restoring() as snapshot,
        ):
            _, memory = self.predict(self.normalised(batch_of(space, [space.sample()] * 2)), None, None, None, True)
            changes = [each for each in snapshot.changes() if not each.place.name.startswith("action_dist")]
            self.takes_batches = not changes and not snapshot.stopped
        self.is_pure = self.takes_batches and memory is None


def _component_probabilities(distribution: Any) -> np.ndarray:
    """For each of a batch, the probability of each value of each component. SB3 draws the components independently."""
    parts = getattr(distribution, "distributions", None) or distribution.distribution  # sb3-contrib's name, and SB3's
    joined = np.hstack([each.probs.double().cpu().numpy() for each in (parts if isinstance(parts, list) else [parts])])
    if isinstance(parts, sys.modules["torch"].distributions.Bernoulli):  # it has only the probabilities of a 1
        return np.stack([1 - joined, joined], axis=2).reshape(len(joined), -1)
    return joined


def _could_be_raw(last: np.ndarray, original: np.ndarray, raw: np.ndarray) -> bool:
    """Whether `last` is likelier to be raw observations than standardised ones, by a Cauchy likelihood for each."""
    last, raw = last.reshape(len(last), -1), np.concatenate([original, raw]).reshape(-1, last[0].size).astype(float)
    if all((raw == each).all(axis=1).any() for each in last):
        return True
    if all(len(np.unique(column)) <= len(raw) / 10 for column in raw.T):  # few values, and these are not among them
        return all(np.isin(each, column).all() for each, column in zip(last.T, raw.T, strict=True))
    scale = np.maximum(raw.std(axis=0), 1e-9)
    as_raw = np.log(scale) + np.log1p(((last - raw.mean(axis=0)) / scale) ** 2)
    return bool(as_raw.sum() <= np.log1p(last**2).sum())
