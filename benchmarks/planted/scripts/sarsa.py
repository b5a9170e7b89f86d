"""Tabular SARSA with epsilon-greedy exploration."""

import numpy as np

from rl_agents import Greedy

ALPHA = 0.1
EPSILON_START = 1.0
EPSILON_END = 0.02
EXPLORATION_FRACTION = 0.5


def epsilon_at(step, total_timesteps):
    progress = min(1.0, step / (EXPLORATION_FRACTION * total_timesteps))
    return EPSILON_START + progress * (EPSILON_END - EPSILON_START)


def choose_action(values, epsilon, rng):
    if rng.random() < epsilon:
        return int(rng.integers(len(values)))
    return int(rng.choice(np.flatnonzero(values == values.max())))


def update(q, state, action, reward, next_value, alpha, gamma):
    target = reward + gamma * next_value
    q[state][action] += alpha * (target - q[state][action])


def train(env, gamma, seed, total_timesteps):
    rng = np.random.default_rng(seed)
    env.reset(seed=seed)
    n_states, n_actions = env.observation_space.n, env.action_space.n
    q = np.zeros((n_states, n_actions))

    steps = 0
    while steps < total_timesteps:
        state, _ = env.reset()
        action = choose_action(q[state], epsilon_at(steps, total_timesteps), rng)
        done = False
        while not done and steps < total_timesteps:
            next_state, reward, terminated, truncated, _ = env.step(action)
            steps += 1
            done = terminated or truncated

            next_action = choose_action(q[next_state], epsilon_at(steps, total_timesteps), rng)
            next_value = 0.0 if terminated else q[next_state][next_action]
            update(q, state, action, reward, next_value, ALPHA, gamma)

            state = next_state
            action = next_action

    return Greedy(q)
