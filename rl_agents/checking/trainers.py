"""From a training function, a class or an SB3 algorithm to one way of calling it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from rl_agents.adapters import is_sb3_class
from rl_agents.algorithms.bandits.base import BanditAgent
from rl_agents.algorithms.random_agent import RandomAgent
from rl_agents.experiments.setups import default_policy

Trainer = Callable[[Any, float, int, int], Any]  # env, gamma, seed, total_timesteps
KEYWORDS = ("gamma", "seed", "total_timesteps")
TRAIN_SIGNATURE = "train must take (env, gamma, seed, total_timesteps)"
NOT_FOR_CONTROL = {
    BanditAgent: "is for bandits, and ignores where an action leads",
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
    if inspect.isclass(kind) and (reason := _why_not_control(kind)):
        raise ValueError(f"the check is for agents that learn to act over several steps; {kind.__name__} {reason}")
    if fixed := [name for name in KEYWORDS if name in getattr(given, "keywords", ())]:
        raise ValueError(f"the check chooses {fixed[0]} itself, so leave it out")
    signature = inspect.signature(given)
    names = list(signature.parameters)
    needs_four = _takes(signature, 4) and not _takes(signature, 3)
    if not inspect.isclass(kind) and (train is not None or "total_timesteps" in names or needs_four):
        return _as_training_function(given, signature)
    if names[:2] == ["q", "step"]:
        raise ValueError(f"{kind.__name__} is a rule; pass make_agent({kind.__name__})")
    needs_policy = is_sb3_class(kind) and not _takes(signature, 1, "gamma", "seed")
    if not _takes(signature, 1 + needs_policy, "gamma", "seed"):
        raise ValueError(
            f"{TRAIN_SIGNATURE}, and an agent's class (env, gamma=, seed=); this takes ({', '.join(names)})"
        )
    return functools.partial(_make_and_learn, given, needs_policy)


def _why_not_control(kind: type) -> str:
    if getattr(kind, "evaluates_policy", False):
        return "evaluates a given policy"
    return next((reason for base, reason in NOT_FOR_CONTROL.items() if issubclass(kind, base)), "")


def _as_training_function(train: Any, signature: inspect.Signature) -> Trainer:
    names = list(signature.parameters)
    if set(KEYWORDS) <= set(names) and _takes(signature, 1, *KEYWORDS):
        return functools.partial(_by_keywords, train)
    is_in_order = all(names.index(name) == place for place, name in enumerate(KEYWORDS, 1) if name in names)
    if not (is_in_order and _takes(signature, 4)):
        raise ValueError(f"{TRAIN_SIGNATURE}, not ({', '.join(names)})")
    return train


def _takes(signature: inspect.Signature, count: int, *keywords: str) -> bool:
    try:
        signature.bind(*range(count), **dict.fromkeys(keywords))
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
