"""From an experiment to its plan. Every env and agent is built once here, so that mistakes show before any run."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rl_agents.algorithms.deep.base import NetworkAgent
from rl_agents.evaluation import Scorer
from rl_agents.evaluation.regret import gaps_by_steps_left
from rl_agents.experiments.env_maker import EnvMaker, pickled_env
from rl_agents.experiments.errors import error_prefix
from rl_agents.experiments.identity import identify
from rl_agents.experiments.payloads import pack
from rl_agents.experiments.presets import preset
from rl_agents.experiments.registry import find_agent, find_env
from rl_agents.experiments.scores import score_ranges
from rl_agents.experiments.setups import Setup
from rl_agents.experiments.spec import AgentChoice, EnvChoice, Experiment, shown
from rl_agents.experiments.twins import can_train_on, twin_of
from rl_agents.jit.user_code import is_ours
from rl_agents.planning import PlanningError, optimum, policy_values
from rl_agents.planning.policies import uniform_policy
from rl_agents.training.agent import Agent
from rl_envs import MDP, TabularEnv
from rl_envs.env.layers import changes_nothing, wrappers
from rl_envs.extraction import env_model, follows_its_table, known_model, remembered, warn_of_traps
from rl_envs.model.observations import StateNumbers
from rl_envs.problems.maps import MAX_MAP_BYTES
from rl_envs.rendering.text import printable
from rl_envs.state import Fingerprint, Snapshot, global_generators
from rl_envs.utils.files import read_text

NETWORK_STEP_COST = 10  # a network's step takes at least as long as this many tabular ones
BATCH_STEPS, MAX_BATCH = 5_000_000, 100  # a killed worker loses its batch, so keep one under a second


@dataclass(frozen=True)
class Plan:
    manifest: dict[str, Any]  # plain data: what the experiment is, and where its runs are kept
    payloads: dict[str, tuple[bytes, int]]  # by folder: a setup, packed for a worker, and its batch size
    models: dict[str, MDP]  # by file name
    keeps_agents: bool  # or only their scores


def prepare(experiment: Experiment, command: str, keeps_agents: bool = True) -> Plan:
    manifest: dict[str, Any] = {
        "command": command,
        "gamma": experiment.gamma,
        "deterministic": experiment.deterministic,
    }
    manifest["objective"] = experiment.objective.settings
    seeds = list(dict.fromkeys(seed for agent in experiment.agents for seed in agent.seeds))
    plan = Plan({**manifest, "seeds": seeds, "envs": {}}, {}, {}, keeps_agents)
    kinds, makers = {}, {}
    for agent in experiment.agents:
        with error_prefix(agent.key):
            kinds[agent.label] = find_agent(agent.name)
    for choice in experiment.envs:
        with error_prefix(choice.key):
            makers[choice.label] = _maker(choice)
    # Building them may change the user's globals, which would change the runs' identity, so those are restored.
    with Snapshot([*kinds.values(), *(maker.creator for maker in makers.values())]).restoring():
        dry_runs = [
            each
            for choice in experiment.envs
            for each in _add_env(plan, experiment, choice, makers[choice.label], kinds)
        ]
        unsuited: dict[str, ValueError] = {}
        for place, agent, setup in dry_runs:
            try:
                with error_prefix(place), global_generators():
                    setup.make_agent(0, setup.env.make)
            except ValueError as error:
                is_refusal = isinstance(error.__cause__ or error, ValueError | NotImplementedError | AssertionError)
                # An agent with settings is never left out, since the fault may be in those.
                if not (is_refusal and agent.optional) or agent.settings or agent.per_env:
                    raise
                unsuited.setdefault(agent.label, error)
    if not unsuited:
        return plan
    experiment.agents = [agent for agent in experiment.agents if agent.label not in unsuited]
    if not experiment.agents:
        raise next(iter(unsuited.values()))
    for refusal in unsuited.values():
        print(printable(f"Leaving out {refusal}"), file=sys.stderr)
    return prepare(experiment, command, keeps_agents)


def _add_env(
    plan: Plan, experiment: Experiment, choice: EnvChoice, maker: EnvMaker, kinds: dict[str, Any]
) -> list[tuple[str, AgentChoice, Setup]]:
    """Add an env and its setups to the plan. Returns each setup, with its place for error messages and its agent."""
    with error_prefix(choice.key):
        env, scorer = _env_and_scorer(maker, experiment, choice)
        maker, model = _without_files(maker, env), scorer.model
        twin = None if experiment.real_steps else twin_of(scorer)
        env_id = choice.id if isinstance(choice.id, str) else getattr(env.unwrapped.spec, "id", None)
        entry = plan.manifest["envs"][choice.label] = {
            "id": env_id or type(env.unwrapped).__name__,
            "registered_as": env_id,
            "options": {name: shown(value) for name, value in choice.options.items()},
            "wrappers": [type(each).__name__ for each in wrappers(env) if not changes_nothing(each)][::-1],
            "total_timesteps": choice.total_timesteps,
            "time_limit": scorer.scored_env.time_limit,
            "agents": {},
            "ranges": score_ranges(scorer),
            "reason": scorer.reason,
            "has_reward_noise": model is not None and model.has_reward_noise,
            **_reference_scores(scorer, twin, plan),
        }
        explored = remembered(env)
    if model is not None:
        warn_of_traps(model.mdp, model.time_limit)
    dry_runs = []
    for agent in experiment.agents:
        with error_prefix(place := f"{agent.key} ({agent.label}) on {choice.label}"):
            setup = _setup(experiment, choice, maker, scorer, twin, agent, kinds[agent.label], env_id)
            setup = dataclasses.replace(setup, keeps_agent=plan.keeps_agents)
            folder, fingerprint = identify(setup, env, entry["id"].removeprefix("rl_envs/"))
            plan.payloads[folder] = pack(setup, fingerprint, explored), setup.batch_size
        settings = {name: shown(value) for name, value in setup.settings.items()}
        entry["agents"][agent.label] = {
            "name": shown(agent.name).strip('"'),
            "settings": settings,
            "folder": folder,
            "seeds": agent.seeds,
            "on_twin": setup.on_twin,
        }
        dry_runs.append((place, agent, setup))
    return dry_runs


def _maker(choice: EnvChoice) -> EnvMaker:
    source = choice.id
    options = {name: value for name, value in choice.options.items() if name != "render_mode" or value != "human"}
    wrapping = tuple((each.name, each.options) for each in choice.wrappers)
    if not isinstance(source, gym.Env):
        return EnvMaker(find_env(source) if isinstance(source, str) else source, options, wrapping)
    # If its id and options rebuild the same problem, use those: unlike a pickle, they can take further options.
    spec, model = source.unwrapped.spec, known_model(source)
    if spec is not None and model is not None and all(map(changes_nothing, wrappers(source))):
        own = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
        own["max_episode_steps"] = model.time_limit or -1
        with contextlib.suppress(Exception):
            again = known_model(EnvMaker(find_env(spec.id), own).make())
            if again is not None and again.mdp.digest == model.mdp.digest:
                return EnvMaker(find_env(spec.id), own | options, wrapping)
    return EnvMaker(pickled_env(source), options, wrapping)


def _env_and_scorer(maker: EnvMaker, experiment: Experiment, choice: EnvChoice) -> tuple[Any, Scorer]:
    """The env and its scorer, once it is sure that each run will get the same problem."""
    with global_generators(0):
        env = maker.make()
    scorer = Scorer(env, experiment.objective, **choice.ranges)
    if scorer.model is not None:
        with global_generators(1):
            other = maker.make()
        if other.unwrapped is env.unwrapped:
            raise ValueError(
                "this function returns the same env each time; pass that env itself, or make a new one in it"
            )
        again = Scorer(other, experiment.objective).model
        if again is None or again.mdp.digest != scorer.model.mdp.digest:
            raise ValueError(
                "this env is another problem each time that it is made, so its runs cannot be compared. Fix what is "
                "random by an option, or make the env once and pass that"
            )
    return env, scorer


def _setup(
    experiment: Experiment,
    env: EnvChoice,
    maker: EnvMaker,
    scorer: Scorer,
    twin: Any,
    agent: AgentChoice,
    kind: Any,
    env_id: str | None,
) -> Setup:
    model = scorer.model
    is_tabular = isinstance(kind, type) and issubclass(kind, Agent) and hasattr(kind, "rows")
    if (
        is_tabular
        and model is not None
        and model.variant is None
        and isinstance(scorer.scored_env.env.unwrapped, TabularEnv)
    ):
        options = {name: value for name, value in maker.options.items() if name != "observation"}  # it needs the state
        maker = dataclasses.replace(maker, options=options)
    settings = preset_for(agent, kind, env_id, given := agent.settings_on(env.label)) | given
    steps = sorted({at * env.total_timesteps // experiment.checkpoints for at in range(experiment.checkpoints + 1)})
    expected = (model.mdp.digest, model.time_limit) if model else None
    on_twin = can_train_on(twin, kind)
    return Setup(
        maker,
        expected,
        kind,
        settings,
        experiment.gamma,
        experiment.objective,
        steps,
        experiment.episodes,
        experiment.deterministic,
        env.ranges,
        _batch_size(kind, twin if on_twin else scorer.scored_env.env, env.total_timesteps),
        on_twin,
    )


def preset_for(agent: AgentChoice, kind: Any, env_id: str | None, given: dict[str, Any]) -> dict[str, Any]:
    settings = preset(kind if agent.preset is True else agent.preset, env_id) if agent.preset else {}
    if replaces_epsilon(given):
        settings.pop("epsilon", None)
    return settings


def replaces_epsilon(names: Iterable[str]) -> bool:
    """Whether these settings choose the exploration in another way than by `epsilon`."""
    return any(name.startswith(("exploration_", "temperature")) for name in names)


def _batch_size(kind: Any, env: Any, steps: int) -> int:
    """How many runs to send and store together. Only our compiled agents are quick enough for more than one."""
    model = known_model(env)
    is_compiled = is_ours(kind) and getattr(kind, "can_compile", False)
    if not is_compiled or model is None or not follows_its_table(env.unwrapped):
        return 1
    cost = NETWORK_STEP_COST if issubclass(kind, NetworkAgent) else 1
    return min(max(BATCH_STEPS // (cost * steps + 20 * model.mdp.action_mask.size), 1), MAX_BATCH)


def _without_files(maker: EnvMaker, env: gym.Env[Any, Any]) -> EnvMaker:
    """Put each file's content in place of its path: a worker may not see the file, and it may be edited meanwhile."""
    options = dict(maker.options)
    if isinstance(env.unwrapped, TabularEnv):
        if options.get("map_file") is not None:
            options["map"] = read_text(options.pop("map_file"), MAX_MAP_BYTES)
        if isinstance(options.get("mdp"), str | Path):
            options["mdp"] = env.unwrapped.mdp
    return dataclasses.replace(maker, options=options)


def _for_the_report(mdp: MDP) -> MDP:
    """Not all observations can be saved. Short ones are kept as labels, which say where a mistake was made."""
    stored, seen = mdp.seen_as(StateNumbers(mdp.n_states)), mdp.observations
    if mdp.state_labels is not None or not seen.short_text(0):
        return stored
    return stored.replace(state_labels=[f"seen as {seen.short_text(at) or '...'}" for at in range(mdp.n_states)])


def _reference_scores(scorer: Scorer, twin: Any, plan: Plan) -> dict[str, Any]:
    """The scores of the optimal and the uniform policy, between which others are normalised."""
    if scorer.model is None:
        return {"model": None, "optimal_value": np.nan, "optimal_episode_return": np.nan, "uniform_value": np.nan}
    mdp, best = scorer.model.mdp, optimum(scorer.model.mdp, scorer.objective)
    uniform = episode_return = np.nan
    with contextlib.suppress(PlanningError):
        uniform = policy_values(mdp, uniform_policy(mdp.action_mask), scorer.objective).value
    with contextlib.suppress(ValueError):  # it may need the state, where the time limit needs another model
        episode_return = scorer(best).figures()["episode_return"]
    largest_gap = np.inf
    with contextlib.suppress(PlanningError):
        if (model := scorer.model_of_any_play) is not None:
            played = [model] if twin is None else [model, env_model(twin)]
            gaps = (gaps_by_steps_left(each.mdp, each.time_limit, plan.manifest["gamma"]) for each in played)
            largest_gap = float(max(map(np.nanmax, gaps)))
    stored = _for_the_report(mdp)
    name = Fingerprint().of(stored)
    plan.models[name] = stored
    references = {"optimal_value": best.value, "optimal_episode_return": episode_return, "uniform_value": uniform}
    return {"model": name, "notes": list(scorer.notes(scorer.model)), "largest_gap": largest_gap, **references}
