"""`collect`, from a model and from play."""

import copy
import random
from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest

from rl_agents import QLearning, RandomAgent, collect, estimate_value, evaluate, solve
from rl_agents.offline import rollouts
from rl_envs import MDP, get_mdp
from tests.helpers import forever

LAKE = "FrozenLake-v1"
LEANING = np.random.default_rng(0).dirichlet([3] * 4, 16)
MASKED = MDP.from_table([[[], [(1.0, 1, 1.0, False)], [(1.0, 1, 2.0, False)]], [[(1.0, 0, 0.0, True)]] * 3])


class Drifting(gym.Wrapper):
    """It has no finite model, since its rewards have nonlinear noise."""

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + 1e-9 * np.tanh(self.np_random.normal()), *rest


def lake(has_model, **options):
    return gym.make(LAKE, **options) if has_model else Drifting(gym.make(LAKE, **options))


both_ways = pytest.mark.parametrize("has_model", [True, False])


@both_ways
def test_the_steps_follow_the_env_and_the_behaviour(has_model):
    data, mdp = collect(LEANING, lake(has_model), 20_000), get_mdp(LAKE)
    np.testing.assert_allclose(data.probabilities, LEANING[data.observations, data.actions])
    counts = np.zeros((16, 4, 16))
    np.add.at(counts, (data.observations, data.actions, data.next_observations), 1)
    chances = LEANING[:, :, None] * mdp.transition_matrix.toarray().reshape(16, 4, 16)
    expected = counts.sum(axis=(1, 2), keepdims=True) * chances
    assert (abs(counts - expected) <= 5 * np.sqrt(expected)).all()
    np.testing.assert_array_equal(data.terminated, np.isin(data.next_observations, [5, 7, 11, 12, 15]))
    np.testing.assert_allclose(data.rewards, data.next_observations == 15, atol=1e-7)
    assert (data.observations[data.episode_starts] == 0).all() and data.action_masks is None


@both_ways
def test_time_limits_and_budgets(has_model):
    env, up = lake(has_model, max_episode_steps=5), [3] * 16  # it stays in the top row
    data = collect(up, env, 12)
    assert data.episode_lengths.tolist() == [5, 5, 2] and data.is_unfinished and not data.terminated.any()
    assert np.flatnonzero(data.truncated).tolist() == [4, 9]
    assert collect(up, env, episodes=3).episode_lengths.tolist() == [5, 5, 5]
    assert len(collect(up, env, 7, episodes=3)) == 7


def test_an_episode_goes_on_from_one_compiled_call_to_the_next(monkeypatch):
    whole = collect(LEANING, LAKE, 500).to_frame()
    monkeypatch.setattr(rollouts, "CHUNK", 7)
    assert collect(LEANING, LAKE, 500).to_frame().equals(whole)


@both_ways
def test_one_seed_fixes_it_and_nothing_is_changed(has_model):
    env, rng = lake(has_model), np.random.default_rng(0)
    env.reset(seed=1)

    def behaviour(state):
        return int(rng.integers(4)) if random.random() < 0.5 else 1

    def states():
        generators = rng, env.unwrapped.np_random
        return [each.bit_generator.state for each in generators], random.getstate(), env.unwrapped.s

    before = copy.deepcopy(states())
    first, again, other = (collect(behaviour, env, 300, seed=seed) for seed in (3, 3, 4))
    assert states() == before
    assert first.to_frame().equals(again.to_frame()) and not first.to_frame().equals(other.to_frame())
    np.testing.assert_allclose(first.probabilities, np.where(first.actions == 1, 0.625, 0.125))


@both_ways
def test_an_agent_explores_unless_it_is_told_not_to(has_model):
    agent = QLearning(LAKE, epsilon=0.2, initial_q=LEANING)
    data = collect(agent, lake(has_model), 300)
    is_greedy = data.actions == LEANING.argmax(axis=1)[data.observations]
    np.testing.assert_allclose(data.probabilities, np.where(is_greedy, 0.85, 0.05))
    assert not is_greedy.all() and (collect(agent, lake(has_model), 50, deterministic=True).probabilities == 1).all()


def test_a_network_of_sb3_on_continuous_observations():
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", "CartPole-v1", seed=0, device="cpu")
    model.policy.action_net.weight.data *= 300
    data = collect(model, "CartPole-v1", 100)
    chances = model.policy.get_distribution(model.policy.obs_to_tensor(data.observations.copy())[0]).distribution.probs
    np.testing.assert_allclose(data.probabilities, chances.detach().numpy()[np.arange(100), data.actions], atol=1e-5)
    assert data.probabilities.std() > 0.01


def test_a_function_that_samples_the_action_space_or_fills_a_cache():
    env, cache = lake(False), defaultdict(lambda: 2)
    np.testing.assert_allclose(collect(lambda state: env.action_space.sample(), env, 50).probabilities, 0.25)
    assert (collect(lambda state: cache[state], env, 50).probabilities == 1).all() and not cache


@both_ways
def test_the_probabilities_of_an_agent_with_a_memory_are_unknown(has_model):
    calls = [0]

    def in_turn(state):
        calls[0] += 1
        return calls[0] % 3

    data = collect(in_turn, lake(has_model), 200)
    assert np.isnan(data.probabilities).all() and calls == [0]
    np.testing.assert_array_equal(data.actions, (data.times + 1) % 3)
    with pytest.raises(ValueError, match='200 are unknown.*it has a memory, in calls.*method="model" needs none'):
        estimate_value(LEANING, data)


def test_so_are_those_of_an_agent_that_looks_into_an_env_with_no_model():
    env = gym.make("CartPole-v1")
    data = collect(lambda seen: int(env.unwrapped.state[2] > 0), env, 50)
    assert np.isnan(data.probabilities).all() and "reads the env's state" in data.why_unknown


@both_ways
def test_a_behaviour_that_depends_on_the_time(has_model):
    data = collect(lambda state, time: LEANING[time], lake(has_model, max_episode_steps=6), 300)
    np.testing.assert_allclose(data.probabilities, LEANING[data.times, data.actions])
    with pytest.raises(ValueError, match="is for 3 steps, but an episode lasted longer"):
        collect(solve(LAKE, horizon=3), lake(has_model), 300)


@both_ways
def test_masks_are_kept_and_a_replaced_action_is_logged_as_carried_out(has_model):
    class Blind:
        def predict(self, observation):
            return random.randrange(3), None

    env = gym.make("Tabular-v0", mdp=MASKED)
    data = collect(Blind(), env if has_model else Drifting(env), 200)
    np.testing.assert_array_equal(data.action_masks, MASKED.action_mask[data.observations])
    expected = np.array([[0, 2, 1], [1, 1, 1]]) / 3
    np.testing.assert_allclose(data.probabilities, expected[data.observations, data.actions])
    with pytest.raises(ValueError, match="not available"):
        collect(lambda state: 0, env if has_model else Drifting(env), 5)


def test_a_simulator_with_tuples_as_observations():
    data = collect(agent := RandomAgent("Blackjack-v1"), "Blackjack-v1", episodes=20_000)
    assert data.action_masks is None and (data.rewards[data.next_observations[0] > 21] == -1).all()
    error = data.episode_returns.std() / 20_000**0.5
    assert abs(data.episode_returns.mean() - evaluate(agent, "Blackjack-v1").episode_return) < 4 * error


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (LAKE, {}, "needs steps or episodes"),
        (LAKE, {"steps": 0}, "steps must be a whole number"),
        (LAKE, {"steps": 10**9}, "from 1 to 50,000,000"),
        ("Pendulum-v1", {"steps": 5}, "needs Discrete actions"),
        (forever().unwrapped, {"episodes": 1}, "may never end"),
    ],
)
def test_refusals(env, options, message):
    with pytest.raises(ValueError, match=message):
        collect(lambda state: 0, env, **options)
