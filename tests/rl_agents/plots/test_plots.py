"""The pictures show the numbers that they are given."""

import gymnasium as gym
import pytest
from matplotlib import pyplot as plt

from rl_agents import Planner, QLearning, diagnose, evaluate, plots, solve
from tests.helpers import quick_compare
from tests.rl_agents.plots.figures import arrows, texts

LAKE = "ExactFrozenLake-v0"


def test_values_show_ties_and_no_arrows_on_final_cells():
    _, given = plt.subplots()
    assert plots.plot_values(solve(LAKE, 0.99), given) is given
    drawn = arrows(given)
    assert {way for state, way in drawn if state == 6} == {0, 2}
    assert {state for state, _ in drawn} == set(range(16)) - {5, 7, 11, 12, 15}
    assert {"0.542", "H", "G", "S"} <= texts(given)
    assert {way for _, way in arrows(plots.plot_values(evaluate([1] * 16, LAKE)))} == {1}


def test_walls_and_infinite_values():
    assert len(plots.plot_values(solve("LectureMaze-v0")).lines) == 3
    assert "-inf" in texts(plots.plot_values(evaluate([0] * 65, "LectureLabyrinth-v0", 1)))


def test_panels_per_action():
    agent = QLearning(LAKE, seed=0, record_every=500).learn(3_000)
    panels = [plot(agent, LAKE, plt.subplots(2, 2)[1]) for plot in (plots.plot_q, plots.plot_visits)]
    for action, (q, visits) in enumerate(zip(*panels, strict=True)):
        assert f"{agent.q[14, action]:.3g}" in texts(q)
        assert f"{agent.visits[0, action]:,}" in texts(visits)
    assert plots.plot_errors(agent).lines[0].get_ydata().tolist() == agent.history["q_error"].tolist()


def test_the_regret_map():
    diagnosis = diagnose([2] * 16, LAKE)
    assert f"{diagnosis.mistakes()[0].regret:.3g}" in texts(plots.plot_regret_map(diagnosis))


def test_residuals_keep_labels_as_text():
    run = solve(LAKE, 0.9, sweeps=20)
    ax = plots.plot_residuals({"_$\\nope$": run})
    assert (ax.get_yscale(), len(ax.get_legend().texts)) == ("log", 1)
    assert (ax.lines[0].get_ydata() == run.residuals).all()


def test_models_without_a_grid_and_large_ones():
    best = solve("Gambler-v0", 1)
    assert plots.plot_values(best).lines[0].get_ydata()[50] == pytest.approx(0.4)
    assert [51, 49] in plots.plot_policy(best, "Gambler-v0").collections[0].get_offsets().tolist()
    assert len(plots.plot_q(best, "Gambler-v0")) == 1
    assert not plots.plot_values(solve(gym.make("ExactFrozenLakeRandom-v0", size=100), 0.9)).texts


def test_learning_curves_draw_the_mean_and_the_optimum():
    results = quick_compare(LAKE, "q-learning", seeds=5)
    mean, optimum = plots.plot_learning_curves(results).lines
    assert mean.get_ydata()[-1] == pytest.approx(results.final["value"].mean())
    assert optimum.get_ydata()[0] == pytest.approx(0.542025932)


def test_a_cart_pole_slice_pushes_under_the_pole():
    planner = Planner("CartPole-v1")
    actions = plots.plot_cartpole_slice(planner, "CartPole-v1").collections[0].get_array()
    assert (actions[50, 30], actions[70, 90]) == (0, 1)
    values = plots.plot_cartpole_slice(planner, "CartPole-v1", show="value").collections[0].get_array()
    assert values[60, 60] == pytest.approx(solve("FiniteCartPole-v0").v[9 * 9 * 13 * 13 // 2])


def test_gymnasiums_cliff_has_its_own_order_of_actions():
    assert "-13 ↑" in solve("CliffWalking-v1", 1).table()
    assert plots.plot_q(solve("CliffWalking-v1", 1), "CliffWalking-v1", plt.subplots(4)[1])[0].get_title() == "Q, up"


def test_unfinished_sweeps_are_not_called_the_optimum():
    early = solve(LAKE, 0.9, sweeps=10)
    ax = plots.plot_values(early)
    assert ax.child_axes[0].get_ylabel().startswith("V after 10 sweeps")
    assert all(early.q[state, way] == pytest.approx(early.q[state].max()) for state, way in arrows(ax))
