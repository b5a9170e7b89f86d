"""Gymnasium's private attributes: a `TimeLimit`'s limit and count, lazily made generators, and pending autoresets.

Most are found by value and not by name: we build a small object through the public interface, and look which attribute
holds what we put in. So a release that renames one costs nothing. If no attribute holds it, a function here takes a
slower public way or raises `Unavailable`.
"""

import copy
from typing import Any

import gymnasium as gym
import numpy as np

NO_LIMIT = 2**62
MAX_COUNTED_STEPS = 10_000_000


class Unavailable(RuntimeError):
    """This release of Gymnasium keeps something where we cannot reach it."""

    def __init__(self, what: str) -> None:
        super().__init__(f"Gymnasium {gym.__version__} does not expose {what}")


class _EndlessEnv(gym.Env[int, int]):
    def reset(self, **_: Any) -> Any:
        return 0, {}

    def step(self, action: int) -> Any:
        return 0, 0.0, False, False, {}


def _attribute_holding(owner: Any, value: Any) -> str:
    """Its name, or "" if there is none."""
    return next((name for name, each in vars(owner).items() if type(each) is type(value) and each == value), "")


def _time_limit_attributes() -> tuple[str, str]:
    """The names of the limit and of the count, if writing to them moves the truncation. Otherwise both are ""."""
    probe = gym.wrappers.TimeLimit(_EndlessEnv(), 7)
    probe.reset()
    for _ in range(3):
        probe.step(0)
    limit, elapsed = _attribute_holding(probe, 7), _attribute_holding(probe, 3)
    vars(probe).update({limit: 20, elapsed: 18})
    return (limit, elapsed) if [probe.step(0)[3] for _ in range(2)] == [False, True] else ("", "")


def _generator_attributes() -> tuple[str, str]:
    """The names under which an env and a space keep their `np_random`."""
    env, generator = _EndlessEnv(), np.random.default_rng(0)
    env.np_random = generator
    return _attribute_holding(env, generator), _attribute_holding(gym.Space(seed=generator), generator)


_LIMIT, _ELAPSED = _time_limit_attributes()
_ENV_GENERATOR, _SPACE_GENERATOR = GENERATOR_ATTRIBUTES = _generator_attributes()
_STATS_KEY = _attribute_holding(gym.wrappers.RecordEpisodeStatistics(_EndlessEnv(), stats_key="probe"), "probe")
_OWN = vars(gym.wrappers.TimeLimit(_EndlessEnv(), 1)).keys() - vars(gym.Wrapper(_EndlessEnv())).keys()
ELAPSED_ATTRIBUTES = {_ELAPSED} if _ELAPSED else _OWN  # those of a `TimeLimit` from which code could tell the time


def max_episode_steps(time_limit: Any) -> int:
    """The limit of this one `TimeLimit`."""
    if _LIMIT:
        return getattr(time_limit, _LIMIT)
    if time_limit.spec is not None:
        return time_limit.spec.max_episode_steps
    probe = copy.deepcopy(time_limit, {id(time_limit.env): _EndlessEnv()})
    probe.reset()
    for steps in range(1, MAX_COUNTED_STEPS + 1):
        if probe.step(0)[3]:
            return steps
    raise Unavailable(f"a time limit above {MAX_COUNTED_STEPS:,} steps, unless the env comes from gym.make")


def lift_limit(time_limit: Any) -> None:
    """Let a `TimeLimit` go on counting, but never truncate. Raises `Unavailable`."""
    setattr(time_limit, _required(_LIMIT), NO_LIMIT)


def elapsed_steps(time_limit: Any) -> int | None:
    """A `TimeLimit`'s count, which is None before the first reset. Raises `Unavailable`."""
    return getattr(time_limit, _required(_ELAPSED))


def set_elapsed_steps(time_limit: Any, steps: int) -> None:
    """Raises `Unavailable`."""
    setattr(time_limit, _required(_ELAPSED), steps)


def _required(name: str) -> str:
    if not name:
        raise Unavailable("the step count of a TimeLimit")
    return name


def pending_autoresets(env: Any) -> np.ndarray:
    """For each env of a `SyncVectorEnv`, whether its next step will only reset it. Raises `Unavailable`."""
    if not hasattr(env, "_autoreset_envs"):
        raise Unavailable("the pending autoresets of a SyncVectorEnv")
    return env._autoreset_envs.copy()


def set_pending_autoresets(env: Any, pending: np.ndarray) -> None:
    """Raises `Unavailable`."""
    pending_autoresets(env)
    env._autoreset_envs = pending.copy()


def generator_attribute(owner: Any) -> str:
    """Where an env or a space keeps its `np_random`, which it makes when first asked. "" if that is unknown."""
    return _SPACE_GENERATOR if isinstance(owner, gym.Space) else _ENV_GENERATOR


def existing_generator(owner: Any) -> np.random.Generator | None:
    """An env's or a space's `np_random`, if possible without making one."""
    return vars(owner).get(name) if (name := generator_attribute(owner)) else owner.np_random


def seed_generator(owner: Any, seed: int) -> None:
    """Seed only `np_random`. The public `reset(seed=)` and `seed` would also start an episode, or seed subspaces."""
    if name := generator_attribute(owner):
        vars(owner)[name] = np.random.default_rng(seed)
    else:
        bits = owner.np_random.bit_generator
        bits.state = type(bits)(seed).state


def stats_key(counter: Any) -> str:
    """The key of `info` under which a `RecordEpisodeStatistics`, or SB3's `Monitor`, reports an episode."""
    return getattr(counter, _STATS_KEY, "episode")


def drop_cached_spec(wrapper: Any) -> None:
    """So that two equal envs look equal. Under another name, the worst outcome is that an env is explored twice."""
    vars(wrapper).pop("_cached_spec", None)
