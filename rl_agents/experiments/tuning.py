"""Choose each agent's settings on each env by its exact score, on seeds that the report never uses.

The search is seeded, and its runs are stored like any others. So a study resumes by being done again: Optuna makes
the same suggestions, and finds their runs there.
"""

import contextlib
import itertools
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from typing import Any

import numpy as np
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from rl_agents.algorithms.deep.fast_dqn import FastDQN
from rl_agents.algorithms.deep.fast_ppo import FastPPO
from rl_agents.core.search import SearchRange, ranges_of
from rl_agents.experiments.dispatch import do_runs, with_folders
from rl_agents.experiments.errors import error_prefix
from rl_agents.experiments.plan import Plan, prepare, preset_for, replaces_epsilon
from rl_agents.experiments.registry import find_agent
from rl_agents.experiments.spec import AgentChoice, EnvChoice, Experiment
from rl_agents.experiments.store import Store
from rl_agents.training.reporting import progress_console
from rl_envs.env.layers import class_name

SEEDS, FINAL_SEEDS, FINALISTS = 10, 40, 4  # the best few of many are partly lucky, so they are tried on more seeds
FIRST_SEED = 1_000_000
PARALLEL_TRIALS = 4  # fixed, so that the choice does not depend on the number of workers
CHECKPOINTS = 4
# SB3's algorithms are tuned on our faster ones, unless they have a setting that ours lack.
FAST_STAND_INS = {"stable_baselines3.DQN": FastDQN, "stable_baselines3.PPO": FastPPO}


def tuned_plan(
    experiment: Experiment,
    untuned: Plan,
    ranges: dict[str, SearchRange] | None,
    store: Store,
    pool: Executor,
    progress_bar: bool,
) -> Plan:
    """Tune each agent on each env, and return the plan with the chosen settings.

    With `ranges`, even empty ones, an agent that has nothing to tune is an error.
    """
    reported = set(untuned.manifest["seeds"])
    seeds = list(itertools.islice((each for each in itertools.count(FIRST_SEED) if each not in reported), FINAL_SEEDS))
    studies = {}
    for env, agent in itertools.product(experiment.envs, (each for each in experiment.agents if each.tune)):
        with error_prefix(f"{agent.key} ({agent.label}) on {env.label}"):
            study = _Study(
                experiment, env, agent, untuned.manifest["envs"][env.label]["registered_as"], ranges or {}, store, pool
            )
            if study.ranges:
                studies[env.label, agent.label] = study
            elif ranges is not None:
                raise ValueError("it has no setting to tune; give ranges, as in ranges={'bonus': Between(0.1, 10.0)}")
    records: dict[tuple[str, str], dict[str, Any]] = {}
    columns = (TextColumn("tuning"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=progress_console(), disable=not progress_bar) as progress, _quiet_optuna():
        task = progress.add_task("", total=len(studies) * experiment.tune)
        for place, study in studies.items():
            for count in study.search(seeds[:SEEDS]):
                progress.advance(task, count)
            records[place] = {"settings": study.best(seeds), "trials": study.trials}
    agents = [agent.model_copy(update={"per_env": dict(agent.per_env)}) for agent in experiment.agents]
    for agent in agents:
        for env in experiment.envs:
            if record := records.get((env.label, agent.label)):
                agent.per_env[env.label] = record["settings"] | agent.settings_on(env.label)
    plan = prepare(experiment.model_copy(update={"agents": agents}), untuned.manifest["command"])
    for (env_label, agent_label), record in records.items():
        plan.manifest["envs"][env_label]["agents"][agent_label]["tuning"] = record
    return plan


def trial_score(curves: np.ndarray) -> float:
    """From (runs, checkpoints) scores: the mean over all runs, averaged with that over the worst quarter.

    A run's score is mostly its last. The earlier ones decide between settings that all end at the optimum.
    """
    runs = np.sort(np.nan_to_num(0.9 * curves[:, -1] + 0.1 * curves.mean(axis=1), nan=-np.inf, neginf=-np.inf))
    return float(runs.mean() + runs[: max(len(runs) // 4, 1)].mean()) / 2


class _Study:
    def __init__(
        self,
        experiment: Experiment,
        env: EnvChoice,
        agent: AgentChoice,
        env_id: str,
        ranges: dict[str, SearchRange],
        store: Store,
        pool: Executor,
    ) -> None:
        self._experiment, self._env, self._store, self._pool = experiment, env, store, pool
        kind, self._given = find_agent(agent.name), agent.settings_on(env.label)
        self._agent = agent.model_copy(update={"name": kind, "preset": False, "per_env": {}})
        self._start = {
            name: each for name, each in preset_for(agent, kind, env_id, self._given).items() if name not in self._given
        }
        if stand_in := FAST_STAND_INS.get(class_name(kind) if isinstance(kind, type) else ""):
            with contextlib.suppress(ValueError):  # else it has a setting that only SB3 has
                self._plan([{}], [0], stand_in)
                self._agent.name = stand_in
        config = getattr(stand_in or kind, "Config", None)
        for name, each in ranges.items():
            if name in self._given:
                raise ValueError(f"{name} has both a range and a fixed setting")
            if not isinstance(each, SearchRange):
                raise ValueError(f"the range of {name} must be a Between, OneOf or Parts, not {each!r}")
        self.ranges = (ranges_of(config) if hasattr(config, "model_fields") else {}) | ranges
        if "epsilon" in self.ranges and replaces_epsilon([*self._given, *ranges]):
            del self.ranges["epsilon"]
        self.ranges = {name: each for name, each in self.ranges.items() if name not in self._given}
        self.trials: list[dict[str, Any]] = []

    def search(self, seeds: list[int]) -> Iterator[int]:
        """Yields how many more trials are done. The first trial has the untuned settings."""
        import optuna

        study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(seed=0, constant_liar=True)
        )
        while (left := self._experiment.tune - len(self.trials)) > 0:
            asked: list[Any] = [] if self.trials else [None]
            asked += [study.ask() for _ in range(min(left, PARALLEL_TRIALS) - len(asked))]
            tried = [self._start | (self._suggested(trial) if trial else {}) for trial in asked]
            for trial, settings, score in zip(asked, tried, self._scores(tried, seeds), strict=True):
                self.trials.append({"settings": settings, "score": score})
                if trial:
                    study.tell(trial, score)
            yield len(asked)

    def best(self, seeds: list[int]) -> dict[str, Any]:
        if all(each["score"] == -np.inf for each in self.trials):
            raise ValueError(
                f"no trial of {self._agent.label} on {self._env.label} had a finite score in all its runs, so none can "
                "be chosen. Give more steps, or a gamma below 1"
            )
        finalists = [each["settings"] for each in sorted(self.trials, key=lambda each: -each["score"])[:FINALISTS]]
        return finalists[int(np.argmax(self._scores(finalists, seeds)))]

    def _suggested(self, trial: Any) -> dict[str, Any]:
        return {name: each.suggest(trial, name) for name, each in self.ranges.items()}

    def _plan(self, tried: list[dict[str, Any]], seeds: list[int], kind: Any) -> Plan:
        agents = [
            self._agent.model_copy(
                update={
                    "name": kind,
                    "label": f"trial {at}",
                    "settings": (each or self._start) | self._given,
                    "seeds": seeds,
                }
            )
            for at, each in enumerate(tried)
        ]
        changes = {"envs": [self._env], "agents": agents, "checkpoints": CHECKPOINTS}
        return prepare(self._experiment.model_copy(update=changes), "", keeps_agents=False)

    def _scores(self, tried: list[dict[str, Any]], seeds: list[int]) -> list[float]:
        """Settings with which a run diverges are the worst. Any other failure ends the study."""
        plan, missing = with_folders(self._plan(tried, seeds, self._agent.name), self._store)
        for failure in do_runs(plan, missing, self._store, self._pool, progress_bar=False).values():
            if not failure.message.startswith("Diverged"):
                raise ValueError(f"tuning {self._agent.label!r} on {self._env.label}, a run failed: {failure.message}")
        entry, scores = plan.manifest["envs"][self._env.label], []
        for agent in entry["agents"].values():
            runs = [run.record["rows"][1:] for run in self._store.runs(agent["folder"], seeds).values()]
            metric = "value" if all(row["scoring"] == "exact" for rows in runs for row in rows) else "episode_return"
            curves = np.array([[row[metric] for row in rows] for rows in runs], float)
            scores.append(trial_score(curves) if len(runs) == len(seeds) else -np.inf)
        return scores


@contextlib.contextmanager
def _quiet_optuna() -> Iterator[None]:
    import optuna

    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(level)
