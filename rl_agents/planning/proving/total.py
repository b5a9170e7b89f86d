"""The sum of all rewards, at gamma 1, where no residual bounds the error by itself.

`loops` sets aside the infinite values and merges the zero-reward loops, which leaves a stochastic shortest path
problem. Policy iteration solves that, and V* is then enclosed from both sides. The values of the last policy lie below
it, and any u with T u <= u lies above it, since T is monotone and its iterates converge to V*. If episodes are so long
that the two stay apart, `high_precision` takes over. A policy is "proper" if it ends with probability 1 from every
state.
"""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rl_agents.planning.problem import PlanningError, Problem, TooSlow
from rl_agents.planning.proving.graphs import almost_surely_reaching, paths_to, proper_policy
from rl_agents.planning.proving.high_precision import high_precision_optimum, high_precision_values
from rl_agents.planning.proving.linear_system import SMALL_STATES, PolicySystem
from rl_agents.planning.proving.loops import (
    LoopSigns,
    MergedProblem,
    classify_loops,
    infinite_values,
    merge_zero_reward_loops,
    potentials,
)
from rl_agents.planning.proving.policy_iteration import Round, policy_iteration
from rl_agents.planning.proving.residuals import EPS, SAFETY, DoubleDouble

ENOUGH_DIGITS = 1e-12  # of the values: a wider bound calls for `high_precision`
NEGLIGIBLE = 1e-18  # of the values: on a large model, smaller advantages are not chased
AGREEMENT = 1e-9  # a loop that is better than the way out by less than this share counts as tied with it


class Optimum(NamedTuple):
    values: DoubleDouble  # 0 where the value is not finite
    infinite: np.ndarray  # +inf, -inf or NaN there, and 0 elsewhere
    rows: np.ndarray  # a policy that attains the values


class SolverOptions(NamedTuple):
    """The tolerance of a solve, and where its policy iteration starts."""

    tol: float
    guess: Callable[[Problem], np.ndarray | None]  # a good policy for a problem, if one is worth finding
    target_bound: float = 0.0  # for the values of the intermediate policies


def total_values(problem: Problem, weights: np.ndarray, target_bound: float = 0.0) -> tuple[DoubleDouble, np.ndarray]:
    """A policy's finite values, and for each state 0 or its value that is not finite."""
    merging = merge_zero_reward_loops(problem.markov_chain(weights))
    infinite = infinite_values(merging.problem, classify_loops(merging.problem))[0][merging.merged_into]
    problem, weights = problem.stopping_in(merging.inner_rows | (infinite != 0), weights)
    return proper_values(PolicySystem(problem, weights), target_bound=target_bound), infinite


def proper_values(system: PolicySystem, rewards: np.ndarray | None = None, target_bound: float = 0.0) -> DoubleDouble:
    """As `PolicySystem.values`, however long the policy takes to end."""
    with contextlib.suppress(TooSlow):
        values = system.values(rewards, target_bound)
        if values.bound <= max(target_bound, ENOUGH_DIGITS * np.abs(values.high).max(), 1e-200):
            return values
    return high_precision_values(
        system.problem if rewards is None else system.problem.with_rewards(rewards), system.weights
    )


def total_optimum(problem: Problem, options: SolverOptions) -> Optimum:
    """V* and a policy. If only termination pays, a state that can make sure of the top reward needs no solving."""
    ceiling = float(problem.rewards.max())
    if ceiling <= 0 or ((problem.rewards != 0) & ~problem.terminated).any():
        return _with_loops_merged(problem, options)
    harmless = ~problem.rows_with(problem.terminated & (problem.rewards < ceiling))
    _, rows = almost_surely_reaching(problem, harmless, np.zeros(problem.n_states, bool))
    high, low, bound = np.full(problem.n_states, ceiling), np.zeros(problem.n_states), 0.0
    if len(unsure := np.flatnonzero(rows < 0)):
        rest, origin = problem.restricted_to(unsure, outside=ceiling)
        best = _with_loops_merged(rest, options)
        (high[unsure], low[unsure], bound), rows[unsure] = best.values, origin[best.rows]
    return Optimum(DoubleDouble(high, low, bound), np.zeros(problem.n_states), rows)


def _with_loops_merged(original: Problem, options: SolverOptions) -> Optimum:
    merging = merge_zero_reward_loops(original)
    loops = classify_loops(merging.problem)
    best = (_with_zero_mean_loops if loops.zero_mean.any() else _on_finite_states)(merging.problem, loops, options)
    into, (high, low, bound) = merging.merged_into, best.values
    values = DoubleDouble(high[into], low[into], bound)
    return Optimum(values, best.infinite[into], merging.unmerged(original, best.rows))


def _with_zero_mean_loops(problem: Problem, loops: LoopSigns, options: SolverOptions) -> Optimum:
    """On a loop such as +1, -1 the sum swings for ever. That matters only if its peak beats the best way out.

    Shaping the rewards by the loop's potential makes its expected rewards 0. So solve once with only the ways out, and
    once with the choice to stop at the peak too. Where the two differ, the sum is undefined. The first is rounded down
    and the second up.
    """
    potential, error, zero_mean, zero_mean_rows = potentials(problem, loops)
    here, there = problem.per_outcome(potential[problem.owners()]), potential[problem.next_states] * ~problem.terminated
    touches = problem.per_outcome(zero_mean[problem.owners()] >= 0) | (zero_mean[problem.next_states] >= 0)
    shaped, slack = problem.rewards + there - here, touches * (2 * error + 2 * EPS * np.abs(problem.rewards))
    found = []
    for sign, stops in ((-1, np.zeros(problem.n_states, bool)), (1, zero_mean >= 0)):
        merging = MergedProblem.of(problem.with_rewards(shaped + sign * slack), zero_mean, zero_mean_rows, stops)
        merged, into = merging.problem, merging.merged_into
        if sign < 0:  # a loop with no way out has been given the choice to stop; let it lose for ever instead
            is_closed = merged.per_outcome((merging.origin < 0) & (zero_mean >= 0)[merged.owners()])
            merged = merged.with_self_loops(is_closed)
        best = _on_finite_states(merged, classify_loops(merged), options)
        found.append((best.values.high[into] + potential, best.infinite[into], best, merging))
    (lower, infinite, best, merging), (upper, above, other, _) = found
    scale = max(np.abs(lower).max(), np.abs(problem.rewards).max())
    is_undefined = (infinite != above) | (upper - lower > AGREEMENT * scale)
    infinite = np.where(is_undefined, np.nan, infinite)
    bound = np.abs(upper - lower)[infinite == 0].max(initial=0.0) + 2 * EPS * scale
    bound += best.values.rounded_bound() + other.values.rounded_bound()
    values = DoubleDouble(np.where(infinite == 0, lower, 0.0), np.zeros(len(lower)), float(bound))
    return Optimum(values, infinite, merging.unmerged(problem, best.rows))


def _on_finite_states(problem: Problem, loops: LoopSigns, options: SolverOptions) -> Optimum:
    """Solve on the states whose value is finite, with the rows that keep it so."""
    infinite, safe = infinite_values(problem, loops)
    if not infinite.any():
        values, rows = _shortest_path_optimum(problem, options)
        return Optimum(values, infinite, rows)
    owners = problem.owners()
    kept = np.flatnonzero(safe & (infinite == 0)[owners])
    finite, origin = problem.regrouped(kept, owners[kept], stops=infinite != 0)
    values, rows = _shortest_path_optimum(finite, options)
    return Optimum(values, infinite, origin[rows])


def _shortest_path_optimum(problem: Problem, options: SolverOptions) -> tuple[DoubleDouble, np.ndarray]:
    """Values and rows, where some policy is proper and every improper one loses without bound."""
    if (rows := options.guess(problem)) is None:
        rows = paths_to(problem, np.ones(problem.n_rows, bool), np.zeros(problem.n_states, bool), or_end=True)[1]
    else:
        rows = proper_policy(problem, rows)
    with contextlib.suppress(TooSlow):
        for last in policy_iteration(problem, rows, target_bound=options.target_bound):
            rows, size = last.rows, float(np.abs(last.values.high).max())
            if problem.n_states > SMALL_STATES and last.residual < NEGLIGIBLE * size:
                break
        tol = max(options.tol, ENOUGH_DIGITS * size)
        if (bound := max(last.values.bound, _gap_to_optimum(problem, last, tol))) <= tol:
            return last.values._replace(bound=bound), rows
    return high_precision_optimum(problem, rows, options.tol)


def _gap_to_optimum(problem: Problem, last: Round, tol: float) -> float:
    """How far V* can lie above the last policy's values v; infinite if this cannot show it to be within `tol`.

    Any u with T u <= u lies above V*. To build one, pay each row its advantage plus a small bonus, and solve that
    problem. The bonus makes the inequality hold with room for this solve's own rounding.
    """
    advantages = last.backup.advantage + last.backup.roundoff
    bonus = 4 * max(float(advantages.max()), float(last.backup.roundoff[last.rows].max()), 1e-250)
    try:
        paid = problem.with_rewards(problem.per_outcome(advantages + bonus))
        for extra in policy_iteration(paid, last.rows, target_bound=bonus / 100):
            if extra.values.high.max() > tol:
                break
            if (extra.backup.advantage + extra.backup.roundoff).max() <= bonus / 2:
                return float(extra.values.high.max() * SAFETY)
    except PlanningError:
        pass
    return np.inf
