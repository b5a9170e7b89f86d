"""Gamma 1: an answer wherever there is one, however long a policy takes to end."""

import math
from fractions import Fraction
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, strategies as st

from rl_agents import PlanningError, diagnose, evaluate, policy_values, solve
from rl_agents.planning import METHODS
from rl_agents.planning.problem import TooSlow
from rl_agents.planning.proving.linear_system import PolicySystem
from rl_envs import MDP, get_mdp
from rl_envs.strategies import mdps, policies
from tests.oracles import assert_within, exact_candidates, exact_optimum, exact_values


def with_rewards(*choices):
    return st.one_of([mdps(max_states=4, rewards=st.sampled_from(rewards)) for rewards in choices])


models = st.one_of(mdps(max_states=4), with_rewards([0, 0, -1, -3], [0, 0, 0, 0, 2], [0, 0, -2, 1], [-1, 1, 0]))


@st.composite
def slow_models(draw):
    """Some outcomes have a chance such as 1e-30. Only endings pay, or else every step costs too."""
    mdp = draw(mdps(max_states=4))
    count = len(mdp.rewards)
    rarity = draw(st.lists(st.sampled_from([1, 1, 1e-9, 1e-18, 1e-30, 1e-45]), min_size=count, max_size=count))
    chances = mdp.probabilities * rarity
    chances /= np.repeat(np.add.reduceat(chances, mdp.offsets[:-1]), np.diff(mdp.offsets))
    step = draw(st.sampled_from([0.0, 0.0, -1.0, -1e-25]))
    return mdp.replace(probabilities=chances, rewards=np.where(mdp.terminated, mdp.rewards, step))


def to(state, reward=0.0, ends=False):
    return [(1.0, state, reward, ends)]


def partial_sums(mdp, policy, steps=400):
    """The expected sum of rewards from each state, after each of the last few steps."""
    rows = np.arange(mdp.n_states) * mdp.n_actions + policy
    moves, rewards, sums = mdp.continuation_matrix[rows].toarray(), mdp.expected_rewards.ravel()[rows], [0 * mdp.start]
    for _ in range(steps):
        sums.append(rewards + moves @ sums[-1])
    return np.array(sums[-12:])


def check_optimum(mdp, method="auto", tol=None):
    """Where some policy's sum is undefined, there may be an answer only if that policy never gets above it."""
    exact, tried = exact_optimum(mdp, 1), exact_candidates(mdp, 1)
    is_plain = np.array([value == value and value != math.inf for value in exact])
    try:
        best = solve(mdp, 1, tol, method=method)
    except PlanningError as error:
        assert not is_plain[mdp.start > 0].all(), error
        assert "unbounded" in str(error) or "undefined" in str(error)
        return
    attained = exact_values(mdp, best.policy, 1)
    for state in range(mdp.n_states):
        if is_plain[state]:
            assert_within([best.v[state]] * 2, [exact[state], attained[state]], best.error_bound)
        elif best.v[state] < math.inf:
            defined = max(values[state] for _, values in tried if values[state] == values[state])
            assert_within([best.v[state]] * 2, [defined, attained[state]], best.error_bound)
            swinging = [policy for policy, values in tried if values[state] != values[state]]
            assert all(partial_sums(mdp, policy)[:, state].max() <= best.v[state] + 1e-6 for policy in swinging)


@pytest.mark.slow
@given(models)
def test_every_method_agrees_with_enumeration(mdp):
    for method in METHODS:
        check_optimum(mdp, method)


@given(with_rewards([-1, -3], [-0.25, -0.25, 4]), st.sampled_from([1e-6, 1e-2]))
def test_the_shortcut_for_step_costs_keeps_its_bound(mdp, tol):
    check_optimum(mdp.replace(rewards=np.where(mdp.terminated, mdp.rewards, -np.abs(mdp.rewards))), tol=tol)


@pytest.mark.slow
@given(slow_models(), st.data())
def test_chances_far_below_float64s_digits_agree_with_enumeration(mdp, data):
    check_optimum(mdp)
    policy = data.draw(policies(mdp))
    found = policy_values(mdp, policy, 1)
    assert_within(found.v, exact_values(mdp, policy, 1), found.error_bound)


@pytest.mark.slow
@given(with_rewards([0, 0, -1, -3], [0, 0, 0, 0, 2]))
def test_the_proof_that_counts_no_steps_holds_on_ordinary_models_too(mdp):
    with mock.patch.object(PolicySystem, "horizon", mock.PropertyMock(side_effect=TooSlow)):
        check_optimum(mdp)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("way_out", "worth"), [(5, [6, 5]), (0, [1, 0]), (-0.5, None)])
def test_a_loop_that_breaks_even_matters_only_if_its_peak_beats_the_way_out(way_out, worth, method):
    """From state 1, the loop's sums are -1, 0, -1, 0, ..., and stopping at 0 is no policy."""
    mdp = MDP.from_table([[to(1, 1)], [to(0, -1), to(1, way_out, True)]])
    if way_out < 0:
        with pytest.raises(PlanningError, match="undefined"):
            solve(mdp, 1, method=method)
    else:
        best = solve(mdp, 1, method=method)
        assert best.v.tolist() == pytest.approx(worth, abs=1e-8)
        assert evaluate(best, mdp).regret == 0


def test_a_fair_bet_does_not_hide_a_sure_prize():
    bet = [(0.5, 0, 1.0, False), (0.5, 0, -1.0, False)]
    assert solve(MDP.from_table([[bet, to(0, 0.5, True)]]), 1).value == pytest.approx(0.5, abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("length", [100, 900])
@pytest.mark.parametrize(("step", "prize"), [(0.0, 1.0), (-1.0, -1.0)])
def test_a_chain_that_needs_a_long_run_of_heads(length, step, prize):
    toss = [[[(0.5, at + 1, step, False), (0.5, 0, step, False)]] for at in range(length - 1)]
    mdp = MDP.from_table([*toss, [[(0.5, 0, prize, True), (0.5, 0, step, False)]]])
    exact = [-Fraction(2 ** (length + 1) - 2 ** (at + 1)) if step else Fraction(1) for at in range(length)]
    for found in (solve(mdp, 1), policy_values(mdp, np.zeros(length, int), 1)):
        assert_within(found.v, exact, found.error_bound)
    visits = diagnose(np.zeros(length, int), mdp, 1).occupancy
    np.testing.assert_allclose(visits, 2.0 ** np.arange(length, 0, -1), rtol=1e-12)


@pytest.mark.parametrize("luck", [1e-40, 1e-44])
def test_the_ratio_of_two_tiny_chances_decides(luck):
    """Take 0.5 now, or wait for a piece of luck while a mishap has the chance 1e-42."""
    waiting = [(1.0, 1, 0.0, False), (luck, 0, 1.0, True)]
    mdp = MDP.from_table([[to(0, 0.5, True), waiting], [[(1.0, 0, 0.0, False), (1e-42, 0, 0.0, True)]]])
    assert solve(mdp, 1).value == pytest.approx(max(0.5, luck / (luck + 1e-42)), abs=1e-12)


def check_lake(**options):
    """No published figure exists. The policy's value is checked from below by a discounted solve, and by its own."""
    mdp = get_mdp(gym.make("ExactFrozenLakeRandom-v0", **options))
    best = solve(mdp, 1)
    ahead = mdp.probabilities * (mdp.rewards + ~mdp.terminated * best.v[mdp.next_states])
    np.testing.assert_allclose(np.add.reduceat(ahead, mdp.offsets[:-1]).reshape(-1, 4).max(axis=1), best.v, atol=2e-8)
    assert np.abs(policy_values(mdp, best.policy, 1).v - best.v).max() <= 2e-8
    if mdp.n_states <= 2_500:
        assert (solve(mdp, 1 - 1e-10).v <= best.v + 2e-8).all()


@pytest.mark.slow
@pytest.mark.parametrize("success_rate", [1 / 3, 0.8, 0.99, 0.9999])
@pytest.mark.parametrize(("size", "map_seed"), [(20, 5), (50, 1), (50, 2)])
def test_no_lake_is_refused(size, map_seed, success_rate):
    check_lake(size=size, hole_rate=0.1, map_seed=map_seed, success_rate=success_rate)


@pytest.mark.slow
def test_nor_is_a_large_one():
    check_lake(size=300, hole_rate=0.05, map_seed=1, success_rate=0.8)
