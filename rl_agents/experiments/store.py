"""A results folder. `docs/formats.md` describes it. A finished run is never changed or removed."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np

from rl_agents.experiments.training import Failure, Run
from rl_envs import MDP
from rl_envs.model.archive import FORMAT_VERSION, check_format, read_archive, write_archive
from rl_envs.model.files import PathLike, atomic_write

MANIFEST, EARLIER = "experiment.json", "earlier"
OUTPUTS = ("results.csv", "curves.png", "report.html")


class Store:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        absolute = self.path.resolve()
        is_earlier = absolute.parent.name == EARLIER and (absolute.parent.parent / MANIFEST).is_file()
        self._root = absolute.parent.parent if is_earlier else self.path

    def manifest(self) -> dict[str, Any]:
        path = self.path / MANIFEST
        if not path.is_file():
            raise ValueError(f"{self.path} holds no results: it has no {MANIFEST}")
        try:
            manifest = json.loads(path.read_bytes())
            found, version = manifest["format"], int(manifest["version"])
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is not an exact-rl experiment file, or it is damaged ({error})") from None
        check_format(path, "experiment", found, version)
        return manifest

    def begin(self, manifest: dict[str, Any], models: dict[str, MDP]) -> None:
        """Make this the folder's experiment. Outputs that show runs which it does not include are set aside."""
        present = [name for name in (*OUTPUTS, MANIFEST) if (self.path / name).exists()]
        if present and not (MANIFEST in present and _runs_of(self.manifest()) <= _runs_of(manifest)):
            aside = next(path for at in itertools.count(1) if not (path := self.path / EARLIER / str(at)).exists())
            aside.mkdir(parents=True)
            for name in present:
                (self.path / name).rename(aside / name)
        for name, mdp in models.items():
            if not self._model_path(name).exists():
                mdp.save(self._model_path(name))
        text = json.dumps({"format": "exact-rl experiment", "version": FORMAT_VERSION, **manifest}, indent=1)
        with atomic_write(self.path / MANIFEST) as file:
            file.write(text.encode())

    def model(self, name: str) -> MDP:
        return MDP.load(self._model_path(name))

    def add(self, folder: str, seed: int, run: Run) -> None:
        """The record is written last, so a run that has one is whole."""
        agent_name = None
        if run.agent_file is not None:
            agent_name = f"seed-{seed}-agent{run.agent_file[0]}"
            with atomic_write(self.run_path(folder, seed).with_name(agent_name)) as file:
                file.write(run.agent_file[1])
        write_archive(self.run_path(folder, seed), "run", {**run.record, "agent_file": agent_name}, run.tables)
        self._failure_path(folder, seed).unlink(missing_ok=True)

    def note_failure(self, folder: str, seed: int, failure: Failure) -> None:
        with atomic_write(self._failure_path(folder, seed)) as file:
            file.write((failure.details or failure.message).encode(errors="replace"))

    def has(self, folder: str, seed: int) -> bool:
        return self.run_path(folder, seed).is_file()

    def read(self, folder: str, seed: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return read_archive(self.run_path(folder, seed), "run")

    def run_path(self, folder: str, seed: int) -> Path:
        return self._root / "runs" / folder / f"seed-{seed}.zip"

    def _failure_path(self, folder: str, seed: int) -> Path:
        return self.run_path(folder, seed).with_name(f"seed-{seed}-failure.txt")

    def _model_path(self, name: str) -> Path:
        return self._root / "models" / f"{name}.zip"


def _runs_of(manifest: dict[str, Any]) -> set[tuple[str, int]]:
    folders = [agent["folder"] for env in manifest["envs"].values() for agent in env["agents"].values()]
    return set(itertools.product(folders, manifest["seeds"]))
