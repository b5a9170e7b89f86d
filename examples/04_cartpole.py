# %% [markdown]
# # Cart-pole, balanced and swung up by planning
# The state is continuous, so the planner solves a finite table that approximates the physics. A score on the real env
# can only be sampled, and says so.

# %%
import os
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
from PIL import Image

from rl_agents import LinearQLearning, Planner, evaluate, preset
from rl_agents.plots import plot_cartpole_slice

EPISODES, STEPS = (5, 2_000) if os.environ.get("QUICK") else (100, 200_000)
FIGURES = Path("figures")
FIGURES.mkdir(exist_ok=True)

# %% [markdown]
# ## Balancing, with the model and without it

# %%
balance = gym.make("CartPole-v1")
planner = Planner(balance, gamma=0.99)
learner = LinearQLearning(balance, seed=0, **preset("linear-q-learning", "CartPole-v1")).learn(STEPS)
_, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, (name, agent) in zip(axes, {"planner": planner, "linear Q-learning": learner}.items(), strict=True):
    print(name, evaluate(agent, balance, episodes=EPISODES))
    plot_cartpole_slice(agent, balance, ax).set_title(name)
plt.savefig(FIGURES / "cartpole_balance.png")

# %% [markdown]
# ## Swinging up

# %%
swing_up = gym.make("ExactCartPoleSwingUp-v0", render_mode="rgb_array")
planner = Planner(swing_up, gamma=0.99)
print("swing-up", evaluate(planner, swing_up, episodes=EPISODES))
_, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
plot_cartpole_slice(planner, swing_up, axes[0])
plot_cartpole_slice(planner, swing_up, axes[1], show="value")
plt.savefig(FIGURES / "cartpole_swing_up.png")

# %%
observation, _ = swing_up.reset(seed=0)
frames = []
for _ in range(300):
    frames.append(Image.fromarray(swing_up.render()))
    observation, *_ = swing_up.step(planner.predict(observation, deterministic=True)[0])
frames[0].save(FIGURES / "cartpole_swing_up.gif", save_all=True, append_images=frames[2::2], duration=40, loop=0)

# %% [markdown]
# ![The pole swings up](figures/cartpole_swing_up.gif)
