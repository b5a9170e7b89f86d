"""`EnvMaker` makes a fresh env for each run: from an id, a class, a factory or an instance, under any wrappers."""

import copyreg
import inspect
import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rl_envs.env.layers import RECORDING_WRAPPERS, is_one_of
from rl_envs.extraction import known_model
from rl_envs.state import Borrowed, Snapshot, seed_generators
from rl_envs.utils.arguments import check_count, check_flag

Wrapping = tuple[Callable[..., Any], dict[str, Any]]  # a wrapper's class or function, and its options


@dataclass(frozen=True)
class EnvMaker:
    source: EnvSpec | Callable[..., Any] | bytes  # the bytes are those of a pickled env
    options: dict[str, Any]
    wrappers: tuple[Wrapping, ...] = ()

    @property
    def creator(self) -> Any:
        """The class or function that takes the options."""
        found = self.source.entry_point if isinstance(self.source, EnvSpec) else self.source
        return load_env_creator(found) if isinstance(found, str) else found

    def make(self, seed: int | None = None) -> gym.Env[Any, Any]:
        """`seed` fixes the generators that a simulator has of its own, which `reset(seed=)` would not reach."""
        env = self._base_env()
        for wrapper, options in self.wrappers:
            env = _checked(wrapper(env, **options), wrapper)
        if seed is not None and known_model(env) is None:
            seed_generators(Borrowed(env).snapshot(), seed)
        return env

    def _base_env(self) -> gym.Env[Any, Any]:
        options = dict(self.options)
        parameters = {} if isinstance(self.source, bytes) else inspect.signature(self.creator).parameters
        for name, value in options.items():  # other people's envs would take "no" as true
            if name in parameters and isinstance(parameters[name].default, bool) and isinstance(value, str):
                check_flag(name, value)
        if isinstance(self.source, EnvSpec):
            return gym.make(self.source, **options)
        limit = None if "max_episode_steps" in parameters else options.pop("max_episode_steps", None)
        if isinstance(self.source, bytes) and options:
            raise ValueError(f"this env has been made already, and takes no option {next(iter(options))}")
        env = (
            pickle.loads(self.source)
            if isinstance(self.source, bytes)
            else _checked(self.source(**options), self.source)
        )
        return env if limit is None else gym.wrappers.TimeLimit(env, check_count("max_episode_steps", limit))


def pickled_env(env: gym.Env[Any, Any]) -> bytes:
    """The env as it is now, with its closures, and without the wrappers that record it."""
    buffer = io.BytesIO()
    try:
        with Snapshot([env]).restoring():
            mode = env.unwrapped.render_mode
            env.unwrapped.render_mode = None if mode == "human" else mode
            _EnvPickler(buffer).dump(env)
    except Exception as error:  # extension types raise all kinds of errors
        raise ValueError(
            f"each run needs a copy of this env, which cannot be made ({error}); pass a function that makes it"
        ) from None
    return buffer.getvalue()


class _EnvPickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, gym.Wrapper) and is_one_of(value, RECORDING_WRAPPERS):
            return _itself, (value.env,)
        if isinstance(value, gym.utils.EzPickle):  # which would run the constructor again
            return copyreg.__newobj__, (type(value),), vars(value), None, None, _set_attributes  # type: ignore[attr-defined]
        return super().reducer_override(value)


def _itself(value: Any) -> Any:
    return value


def _set_attributes(value: Any, attributes: dict[str, Any]) -> None:
    vars(value).update(attributes)


def _checked(env: Any, maker: Any) -> gym.Env[Any, Any]:
    if not isinstance(env, gym.Env):
        raise ValueError(f"{getattr(maker, '__name__', maker)} returned a {type(env).__name__}, not a Gymnasium env")
    return env
