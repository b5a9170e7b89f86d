"""Finished runs on disk: one in `seed-N.zip`, or a batch in `seeds-N-M.zip`, with the agents in a file beside it."""

import contextlib
import io
import os
import re
import tempfile
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rl_agents.experiments.single_run import FinishedRun
from rl_envs.state import NO_FILE, content_hash
from rl_envs.utils.archive import DamagedFile, read_archive, write_archive
from rl_envs.utils.files import atomic_write


class StoredRun(NamedTuple):
    path: Path
    record: dict[str, Any]
    batch_index: int | None  # None for a single run

    def has_agent(self) -> bool:
        """Whether its agent's file, if it has one, is as it was written."""
        name = self.record["agent_file"]
        return name is None or content_hash(self.path.with_name(name)) == self.record.get("agent_hash")

    def tables(self) -> dict[str, np.ndarray]:
        arrays = read_archive(self.path, "run")[1]
        return arrays if self.batch_index is None else {name: each[self.batch_index] for name, each in arrays.items()}

    def agent_file(self) -> Path:
        """The path of its agent. One of a batch is first extracted: beside the zip, or else to a temporary folder."""
        path = self.path.with_name(self.record["agent_file"])
        if self.batch_index is None:
            return path
        if not self.has_agent():
            raise DamagedFile(f"{path} is missing or damaged; run the comparison again")
        with zipfile.ZipFile(path) as agents:
            name = Path(agents.namelist()[self.batch_index]).name
            content = agents.read(name)
        folder = path.parent if os.access(path.parent, os.W_OK) else Path(tempfile.mkdtemp(prefix="exact-rl-"))
        with atomic_write(folder / name) as file:
            file.write(content)
        return folder / name


def write_runs(folder: Path, runs: dict[int, FinishedRun]) -> None:
    """The records are written last, so a run that has one is whole."""
    agent_fields: dict[str, Any] = {"agent_file": None}
    first, is_batch = next(iter(runs.values())), len(runs) > 1
    stem = f"seeds-{min(runs)}-{max(runs)}" if is_batch else f"seed-{min(runs)}"
    if first.agent_file is not None:
        path = folder / (f"{stem}-agents.zip" if is_batch else f"{stem}-agent{first.agent_file[0]}")
        with atomic_write(path) as file:
            file.write(_zipped_agents(runs) if is_batch else first.agent_file[1])
        agent_fields = {"agent_file": path.name, "agent_hash": content_hash(path)}
    records = [run.record | {"inputs": _on_this_machine(run.record["inputs"])} | agent_fields for run in runs.values()]
    if is_batch:  # only our own agents come in batches, so all have the same tables
        tables = {name: np.stack([run.tables[name] for run in runs.values()]) for name in first.tables}
        write_archive(folder / f"{stem}.zip", "run", {"runs": records}, tables)
    else:
        write_archive(folder / f"{stem}.zip", "run", records[0], first.tables)


def read_runs(folder: Path, seeds: Collection[int]) -> dict[int, StoredRun]:
    found: dict[int, StoredRun] = {}
    wanted, lowest, highest = set(seeds), min(seeds), max(seeds)
    for name in sorted(os.listdir(folder)) if folder.is_dir() else ():
        ends = re.fullmatch(r"seeds?-(\d+)(?:-(\d+))?\.zip", name)
        if ends and int(ends[1]) <= highest and int(ends[2] or ends[1]) >= lowest:
            with contextlib.suppress(FileNotFoundError, DamagedFile):
                header = read_archive(folder / name, "run")[0]
                for batch_index, record in enumerate(header["runs"]) if "runs" in header else [(None, header)]:
                    if (seed := record["seed"]) in wanted and not (seed in found and found[seed].has_agent()):
                        found[seed] = StoredRun(folder / name, record, batch_index)
    return found


def _on_this_machine(inputs: dict[str, str]) -> dict[str, str]:
    """Drop the inputs that exist only on the worker or only here, since those could never be checked for reuse."""
    return {path: digest for path, digest in inputs.items() if os.path.exists(path) != (digest == NO_FILE)}


def _zipped_agents(runs: dict[int, Any]) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w") as agents:
        for seed, run in runs.items():
            agents.writestr(f"seed-{seed}-agent{run.agent_file[0]}", run.agent_file[1])
    return content.getvalue()
