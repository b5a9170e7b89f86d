"""`estimate_value`, against sums worked out by hand and against exact values."""

import dataclasses
import functools
import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete

from rl_agents import Dataset, PoorEstimate, QLearning, RandomAgent, collect, estimate_value, evaluate, solve
from rl_agents.offline.value_estimates import METHODS
from rl_envs import MDP
from tests.helpers import forever

pytestmark = pytest.mark.filterwarnings("ignore::rl_agents.offline.value_estimates.PoorEstimate")

POLICY, BEHAVIOUR = np.array([[0.8, 0.2], [0.25, 0.75]]), np.full((2, 2), 0.5)
# Two episodes. Their weights are 1.6 and then 2.4; and 0.4.
TINY = Dataset(Discrete(2), Discrete(2), [0, 1, 0], [0, 1, 1], [1, 2, 3], [1, 0, 0], [0, 1, 1], [0, 0, 0], [0.5] * 3)
TWO_ROOMS = MDP.from_table(
    [
        [[(0.7, 1, 1.0, False), (0.3, 0, 0.0, True)], [(0.5, 0, -1.0, False), (0.5, 0, 2.0, True)]],
        [[(0.4, 0, 0.0, False), (0.6, 0, -2.0, True)], [(0.5, 1, 1.0, False), (0.5, 0, 4.0, True)]],
    ]
)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("importance-sampling", (1.6 * 1 + 0.5 * 2.4 * 2 + 0.4 * 3) / 2),
        ("weighted", (1.6 * 1 + 0.4 * 3) / (1.6 + 0.4) + 0.5 * 2.4 * 2 / (2.4 + 0.4)),
        # Each episode's model knows only the other's pairs: V(0) is 0.2 * 3, or 0.8 * (1 + 0.5 * 0.75 * 2).
        ("doubly-robust", ((0.6 + 1.6 * 1 + 0.5 * 2.4 * 2) + (1.4 + 0.4 * 3)) / 2),
        ("model", 0.8 * (1 + 0.5 * 0.75 * 2) + 0.2 * 3),
    ],
)
def test_by_hand(method, expected):
    assert estimate_value(POLICY, TINY, 0.5, method=method).value == pytest.approx(expected)


def test_the_spread_by_hand():
    found = estimate_value(POLICY, TINY, 0.5, method="importance-sampling")
    assert found.standard_error == pytest.approx((4 - 1.2) / 2)
    assert found.effective_sample_size == pytest.approx(2.8**2 / (2.4**2 + 0.4**2))
    assert estimate_value(POLICY, TINY, horizon=1, method="importance-sampling").value == pytest.approx(1.4)


@functools.cache
def logs_of_two_rooms(seeds, **budget):
    env = gym.make("Tabular-v0", mdp=TWO_ROOMS)
    return [collect(BEHAVIOUR, env, seed=seed, **budget) for seed in range(seeds)]


def over_seeds(method, seeds, budget, **objective):
    found = [estimate_value(POLICY, data, method=method, **objective) for data in logs_of_two_rooms(seeds, **budget)]
    errors = np.array([each.value for each in found]) - evaluate(POLICY, TWO_ROOMS, **objective).value
    return errors, np.array([each.standard_error for each in found])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "budget", "objective", "is_biased"),
    [
        ("importance-sampling", {"episodes": 3}, {"gamma": 0.8}, False),
        ("importance-sampling", {"steps": 16}, {"gamma": 0.8}, False),
        ("doubly-robust", {"episodes": 3}, {"gamma": 0.8}, False),
        ("doubly-robust", {"episodes": 3}, {"horizon": 3}, False),
        ("weighted", {"episodes": 3}, {"gamma": 0.8}, True),
        ("model", {"episodes": 3}, {"gamma": 0.8}, True),
    ],
)
def test_which_are_unbiased_on_tiny_logs(method, budget, objective, is_biased):
    errors, _ = over_seeds(method, 800, budget, **objective)
    assert (abs(errors.mean()) > 4 * errors.std() / len(errors) ** 0.5) == is_biased


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_on_long_logs_the_standard_error_is_the_real_spread(method):
    errors, claimed = over_seeds(method, 100, {"episodes": 1_000}, gamma=0.8)
    assert abs(errors.mean()) < 4 * errors.std() / 10
    assert np.sqrt((claimed**2).mean()) == pytest.approx(errors.std(), rel=0.28)  # four times the error of 100 seeds


def test_doubly_robust_has_no_error_where_the_model_is_right():
    rooms = MDP.from_table([[[(1.0, 1, 1.0, False)], [(1.0, 1, 0.0, False)]], [[(1.0, 0, r, True)] for r in (5, 2)]])
    data = collect(BEHAVIOUR, rooms, episodes=200)
    for objective in ({"gamma": 0.9}, {"gamma": 1}, {"horizon": 1}, {"horizon": 9, "gamma": 0.5}):
        found = estimate_value(POLICY, data, **objective)
        assert found.value == pytest.approx(evaluate(POLICY, rooms, **objective).value)
        assert found.standard_error < 1e-9 and found.is_covered and not found.problems


@pytest.mark.parametrize("method", METHODS)
def test_a_policy_that_depends_on_the_time(method):
    plan, data = solve(TWO_ROOMS, horizon=3), collect(BEHAVIOUR, TWO_ROOMS, episodes=20_000)
    found = estimate_value(plan, data, method=method)
    assert abs(found.value - plan.value) < 4 * found.standard_error < 0.3


def test_the_tail_that_a_time_limit_cuts():
    data = collect([0], forever(), episodes=50)
    with pytest.warns(PoorEstimate, match="cut off after as few as 5 steps.*up to 0.062"):
        cut = estimate_value([0], data, 0.5, method="importance-sampling")
    assert (cut.value, cut.tail) == (2 - 2**-4, 2**-4) and cut.is_covered
    within = estimate_value([0], data, 0.5, horizon=5, method="importance-sampling")
    assert (within.value, within.tail, within.problems) == (cut.value, 0, ())
    assert estimate_value([0], data, horizon=8, method="weighted").tail == 3
    assert estimate_value([0], data, 1, method="weighted").tail == math.inf
    for method in ("doubly-robust", "model"):
        assert estimate_value([0], data, 0.5, method=method).value == pytest.approx(2)


def test_one_endless_episode():
    data = collect([0], forever().unwrapped, 100)
    found = estimate_value([0], data, 0.5, method="model")
    assert found.value == pytest.approx(2) and found.effective_sample_size == pytest.approx(100)
    assert not estimate_value([0], data, 0.5).is_covered


@pytest.mark.parametrize(
    ("behaviour", "method", "message"),
    [
        ([0, 0], "weighted", "takes action 1, which the behaviour never takes"),
        ([[0.5, 0.5], [1, 0]], "doubly-robust", "action 1 at the observation 1, and the behaviour never does"),
        ([[0.5, 0.5], [1, 0]], "model", "a choice that the data lacks, such as action 1 at the observation 1"),
        ([[0.01, 0.99], [0.5, 0.5]], "importance-sampling", "the effective sample size is only"),
    ],
)
def test_it_says_when_the_data_does_not_cover_the_policy(behaviour, method, message):
    with pytest.warns(PoorEstimate, match=message):
        found = estimate_value(POLICY, collect(behaviour, TWO_ROOMS, episodes=500), 0.8, method=method)
    assert not found.is_covered and message in repr(found)


@pytest.mark.slow
def test_continuous_observations():
    def leaning(seen):
        return [0.4, 0.6] if seen[2] > 0 else [0.6, 0.4]

    data = collect(RandomAgent("CartPole-v1"), "CartPole-v1", episodes=300)
    found, played = estimate_value(leaning, data, 0.8), evaluate(leaning, "CartPole-v1", 0.8, episodes=300)
    assert abs(found.value - played.value) < 4 * found.standard_error < 0.5 and found.is_covered
    with pytest.raises(ValueError, match="observations are continuous"):
        estimate_value(leaning, data, method="model")
    one_sided = collect(lambda seen: int(seen[2] > 0), "CartPole-v1", episodes=50)
    assert "the behaviour never does" in estimate_value(leaning, one_sided, 0.8).problems[0]


def test_probabilities_that_are_too_high_show():
    data = collect(BEHAVIOUR, TWO_ROOMS, episodes=500)
    wrong = dataclasses.replace(data, probabilities=np.full(len(data), 0.9))
    assert "instead of 1" in estimate_value(POLICY, wrong, 0.8).problems[0]


def test_an_agent_brings_its_gamma_and_is_greedy_unless_told_otherwise():
    data = collect(BEHAVIOUR, TWO_ROOMS, episodes=100)
    agent = QLearning(data, gamma=0.7, epsilon=0.5, initial_q=POLICY)
    assert estimate_value(agent, data).value == estimate_value({0: 0, 1: 1}, data, 0.7).value
    exploring = estimate_value([[0.75, 0.25], [0.25, 0.75]], data, 0.7)
    assert estimate_value(agent, data, deterministic=False).value == pytest.approx(exploring.value)


def test_masks():
    env = gym.make("Gambler-v0")
    data, best = collect(RandomAgent(env), env, 300_000), solve(env, gamma=0.9)
    found = estimate_value(best, data, method="model")
    assert abs(found.value - best.value) < 4 * found.standard_error < 0.1
    with pytest.raises(ValueError, match="not available at the observation"):
        estimate_value(lambda capital: 0, data)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((TINY, POLICY), {}, "the policy comes first"),
        ((POLICY, TINY.to_frame()), {}, "must be a Dataset, not a DataFrame"),
        ((POLICY, TINY), {"method": "doubly_robust"}, "doubly-robust"),
        (({0: 0}, TINY), {}, "no action at the observation 1, which it can reach"),
        ((lambda state, time: 0, TINY), {}, "pass horizon="),
        ((solve(TWO_ROOMS, criterion="average"), TINY), {}, "no estimate of the gain"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        estimate_value(*arguments, **options)
