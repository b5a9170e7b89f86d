"""The base class of the agents with a network."""

import functools
import itertools
import math
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from rl_agents.algorithms.deep import sb3_models
from rl_agents.algorithms.deep.config import MAX_ENVS
from rl_agents.algorithms.deep.inputs import InputCodes
from rl_agents.nn.networks import Adam, DistinctInputs, Network
from rl_agents.training.agent import Agent
from rl_agents.training.encoding.features import FeatureEncoder
from rl_agents.training.limits import check_table_size
from rl_envs.utils.spaces import as_batch

ASSIGNED_INSTEAD = {"lr_schedule": "learning_rate"} | dict.fromkeys(
    ("epsilon", "exploration_rate", "exploration_schedule"), "exploration_initial_eps and exploration_final_eps"
)


class NetworkAgent(Agent):
    """Like SB3's algorithms, it knows no action masks, and `learn` goes on to the end of a rollout."""

    sb3_name: ClassVar[str]
    acts_ahead, _ignored_settings = False, ()
    compile_notice = "Compiling {} for this kind of env takes about 10 seconds."
    draws_env_seed = True  # a vector env counts up from its seed, so neighbouring seeds would share envs

    def __init__(self, env_or_policy: Any = None, /, env: Any = None, **settings: Any) -> None:
        if env is not None and env_or_policy is not None:
            settings["policy"] = env_or_policy
        env, count = env_or_policy if env is None else env, settings.get("n_envs")
        if isinstance(env, str) and isinstance(count, int) and 1 < count <= MAX_ENVS:
            env = vector_of([functools.partial(gym.make, env)] * count)
        super().__init__(env, **settings)
        if self.action_numbering.is_composite:  # SB3's DQN has none, and its PPO has an output for each component
            raise ValueError(f"{type(self).__name__} needs Discrete actions, not {self.action_space}")
        if count not in (None, self.n_envs):
            raise ValueError(f"n_envs={count} needs an env's id in the constructor, or a vector env of {count}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ASSIGNED_INSTEAD:
            raise AttributeError(f"{type(self).__name__} would not use {name}; assign {ASSIGNED_INSTEAD[name]}")
        super().__setattr__(name, value)

    def to_sb3(self) -> Any:
        """SB3's own model, with these settings, weights and Adam's averages. Its buffer is empty."""
        return sb3_models.to_sb3(self)

    @classmethod
    def from_sb3(cls, model: Any, env: Any = None, **changes: Any) -> Self:
        """The reverse of `to_sb3`.

        Args:
            model: SB3's DQN for `FastDQN`, or its PPO for `FastPPO`.
            env: An env to go on training on. By default the model's.
            **changes: Any of this class's settings, in place of the model's, such as `learning_rate=1e-3`.
        """
        return sb3_models.from_sb3(cls, model, env, changes)

    def new_network(self, hidden: list[int], outputs: int, distinct: DistinctInputs) -> Network:
        sizes = [self._codes.n_inputs, *hidden, outputs]
        check_table_size("the network", sum(map(math.prod, itertools.pairwise(sizes))))
        check_table_size("the activations of a minibatch", len(distinct.codes) * sum(sizes[1:]))
        return Network(sizes, self.policy_kwargs.activation_fn == "Tanh", self._codes.columns, len(distinct.codes))

    def new_inputs(self, batch_size: int, spare: int) -> DistinctInputs:
        """Where observations cannot repeat, spare rows would be of no use."""
        possible = self._codes.possible
        return DistinctInputs(len(self._codes.columns), batch_size + (spare if possible < np.inf else 64), possible)

    def new_adam(self, network: Network) -> Adam:
        settings = self.policy_kwargs.optimizer_kwargs
        return Adam(network, settings.eps, settings.betas)

    def outputs(self, network: Network, observations: Any) -> np.ndarray:
        codes = self._codes.of(as_batch(self.observation_space, observations)[0])
        chunks = [network.outputs_for(codes[at : at + 4_096]) for at in range(0, max(len(codes), 1), 4_096)]
        return np.concatenate(chunks).astype(float)

    def refresh_caches(self) -> None:
        for network in self._networks():
            network.clear_cache_if_edited()

    def check_finite(self) -> None:
        if not all(np.isfinite(each.parameters).all() for each in self._networks()):
            raise self.divergence_error()

    def _networks(self) -> list[Network]:
        return [each for each in vars(self).values() if type(each) is Network]

    def _make_encoder(self, saved: dict[str, Any] | None) -> FeatureEncoder:
        self._codes = InputCodes(self.observation_space)
        return FeatureEncoder(self, self._codes.new_slots, saved, ignores_masks=True)

    @classmethod
    def _check_changes_on_load(cls, names: Iterable[str]) -> None:
        for name in names:
            if getattr(cls.Config.model_fields.get(name), "frozen", False):
                raise ValueError(
                    f"load cannot change {name}, which shapes what the agent stores. "
                    f"To keep just the weights, use {cls.__name__}.from_sb3(agent.to_sb3(), {name}=...)"
                )


def vector_of(makers: list[Any]) -> Any:
    """Like SB3's vector envs, it starts a new episode within the step."""
    return gym.vector.SyncVectorEnv(makers, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)
