"""An env as a stack of layers: wrappers around a base env.

A wrapper can do anything, so in general it has to be run. But some "stock" ones, those of Gymnasium, SB3 and this
project, are known to leave observations, rewards and terminations alone. Scoring and training may skip those, as long
as nobody has overridden or patched their methods.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.internals.gymnasium import max_episode_steps
from rl_envs.model.actions import actions_of

# Classes are matched exactly, as "package.Name": a subclass may do anything, and SB3 need not be imported.
CHECKING_WRAPPERS = {"gymnasium.OrderEnforcing", "gymnasium.PassiveEnvChecker"}
INERT_WRAPPERS = {*CHECKING_WRAPPERS, "gymnasium.TimeLimit"}  # they record nothing
COUNTING_WRAPPERS = {"gymnasium.RecordEpisodeStatistics", "stable_baselines3.Monitor"}
RECORDING_WRAPPERS = {  # they record or show the episodes, and do not change them
    *COUNTING_WRAPPERS,
    "rl_agents.ProbeEnv",
    "rl_agents.RecordRegret",
    "gymnasium.RecordVideo",
    "gymnasium.RenderCollection",
    "gymnasium.HumanRendering",
}
STOCK_PACKAGES = ("gymnasium", "stable_baselines3", "sb3_contrib", "rl_envs", "rl_agents")


def wrappers(env: Any) -> Iterator[Any]:
    """The wrappers around an env, from the outermost to the innermost."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def layers_of(env: Any) -> list[Any]:
    return [*wrappers(env), env.unwrapped]


def class_name(kind: type) -> str:
    """As in "gymnasium.TimeLimit": the top package and the name, which outlast a move between modules."""
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


def has_stock_methods(owner: Any, *names: str) -> bool:
    """Whether these methods, where it has them, are a library's own: not overridden, and not patched anywhere."""
    for name in names:
        method = getattr(owner, name, None)
        module = getattr(method, "__globals__", {}).get("__name__", "")
        is_stock = getattr(method, "__self__", None) is owner and module.partition(".")[0] in STOCK_PACKAGES
        if method is not None and not is_stock:
            return False
    return True


def is_one_of(layer: Any, names: set[str]) -> bool:
    """Whether a layer is of exactly one of these classes, and unpatched."""
    return class_name(type(layer)) in names and has_stock_methods(layer, "step", "reset", "action_masks")


def changes_nothing(wrapper: Any) -> bool:
    """Whether a wrapper is known to change nothing about an episode, except perhaps to truncate it."""
    return is_one_of(wrapper, INERT_WRAPPERS | RECORDING_WRAPPERS)


def clocks(env: Any) -> list[Any]:
    """The `TimeLimit` wrappers that `value` ignores, outermost first.

    One inside a `TimeAwareObservation` is left out: the agent sees its time, so it is part of the problem.
    """
    found = []
    for wrapper in wrappers(env):
        if isinstance(wrapper, gym.wrappers.TimeAwareObservation):
            break
        if isinstance(wrapper, gym.wrappers.TimeLimit) and has_stock_methods(wrapper, "step", "reset"):
            found.append(wrapper)
    return found


def time_limit(env: Any) -> int | None:
    """The smallest limit in the chain. The outer `spec` shows only the outer one."""
    return min(map(max_episode_steps, clocks(env)), default=None)


def may_react_to_limit(env: Any) -> bool:
    """Whether a wrapper outside a time limit might act on `truncated`, or repeat or skip steps as frame skip does."""
    limits = clocks(env)
    for wrapper in wrappers(env):
        if not limits or wrapper is limits[-1]:
            break
        steps_once = isinstance(wrapper, gym.ObservationWrapper | gym.ActionWrapper | gym.RewardWrapper)
        steps_once |= type(wrapper).step is gym.Wrapper.step
        if not (changes_nothing(wrapper) or (steps_once and has_stock_methods(wrapper, "step", "reset"))):
            return True
    return False


def may_read_counts(env: Any) -> bool:
    """Whether an unknown wrapper is outside one that counts episodes, and so could act on its `info["episode"]`."""
    inside = itertools.dropwhile(changes_nothing, wrappers(env))
    return any(is_one_of(each, COUNTING_WRAPPERS) for each in inside)


def count_names(layer: Any) -> list[str]:
    """The attributes in which a stock wrapper keeps its counts of episodes."""
    names = vars(layer) if class_name(type(layer)) in COUNTING_WRAPPERS else ()
    return [name for name in names if name.startswith(("episode_", "total_", "rewards")) or name.endswith("_queue")]


def has_mask_method(env: Any) -> bool:
    """Whether it has the `action_masks` method that sb3-contrib calls."""
    return bool(env.has_wrapper_attr("action_masks"))


def mask_is_advice(env: Any) -> bool:
    """Taxi has a mask in `info`, but its model allows every action."""
    return any(class_name(kind) == "gymnasium.TaxiEnv" for kind in type(env.unwrapped).__mro__)


class MaskReader:
    """Reads the mask over the actions' numbers from `action_masks()` or, if `with_info`, from `info`. Or gives None."""

    def __init__(self, env: Any, with_info: bool = True) -> None:
        self._method = env.get_wrapper_attr("action_masks") if has_mask_method(env) else None
        self._with_info = with_info and not mask_is_advice(env)
        self._actions = actions_of(env.action_space)

    def __call__(self, info: Any) -> np.ndarray | None:
        if self._method is not None:
            return self._read(self._method())
        return self._read(info["action_mask"]) if self._with_info and info and "action_mask" in info else None

    def _read(self, mask: Any) -> np.ndarray:
        """Where the actions have no numbers, the mask stays as the env gives it."""
        return np.array(mask, bool) if self._actions is None else self._actions.read_mask(mask)
