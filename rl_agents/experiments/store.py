"""A results folder. `docs/formats.md` describes it. A run is never changed or removed, unless it is damaged."""

import contextlib
import itertools
import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import filelock

from rl_agents.experiments.run_files import StoredRun, read_runs, write_runs
from rl_agents.experiments.single_run import Failure, FinishedRun
from rl_envs import MDP
from rl_envs.state import content_hash
from rl_envs.utils.archive import FORMAT_VERSION, DamagedFile, check_format, read_archive
from rl_envs.utils.files import PathLike, atomic_write

MANIFEST, EARLIER = "experiment.json", "earlier"
OUTPUTS = ("results.csv", "curves.png", "curves.pdf", "curves.svg", "report.html")


class Store:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        absolute = self.path.resolve()
        is_earlier = absolute.parent.name == EARLIER and (absolute.parent.parent / MANIFEST).is_file()
        self._root = absolute.parent.parent if is_earlier else self.path

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """One writer at a time. The system lets go of the lock if the process dies."""
        self._root.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self._root.resolve() / ".lock", is_singleton=True)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise ValueError(
                f"another comparison is writing to {self.path}; wait for it, or choose another folder"
            ) from None
        try:
            yield
        finally:
            lock.release()

    def manifest(self) -> dict[str, Any]:
        path = self.path / MANIFEST
        if not path.is_file():
            raise ValueError(f"{self.path} holds no results: it has no {MANIFEST}")
        try:
            manifest = json.loads(path.read_bytes())
            found, version = manifest["format"], int(manifest["version"])
            if version <= FORMAT_VERSION:
                _runs_of(manifest)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DamagedFile(f"{path} is not an exact-rl experiment file, or it is damaged ({error})") from None
        check_format(path, "experiment", found, version)
        return manifest

    def folder_for(self, folder: str, seeds: list[int]) -> tuple[str, list[int]]:
        """The folder for a setup's runs, and the seeds that it lacks.

        If the runs there have read a file that has changed since, it goes on to `folder`-2, `folder`-3 and so on.
        """
        for count in itertools.count(1):
            name = folder if count == 1 else f"{folder}-{count}"
            runs = self.runs(name, seeds)
            inputs = {each for run in runs.values() for each in run.record.get("inputs", {}).items()}
            if all(content_hash(path) == digest for path, digest in inputs):
                break
        return name, [seed for seed in seeds if seed not in runs or not runs[seed].has_agent()]

    def begin(self, manifest: dict[str, Any], models: dict[str, MDP]) -> None:
        """Make this the folder's experiment. Outputs that show runs which it does not include are set aside."""
        present = [name for name in (*OUTPUTS, MANIFEST) if (self.path / name).exists()]
        if present and not self._is_part_of(manifest):
            aside = next(path for at in itertools.count(1) if not (path := self.path / EARLIER / str(at)).exists())
            aside.mkdir(parents=True)
            for name in present:
                (self.path / name).rename(aside / name)
        for name, mdp in models.items():
            try:
                read_archive(self._model_path(name), "model")
            except (FileNotFoundError, DamagedFile):
                mdp.save(self._model_path(name))
        text = json.dumps({"format": "exact-rl experiment", "version": FORMAT_VERSION, **manifest}, indent=1)
        with atomic_write(self.path / MANIFEST) as file:
            file.write(text.encode())

    def model(self, name: str) -> MDP:
        return MDP.load(self._model_path(name))

    def add(self, folder: str, runs: dict[int, FinishedRun]) -> None:
        if runs:
            write_runs(self._root / "runs" / folder, runs)
        for seed in runs:
            self._failure_path(folder, seed).unlink(missing_ok=True)

    def note_failure(self, folder: str, seed: int, failure: Failure) -> None:
        path = self._failure_path(folder, seed)
        with contextlib.suppress(OSError), atomic_write(path) as file:  # the disk may be full
            file.write((failure.details or failure.message).encode(errors="replace"))

    def runs(self, folder: str, seeds: Collection[int]) -> dict[int, StoredRun]:
        """The stored runs of these seeds, leaving out damaged ones."""
        return read_runs(self._root / "runs" / folder, seeds)

    def _is_part_of(self, manifest: dict[str, Any]) -> bool:
        try:
            return (self.path / MANIFEST).is_file() and _runs_of(self.manifest()) <= _runs_of(manifest)
        except DamagedFile:
            return False

    def _failure_path(self, folder: str, seed: int) -> Path:
        return self._root / "runs" / folder / f"seed-{seed}-failure.txt"

    def _model_path(self, name: str) -> Path:
        return self._root / "models" / f"{name}.zip"


def _runs_of(manifest: dict[str, Any]) -> set[tuple[str, int]]:
    agents = [agent for env in manifest["envs"].values() for agent in env["agents"].values()]
    return {(agent["folder"], seed) for agent in agents for seed in agent.get("seeds", manifest["seeds"])}
