"""Choose the `Policy` class for an agent, by what kind of thing the agent is."""

import numbers
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.adapters.agents import OwnAgentPolicy, PredictPolicy
from rl_agents.adapters.greedy import Greedy, GreedyFunction, GreedyTable, is_module
from rl_agents.adapters.networks import SB3Policy
from rl_agents.adapters.policy import Policy, Setting, detached
from rl_agents.adapters.timed import TimedFunction, TimedTable, is_timed_table
from rl_agents.adapters.written import DictPolicy, FunctionPolicy, TablePolicy, with_action_numbers
from rl_agents.planning import Objective, Solution
from rl_agents.planning.objectives import objective_of
from rl_agents.planning.policies import takes_time_argument
from rl_envs import MDP
from rl_envs.env.layers import has_stock_methods

OWN_METHODS = ("predict", "action_probabilities", "_masked_probabilities", "action_values")


def as_policy(agent: Any, setting: Setting) -> Policy:
    check_is_agent(agent)
    if isinstance(agent, Greedy):
        setting.check_is_discrete("Greedy")
        is_table = not callable(agent.q) and not isinstance(agent.q, Mapping)
        return (GreedyTable if is_table else GreedyFunction)(agent, setting)
    if hasattr(agent, "predict"):
        _check_spaces(agent, setting)
        if hasattr(agent, "obs_to_tensor") or hasattr(getattr(agent, "policy", None), "obs_to_tensor"):
            return SB3Policy(agent, setting)
        is_ours = getattr(agent.predict, "__module__", "").startswith("rl_agents.")
        if is_ours:
            agent.training_progress.finish_round()  # a callback scores what has been learnt from its step too
        if is_ours and has_stock_methods(agent, "predict") and getattr(agent, "timed_policy", None) is not None:
            return TimedTable(agent.timed_policy, setting, is_checked=True)
        is_ours = is_ours and not agent.predicts_by_acting(setting.deterministic)
        return (OwnAgentPolicy if is_ours and has_stock_methods(agent, *OWN_METHODS) else PredictPolicy)(agent, setting)
    if is_dict(agent):
        return DictPolicy(agent if isinstance(agent, Mapping) else agent.to_dict(), setting)
    if callable(agent):
        return (TimedFunction if takes_time_argument(agent) else FunctionPolicy)(agent, setting)
    setting.check_is_discrete("a table")
    agent = with_action_numbers(detached(agent), setting)
    return (TimedTable if is_timed_table(agent, setting) else TablePolicy)(agent, setting)


def check_is_agent(agent: Any) -> None:
    """Raise an error that names the usual mistakes, such as swapping the agent and the env."""
    is_id = isinstance(agent, str) and agent.rpartition(":")[2] in gym.registry
    if is_id or isinstance(agent, gym.Env | MDP | gym.vector.VectorEnv) or hasattr(agent, "step_async"):
        raise ValueError("the agent comes first, and the env second")
    if isinstance(agent, type):
        raise ValueError(f"{agent.__name__} is a class; pass an agent, as in {agent.__name__}(env).learn(10_000)")
    if hasattr(agent, "predict"):
        return
    if is_module(agent):
        raise ValueError(f"{type(agent).__name__} is a torch module; to take its highest output, pass Greedy(module)")
    is_table = isinstance(agent, Solution | Greedy) or (hasattr(agent, "__len__") and not isinstance(agent, str))
    if not (is_table or callable(agent)):
        raise ValueError(f"an agent has a predict method, or is an array, a dict or a function, not {agent!r}")


def is_dict(value: Any) -> bool:
    """A pandas Series counts as one, since its index need not be in order."""
    return isinstance(value, Mapping) or (hasattr(value, "to_dict") and np.ndim(value) == 1)


def with_q_values(holder: Any) -> Any:
    """Wrap a score, or a result of `policy_values`, in `Greedy`, so that its Q can be read like an agent's."""
    is_result = isinstance(getattr(holder, "q", None), np.ndarray) and not hasattr(holder, "predict")
    return Greedy(holder.q) if is_result and not isinstance(holder, Solution) else holder


def objective_for(agent: Any, gamma: Any = None, horizon: Any = None, criterion: Any = None) -> Objective:
    """The objective that is given, or else the agent's own, or else the default."""
    own: Any = getattr(agent, "objective", None)
    if not isinstance(own, Objective):
        own = getattr(agent, "gamma", None)
        own = objective_of(float(own) if isinstance(own, numbers.Real) else None)
    if horizon is None and criterion is None and not isinstance(gamma, Objective):
        return own if gamma is None else objective_of(gamma, own.horizon)
    keeps_gamma = gamma is None and horizon is not None and criterion is None and own.horizon is not None
    return objective_of(own.gamma if keeps_gamma else gamma, horizon, criterion)


def is_sb3_class(kind: Any) -> bool:
    return hasattr(kind, "policy_aliases")


def _check_spaces(agent: Any, setting: Setting) -> None:
    for kind, space in (("observation", setting.observation_space), ("action", setting.action_space)):
        own = getattr(agent, f"{kind}_space", None)
        if isinstance(own, gym.Space) and not _fits(own, space):
            raise ValueError(f"the agent's {kind} space is {own}, but the env's is {space}")


def _fits(own: Any, space: Any) -> bool:
    """Boxes need only agree in size, since SB3 reorders images."""
    if isinstance(own, gym.spaces.Dict) and isinstance(space, gym.spaces.Dict):
        return own.keys() == space.keys() and all(_fits(own[key], space[key]) for key in own)
    if isinstance(own, gym.spaces.Box) and isinstance(space, gym.spaces.Box):
        return sorted(own.shape) == sorted(space.shape)
    return bool(own == space)
