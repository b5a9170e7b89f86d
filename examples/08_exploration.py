# %% [markdown]
# # Exploration: what does learning cost?
# The regret of a final policy says nothing about the way there. `cumulative_regret` adds up what each action lost.

# %%
import os
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

from rl_agents import PSRL, UCB, QLearning, RecordRegret, RMax, ThompsonSampling, compare, evaluate
from rl_agents.plots import plot_learning_curves

SEEDS, SEA = (2, 6) if os.environ.get("QUICK") else (30, 14)
FIGURES = Path("figures")
FIGURES.mkdir(exist_ok=True)

river = RecordRegret(gym.make("RiverSwim-v0"))
careless = QLearning(river, epsilon=1.0, seed=0).learn(1_000_000)
print("regret of the final policy:", evaluate(careless, river).regret)
print("lost in each episode on the way:", river.cumulative_regret / careless.num_episodes)

# %% [markdown]
# ## The river
# The left bank pays a little for sure. An agent that explores on purpose finds the far one, and its curve goes flat.

# %%
agents = ["psrl", "ucbvi", "r-max", "optimistic-q-learning", "ucrl2", "q-learning"]
results = compare(["RiverSwim-v0"], agents, seeds=SEEDS, total_timesteps=10_000)
print(results.ranking().to_string())
_, ax = plt.subplots(layout="constrained")
plot_learning_curves(results, ax=ax, metric="cumulative_regret")
plt.savefig(FIGURES / "exploration_river.png")

# %% [markdown]
# ## The bandit
# With one state there is nothing to plan. The regret of the two good methods grows like the logarithm of the pulls.


# %%
def regret_curve(kind, marks, seed, **settings):
    bandit, curve = RecordRegret("Bandit-v0"), []
    kind(bandit, seed=seed, **settings).learn(
        marks[-1], pause_at=marks, on_pause=lambda _: curve.append(bandit.cumulative_regret)
    )
    return curve


_, ax = plt.subplots(layout="constrained")
pulls = np.geomspace(10, 100_000, 13).astype(int)
for label, kind, settings in (
    ("Thompson sampling", ThompsonSampling, {}),
    ("UCB", UCB, {}),
    ("epsilon 0.1", QLearning, {"epsilon": 0.1}),
):
    ax.plot(pulls, np.mean([regret_curve(kind, pulls, seed, **settings) for seed in range(SEEDS)], 0), label=label)
ax.set(title="Bandit-v0", xscale="log", xlabel="pulls", ylabel="cumulative regret", ylim=(0, 600))
ax.legend()
plt.savefig(FIGURES / "exploration_bandit.png")

# %% [markdown]
# ## The deep sea
# Only one path in 2^size leads to the treasure. Acting at random takes about that many episodes to find it.

# %%
_, ax = plt.subplots(layout="constrained")
sizes = range(2, SEA + 1, 2)
for label, kind, settings in (("PSRL", PSRL, {}), ("R-max", RMax, {}), ("epsilon 1", QLearning, {"epsilon": 1.0})):
    first_finds = []
    for size in sizes:
        budget = 20 * 2**size if kind is QLearning else 1_000
        agents = [kind(gym.make("DeepSea-v0", size=size, map_seed=seed), seed=seed, **settings) for seed in range(5)]
        found = [agent.learn(episodes=budget).episode_returns > 0.5 for agent in agents]
        first_finds.append(np.median([each.argmax() + 1 if each.any() else np.inf for each in found]))
    ax.plot(sizes, first_finds, "o-", label=label)
ax.set(title="DeepSea-v0", yscale="log", xlabel="size", ylabel="episodes until the treasure (median of 5)")
ax.legend()
plt.savefig(FIGURES / "exploration_deep_sea.png")
