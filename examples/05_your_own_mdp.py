# %% [markdown]
# # Your own problem, from a function
# Say what can follow a state and an action; `MDP.from_function` finds the states. All numbers here are invented.

# %%
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt

from rl_agents import QLearning, diagnose, solve
from rl_agents.plots import plot_policy, plot_values
from rl_envs import MDP

FIGURES = Path("figures")
FIGURES.mkdir(exist_ok=True)

# %% [markdown]
# ## Admission to a queue
# In each step a job arrives, or one is finished. Admitting a job earns 8, and each job in the queue costs 0.5 a step.

# %%
ROOM, ARRIVAL = 12, 0.45


def queue(length, action):
    cost, admitted = 0.5 * length, action == "admit"
    return [
        (ARRIVAL, length + admitted, 8 * admitted - cost, False),
        (1 - ARRIVAL, max(length - 1, 0), -cost, False),
    ]


mdp = MDP.from_function(queue, start=0, actions=lambda length: ["refuse", "admit"] if length < ROOM else ["refuse"])
best = solve(mdp, gamma=0.99)
print(best.table())
_, axes = plt.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
plot_values(best, axes[0])
plot_policy(best, mdp, axes[1])
plt.savefig(FIGURES / "queue.png")

# %% [markdown]
# The best policy admits up to a threshold. The same model is an env too, so a learner can try to find that.

# %%
env = gym.make("Tabular-v0", mdp=mdp, max_episode_steps=200)
print(diagnose(QLearning(env, gamma=0.99, seed=0).learn(1_000_000), env))

# %% [markdown]
# ## Treating a patient
# This is a toy, not medicine. A state is how ill the patient is, and how many doses of a strong drug are left. Each
# week of illness costs 1 or 3, the drugs have side effects, and the episode ends with recovery.

# %%
SIDE_EFFECTS = {"wait": 0.0, "mild drug": 0.3, "strong drug": 1.5}
BETTER = {"wait": 0.2, "mild drug": 0.35, "strong drug": 0.7}


def treatment(state, action):
    illness, doses = state
    if illness == 0:
        return [(1.0, state, 0.0, True)]
    doses -= action == "strong drug"
    reward = -(1 if illness == 1 else 3) - SIDE_EFFECTS[action]
    return [
        (BETTER[action], (illness - 1, doses), reward, illness == 1),
        (0.1, (2, doses), reward, False),
        (0.9 - BETTER[action], (illness, doses), reward, False),
    ]


patient = MDP.from_function(treatment, start=(2, 2), actions=lambda state: list(BETTER)[: 3 if state[1] else 2])
print(solve(patient, gamma=1).table())
