"""One run, as a worker does it: train from one seed, and score at each checkpoint."""

import contextlib
import functools
import pickle
import platform
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from threadpoolctl import ThreadpoolController

from rl_agents.evaluation import Score, Scorer
from rl_agents.evaluation.networks import global_generators
from rl_agents.evaluation.policies import read_q
from rl_agents.experiments.setups import Setup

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
        return Run(record, self._tables(), self._saved())

    def _before_step(self) -> None:
        """A checkpoint is scored just before the next step, when the agent has learnt all it will from those so far."""
        if self.steps == self.setup.checkpoints[-1]:
            raise BudgetSpent
        if self.steps == self.setup.checkpoints[len(self.rows)]:
            self._score(self.steps)
        self.steps += 1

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
        """The file that the agent's own `save` writes, if it has one."""
        if not hasattr(self.agent, "save"):
            return None
        with tempfile.TemporaryDirectory() as folder:
            self.agent.save(str(Path(folder, "agent")))
            written = next((path for path in Path(folder).iterdir() if path.is_file()), None)
            return None if written is None else (written.suffix, written.read_bytes())


class _Counted(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], before_step: Callable[[], None]) -> None:
        super().__init__(env)
        self._before_step = before_step

    def step(self, action: Any) -> Any:
        self._before_step()
        return self.env.step(action)


@functools.lru_cache(maxsize=4)
def _unpacked(packed_setup: bytes) -> Setup:
    """Kept between runs, so that a user's rule is compiled once."""
    return pickle.loads(packed_setup)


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
