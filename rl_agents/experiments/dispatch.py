"""Send the runs that a store lacks to the workers, and store each batch as it finishes."""

import dataclasses
import sys
from concurrent.futures import Executor, Future, as_completed
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from rl_agents.experiments.plan import Plan
from rl_agents.experiments.single_run import Failure, FinishedRun, train
from rl_agents.experiments.store import Store
from rl_agents.training.reporting import progress_console
from rl_envs.rendering.text import printable

RunName = tuple[str, int]  # folder and seed
Batch = tuple[str, list[int]]
MIN_BATCHES = 16  # so that all workers have some


def with_folders(plan: Plan, store: Store) -> tuple[Plan, list[RunName]]:
    """The plan with the folders that the store gives it, and the runs that those lack, seed by seed."""
    places = {folder: store.folder_for(folder, seeds) for folder, seeds in _seeds(plan).items()}
    for entry in _entries(plan):
        entry["folder"] = places[entry["folder"]][0]
    lacking = {name: set(seeds) for name, seeds in places.values()}
    missing = [(name, seed) for seed in plan.manifest["seeds"] for name in lacking if seed in lacking[name]]
    payloads = {places[folder][0]: each for folder, each in plan.payloads.items()}
    return dataclasses.replace(plan, payloads=payloads), missing


def do_runs(
    plan: Plan, missing: list[RunName], store: Store, pool: Executor, progress_bar: bool
) -> dict[RunName, Failure]:
    total, failures = sum(map(len, _seeds(plan).values())), {}
    pending: dict[Future[Any], Batch] = {}
    if progress_bar and len(missing) < total:
        print(f"Reusing {total - len(missing):,} finished runs from {printable(store.path)}", file=sys.stderr)
    columns = "runs", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=progress_console(), disable=not progress_bar) as progress:
        task = progress.add_task("", total=total, completed=total - len(missing))
        try:
            for folder, seeds in _batches(plan, missing):
                pending[pool.submit(train, plan.payloads[folder][0], seeds)] = folder, seeds
            for future in as_completed(list(pending)):
                folder, seeds = pending.pop(future)
                for seed, failure in _store_batch(future, (folder, seeds), store).items():
                    failures[folder, seed] = failure
                    store.note_failure(folder, seed, failure)
                progress.advance(task, len(seeds))
        finally:
            for future, batch in pending.items():
                if not future.cancel() and future.done():
                    _store_batch(future, batch, store)
    return failures


def _batches(plan: Plan, missing: list[RunName]) -> list[Batch]:
    """Group the runs into batches, in the order of their first runs, so that all agents advance together."""
    batches: list[Batch] = []
    filling: dict[str, list[int]] = {}
    for folder, seed in missing:
        size = min(plan.payloads[folder][1], max(len(missing) // MIN_BATCHES, 1))
        if folder not in filling or len(filling[folder]) >= size:
            filling[folder] = []
            batches.append((folder, filling[folder]))
        filling[folder].append(seed)
    return batches


def _store_batch(future: Future[list[FinishedRun | Failure]], batch: Batch, store: Store) -> dict[int, Failure]:
    """Store a batch, and return its failures by seed. A run that cannot be stored has failed too."""
    folder, seeds = batch
    try:
        outcomes = dict(zip(seeds, future.result(), strict=True))
        store.add(folder, {seed: each for seed, each in outcomes.items() if isinstance(each, FinishedRun)})
    except Exception as error:
        return dict.fromkeys(seeds, Failure(str(error) or type(error).__name__))
    return {seed: each for seed, each in outcomes.items() if isinstance(each, Failure)}


def _entries(plan: Plan) -> list[dict[str, Any]]:
    return [entry for env in plan.manifest["envs"].values() for entry in env["agents"].values()]


def _seeds(plan: Plan) -> dict[str, list[int]]:
    """The seeds of each folder. Two agents that differ only in their label or their seeds share a folder."""
    seeds: dict[str, dict[int, None]] = {folder: {} for folder in plan.payloads}
    for entry in _entries(plan):
        seeds[entry["folder"]] |= dict.fromkeys(entry["seeds"])
    return {folder: list(each) for folder, each in seeds.items()}
