"""What the agents with a network share: SB3's `policy_kwargs`, and observations as codes."""

import functools
import itertools
import math
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, Self

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pydantic import AfterValidator, BeforeValidator, Field

from rl_agents.algorithms.deep import sb3_models
from rl_agents.core.config import Count, Number, Settings, Share
from rl_agents.core.schedules import RobbinsMonro, Schedule
from rl_agents.core.search import Between, OneOf, Parts
from rl_agents.nn.networks import Adam, Distinct, Network
from rl_agents.training.agent import Agent
from rl_agents.training.algorithm import NEVER, AgentConfig, check_table_size
from rl_agents.training.encodings import FeatureRows
from rl_agents.training.observers import Stop
from rl_agents.training.spaces import Spaces
from rl_envs.utils.spaces import as_batch, leaves

MAX_ENVS = 1_024
ASSIGNED_INSTEAD = {"lr_schedule": "learning_rate"} | dict.fromkeys(
    ("epsilon", "exploration_rate", "exploration_schedule"), "exploration_initial_eps and exploration_final_eps"
)
MAX_ONE_HOT = 2**24  # float32 holds whole numbers up to here


def _only(default: Any) -> AfterValidator:
    def check(value: Any) -> Any:
        if value != default and not (default is None and value == {}):
            raise ValueError(f"only {default!r} is implemented, not {value!r}. SB3's own class has the rest")
        return default

    return AfterValidator(check)


def _by_time(schedule: Any) -> Any:
    if isinstance(schedule, RobbinsMonro):
        raise ValueError("a network counts no visits, so use a number, Linear or Halving")
    return schedule


def unimplemented(default: Any) -> Any:
    """The type of a setting of SB3's that has to keep its default."""
    return Annotated[
        Any, _only(default), Field(default, exclude=True, description=f"Taken from SB3, but only as {default!r}.")
    ]


TimeSchedule = Annotated[Schedule, AfterValidator(_by_time)]
LearningRate = Annotated[TimeSchedule, Parts(kind="Linear", start=Between(1e-4, 2e-2, log=True), end=0.0)]
LAYERS = Parts(net_arch=OneOf([64], [64, 64]))
Positive = Annotated[float, Field(gt=0)]
Layers = Annotated[list[Count], Field(max_length=100)]
ByName = BeforeValidator(lambda given: getattr(given, "__name__", given))  # so that torch's classes will do


class AdamSettings(Settings):
    eps: Annotated[Number, Field(gt=0)] = 1e-8
    betas: tuple[Annotated[Share, Field(lt=1)], Annotated[Share, Field(lt=1)]] = (0.9, 0.999)


class PolicySettings(Settings):
    """SB3's `policy_kwargs`."""

    optimizer_class: Annotated[Literal["Adam"], ByName] = "Adam"
    normalize_images: bool = True  # there are none
    features_extractor_class: Annotated[Literal["FlattenExtractor", "CombinedExtractor"], ByName] = "FlattenExtractor"


class NetworkConfig(AgentConfig):
    policy: Literal["MlpPolicy", "MultiInputPolicy"] = Field(
        "MlpPolicy",
        exclude=True,
        description="The kind of network, by SB3's name. It may also be given first, before the env.",
    )
    n_envs: Count | None = Field(
        None,
        le=MAX_ENVS,
        exclude=True,
        frozen=True,
        description="How many envs to step side by side, if the env is given as an id.",
    )
    device: Annotated[Literal["auto", "cpu"], BeforeValidator(str)] = Field("auto", exclude=True)
    stats_window_size: unimplemented(100)  # type: ignore[valid-type]


class NetworkAgent(Agent):
    """Like SB3's algorithms, it knows no action masks, and `learn` goes on to the end of a rollout."""

    sb3_name: ClassVar[str]
    acts_ahead, _ignored = False, ()

    def __init__(self, env_or_policy: Any = None, /, env: Any = None, **settings: Any) -> None:
        if env is not None and env_or_policy is not None:
            settings["policy"] = env_or_policy
        env, count = env_or_policy if env is None else env, settings.get("n_envs")
        if isinstance(env, str) and isinstance(count, int) and 1 < count <= MAX_ENVS:
            env = vector_of([functools.partial(gym.make, env)] * count)
        super().__init__(env, **settings)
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

    def steps_to_train(self, at_least: int) -> int:
        """How many steps end at the end of a rollout."""
        raise NotImplementedError

    def new_network(self, hidden: list[int], outputs: int, distinct: Distinct) -> Network:
        sizes = [self._codes.n_inputs, *hidden, outputs]
        check_table_size("the network", sum(map(math.prod, itertools.pairwise(sizes))))
        check_table_size("the activations of a minibatch", len(distinct.codes) * sum(sizes[1:]))
        return Network(sizes, self.policy_kwargs.activation_fn == "Tanh", self._codes.columns, len(distinct.codes))

    def new_distinct(self, batch_size: int, spare: int) -> Distinct:
        """Where observations cannot repeat, spare rows would be of no use."""
        possible = self._codes.possible
        return Distinct(len(self._codes.columns), batch_size + (spare if possible < np.inf else 64), possible)

    def new_adam(self, network: Network) -> Adam:
        settings = self.policy_kwargs.optimizer_kwargs
        return Adam(network, settings.eps, settings.betas)

    def outputs(self, network: Network, observations: Any) -> np.ndarray:
        codes = self._codes.of(as_batch(self.observation_space, observations)[0])
        chunks = [network.outputs_for(codes[at : at + 4_096]) for at in range(0, max(len(codes), 1), 4_096)]
        return np.concatenate(chunks).astype(float)

    def _look_at(self, spaces: Spaces) -> None:
        self._codes = _Codes(self.observation_space)

    def _encoding(self, slots: int) -> FeatureRows:
        seen = FeatureRows(slots, self.n_actions, len(self._codes.columns), self._codes.of_one)
        if self._codes.is_vector:
            seen.vectors = seen.values
        return seen

    def _perceive(self, seen: Any, slot: int, observation: Any, mask: Any) -> None:
        seen.put(slot, observation)

    def _meet_model(self, mdp: Any) -> None:
        """It has no use for the masks."""

    def _planned(self, end: Stop) -> Stop:
        left = end.steps - self.num_timesteps
        return (
            end
            if left == 0 or end.steps == NEVER
            else end._replace(steps=self.num_timesteps + self.steps_to_train(left))
        )

    def _check_changes(self, names: Iterable[str]) -> None:
        for name in names:
            if getattr(self.Config.model_fields.get(name), "frozen", False):
                raise ValueError(
                    f"load cannot change {name}, which shapes what the agent stores. "
                    f"To keep just the weights, use {type(self).__name__}.from_sb3(agent.to_sb3(), {name}=...)"
                )

    def _compiling_notice(self) -> str:
        return f"Compiling {type(self).__name__} for this kind of env takes about 10 seconds."

    def _env_seed(self) -> int | None:
        """A vector env counts up from its seed, so neighbouring seeds would share envs."""
        return None if self.seed is None else int(self.rng.integers(2**31))

    def _check_finite(self) -> None:
        if not all(np.isfinite(each.parameters).all() for each in vars(self).values() if isinstance(each, Network)):
            raise self._diverged()


def vector_of(makers: list[Any]) -> Any:
    """Like SB3's vector envs, it starts a new episode within the step."""
    return gym.vector.SyncVectorEnv(makers, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)


class _Codes:
    """How a space's observations are written as codes, and which inputs those stand for. The order is SB3's."""

    def __init__(self, space: Any) -> None:
        starts, counts = list[int](), list[int]()  # a count of 0 for a plain number
        for leaf, _ in leaves(space, space):
            if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
                starts += np.ravel(leaf.start).tolist()
                counts += np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).tolist()
            elif isinstance(leaf, spaces.Box | spaces.MultiBinary) and not (
                len(leaf.shape) == 3 and leaf.dtype == np.uint8
            ):
                starts, counts = starts + [0] * math.prod(leaf.shape), counts + [0] * math.prod(leaf.shape)
            else:
                raise ValueError(
                    f"a multilayer perceptron takes numbers and flat arrays, not {leaf}. For images, use SB3"
                )
        if max(counts) > MAX_ONE_HOT:
            raise ValueError(f"a Discrete part may have up to {MAX_ONE_HOT:,} values, not {max(counts):,}")
        self._space, self._starts, self._counts = space, np.array(starts), np.array(counts)
        widths = np.maximum(self._counts, 1)
        self.columns = np.column_stack([np.cumsum(widths) - widths, self._counts > 0])
        self.n_inputs, self.possible = int(widths.sum()), math.prod(counts) or np.inf
        self.is_vector = isinstance(space, spaces.Box) and len(space.shape) == 1

    def of(self, batch: Any) -> np.ndarray:
        parts = [np.reshape(part, (len(part), math.prod(leaf.shape))) for leaf, part in leaves(self._space, batch)]
        codes = (parts[0] if len(parts) == 1 else np.hstack(parts)) - self._starts
        is_valid = np.where(self._counts, (codes >= 0) & (codes < self._counts) & (codes % 1 == 0), abs(codes) < 3e38)
        if not is_valid.all():
            raise ValueError(
                f"the observation {(codes + self._starts)[is_valid.all(axis=1).argmin()]} is not in {self._space}"
            )
        return codes

    def of_one(self, observation: Any) -> Any:
        if (
            type(self._space) is spaces.Discrete
            and 0 <= (code := int(observation) - int(self._starts[0])) < self.possible
        ):
            return code
        if (
            self.is_vector
            and np.shape(observation) == self._space.shape
            and math.isfinite(np.dot(observation, observation))
        ):
            return observation
        return self.of(as_batch(self._space, observation)[0])[0]
