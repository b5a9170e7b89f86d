"""Regularised values, and policy iteration from a given policy."""

from decimal import Decimal, localcontext

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from rl_agents import PlanningError, evaluate, policy_values, solve
from rl_envs import MDP, get_mdp
from rl_envs.strategies import mdps, policies
from tests.oracles import exact_values


def soft_sweeps(mdp, gamma, temperature, count):
    """Soft value iteration in 40 decimal digits."""
    with localcontext(prec=40):
        gamma, temperature, v = Decimal(gamma), Decimal(temperature), [Decimal(0)] * mdp.n_states

        def q(state, action):
            outcomes = mdp.outcomes(state, action)
            total = sum(Decimal(p) * (Decimal(r) + (0 if ends else gamma * v[to])) for p, to, r, ends in outcomes)
            return total / sum(Decimal(each[0]) for each in outcomes)

        def soft(state):
            if mdp.absorbing[state] and not mdp.reachable[state]:
                return Decimal(0)
            return (
                temperature
                * sum((q(state, a) / temperature).exp() for a in np.flatnonzero(mdp.action_mask[state])).ln()
            )

        for _ in range(count):
            v = [soft(state) for state in range(mdp.n_states)]
        return v


@pytest.mark.slow
@given(mdps(max_states=4), st.sampled_from([0.01, 1.0, 50.0]), st.sampled_from([(0.5, None), (1.0, 4), (0.9, 3)]))
def test_soft_values_are_within_their_bound(mdp, temperature, objective):
    gamma, horizon = objective
    best = solve(mdp, gamma, horizon=horizon, temperature=temperature)
    exact = soft_sweeps(mdp, gamma, temperature, horizon or 80)
    assert (
        max(abs(Decimal(found) - true) for found, true in zip(best.v, exact, strict=True)) <= best.error_bound + 1e-20
    )
    first, acts = best.policy[0] if horizon else best.policy, mdp.reachable
    assert_allclose(first[acts], np.exp((best.q - best.v[:, None]) / temperature)[acts], atol=1e-9)


def test_the_soft_value_is_the_policys_value_plus_its_entropy():
    mdp = get_mdp("LectureLabyrinth-v0")
    for gamma in (0.999, 1):
        best = solve(mdp, gamma, temperature=0.3)
        entropy = -(best.policy * np.log(np.where(best.policy > 0, best.policy, 1))).sum(axis=1)
        paid = mdp.replace(rewards=mdp.rewards + 0.3 * np.repeat(entropy, np.diff(mdp.offsets[::4])))
        assert_allclose(policy_values(paid, best.policy, gamma).v, best.v, atol=1e-9)
        assert 0 < evaluate(best, mdp).regret < 2
    assert solve(mdp, 0.9, temperature=1e-9).value == pytest.approx(solve(mdp, 0.9).value, abs=1e-7)


def test_at_gamma_one_entropy_can_be_worth_more_than_ending():
    """Two ways to stay, and one to end, each for 1: exp(V / t) = w / (1 - 2 w) with w = exp(-1 / t)."""
    mdp = MDP.from_table([[[(1.0, 0, -1.0, False)], [(1.0, 0, -1.0, False)], [(1.0, 0, -1.0, True)]]])
    best = solve(mdp, 1, temperature=1.0)
    assert abs(best.value + np.log(np.e - 2)) <= best.error_bound + 1e-15
    with pytest.raises(PlanningError, match="not finite"):
        solve(mdp, 1, temperature=1.5)


@given(mdps(max_states=4), st.booleans(), st.data())
def test_policy_iteration_starts_where_it_is_told_and_never_gets_worse(mdp, deterministic, data):
    first = data.draw(policies(mdp, deterministic=deterministic))
    best = solve(mdp, 0.9, initial_policy=first, keep_iterates=True)
    values = np.array([exact_values(mdp, policy, 0.9) for policy in best.policies], float)
    assert_allclose(values[0], np.array(exact_values(mdp, first, 0.9), float), atol=1e-12)
    assert_allclose(best.iterates, values, atol=1e-12)
    assert (np.diff(values, axis=0) >= -1e-12).all()
    assert (best.policies[-1] == best.policy).all()
    assert_allclose(best.v, solve(mdp, 0.9).v, atol=1e-12)


def test_the_books_small_grid_needs_one_improvement_of_the_uniform_policy():
    """Sutton and Barto, figure 4.1."""
    env = gym.make("GridWorld-v0", map=["G...", ".S..", "....", "...G", "reward step -1", "reward goal -1"])
    best = solve(env, 1, initial_policy=np.full((16, 4), 0.25), keep_iterates=True)
    assert_allclose(best.iterates[0][:8], [0, -14, -20, -22, -14, -18, -20, -20])
    assert len(best.policies) == 2
    assert best.v[:4].tolist() == [0, -1, -2, -3]


def test_at_gamma_one_the_first_policy_need_not_end():
    best = solve("LectureLabyrinth-v0", 1, initial_policy=np.zeros(65, int))
    assert best.value == -16
    assert policy_values("LectureLabyrinth-v0", best.policies[0], 1).value == -np.inf


def test_at_gamma_one_a_low_temperature_is_near_the_hard_optimum():
    mdp = MDP.from_table([[[(1.0, 0, -1.0, False)], [(1.0, 0, -10.0, True)]]])
    assert solve(mdp, 1, temperature=0.1).value == pytest.approx(-10 - 0.1 * np.log1p(-np.exp(-10)), abs=1e-12)


def test_a_loop_that_nearly_breaks_even_does_not_make_policy_iteration_cycle():
    mdp = MDP.from_table([[[(1.0, 1, 1.0, False)], [(1.0, 0, 2.0, True)]], [[(1.0, 0, -1 + 1e-13, False)]]])
    assert solve(mdp, 1, method="policy_iteration", max_sweeps=50).value == pytest.approx(2)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_a_temperature_takes_initial_values_only_with_a_horizon(gamma):
    with pytest.raises(ValueError, match="leave out initial"):
        solve("RiverSwim-v0", gamma, temperature=0.1, initial=7.0)
    plain, raised = (solve("RiverSwim-v0", gamma, temperature=0.1, horizon=1, initial=each) for each in (None, 7.0))
    assert_allclose(raised.v, plain.v + gamma * 7)
