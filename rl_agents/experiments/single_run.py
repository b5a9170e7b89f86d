"""One run, as a worker does it: train from one seed, and score at each checkpoint.

Our agents pause at the checkpoints by themselves. Any other agent gets an env that counts its steps, scores it from
inside `step`, and stops it at the budget by raising `BudgetSpent`. Each run has seeded global generators and one
thread, and the user's globals are restored after it, so that its result does not depend on the worker or on earlier
runs.
"""

import contextlib
import functools
import io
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

import gymnasium as gym
import numpy as np
from threadpoolctl import ThreadpoolController

from rl_agents.adapters import is_sb3_class, read_q
from rl_agents.algorithms.deep.base import MAX_ENVS, NetworkAgent
from rl_agents.evaluation import SampledScore, Score, Scorer
from rl_agents.evaluation.regret import RecordRegret
from rl_agents.experiments.payloads import unpack
from rl_agents.experiments.setups import Setup
from rl_agents.planning import PlanningError
from rl_agents.training.episodes import MeanReturn
from rl_agents.training.observers import ReadOnlyPause
from rl_envs import NoExactModel, tabulate
from rl_envs.env.layers import INERT_WRAPPERS, has_stock_methods, is_one_of, may_read_counts, wrappers
from rl_envs.extraction import env_model
from rl_envs.state import Snapshot, global_generators, recording_inputs
from rl_envs.utils.cache import RecentCache

GRACE_STEPS = 10_000  # the most that a run may go over its budget, or else the budget again if that is more
PACKAGES = ("gymnasium", "numpy", "scipy", "numba", "stable_baselines3", "sb3_contrib", "torch", "sklearn")
# Quick runs share their env or twin, which a seeded reset restores fully, and their scorer, which caches scores.
_shared_envs: RecentCache[bytes, list[tuple[Any, Scorer]]] = RecentCache(8)
_one_at_a_time = threading.Lock()  # SB3 draws on global generators, which threads would share


class FinishedRun(NamedTuple):
    record: dict[str, Any]  # the rows, the package versions, and the files that were read
    tables: dict[str, np.ndarray]  # the final policy and Q, where there is a model
    agent_file: tuple[str, bytes] | None  # suffix and content


class Failure(NamedTuple):
    message: str
    details: str = ""


class BudgetSpent(BaseException):
    """Stops an agent that asks for a step beyond the budget. No `except Exception` of the agent's can catch it."""


def train(packed_setup: bytes, seeds: list[int]) -> list[FinishedRun | Failure]:
    with _one_at_a_time:
        return [_train_one(packed_setup, seed) for seed in seeds]


def _train_one(packed_setup: bytes, seed: int) -> FinishedRun | Failure:
    """A failure is returned as text, since an exception might not survive the way back."""
    try:
        setup = unpack(packed_setup)
        with _restoring_globals(setup), one_thread(), global_generators(seed), recording_inputs() as inputs:
            run = _Training(setup, seed, packed_setup).run()
        return run._replace(record=run.record | {"inputs": inputs})
    except (Exception, SystemExit) as error:
        return Failure(f"{type(error).__name__}: {error}", traceback.format_exc())


class _Training:
    def __init__(self, setup: Setup, seed: int, key: bytes) -> None:
        self.setup, self.seed, self.budget, self._key = setup, seed, setup.checkpoints[-1], key
        self._training_return, self._totals = MeanReturn(), np.zeros(2)  # episodes, and the sum of their returns
        self._envs: list[tuple[Any, Scorer]] = []  # those that it trains on, each with its scorer
        self._recorders: list[RecordRegret] = []
        self.rows: list[dict[str, Any]] = []
        self.reason = self.ending = ""
        self.steps, self.scoring_seconds, self.began = 0, 0.0, time.perf_counter()

    def run(self) -> FinishedRun:
        setup = self.setup
        self.agent = setup.make_agent(self.seed, self._make_env)
        if setup.is_ours:
            self._learn_with_pauses()
        else:
            try:
                self.agent.learn(self.budget)
            except BudgetSpent:
                # SB3's models act on all that they have learnt so far, so for them it is the normal end.
                self.ending = "" if is_sb3_class(setup.kind) else "cut short"
        while len(self.rows) < len(setup.checkpoints):
            self._score(self.agent.num_timesteps if setup.is_ours else self.steps)
        if self.ending == "cut short" and self.steps > self.budget and _is_same_policy(self.score, self.first_score):
            self.rows[-1]["timesteps"] = self.budget  # the steps beyond it have changed nothing
        rows = [row | {"ending": self.ending} for row in self.rows] if self.ending else self.rows
        record = {"seed": self.seed, "rows": rows, "versions": _versions(setup.kind), "reason": self.reason}
        try:
            agent_file = self._saved()
        except Exception as error:
            raise RuntimeError(f"the agent could not be saved: {type(error).__name__}: {error}") from error
        return FinishedRun(record, self._tables(), agent_file)

    def _learn_with_pauses(self) -> None:
        """A vector env takes `n_envs` steps at once, so each checkpoint is rounded down to a multiple of that."""
        agent = self.agent
        pauses = [steps - steps % agent.n_envs for steps in self.setup.checkpoints]

        def on_pause(_: Any) -> None:
            for _ in range(pauses.count(pauses[len(self.rows)]) if len(self.rows) < len(pauses) else 0):
                self._score(agent.num_timesteps)
            if len(self.rows) == len(pauses) and isinstance(agent, NetworkAgent):
                raise BudgetSpent  # like SB3's, it would go on to the end of its rollout

        with contextlib.suppress(BudgetSpent):
            agent.learn(self.budget, pause_at=pauses, on_pause=ReadOnlyPause(on_pause))

    def _make_env(self) -> Any:
        """The agent is scored on the first env that it trains on, or whose twin that is, so the two cannot differ."""
        setup, began = self.setup, time.perf_counter()
        shared = _shared_envs.get(self._key) or []
        env, scorer = shared[len(self._envs)] if len(self._envs) < len(shared) else self._new_env_and_scorer()
        self._envs.append((env, scorer))
        scorer.seed = self.seed
        is_plain = setup.batch_size > 1 and all(is_one_of(each, INERT_WRAPPERS) for each in wrappers(env))
        if (is_plain or setup.on_twin) and len(self._envs) > len(shared):
            _shared_envs.keep(self._key, list(self._envs))
        hides_episode_info = setup.is_ours and may_read_counts(env)
        if (model := env_model(env) if setup.on_twin else scorer.model_of_any_play) is not None:
            with contextlib.suppress(NoExactModel, PlanningError):
                self._recorders.append(env := RecordRegret(env, setup.gamma, model=model))
        self.scoring_seconds += time.perf_counter() - began
        if hides_episode_info:
            env = _WithoutEpisodeInfo(env)
        return env if setup.is_ours else _StepCounter(env, self._before_step, self._totals)  # ours count for themselves

    def _new_env_and_scorer(self) -> tuple[Any, Scorer]:
        setup = self.setup
        env = setup.env.make(self.seed * MAX_ENVS + len(self._envs))
        options: dict[str, Any] = {"deterministic": setup.deterministic, **setup.ranges}
        options["episodes" if setup.model is None else "fallback_episodes"] = setup.episodes
        scorer = Scorer(env, setup.objective, **options)
        if setup.model is not None and setup.model != (
            scorer.model and (scorer.model.mdp.digest, scorer.model.time_limit)
        ):
            raise RuntimeError("the env that was made for this run is another problem than the experiment's")
        return tabulate(env) if setup.on_twin else env, scorer

    @property
    def _scorer(self) -> Scorer:
        return self._envs[0][1]

    def _before_step(self) -> bool:
        """A checkpoint is scored just before the next step, when the agent has learnt all it will from those so far.

        Returns whether to cut the episode off, so that a loop over whole episodes can end by itself at the budget.
        """
        if self.steps == self.budget:
            self._at_budget()
        elif self.steps > self.budget + max(self.budget, GRACE_STEPS):
            raise BudgetSpent
        elif self.steps == self.setup.checkpoints[len(self.rows)]:
            self._score(self.steps)
        self.steps += 1
        return self.steps == self.budget and not is_sb3_class(self.setup.kind)

    def _at_budget(self) -> None:
        """Score and stop the agent, unless it still acts as at first: it may set its policy only as `learn` ends."""
        counted = self._training_return.totals
        self._score(self.steps)
        if is_sb3_class(self.setup.kind) or not _is_same_policy(self.score, self.first_score):
            raise BudgetSpent
        self.rows.pop()
        self._training_return.totals = counted
        self.ending = "over budget"

    def _score(self, steps: int) -> None:
        paused = time.perf_counter()
        self.score = self._scorer(self.agent)
        if not self.rows:
            self.first_score = self.score
        if isinstance(self.score, SampledScore) and self.setup.model is not None:
            self.reason = self.score.reason
        row = {"checkpoint": self.setup.checkpoints[len(self.rows)], "timesteps": steps, **self.score.figures()}
        totals = self.agent.training_progress.log.totals if self.setup.is_ours else self._totals
        row["training_return"] = self._training_return(*totals)
        row["cumulative_regret"] = (
            sum(each.cumulative_regret for each in self._recorders) if self._recorders else np.nan
        )
        train_seconds = paused - self.began - self.scoring_seconds
        self.scoring_seconds += time.perf_counter() - paused
        times = {"train_seconds": train_seconds, "scoring_seconds": self.scoring_seconds}
        self.rows.append({**row, "scoring": "exact" if self.score.exact else "sampled", **times})

    def _tables(self) -> dict[str, np.ndarray]:
        scorer = self._scorer
        if not isinstance(self.score, Score) or scorer.model is None or self.score.values.mdp is not scorer.model.mdp:
            return {}
        q = read_q(scorer.policy(self.agent), scorer.model.mdp)
        return {"policy": self.score.policy} | ({} if q is None else {"q": q})

    def _saved(self) -> tuple[str, bytes] | None:
        """The file that the agent's own `save` writes or, if it writes more, a zip of them."""
        if not (self.setup.keeps_agent and hasattr(self.agent, "save")):
            return None
        if self.setup.is_ours and has_stock_methods(self.agent, "save"):
            self.agent.save(content := io.BytesIO())
            return ".zip", content.getvalue()
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "saved")).mkdir()
            self.agent.save(str(folder / "agent"))
            written = list(folder.iterdir())
            if len(written) != 1 or written[0].is_dir():
                written = [Path(shutil.make_archive(str(folder), "zip", folder))]
            return written[0].suffix, written[0].read_bytes()


class _StepCounter(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], before_step: Callable[[], bool], totals: np.ndarray) -> None:
        super().__init__(env)
        self._before_step, self._totals, self._episode_return = before_step, totals, 0.0

    def reset(self, **options: Any) -> Any:
        self._episode_return = 0.0
        return self.env.reset(**options)

    def action_masks(self) -> np.ndarray:
        """MaskablePPO insists on masks, also where the env has none."""
        if self.env.has_wrapper_attr("action_masks"):
            return self.env.get_wrapper_attr("action_masks")()
        is_binary = isinstance(self.action_space, gym.spaces.MultiBinary)  # then each bit has a flag for 0 and for 1
        return np.ones(gym.spaces.flatdim(self.action_space) * (2 if is_binary else 1), bool)

    def step(self, action: Any) -> Any:
        is_last = self._before_step()
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._episode_return += float(reward)
        if terminated or truncated:
            self._totals += 1, self._episode_return
        return observation, reward, terminated, truncated or is_last, info


class _WithoutEpisodeInfo(gym.Wrapper[Any, Any, Any, Any]):
    """Hides info["episode"]: a Monitor beneath a wrapper may have seen other rewards than those that are scored."""

    def step(self, action: Any) -> Any:
        *result, info = self.env.step(action)
        return *result, {name: value for name, value in info.items() if name != "episode"}


def _is_same_policy(one: Score | SampledScore, other: Score | SampledScore) -> bool:
    """Judged by the policies or, for sampled scores, by the returns."""
    first, second = (each.policy if isinstance(each, Score) else each.discounted_returns for each in (one, other))
    return np.array_equal(first, second, equal_nan=True)


@contextlib.contextmanager
def _restoring_globals(setup: Setup) -> Iterator[None]:
    """No run may inherit what an earlier one has left in a setting, a global or a cache."""
    with Snapshot([setup, setup.env.creator]).restoring() as snapshot:
        for cache in snapshot.caches:
            cache.cache_clear()
        yield


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Sums split over threads round differently, and the result must not depend on the machine's cores."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield


@functools.lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """Cached by the number of loaded modules: finding the pools is slow, and only an import can add one."""
    return ThreadpoolController()


@functools.lru_cache(maxsize=16)
def _versions(kind: Any) -> dict[str, str]:
    names = (*PACKAGES, str(getattr(kind, "__module__", "")).partition(".")[0])
    loaded = {name: str(found) for name in names if (found := getattr(sys.modules.get(name), "__version__", None))}
    return {"python": platform.python_version(), "exact-rl": version("exact-rl"), **loaded}
