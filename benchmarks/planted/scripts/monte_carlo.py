"""Tabular every-visit Monte Carlo control with epsilon-greedy exploration."""

import numpy as np

from rl_agents import Greedy

MIN_ALPHA = 0.02
EPSILON_START = 1.0
EPSILON_END = 0.05
EXPLORATION_FRACTION = 0.5


def train(env, gamma, seed, total_timesteps):
    rng = np.random.default_rng(seed)
    env.reset(seed=seed)
    n_states, n_actions = env.observation_space.n, env.action_space.n
    q = np.zeros((n_states, n_actions))
    visits = np.zeros((n_states, n_actions))

    steps = 0
    while steps < total_timesteps:
        progress = min(1.0, steps / (EXPLORATION_FRACTION * total_timesteps))
        epsilon = EPSILON_START + progress * (EPSILON_END - EPSILON_START)

        episode = []
        state, _ = env.reset()
        done = False
        while not done and steps < total_timesteps:
            if rng.random() < epsilon:
                action = int(rng.integers(n_actions))
            else:
                action = int(rng.choice(np.flatnonzero(q[state] == q[state].max())))
            next_state, reward, terminated, truncated, _ = env.step(action)
            episode.append((state, action, reward))
            state = next_state
            done = terminated or truncated
            steps += 1
        if not done:
            break  # the budget ran out before the returns were known

        g = 0.0
        for state, action, reward in reversed(episode):
            g = reward + gamma * g
            visits[state, action] += 1
            alpha = max(MIN_ALPHA, 1 / visits[state, action])
            q[state, action] += alpha * (g - q[state, action])

    return Greedy(q)
