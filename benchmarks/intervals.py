"""How often a 95% interval holds the true figure, and how wide it is beside Student's."""

import numpy as np
from scipy import stats

from rl_agents import QLearning, evaluate, solve
from rl_agents.evaluation.intervals import STATISTICS, estimate
from rl_agents.planning.ranges import Range

LAKE, TRIALS, SEEDS = "ExactFrozenLake-v0", 4_000, (2, 5, 10, 30, 100)


def main() -> None:
    rng = np.random.default_rng(0)
    regrets = [evaluate(QLearning(LAKE, seed=seed).learn(20_000), LAKE).regret for seed in range(2_001)]
    populations = {
        "normal": rng.normal(0.5, 0.1, 100_001).clip(0, 1),
        "skewed": rng.beta(0.2, 3, 100_001),
        "two points": (np.arange(100_001) < 30_000) * 1.0,
        "lake regret": np.array(regrets) / solve(LAKE).value,
    }
    print(f"{'seeds':36}", *(f"{count:6}" for count in SEEDS))
    for name, scores in populations.items():
        experiments = [rng.choice(scores, (TRIALS, count)) for count in SEEDS]
        for statistic in STATISTICS:
            truth = estimate(scores, statistic).centre
            found = [
                np.array([estimate(runs, statistic, within=Range(0, 1))[1:] for runs in each]) for each in experiments
            ]
            print(f"{name:12} {statistic + ' covered':23}", *(f"{_covered(*each.T, truth):6.1%}" for each in found))
            if statistic == "mean":
                students = [np.array(_students(each)) for each in experiments]
                widths = [
                    np.diff(ours).mean() / np.diff(theirs.T).mean()
                    for ours, theirs in zip(found, students, strict=True)
                ]
                print(f"{name:12} {'  Student covered':23}", *(f"{_covered(*each, truth):6.1%}" for each in students))
                print(f"{name:12} {'  width over Student':23}", *(f"{width:6.2f}" for width in widths))


def _students(experiments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    margin = stats.t.ppf(0.975, experiments.shape[1] - 1) * stats.sem(experiments, axis=1)
    return experiments.mean(axis=1) - margin, experiments.mean(axis=1) + margin


def _covered(low: np.ndarray, high: np.ndarray, truth: float) -> float:
    return float(np.mean((low <= truth) & (truth <= high)))


if __name__ == "__main__":
    main()
