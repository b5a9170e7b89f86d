"""The numbers behind the figures of Sutton and Barto's book, against published ones or a plain NumPy version."""

from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import jupytext
import matplotlib.pyplot as plt
import numpy as np
import pytest

from rl_agents import Sarsa
from rl_envs import get_mdp
from tests.helpers import blank_pictures

EXAMPLE = Path(__file__).parents[1] / "examples" / "13_sutton_and_barto.py"
MOVES = (-1, 0), (0, 1), (1, 0), (0, -1)

pytestmark = pytest.mark.slow  # they all wait for the example to run


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """The example's variables, after a quick run. As in a notebook, a figure is closed at the end of its cell."""
    variables, folder = {"__name__": "book"}, tmp_path_factory.mktemp("book")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QUICK", "1")
        patch.chdir(folder)
        plt.close("all")
        for code in (cell.source for cell in jupytext.read(EXAMPLE).cells if cell.cell_type == "code"):
            exec(code, variables)
            assert len(plt.get_fignums()) == code.count("savefig("), code
            plt.close("all")
    assert not blank_pictures(folder / "figures")
    return SimpleNamespace(**variables)


def assert_same_mean(measured, samples, count):
    """`measured` is a mean of `count` draws like `samples`. Chance exceeds four standard errors once in 15,000."""
    assert abs(measured - np.mean(samples)) < 4 * np.std(samples) * np.sqrt(1 / count + 1 / len(samples))


def grid_q(shape, goal, move, epsilon=0.0, greedy=None):
    """Q of the best epsilon-greedy policy, or of that around the `greedy` chances. `move` gives (cell, reward)."""
    reached, rewards = np.zeros((*shape, 4, 2), int), np.zeros((*shape, 4))
    for cell in np.ndindex(shape):
        for action, step in enumerate(MOVES):
            target = tuple(np.clip(np.add(cell, step), 0, np.subtract(shape, 1)).tolist())
            reached[cell][action], rewards[cell][action] = move(cell, target)
    v = np.zeros(shape)
    for _ in range(1_000):
        q = rewards + v[reached[..., 0], reached[..., 1]]
        v = (1 - epsilon) * (q.max(axis=2) if greedy is None else (greedy * q).sum(axis=2)) + epsilon * q.mean(axis=2)
        v[goal] = 0
    return q, v


def test_the_testbeds_noise_has_the_moments_of_a_normal(book):
    chances, _, rewards, _ = np.transpose(get_mdp(book.testbed).outcomes(3, 7))
    moments = [chances @ (rewards - book.means[3, 7]) ** power for power in (1, 2, 3, 4)]
    np.testing.assert_allclose(moments[:2], [0, 1], atol=1e-4)
    np.testing.assert_allclose(moments[2:], [0, 3], atol=1e-2)


@pytest.mark.parametrize("epsilon", [0, 0.01, 0.1])
def test_the_testbed_agrees_with_truly_normal_arms(book, epsilon):
    rng, means = np.random.default_rng(0), np.tile(book.means, (10, 1))
    rows, q, pulls, earned = np.arange(len(means)), np.zeros(means.shape), np.zeros(means.shape), 0
    for _ in range(1_000):
        arms = (q + 1e-12 * rng.random(q.shape)).argmax(axis=1)
        arms = np.where(rng.random(len(rows)) < epsilon, rng.integers(10, size=len(rows)), arms)
        rewards = rng.normal(means[rows, arms])
        pulls[rows, arms] += 1
        q[rows, arms] += (rewards - q[rows, arms]) / pulls[rows, arms]
        earned += rewards / 1_000
    best = means.max(axis=1)  # taking it off leaves less scatter between the bandits
    assert_same_mean(book.bandit_rewards[epsilon].mean() - best.mean(), earned - best, book.BANDITS)
    assert_same_mean(book.bandit_shares[epsilon].mean(), pulls[rows, means.argmax(axis=1)] / 1_000, book.BANDITS)


def test_the_car_rental_takes_four_improvements(book):
    assert len(book.cars.policies) == 5
    moves = book.cars.policy - book.STAY
    assert (moves[21 * 20], moves[20], moves[0], moves[-1]) == (5, -4, 0, 0)  # the corners of the book's last policy
    np.testing.assert_allclose(book.cars.v[[0, -1]], [421.4141, 636.9896], atol=1e-4)


def test_blackjacks_prediction(book):
    state = book.model.state_labels.index((13, 2, 1, ""))
    assert book.predictions["exact"].v[state] == pytest.approx(-0.27726, abs=4e-4)  # the book's mean of 10^8 episodes
    agent, states = book.predictions["after 500,000 episodes"], np.flatnonzero(book.is_start)
    rows = agent.rows(book.model.observations(states))
    # A return lies from -1 to 1, so its deviation is at most 1. A soft 21 is left out, as a natural looks the same.
    errors = np.abs(agent.v[rows] - book.predictions["exact"].v[states]) * np.sqrt(agent.visits[rows].sum(axis=1))
    assert errors[[book.model.state_labels[state][::2] != (21, 1) for state in states]].max() < 5


def test_blackjacks_optimal_policy_is_the_books(book):
    sticks_from = {0: [17, 13, 13, 12, 12, 12, 17, 17, 17, 17], 1: [19, 18, 18, 18, 18, 18, 18, 18, 19, 19]}
    states = np.flatnonzero(book.is_start)
    hits = [total < sticks_from[ace][card - 1] for total, card, ace, _ in (book.model.state_labels[s] for s in states)]
    assert len(hits) == 200
    np.testing.assert_array_equal(book.best_play.policy[states], hits)


def test_exploring_starts_try_everything_and_then_act_greedily(book):
    states = np.flatnonzero(book.is_start)
    rows = book.player.rows(book.model.observations(states))
    assert book.player.visits[rows].min() > 0.8 * book.GAMES / 400
    # Each Q is a mean of over 1,000 returns, so it is good to about 0.03. Random later actions would be off by 0.4.
    assert np.sqrt(np.mean((book.player.q[rows] - book.best_play.q[states]) ** 2)) < 0.03


def test_the_cliffs_exact_returns(book):
    def move(cell, target):
        return ((3, 0), -100) if target[0] == 3 and 0 < target[1] < 11 else (target, -1)

    q, shortest = grid_q((4, 12), (3, 11), move)
    ties = q == q.max(axis=2, keepdims=True)
    _, careful = grid_q((4, 12), (3, 11), move, 0.1)
    _, careless = grid_q((4, 12), (3, 11), move, 0.1, ties / ties.sum(axis=2, keepdims=True))
    np.testing.assert_allclose(list(book.cliff_exact.values()), [shortest[3, 0], careful[3, 0], careless[3, 0]])

    sarsa, q_learning = (book.cliff_returns[name][200:] for name in ("Sarsa", "QLearning"))
    assert abs(q_learning.mean() - careless[3, 0]) < 4 * q_learning.std() / np.sqrt(len(q_learning))
    assert q_learning.mean() + 10 < sarsa.mean() < careful[3, 0]


@pytest.mark.parametrize(("n", "alpha"), [(1, 0.8), (4, 0.4), (512, 0.05)])
def test_n_step_td_is_the_books_pseudocode(book, n, alpha):
    labels, walks = get_mdp(book.walk).state_labels, []

    class Noted(gym.ObservationWrapper):
        def reset(self, **options):
            walks.append([])
            return super().reset(**options)

        def observation(self, state):
            walks[-1].append(labels[state] + 10)
            return state

    Sarsa(Noted(book.walk), seed=1).learn(episodes=10)
    v, errors = np.zeros(21), []
    for states in walks[:10]:
        for at, state in enumerate(states[:-1]):
            target = v[states[at + n]] if at + n < len(states) - 1 else np.sign(states[-1] - 10)
            v[state] += alpha * (target - v[state])
        errors.append(np.sqrt(np.mean((v - np.linspace(-1, 1, 21))[1:-1] ** 2)))
    assert book.walk_error(n, alpha, 1) == pytest.approx(np.mean(errors))


def test_a_few_steps_beat_both_extremes(book):
    assert min(book.walk_errors, key=lambda n: min(book.walk_errors[n])) in (2, 4, 8)


def test_dyna(book):
    walls = {(1, 2), (2, 2), (3, 2), (0, 7), (1, 7), (2, 7), (4, 5)}
    _, v = grid_q((6, 9), (0, 8), lambda cell, target: (cell if target in walls else target, -1), 0.1)
    assert book.fewest_steps == pytest.approx(-v[2, 0])
    # The book reads about 25, 5 and 3 episodes off its figure.
    needed = [np.argmax(book.dyna_steps[n] < 2 * book.fewest_steps) + 1 for n in (0, 5, 50)]
    assert 20 <= needed[0] <= 30 and 4 <= needed[1] <= 7 and needed[2] <= 3


def test_bairds_weights_grow_by_the_expected_update(book):
    x = np.column_stack([np.diag([2] * 6 + [1]), [1] * 6 + [2]])
    sweep = np.eye(8) + 0.01 / 7 * x.T @ (0.99 * x[6] - x)
    expected = np.linalg.matrix_power(sweep, 1_000) @ [1, 1, 1, 1, 1, 1, 10, 1]
    np.testing.assert_allclose(book.swept_weights[-1], expected)
    assert expected[7] / 2 < book.sampled_weights[-1, 7] < 2 * expected[7]


def test_the_corridor_has_its_closed_form(book):
    def value(right):
        return -2 * (2 - right) / (right * (1 - right))

    np.testing.assert_allclose(book.corridor_values, value(book.chances))
    assert book.best_chance == pytest.approx(0.59)
    for power, ascent in book.ascents.items():
        lead = np.log(0.05 / 0.95)  # of the right logit. Both move, so it takes twice the step.
        for _ in range(1_000):
            right = 1 / (1 + np.exp(-lead))
            lead += 2 * 2.0**power * (4 / right**2 - 2 / (1 - right) ** 2) * right * (1 - right)
        assert ascent[-1] == pytest.approx(value(1 / (1 + np.exp(-lead))))
        assert book.corridor_returns[power][500:].mean() == pytest.approx(ascent[500:].mean(), rel=0.1)
