# %% [markdown]
# # Sutton and Barto's figures, with the answers drawn in
# These are eight experiments from *Reinforcement Learning: An Introduction* (second edition), with the book's settings.
# The book mostly shows what a learner did. We know each problem's model, so we can add what it should have done.
# A dashed line is always computed, with no sampling. The whole run takes a minute or two.

# %%
import os
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

from rl_agents import (
    DynaQ,
    LinearTD,
    MonteCarlo,
    MonteCarloControl,
    QLearning,
    Reinforce,
    RobbinsMonro,
    Sarsa,
    evaluate,
    gradient_ascent,
    planning,
    solve,
)
from rl_agents.plots import plot_policy, plot_side_by_side, plot_values
from rl_envs import MDP, get_mdp

SHRINK = 20 if os.environ.get("QUICK") else 1
SEEDS = range(100 // SHRINK)
FIGURES = Path("figures")
FIGURES.mkdir(exist_ok=True)


def watch(agent, steps, look):
    """Train the agent, and return what `look(agent)` gives after each of these numbers of steps."""
    seen = []
    agent.learn(steps[-1], pause_at=steps, on_pause=lambda agent: seen.append(look(agent)))
    return np.array(seen)


# %% [markdown]
# ## The 10-armed testbed (figure 2.2)
# There are 2,000 bandits. Each has ten arms, whose means are drawn from a standard normal distribution, and a pull pays
# the mean plus standard normal noise. A model has finitely many outcomes, so our noise takes 25 values, on a bell
# curve.
#
# Each bandit is one state, and an episode pulls one arm of each in turn. So row b of Q belongs to bandit b. With gamma
# 0 and a step size of 1 / visits, Q-learning is just the book's average of the rewards.

# %%
BANDITS, PULLS = 2_000 // SHRINK, np.arange(1, 1_001)
means = np.random.default_rng(0).normal(size=(BANDITS, 10))
noise = np.linspace(-4.5, 4.5, 25)
bell = np.exp(-(noise**2) / 2) / np.exp(-(noise**2) / 2).sum()


def pull(bandit, arm):
    if bandit == BANDITS:
        return [(1.0, bandit, 0.0, True)]
    rewards = means[bandit, arm] + noise
    return [(chance, bandit + 1, reward, bandit + 1 == BANDITS) for chance, reward in zip(bell, rewards, strict=True)]


testbed = gym.make("Tabular-v0", mdp=MDP.from_function(pull, start=0, actions=10))
best_arms = np.arange(BANDITS), means.argmax(axis=1)

_, (top, bottom) = plt.subplots(2, figsize=(8, 7), sharex=True, layout="constrained")
bandit_rewards, bandit_shares = {}, {}
for epsilon, colour in ((0.1, "C0"), (0.01, "C3"), (0, "C2")):
    agent = QLearning(testbed, gamma=0, learning_rate=RobbinsMonro(), epsilon=epsilon, seed=0)
    best_pulls = watch(agent, BANDITS * PULLS, lambda agent: agent.visits[best_arms].mean())
    bandit_rewards[epsilon], bandit_shares[epsilon] = agent.episode_returns / BANDITS, np.diff(best_pulls, prepend=0)
    top.plot(PULLS, bandit_rewards[epsilon], colour, linewidth=0.8, label=f"epsilon {epsilon}")
    bottom.plot(PULLS, 100 * bandit_shares[epsilon], colour, linewidth=0.8)
    top.axhline((1 - epsilon) * means.max(axis=1).mean() + epsilon * means.mean(), color=colour, linestyle="--")
    bottom.axhline(100 * (1 - epsilon + epsilon / 10), color=colour, linestyle="--")
top.set(
    title="The 10-armed testbed. Dashed: the same epsilon, with the means known", ylabel="average reward", ylim=(0, 1.7)
)
bottom.set(xlabel="pulls", ylabel="pulls of the best arm (%)", ylim=(0, 103))
top.legend(loc="lower right")
plt.savefig(FIGURES / "book_testbed.png")

# %% [markdown]
# The greedy agent has the highest ceiling and ends the lowest: it settles on the best arm in only a third of the
# bandits. Epsilon 0.1 gets closest to its ceiling, but can never pull the best arm more than 91% of the time.
#
# ## Jack's car rental (figure 4.2)
# Each night Jack may move up to five cars from his first site to his second, or back. Policy iteration starts from
# never moving any. There is no sampling here: each policy is greedy in the exact values of the one before it.

# %%
rental = gym.make("CarRental-v0")
STAY = 5  # the action that moves no cars
cars = solve(rental, gamma=0.9, initial_policy=np.full(21 * 21, STAY))

_, axes = plt.subplots(2, 3, figsize=(15, 8.5), layout="constrained")
for number, policy in enumerate(cars.policies):
    plot_policy(policy, rental, axes.flat[number]).set_title(f"policy {number}")
plot_values(cars, rental, axes[1, 2]).set_title("V*, the value of the last policy")
plt.savefig(FIGURES / "book_car_rental.png")

# %% [markdown]
# Four improvements reach the optimum. The best policy is lopsided, since the second site gets more requests and fewer
# returns than the first.
#
# ## Blackjack (figures 5.1 and 5.2)
# First we only predict: what is it worth to stick on 20 or 21, and to hit on anything less? Monte Carlo averages the
# returns that followed each state.

# %%
blackjack = gym.make("ExactBlackjack-v0")


def stick_on_20(observation):
    total, _, _ = observation
    return 0 if total >= 20 else 1


predictions = {
    f"after {episodes:,} episodes": MonteCarlo(blackjack, policy=stick_on_20, gamma=1, seed=0).learn(episodes=episodes)
    for episodes in (10_000, 500_000)
}
predictions["exact"] = evaluate(stick_on_20, blackjack, gamma=1)

_, axes = plt.subplots(2, 3, figsize=(12, 8), layout="constrained")
for row, ace in zip(axes, (1, 0), strict=True):
    plot_side_by_side(predictions, blackjack, row, panel=ace, numbers=False, vmin=-1, vmax=1)
for ax in axes.flat:
    ax.set_ylim(bottom=ax.get_ylim()[1] - 10)  # the top ten totals, since below 12 there is nothing to decide
plt.savefig(FIGURES / "book_blackjack_prediction.png")

# %% [markdown]
# Hands with a usable ace are rare, so their estimates are the last to settle.
#
# Now we look for the best policy, by Monte Carlo with *exploring starts*. An episode starts in any of the 200 states
# with a total from 12 to 21, and with a random action. After that the agent is greedy.


# %%
class ExploringStarts(MonteCarloControl):
    acts_ahead = False  # so that `act` comes after the last step has been stored

    def act(self, state, time):
        is_first = self.episodes.filled[0] == 0
        return self.rng.integers(0, 2) if is_first else np.argmax(self.q[state])


model = get_mdp(blackjack)
is_start = np.array([total >= 12 and not remark for total, _, _, remark in model.state_labels])
anywhere = gym.make("Tabular-v0", mdp=model.replace(start=is_start / is_start.sum()))
GAMES = 10_000_000 // SHRINK
player = ExploringStarts(anywhere, gamma=1, learning_rate=RobbinsMonro(), seed=0).learn(episodes=GAMES)
best_play = solve(anywhere, gamma=1)
print("Monte Carlo's policy, from these starts:", evaluate(player, anywhere))

_, axes = plt.subplots(2, 3, figsize=(13, 8), layout="constrained")
for row, ace in zip(axes, (1, 0), strict=True):
    policies = {f"after {GAMES:,} episodes": player, "the optimal policy": best_play}
    plot_side_by_side(policies, anywhere, row[:2], show="policy", panel=ace)
    plot_values(best_play, anywhere, row[2], panel=ace, numbers=False, vmin=-1, vmax=1).set_title("V*")
plt.savefig(FIGURES / "book_blackjack_control.png")

# %% [markdown]
# The optimal policy is the one that the book shows. Monte Carlo finds nearly all of it. Where it still errs, the two
# actions are worth almost the same, so its regret is tiny.
#
# ## The cliff (example 6.6)
# Each step costs 1, and a fall costs 100. Both agents take a random action one time in ten. To find what that costs, we
# move the randomness into the env: a policy in the `Clumsy` env earns what its epsilon-greedy version earns in the
# real one. So `solve` on the clumsy env gives the best that any epsilon-greedy agent can do.


# %%
class Clumsy(gym.ActionWrapper):
    def action(self, action):
        return self.np_random.integers(self.action_space.n) if self.np_random.random() < 0.1 else action


cliff, clumsy_cliff = gym.make("CliffWalking-v1"), Clumsy(gym.make("CliffWalking-v1"))
shortest = solve(cliff, gamma=1)
greedy = shortest.optimal_actions / shortest.optimal_actions.sum(axis=1, keepdims=True)  # it breaks ties at random
cliff_exact = {
    "the shortest path, never exploring": shortest.value,
    "the best epsilon-greedy policy": solve(clumsy_cliff, gamma=1).value,
    "the shortest path, epsilon-greedy": evaluate(greedy, clumsy_cliff, gamma=1).value,
}

_, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
cliff_returns = {}
for kind, colour in ((Sarsa, "C0"), (QLearning, "C3")):
    agents = [kind(cliff, gamma=1, epsilon=0.1, learning_rate=0.5, seed=seed) for seed in range(500 // SHRINK)]
    cliff_returns[kind.__name__] = np.mean([agent.learn(episodes=500).episode_returns for agent in agents], axis=0)
    ax.plot(range(1, 501), cliff_returns[kind.__name__], colour, linewidth=0.8, label=kind.__name__)
for (label, value), colour in zip(cliff_exact.items(), ("k", "C0", "C3"), strict=True):
    ax.axhline(value, color=colour, linestyle="--", label=f"{label}: {value:.1f}")
ax.set(title=f"The cliff, mean of {len(agents)} runs", xlabel="episode", ylabel="episode return", ylim=(-100, 0))
ax.legend(loc="lower right")
plt.savefig(FIGURES / "book_cliff.png")

# %% [markdown]
# Q-learning learns the shortest path, along the edge, and earns what that path earns with random steps in it. SARSA
# counts those steps in, keeps away from the edge, and earns more. It stays below its own dashed line, since a step size
# as large as 0.5 keeps shaking its Q.
#
# ## n-step TD on the random walk (figure 7.2)
# The walk starts in the middle of 19 states, and pays -1 at the left end and 1 at the right. It has one action, so Q is
# V, and n-step SARSA is n-step TD. We measure the error to the exact V after each of the first ten episodes.


# %%
def wander(state, action):
    if abs(state) == 10:
        return [(1.0, state, 0.0, True)]
    return [(0.5, to, to / 10 if abs(to) == 10 else 0.0, abs(to) == 10) for to in (state - 1, state + 1)]


walk = gym.make("Tabular-v0", mdp=MDP.from_function(wander, start=0, actions=1))
true_v, inside = solve(walk, gamma=1).v, ~get_mdp(walk).absorbing
# One seed gives the same walks whatever the agent's settings, so we can look up when their episodes end.
ends = {seed: Sarsa(walk, seed=seed).learn(episodes=10).episode_lengths.cumsum() for seed in SEEDS}


def walk_error(n, alpha, seed):
    agent = Sarsa(walk, gamma=1, n_steps=n, learning_rate=alpha, seed=seed)
    errors = watch(agent, ends[seed], lambda agent: agent.q[inside, 0] - true_v[inside])
    return np.sqrt((errors**2).mean(axis=1)).mean()


_, ax = plt.subplots(figsize=(8, 5), layout="constrained")
alphas, walk_errors = [0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0], {}
untrained = np.sqrt(np.mean(true_v[inside] ** 2))
for n in (1, 2, 4, 8, 16, 32, 64, 128, 256, 512):
    walk_errors[n] = [np.mean([walk_error(n, alpha, seed) for seed in SEEDS]) for alpha in alphas]
    ax.plot([0, *alphas], [untrained, *walk_errors[n]], label=f"n = {n}")
ax.axhline(untrained, color="black", linestyle="--", label="no learning")
ax.set(title=f"n-step TD, mean of {len(SEEDS)} runs", xlabel="step size", xlim=(0, 1), ylim=(0.24, 0.56))
ax.set_ylabel("RMS error to the exact V, over the first 10 episodes")
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
plt.savefig(FIGURES / "book_n_step_td.png")

# %% [markdown]
# A few steps beat both extremes: one-step TD, and the long returns that are nearly Monte Carlo. The longer the return,
# the noisier it is, and the smaller the step size has to be.
#
# ## Dyna (figure 8.2)
# After each real step, Dyna-Q also learns from n steps that it remembers. As in the book, the plot leaves out the first
# episode, in which no agent has seen a reward yet. For the exact line we charge 1 a step, so that the value counts
# them.

# %%
maze = gym.make("DynaMaze-v0", max_episode_steps=-1)
timed_maze = gym.wrappers.TransformReward(gym.make("DynaMaze-v0", max_episode_steps=-1), lambda reward: -1.0)
fewest_steps = -solve(Clumsy(timed_maze), gamma=1).value

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
dyna_steps = {}
for n, colour in ((0, "C0"), (5, "C2"), (50, "C3")):
    settings = {"gamma": 0.95, "learning_rate": 0.1, "epsilon": 0.1, "planning_steps": n, "model_size": 1}
    runs = [DynaQ(maze, seed=seed, **settings).learn(episodes=50).episode_lengths for seed in range(30)]
    dyna_steps[n] = np.mean(runs, axis=0)
    for ax in (left, right):
        ax.plot(range(2, 51), dyna_steps[n][1:], colour, label=f"{n} planning steps")
for ax in (left, right):
    ax.axhline(fewest_steps, color="black", linestyle="--", label=f"the best epsilon-greedy policy: {fewest_steps:.1f}")
left.set(title="Dyna-Q in the maze, mean of 30 runs", xlabel="episode", ylabel="steps in the episode")
right.set(title="The same, from close up", xlabel="episode", ylim=(10, 40))
left.legend()
plt.savefig(FIGURES / "book_dyna.png")

# %% [markdown]
# With planning, the agent comes close to the line within a few episodes. Without it, Dyna-Q is plain Q-learning, and
# needs about thirty. The shortest path has 14 steps, but an agent that explores cannot average that.
#
# ## Baird's star (figure 11.2)
# No step pays anything, so weights of 0 would give the exact values. On the left, TD learns about one policy from the
# steps of another. On the right, the model gives the expected update of all seven states at once.

# %%
star = gym.make("Baird-v0")
baird = star.unwrapped
terms = {"features": baird.features, "policy": baird.target_policy, "behaviour": baird.behaviour}
agent = LinearTD(star, gamma=0.99, learning_rate=0.01, initial_weights=baird.initial_weights, seed=0, **terms)
sampled_weights = watch(agent, range(1_001), lambda agent: agent.weights.copy())

swept_weights = [baird.initial_weights]
for _ in range(1_000):
    v = baird.features @ swept_weights[-1]
    td_errors = planning.evaluation_operator(star, baird.target_policy, v, 0.99) - v
    swept_weights.append(swept_weights[-1] + 0.01 / 7 * td_errors @ baird.features)

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), sharey=True, layout="constrained")
left.plot(sampled_weights, label=[f"w{number}" for number in range(1, 9)])
right.plot(swept_weights, "--")
left.set(title="Baird's star: semi-gradient off-policy TD", xlabel="steps", ylabel="weight")
right.set(title="Semi-gradient dynamic programming", xlabel="sweeps")
left.legend(ncols=2)
plt.savefig(FIGURES / "book_baird.png")

# %% [markdown]
# The weights run away on both sides, so noise is not to blame. (On the right, w1 to w6 are equal and share one line.)
#
# ## The short corridor (example 13.1 and figure 13.1)
# The three states look alike and the middle one swaps left and right, so a policy is one number: its chance of going
# right. REINFORCE starts from 0.05. On the right, each dashed curve takes the same step size along the exact
# gradient, once an episode.

# %%
corridor = gym.make("ShortCorridor-v0")
chances = np.linspace(0.02, 0.98, 97)
corridor_values = np.array([evaluate([[1 - chance, chance]], corridor, gamma=1).value for chance in chances])
best_chance, best_value = chances[corridor_values.argmax()], corridor_values.max()

_, (left, right) = plt.subplots(1, 2, figsize=(12, 4.5), sharey=True, layout="constrained")
left.plot(chances, corridor_values, "k--")
for label, chance in {"epsilon-greedy left": 0.05, "the best": best_chance, "epsilon-greedy right": 0.95}.items():
    value = np.interp(chance, chances, corridor_values)
    left.plot(chance, value, "o", label=f"{label}: {value:.1f} at {chance:.2f}")
left.set(title="The short corridor", xlabel="chance of going right", ylabel="episode return", ylim=(-100, -5))
left.legend(loc="lower center")

start, corridor_returns, ascents = np.log([[0.95, 0.05]]), {}, {}
for power, colour in ((-12, "C0"), (-13, "C3"), (-14, "C2")):
    settings = {"gamma": 1, "learning_rate": 2.0**power}
    agents = [Reinforce(corridor, baseline=False, initial_q=start, seed=seed, **settings) for seed in SEEDS]
    corridor_returns[power] = np.mean([agent.learn(episodes=1_000).episode_returns for agent in agents], axis=0)
    ascents[power] = gradient_ascent(corridor, logits=start, steps=1_000, **settings).values
    right.plot(corridor_returns[power], colour, linewidth=0.6, alpha=0.6, label=f"step size $2^{{{power}}}$")
    right.plot(ascents[power], colour, linestyle="--")
right.axhline(best_value, color="black", linestyle="--", label="the best")
right.set(title=f"REINFORCE, mean of {len(SEEDS)} runs", xlabel="episode")
right.legend(loc="lower right")
plt.savefig(FIGURES / "book_corridor.png")

# %% [markdown]
# A method that is greedy in Q has to prefer one action, and lands on one of the two low points. REINFORCE can learn any
# chance. Its episodes are noisy, but their mean follows the exact ascent.
