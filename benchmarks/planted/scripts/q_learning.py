"""Tabular Q-learning with epsilon-greedy exploration."""

import numpy as np

from rl_agents import Greedy

ALPHA = 0.1
EPSILON_START = 1.0
EPSILON_END = 0.1
EXPLORATION_FRACTION = 0.5


def train(env, gamma, seed, total_timesteps):
    rng = np.random.default_rng(seed)
    env.action_space.seed(seed)
    n_states, n_actions = env.observation_space.n, env.action_space.n
    q = np.zeros((n_states, n_actions))

    state, _ = env.reset(seed=seed)
    for step in range(total_timesteps):
        progress = min(1.0, step / (EXPLORATION_FRACTION * total_timesteps))
        epsilon = EPSILON_START + progress * (EPSILON_END - EPSILON_START)
        if rng.random() < epsilon:
            action = int(env.action_space.sample())
        else:
            best = np.flatnonzero(q[state] == q[state].max())
            action = int(rng.choice(best))

        next_state, reward, terminated, truncated, _ = env.step(action)

        future = 0.0 if terminated else np.max(q[next_state])
        target = reward + gamma * future
        q[state, action] += ALPHA * (target - q[state, action])

        state = next_state
        if terminated or truncated:
            state, _ = env.reset()

    return Greedy(q)
