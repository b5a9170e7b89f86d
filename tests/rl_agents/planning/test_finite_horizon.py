import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, strategies as st
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from rl_agents import FiniteHorizon, Planner, PlanningError, diagnose, evaluate, policy_values, solve
from rl_envs import MDP
from rl_envs.strategies import mdps, policies
from tests.oracles import assert_within, exact_returns

LAKE = "FrozenLake-v1"


def moments(returns):
    mean = sum(total * chance for total, chance in returns.items()) / sum(returns.values())
    return mean, math.sqrt(sum((total - mean) ** 2 * chance for total, chance in returns.items()))


@pytest.mark.slow
@given(mdps(max_states=4), st.integers(1, 5), st.sampled_from([1.0, 0.5]), st.booleans(), st.data())
def test_a_policy_is_scored_as_the_sum_over_all_its_paths(mdp, horizon, gamma, is_timed, data):
    tables = np.array([data.draw(policies(mdp)) for _ in range(horizon if is_timed else 1)])
    policy, tables = tables if is_timed else tables[0], np.broadcast_to(tables, (horizon, *tables.shape[1:]))
    env = gym.make("Tabular-v0", mdp=mdp, max_episode_steps=horizon)
    score, best = evaluate(policy, env, gamma, horizon=horizon), solve(env, gamma, horizon=horizon)
    assert_within([score.value], [moments(exact_returns(mdp, tables, gamma))[0]], score.error_bound)
    mean, deviation = moments(exact_returns(mdp, tables))
    assert (score.episode_return, score.episode_return_std) == pytest.approx((float(mean), deviation), abs=1e-12)
    plan = np.eye(mdp.n_actions)[best.policy]
    assert_within([score.optimal_value], [moments(exact_returns(mdp, plan, gamma))[0]], score.error_bound)
    assert score.best_episode_return == pytest.approx(solve(env, horizon=horizon).value, abs=1e-12)
    diagnosis = diagnose(policy, env, FiniteHorizon(horizon, gamma))
    assert [diagnosis.regret, diagnosis.state_regret.sum()] == pytest.approx([score.regret] * 2, abs=1e-11)


@pytest.mark.parametrize(("env", "steps", "worth"), [(LAKE, 100, 0.744190288), ("FrozenLake8x8-v1", 200, 0.91322015)])
def test_the_best_return_on_the_lakes(env, steps, worth):
    score = evaluate(solve(env, horizon=steps), env)
    assert [score.value, score.episode_return] == pytest.approx([worth] * 2, abs=5e-10)
    assert score.regret == 0
    assert score.episode_return_std == pytest.approx(math.sqrt(worth * (1 - worth)))
    assert evaluate(solve(env), env).best_episode_return == pytest.approx(worth, abs=5e-10)


def test_each_way_to_write_a_timed_policy_gives_the_same_score():
    best = solve(LAKE, horizon=20)
    tables = np.eye(4)[best.policy]
    for policy in (
        best,
        best.policy,
        best.policy.tolist(),
        tables,
        lambda state, time: best.policy[min(time, 19), state],
    ):
        assert evaluate(policy, LAKE, horizon=20).value == pytest.approx(best.value, abs=1e-14)
    assert policy_values(LAKE, best.policy, horizon=20).value == pytest.approx(best.value, abs=1e-14)
    seen = gym.wrappers.FlattenObservation(gym.make(LAKE))
    assert evaluate(solve(seen, horizon=20), seen).value == pytest.approx(best.value, abs=1e-14)


@pytest.mark.slow
def test_real_play_bears_out_a_timed_policy():
    """In 20 steps of the river, the best policy turns back near the end."""
    best = solve("RiverSwim-v0", horizon=20)
    assert best.value == pytest.approx(3.397264, abs=5e-7)
    sampled = evaluate(best, "RiverSwim-v0", episodes=2_000)
    assert sampled.value_interval[0] < best.value < sampled.value_interval[1]
    assert sampled.episode_return_std == pytest.approx(evaluate(best, "RiverSwim-v0").episode_return_std, rel=0.1)
    planner = Planner("RiverSwim-v0", horizon=20)
    assert evaluate(planner, "RiverSwim-v0").regret == 0
    actions, _ = planner.predict([0, 0, 0], state=np.array([0, 19, 19]), episode_start=np.array([False, False, True]))
    assert actions.tolist() == [1, 0, 1]
    (env := Monitor(gym.make("RiverSwim-v0"))).reset(seed=0)
    mean, deviation = evaluate_policy(planner, env, n_eval_episodes=500)
    assert abs(mean - best.value) < 4 * deviation / math.sqrt(500)


def test_a_mistake_is_placed_in_time():
    policy = solve("RiverSwim-v0", horizon=20).policy.copy()
    policy[3, 2] = 0
    (mistake,) = diagnose(policy, "RiverSwim-v0", horizon=20).mistakes()
    assert (mistake.state, mistake.time, mistake.action, mistake.best_action) == (2, 3, "left", "right")


def test_the_spread_of_a_return_with_no_time_limit():
    """The gambler wins 1 or nothing. The steps until a fair coin shows heads have the variance 2."""
    assert evaluate(solve("Gambler-v0", 1), "Gambler-v0").episode_return_std == pytest.approx(math.sqrt(0.4 * 0.6))
    coin = gym.make("Tabular-v0", mdp=MDP.from_table([[[(0.5, 0, -1, False), (0.5, 0, -1, True)]]]))
    score = evaluate([0], coin)
    assert (score.episode_return, score.episode_return_std**2, score.best_episode_return) == pytest.approx((-2, 2, -2))


def test_what_a_timed_policy_cannot_be_asked():
    best = solve(LAKE, horizon=20)
    with pytest.raises(PlanningError, match="is for 20 steps and an episode can last longer"):
        evaluate(best, LAKE).episode_return  # noqa: B018
    with pytest.raises(ValueError, match="is for 20 steps, but the horizon is 30"):
        evaluate(best, LAKE, horizon=30)
    with pytest.raises(ValueError, match="depends on the time.*only with horizon="):
        evaluate(best.policy, LAKE, 0.9)
    policy = solve("LectureBoard-v0", horizon=3).policy.copy()
    policy[0, 3] = 1
    with pytest.raises(ValueError, match="at time 0 the policy takes an action that is not available in state 3"):
        evaluate(policy, "LectureBoard-v0", horizon=3)


def test_as_many_steps_as_states_and_actions():
    mdp = MDP.from_table([[[(1, 1, 0, False)], [(1, 0, 0, False)]], [[(1, 0, 0, False)], [(1, 0, 1, False)]]])
    best = solve(mdp, horizon=2)
    assert policy_values(mdp, best).value == evaluate(best, mdp).value == 1
    assert policy_values(mdp, lambda state, time: best.policy[time, state], horizon=2).value == 1
    for score in (lambda: evaluate(best.policy, mdp, horizon=2), lambda: policy_values(mdp, best.policy, horizon=2)):
        with pytest.raises(ValueError, match="could be actions by time"):
            score()
