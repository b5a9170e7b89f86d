"""REINFORCE with a tabular softmax policy and plain Monte Carlo returns."""

import numpy as np

LEARNING_RATE = 0.1


def softmax(logits):
    exp = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return exp / exp.sum(axis=-1, keepdims=True)


def train(env, gamma, seed, total_timesteps):
    rng = np.random.default_rng(seed)
    env.reset(seed=seed)
    n_states, n_actions = env.observation_space.n, env.action_space.n
    logits = np.zeros((n_states, n_actions))

    steps = 0
    while steps < total_timesteps:
        probs = softmax(logits)

        episode = []
        state, _ = env.reset()
        done = False
        while not done and steps < total_timesteps:
            action = int(rng.choice(n_actions, p=probs[state]))
            next_state, reward, terminated, truncated, _ = env.step(action)
            episode.append((state, action, reward))
            state = next_state
            done = terminated or truncated
            steps += 1
        if not done:
            break  # the budget ran out before the returns were known

        g = 0.0
        for t in reversed(range(len(episode))):
            state, action, reward = episode[t]
            g = reward + gamma * g
            grad_log_prob = -probs[state]
            grad_log_prob[action] += 1.0
            logits[state] += LEARNING_RATE * gamma**t * g * grad_log_prob

    return softmax(logits)
