import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax

from rl_agents import ActorCritic, Reinforce, evaluate, gradient_ascent, policy_gradient, policy_values, solve
from rl_envs import get_mdp
from rl_envs.strategies import mdps
from tests.oracles import dense_values

CORRIDOR, LAKE = "ShortCorridor-v0", "FrozenLake-v1"
BEST_RIGHT = 2 - np.sqrt(2)


def finite_differences(value_of, logits):
    steps = 1e-5 * np.eye(logits.size).reshape(-1, *logits.shape)
    return np.reshape([(value_of(logits + step) - value_of(logits - step)) / 2e-5 for step in steps], logits.shape)


@given(mdps(), st.sampled_from([0.0, 0.5, 0.9]), st.integers(0, 100))
def test_the_gradients_agree_with_finite_differences_and_the_fisher_matrix(mdp, gamma, seed):
    logits = np.random.default_rng(seed).normal(size=mdp.action_mask.shape)

    def policy_of(logits):
        return softmax(np.where(mdp.action_mask, logits, -np.inf), axis=1)

    found, policy = policy_gradient(mdp, logits, gamma), policy_of(logits)
    expected = finite_differences(lambda each: mdp.start @ dense_values(mdp, policy_of(each), gamma), logits)
    assert_allclose(found.gradient, expected, atol=1e-7)
    moves = np.einsum("sa,sat->st", policy, mdp.continuation_matrix.toarray().reshape(*policy.shape, -1))
    for state, visits in enumerate(np.linalg.solve(np.eye(mdp.n_states) - gamma * moves.T, mdp.start).round(14)):
        fisher = visits * (np.diag(policy[state]) - np.outer(policy[state], policy[state]))
        assert_allclose(found.natural[state], np.linalg.pinv(fisher, 1e-10) @ found.gradient[state], atol=1e-6)


def test_on_the_corridor_the_states_share_their_logits():
    """The book's value for the chance p of going right is (2 p - 4) / (p (1 - p))."""

    def value_of(logits):
        p = softmax(logits[0])[1]
        return (2 * p - 4) / (p * (1 - p))

    logits = np.array([[0.3, -0.4]])
    assert_allclose(policy_gradient(CORRIDOR, logits, 1).gradient, finite_differences(value_of, logits), rtol=1e-7)
    for natural, rate in ((False, 0.05), (True, 0.5)):
        ascent = gradient_ascent(CORRIDOR, 1, learning_rate=rate, natural=natural, logits=logits)
        assert (ascent.policy[0, 1], ascent.values[-1]) == pytest.approx((BEST_RIGHT, -11.65685), abs=1e-5)


@pytest.mark.slow
def test_the_natural_gradient_gets_there_much_sooner():
    plain, natural = (gradient_ascent(LAKE, learning_rate=10, steps=200, natural=each).values for each in (False, True))
    assert (np.diff(plain) > 0).all()
    assert plain[-1] < natural[-1] - 0.01 and natural[-1] == pytest.approx(solve(LAKE).value, abs=1e-6)


@pytest.mark.parametrize("baseline", [True, False])
def test_reinforce_finds_the_books_mixed_policy_from_a_bad_start(baseline):
    chances = []
    for seed in range(10):
        agent = Reinforce(CORRIDOR, seed=seed, baseline=baseline, initial_q=np.log([[0.95, 0.05]])).learn(200_000)
        chances.append(agent.action_probabilities([0])[0, 1])
        assert evaluate(agent, CORRIDOR, 1, deterministic=False).value > -12.1
    assert np.mean(chances) == pytest.approx(BEST_RIGHT, abs=0.03)


def test_one_episode_of_reinforce_is_the_books_update():
    env = gym.make("GridWorld-v0", map=["S.G", "reward step -1"])
    agent = Reinforce(env, gamma=0.9, seed=3, learning_rate=0.01, baseline=False).learn(episodes=1)
    steps, expected = agent.episodes.steps[0, : agent.num_timesteps], np.zeros((3, 4))
    rewards = np.append(-np.ones(len(steps) - 1), 1)
    for time, step in enumerate(steps):
        gained = rewards[time:] @ 0.9 ** np.arange(len(steps) - time)
        expected[step["state"]] += 0.01 * 0.9**time * gained * (np.eye(4)[step["action"]] - 0.25)
    assert_allclose(agent.logits[:3], expected, atol=1e-15)


def test_each_estimator_has_the_bias_and_the_variance_that_theory_says():
    env = gym.make("LectureLabyrinth-v0", max_episode_steps=5_000)

    def error_of(kind, critic, **settings):
        agent = kind(env, gamma=0.9, seed=0, initial_q=2.0 * solve(env, 0.9).optimal_actions, **settings)
        agent.v[:] = critic * policy_values(env, agent.action_probabilities(np.arange(65)), 0.9).v
        logits = agent.logits.copy()
        found = agent.gradient_error(20_000)
        assert (agent.logits == logits).all() and agent.num_timesteps == 0
        return found

    plain, lowered, critic = error_of(Reinforce, 1, baseline=False), error_of(Reinforce, 1), error_of(ActorCritic, 1)
    assert all(each.bias < 3 * each.noise for each in (plain, lowered, critic))
    assert plain.variance > 10 * lowered.variance > 10 * critic.variance
    for biased in (error_of(ActorCritic, 0), error_of(Reinforce, 1, discounts_steps=False)):
        assert biased.bias > 10 * biased.noise


@pytest.mark.parametrize("kind", [Reinforce, ActorCritic])
def test_both_learn_whatever_the_size_of_the_rewards(kind):
    maze = get_mdp("LectureMaze-v0")
    for scale in (1e-6, 1e6):
        env = gym.make("Tabular-v0", mdp=maze.replace(rewards=scale * maze.rewards), max_episode_steps=100)
        assert evaluate(kind(env, gamma=0.9, seed=0).learn(50_000), env).regret == 0


def test_natural_ascent_also_improves_states_that_it_has_all_but_stopped_visiting():
    ascent = gradient_ascent("CliffWalking-v1", natural=True, learning_rate=10, steps=500)
    assert ascent.values[-1] == pytest.approx(solve("CliffWalking-v1").value)


@pytest.mark.parametrize("kind", [Reinforce, ActorCritic])
def test_both_go_on_learning_where_nothing_ends(kind):
    env = gym.make("Garnet-v0", n_states=5, max_episode_steps=-1)
    before, after = (evaluate(kind(env, gamma=0.9, seed=0).learn(n), env, deterministic=False) for n in (0, 3_000_000))
    assert after.regret < before.regret / 4
