"""An experiment's scores as a tidy DataFrame, and the statistics drawn from it."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rl_agents.evaluation import Scorer
from rl_agents.evaluation.differences import Difference, difference
from rl_agents.evaluation.intervals import (
    STATISTICS,
    UNKNOWN,
    estimate,
    pooled_estimate,
    probability_of_improvement,
    range_of,
    share,
    standard_error,
)
from rl_agents.experiments.run_files import StoredRun
from rl_agents.experiments.store import Store
from rl_agents.planning.objectives import objective_of
from rl_agents.planning.ranges import Range
from rl_envs.utils.arguments import check_name, check_number

METRICS = ("value", "regret", "episode_return", "normalised")
COLUMNS = ["env", "agent", "seed", "checkpoint", "timesteps", *METRICS, "scoring", "gamma", "optimal_value"]
COLUMNS += ["train_seconds", "scoring_seconds"]
TRAINING, CUMULATIVE = "training_return", "cumulative_regret"  # runs of format 1 lack these
LOSSES = ("regret", CUMULATIVE)  # of which less is better
NEAR_OPTIMAL = 0.05


def score_ranges(scorer: Scorer) -> dict[str, dict[str, Range]]:
    """The ranges that exact scores, and sampled ones, can lie in on an env."""
    kinds = {"exact": False, "sampled": True}
    names = ("episode_return", "value")
    return {kind: dict(zip(names, scorer.ranges(per_episode=each), strict=True)) for kind, each in kinds.items()}


class Scores:
    """The data and the statistics of `Results`, without the ways to show them."""

    def __init__(self, store: Store, manifest: dict[str, Any], scratch: Any = None) -> None:
        self.store, self.manifest = store, manifest
        self._scratch = scratch  # a temporary folder lives as long as these results
        self.missing: list[tuple[str, str, int]] = []
        self.versions: dict[str, set[str]] = {}
        self.save_errors: dict[str, str] = {}  # by agent; format 1 kept runs whose agent was not saved
        self.reasons: dict[tuple[str, str], str] = {}  # why an agent was sampled on an env that has a model
        self.objective = objective_of(**manifest.get("objective", {"gamma": manifest["gamma"]}))
        rows = []
        for env, entry in manifest["envs"].items():
            common = {"env": env, "gamma": manifest["gamma"], "optimal_value": entry["optimal_value"]}
            if self.objective != objective_of(manifest["gamma"]):
                common["objective"] = str(self.objective)
            stored = {agent: store.runs(each["folder"], self.seeds(agent)) for agent, each in entry["agents"].items()}
            for agent, seed in ((name, each) for name in entry["agents"] for each in self.seeds(name)):
                if seed not in stored[agent]:
                    self.missing.append((env, agent, seed))
                    continue
                record = stored[agent][seed].record
                if record.get("reason"):
                    self.reasons[env, agent] = record["reason"]
                run = {**common, "agent": agent, "seed": seed}
                rows += [{**run, **row, "normalised": _normalised(row, entry)} for row in record["rows"]]
                if "save_error" in record:
                    self.save_errors[agent] = record["save_error"]
                for package, version in record["versions"].items():
                    self.versions.setdefault(package, set()).add(version)
        frame = pd.DataFrame(rows)
        self.frame = frame.reindex(columns=[*COLUMNS, *(name for name in frame if name not in COLUMNS)])
        self.frame.attrs["ranges"] = {
            env: _metric_ranges(entry, self.frame["timesteps"][self.frame["env"] == env].max())
            for env, entry in manifest["envs"].items()
        }

    @cached_property
    def final(self) -> pd.DataFrame:
        """The last row of each run, with `steps_to_optimum`."""
        last = self.frame.drop_duplicates(["env", "agent", "seed"], keep="last")
        return last.merge(self.steps_to_optimum(), on=["env", "agent", "seed"])

    def steps_to_optimum(self, within: float = NEAR_OPTIMAL) -> pd.DataFrame:
        """Each run's steps at its first checkpoint with regret <= `within` x |V*|: inf if none, NaN if sampled.

        Args:
            within: How near counts, as a share of the optimal value: 0.05 is within 5%.
        """
        frame = self.frame
        is_near = _is_near(frame["regret"], frame["optimal_value"], check_number("within", within, 0))
        steps = frame["timesteps"].where(is_near, np.inf).where(frame["regret"].notna())
        runs = frame.assign(steps_to_optimum=steps).groupby(["env", "agent", "seed"], sort=False)
        return runs["steps_to_optimum"].min().reset_index()

    def summary(self, statistic: str = "mean", confidence: float = 0.95) -> pd.DataFrame:
        """Final scores over seeds, by "mean", "iqm" or "median", with intervals that hold for any number of seeds.

        `_low` and `_high` are NaN where the range of a score is unknown. `_median`, `_worst` and the mean's
        `_standard_error` need no range, and nor does `near_optimal`, the share of runs within 5% of the optimum.
        `steps_to_optimum`, `timesteps` and the seconds are medians.

        Args:
            statistic: How the seeds' scores are summed up: "mean", "median", or "iqm", the mean of their middle half.
            confidence: The least probability that an interval holds the true figure, such as 0.95.
        """
        check_name("statistic", statistic, STATISTICS)
        rows = []
        for (env, agent), runs in self.final.groupby(["env", "agent"], sort=False):
            row = {"env": env, "agent": agent, "seeds": len(runs)}
            row["scoring"] = "exact" if (runs["scoring"] == "exact").all() else "sampled"
            for metric in _metrics_in(runs):
                within = range_of(runs, metric, self.frame.attrs["ranges"][env])
                row |= _with_interval(metric, estimate(runs[metric], statistic, confidence, within))
                row[f"{metric}_median"] = estimate(runs[metric], "median").centre
                row[f"{metric}_worst"] = (
                    runs[metric].max(skipna=False) if metric in LOSSES else runs[metric].min(skipna=False)
                )
                row[f"{metric}_standard_error"] = standard_error(runs[metric])
            is_near = _is_near(runs["regret"], runs["optimal_value"])
            near = share(is_near, confidence) if row["scoring"] == "exact" else (np.nan,) * 3
            medians = ("steps_to_optimum", "timesteps", "train_seconds", "scoring_seconds")
            rows.append(
                row | _with_interval("near_optimal", near) | {name: float(np.median(runs[name])) for name in medians}
            )
        return pd.DataFrame(rows)

    def overall(self, statistic: str = "mean", confidence: float = 0.95) -> pd.DataFrame:
        """Over each agent's runs on all envs together, as in rliable: `normalised`, and the share `near_optimal`.

        Rank by the share. Where random play is ruinous, even a policy that never arrives has a high `normalised`.

        Args:
            statistic: How the seeds' scores are summed up: "mean", "median", or "iqm", the mean of their middle half.
            confidence: The least probability that an interval holds the true figure, such as 0.95.
        """
        check_name("statistic", statistic, STATISTICS)
        optima = np.array([self.manifest["envs"][env]["optimal_value"] for env in self.envs])
        ranges = [Range(*self.frame.attrs["ranges"][env]["exact"]["normalised"]) for env in self.envs]
        rows = []
        for agent, regrets in self.to_rliable("regret").items():
            entries = (self.manifest["envs"][env] for env in self.envs)
            scores = np.array(
                [
                    [_normalised({"regret": each}, entry) for each in column]
                    for column, entry in zip(regrets.T, entries, strict=True)
                ]
            ).T
            near = _is_near(regrets, optima)
            found = (
                share(near[:, 0], confidence)
                if len(optima) == 1
                else estimate(near.mean(axis=1), "mean", confidence, Range(0, 1))
            )
            normalised = pooled_estimate(scores, statistic, confidence, ranges)
            rows.append(
                {"agent": agent} | _with_interval("normalised", normalised) | _with_interval("near_optimal", found)
            )
        return pd.DataFrame(rows)

    def ranking(self, metric: str = CUMULATIVE, statistic: str = "mean", confidence: float = 0.95) -> pd.DataFrame:
        """On each env, the agents from the best to the worst by one metric of `summary`, with its interval.

        By default that is what learning cost. An agent that took no steps, such as the planner, has no such cost.

        Args:
            metric: The score to rank by, such as "cumulative_regret", "value" or "episode_return".
            statistic: How the seeds' scores are summed up: "mean", "median", or "iqm", the mean of their middle half.
            confidence: The least probability that an interval holds the true figure, such as 0.95.
        """
        check_name("metric", metric, _metrics_in(self.final))
        rows = self.summary(statistic, confidence).dropna(subset=metric)
        if rows.empty:
            raise ValueError(f"these runs have no {metric}, which needs an env with a finite model")
        rows = rows[rows["timesteps"] > 0] if metric == CUMULATIVE else rows
        places = rows.groupby("env")[metric].rank(method="min", ascending=metric in LOSSES).astype(int)
        ranked = rows.assign(rank=places, order=rows["env"].map(self.envs.index)).sort_values(["order", "rank"])
        spread = {f"{metric}_{name}": name for name in ("low", "high", "standard_error")}
        return ranked[["env", "rank", "agent", metric, *spread]].rename(columns=spread).reset_index(drop=True)

    def difference(
        self, agent: str, other: str, env: str | None = None, metric: str | None = None, confidence: float = 0.95
    ) -> Difference:
        """`agent`'s mean final score minus `other`'s, with an interval that is corrected for all the comparisons.

        Those are each pair of agents on each env. So all their intervals hold at once, and you may pick one afterwards.

        Args:
            agent: An agent's label, as listed in `agents`.
            other: The label of the agent whose score is taken off.
            env: The label of the env to compare them on. It may be left out if there is only one.
            metric: The score to compare. By default "value" or, if some of the scores are sampled, "episode_return".
            confidence: The least probability that all these intervals hold the true differences.
        """
        if env is None and len(self.envs) > 1:
            raise ValueError(f"say on which env, as in env={self.envs[0]!r}")
        check_name("env", env := env or self.envs[0], self.envs)
        on_env = self.final[self.final["env"] == env]
        check_name("metric", metric := metric or self.main_metric(env), _metrics_in(on_env))
        ranges, scores = self.frame.attrs["ranges"][env], []
        for name in (agent, other):
            check_name("agent", name, self.agents)
            if unfinished := [
                seed for *run, seed in self.missing if run == [env, name]
            ]:  # leaving them out could bias it
                raise ValueError(f"the run of {name} on {env} with seed {unfinished[0]} has not finished")
            runs = on_env[on_env["agent"] == name]
            scores.append((dict(zip(runs["seed"], runs[metric], strict=True)), range_of(runs, metric, ranges)))
        (first, one_range), (second, other_range) = scores
        count = max(len(self.envs) * math.comb(len(self.agents), 2), 1)
        return difference(
            first, second, one_range.joined(other_range), metric, check_number("confidence", confidence, 0, 1), count
        )

    def main_metric(self, env: str) -> str:
        """What agents are compared by on an env.

        Args:
            env: An env's label, as listed in `envs`.
        """
        is_exact = (self.final["scoring"][self.final["env"] == env] == "exact").all()
        return self.objective.measure if is_exact else "episode_return"

    def probability_of_improvement(self, agent: str, over: str, metric: str = "value") -> float:
        """The probability that a run of `agent` ends better than one of `over`, averaged over the envs. A tie is half.

        Args:
            agent: An agent's label, as listed in `agents`.
            over: The label of the agent that it is set against.
            metric: The score to go by, such as "value", "regret", "episode_return" or "normalised".
        """
        sign = -1 if metric in LOSSES else 1
        ours, theirs = (sign * self._scores(each, metric)[..., -1] for each in (agent, over))
        return float(np.mean([probability_of_improvement(*pair) for pair in zip(ours.T, theirs.T, strict=True)]))

    def to_rliable(self, metric: str = "normalised", *, over_time: bool = False) -> dict[str, np.ndarray]:
        """For each agent, an array of (seeds, envs) final scores, as the library rliable takes them.

        Args:
            metric: The score to go by, such as "value", "regret", "episode_return" or "normalised".
            over_time: Give (seeds, envs, checkpoints) instead, with every score along the way.
        """
        scores = {agent: self._scores(agent, metric) for agent in self.agents}
        return scores if over_time else {agent: each[..., -1] for agent, each in scores.items()}

    @property
    def envs(self) -> list[str]:
        return list(self.manifest["envs"])

    @property
    def agents(self) -> list[str]:
        return list(self.manifest["envs"][self.envs[0]]["agents"])

    def seeds(self, agent: str) -> list[int]:
        """The seeds that an agent is run from.

        Args:
            agent: An agent's label, as listed in `agents`.
        """
        check_name("agent", agent, agents := self.manifest["envs"][self.envs[0]]["agents"])
        return agents[agent].get("seeds", self.manifest["seeds"])

    def tuned_settings(self, env: str, agent: str) -> dict[str, Any]:
        """What tuning has chosen, if anything, for the settings that were not given.

        Args:
            env: An env's label, as listed in `envs`.
            agent: An agent's label, as listed in `agents`.
        """
        check_name("env", env, self.envs)
        check_name("agent", agent, self.agents)
        return self.manifest["envs"][env]["agents"][agent].get("tuning", {}).get("settings", {})

    def agent_file(self, env: str, agent: str, seed: int) -> Path:
        """The file of a trained agent, for its class's `load`.

        Args:
            env: An env's label, as listed in `envs`.
            agent: An agent's label, as listed in `agents`.
            seed: The run's seed, as listed by `seeds(agent)`.
        """
        run = self._run(env, agent, seed)
        if run.record["agent_file"] is None:
            raise ValueError(f"{agent} was not saved, so only its scores and its policy were kept")
        return run.agent_file()

    def tables(self, env: str, agent: str, seed: int) -> dict[str, np.ndarray]:
        """A run's final (S, A) "policy" and, if the agent has one, "q". Empty where the score was sampled.

        Args:
            env: An env's label, as listed in `envs`.
            agent: An agent's label, as listed in `agents`.
            seed: The run's seed, as listed by `seeds(agent)`.
        """
        return self._run(env, agent, seed).tables()

    def _run(self, env: str, agent: str, seed: int) -> StoredRun:
        check_name("env", env, self.manifest["envs"])
        check_name("agent", agent, self.manifest["envs"][env]["agents"])
        runs = self.store.runs(self.manifest["envs"][env]["agents"][agent]["folder"], [seed])
        if seed not in runs:
            raise FileNotFoundError(f"there is no finished run of {agent} on {env} with seed {seed}")
        return runs[seed]

    def _scores(self, agent: str, metric: str) -> np.ndarray:
        """(seeds, envs, checkpoints), with nothing missing."""
        check_name("metric", metric, _metrics_in(self.frame))
        check_name("agent", agent, self.agents)
        if unfinished := [each for each in self.missing if each[1] == agent]:
            raise ValueError(f"the run of {agent} on {unfinished[0][0]} with seed {unfinished[0][2]} has not finished")
        rows = self.frame[self.frame["agent"] == agent]
        needed = (
            rows["checkpoint"] == rows.groupby("env")["checkpoint"].transform("max") if metric == TRAINING else True
        )
        if (unknown := rows[metric].isna() & needed).any():
            raise ValueError(f'{agent} has no {metric} on {rows["env"][unknown].iloc[0]}; try metric="episode_return"')
        per_env = [
            each[metric].to_numpy().reshape(len(self.seeds(agent)), -1) for _, each in rows.groupby("env", sort=False)
        ]
        longest = max(each.shape[1] for each in per_env)  # a budget below the number of checkpoints gives fewer
        return np.stack([np.pad(each, ((0, 0), (0, longest - each.shape[1])), "edge") for each in per_env], axis=1)


def _metrics_in(rows: pd.DataFrame) -> list[str]:
    return [*METRICS, *(name for name in (TRAINING, CUMULATIVE, "gain") if name in rows)]


def _is_near(regret: Any, optimal_value: Any, within: float = NEAR_OPTIMAL) -> Any:
    return regret <= within * abs(optimal_value)


def _with_interval(name: str, found: Any) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), found, strict=True))


def _metric_ranges(env: dict[str, Any], most_steps: float) -> dict[str, dict[str, tuple[float, float]]]:
    """For exact and for sampled scores, the range of each metric."""
    found = {
        kind: {name: tuple(each) for name, each in env["ranges"].get(kind, {}).items()} for kind in ("exact", "sampled")
    }
    found["exact"]["normalised"] = UNKNOWN
    found["exact"][TRAINING] = found["sampled"][TRAINING] = found["sampled"].get("episode_return", UNKNOWN)
    most_lost = env.get("largest_gap", np.inf) * max(env["total_timesteps"], most_steps)
    found["exact"][CUMULATIVE] = found["sampled"][CUMULATIVE] = (0.0, float(most_lost))
    found["exact"]["gain"] = found["exact"].get("value", UNKNOWN)
    if env["model"] is not None:
        most = env["optimal_value"] - found["exact"]["value"][0]
        found["exact"]["regret"] = (0.0, 0.0 if np.isnan(most) else max(most, 0.0))
        if not np.isnan(lowest := _normalised({"regret": most}, env)):
            found["exact"]["normalised"] = (lowest, 1.0)
    return found


def _normalised(row: dict[str, Any], env: dict[str, Any]) -> float:
    """0 for the uniform policy and 1 for the optimal one; NaN where those are unknown, infinite or the same."""
    span = env["optimal_value"] - env["uniform_value"]
    return 1 - row["regret"] / span if 1e-9 * abs(env["optimal_value"]) < span < np.inf else np.nan
