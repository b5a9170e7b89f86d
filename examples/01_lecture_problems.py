# %% [markdown]
# # Values, Q and the optimum, on three problems small enough to check by hand

# %%
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

from rl_agents import evaluate, solve
from rl_agents.plots import plot_q, plot_values

FIGURES = Path("figures")
FIGURES.mkdir(exist_ok=True)
LEFT, DOWN, RIGHT, UP = range(4)

# %% [markdown]
# ## A policy's value
# Leaving the maze pays 1. "Always right" leaves it only from the top row, so all other cells are worth 0.
# Q allows one free action first: from state 3, going up and then right pays gamma^3.

# %%
certain = gym.make("LectureMaze-v0", is_slippery=False)
right = evaluate(np.full(10, RIGHT), certain, gamma=0.9)
print(right)
print("Q in state 3, for left, down, right and up:", right.q[3])
plot_q(right, certain)
plt.savefig(FIGURES / "maze_q.png")

# %% [markdown]
# ## The optimum, and what one slippery cell changes
# V* is gamma to the power of the steps before the exit. If going up from state 3 works only 7 times in 10, the best
# actions stay the same, and each cell below the top row loses the same share of its value.

# %%
best, slippery = solve(certain, gamma=0.9), solve(gym.make("LectureMaze-v0"), gamma=0.9)
_, axes = plt.subplots(1, 3, figsize=(13, 3.6), layout="compressed")
for ax, (title, result) in zip(
    axes, {"always right": right, "optimal": best, "optimal, slippery": slippery}.items(), strict=True
):
    plot_values(result, ax).set_title(title)
plt.savefig(FIGURES / "maze_values.png")
print(f"V*(3) is {slippery.v[3]:.10f}; its Bellman equation gives {0.7 * 0.9**3 / (1 - 0.2 * 0.9 - 0.1 * 0.9**2):.10f}")

# %% [markdown]
# ## The board: states with different actions
# Only moves that stay on the board are available. The others have a Q of -inf.

# %%
board = solve(gym.make("LectureBoard-v0"), gamma=0.9)
print(board.table(), board.q, sep="")

# %% [markdown]
# ## The labyrinth: no discount
# Each step costs 1, so V* counts the steps to the exit. A policy that never gets there is worth -inf.

# %%
labyrinth = gym.make("LectureLabyrinth-v0")
plot_values(solve(labyrinth, gamma=1))
plt.savefig(FIGURES / "labyrinth.png")
print("always left:", evaluate(lambda state: LEFT, labyrinth, gamma=1))
