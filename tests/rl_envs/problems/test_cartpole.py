import gymnasium as gym
import numpy as np
import pytest

from rl_agents import Planner, evaluate, solve
from rl_envs import Lattice, discretise


def test_it_follows_cartpole_v1_bit_for_bit():
    ours, theirs = gym.make("ExactCartPole-v0"), gym.make("CartPole-v1")
    np.testing.assert_equal(ours.reset(seed=5), theirs.reset(seed=5))
    for action in np.random.default_rng(0).integers(2, size=3_000).tolist():
        result = theirs.step(action)
        np.testing.assert_equal(ours.step(action), result)
        if result[2]:
            np.testing.assert_equal(ours.reset(), theirs.reset())


def test_the_batched_model_is_what_step_does():
    env = gym.make("ExactCartPoleSwingUp-v0").unwrapped
    assert abs(env.reset(seed=0)[0][2]) > np.pi - 0.05
    states, results = [], []
    while not results or not results[-1][2]:
        states.append(env.state.copy())
        _, reward, terminated, _, _ = env.step(1)
        results.append((env.state, reward, terminated))
    before = np.array(states)
    after, rewards, endings = env.dynamics(before, np.ones(len(states), int))
    np.testing.assert_equal(before, states)
    for found, expected in zip((after, rewards, endings), zip(*results, strict=True), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)
    np.testing.assert_allclose(rewards, [*(1 + np.cos(after[:-1, 2])) / 2, 0])


@pytest.mark.slow
def test_the_tables_policy_balances_gymnasiums_cart_pole():
    score = evaluate(Planner("CartPole-v1"), "CartPole-v1")
    assert not score.exact
    assert score.returns.tolist() == [500] * 100


@pytest.mark.slow
def test_the_tables_policy_swings_up_and_stays_up():
    planner, envs = Planner("ExactCartPoleSwingUp-v0"), gym.make_vec("ExactCartPoleSwingUp-v0", 100)
    seen, returns, going, tilts = envs.reset(seed=0)[0], 0, np.ones(100, bool), []
    for _ in range(500):
        seen, rewards, terminated, _, _ = envs.step(planner.predict(seen, deterministic=True)[0])
        returns, going = returns + rewards * going, going & ~terminated
        tilts.append(np.abs(seen[:, 2]))
    assert returns.mean() >= 420
    assert (going & (np.max(tilts[-100:], axis=0) < np.radians(12))).sum() >= 95


def test_the_finite_cart_pole_is_scored_exactly():
    score = evaluate(solve("FiniteCartPole-v0", 0.95), "FiniteCartPole-v0")
    assert score.exact
    assert score.regret <= score.error_bound


def test_the_discretiser_keeps_the_mean_of_a_small_step():
    def drift(states, actions):
        return states + 0.01, np.zeros(len(states)), np.zeros(len(states), bool)

    mdp = discretise(drift, Lattice([[0, 1, 3]]), 1, [[0.25]])
    np.testing.assert_allclose(mdp.transition_matrix[:2] @ [0, 1, 3, 0], [0.01, 1.01])
    assert mdp.start.tolist() == [0.75, 0.25, 0, 0]
