"""A table in which nearly every action is optimal says why."""

import gymnasium as gym
import pytest

from rl_agents import evaluate, solve
from rl_envs import MDP

LAKE = gym.make("FrozenLake-v1", is_slippery=False)


@pytest.mark.parametrize("horizon", [None, 50])
@pytest.mark.parametrize(("env", "share"), [("LectureMaze-v0", "All"), (LAKE, "Most")])
def test_ties_are_explained_truly(env, share, horizon):
    best = solve(env, 1, horizon=horizon)
    assert f"{share} actions tie" in best.table() and f"{share} actions tie" in best._repr_html_()
    assert evaluate(best, env).value == pytest.approx(1)
    assert "tie" not in solve(env, 0.99, horizon=horizon).table()


@pytest.mark.parametrize(
    ("env", "how"),
    [
        ("LectureLabyrinth-v0", {}),  # a step costs something
        ("FrozenLake-v1", {}),  # few actions tie
        ("Baird-v0", {}),  # there is nothing to arrive at
        (MDP.from_table([[[(1.0, 0, 1.0, True)]] * 2]), {}),  # all tie, but all arrive
        (MDP.from_table([[[(1.0, 0, 1.0, False)]] * 2]), {"horizon": 5}),  # all tie, but no step is wasted
        ("LectureMaze-v0", {"sweeps": 2}),
        ("LectureMaze-v0", {"criterion": "average"}),
    ],
)
def test_other_tables_have_no_such_remark(env, how):
    assert "tie" not in solve(env, 1, **how).table()
