"""PPO with GAE on four environments, in the style of CleanRL."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

LEARNING_RATE = 3e-3
HIDDEN = 64
NUM_ENVS = 4
NUM_STEPS = 64
EPOCHS = 4
MINIBATCH_SIZE = 128
GAE_LAMBDA = 0.95
CLIP = 0.2
ENTROPY_COEF = 0.01
VALUE_COEF = 0.5
MAX_GRAD_NORM = 0.5


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, outputs))


def train(make_env, gamma, seed, total_timesteps):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    envs = gym.vector.SyncVectorEnv([make_env] * NUM_ENVS, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)
    obs_size, n_actions = envs.single_observation_space.shape[0], int(envs.single_action_space.n)

    actor = mlp(obs_size, n_actions)
    critic = mlp(obs_size, 1)
    parameters = [*actor.parameters(), *critic.parameters()]
    optimizer = torch.optim.Adam(parameters, lr=LEARNING_RATE, eps=1e-5)

    observations = torch.zeros(NUM_STEPS, NUM_ENVS, obs_size)
    actions = torch.zeros(NUM_STEPS, NUM_ENVS, dtype=torch.long)
    log_probs = torch.zeros(NUM_STEPS, NUM_ENVS)
    rewards = torch.zeros(NUM_STEPS, NUM_ENVS)
    dones = torch.zeros(NUM_STEPS, NUM_ENVS)

    batch_size = NUM_STEPS * NUM_ENVS
    num_updates = max(1, total_timesteps // batch_size)
    obs, _ = envs.reset(seed=seed)
    for update in range(num_updates):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - update / num_updates)

        # Collect a rollout.
        with torch.no_grad():
            for t in range(NUM_STEPS):
                observations[t] = torch.tensor(obs)
                dist = Categorical(logits=actor(observations[t]))
                action = dist.sample()
                actions[t] = action
                log_probs[t] = dist.log_prob(action)

                obs, reward, terminated, truncated, info = envs.step(action.numpy())
                rewards[t] = torch.tensor(reward)
                dones[t] = torch.tensor(terminated | truncated)
                # A time limit is not a real ending, so add the value of the state where it struck.
                for i in np.flatnonzero(truncated & ~terminated):
                    rewards[t, i] += gamma * critic(torch.tensor(info["final_obs"][i])).item()

            values = critic(observations).squeeze(-1)
            last_value = critic(torch.tensor(obs)).squeeze(-1)

        # Estimate the advantages.
        advantages = torch.zeros(NUM_STEPS, NUM_ENVS)
        gae = torch.zeros(NUM_ENVS)
        for t in reversed(range(NUM_STEPS)):
            next_value = last_value if t == NUM_STEPS - 1 else values[t + 1]
            alive = 1 - dones[t]
            delta = rewards[t] + gamma * alive * next_value - values[t]
            gae = delta + gamma * GAE_LAMBDA * alive * gae
            advantages[t] = gae
        returns = advantages + values

        b_obs = observations.reshape(batch_size, obs_size)
        b_actions = actions.reshape(batch_size)
        b_log_probs = log_probs.reshape(batch_size)
        b_returns = returns.reshape(batch_size)
        b_advantages = advantages.reshape(batch_size)
        b_advantages = (b_advantages - b_advantages.mean()) / (b_advantages.std() + 1e-8)

        # Improve the actor and the critic.
        for _ in range(EPOCHS):
            order = torch.tensor(rng.permutation(batch_size))
            for start in range(0, batch_size, MINIBATCH_SIZE):
                batch = order[start : start + MINIBATCH_SIZE]
                dist = Categorical(logits=actor(b_obs[batch]))
                ratio = (dist.log_prob(b_actions[batch]) - b_log_probs[batch]).exp()
                advantage = b_advantages[batch]
                clipped = ratio.clamp(1 - CLIP, 1 + CLIP)
                policy_loss = -torch.min(ratio * advantage, clipped * advantage).mean()
                value_loss = ((critic(b_obs[batch]).squeeze(-1) - b_returns[batch]) ** 2).mean()
                loss = policy_loss + VALUE_COEF * value_loss - ENTROPY_COEF * dist.entropy().mean()

                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(parameters, MAX_GRAD_NORM)
                optimizer.step()

    envs.close()

    def policy(observation):
        with torch.no_grad():
            logits = actor(torch.tensor(observation, dtype=torch.float32))
        return torch.softmax(logits.double(), dim=-1).numpy()

    return policy, critic
