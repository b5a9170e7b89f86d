"""From an environment to its model, or to the reason why it has none that can be trusted."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.env.probe import disagreement, only_first_state
from rl_envs.env.tabular import TabularEnv
from rl_envs.model import MDP, Grid
from rl_envs.model.grid import DIRECTIONS

# Classes are matched exactly, as "package.Name": a subclass may do anything, and SB3 need not be imported.
INERT_WRAPPERS = {"gymnasium.OrderEnforcing", "gymnasium.PassiveEnvChecker", "gymnasium.TimeLimit"}
WATCHING_WRAPPERS = {
    "gymnasium.RecordEpisodeStatistics",
    "gymnasium.RecordVideo",
    "gymnasium.RenderCollection",
    "gymnasium.HumanRendering",
    "stable_baselines3.Monitor",
}
WATCHING_VEC_WRAPPERS = {"stable_baselines3.VecMonitor", "stable_baselines3.VecTransposeImage"}
TOY_TEXT = {"gymnasium.FrozenLakeEnv", "gymnasium.TaxiEnv", "gymnasium.CliffWalkingEnv"}


class NoExactModel(ValueError):
    """The environment has no finite model that is known to be its real dynamics."""


class NotFinite(NoExactModel):
    """The environment offers no finite model at all."""


@dataclass(frozen=True)
class EnvModel:
    """An environment's model, and what else is needed to score an agent on it."""

    mdp: MDP
    time_limit: int | None
    observe: Callable[[np.ndarray], np.ndarray]  # states -> a batch of observations
    observation_space: gym.Space[Any]


def get_mdp(env: Any) -> MDP:
    """The exact model of one of our environments, or of a Gymnasium environment with a `P` table.

    Raises `NoExactModel` where the table is not the real dynamics, or a wrapper may change them.
    """
    return env_model(env).mdp


def env_model(env: Any) -> EnvModel:
    if isinstance(env, EnvModel):
        return env
    if isinstance(env, MDP):
        return EnvModel(env, None, np.array, gym.spaces.Discrete(env.n_states))
    env = single_env(env)
    base = env.unwrapped
    if not isinstance(base, TabularEnv) and not hasattr(base, "P"):
        raise NotFinite(f"{type(base).__name__} has no finite model: it has no P table")
    check_wrappers(env)
    is_known = _check_dynamics(base)
    if isinstance(base, TabularEnv):
        return EnvModel(base.mdp, time_limit(env), base.view, base.observation_space)
    return EnvModel(_read_table(base, is_known), time_limit(env), np.array, base.observation_space)


def single_env(env: Any) -> gym.Env[Any, Any]:
    """`env` itself, the env that an id names, or the one env in SB3's `DummyVecEnv`."""
    if isinstance(env, str):
        return gym.make(env)
    while class_name(type(env)) in WATCHING_VEC_WRAPPERS:
        env = env.venv
    if class_name(type(env)) == "stable_baselines3.DummyVecEnv" and env.num_envs == 1:
        env = env.envs[0]
    if isinstance(env, gym.Env):
        return env
    if hasattr(env, "num_envs"):
        raise NoExactModel(f"{type(env).__name__} may hold differing envs or change them; pass one env from gym.make")
    raise NoExactModel(f"expected a Gymnasium environment or an MDP, not {type(env).__name__}")


def wrappers(env: Any) -> Iterator[Any]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def time_limit(env: Any) -> int | None:
    """The smallest limit in the chain. The outer `spec` shows only the outer one."""
    limits = [each._max_episode_steps for each in wrappers(env) if isinstance(each, gym.wrappers.TimeLimit)]
    return min(limits, default=None)


def check_wrappers(env: Any) -> None:
    for wrapper in wrappers(env):
        if class_name(type(wrapper)) not in INERT_WRAPPERS | WATCHING_WRAPPERS or _is_patched(wrapper):
            raise NoExactModel(
                f"the wrapper {type(wrapper).__name__} may change rewards, actions, observations or dynamics, so the "
                "model beneath it may not apply. Pass env.unwrapped if that model is the one you mean"
            )


def warn_of_traps(model: EnvModel) -> None:
    mdp = model.mdp
    if model.time_limit is None and (traps := mdp.absorbing & ~mdp.terminated[mdp.offsets[: -1 : mdp.n_actions]]).any():
        for state in np.flatnonzero(traps & mdp.reachable)[:1]:
            warnings.warn(
                f"{mdp.name_of(state)} only leads to itself but does not end the episode, so a learner that enters it "
                "learns nothing more. Mark its outcomes as terminated, or set max_episode_steps",
                stacklevel=5,
            )


def class_name(kind: type) -> str:
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


def follows_its_table(base: Any) -> bool:
    """Whether an unwrapped env is known to do nothing but sample its `P`, with its state in `s`."""
    try:
        return _check_dynamics(base)
    except NoExactModel:
        return False


def _is_patched(env: Any) -> bool:
    return "step" in vars(env) or "reset" in vars(env)


def _check_dynamics(base: Any) -> bool:
    """Refuse an env that is known to stray from its table. Returns whether it is known to follow it."""
    name = type(base).__name__
    if getattr(base, "fickle_passenger", False):
        raise NoExactModel("with fickle_passenger=True, Taxi changes the destination in a way that its P does not show")
    family = next((kind for kind in type(base).__mro__ if kind is TabularEnv or class_name(kind) in TOY_TEXT), None)
    overridden = family and any(getattr(type(base), verb) is not getattr(family, verb) for verb in ("step", "reset"))
    if overridden or _is_patched(base):
        raise NoExactModel(
            f"{name} replaces step or reset, so its P may not be its dynamics. If it is, use MDP.from_table(env.P)"
        )
    return family is not None


def _read_table(base: Any, is_known: bool) -> MDP:
    name = type(base).__name__
    start = getattr(base, "initial_state_distrib", getattr(base, "isd", None))
    sizes = [space.n for space in (base.observation_space, base.action_space) if _counts_from_zero(space)]
    if len(sizes) != 2:
        raise NoExactModel(f"{name} has a P table, but its spaces are not Discrete from 0")
    if start is None and (start := only_first_state(base)) is None:
        raise NoExactModel(f"{name} starts at random but has no initial_state_distrib")
    mdp = MDP.from_table(base.P, start=start)
    if list(mdp.action_mask.shape) != sizes:
        raise NoExactModel(f"{name}'s P has {mdp.n_states} states and {mdp.n_actions} actions, unlike its spaces")
    if not is_known and (cause := disagreement(base, mdp)):
        raise NoExactModel(f"{name}'s P is not its real dynamics: {cause}")
    layout = _toy_text_layout(base)
    return mdp.replace(**layout) if layout and layout["grid"].size == mdp.n_states and mdp.n_actions == 4 else mdp


def _counts_from_zero(space: Any) -> bool:
    return isinstance(space, gym.spaces.Discrete) and bool(space.start == 0)


def _toy_text_layout(base: Any) -> dict[str, Any]:
    """The grid and the actions' names, for pictures."""
    if class_name(type(base)) == "gymnasium.FrozenLakeEnv":
        return {"grid": Grid(tuple(b"".join(row).decode("ascii") for row in base.desc)), "action_labels": DIRECTIONS}
    if class_name(type(base)) == "gymnasium.CliffWalkingEnv":
        return {"grid": Grid(("." * 12,) * 3 + ("S" + "H" * 10 + "G",)), "action_labels": DIRECTIONS[::-1]}
    return {}
