"""`compare`: check an experiment, do the runs that its folder lacks, and write the outputs."""

import contextlib
import dataclasses
import os
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import pandas as pd

from rl_agents.core.extras import import_extra
from rl_agents.core.search import SearchRange
from rl_agents.experiments import spec, workers as pools
from rl_agents.experiments.dispatch import do_runs, with_folders
from rl_agents.experiments.errors import error_prefix
from rl_agents.experiments.plan import Plan, prepare
from rl_agents.experiments.results import Results
from rl_agents.experiments.single_run import Failure
from rl_agents.experiments.spec import DEFAULTS
from rl_agents.experiments.store import Store
from rl_agents.experiments.tables import twin_notes
from rl_agents.experiments.toml_files import read_file
from rl_agents.experiments.tuning import tuned_plan
from rl_agents.planning import Objective
from rl_envs.rendering.text import printable
from rl_envs.utils.arguments import check_count
from rl_envs.utils.files import PathLike
from rl_envs.utils.signatures import show_keywords

SHOWN_FAILURES = 10
EXECUTION_OPTIONS = ("out", "workers", "executor", "scheduler", "progress_bar")
RUN_OPTIONS: tuple[str, ...] = ("total_timesteps", "gamma", "horizon", "criterion", "checkpoints", "episodes")
RUN_OPTIONS += ("deterministic", "wrappers", "real_steps")


class RunsFailed(RuntimeError):
    """Some of an experiment's runs failed.

    Args:
        results: The runs that did finish.
        failures: Each failed run's message and traceback, by its name.
        out: The results folder, or None if there is none.
    """

    def __init__(self, results: Results, failures: dict[str, Failure], out: PathLike | None) -> None:
        lines = [f"  {name}: {failure.message}" for name, failure in list(failures.items())[:SHOWN_FAILURES]]
        lines += [f"The tracebacks are in {Path(out, 'runs', '*', 'seed-*-failure.txt')}"] if out else []
        super().__init__("\n".join([f"{len(failures)} of the runs failed; running again retries only those.", *lines]))
        self.results, self.failures = results, failures


def compare(
    envs: Any = DEFAULTS["envs"],
    agents: Any = None,
    *,
    seeds: Any = None,
    total_timesteps: int = DEFAULTS["total_timesteps"],
    gamma: float | Objective | None = None,
    horizon: int | None = None,
    criterion: str | Objective | None = None,
    checkpoints: int = DEFAULTS["checkpoints"],
    episodes: int = DEFAULTS["episodes"],
    deterministic: bool = DEFAULTS["deterministic"],
    wrappers: Any = DEFAULTS["wrappers"],
    real_steps: bool = DEFAULTS["real_steps"],
    tune: int = 0,
    out: PathLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress_bar: bool = True,
) -> Results:
    """Train each agent on each env from each seed, with one gamma and one step budget, and score it as it learns.

    Args:
        envs: Ids, `module:Class`, env classes, functions that make an env, envs, `MDP`s, or dicts with one of those as
            `id` and any of `label`, `options`, `wrappers`, `total_timesteps`, `return_range` and `value_range`.
        agents: Names, `module:Class`, classes, or dicts with `name` and any of `label`, `settings`, `per_env`, `sweep`,
            `preset` and `seeds`. By default Q-learning, DQN and PPO.
        seeds: A number of seeds, counted from 0, or a list of them. By default 5, or 100 with the default agents.
        total_timesteps: The environment steps that each run trains for.
        gamma: The discount that agents train and are scored with, by default 0.99. Under the average criterion it is
            for training alone.
        horizon: Score only the rewards of this many steps; undiscounted, unless `gamma` is given.
        criterion: What is scored: "discounted", "total", "finite-horizon" or "average" (reward per step); or an
            `Objective`.
        checkpoints: How many times to score after the start, evenly spaced in environment steps.
        episodes: How many episodes make a score where there is no exact one.
        deterministic: Score the greedy policy or, if False, the one that `predict` samples from.
        wrappers: For each env that has none of its own, from the inside out: classes, functions of an env, names of
            Gymnasium's, `module:Class`, or dicts with one of those as `name` and its `options`.
        real_steps: Step a simulator itself in every run. By default our agents train on its twin (see `tabulate`),
            which draws the same steps with the same probabilities, much faster.
        tune: First try this many settings for each agent on each env, on other seeds, and keep the best.
        out: A folder for the runs and the outputs. Runs that it has already are not done again.
        workers: How many local processes train at once. By default one per core.
        executor: Any `concurrent.futures` executor to train on, in place of `workers`.
        scheduler: The address of a Dask scheduler to train on, in place of `workers`.
        progress_bar: Show a progress bar while it runs.
    """
    data = {"envs": envs, "agents": agents, "seeds": seeds, "total_timesteps": total_timesteps, "gamma": gamma}
    data |= {"checkpoints": checkpoints, "episodes": episodes, "deterministic": deterministic}
    data |= {"horizon": horizon, "criterion": criterion}
    data |= {"wrappers": wrappers or None, "real_steps": real_steps or None, "tune": tune or None}
    data = {name: value for name, value in data.items() if value is not None}
    command = f"compare({', '.join(f'{name}={_as_source(value)}' for name, value in data.items())})"
    return run(
        data, command, out=out, workers=workers, executor=executor, scheduler=scheduler, progress_bar=progress_bar
    )


def compare_file(path: PathLike, **where: Any) -> Results:
    """`compare`, for an experiment that is written in a file.

    Args:
        path: A TOML file whose keys are arguments of `compare`, such as `agents` and `seeds`.
    """
    data, text = read_file(path)
    return run(data, f"compare_file({os.fspath(path)!r})\n\n# {path}\n{text}", path, **where)


@dataclasses.dataclass(frozen=True)
class Tuning:
    """What `tune` returns.

    Args:
        settings: The best settings found, as keywords for the agent.
        trials: A row for each trial, with its settings and its score on the seeds that were used to choose.
        results: The chosen settings against the untuned ones, on new seeds.
    """

    settings: dict[str, Any]
    trials: pd.DataFrame
    results: Results

    def __repr__(self) -> str:
        return f"settings = {self.settings}\n\n{self.results}"


def tune(
    env: Any,
    agent: Any,
    trials: int = 50,
    *,
    seeds: Any = 20,
    ranges: dict[str, SearchRange] | None = None,
    **options: Any,
) -> Tuning:
    """Search an agent's settings for the best exact score, with Optuna. With `out`, a study resumes.

    Args:
        env: An id, an env, or anything else that can be one of `compare`'s `envs`.
        agent: A name, a class, or a dict as in `compare`'s `agents`. The settings that are given there stay fixed.
        trials: How many settings to try.
        seeds: A number or a list of seeds, on which the choice is then reported. The search has never seen them.
        ranges: By setting, a `Between`, `OneOf` or `Parts`, besides or in place of those in the agent's `Config`.
    """
    where = {name: options.pop(name) for name in EXECUTION_OPTIONS if name in options}
    entry = dict(agent) if isinstance(agent, Mapping) else {"name": agent}
    if entry.get("sweep"):
        raise ValueError("tune takes one agent, with no sweep; give ranges instead")
    agents = [entry | {"label": "tuned"}, entry | {"label": "untuned", "tune": False}]
    data = options | {"envs": [env], "agents": agents, "seeds": seeds, "tune": check_count("trials", trials)}
    given_options = (f"{name}={_as_source(value)}" for name, value in (options | {"seeds": seeds}).items())
    command = f"tune({', '.join([*map(_as_source, (env, agent, trials)), *given_options])})"
    results = run(data, command, ranges=ranges or {}, **where)
    study = results.manifest["envs"][results.envs[0]]["agents"]["tuned"]["tuning"]
    given = entry.get("settings", {}) | entry.get("per_env", {}).get(results.envs[0], {})
    rows = [trial["settings"] | {"score": trial["score"]} for trial in study["trials"]]
    return Tuning(study["settings"] | given, pd.json_normalize(rows), results)


show_keywords(compare_file, compare, EXECUTION_OPTIONS)
show_keywords(tune, compare, RUN_OPTIONS + EXECUTION_OPTIONS)


def run(
    data: dict[str, Any],
    command: str,
    source: PathLike | None = None,
    *,
    statistic: str = "mean",
    ranges: dict[str, SearchRange] | None = None,
    out: PathLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress_bar: bool = True,
) -> Results:
    pools.check_workers(workers, executor, scheduler)
    with error_prefix(str(source)) if source else contextlib.nullcontext():
        agents = data["agents"] if "agents" in data else spec.default_agents(data.get("seeds"))
        experiment = spec.Experiment.checked(data | {"agents": agents})
        plan = prepare(experiment, command)
    for line in twin_notes(plan.manifest) if progress_bar else ():
        print(printable(line), file=sys.stderr)
    if experiment.tune:
        import_extra("optuna", "tuning")
    scratch = tempfile.TemporaryDirectory(prefix="exact-rl-") if out is None else None
    store = Store(scratch.name if scratch else out or ".")
    with pools.opened(workers, executor, scheduler) as pool, store.locked():
        if experiment.tune:
            plan = tuned_plan(experiment, plan, ranges, store, pool, progress_bar)
        plan, missing = with_folders(plan, store)
        store.begin(plan.manifest, plan.models)
        failures = do_runs(plan, missing, store, pool, progress_bar)
        results = Results(store, plan.manifest, scratch)
        if out is not None:
            results.write_outputs(statistic)
    if failures:
        titled = {_title(plan, *name): failures[name] for name in missing if name in failures}
        raise RunsFailed(results, titled, out)
    return results


def _title(plan: Plan, folder: str, seed: int) -> str:
    pairs = (
        (env, agent, entry) for env, each in plan.manifest["envs"].items() for agent, entry in each["agents"].items()
    )
    return next(f"{agent} on {env}, seed {seed}" for env, agent, entry in pairs if entry["folder"] == folder)


def _as_source(value: Any) -> str:
    """A value as it would be typed in the call."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_as_source(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_source, value))}]"
    return getattr(value, "__name__", None) or repr(value)
