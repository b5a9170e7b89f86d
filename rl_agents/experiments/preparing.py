"""From an experiment to its setups. Every env and agent is built once here, so that mistakes show before any run."""

import functools
import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.evaluation import Scorer
from rl_agents.evaluation.generators import global_generators
from rl_agents.evaluation.policies import check_stochastic
from rl_agents.experiments.fingerprint import fingerprint
from rl_agents.experiments.presets import preset
from rl_agents.experiments.registry import env_class, find_agent, find_env, make_env
from rl_agents.experiments.setups import Setup
from rl_agents.experiments.sources import source_hashes
from rl_agents.experiments.spec import AgentChoice, EnvChoice, Experiment, located, shown
from rl_agents.learning import Planner, TabularAgent
from rl_agents.planning import PlanningError, optimum, policy_values
from rl_agents.planning.policies import uniform_policy
from rl_envs import MDP, NoExactModel, TabularEnv
from rl_envs.env.access import EnvModel, env_model, time_limit, warn_of_traps
from rl_envs.model.files import read_text
from rl_envs.problems.maps import MAX_MAP_BYTES


@dataclass(frozen=True)
class Plan:
    manifest: dict[str, Any]  # plain data: what the experiment is, and where its runs are kept
    setups: dict[str, Setup]  # by folder
    sources: dict[str, dict[str, str]]  # by folder: the hash of each module that the run depends on
    models: dict[str, MDP]  # by file name


def prepare(experiment: Experiment, command: str) -> Plan:
    manifest = {"command": command, "gamma": experiment.gamma, "deterministic": experiment.deterministic}
    plan = Plan({**manifest, "seeds": experiment.seeds, "envs": {}}, {}, {}, {})
    hashes_of = functools.cache(source_hashes)  # the points of a sweep share their files
    kinds = {}
    for agent in experiment.agents:
        with located(agent.key):
            kinds[agent.label] = find_agent(agent.name)
    for choice in experiment.envs:
        with located(choice.key):
            env = make_env(choice.id, choice.options)
            options, model = _without_files(choice.options, env), _model_or_none(env)
            entry = plan.manifest["envs"][choice.label] = {
                "id": choice.id,
                "options": {name: shown(value) for name, value in choice.options.items()},
                "total_timesteps": choice.total_timesteps,
                "time_limit": time_limit(env),
                "agents": {},
                **_references(model, experiment.gamma),
            }
        if model is not None:
            plan.models[entry["model"]] = model.mdp
            warn_of_traps(model)
        for agent in experiment.agents:
            with located(f"{agent.key} ({agent.label}) on {choice.label}"):
                setup = _setup(experiment, choice, options, agent, kinds[agent.label], is_exact=model is not None)
                folder, sources = _identity(setup, entry["model"], hashes_of)
                with global_generators():
                    check_stochastic(setup.make_agent(seed=0), setup.deterministic or setup.episodes is not None)
            plan.setups[folder], plan.sources[folder] = setup, sources
            settings = {name: shown(value) for name, value in setup.settings.items()}
            entry["agents"][agent.label] = {
                "name": shown(agent.name).strip('"'),
                "settings": settings,
                "folder": folder,
            }
    return plan


def _setup(
    experiment: Experiment, env: EnvChoice, options: dict[str, Any], agent: AgentChoice, kind: Any, is_exact: bool
) -> Setup:
    if isinstance(kind, type) and issubclass(kind, TabularAgent | Planner) and is_exact:
        options = {name: value for name, value in options.items() if name != "observation"}  # a table needs the state
    settings = preset(kind if agent.preset is True else agent.preset, env.id) if agent.preset else {}
    if any(name.startswith(("exploration_", "temperature")) for name in agent.settings):
        settings.pop("epsilon", None)  # the user has said in other words how to explore
    settings |= agent.settings
    steps = sorted({at * env.total_timesteps // experiment.checkpoints for at in range(experiment.checkpoints + 1)})
    is_recurrent = any("Lstm" in policy for policy in getattr(kind, "policy_aliases", ()))
    episodes = None if is_exact and not is_recurrent else experiment.episodes
    return Setup(find_env(env.id), options, kind, settings, experiment.gamma, steps, episodes, experiment.deterministic)


def _without_files(options: dict[str, Any], env: gym.Env[Any, Any]) -> dict[str, Any]:
    """Put each file's content in place of its path: a worker may not see the file, and it may be edited meanwhile."""
    options = {name: value for name, value in options.items() if name != "render_mode"}
    if isinstance(env.unwrapped, TabularEnv):
        if options.get("map_file") is not None:
            options["map"] = read_text(options.pop("map_file"), MAX_MAP_BYTES)
        if isinstance(options.get("mdp"), str | Path):
            options["mdp"] = env.unwrapped.mdp
    return options


def _model_or_none(env: gym.Env[Any, Any]) -> EnvModel | None:
    try:
        return env_model(env)
    except NoExactModel:
        return None


def _references(model: EnvModel | None, gamma: float) -> dict[str, Any]:
    """The scores of the optimal and the uniform policy, between which others are normalised."""
    if model is None:
        return {"model": None, "optimal_value": np.nan, "optimal_episode_return": np.nan, "uniform_value": np.nan}
    mdp, best = model.mdp, optimum(model.mdp, gamma)
    try:
        uniform = policy_values(mdp, uniform_policy(mdp.action_mask), gamma).value
    except PlanningError:
        uniform = np.nan
    episode_return = Scorer(model, gamma)(best).figures()["episode_return"]
    references = {"optimal_value": best.value, "optimal_episode_return": episode_return, "uniform_value": uniform}
    return {"model": fingerprint(mdp)[0], **references}


def _identity(setup: Setup, model: str | None, hashes_of: Callable[..., dict[str, str]]) -> tuple[str, dict[str, str]]:
    """The folder, named by the env, the class and a hash of all that decides the result; and the source hashes."""
    named = (each for given in (setup.env.kwargs, setup.options, setup.settings) for each in given.values())
    files = [_file_hash(each) for each in named if isinstance(each, str | Path) and os.path.isfile(each)]
    in_memory, modules = fingerprint([vars(setup), env_class(setup.env), model, files, version("exact-rl")])
    sources = hashes_of(frozenset({*modules, __name__}))
    key = fingerprint([in_memory, sources])[0]
    name = f"{setup.env.id}-{getattr(setup.kind, '__name__', 'agent')}"
    return f"{re.sub(r'[^A-Za-z0-9-]+', '_', name)[:80]}-{key}", sources


def _file_hash(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
