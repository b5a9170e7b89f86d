"""Published and independently computed values of the built-in problems."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rl_agents import evaluate, solve
from rl_envs import TabularEnv, get_mdp
from rl_envs.registration import ENVIRONMENTS

LEFT, DOWN, RIGHT, UP = range(4)
NO = -np.inf


@pytest.mark.parametrize("g", [0.5, 0.9, 0.99])
def test_the_certain_maze(g):
    env = gym.make("LectureMaze-v0", is_slippery=False)
    right, best = evaluate(np.full(10, RIGHT), env, g), solve(env, g)
    assert_allclose(right.v, [g**2, g, 1, *[0] * 7])
    assert_allclose(right.q[3], [0, 0, 0, g**3])
    assert_allclose(best.v, [*g ** np.array([2, 1, 0, 3, 4, 5, 4, 5, 6]), 0])
    assert_allclose(best.q[3], [g**4, g**5, g**5, g**3])


@pytest.mark.parametrize("wall_ends_episode", [False, True])
def test_the_slippery_maze(wall_ends_episode):
    env = gym.make("LectureMaze-v0", wall_ends_episode=wall_ends_episode)
    assert_allclose(solve(env, 0.9).v[[3, 8]], [0.6905277402, 0.5033947226], rtol=0, atol=5e-11)
    assert solve(env, 0.5).v[3] == pytest.approx(0.7 * 0.5**3 / (1 - 0.2 * 0.5 - 0.1 * 0.5**2))
    assert (env.reset()[0], env.spec.max_episode_steps) == (8, 100)
    assert env.step(RIGHT)[:3] == ((9, 0, True) if wall_ends_episode else (8, 0, False))


def test_the_board():
    best = solve("LectureBoard-v0", 0.9)
    assert_allclose(best.v, [90, 100, 0, 81, 90, 100])
    expected = [[NO, 72.9, 90, NO], [81, 81, 100, NO], [NO, NO, 81, 81], [72.9, NO, 90, 90], [81, NO, NO, 100]]
    assert_allclose(best.q[[0, 1, 3, 4, 5]], expected)


def test_the_labyrinth():
    published = """
      # -14 -13 -12 -11 -10  -9   #
    -16 -15   #   # -12   #  -8   #
      # -16 -17   #   #  -6  -7   #
      #   # -18 -19   #  -5   #   #
      # -24   # -20   #  -4  -3   #
      # -23 -22 -21 -22   #  -2  -1
    """
    best = solve("LectureLabyrinth-v0", 1)
    assert best.v[8:56].tolist() == [float(cell.replace("#", "0")) for cell in published.split()]
    assert best.value == -16


@pytest.mark.parametrize(
    ("env_id", "optima", "returns", "right_value"),
    [
        (
            "FrozenLake",
            [0.068890905, 0.542025932, 0.823529412],
            [0.740164898, 0.744190288, 0.031501832, 0],
            0.013077676,
        ),
        ("FrozenLake8x8", [0.006411114, 0.414640362, 1], [0.862955380, 0.913220150, 0.323734661, 0], 0.003127640),
    ],
)
@pytest.mark.parametrize("name", ["Exact{}-v0", "{}-v1"])
def test_the_lakes(name, env_id, optima, returns, right_value):
    env = gym.make(name.format(env_id))
    right, left = (evaluate(np.full(env.observation_space.n, way), env, 0.9) for way in (RIGHT, LEFT))
    timed = solve(env, horizon=env.spec.max_episode_steps)
    found = [evaluate(solve(env, 0.99), env).episode_return, timed.value, right.episode_return, left.episode_return]
    assert_allclose([solve(env, gamma).value for gamma in (0.9, 0.99, 1)], optima, rtol=0, atol=5e-10)
    assert_allclose([*found, right.value], [*returns, right_value], rtol=0, atol=5e-10)


def test_the_five_by_five_grid():
    uniform = evaluate(np.full((25, 4), 0.25), "FiveByFiveGrid-v0", 0.9)
    assert_allclose(uniform.v[:5], [3.3, 8.8, 4.4, 5.3, 1.5], atol=0.05)
    assert_allclose(solve("FiveByFiveGrid-v0", 0.9).v[:5], [22.0, 24.4, 22.0, 19.4, 17.5], atol=0.05)


def test_the_windy_grid_and_the_dyna_maze():
    assert solve("WindyGrid-v0", 1).value == -15
    assert solve("DynaMaze-v0", 0.95).value == pytest.approx(0.513342, abs=5e-7)
    assert [solve("DynaMaze-v0", horizon=steps).value for steps in (13, 14)] == [0, 1]


def test_the_gambler():
    best = solve("Gambler-v0", 1)
    assert_allclose(best.v[[25, 50, 75, 99]], [0.16, 0.4, 0.64, 0.964332967], rtol=0, atol=5e-10)
    assert [np.flatnonzero(best.optimal_actions[capital]).tolist() for capital in (51, 64)] == [[1, 49], [11, 14, 36]]


def test_the_random_walk_and_river_swim():
    assert_allclose(solve("RandomWalk-v0", 1).v[1:6], np.arange(1, 6) / 6)
    assert solve("RiverSwim-v0", horizon=20).value == pytest.approx(3.397264, abs=5e-7)


def test_garnets_are_seeded_and_branch():
    first, same, other = (get_mdp(gym.make("Garnet-v0", branching=3, model_seed=seed)) for seed in (1, 1, 2))
    assert first.digest == same.digest != other.digest
    assert set(np.diff(first.transition_matrix.indptr)) == {3}


@pytest.mark.parametrize("env_id", sorted(set(ENVIRONMENTS) - {"GridWorld-v0", "Tabular-v0"}))
def test_episodes_end_in_a_state_that_stays_and_pays_nothing(env_id):
    env = gym.make(env_id).unwrapped
    if not isinstance(env, TabularEnv):
        pytest.skip("continuous")
    for state in np.unique(env.mdp.next_states[env.mdp.terminated]):
        assert {outcome[1:3] for listed in env.P[state].values() for outcome in listed} == {(state, 0)}
