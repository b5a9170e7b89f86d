"""Agents and envs by name."""

import importlib
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import gymnasium as gym

from rl_agents.core.extras import import_extra
from rl_envs.registration import ENVIRONMENTS
from rl_envs.utils.arguments import check_name

PLUGIN_GROUP = "rl_agents.agents"
AGENTS = {
    "q-learning": "rl_agents:QLearning",
    "sarsa": "rl_agents:Sarsa",
    "expected-sarsa": "rl_agents:ExpectedSarsa",
    "double-q-learning": "rl_agents:DoubleQLearning",
    "differential-q-learning": "rl_agents:DifferentialQLearning",
    "sarsa-lambda": "rl_agents:SarsaLambda",
    "replay-q-learning": "rl_agents:ReplayQLearning",
    "dyna-q": "rl_agents:DynaQ",
    "td0": "rl_agents:TD0",
    "monte-carlo": "rl_agents:MonteCarlo",
    "td-lambda": "rl_agents:TDLambda",
    "monte-carlo-control": "rl_agents:MonteCarloControl",
    "prioritised-sweeping": "rl_agents:PrioritisedSweeping",
    "linear-q-learning": "rl_agents:LinearQLearning",
    "fitted-q-iteration": "rl_agents:FittedQIteration",
    "psrl": "rl_agents:PSRL",
    "ucbvi": "rl_agents:UCBVI",
    "ucrl2": "rl_agents:UCRL2",
    "r-max": "rl_agents:RMax",
    "optimistic-q-learning": "rl_agents:OptimisticQLearning",
    "ucb": "rl_agents:UCB",
    "thompson-sampling": "rl_agents:ThompsonSampling",
    "mcts": "rl_agents:MCTS",
    "reinforce": "rl_agents:Reinforce",
    "actor-critic": "rl_agents:ActorCritic",
    "linear-td": "rl_agents:LinearTD",
    "gradient-td": "rl_agents:GradientTD",
    "lstd": "rl_agents:LSTD",
    "fast-dqn": "rl_agents:FastDQN",
    "fast-ppo": "rl_agents:FastPPO",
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
    return _imported(name if ":" in name else known[name], name)


def find_env(env_id: str) -> Any:
    """The spec of an id or a `module:id`, or what `module:Class` or `module:function` names.

    Unlike an id, a spec works in a process that has not registered it.
    """
    module, _, name = env_id.rpartition(":")
    if module and not module.endswith(".py"):
        importlib.import_module(module)
    if name in gym.registry:
        return gym.registry[name]
    if Path(env_id).is_file():
        raise ValueError(f"{env_id} is a file. Use GridWorld-v0 with the option map_file, or Tabular-v0 with mdp")
    if not (module and name.replace(".", "").isidentifier()):
        check_name("env", name, {**ENVIRONMENTS, **gym.registry})
    return _imported(env_id, env_id)


def find_wrapper(name: Any) -> Any:
    """One of Gymnasium's by its name, or any as `module:Class`."""
    if callable(name):
        return name
    if not isinstance(name, str):
        raise ValueError(f"a wrapper is given by name, as module:Class or as a class, not as {name!r}")
    name = name.removeprefix("gymnasium.wrappers.")
    if ":" not in name:
        check_name("wrapper", name, gym.wrappers.__all__)
    return _imported(name if ":" in name else f"gymnasium.wrappers:{name}", name)


def _imported(target: str, needed_by: str) -> Any:
    module, _, attribute = target.partition(":")
    if module.endswith(".py"):
        raise ValueError(f"write module:Class without the .py, as in {Path(module).stem}:{attribute}")
    found: Any = import_extra(module, needed_by)
    for part in attribute.split("."):
        if not hasattr(found, part):
            check_name(f"name in {module}", part, [name for name in dir(found) if not name.startswith("_")])
        found = getattr(found, part)
    if not callable(found):
        raise ValueError(f"{needed_by} is not a class")
    return found
