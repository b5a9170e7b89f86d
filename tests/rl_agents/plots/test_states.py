"""A user's own tables, in each form, land in the right cells."""

from collections import Counter, defaultdict

import gymnasium as gym
import numpy as np
import pytest
from matplotlib import colormaps, pyplot as plt
from matplotlib.colors import Normalize
from matplotlib.transforms import Bbox

from rl_agents import TD0, ActorCritic, Greedy, QLearning, diagnose, plots, solve
from tests.rl_agents.plots.figures import Field, arrows, cell_numbers, colour_at, quivers, texts, triangle_numbers

LAKE, BLACKJACK = "ExactFrozenLake-v0", "Blackjack-v1"
FREE = [0, 1, 2, 3, 4, 6, 8, 9, 10, 13, 14]
V, Q = np.arange(16.0) + 1, np.arange(64.0).reshape(16, 4)
VIRIDIS = colormaps["viridis"]


def by_cell(v):
    return pytest.approx({divmod(state, 4): v[state] for state in FREE}, rel=5e-3)


def by_pair(q):
    return pytest.approx({(state, action): q[state, action] for state in FREE for action in range(4)}, rel=5e-3)


@pytest.mark.parametrize("v", [V, V.tolist(), V.reshape(4, 4), dict(enumerate(V)), lambda state: state + 1])
def test_v_in_each_form(v):
    assert cell_numbers(plots.plot_values(v, LAKE)) == by_cell(V)


@pytest.mark.parametrize(
    "q", [Q.reshape(4, 4, 4), dict(enumerate(Q)), dict(np.ndenumerate(Q)), Greedy(Q), lambda state: Q[state]]
)
def test_q_in_each_form(q):
    (ax,) = plots.plot_q(q, LAKE)
    assert triangle_numbers(ax) == by_pair(Q)


def test_a_triangle_lies_where_its_action_points():
    q = np.zeros((48, 4))
    q[13] = 1, 2, 3, 4  # up, right, down and left, on Gymnasium's cliff
    (ax,) = plots.plot_q(q, "CliffWalking-v1", numbers=False)
    for (x, y), value in {(1, 0.7): 1, (1.3, 1): 2, (0.7, 1): 4}.items():
        assert colour_at(ax, x, y) == pytest.approx(VIRIDIS(value / 4), abs=0.01)


def test_missing_states_are_blank_and_a_defaultdict_is_unharmed():
    v, q, policy = defaultdict(float, {4: 0.5}), defaultdict(lambda: np.zeros(4), {4: Q[0]}), defaultdict(int, {4: 1})
    ax = plots.plot_values(v, LAKE, policy=policy)
    assert (cell_numbers(ax), arrows(ax)) == ({(1, 0): 0.5}, {(4, 1)})
    ax = plots.plot_values(q, LAKE)
    assert (cell_numbers(ax), arrows(ax)) == ({(1, 0): 3}, {(4, 3)})
    assert arrows(plots.plot_policy(Greedy(q), LAKE)) == {(4, 3)}
    assert cell_numbers(plots.plot_visits(Counter([0, 0, 4]), LAKE)[0]) == {(0, 0): 2, (1, 0): 1}
    assert triangle_numbers(plots.plot_visits(Counter([(4, 2)] * 3), LAKE)[0]) == {(4, 2): 3}
    assert list(v) == list(q) == list(policy) == [4]


def test_agents_show_their_own_estimates():
    learner, critic, judge = (kind(LAKE, seed=0).learn(3_000) for kind in (QLearning, ActorCritic, TD0))
    assert cell_numbers(plots.plot_values(learner)) == by_cell(learner.q.max(axis=1))
    assert cell_numbers(plots.plot_values(critic)) == by_cell(critic.v)
    assert cell_numbers(plots.plot_values(judge)) == by_cell(judge.q.mean(axis=1))
    assert triangle_numbers(plots.plot_visits(learner)[0]) == by_pair(learner.visits)


def test_a_policy_that_is_shaped_like_the_grid():
    policy = np.arange(16).reshape(4, 4) % 3
    assert arrows(plots.plot_policy(policy, LAKE)) == {(state, state % 3) for state in FREE}
    worst = diagnose(policy.ravel(), LAKE, 0.9).mistakes()[0]
    assert f"{worst.regret:.3g}" in texts(plots.plot_regret_map(policy, LAKE, gamma=0.9))


def test_panels_share_a_scale():
    left, right = plots.plot_side_by_side({"$mine$": V, "double": 2 * V}, LAKE, numbers=False)
    assert [colour_at(left, 1, 0), colour_at(right, 0, 0)] == [pytest.approx(VIRIDIS(1 / 29), abs=0.01)] * 2
    assert (cell_numbers(left), left.get_title()) == ({}, r"\$mine\$")
    for scale in {"vmin": 0, "vmax": 4}, {"norm": Normalize(0, 4)}:
        assert colour_at(plots.plot_values(V, LAKE, **scale), 0.3, 0.3) == pytest.approx(VIRIDIS(0.25), abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("inches", [1.5, 4, 9])
@pytest.mark.parametrize("env", ["LectureMaze-v0", "WindyGrid-v0"])
def test_arrows_never_cover_text(env, inches):
    best, (figure, ax) = solve(env, 0.9), plt.subplots(figsize=(inches, inches))
    for way in range(4):  # at full length, in every cell
        ax.clear()
        plots.plot_values(best, ax, policy=[way] * best.mdp.n_states)
        figure.draw_without_rendering()
        (quiver,) = quivers(ax)
        places = quiver.get_offset_transform().transform(quiver.get_offsets())
        shapes = [path.get_extents(quiver.get_transform()) for path in quiver.get_paths()]
        boxes = [Bbox(shape.get_points() + place) for shape, place in zip(shapes, places, strict=True)]
        written = [text.get_window_extent() for text in ax.texts if text.get_text()]
        assert len(written) >= len(boxes) > 0
        assert not any(box.count_overlaps(written) for box in boxes)


@pytest.mark.parametrize("kind", ["tuple", "multi", "dict"])
def test_a_simulator_with_two_coordinates_is_a_map(kind):
    steps_left = {(row, column): row + column - 3 for row in (0, 1) for column in (0, 1, 2) if row + column < 3}
    assert cell_numbers(plots.plot_values(solve(Field(kind), 1))) == steps_left
    ax = plots.plot_values(steps_left, Field(kind), names=("floor", "$room"))
    assert (cell_numbers(ax), ax.get_ylabel(), ax.get_xlabel()) == (steps_left, "floor", r"\$room")


def test_blackjack_has_a_panel_for_the_ace():
    q = np.arange(32 * 11 * 2 * 2.0).reshape(32, 11, 2, 2) % 900
    _, hit = plots.plot_q(q, BLACKJACK, numbers=True, panel=1)
    totals, cards = ([int(each.get_text()) for each in axis.get_ticklabels()] for axis in (hit.yaxis, hit.xaxis))
    shown = {(totals[row], cards[column]): number for (row, column), number in cell_numbers(hit).items()}
    assert shown == {(total, card): q[total, card, 1, 1] for total in range(12, 22) for card in range(1, 11)}

    ax = plots.plot_policy(solve(BLACKJACK, 1))
    legend = ax.get_legend()
    colours = {
        text.get_text(): patch.get_facecolor() for text, patch in zip(legend.texts, legend.get_patches(), strict=True)
    }
    assert [each.get_text() for each in ax.get_xticklabels(minor=True)] == ["usable ace: 0", "usable ace: 1"]
    # Against a ten, the book sticks on a hard 18 and hits a soft one.
    assert colour_at(ax, 9, 18 - 4) == pytest.approx(colours["stick"], abs=0.01)
    assert colour_at(ax, 11 + 9, 18 - 4) == pytest.approx(colours["hit"], abs=0.01)


def test_labelled_states_are_a_map():
    env = gym.make("CarRental-v0", capacity=4, max_move=2)
    best = solve(env, 0.9)
    ax = plots.plot_policy(best)
    assert cell_numbers(ax) == dict(np.ndenumerate(best.policy.reshape(5, 5) - 2))
    assert ax.get_ylabel() == "cars at the first site"
    assert cell_numbers(plots.plot_values(np.eye(5, k=1), env)) == dict(np.ndenumerate(np.eye(5, k=1)))
    assert plots.plot_values(solve("HydroDam-v0")).get_xlabel() == "water level"


def test_the_model_names_the_axes():
    mdp = solve(gym.make("HydroDam-v0", capacity=5)).mdp
    assert plots.plot_values(solve(mdp)).get_ylabel() == "season"
    assert plots.plot_values(solve(mdp.replace(coordinate_names=None))).get_ylabel() == "first coordinate"
    with pytest.raises(ValueError, match="each of the 2 coordinates"):
        plots.plot_values(solve(mdp.replace(coordinate_names=("a", "b", "c"))))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: plots.plot_values(V), "pass the env"),
        (lambda: plots.plot_values(LAKE, V), "comes first"),
        (lambda: plots.plot_values(V[:9], LAKE), r"shape \(16,\) or \(4, 4\), not \(9,\)"),
        (lambda: plots.plot_values({"a": 1.0}, LAKE), "not the observations"),
        (lambda: plots.plot_values(solve(LAKE), "LectureMaze-v0"), "but the env has"),
        (lambda: plots.plot_values(V, LAKE, vmin=2, vmax=1), "below vmax"),
        (lambda: plots.plot_values(solve(BLACKJACK), panel=2), "usable ace"),
        (lambda: plots.plot_policy(dict(enumerate(Q)), LAKE), "Greedy"),
        (lambda: plots.plot_q(Q, LAKE, plt.subplots(3)[1]), "each of the 4 actions"),
        (lambda: plots.plot_visits(-Q, LAKE), "counts"),
    ],
)
def test_errors_name_the_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_q_of_a_small_env_with_no_grid_has_its_numbers():
    q = np.arange(12.0).reshape(6, 2) + 1
    (ax,) = plots.plot_q(q, "RiverSwim-v0")
    assert {each.get_position(): float(each.get_text()) for each in ax.texts} == dict(np.ndenumerate(q))
