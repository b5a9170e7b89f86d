"""FastDQN and FastPPO are SB3's algorithms. The real SB3 replays their actions and minibatches, and ends alike.

So the updates, the schedules, the target network, time limits and advantage estimates are all held to SB3's own.
"""

import itertools
from functools import partial
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from scipy import stats
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from rl_agents import FastDQN, FastPPO, Linear

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch", "ignore:The number of environments")
LAKE = partial(gym.make, "FrozenLake-v1", max_episode_steps=6, reward_schedule=(3, -2, 0.1))
PARTS = gym.spaces.Dict(cell=gym.spaces.MultiDiscrete([4, 4]), middle=gym.spaces.Box(0, 8, (1,)))
ENVS = {
    "lake": LAKE,
    "pole": partial(gym.make, "CartPole-v1", max_episode_steps=15),
    "dict": lambda: gym.wrappers.TransformObservation(
        LAKE(), lambda s: {"cell": np.array(divmod(s, 4)), "middle": np.float32([s / 2])}, PARTS
    ),
}
LAYERS = st.lists(st.sampled_from([1, 7, 16, 64, 83]), max_size=3)
COMMON = {
    "gamma": st.sampled_from([0.5, 0.99, 1.0]),
    "learning_rate": st.sampled_from([1e-4, 1e-3, Linear(1e-3, 0), Linear(1e-3, 1e-4, fraction=0.5)]),
    "max_grad_norm": st.sampled_from([0.05, 0.5, 10]),
}
ACTIVATIONS = st.sampled_from([torch.nn.ReLU, torch.nn.Tanh])


class KnownDQN(FastDQN):
    draws_env_seed = False

    def draw_minibatch(self):
        for sample in range(self.batch_size):
            self.drawn[sample] = (7_919 * self.adam.steps[0] + 31 * sample * sample) % self.replay.size()


class KnownPPO(FastPPO):
    draws_env_seed = False

    def init(self):
        FastPPO.init(self)
        self.epochs = np.zeros(1, np.int64)

    def members(self):
        """Compiled code reads `kl_limit`. With `target_kl` too, None and a number would each need a kernel."""
        return {name: each for name, each in FastPPO.members(self).items() if name != "target_kl"}

    def shuffle(self, count):
        self.epochs[0] += 1
        for at in range(count):
            self.order[at] = (1_009 * at + self.epochs[0]) % count


def envs(name, count):
    """Noise keeps the advantages apart. SB3 would normalise the rounding errors of equal ones up to a size of 1."""
    noise = np.random.default_rng(0)
    return DummyVecEnv([lambda: gym.wrappers.TransformReward(ENVS[name](), lambda paid: paid + noise.normal())] * count)


def ours_and_theirs(kind, env_name, n_envs, options):
    """Ours, trained; SB3's model with the weights that ours began with; and the actions that ours took."""
    ours, actions = kind(envs(env_name, n_envs), seed=0, **options), []
    theirs = ours.to_sb3()
    ours.learn(60, lambda local, _: actions.append(local["actions"].copy()) is None)
    theirs.set_env(envs(env_name, n_envs))
    theirs.env.seed(ours.seed)
    return ours, theirs, iter(actions)


def assert_same_weights(ours, theirs):
    assert ours.num_timesteps == theirs.num_timesteps
    torch.testing.assert_close(ours.to_sb3().policy.state_dict(), theirs.policy.state_dict(), atol=1e-5, rtol=0)


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.sampled_from(list(ENVS)),
    st.integers(1, 3),
    st.fixed_dictionaries(
        COMMON
        | {
            "buffer_size": st.sampled_from([24, 600]),
            "learning_starts": st.sampled_from([0, 10, 25]),
            "batch_size": st.sampled_from([1, 5, 32]),
            "tau": st.sampled_from([1.0, 0.3]),
            "train_freq": st.sampled_from([1, 4, 7, (2, "episode")]),
            "gradient_steps": st.sampled_from([1, 2, -1]),
            "n_steps": st.sampled_from([1, 3]),
            "target_update_interval": st.sampled_from([1, 10]),
            "exploration_fraction": st.sampled_from([0.1, 2.0]),
            "policy_kwargs": st.fixed_dictionaries({"net_arch": LAYERS, "activation_fn": ACTIVATIONS}),
        }
    ),
)
def test_dqn(env_name, n_envs, options):
    n_envs = 1 if isinstance(options["train_freq"], tuple) else n_envs  # these two are SB3's limits
    options["n_steps"] = 1 if env_name == "dict" else options["n_steps"]
    ours, theirs, actions = ours_and_theirs(KnownDQN, env_name, n_envs, options)
    updates, buffer = itertools.count(), theirs.replay_buffer

    def sample(batch_size, env):
        drawn = (7_919 * next(updates) + 31 * np.arange(batch_size) ** 2) % (buffer.size() * n_envs)
        with mock.patch("numpy.random.randint", return_value=drawn % n_envs):
            return buffer._get_samples(drawn // n_envs)

    buffer.sample, theirs._sample_action = sample, lambda *_: (next(actions),) * 2
    if isinstance(options["train_freq"], tuple):  # SB3 would go on to the end of these episodes
        actions = itertools.chain(actions, [np.zeros(1, int)])
        theirs.learn(60, lambda local, _: local["self"].num_timesteps <= 60).num_timesteps = 60
    else:
        theirs.learn(60)
    assert_same_weights(ours, theirs)
    assert ours.exploration_rate == pytest.approx(theirs.exploration_rate)
    assert ours.adam.steps[0] == next(updates)


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.sampled_from(list(ENVS)),
    st.integers(1, 3),
    st.fixed_dictionaries(
        COMMON
        | {
            "n_steps": st.sampled_from([8, 25]),
            "batch_size": st.sampled_from([2, 7, 64]),
            "n_epochs": st.integers(1, 3),
            "gae_lambda": st.sampled_from([0.0, 0.8, 1.0]),
            "clip_range": st.sampled_from([0.2, 0.003, Linear(0.01, 0.001)]),
            "clip_range_vf": st.sampled_from([None, 0.01]),
            "normalize_advantage": st.booleans(),
            "ent_coef": st.sampled_from([0.0, 0.3]),
            "vf_coef": st.sampled_from([0.5, 2.0]),
            "target_kl": st.sampled_from([None, 1e-4]),
            "policy_kwargs": st.fixed_dictionaries(
                {
                    "net_arch": LAYERS | st.fixed_dictionaries({"pi": LAYERS, "vf": LAYERS}),
                    "activation_fn": ACTIVATIONS,
                    "ortho_init": st.booleans(),
                }
            ),
        }
    ),
)
def test_ppo(env_name, n_envs, options):
    ours, theirs, actions = ours_and_theirs(KnownPPO, env_name, n_envs, options)
    epochs, policy = itertools.count(1), theirs.policy

    def permutation(count):
        # In float32, the rounding of the mean of two close advantages would become a step of its own.
        theirs.rollout_buffer.advantages = theirs.rollout_buffer.advantages.astype(float)
        order = (1_009 * np.arange(count) + next(epochs)) % count
        return order % n_envs * options["n_steps"] + order // n_envs  # SB3 lists one env's steps after another's

    def forward(observations):
        taken = torch.as_tensor(next(actions))
        return taken, *policy.evaluate_actions(observations, taken)[:2]

    policy.forward = forward
    with mock.patch("numpy.random.permutation", permutation):
        theirs.learn(60)
    assert_same_weights(ours, theirs)
    assert ours.actor_adam.steps[0] > 0


@pytest.mark.parametrize(("ours", "theirs"), [(FastDQN, DQN), (FastPPO, PPO)])
def test_the_defaults_and_the_first_weights(ours, theirs):
    converted, own = (
        [make(seed) for seed in range(30)]
        for make in (
            lambda seed: ours("MlpPolicy", "FrozenLake-v1", seed=seed).to_sb3(),
            lambda seed: theirs("MlpPolicy", "FrozenLake-v1", seed=seed),
        )
    )
    taken, given = ours.from_sb3(own[0]), ours("FrozenLake-v1", seed=0)
    names = [name for name, field in ours.Config.model_fields.items() if not field.exclude and name != "policy_kwargs"]
    assert [getattr(taken, name) for name in names] == [getattr(given, name) for name in names]
    assert (str(converted[0].policy), converted[0].policy.optimizer.defaults) == (
        str(own[0].policy),
        own[0].policy.optimizer.defaults,
    )
    for name in own[0].policy.state_dict():
        first, second = (
            np.array([model.policy.state_dict()[name].numpy() for model in each]) for each in (converted, own)
        )
        assert stats.ks_2samp(first.ravel(), second.ravel()).pvalue > 1e-4, name
        if theirs is PPO and first.ndim == 3:
            np.testing.assert_allclose(
                *(np.linalg.svd(each[0], compute_uv=False) for each in (first, second)), rtol=1e-4
            )


@pytest.mark.slow
def test_dqn_explores_as_sb3s_does():
    def explored(kind):
        """For each round, how many of the envs took another action than the greedy one."""
        counts, options = (
            [],
            {"learning_rate": 0, "learning_starts": 1_000, "exploration_final_eps": 0.2, "train_freq": 10**3},
        )
        one_state = partial(gym.make, "GridWorld-v0", map="S#G")
        model = kind("MlpPolicy", DummyVecEnv([one_state] * 2), exploration_fraction=0.5, seed=0, **options)
        greedy = model.predict(0, deterministic=True)[0]
        model.learn(12_000, lambda local, _: counts.append((local["actions"] != greedy).sum()) is None)
        return [np.bincount(part, minlength=3) for part in np.split(np.array(counts), [500, 1_500, 3_000])]

    for ours, theirs in zip(explored(FastDQN), explored(DQN), strict=True):
        assert stats.chi2_contingency([ours, theirs]).pvalue > 1e-4


@pytest.mark.slow
def test_ppo_acts_by_its_policy_and_draws_its_minibatches_evenly():
    agent, counts = (
        FastPPO(gym.make("GridWorld-v0", map="S#G"), learning_rate=0, n_steps=4, batch_size=4, n_epochs=1, seed=0),
        [],
    )
    agent.actor.layers()[-1][1][:] = [1, 0, -1, 0.5]
    orders = []
    agent.learn(
        20_000, lambda local, _: counts.append(local["actions"][0]) or orders.append(tuple(agent.order[:4])) is None
    )
    expected = (
        agent.to_sb3().policy.get_distribution(torch.tensor([0])).distribution.probs[0].detach().numpy().astype(float)
    )
    assert stats.chisquare(np.bincount(counts), 20_000 * expected / expected.sum()).pvalue > 1e-4
    seen = np.unique(orders[4::4], axis=0, return_counts=True)[1]  # each just after a training
    assert len(seen) == 24
    assert stats.chisquare(seen).pvalue > 1e-4
