"""What every agent has: SB3's constructor, `predict`, `save` and `load`."""

import os
import sys
import warnings
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from rl_agents.learning.settings import to_data
from rl_agents.learning.spaces import as_batch
from rl_agents.planning.policies import draw_actions, redirected
from rl_envs.model.archive import read_archive, write_archive
from rl_envs.model.checks import check_count, check_name, check_number
from rl_envs.model.files import PathLike
from rl_envs.model.spaces import space_from_data, space_to_data

MAX_TABLE_ENTRIES = 100_000_000
# DQN's settings that mean nothing without a network. They are accepted so that its scripts run.
NETWORK_SETTINGS = (
    *("batch_size", "buffer_size", "gradient_steps", "learning_starts", "max_grad_norm", "n_steps", "policy_kwargs"),
    *("optimize_memory_usage", "replay_buffer_class", "replay_buffer_kwargs", "stats_window_size", "tau"),
    *("target_update_interval", "train_freq"),
)
SB3_LOAD_OPTIONS = {"print_system_info", "force_reset"}
NEEDS_CODE = "given as code"  # in a file, in place of a setting that is a function or an object


class Spaces(NamedTuple):
    """Stands in for the env of an agent that was loaded without one."""

    observation_space: Any
    action_space: Any


class Agent:
    """Made as `Agent(env, ...)` or, as in SB3, `Agent("MlpPolicy", env, ...)`. The env may be an id."""

    def __init__(
        self,
        env_or_policy: Any = None,
        /,
        env: Any = None,
        *,
        policy: str | None = None,
        gamma: float = 0.99,
        seed: int | None = None,
        verbose: int = 0,
        tensorboard_log: str | None = None,
        device: Any = None,
        **others: Any,
    ) -> None:
        for name in others:
            if name not in NETWORK_SETTINGS:
                check_name(f"{type(self).__name__} setting", name, self.setting_names())
        if others:
            warnings.warn(f"{type(self).__name__} has no network, and ignores {', '.join(others)}", stacklevel=2)
        if not isinstance(policy, str | None):
            raise ValueError(f"{type(self).__name__} learns its own policy; TD0 and MonteCarlo evaluate a given one")
        self.gamma = check_number("gamma", gamma, 0, 1)
        self.seed = None if seed is None else check_count("seed", seed, 0, 2**64)
        self.verbose, self.tensorboard_log = verbose, tensorboard_log
        self.num_timesteps = 0
        # Separate streams: calling `predict` must not change the training, and the env uses the seed itself.
        self._rng, self._predict_rng = np.random.default_rng(self.seed).spawn(2)
        env = _made(env_or_policy if env is None else env)
        self.observation_space, self.action_space = spaces_of(env)
        if not isinstance(self.action_space, gym.spaces.Discrete):
            raise ValueError(f"{type(self).__name__} needs Discrete actions, not {self.action_space}")
        self.n_actions, self._first_action = int(self.action_space.n), int(self.action_space.start)
        self.env: Any = None if isinstance(env, Spaces) else env
        self._vec_env: Any = None

    @classmethod
    def setting_names(cls) -> list[str]:
        """The keywords that the constructor takes."""
        codes = [each.__init__.__code__ for each in cls.__mro__[:-1] if "__init__" in vars(each)]  # type: ignore[misc]
        return [name for code in codes for name in code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]]

    def action_probabilities(self, observations: Any, deterministic: bool = False) -> np.ndarray:
        """The (n, A) distribution that `predict` draws from, for a batch of observations."""
        raise NotImplementedError

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """(action, None) for one observation, or (actions, None) for a batch. `deterministic` means greedy."""
        batch, is_single = as_batch(self.observation_space, observation)
        if action_masks is None:
            chances = self.action_probabilities(batch, deterministic)
        else:
            chances = self._masked_probabilities(
                batch, deterministic, np.reshape(action_masks, (-1, self.n_actions)) != 0
            )
        actions = draw_actions(chances, self._predict_rng) + self._first_action
        return actions[0] if is_single else actions, None

    @property
    def n_envs(self) -> int:
        return 1 if isinstance(self.env, gym.Env) else getattr(self.env, "num_envs", 1)

    def set_random_seed(self, seed: int | None = None) -> None:
        if seed is not None:
            self.seed = check_count("seed", seed, 0, 2**64)
            self._rng, self._predict_rng = np.random.default_rng(self.seed).spawn(2)

    def set_env(self, env: Any) -> None:
        env = _made(env)
        for own, other in zip((self.observation_space, self.action_space), spaces_of(env), strict=True):
            if _unbounded(own) != _unbounded(other):
                raise ValueError(f"the agent was made for the space {own}, but this env has {other}")
        self.env, self._vec_env = env, None

    def get_env(self) -> Any:
        """The env. If SB3 is in use, a plain env comes wrapped as the `VecEnv` that its tools expect."""
        if not isinstance(self.env, gym.Env) or "stable_baselines3" not in sys.modules:
            return self.env
        if self._vec_env is None:
            from stable_baselines3.common.monitor import Monitor
            from stable_baselines3.common.vec_env import DummyVecEnv

            self._vec_env = DummyVecEnv([lambda: Monitor(self.env)])
        return self._vec_env

    def get_vec_normalize_env(self) -> Any:
        if not hasattr(self.env, "venv"):
            return None
        from stable_baselines3.common.vec_env import unwrap_vec_normalize

        return unwrap_vec_normalize(self.env)

    def save(self, path: PathLike | IO[bytes]) -> None:
        """Write arrays and JSON, atomically. As in SB3, a path with no suffix gets `.zip`."""
        if isinstance(path, str | os.PathLike) and not Path(path).suffix:
            path = f"{os.fspath(path)}.zip"
        settings = {name: to_data(value) for name, value in self._settings().items()}
        tables = {
            f"setting.{name}": settings.pop(name) for name in list(settings) if isinstance(settings[name], np.ndarray)
        }
        header = {
            "agent": type(self).__name__,
            "spaces": [space_to_data(self.observation_space), space_to_data(self.action_space)],
            "settings": settings,
            "progress": self._progress(),
        }
        write_archive(path, "agent", header, tables | self._arrays())

    @classmethod
    def load(cls, path: PathLike | IO[bytes], env: Any = None, *, custom_objects: Any = None, **changes: Any) -> Self:
        """Read a saved agent. No code in the file is run. Keywords, and `custom_objects`, replace saved settings."""
        if (
            isinstance(path, str | os.PathLike)
            and not Path(path).is_file()
            and Path(f"{os.fspath(path)}.zip").is_file()
        ):
            path = f"{os.fspath(path)}.zip"
        header, arrays = read_archive(path, "agent")
        try:
            if header["agent"] != cls.__name__:
                raise ValueError(f"{path} holds a {header['agent']!r} agent, not a {cls.__name__}")
            tables = {
                name.removeprefix("setting."): table for name, table in arrays.items() if name.startswith("setting.")
            }
            # As in SB3, a custom object that the file has no use for is passed over.
            custom = {
                name: each for name, each in (custom_objects or {}).items() if header["settings"].get(name) is not None
            }
            settings = (
                header["settings"]
                | tables
                | custom
                | {name: changes[name] for name in changes.keys() - SB3_LOAD_OPTIONS}
            )
            for name, value in settings.items():
                if isinstance(value, str) and value == NEEDS_CODE:
                    raise ValueError(
                        f"{path} was saved with custom {name}. Files hold no code, so pass {name}= to load"
                    )
            agent = cls(Spaces(*map(space_from_data, header["spaces"])), **settings)
            fresh = agent._rng, agent._predict_rng
            agent._rng, agent._predict_rng = np.random.default_rng().spawn(2)
            agent._restore(header["progress"], arrays)
        except (KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged: {error!r}") from None
        if settings["seed"] != header["settings"]["seed"]:
            agent._rng, agent._predict_rng = fresh
        if env is not None:
            agent.set_env(env)
        return agent

    def __repr__(self) -> str:
        return f"{type(self).__name__}(gamma={self.gamma}, num_timesteps={self.num_timesteps:,})"

    def _masked_probabilities(self, observations: Any, deterministic: bool, masks: np.ndarray) -> np.ndarray:
        return redirected(self.action_probabilities(observations, deterministic), masks)

    def _settings(self) -> dict[str, Any]:
        """The constructor arguments that would rebuild this agent."""
        return {"gamma": self.gamma, "seed": self.seed}

    def _arrays(self) -> dict[str, np.ndarray]:
        """The arrays that learning changes."""
        return {}

    def _progress(self) -> dict[str, Any]:
        """The rest of what learning changes, as plain data."""
        generators = [each.bit_generator.state for each in (self._rng, self._predict_rng)]
        return {"num_timesteps": self.num_timesteps, "generators": generators}

    def _restore(self, progress: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.num_timesteps = check_count("num_timesteps", progress["num_timesteps"], 0)
        self._rng.bit_generator.state, self._predict_rng.bit_generator.state = progress["generators"]
        for name, own in self._arrays().items():
            if (arrays[name].shape, arrays[name].dtype) != (own.shape, own.dtype):
                raise ValueError(
                    f"the saved {name} has shape {arrays[name].shape}, but these settings need {own.shape}"
                )
            own[...] = arrays[name]


def spaces_of(env: Any) -> Spaces:
    if isinstance(env, gym.vector.VectorEnv):
        return Spaces(env.single_observation_space, env.single_action_space)
    if not hasattr(env, "observation_space"):
        raise ValueError(f'expected an environment, not {env!r}; for an MDP, use gym.make("Tabular-v0", mdp=mdp)')
    return Spaces(env.observation_space, env.action_space)


def check_table_size(what: str, entries: int) -> None:
    if entries > MAX_TABLE_ENTRIES:
        raise ValueError(f"{what} would have {entries:,} entries, above the limit of {MAX_TABLE_ENTRIES:,}")


def _made(env: Any) -> Any:
    return gym.make(env) if isinstance(env, str) else env


def _unbounded(space: Any) -> Any:
    """A bound at the largest float is no bound. Agents of format 1 have such from the cart-poles."""
    if not isinstance(space, gym.spaces.Box) or space.dtype is None or space.dtype.kind != "f":
        return space
    low, high = (
        np.where(abs(end) == np.finfo(space.dtype).max, np.copysign(np.inf, end), end)
        for end in (space.low, space.high)
    )
    return gym.spaces.Box(low.astype(space.dtype), high.astype(space.dtype), dtype=space.dtype.type)
