from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rl_agents import (
    LSTD,
    ActorCritic,
    GradientTD,
    LinearTD,
    Planner,
    best_fit,
    evaluate,
    policy_gradient,
    policy_values,
    solve,
    td_fixed_point,
)
from rl_envs import MDP, tabulate
from rl_envs.problems.cartpole_model import Task

LAKE = "FrozenLake-v1"
CELLS = np.array([[1, *divmod(state, 4)] for state in range(16)], float)


def star():
    base = gym.make("Baird-v0").unwrapped
    return {"features": base.features, "policy": base.target_policy, "behaviour": base.behaviour}, base.initial_weights


def test_two_states_by_hand():
    """They swap places for ever, paying 1 and 0, with the features 1 and 2."""
    swap = MDP.from_table([[[(1.0, 1, 1.0, False)]], [[(1.0, 0, 0.0, False)]]])
    assert td_fixed_point(swap, [1, 2], gamma=0.5).weights == pytest.approx(1 / (1 * (1 - 1) + 2 * (2 - 0.5)))
    assert best_fit(swap, [1, 2], gamma=0.5).weights == pytest.approx((4 / 3 + 2 * 2 / 3) / 5)


def test_one_hot_features_give_the_true_values():
    truth = policy_values(LAKE, np.full((16, 4), 0.25), 0.9).v
    for found in (td_fixed_point(LAKE, np.eye(16), gamma=0.9), best_fit(LAKE, np.eye(16), gamma=0.9)):
        assert_allclose(found.v, truth, atol=1e-12)


def test_on_its_own_steps_td_is_within_its_bound_of_the_best_fit():
    """Tsitsiklis and Van Roy (1997)."""
    env = gym.make("Garnet-v0", max_episode_steps=-1)
    features = np.random.default_rng(0).normal(size=(50, 5))
    fixed, best = td_fixed_point(env, features, gamma=0.9), best_fit(env, features, gamma=0.9)
    assert fixed.is_stable and best.error < fixed.error <= best.error / np.sqrt(1 - 0.9**2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [LinearTD, GradientTD, LSTD])
@pytest.mark.parametrize(("limit", "is_off_policy"), [(100, False), (7, False), (100, True)])
def test_each_learner_goes_to_the_fixed_point(kind, limit, is_off_policy):
    env = gym.make("Garnet-v0", n_states=10, max_episode_steps=limit)
    features = np.column_stack([np.ones(10), np.random.default_rng(1).normal(size=(10, 2))])
    terms = {"gamma": 0.8} | ({"policy": solve(env), "behaviour": "uniform"} if is_off_policy else {})
    fixed = td_fixed_point(env, features, **terms)
    agent = kind(env, features=features, seed=0, **terms).learn(5_000_000)
    assert_allclose(agent.weights, fixed.weights, atol=0.03 if kind is not LSTD else 0.005)


def test_features_may_be_a_function_of_the_observation():
    fixed = td_fixed_point(LAKE, lambda state: CELLS[state], gamma=0.9)
    assert_allclose(fixed.weights, td_fixed_point(LAKE, CELLS, gamma=0.9).weights)
    agent = LSTD(LAKE, features=lambda state: CELLS[state], gamma=0.9, seed=0).learn(2_000_000)
    assert agent.driver == "compiled"
    assert_allclose(agent.weights, fixed.weights, atol=1e-3)


@pytest.mark.slow
def test_a_given_step_size_is_the_books_rule():
    walk = gym.make("Tabular-v0", mdp=MDP.from_table([[[(1.0, 1, 3.0, False)]], [[(1.0, 0, 0.0, False)]]]))
    agent = LinearTD(walk, features=[[1, 2], [4, 0]], gamma=0.5, learning_rate=0.1, initial_weights=1).learn(1)
    assert_allclose(agent.weights, 1 + 0.1 * (3 + 0.5 * 4 - 3) * np.array([1, 2]))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_on_bairds_star_td_diverges_and_gradient_td_does_not(seed):
    terms, first = star()
    assert not td_fixed_point("Baird-v0", **terms).is_stable
    plain, gradient = (kind("Baird-v0", seed=seed, initial_weights=first, **terms) for kind in (LinearTD, GradientTD))
    start = np.abs(plain.v).max()
    assert np.abs(plain.learn(1_000_000).v).max() > 1e6 * start
    assert np.abs(gradient.learn(1_000_000).v).max() < start / 2


def test_bad_features_are_named():
    with pytest.raises(ValueError, match="features must be 16 rows"):
        LinearTD(LAKE, features=np.ones((4, 2)))
    with pytest.raises(ValueError, match="behaviour never takes"):
        td_fixed_point(LAKE, CELLS, policy=1, behaviour=2)
    with pytest.raises(ValueError, match="behaviour never takes"):
        LinearTD(LAKE, policy=1, behaviour=2)


def test_the_planner_builds_its_table_once():
    with mock.patch.object(Task, "table", autospec=True, side_effect=Task.table) as table:
        agent = Planner("CartPole-v1", points=[3, 3, 5, 5]).learn(10)
        assert table.call_count == 1
        agent.gamma = 0.9
        assert agent.learn(10) and table.call_count == 2


def as_cells(env):
    """Observations whose order as digits is not that of the states."""
    space = gym.spaces.Tuple([gym.spaces.Discrete(4)] * 2)
    return gym.wrappers.TransformObservation(env, lambda state: (state % 4, state // 4), space)


@pytest.mark.slow
def test_the_exact_answers_read_rows_and_policies_as_the_agents_do():
    env = as_cells(gym.make(LAKE))
    terms = {"features": CELLS, "policy": lambda cell: 1 + (cell[1] > 1), "gamma": 0.9}
    assert_allclose(
        LSTD(tabulate(env), seed=0, **terms).learn(2_000_000).weights, td_fixed_point(env, **terms).weights, atol=3e-3
    )
    agent = ActorCritic(env, seed=0).learn(20_000)
    assert policy_gradient(env, agent.logits).value == pytest.approx(evaluate(agent, env, deterministic=False).value)


@pytest.mark.slow
def test_the_size_of_a_feature_does_not_matter():
    for find in (td_fixed_point, best_fit, lambda env, x: LSTD(env, features=x, seed=0).learn(10_000)):
        assert_allclose(find(LAKE, CELLS * [1, 1e7, 1e-7]).v[:5], find(LAKE, CELLS).v[:5], rtol=1e-8)


def test_a_very_long_time_limit_is_as_good_as_none():
    features = np.random.default_rng(0).normal(size=(50, 3))
    long, endless = (td_fixed_point(gym.make("Garnet-v0", max_episode_steps=each), features) for each in (10**9, -1))
    assert_allclose(long.weights, endless.weights, rtol=1e-6)
