"""Problems on which solvers are known to go wrong without saying so."""

import os
import signal
import threading

import gymnasium as gym
import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from rl_agents import PlanningError, evaluate, policy_values, solve
from rl_agents.planning import (
    METHODS,
    Aggregation,
    LinearFit,
    Regression,
    approximate_value_iteration,
    optimality_operator_q as optimality,
)
from rl_envs import MDP, get_mdp

each_method = pytest.mark.parametrize("method", METHODS)


def to(state, reward=0.0, ends=False):
    return [(1.0, state, reward, ends)]


@each_method
@pytest.mark.parametrize("options", [{"is_slippery": False}, {"map_name": "8x8"}])
def test_among_ties_the_policy_still_arrives(options, method):
    env = gym.make("ExactFrozenLake-v0", **options)
    best = solve(env, 1, method=method)
    assert best.value == pytest.approx(1, abs=1e-8)
    assert best.optimal_actions[0].sum() > 1
    np.testing.assert_allclose(evaluate(best.policy, env, 1).v, best.v, atol=1e-8)


def test_policy_iteration_does_not_cycle():
    best = solve("ExactFrozenLake8x8-v0", 0.99, method="policy_iteration")
    assert len(best.residuals) < 20
    assert best.value == pytest.approx(0.414640362, abs=5e-10)


def test_policies_that_never_end():
    left = evaluate(np.zeros(65, int), "LectureLabyrinth-v0", 1)
    assert (left.value, left.regret, left.episode_return) == (-np.inf, np.inf, -200)
    assert evaluate(np.zeros(10, int), "LectureMaze-v0", 1).value == 0


@each_method
def test_an_unbounded_optimum_names_a_state(method):
    with pytest.raises(PlanningError, match="state 0"):
        solve(MDP.from_table([[to(0, 1), to(0, 0, True)]]), 1, method=method)


def test_an_undefined_sum_names_a_state():
    with pytest.raises(PlanningError, match="state 0"):
        policy_values(MDP.from_table([[to(1, 1)], [to(0, -1)]]), [0, 0], 1)


def test_infinite_states_out_of_reach_do_no_harm():
    mdp = MDP.from_table([[to(0, 3, True)], [to(1, -1)]])
    assert solve(mdp, 1).v.tolist() == [3, -np.inf]
    assert (evaluate([0, 0], mdp, 1).value, evaluate([0, 0], mdp, 1).regret) == (3, 0)


@each_method
@pytest.mark.parametrize(
    ("outcomes", "gamma", "worth"),
    [(to(0, 1), 0.9999, 1 / (1 - 0.9999)), ([(1 - 1e-9, 0, 0.0, False), (1e-9, 0, 1.0, True)], 1, 1)],
)
def test_slow_mixing_is_right_or_refused(outcomes, gamma, worth, method):
    mdp = MDP.from_table([[outcomes]])
    if method in ("auto", "policy_iteration"):
        assert solve(mdp, gamma, method=method).value == pytest.approx(worth, abs=1e-8)
        assert evaluate([0], mdp, gamma).value == pytest.approx(worth, abs=1e-8)
    else:
        with pytest.raises(PlanningError, match="not converged"):
            solve(mdp, gamma, method=method, max_sweeps=500)


@each_method
def test_the_policy_walks_a_corridor_whose_values_are_below_the_tolerance(method):
    env = gym.make("GridWorld-v0", map="S" + "." * 298 + "G")
    assert evaluate(solve(env, 0.9, method=method), env).episode_return == 1


@each_method
def test_degenerate_problems(method):
    lake = get_mdp("ExactFrozenLake-v0")
    for gamma in (0.9, 1):
        assert not solve(lake.replace(rewards=0 * lake.rewards), gamma, method=method).v.any()
    np.testing.assert_allclose(solve(lake, 0, method=method).v, lake.expected_rewards.max(axis=1))
    rich = solve(lake.replace(rewards=1e9 * lake.rewards), 0.99, method=method)
    assert abs(rich.value - 1e9 * solve(lake, 0.99).value) <= rich.error_bound + 1e-6


def test_a_tolerance_beyond_float64_is_refused():
    with pytest.raises(PlanningError, match="float64"):
        solve(MDP.from_table([[to(0, 1e9 / 3)]]), 0.99, tol=1e-12)


@pytest.mark.parametrize("gamma", [-0.1, 1.5, np.nan, "0.9"])
def test_a_bad_gamma_is_refused(gamma):
    with pytest.raises(ValueError, match="gamma"):
        solve("LectureMaze-v0", gamma)


@pytest.mark.slow
def test_a_long_chain_takes_few_rounds():
    """Plain policy iteration would turn one state a round. Left is best only where the far bank is out of reach."""
    best = solve(gym.make("RiverSwim-v0", size=100_000), 0.9999)
    assert len(best.residuals) < 200
    assert best.value == pytest.approx(0.005 / (1 - 0.9999))
    assert np.count_nonzero(np.diff(best.policy)) == 1


def test_twenty_sweeps_are_not_yet_the_answer():
    mdp, q = get_mdp("ExactFrozenLake-v0"), np.zeros((16, 4))
    for _ in range(20):
        q = optimality(mdp, q, 0.9)
    assert np.abs(q - solve(mdp, 0.9).q).max() == pytest.approx(0.016, abs=5e-4)
    early = solve(mdp, 0.9, sweeps=20, keep_iterates=True)
    np.testing.assert_allclose(early.v, q.max(axis=1))
    assert (early.iterates.shape, early.residuals.shape) == ((21, 16), (20,))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "options", "gamma"),
    [
        ("Garnet-v0", {"n_states": 100_000}, 0.99),
        ("ExactFrozenLakeRandom-v0", {"size": 150, "hole_rate": 0.02, "reward_schedule": (-1, -500, -1)}, 0.999),
        ("ExactFrozenLakeRandom-v0", {"size": 60, "hole_rate": 0.2}, 1),
        ("ExactFrozenLakeRandom-v0", {"size": 200, "hole_rate": 0.05, "map_seed": 2}, 1),  # with a vast safe region
    ],
)
def test_large_models_satisfy_bellmans_equation_and_their_policy_attains_it(env_id, options, gamma):
    mdp = get_mdp(gym.make(env_id, **options))
    best = solve(mdp, gamma)
    ahead = mdp.probabilities * (mdp.rewards + gamma * ~mdp.terminated * best.v[mdp.next_states])
    backed_up = np.add.reduceat(ahead, mdp.offsets[:-1]).reshape(-1, 4).max(axis=1)
    np.testing.assert_allclose(backed_up, best.v, rtol=0, atol=1e-10)
    np.testing.assert_allclose(evaluate(best, mdp).v, best.v, rtol=0, atol=2e-8)


@pytest.mark.parametrize(
    "lossless", [Aggregation(np.arange(16)), LinearFit(np.eye(16)), Regression(np.eye(16), DecisionTreeRegressor())]
)
def test_an_approximator_that_loses_nothing_gives_q_star(lossless):
    result = approximate_value_iteration("ExactFrozenLake-v0", lossless, 0.9, sweeps=150)
    assert result.q_error < 1e-6
    assert result.policy_loss < 1e-9


@pytest.mark.parametrize("method", ["gauss_seidel", "value_iteration"])
def test_ctrl_c_stops_a_long_solve(method):
    mdp = get_mdp(gym.make("Garnet-v0", n_states=100_000))
    solve(mdp, 0.1, method=method)
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        solve(mdp, 0.99999, method=method)
