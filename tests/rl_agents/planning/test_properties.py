import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeRegressor

from rl_agents import evaluate, planning
from rl_agents.planning import METHODS, PlanningError, policy_values, solve
from rl_envs import MDP
from rl_envs.strategies import mdps, policies, value_functions
from tests.oracles import assert_within, dense_values, exact_optimum, exact_values

gammas = st.sampled_from([0.0, 0.5, 0.9, 0.97])
small = mdps(max_states=4)
one_signed = st.one_of(
    [
        mdps(max_states=4, rewards=st.sampled_from(rewards))
        for rewards in ([0, 0, -1, -3], [0, 0, 0, 0, 2], [0, 0, -2, 1])
    ]
)


@given(mdps(), gammas, st.data())
def test_operators_are_monotone_and_contract(mdp, gamma, data):
    policy = data.draw(policies(mdp))
    u, v = data.draw(value_functions(mdp)), data.draw(value_functions(mdp))
    spread = np.linspace(0, 1, mdp.n_actions)
    cases = [
        (lambda x: planning.optimality_operator(mdp, x, gamma), u, v),
        (lambda x: planning.evaluation_operator(mdp, policy, x, gamma), u, v),
        (
            lambda x: planning.optimality_operator_q(mdp, x, gamma)[mdp.action_mask],
            u[:, None] + spread,
            v[:, None] * spread,
        ),
        (
            lambda x: planning.evaluation_operator_q(mdp, policy, x, gamma)[mdp.action_mask],
            u[:, None] + spread,
            v[:, None] * spread,
        ),
    ]
    for operator, a, b in cases:
        assert np.abs(operator(a) - operator(b)).max() <= gamma * np.abs(a - b).max() + 1e-12
        assert (operator(np.maximum(a, b)) >= operator(a) - 1e-12).all()


@given(mdps(), gammas, st.data())
def test_values_are_the_fixed_points_of_the_operators(mdp, gamma, data):
    policy = data.draw(policies(mdp))
    best, own = solve(mdp, gamma), policy_values(mdp, policy, gamma)
    assert_allclose(planning.optimality_operator(mdp, best.v, gamma), best.v, atol=1e-9)
    assert_allclose(planning.optimality_operator_q(mdp, best.q, gamma), best.q, atol=1e-9)
    assert_allclose(planning.evaluation_operator(mdp, policy, own.v, gamma), own.v, atol=1e-9)
    assert_allclose(planning.evaluation_operator_q(mdp, policy, own.q, gamma), own.q, atol=1e-9)


@given(mdps(), gammas, st.data())
def test_the_optimum_dominates_and_its_greedy_policy_attains_it(mdp, gamma, data):
    best = solve(mdp, gamma)
    assert (dense_values(mdp, data.draw(policies(mdp)), gamma) <= best.v + 1e-9).all()
    assert_allclose(dense_values(mdp, np.eye(mdp.n_actions)[best.q.argmax(axis=1)], gamma), best.v, atol=1e-9)


@given(mdps(), gammas, st.data())
def test_relabelling_scaling_and_shaping(mdp, gamma, data):
    best = solve(mdp, gamma)
    new = np.array(data.draw(st.permutations(range(mdp.n_states))))
    potential = data.draw(value_functions(mdp))

    def rebuilt(name, reward):
        return MDP.from_table(
            {
                int(name[s]): {
                    int(a): [(p, name[t], reward(s, t, r, end), end) for p, t, r, end in mdp.outcomes(s, a)]
                    for a in np.flatnonzero(mdp.action_mask[s])
                }
                for s in range(mdp.n_states)
            }
        )

    same = np.arange(mdp.n_states)
    assert_allclose(solve(rebuilt(new, lambda s, t, r, end: r), gamma).v[new], best.v, atol=1e-9)
    scaled = solve(mdp.replace(rewards=8 * mdp.rewards), gamma)
    assert_allclose(scaled.v, 8 * best.v, atol=1e-9)
    assert (scaled.optimal_actions == best.optimal_actions).all()
    shaped = solve(rebuilt(same, lambda s, t, r, end: r + gamma * potential[t] * (not end) - potential[s]), gamma)
    assert_allclose(shaped.q, best.q - potential[:, None], atol=1e-9)


@pytest.mark.slow
@given(small, gammas, st.sampled_from([None, 1e-2]))
def test_every_method_is_within_its_bound_of_exact_fractions(mdp, gamma, tol):
    exact = exact_optimum(mdp, gamma)
    for method in METHODS:
        best = solve(mdp, gamma, tol, method=method)
        assert best.error_bound <= (tol or 1e-8)
        assert_within(best.v, exact, best.error_bound)
        assert_within(best.v, exact_values(mdp, best.policy, gamma), best.error_bound)
        assert best.optimal_actions[np.arange(mdp.n_states), best.policy].all()
        assert not (best.optimal_actions & ~mdp.action_mask).any()


@given(small, st.sampled_from([0.9999, 1 - 1e-9, 1 - 1e-13]), st.sampled_from([1e-9, 1, 1e9]))
def test_the_bound_holds_at_extreme_discounts_and_scales(mdp, gamma, scale):
    mdp = mdp.replace(rewards=mdp.rewards * scale)
    try:
        best = solve(mdp, gamma)
    except PlanningError:
        assert gamma == 1 - 1e-13 and scale > 1
        return
    assert_within(best.v, exact_optimum(mdp, gamma), best.error_bound)
    assert_within(best.v, exact_values(mdp, best.policy, gamma), best.error_bound)


@given(
    st.one_of(small, one_signed), st.sampled_from([0.0, 0.9, 1.0]), st.sampled_from(["direct", "iteration"]), st.data()
)
def test_policy_evaluation_agrees_with_exact_fractions(mdp, gamma, method, data):
    policy = data.draw(policies(mdp, deterministic=data.draw(st.booleans())))
    exact = exact_values(mdp, policy, gamma)
    if math.isnan(sum(exact[state] for state in np.flatnonzero(mdp.start))):
        with pytest.raises(PlanningError, match=r"undefined.*state \d"):
            policy_values(mdp, policy, gamma, method=method)
    else:
        found = policy_values(mdp, policy, gamma, method=method)
        assert_within(found.v, exact, found.error_bound)


@pytest.mark.slow
@given(small, gammas, st.sampled_from(METHODS), st.integers(0, 4), st.data())
def test_a_fixed_number_of_sweeps_reports_a_true_bound(mdp, gamma, method, sweeps, data):
    initial = data.draw(value_functions(mdp))
    result = solve(mdp, gamma, method=method, sweeps=sweeps, initial=initial, keep_iterates=True)
    assert_within(result.v, exact_optimum(mdp, gamma), result.error_bound)
    assert len(result.residuals) == sweeps or method == "policy_iteration"
    assert len(result.iterates) == len(result.residuals) + 1
    assert (result.iterates[0] == initial).all() and (result.iterates[-1] == result.v).all()


@pytest.mark.slow
@given(mdps(), st.sampled_from([0.5, 0.9]), st.integers(1, 60), st.data())
def test_the_bounds_of_approximate_value_iteration_hold(mdp, gamma, sweeps, data):
    labels = np.array(data.draw(st.lists(st.integers(0, 2), min_size=mdp.n_states, max_size=mdp.n_states)))
    features = np.column_stack([np.ones(mdp.n_states), labels])
    approximator = data.draw(
        st.sampled_from(
            [
                planning.Aggregation(labels),
                planning.LinearFit(features),
                planning.Regression(features, DecisionTreeRegressor(max_depth=1, random_state=0)),
            ]
        )
    )
    result = planning.approximate_value_iteration(mdp, approximator, gamma, sweeps)
    truth = solve(mdp, gamma).q[mdp.action_mask]
    assert result.q_error == pytest.approx(np.abs(result.q[mdp.action_mask] - truth).max())
    assert result.q_error <= result.q_error_bound * (1 + 1e-12) + 1e-9
    assert result.policy_loss <= result.policy_loss_bound + 1e-9


@given(mdps(), st.integers(1, 12), st.data())
def test_returns_within_a_time_limit(mdp, limit, data):
    policy, best, own = data.draw(policies(mdp)), np.zeros(mdp.n_states), np.zeros(mdp.n_states)

    def q(v):
        rows = (
            [sum(p * (r + (not ends) * v[to]) for p, to, r, ends in row) for row in mdp.P[s].values()] for s in mdp.P
        )
        return np.array(list(rows))

    for _ in range(limit):
        best, own = q(best).max(axis=1), (policy * q(own)).sum(axis=1)
    np.testing.assert_allclose(solve(mdp, horizon=limit).v, best, atol=1e-12)
    env = gym.make("Tabular-v0", mdp=mdp, max_episode_steps=limit)
    assert evaluate(policy, env, 0.5).episode_return == pytest.approx(mdp.start @ own, abs=1e-12)
