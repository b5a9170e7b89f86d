# %% [markdown]
# # Policy gradients, against the true gradient

# %%
import os
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

from rl_agents import ActorCritic, Reinforce, gradient_ascent, policy_gradient, policy_values, solve

EPISODES = 2_000 if os.environ.get("QUICK") else 100_000
FIGURES = Path("figures")
FIGURES.mkdir(exist_ok=True)

# %% [markdown]
# ## A best policy that is mixed
# The corridor's three states look alike, and the middle one swaps the actions. Each greedy policy is stuck for ever.
# The best one goes right with the chance 2 - sqrt(2). The actor-critic misses it, since its critic cannot tell
# the states apart.

# %%
_, ax = plt.subplots(layout="constrained")
marks = range(0, 50_001, 500)
for label, kind, settings in (
    ("REINFORCE", Reinforce, {"baseline": False}),
    ("with a baseline", Reinforce, {}),
    ("actor-critic", ActorCritic, {}),
):
    chances = []
    kind("ShortCorridor-v0", gamma=1, initial_q=np.log([[0.95, 0.05]]), seed=0, **settings).learn(
        marks[-1], pause_at=marks, on_pause=lambda agent, to=chances: to.append(agent.action_probabilities([0])[0, 1])
    )
    ax.plot(marks, chances, label=label)
best = gradient_ascent("ShortCorridor-v0", gamma=1, learning_rate=0.05).policy[0, 1]
ax.axhline(best, color="black", linestyle="--", label="exact ascent")
ax.set(title="ShortCorridor-v0", xlabel="environment steps", ylabel="chance of going right")
ax.legend()
plt.savefig(FIGURES / "gradients_corridor.png")

# %% [markdown]
# ## With no noise at all
# Even the exact gradient is slow, since it is small wherever the policy seldom goes. The natural gradient is not.

# %%
_, ax = plt.subplots(layout="constrained")
lake = gym.make("FrozenLake-v1")
for label, natural in (("gradient", False), ("natural gradient", True)):
    ax.plot(gradient_ascent(lake, learning_rate=10, steps=100, natural=natural).values, label=label)
ax.axhline(solve(lake).value, color="black", linestyle="--", label="optimum")
ax.set(title="FrozenLake-v1, exact ascent", xlabel="steps of size 10", ylabel="value at gamma 0.99")
ax.legend()
plt.savefig(FIGURES / "gradients_lake.png")

# %% [markdown]
# ## Bias and variance
# Each estimator plays the same policy in the labyrinth. An exact critic removes variance; a poor one adds bias.

# %%
labyrinth = gym.make("LectureLabyrinth-v0", max_episode_steps=5_000)
logits = 2.0 * solve(labyrinth, 0.9).optimal_actions
exact = policy_gradient(labyrinth, logits, gamma=0.9)
true_v, length = policy_values(labyrinth, exact.policy, 0.9).v, np.linalg.norm(exact.gradient)
estimators = {
    "REINFORCE": (Reinforce, true_v, {"baseline": False}),
    "with an exact baseline": (Reinforce, true_v, {}),
    "the same, without gamma^t": (Reinforce, true_v, {"discounts_steps": False}),
    "actor-critic, exact critic": (ActorCritic, true_v, {}),
    "actor-critic, critic 0": (ActorCritic, 0, {}),
}
errors = []
for label, (kind, critic, settings) in estimators.items():
    agent = kind(labyrinth, gamma=0.9, initial_q=logits, seed=0, **settings)
    agent.v[:] = critic
    errors.append(agent.gradient_error(EPISODES))
    print(f"{label:28}", errors[-1])
_, ax = plt.subplots(figsize=(8, 4.8), layout="constrained")
rows = np.arange(len(errors))
ax.plot([each.bias / length for each in errors], rows, "o", label="measured bias")
ax.plot([each.noise / length for each in errors], rows, "k|", markersize=14, label="what chance alone gives")
ax.plot([each.variance**0.5 / length for each in errors], rows, "s", label="deviation of one episode")
ax.set(title="LectureLabyrinth-v0", xscale="log", xlabel="as a multiple of the true gradient's length")
ax.set_yticks(rows, estimators)
ax.set_ylim(len(rows) + 0.8, -0.5)
ax.legend(loc="lower left")
plt.savefig(FIGURES / "gradients_bias.png")
