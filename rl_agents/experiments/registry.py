"""Agents and envs by name."""

import importlib
import inspect
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rl_agents.extras import import_extra
from rl_envs.model.checks import check_flag, check_name
from rl_envs.registration import ENVIRONMENTS

PLUGIN_GROUP = "rl_agents.agents"
AGENTS = {
    "q-learning": "rl_agents:QLearning",
    "sarsa": "rl_agents:Sarsa",
    "expected-sarsa": "rl_agents:ExpectedSarsa",
    "double-q-learning": "rl_agents:DoubleQLearning",
    "sarsa-lambda": "rl_agents:SarsaLambda",
    "replay-q-learning": "rl_agents:ReplayQLearning",
    "dyna-q": "rl_agents:DynaQ",
    "td0": "rl_agents:TD0",
    "monte-carlo": "rl_agents:MonteCarlo",
    "linear-q-learning": "rl_agents:LinearQLearning",
    "fitted-q-iteration": "rl_agents:FittedQIteration",
    "planner": "rl_agents:Planner",
    "random": "rl_agents:RandomAgent",
    "dqn": "stable_baselines3:DQN",
    "ppo": "stable_baselines3:PPO",
    "a2c": "stable_baselines3:A2C",
    "qrdqn": "sb3_contrib:QRDQN",
    "trpo": "sb3_contrib:TRPO",
    "maskable-ppo": "sb3_contrib:MaskablePPO",
    "recurrent-ppo": "sb3_contrib:RecurrentPPO",
    "ars": "sb3_contrib:ARS",
}


def known_agents() -> dict[str, str]:
    """Each name with its `module:Class`. A plugin cannot take over a built-in name."""
    plugins = {plugin.name: plugin.value for plugin in entry_points(group=PLUGIN_GROUP)}
    return AGENTS | {name: target for name, target in sorted(plugins.items()) if name not in AGENTS}


def find_agent(name: Any) -> Any:
    """The class, or factory, that a name or a `module:Class` stands for."""
    if callable(name):
        return name
    if not isinstance(name, str):
        raise ValueError(f"an agent is given by name, as module:Class or as a class, not as {name!r}")
    if ":" not in name:
        known = known_agents()
        check_name("agent", name, known)
    module, _, attribute = (name if ":" in name else known[name]).partition(":")
    if module.endswith(".py"):
        raise ValueError(f"write module:Class without the .py, as in {Path(module).stem}:{attribute}")
    found: Any = import_extra(module, name)
    for part in attribute.split("."):
        check_name(f"name in {module}", part, dir(found) if hasattr(found, part) else _public(found))
        found = getattr(found, part)
    if not callable(found):
        raise ValueError(f"{name} is not a class")
    return found


def find_env(env_id: str) -> EnvSpec:
    """The spec of an id or a `module:id`. Unlike an id, it works in a process that has not registered it."""
    module, _, name = env_id.rpartition(":")
    if module:
        importlib.import_module(module)
    if name not in gym.registry and Path(env_id).is_file():
        raise ValueError(f"{env_id} is a file. Use GridWorld-v0 with the option map_file, or Tabular-v0 with mdp")
    check_name("env", name, {**ENVIRONMENTS, **gym.registry})
    return gym.registry[name]


def make_env(env_id: str, options: dict[str, Any]) -> gym.Env[Any, Any]:
    """`gym.make`, but text is refused for a yes-or-no option, where other people's envs would take "no" as true."""
    spec = find_env(env_id)
    parameters = inspect.signature(env_class(spec)).parameters
    for name, value in options.items():
        if name in parameters and isinstance(parameters[name].default, bool) and isinstance(value, str):
            check_flag(name, value)
    return gym.make(spec, **options)


def env_class(spec: EnvSpec) -> Any:
    return load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point


def is_sb3_class(kind: Any) -> bool:
    return hasattr(kind, "policy_aliases")


def _public(holder: Any) -> list[str]:
    return [name for name in dir(holder) if not name.startswith("_")]
