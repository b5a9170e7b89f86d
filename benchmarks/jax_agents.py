"""DQN and PPO as whole JAX programs, for a finite model: the peer that is hardest to beat.

Each is one compiled function of a key, and returns its greedy policy. As in ours, each state passes through the network
once for a whole minibatch. Their settings are read from one of our agents.
"""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random

from rl_agents import Constant
from rl_envs import get_mdp


def make_step(env_id: str, time_limit: int) -> tuple[Any, int, int, int]:
    mdp = get_mdp(env_id)
    rows = [mdp.outcomes(state, action) for state in range(mdp.n_states) for action in range(mdp.n_actions)]
    width = max(map(len, rows))
    table = np.array([[*row, *[(0, 0, 0, 0)] * (width - len(row))] for row in rows], np.float32)
    table[..., 0] = table[..., 0].cumsum(axis=1)
    outcomes, start = jnp.array(table), int(mdp.start.argmax())

    def step(key: Any, states: Any, clocks: Any, actions: Any) -> tuple[Any, ...]:
        row = outcomes[states * mdp.n_actions + actions]
        drawn = (row[:, :-1, 0] <= random.uniform(key, (len(states), 1))).sum(axis=1)
        _, after, reward, terminated = row[jnp.arange(len(states)), drawn].T
        after, done = after.astype(int), (terminated > 0) | (clocks + 1 >= time_limit)
        return jnp.where(done, start, after), jnp.where(done, 0, clocks + 1), after, reward, terminated, done

    return step, start, mdp.n_states, mdp.n_actions


def new_network(key: Any, sizes: list[int], last_gain: float | None = None) -> list[Any]:
    layers = []
    for at, shape in enumerate(itertools.pairwise(sizes)):
        own, other = random.split(random.fold_in(key, at))
        if last_gain is None:
            bound = shape[0] ** -0.5
            layers.append(
                [random.uniform(k, s, minval=-bound, maxval=bound) for k, s in ((own, shape), (other, shape[1:]))]
            )
        else:
            gain = last_gain if at == len(sizes) - 2 else 2**0.5
            layers.append([jax.nn.initializers.orthogonal(gain)(own, shape), jnp.zeros(shape[1])])
    return layers


def for_all_states(layers: list[Any], activation: Any) -> Any:
    h = layers[0][0] + layers[0][1]
    for weights, biases in layers[1:]:
        h = activation(h) @ weights + biases
    return h


def new_learner(parameters: Any) -> tuple[Any, ...]:
    zeros = jax.tree.map(jnp.zeros_like, parameters)
    return parameters, zeros, zeros, 0.0


def adam(learner: Any, gradients: Any, agent: Any, progress: Any) -> tuple[Any, ...]:
    parameters, mean, square, steps = learner
    rate, epsilon = agent.learning_rate, agent.policy_kwargs.optimizer_kwargs.eps
    rate = rate.value if isinstance(rate, Constant) else rate.start * (1 - progress)
    length = jnp.sqrt(sum((each**2).sum() for each in jax.tree.leaves(gradients)))
    scale, steps = jnp.minimum(agent.max_grad_norm / (length + 1e-6), 1), steps + 1
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * scale * g, mean, gradients)
    square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * (scale * g) ** 2, square, gradients)
    size, root = rate / (1 - 0.9**steps), jnp.sqrt(1 - 0.999**steps)
    parameters = jax.tree.map(lambda w, m, v: w - size * m / (jnp.sqrt(v) / root + epsilon), parameters, mean, square)
    return parameters, mean, square, steps


def dqn(agent: Any, env_id: str, time_limit: int, total_timesteps: int) -> Any:
    """With one-step targets, whatever `n_steps` is, and a buffer that holds the whole run."""
    step, start, n_states, n_actions = make_step(env_id, time_limit)
    n, every = agent.n_envs, agent.train_freq[0]
    rollouts, target_every = total_timesteps // (n * every), max(agent.target_update_interval // (n * every), 1)

    def loss(parameters: Any, batch: Any, best_next: Any) -> Any:
        (state, action, after), (reward, terminated) = batch[:, :3].astype(int).T, batch[:, 3:].T
        q = for_all_states(parameters, jax.nn.relu)
        error = abs(q[state, action] - reward - agent.gamma * (1 - terminated) * best_next[after])
        return jnp.where(error < 1, error**2 / 2, error - 0.5).mean(), q

    def rollout(carry: Any, inputs: Any) -> tuple[Any, None]:
        (learner, q, best_next, buffer, states, clocks), (number, key) = carry, inputs
        time, keys = number * n * every, random.split(key, every + 1)
        share = jnp.minimum(time / (agent.exploration_fraction * total_timesteps), 1)
        epsilon = jnp.where(time < agent.learning_starts, 1, 1 + share * (agent.exploration_final_eps - 1))

        def play(where: Any, key: Any) -> tuple[Any, Any]:
            own, of_env = random.split(key)
            draws = random.uniform(own, (n + 1,))
            actions = jnp.where(draws[0] < epsilon, (draws[1:] * n_actions).astype(int), q[where[0]].argmax(axis=1))
            states, clocks, after, reward, terminated, _ = step(of_env, *where, actions)
            return (states, clocks), jnp.stack([where[0], actions, after, reward, terminated], axis=1)

        (states, clocks), new = lax.scan(play, (states, clocks), keys[1:])
        buffer = lax.dynamic_update_slice(buffer, new.reshape(-1, 5), (time, 0))
        batch = buffer[(random.uniform(keys[0], (agent.batch_size,)) * (time + n * every)).astype(int)]
        gradients, q = jax.grad(loss, has_aux=True)(learner[0], batch, best_next)
        best_next = jnp.where(number % target_every == 0, q.max(axis=1), best_next)
        return (adam(learner, gradients, agent, time / total_timesteps), q, best_next, buffer, states, clocks), None

    def train(key: Any) -> Any:
        parameters = new_network(key, [n_states, *agent.policy_kwargs.net_arch, n_actions])
        q, buffer = for_all_states(parameters, jax.nn.relu), jnp.zeros((total_timesteps, 5))
        carry = new_learner(parameters), q, q.max(axis=1), buffer, jnp.full(n, start), jnp.zeros(n, int)
        return lax.scan(rollout, carry, (jnp.arange(rollouts), random.split(key, rollouts)))[0][1].argmax(axis=1)

    return train


def ppo(agent: Any, env_id: str, time_limit: int, total_timesteps: int) -> Any:
    step, start, n_states, n_actions = make_step(env_id, time_limit)
    n, size = agent.n_envs, agent.n_envs * agent.n_steps
    rollouts, clip = total_timesteps // size, agent.clip_range.value

    def tables(parameters: Any) -> tuple[Any, Any]:
        actor, critic = (for_all_states(each, jnp.tanh) for each in parameters)
        return jax.nn.log_softmax(actor), critic[:, 0]

    def loss(parameters: Any, batch: Any) -> Any:
        (state, action), (old, advantage, target) = batch[:, :2].astype(int).T, batch[:, 2:].T
        log_chances, values = tables(parameters)
        if agent.normalize_advantage:
            advantage = (advantage - advantage.mean()) / (advantage.std(ddof=1) + 1e-8)
        ratio, entropy = jnp.exp(log_chances[state, action] - old), -(jnp.exp(log_chances) * log_chances).sum(axis=1)
        gain = jnp.minimum(ratio * advantage, ratio.clip(1 - clip, 1 + clip) * advantage)
        return (agent.vf_coef * (values[state] - target) ** 2 - gain - agent.ent_coef * entropy[state]).mean()

    def rollout(carry: Any, inputs: Any) -> tuple[Any, None]:
        (learner, states, clocks), (number, key) = carry, inputs
        (log_chances, values), keys = tables(learner[0]), random.split(key, agent.n_steps + agent.n_epochs)
        passed = jnp.exp(log_chances).cumsum(axis=1)[:, :-1]

        def play(where: Any, key: Any) -> tuple[Any, Any]:
            own, of_env = random.split(key)
            actions = (passed[where[0]] <= random.uniform(own, (n, 1))).sum(axis=1)
            states, clocks, after, reward, terminated, done = step(of_env, *where, actions)
            delta = reward + agent.gamma * (1 - terminated) * values[after] - values[where[0]]
            return (states, clocks), (where[0], actions, delta, done)

        def add_later(later: Any, now: Any) -> tuple[Any, Any]:
            return (now[0] + agent.gamma * agent.gae_lambda * ~now[1] * later,) * 2

        def descend(learner: Any, batch: Any) -> tuple[Any, None]:
            return adam(learner, jax.grad(loss)(learner[0], batch), agent, (number + 1) / rollouts), None

        (states, clocks), (seen, actions, delta, done) = lax.scan(play, (states, clocks), keys[: agent.n_steps])
        advantage = lax.scan(add_later, jnp.zeros(n), (delta, done), reverse=True)[1]
        steps = jnp.stack([seen, actions, log_chances[seen, actions], advantage, advantage + values[seen]], axis=-1)
        orders = jax.vmap(lambda key: random.permutation(key, size))(keys[agent.n_steps :])
        batches = steps.reshape(size, 5)[orders.reshape(-1, agent.batch_size)]
        return (lax.scan(descend, learner, batches)[0], states, clocks), None

    def train(key: Any) -> Any:
        layers, (own, other) = agent.policy_kwargs.net_arch, random.split(key)
        parameters = (
            new_network(own, [n_states, *layers.pi, n_actions], 0.01),
            new_network(other, [n_states, *layers.vf, 1], 1),
        )
        carry = new_learner(parameters), jnp.full(n, start), jnp.zeros(n, int)
        learner = lax.scan(rollout, carry, (jnp.arange(rollouts), random.split(key, rollouts)))[0][0]
        return tables(learner[0])[0].argmax(axis=1)

    return train
