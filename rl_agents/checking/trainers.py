"""From a training function, a class or an SB3 algorithm to one way of calling it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from rl_agents.adapters import is_sb3_class
from rl_agents.algorithms.random_agent import RandomAgent
from rl_agents.experiments.setups import default_policy
from rl_agents.training.bandits import BanditAgent
from rl_agents.training.prediction import Predictor

Trainer = Callable[[Any, float, int, int], Any]  # env, gamma, seed, total_timesteps
KEYWORDS = ("gamma", "seed", "total_timesteps")
NOT_FOR_CONTROL = {
    BanditAgent: "is for bandits, and ignores where an action leads",
    Predictor: "evaluates a given policy",
    RandomAgent: "learns nothing",
}


def trainer_of(factory: Any, train: Any) -> Trainer:
    if (factory is None) == (train is None):
        raise ValueError("give either an agent's class, or train=f with f(env, gamma, seed, total_timesteps)")
    given = train if factory is None else factory
    if hasattr(given, "predict") and not inspect.isclass(given):
        raise ValueError(f"the check trains new agents, so pass the class {type(given).__name__}, not one that is made")
    if not callable(given):
        raise ValueError(f"expected a class or a function, not {given!r}")
    kind = given.func if isinstance(given, functools.partial) else given
    for kinds, reason in NOT_FOR_CONTROL.items():
        if inspect.isclass(kind) and issubclass(kind, kinds):
            raise ValueError(f"the check is for agents that learn to act over several steps; {kind.__name__} {reason}")
    parameters = inspect.signature(given).parameters
    if inspect.isclass(kind) or (train is None and "total_timesteps" not in parameters and not _takes_four(given)):
        if list(parameters)[:2] == ["q", "step"]:
            raise ValueError(f"{kind.__name__} is a rule; pass make_agent({kind.__name__})")
        needs_policy = is_sb3_class(kind) and list(parameters)[:2] == ["policy", "env"]
        needs_policy = needs_policy and parameters["policy"].default is inspect.Parameter.empty
        return functools.partial(_make_and_learn, given, needs_policy)
    if all(name in parameters and parameters[name].kind != inspect.Parameter.POSITIONAL_ONLY for name in KEYWORDS):
        return functools.partial(_by_keywords, given)
    if not _takes_four(given, or_more=True) or any(
        name in KEYWORDS and KEYWORDS.index(name) + 1 != at for at, name in enumerate(parameters)
    ):
        raise ValueError(f"train must take (env, gamma, seed, total_timesteps), not ({', '.join(parameters)})")
    return given


def _takes_four(function: Any, or_more: bool = False) -> bool:
    """Whether it needs four arguments; with `or_more`, whether it can be called with four."""
    signature = inspect.signature(function)
    return _can_bind(signature, 4) and (or_more or not _can_bind(signature, 3))


def _can_bind(signature: inspect.Signature, count: int) -> bool:
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True


def _by_keywords(train: Any, env: Any, gamma: float, seed: int, total_timesteps: int) -> Any:
    return train(env, gamma=gamma, seed=seed, total_timesteps=total_timesteps)


def _make_and_learn(factory: Any, needs_policy: bool, env: Any, gamma: float, seed: int, total_timesteps: int) -> Any:
    if needs_policy:
        policy = default_policy(getattr(factory, "func", factory), env.observation_space)
        agent = factory(policy, env, gamma=gamma, seed=seed)
    else:
        agent = factory(env, gamma=gamma, seed=seed)
    if not hasattr(agent, "learn"):
        raise ValueError(f"{type(agent).__name__} has no method learn; for a function that trains, pass train=")
    agent.learn(total_timesteps)
    return agent
