# %% [markdown]
# # Q-learning against DQN and PPO, and why a DQN falls short

# %%
import os
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt

from rl_agents import FastDQN, compare, diagnose, solve
from rl_agents.plots import plot_learning_curves, plot_regret_map, plot_spread, plot_values

SEEDS, STEPS = (2, 1_000) if os.environ.get("QUICK") else (100, 20_000)
FIGURES = Path("figures")
FIGURES.mkdir(exist_ok=True)
LAKE = "ExactFrozenLake-v0"

# %% [markdown]
# All get the same steps and the same gamma, and settings that were tuned for this lake. A second DQN keeps SB3's
# defaults. `fast-dqn` and `fast-ppo` are SB3's algorithms, quick enough for a hundred seeds.

# %%
untuned = {"name": "fast-dqn", "label": "dqn, untuned", "preset": False}
results = compare([LAKE], ["q-learning", "fast-dqn", "fast-ppo", untuned], seeds=SEEDS, total_timesteps=STEPS)
print(results)
_, axes = plt.subplots(1, 2, figsize=(12, 4), layout="constrained")
plot_learning_curves(results, ax=axes[0])
plot_spread(results, ax=axes[1])
plt.savefig(FIGURES / "comparison.png")

# %% [markdown]
# ## The diagnosis
# Regret is a sum over states: how often the agent is there, times what its action there gives up. The untuned DQN
# copies its target network once in 10,000 steps, so news of the goal has travelled back only a step or two, and its Q
# is far too low.

# %%
env = gym.make(LAKE)
diagnosis = diagnose(FastDQN.load(results.agent_file(LAKE, "dqn, untuned", 0)), env)
print(diagnosis)
_, axes = plt.subplots(1, 2, figsize=(10, 4), layout="compressed")
plot_values(solve(env, gamma=0.99), axes[0]).set_title("the optimum")
plot_regret_map(diagnosis, axes[1]).set_title("the untuned DQN")
plt.savefig(FIGURES / "diagnosis.png")
