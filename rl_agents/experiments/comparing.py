"""`compare`: check an experiment, do the runs that its folder lacks, and write the outputs."""

import contextlib
import dataclasses
import os
import sys
import tempfile
from concurrent.futures import Executor, Future, as_completed
from pathlib import Path
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from rl_agents.experiments import spec
from rl_agents.experiments import workers as pools
from rl_agents.experiments.preparing import Plan, prepare
from rl_agents.experiments.results import Results
from rl_agents.experiments.spec import DEFAULTS
from rl_agents.experiments.store import Store
from rl_agents.experiments.toml_files import read_file
from rl_agents.experiments.training import Failure, Run, train
from rl_agents.training.reporting import progress_console
from rl_envs.model.files import PathLike
from rl_envs.rendering.text import printable

RunName = tuple[str, int]  # folder and seed
Batch = tuple[str, list[int]]
MIN_BATCHES = 16  # so that all workers have some
SHOWN_FAILURES = 10


class RunsFailed(RuntimeError):
    """Some runs failed. `results` has the others, and `failures` each one's message and traceback."""

    def __init__(self, results: Results, failures: dict[str, Failure], out: PathLike | None) -> None:
        lines = [f"  {name}: {failure.message}" for name, failure in list(failures.items())[:SHOWN_FAILURES]]
        lines += [f"The tracebacks are in {Path(out, 'runs', '*', 'seed-*-failure.txt')}"] if out else []
        super().__init__("\n".join([f"{len(failures)} of the runs failed; running again retries only those.", *lines]))
        self.results, self.failures = results, failures


def compare(
    envs: Any = DEFAULTS["envs"],
    agents: Any = DEFAULTS["agents"],
    *,
    seeds: Any = DEFAULTS["seeds"],
    total_timesteps: int = DEFAULTS["total_timesteps"],
    gamma: float = DEFAULTS["gamma"],
    checkpoints: int = DEFAULTS["checkpoints"],
    episodes: int = DEFAULTS["episodes"],
    deterministic: bool = DEFAULTS["deterministic"],
    wrappers: Any = DEFAULTS["wrappers"],
    out: PathLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress_bar: bool = True,
) -> Results:
    """Train each agent on each env from each seed, with one gamma and one step budget, and score it as it learns.

    Args:
        envs: Ids, `module:Class`, env classes, functions that make an env, envs, `MDP`s, or dicts with one of those
            as `id` and any of `label`, `options`, `wrappers`, `total_timesteps`, `return_range` and `value_range`.
        agents: Names, `module:Class`, classes, or dicts with `name` and any of `label`, `settings`, `sweep`, `preset`.
        seeds: A number of seeds, counted from 0, or a list of them.
        checkpoints: How many times to score after the start, evenly spaced in environment steps.
        episodes: How many episodes make a score where there is no exact one.
        deterministic: Score the greedy policy or, if False, the one that `predict` samples from.
        wrappers: For each env that has none of its own, from the inside out: classes, functions of an env, names of
            Gymnasium's, `module:Class`, or dicts with one of those as `name` and its `options`.
        out: A folder for the runs and the outputs. Runs that it has already are not done again.
        workers, executor, scheduler: A number of local processes (by default one per core), any
            `concurrent.futures` executor, or the address of a Dask scheduler.
    """
    data = {"envs": envs, "agents": agents, "seeds": seeds, "total_timesteps": total_timesteps, "gamma": gamma}
    data |= {"checkpoints": checkpoints, "episodes": episodes, "deterministic": deterministic}
    data |= {"wrappers": wrappers} if wrappers else {}
    command = f"compare({', '.join(f'{name}={_source(value)}' for name, value in data.items())})"
    return run(
        data, command, out=out, workers=workers, executor=executor, scheduler=scheduler, progress_bar=progress_bar
    )


def compare_file(path: PathLike, **where: Any) -> Results:
    """`compare` for a TOML file with the same keys. Takes `out`, `workers`, `executor`, `scheduler`, `progress_bar`."""
    data, text = read_file(path)
    return run(data, f"compare_file({os.fspath(path)!r})\n\n# {path}\n{text}", path, **where)


def run(
    data: dict[str, Any],
    command: str,
    source: PathLike | None = None,
    *,
    statistic: str = "mean",
    out: PathLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress_bar: bool = True,
) -> Results:
    pools.check_workers(workers, executor, scheduler)
    with spec.located(str(source)) if source else contextlib.nullcontext():
        plan = prepare(spec.Experiment.checked(data), command)
    scratch = tempfile.TemporaryDirectory(prefix="exact-rl-") if out is None else None
    store = Store(scratch.name if scratch else out or ".")
    with pools.opened(workers, executor, scheduler) as pool, store.locked():
        plan, missing = _placed(plan, store)
        store.begin(plan.manifest, plan.models)
        failures = _do_runs(plan, missing, store, pool, progress_bar)
        results = Results(store, plan.manifest, scratch)
        if out is not None:
            results.write_outputs(statistic)
    if failures:
        titled = {_title(plan, *name): failures[name] for name in missing if name in failures}
        raise RunsFailed(results, titled, out)
    return results


def _placed(plan: Plan, store: Store) -> tuple[Plan, list[RunName]]:
    """The plan with the folders that the store gives it, and the runs that those lack, seed by seed."""
    seeds = plan.manifest["seeds"]
    places = {folder: store.place(folder, seeds) for folder in plan.parcels}
    for entry in (entry for env in plan.manifest["envs"].values() for entry in env["agents"].values()):
        entry["folder"] = places[entry["folder"]][0]
    lacking = {name: set(each) for name, each in places.values()}
    missing = [(name, seed) for seed in seeds for name in lacking if seed in lacking[name]]
    return dataclasses.replace(
        plan, parcels={places[folder][0]: each for folder, each in plan.parcels.items()}
    ), missing


def _do_runs(
    plan: Plan, missing: list[RunName], store: Store, pool: Executor, is_shown: bool
) -> dict[RunName, Failure]:
    total, failures = len(plan.parcels) * len(plan.manifest["seeds"]), {}
    pending: dict[Future[Any], Batch] = {}
    if is_shown and len(missing) < total:
        print(f"Reusing {total - len(missing):,} finished runs from {printable(store.path)}", file=sys.stderr)
    columns = "runs", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=progress_console(), disable=not is_shown) as progress:
        task = progress.add_task("", total=total, completed=total - len(missing))
        try:
            for folder, seeds in _batches(plan, missing):
                pending[pool.submit(train, plan.parcels[folder][0], seeds)] = folder, seeds
            for future in as_completed(list(pending)):
                folder, seeds = pending.pop(future)
                for seed, failure in _keep(future, (folder, seeds), store).items():
                    failures[folder, seed] = failure
                    store.note_failure(folder, seed, failure)
                progress.advance(task, len(seeds))
        finally:
            for future, batch in pending.items():
                if not future.cancel() and future.done():
                    _keep(future, batch, store)
    return failures


def _batches(plan: Plan, missing: list[RunName]) -> list[Batch]:
    """In the order of their first runs, so that all agents get on together."""
    batches: list[Batch] = []
    filling: dict[str, list[int]] = {}
    for folder, seed in missing:
        size = min(plan.parcels[folder][1], max(len(missing) // MIN_BATCHES, 1))
        if folder not in filling or len(filling[folder]) >= size:
            filling[folder] = []
            batches.append((folder, filling[folder]))
        filling[folder].append(seed)
    return batches


def _keep(future: Future[list[Run | Failure]], batch: Batch, store: Store) -> dict[int, Failure]:
    """Store a batch, and return its failures by seed. A run that cannot be stored has failed too."""
    folder, seeds = batch
    try:
        outcomes = dict(zip(seeds, future.result(), strict=True))
        store.add(folder, {seed: each for seed, each in outcomes.items() if isinstance(each, Run)})
    except Exception as error:
        return dict.fromkeys(seeds, Failure(str(error) or type(error).__name__))
    return {seed: each for seed, each in outcomes.items() if isinstance(each, Failure)}


def _title(plan: Plan, folder: str, seed: int) -> str:
    pairs = (
        (env, agent, entry) for env, each in plan.manifest["envs"].items() for agent, entry in each["agents"].items()
    )
    return next(f"{agent} on {env}, seed {seed}" for env, agent, entry in pairs if entry["folder"] == folder)


def _source(value: Any) -> str:
    """A value as it would be typed in the call."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_source(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_source, value))}]"
    return getattr(value, "__name__", None) or repr(value)
