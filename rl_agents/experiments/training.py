"""One run, as a worker does it: train from one seed, and score at each checkpoint."""

import contextlib
import functools
import os
import pickle
import platform
import shutil
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
import numpy as np
from threadpoolctl import ThreadpoolController

from rl_agents.evaluation import Score, Scorer
from rl_agents.evaluation.generators import global_generators
from rl_agents.evaluation.policies import read_q
from rl_agents.experiments.registry import is_sb3_class
from rl_agents.experiments.setups import Setup
from rl_agents.experiments.sources import source_hash

PACKAGES = ("gymnasium", "numpy", "scipy", "numba", "stable_baselines3", "sb3_contrib", "torch", "sklearn")
_one_at_a_time = threading.Lock()  # SB3 draws on global generators, which threads would share


class Run(NamedTuple):
    record: dict[str, Any]  # the rows, and the package versions
    tables: dict[str, np.ndarray]  # the final policy and Q, where there is a model
    agent_file: tuple[str, bytes] | None  # suffix and content


class Failure(NamedTuple):
    message: str
    details: str = ""


class BudgetSpent(BaseException):
    """Stops an agent that asks for a step beyond the budget. No `except Exception` of the agent's can catch it."""


def pack(setup: Setup, sources: dict[str, str]) -> bytes:
    """Packed by cloudpickle, so that classes from a script or a notebook reach the workers of any executor."""
    return cloudpickle.dumps((setup, sources, _this_process()))


def train(packed_setup: bytes, seed: int) -> Run | Failure:
    """A failure is returned as text, since an exception might not survive the way back."""
    try:
        with _one_at_a_time:
            setup = _unpacked(packed_setup)
            with _one_thread(), global_generators(seed):
                return _Training(setup, seed).run()
    except (Exception, SystemExit) as error:
        return Failure(f"{type(error).__name__}: {error}", traceback.format_exc())


class _Training:
    def __init__(self, setup: Setup, seed: int) -> None:
        self.setup, self.seed = setup, seed
        options: dict[str, Any] = {"deterministic": setup.deterministic, "episodes": setup.episodes, "seed": seed}
        self.scorer = Scorer(setup.make_env(), setup.gamma, **options)
        self.rows: list[dict[str, Any]] = []
        self.steps, self.scoring_seconds, self.began = 0, 0.0, time.perf_counter()

    def run(self) -> Run:
        setup, budget = self.setup, self.setup.checkpoints[-1]
        if setup.is_ours:  # a counting wrapper would keep it off the compiled driver
            self.agent = setup.make_agent(self.seed)
            self.agent.learn(
                budget, pause_at=setup.checkpoints, on_pause=lambda agent: self._score(agent.num_timesteps)
            )
        else:
            self.agent = setup.make_agent(self.seed, lambda env: _Counted(env, lambda: self._before_step()))
            with contextlib.suppress(BudgetSpent):
                self.agent.learn(budget)
        while len(self.rows) < len(setup.checkpoints):
            self._score(self.agent.num_timesteps if setup.is_ours else self.steps)
        record = {"seed": self.seed, "rows": self.rows, "versions": _versions(setup.kind)}
        tables, agent_file = self._tables(), None
        try:
            agent_file = self._saved()
        except Exception as error:  # the scores are worth keeping all the same
            record["save_error"] = f"{type(error).__name__}: {error}"
        return Run(record, tables, agent_file)

    def _before_step(self) -> bool:
        """A checkpoint is scored just before the next step, when the agent has learnt all it will from those so far.

        Returns whether to cut the episode off, so that a loop over whole episodes can end by itself at the budget.
        """
        if self.steps == self.setup.checkpoints[-1]:
            raise BudgetSpent
        if self.steps == self.setup.checkpoints[len(self.rows)]:
            self._score(self.steps)
        self.steps += 1
        return self.steps == self.setup.checkpoints[-1] and not is_sb3_class(self.setup.kind)

    def _score(self, steps: int) -> None:
        paused = time.perf_counter()
        self.score = self.scorer(self.agent)
        row = {"checkpoint": self.setup.checkpoints[len(self.rows)], "timesteps": steps, **self.score.figures()}
        train_seconds = paused - self.began - self.scoring_seconds
        self.scoring_seconds += time.perf_counter() - paused
        times = {"train_seconds": train_seconds, "scoring_seconds": self.scoring_seconds}
        self.rows.append({**row, "scoring": "exact" if self.score.exact else "sampled", **times})

    def _tables(self) -> dict[str, np.ndarray]:
        if not isinstance(self.score, Score) or self.scorer.model is None:
            return {}
        q = read_q(self.agent, self.scorer.model)
        return {"policy": self.score.policy} | ({} if q is None else {"q": q})

    def _saved(self) -> tuple[str, bytes] | None:
        """The file that the agent's own `save` writes or, if it writes more, a zip of them."""
        if not hasattr(self.agent, "save"):
            return None
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "saved")).mkdir()
            self.agent.save(str(folder / "agent"))
            written = list(folder.iterdir())
            if len(written) != 1 or written[0].is_dir():
                written = [Path(shutil.make_archive(str(folder), "zip", folder))]
            return written[0].suffix, written[0].read_bytes()


class _Counted(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], before_step: Callable[[], bool]) -> None:
        super().__init__(env)
        self._before_step = before_step

    def action_masks(self) -> np.ndarray:
        """MaskablePPO insists on masks, also where the env has none."""
        if self.env.has_wrapper_attr("action_masks"):
            return self.env.get_wrapper_attr("action_masks")()
        return np.ones(gym.spaces.flatdim(self.action_space), bool)

    def step(self, action: Any) -> Any:
        is_last = self._before_step()
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated or is_last, info


@functools.lru_cache(maxsize=4)
def _unpacked(packed_setup: bytes) -> Setup:
    """Kept between runs, so that a user's rule is compiled once."""
    setup, sources, sender = pickle.loads(packed_setup)
    for module, expected in sources.items() if sender != _this_process() else ():
        if _first_hash(module) != expected:
            raise RuntimeError(f"the worker's {module} is not the code that this experiment began with; restart it")
    return setup


_first_hash = functools.cache(source_hash)  # a worker keeps running the code that it first imported


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Sums split over threads round differently, and the result must not depend on the machine's cores."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield


@functools.lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """The search is slow, and only an import can change its result."""
    return ThreadpoolController()


@functools.lru_cache(maxsize=16)
def _versions(kind: Any) -> dict[str, str]:
    names = (*PACKAGES, str(getattr(kind, "__module__", "")).partition(".")[0])
    loaded = {name: str(found) for name in names if (found := getattr(sys.modules.get(name), "__version__", None))}
    return {"python": platform.python_version(), "exact-rl": version("exact-rl"), **loaded}
