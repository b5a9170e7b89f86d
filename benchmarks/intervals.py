"""How often a 95% interval over a few seeds holds the true figure."""

import numpy as np

from rl_agents import QLearning, evaluate
from rl_agents.evaluation.intervals import STATISTICS, estimate

LAKE, TRIALS = "ExactFrozenLake-v0", 10_000

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    regrets = [evaluate(QLearning(LAKE, seed=seed).learn(20_000), LAKE).regret for seed in range(2_000)]
    populations = {"normal": rng.normal(size=10**6), "exponential": rng.exponential(size=10**6), "lake regret": regrets}
    for name, scores in populations.items():
        for statistic in STATISTICS:
            truth, shares = estimate(scores, statistic).centre, []
            for seeds in (5, 10, 30):
                _, low, high = np.array([estimate(runs, statistic) for runs in rng.choice(scores, (TRIALS, seeds))]).T
                shares.append(f"{seeds} seeds {np.mean((low <= truth) & (truth <= high)):.0%}")
            print(f"{name:12} {statistic:5}", *shares, sep="   ")
