"""DQN with a ring replay buffer and a target network."""

import copy

import numpy as np
import torch
from torch import nn

from rl_agents import Greedy

LEARNING_RATE = 1e-3
HIDDEN = 64
BUFFER_SIZE = 5_000
BATCH_SIZE = 64
LEARNING_STARTS = 200
TRAIN_EVERY = 4
TARGET_EVERY = 200
EPSILON_START = 1.0
EPSILON_END = 0.1
EXPLORATION_FRACTION = 0.5


class ReplayBuffer:
    def __init__(self, capacity, obs_size):
        self.obs = np.zeros((capacity, obs_size), dtype=np.float32)
        self.actions = np.zeros(capacity, dtype=np.int64)
        self.rewards = np.zeros(capacity, dtype=np.float32)
        self.next_obs = np.zeros((capacity, obs_size), dtype=np.float32)
        self.terminals = np.zeros(capacity, dtype=np.float32)
        self.capacity = capacity
        self.position = 0
        self.size = 0

    def add(self, obs, action, reward, next_obs, terminated):
        self.obs[self.position] = obs
        self.actions[self.position] = action
        self.rewards[self.position] = reward
        self.next_obs[self.position] = next_obs
        self.terminals[self.position] = terminated
        self.position = (self.position + 1) % self.capacity
        self.size = min(self.size + 1, self.capacity)

    def sample(self, batch_size, rng):
        indices = rng.integers(self.size, size=batch_size)
        arrays = (self.obs, self.actions, self.rewards, self.next_obs, self.terminals)
        return [torch.from_numpy(array[indices]) for array in arrays]


def learn(q_network, target_network, optimizer, batch, gamma):
    obs, actions, rewards, next_obs, terminals = batch
    with torch.no_grad():
        next_values = target_network(next_obs).max(dim=1).values
        targets = rewards + gamma * (1 - terminals) * next_values
    predicted = q_network(obs).gather(1, actions.unsqueeze(1)).squeeze(1)
    loss = ((predicted - targets) ** 2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def train(env, gamma, seed, total_timesteps):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    obs_size, n_actions = env.observation_space.shape[0], int(env.action_space.n)

    q_network = nn.Sequential(nn.Linear(obs_size, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, n_actions))
    target_network = copy.deepcopy(q_network)
    optimizer = torch.optim.Adam(q_network.parameters(), lr=LEARNING_RATE)
    buffer = ReplayBuffer(BUFFER_SIZE, obs_size)

    obs, _ = env.reset(seed=seed)
    for step in range(total_timesteps):
        progress = min(1.0, step / (EXPLORATION_FRACTION * total_timesteps))
        epsilon = EPSILON_START + progress * (EPSILON_END - EPSILON_START)
        if rng.random() < epsilon:
            action = int(rng.integers(n_actions))
        else:
            with torch.no_grad():
                action = int(q_network(torch.tensor(obs)).argmax())

        next_obs, reward, terminated, truncated, _ = env.step(action)
        buffer.add(obs, action, reward, next_obs, terminated)
        obs = next_obs
        if terminated or truncated:
            obs, _ = env.reset()

        if step >= LEARNING_STARTS and step % TRAIN_EVERY == 0:
            learn(q_network, target_network, optimizer, buffer.sample(BATCH_SIZE, rng), gamma)
        if step % TARGET_EVERY == 0:
            target_network.load_state_dict(q_network.state_dict())

    return Greedy(q_network)
