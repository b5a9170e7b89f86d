"""From whatever users pass as an env to one Gymnasium env."""

from typing import Any

import gymnasium as gym

from rl_envs.env.layers import class_name
from rl_envs.env.vector import BaseVectorEnv
from rl_envs.extraction.errors import NoExactModel
from rl_envs.extraction.finding import find_model
from rl_envs.extraction.memory import env_fingerprint
from rl_envs.state.fingerprint import Fingerprint

# SB3's VecNormalize is looked through since an agent's scores are taken behind its statistics.
PASSING_VECTOR_WRAPPERS = {f"stable_baselines3.{name}" for name in ("VecMonitor", "VecTransposeImage", "VecNormalize")}
PASSING_VECTOR_WRAPPERS |= {"gymnasium.RecordEpisodeStatistics"}
LOCAL_VECTOR_ENVS = {"stable_baselines3.DummyVecEnv", "gymnasium.SyncVectorEnv"}


def single_env(env: Any) -> gym.Env[Any, Any]:
    """`env` itself, the env that an id names, or one of the identical envs in a vector env."""
    if isinstance(env, str):
        return gym.make(env)
    while not isinstance(env, gym.Env) and class_name(type(env)) in PASSING_VECTOR_WRAPPERS:
        env = env.venv if hasattr(env, "venv") else env.env
    if isinstance(env, gym.Env):
        return env
    if isinstance(env, BaseVectorEnv):
        return gym.wrappers.TimeLimit(env.single, env.max_episode_steps) if env.max_episode_steps else env.single
    if class_name(type(env)) in LOCAL_VECTOR_ENVS:
        return _one_of(env.envs, type(env).__name__)
    if hasattr(env, "num_envs"):
        raise NoExactModel(
            f"the envs in a {type(env).__name__} are out of reach, or changed by it; pass one env like them"
        )
    if isinstance(env, type) and issubclass(env, gym.Env):
        raise NoExactModel(f"{env.__name__} is a class; pass an env, as in {env.__name__}()")
    raise NoExactModel(f"expected a Gymnasium environment or an MDP, not {type(env).__name__}")


def _one_of(envs: list[Any], name: str) -> Any:
    """Envs count as identical if their attributes are or, failing that, their models."""
    if len(envs) > 1 and len({env_fingerprint(env) for env in envs}) > 1:
        try:
            models = [find_model(env) for env in envs]
            are_alike = len({(Fingerprint().of(model.mdp), model.time_limit) for model in models}) == 1
        except NoExactModel:
            are_alike = False
        if not are_alike:
            raise NoExactModel(f"the envs in this {name} differ; pass the one that you mean")
    return envs[0]
