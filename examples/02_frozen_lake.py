# %% [markdown]
# # Five experiments on the slippery 4x4 lake, at gamma 0.9

# %%
import os
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

from rl_agents import TD0, Halving, QLearning, evaluate, planning, solve
from rl_agents.plots import plot_errors, plot_policy, plot_q, plot_residuals, plot_values, plot_visits
from rl_envs import get_mdp

SHRINK = 50 if os.environ.get("QUICK") else 1
FIGURES = Path("figures")
FIGURES.mkdir(exist_ok=True)
GAMMA = 0.9
env = gym.make("ExactFrozenLake-v0")
mdp, best = get_mdp(env), solve(env, GAMMA)
always_left, always_right = np.full(16, 0), np.full(16, 2)

# %% [markdown]
# ## 1. Two policies, by sampling
# After 50,000 episodes the estimate is still unsure of its second digit. The model gives all of them at once.

# %%
_, ax = plt.subplots(layout="constrained")
for name, policy in {"always right": always_right, "always left": always_left}.items():
    sampled, exact = evaluate(policy, env, GAMMA, episodes=50_000 // SHRINK), evaluate(policy, env, GAMMA)
    print(name, sampled, exact, sep="\n  ")
    episodes = np.arange(1, len(sampled.returns) + 1)
    (line,) = ax.semilogx(episodes, sampled.returns.cumsum() / episodes, label=name)
    ax.axhline(exact.episode_return, color=line.get_color(), linestyle="--", label=f"{name}, exact")
ax.set(xlabel="episodes", ylabel="mean episode return")
ax.legend()
plt.savefig(FIGURES / "lake_sampling.png")

# %% [markdown]
# ## 2. The two Bellman operators
# Both are contractions, so their residuals fall by a factor of gamma or better in each sweep. A small residual is
# not yet a small error.

# %%
operators = {
    "evaluation of always right": lambda q: planning.evaluation_operator_q(mdp, always_right, q, GAMMA),
    "optimality": lambda q: planning.optimality_operator_q(mdp, q, GAMMA),
}
residuals, last = {}, {}
for name, operator in operators.items():
    iterates = [np.zeros((16, 4))]
    for _ in range(20):
        iterates.append(operator(iterates[-1]))
    residuals[name], last[name] = np.abs(np.diff(iterates, axis=0)).max(axis=(1, 2)), iterates[-1]
error = np.abs(last["optimality"] - best.q).max()
print(f"after 20 sweeps the residual is {residuals['optimality'][-1]:.4f}, and the error to Q* is {error:.4f}")

_, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
plot_residuals(residuals, axes[0], log=False)
plot_residuals(residuals, axes[1])
plt.savefig(FIGURES / "lake_residuals.png")

# %% [markdown]
# ## 3. Off-policy TD(0)
# The agent acts at random and learns Q of "always right". With a constant step size the error levels off.

# %%
td = TD0(env, policy=always_right, gamma=GAMMA, learning_rate=0.01, seed=0, record_every=5_000 // SHRINK)
td.learn(1_000_000 // SHRINK)
print(f"TD(0) ends {td.history['q_error'].iloc[-1]:.3f} from the policy's true Q")
plot_errors(td).set_title("TD(0)")
plt.savefig(FIGURES / "lake_td0.png")

# %% [markdown]
# ## 4. Q-learning
# It starts from that policy's Q. Epsilon starts at 1 and is halved after each million steps. The constant step size
# leaves noise in Q, and the visit maps show how little the agent sees of the cells near the goal.

# %%
agent = QLearning(
    env,
    gamma=GAMMA,
    learning_rate=0.01,
    epsilon=Halving(1, every=1_000_000 // SHRINK),
    initial_q=evaluate(always_right, env, GAMMA).q,
    seed=0,
    record_every=10_000 // SHRINK,
).learn(2_000_000 // SHRINK)
print(f"Q-learning ends {agent.history['q_error'].iloc[-1]:.3f} from Q*:", evaluate(agent, env))

_, axes = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
plot_errors(agent, axes[0]).set_title("Q-learning")
plot_policy(agent, env, axes[1]).set_title("its greedy policy")
plot_values(best, axes[2]).set_title("the optimum")
plt.savefig(FIGURES / "lake_q_learning.png")
plot_visits(agent, env)
plt.savefig(FIGURES / "lake_visits.png")
plot_q(agent, env)
plt.savefig(FIGURES / "lake_q.png")

# %% [markdown]
# ## 5. Approximate value iteration
# Each sweep is followed by an approximation that errs by at most e; here it rounds Q to a grid. Theory bounds the
# error by e / (1 - gamma), and the greedy policy's loss by 2 gamma |Q* - Q| / (1 - gamma).

# %%
runs = [
    planning.approximate_value_iteration(env, lambda q, unit=unit: np.round(q / unit) * unit, GAMMA)
    for unit in np.geomspace(1e-4, 1e-1, 13)
]
errors = [run.approximation_error for run in runs]
_, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
panels = {"|Q* - Q|": ("q_error", "limit_bound"), "|Q* - Q of the greedy policy|": ("policy_loss", "policy_loss_bound")}
for ax, (title, (measured, bound)) in zip(axes, panels.items(), strict=True):
    ax.plot(errors, [getattr(run, bound) for run in runs], "--", label="bound")
    ax.plot(errors, [getattr(run, measured) for run in runs], "o", label="measured", clip_on=False)
    ax.set(xscale="log", xlabel="e, the error of the approximation", title=title)
    ax.set_yscale("symlog", linthresh=1e-4)
    ax.set_ylim(bottom=0)
    ax.legend()
plt.savefig(FIGURES / "lake_approximation.png")
