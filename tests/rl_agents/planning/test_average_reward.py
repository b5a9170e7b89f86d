import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from rl_agents import Average, DifferentialQLearning, Planner, diagnose, evaluate, policy_values, solve
from rl_envs import MDP, get_mdp
from rl_envs.strategies import mdps, policies
from tests.oracles import assert_within, exact_gains, linear_program_gains, nearly_exact_bias

# With one outcome, chains are periodic and have several classes.
models = st.one_of(
    mdps(max_states=4), mdps(max_states=4, terminations=False), mdps(max_states=5, max_outcomes=1, terminations=False)
)


@pytest.mark.slow
@given(models, st.sampled_from(["auto", "policy_iteration"]))
def test_the_optimum_is_within_its_bound_of_exact_fractions(mdp, method):
    best = solve(mdp, criterion="average", method=method)
    assert_within(best.gains, exact_gains(mdp), best.error_bound + 1e-50)
    assert_within(best.gains, exact_gains(mdp, best.policy), best.error_bound + 1e-50)
    assert_allclose(best.bias, nearly_exact_bias(mdp), atol=1e-4)
    assert_allclose(best.q.max(axis=1), best.bias, atol=1e-9)
    assert best.optimal_actions[np.arange(mdp.n_states), best.policy].all()


@pytest.mark.slow
@given(st.one_of(mdps(max_states=12), mdps(max_states=12, max_outcomes=2, terminations=False)))
def test_the_gains_are_those_of_the_linear_program(mdp):
    assert_allclose(solve(mdp, Average()).gains, linear_program_gains(mdp), atol=1e-6)


@pytest.mark.slow
@given(models, st.data())
def test_a_policy_is_scored_and_its_regret_split(mdp, data):
    policy = data.draw(policies(mdp, deterministic=data.draw(st.booleans())))
    found = policy_values(mdp, policy, criterion="average")
    assert_within(found.gains, exact_gains(mdp, policy), found.error_bound + 1e-50)
    assert_allclose(found.bias, nearly_exact_bias(mdp, policy), atol=1e-4)
    regret = mdp.start @ np.array(np.subtract(exact_gains(mdp), exact_gains(mdp, policy)), float)
    score, diagnosis = evaluate(policy, mdp, criterion="average"), diagnose(policy, mdp, criterion="average")
    assert score.gain == found.gain == evaluate(policy, mdp, 0.5).gain
    assert [score.regret, diagnosis.regret, diagnosis.state_regret.sum()] == pytest.approx([regret] * 3, abs=1e-9)


def test_access_control():
    best = solve("AccessControl-v0", criterion="average")
    assert best.gain == pytest.approx(2.747642, abs=5e-7)
    assert_allclose(best.gains, linear_program_gains(best.mdp), atol=1e-6)
    assert "gain=2.74764" in repr(evaluate(best, "AccessControl-v0"))
    assert evaluate(Planner("AccessControl-v0", criterion="average"), "AccessControl-v0").regret == 0


def test_a_long_river_whose_first_state_is_all_but_never_visited():
    """Swimming right, each state has 7 times the share of the one before, and the last has 7/8 of it: 3/7 in all."""
    best = solve(gym.make("RiverSwim-v0", size=20_000), criterion="average")
    assert best.gain == pytest.approx(3 / 7, abs=1e-10)


def test_where_episodes_end_the_bias_is_the_total_reward():
    best = solve("LectureLabyrinth-v0", criterion="average")
    assert best.gain == 0
    assert best.bias[best.mdp.start.argmax()] == -16


@pytest.mark.parametrize("seed", range(3))
def test_differential_q_learning_learns_the_queue(seed):
    agent = DifferentialQLearning("AccessControl-v0", seed=seed).learn(1_000_000)
    score = evaluate(agent, "AccessControl-v0")
    assert score.objective == Average()
    assert score.regret < 0.02 * score.optimal_value
    assert agent.gain == pytest.approx(2.747642, rel=0.05)


def test_differential_q_learning_finds_the_optimality_equation_also_where_episodes_end():
    cycle = MDP.from_table([[[(1.0, 1, 0.0, False)], [(1.0, 0, 1.0, False)]], [[(1.0, 0, 4.0, False)]]])
    for env in (gym.make("Tabular-v0", mdp=cycle, max_episode_steps=7), gym.make("LectureLabyrinth-v0")):
        agent = DifferentialQLearning(env, seed=0, learning_rate=0.5, epsilon=1.0, eta=0.1).learn(5_000_000)
        best, mdp = solve(env, Average()), get_mdp(env)
        assert agent.gain == pytest.approx(best.gain, abs=1e-4)
        assert np.ptp((agent.q - np.where(mdp.action_mask, best.q, 0))[mdp.action_mask & mdp.reachable[:, None]]) < 1e-3


@pytest.mark.parametrize("size", [50, 400, 1_000])
def test_rivers_of_middling_size(size):
    assert solve(gym.make("RiverSwim-v0", size=size), Average()).gain == pytest.approx(3 / 7, abs=1e-10)


def test_a_rare_event_decides_the_gain():
    stay, leak = [(1.0, 0, 1.0, False)], [(1 - 1e-13, 0, 1.0, False), (1e-13, 0, 1.0, True)]
    assert solve(MDP.from_table([[leak, stay]]), Average()).gain == 1
    assert solve(MDP.from_table([[[(1.0, 0, 0.0, True)], [(1.0, 0, -1e8, False)]]]), Average()).gain == 0
    luck = MDP.from_table([[stay, [(1 - 1e-13, 0, 0.0, False), (1e-13, 1, 0.0, False)]], [[(1.0, 1, 2.0, False)]]])
    assert diagnose([0, 0], luck, Average()).regret == pytest.approx(1)


@pytest.mark.parametrize(
    ("size", "map_seed", "success_rate"), [(16, 5, 0.8), (20, 8, 0.8), (30, 7, 0.95), (20, 7, 0.999)]
)
def test_slippery_lakes(size, map_seed, success_rate):
    """Where staying alive pays 1 a step, the gain is the chance of never ending, which is a question at gamma 1."""
    options = {"size": size, "hole_rate": 0.1, "map_seed": map_seed, "success_rate": success_rate}
    alive, endings = (
        gym.make("ExactFrozenLakeRandom-v0", reward_schedule=each, **options) for each in ((0, 0, 1), (-1, -1, 0))
    )
    total = solve(endings, 1)
    assert solve(alive, Average()).gain == pytest.approx(1 + total.value, abs=2e-8)
    assert_allclose(solve(endings, Average()).bias, total.v, atol=2e-8)
