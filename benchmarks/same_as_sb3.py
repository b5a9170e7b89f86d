"""200 seeds of FastDQN and FastPPO against 50 of SB3's own: is there a difference in exact score?

The runs are short, since settings that all end at the optimum would hide a difference. The score is the mean value over
the checkpoints, of the policy that `predict` samples from, which varies more smoothly than the greedy one.
"""

import numpy as np
from scipy import stats

from rl_agents import compare

ENVS = [{"id": "LectureMaze-v0", "total_timesteps": 4_096}, {"id": "ExactFrozenLake-v0", "total_timesteps": 8_192}]


def main() -> None:
    agents = [
        {"name": prefix + name, "seeds": seeds}
        for name in ("dqn", "ppo")
        for prefix, seeds in (("fast-", 200), ("", 50))
    ]
    results = compare(ENVS, agents, checkpoints=4, deterministic=False, progress_bar=False)
    scores = results.frame[results.frame["checkpoint"] > 0].groupby(["env", "agent", "seed"])["value"].mean()
    for env in results.envs:
        for name in ("dqn", "ppo"):
            ours, theirs = scores[env, f"fast-{name}"], scores[env, name]
            error = np.hypot(ours.sem(), theirs.sem())
            # Welch's test at 5% finds a difference of 2.8 standard errors four times in five.
            print(
                f"{env:20}{name}  ours {ours.mean():.4f}  SB3 {theirs.mean():.4f}  "
                f"Welch p {stats.ttest_ind(ours, theirs, equal_var=False).pvalue:.2f}  "
                f"Kolmogorov-Smirnov p {stats.ks_2samp(ours, theirs).pvalue:.2f}  could have seen {2.8 * error:.4f}"
            )


if __name__ == "__main__":
    main()
