# %% [markdown]
# # Linear approximation: where TD goes, and when it does not
# With fewer weights than states, no learner can be exact. There are two answers to hold it against: the best fit to the
# true values, and the fixed point at which TD's updates cancel.

# %%
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

from rl_agents import LSTD, GradientTD, LinearTD, best_fit, td_fixed_point

FIGURES = Path("figures")
FIGURES.mkdir(exist_ok=True)

walk, inside = gym.make("RandomWalk-v0", size=19), np.arange(1, 20)
groups = np.eye(4)[(np.arange(21) // 5).clip(max=3)]  # five neighbours share one weight
fixed, best = td_fixed_point(walk, groups, gamma=0.9), best_fit(walk, groups, gamma=0.9)
_, ax = plt.subplots(layout="constrained")
ax.plot(inside, best.true_v[inside], "k--", label="true values")
ax.step(inside, best.v[inside], where="mid", label=f"best fit, error {best.error:.3f}")
ax.step(inside, fixed.v[inside], where="mid", label=f"TD's fixed point, error {fixed.error:.3f}")
ax.set(title="A random walk with four features", xlabel="state", ylabel="value at gamma 0.9", xticks=inside[::3])
ax.legend()
plt.savefig(FIGURES / "approximation_walk.png")

# %% [markdown]
# ## All three learners go to the fixed point, not to the best fit
# LSTD needs the fewest steps. At gamma 1, gradient TD would need far more than the others.


# %%
def curve(agent, marks, measure):
    points = []
    agent.learn(marks[-1], pause_at=marks, on_pause=lambda _: points.append(measure(agent)))
    return points


_, ax = plt.subplots(layout="constrained")
marks = np.geomspace(1_000, 3_000_000, 25).astype(int)
for kind in (LinearTD, GradientTD, LSTD):
    agents = [kind(walk, features=groups, gamma=0.9, seed=seed) for seed in range(5)]
    curves = [curve(agent, marks, lambda agent: np.abs(agent.weights - fixed.weights).max()) for agent in agents]
    ax.loglog(marks, np.mean(curves, axis=0), label=kind.__name__)
ax.axhline(np.abs(best.weights - fixed.weights).max(), color="black", linestyle="--", label="the best fit")
ax.set(title="The same walk, mean of 5 seeds", xlabel="steps", ylabel="distance from TD's fixed point")
ax.legend()
plt.savefig(FIGURES / "approximation_learners.png")

# %% [markdown]
# ## Baird's star
# All rewards are 0, so weights of 0 would be exact. But the steps come from another policy, and TD runs away from them.

# %%
star = gym.make("Baird-v0")
base = star.unwrapped
terms = {"features": base.features, "policy": base.target_policy, "behaviour": base.behaviour}
print(td_fixed_point(star, **terms))
_, ax = plt.subplots(layout="constrained")
marks = np.arange(0, 5_001, 50)
for kind in (LinearTD, GradientTD):
    agent = kind(star, learning_rate=0.005, initial_weights=base.initial_weights, seed=0, **terms)
    ax.semilogy(marks, curve(agent, marks, lambda agent: np.sqrt(np.mean(agent.v**2))), label=kind.__name__)
ax.set(title="Baird-v0", xlabel="steps", ylabel="root mean squared error")
ax.legend()
plt.savefig(FIGURES / "approximation_star.png")
