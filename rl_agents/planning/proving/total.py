"""The sum of all rewards, at gamma 1, where no residual bounds the error by itself."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rl_agents.planning.problem import PlanningError, Problem, TooSlow
from rl_agents.planning.proving.graphs import ending_policy, paths_to, surely_reaching
from rl_agents.planning.proving.high_precision import patient_optimum, patient_values
from rl_agents.planning.proving.linear_system import SMALL_STATES, PolicySystem
from rl_agents.planning.proving.loops import Endless, Merging, endless, free_loops, infinite_values, levels
from rl_agents.planning.proving.policy_iteration import Round, policy_iteration
from rl_agents.planning.proving.residuals import EPS, SAFETY, Precise

ENOUGH_DIGITS = 1e-12  # of the values: a wider bound calls for the patient proof
UNSEEN = 1e-18  # of the values: on a large model, smaller gains are not chased
AGREEMENT = 1e-9  # a loop that is better than the way out by less than this share counts as tied with it


class Optimum(NamedTuple):
    values: Precise  # 0 where `infinite` is not
    infinite: np.ndarray
    rows: np.ndarray  # a policy that attains the values


class Search(NamedTuple):
    """How to find an optimum."""

    tol: float
    guess: Callable[[Problem], np.ndarray | None]  # a good policy for a problem, if one is worth finding
    good_enough: float = 0.0  # for a policy's values on the way


def total_values(problem: Problem, weights: np.ndarray, good_enough: float = 0.0) -> tuple[Precise, np.ndarray]:
    """A policy's finite values, and for each state 0 or its value that is not finite."""
    merging = free_loops(problem.under(weights))
    infinite = infinite_values(merging.problem, endless(merging.problem))[0][merging.merged_into]
    problem, weights = problem.stopping_in(merging.inner_rows | (infinite != 0), weights)
    return ending_values(PolicySystem(problem, weights), good_enough=good_enough), infinite


def ending_values(system: PolicySystem, rewards: np.ndarray | None = None, good_enough: float = 0.0) -> Precise:
    """As `PolicySystem.values`, however long the policy takes to end."""
    with contextlib.suppress(TooSlow):
        values = system.values(rewards, good_enough)
        if values.bound <= max(good_enough, ENOUGH_DIGITS * np.abs(values.high).max(), 1e-200):
            return values
    return patient_values(system.problem if rewards is None else system.problem.paying(rewards), system.weights)


def total_optimum(problem: Problem, search: Search) -> Optimum:
    """Where only endings pay, the graph alone shows from which states the best of them is sure."""
    ceiling = float(problem.rewards.max())
    if ceiling <= 0 or ((problem.rewards != 0) & ~problem.terminated).any():
        return _without_free_loops(problem, search)
    harmless = ~problem.rows_with(problem.terminated & (problem.rewards < ceiling))
    _, rows = surely_reaching(problem, harmless, np.zeros(problem.n_states, bool))
    high, low, bound = np.full(problem.n_states, ceiling), np.zeros(problem.n_states), 0.0
    if len(unsure := np.flatnonzero(rows < 0)):
        rest, origin = problem.among(unsure, outside=ceiling)
        best = _without_free_loops(rest, search)
        (high[unsure], low[unsure], bound), rows[unsure] = best.values, origin[best.rows]
    return Optimum(Precise(high, low, bound), np.zeros(problem.n_states), rows)


def _without_free_loops(original: Problem, search: Search) -> Optimum:
    merging = free_loops(original)
    loops = endless(merging.problem)
    best = (_beside_even_loops if loops.balanced.any() else _of_the_finite)(merging.problem, loops, search)
    into, (high, low, bound) = merging.merged_into, best.values
    return Optimum(Precise(high[into], low[into], bound), best.infinite[into], merging.unmerged(original, best.rows))


def _beside_even_loops(problem: Problem, loops: Endless, search: Search) -> Optimum:
    """On a loop such as +1, -1 the sum swings for ever. That matters only if its peak beats the best way out.

    Counted from its levels, such a loop is free. So solve once with only the ways out, and once with the choice to stop
    at the peak too. Where the two differ, the sum is undefined. Each has its rounding turned against the other.
    """
    level, error, even, even_rows = levels(problem, loops)
    here, there = problem.per_outcome(level[problem.owners()]), level[problem.next_states] * ~problem.terminated
    touches = problem.per_outcome(even[problem.owners()] >= 0) | (even[problem.next_states] >= 0)
    shaped, slack = problem.rewards + there - here, touches * (2 * error + 2 * EPS * np.abs(problem.rewards))
    found = []
    for sign, stops in ((-1, np.zeros(problem.n_states, bool)), (1, even >= 0)):
        merging = Merging.of(problem.paying(shaped + sign * slack), even, even_rows, stops)
        merged, into = merging.problem, merging.merged_into
        if sign < 0:  # a loop with no way out has been given the choice to stop; let it lose for ever instead
            is_closed = merged.per_outcome((merging.origin < 0) & (even >= 0)[merged.owners()])
            merged = merged.looping(is_closed)
        best = _of_the_finite(merged, endless(merged), search)
        found.append((best.values.high[into] + level, best.infinite[into], best, merging))
    (lower, infinite, best, merging), (upper, above, other, _) = found
    scale = max(np.abs(lower).max(), np.abs(problem.rewards).max())
    is_undefined = (infinite != above) | (upper - lower > AGREEMENT * scale)
    infinite = np.where(is_undefined, np.nan, infinite)
    bound = np.abs(upper - lower)[infinite == 0].max(initial=0.0) + 2 * EPS * scale
    bound += best.values.rounded_bound() + other.values.rounded_bound()
    values = Precise(np.where(infinite == 0, lower, 0.0), np.zeros(len(lower)), float(bound))
    return Optimum(values, infinite, merging.unmerged(problem, best.rows))


def _of_the_finite(problem: Problem, loops: Endless, search: Search) -> Optimum:
    infinite, safe = infinite_values(problem, loops)
    if not infinite.any():
        values, rows = _ending_optimum(problem, search)
        return Optimum(values, infinite, rows)
    owners = problem.owners()
    kept = np.flatnonzero(safe & (infinite == 0)[owners])
    finite, origin = problem.regrouped(kept, owners[kept], stops=infinite != 0)
    values, rows = _ending_optimum(finite, search)
    return Optimum(values, infinite, origin[rows])


def _ending_optimum(problem: Problem, search: Search) -> tuple[Precise, np.ndarray]:
    """Of a problem in which every policy ends or loses without bound, and some policy ends."""
    if (rows := search.guess(problem)) is None:
        rows = paths_to(problem, np.ones(problem.n_rows, bool), np.zeros(problem.n_states, bool), or_end=True)[1]
    else:
        rows = ending_policy(problem, rows)
    with contextlib.suppress(TooSlow):
        for last in policy_iteration(problem, rows, good_enough=search.good_enough):
            rows, size = last.rows, float(np.abs(last.values.high).max())
            if problem.n_states > SMALL_STATES and last.residual < UNSEEN * size:
                break
        tol = max(search.tol, ENOUGH_DIGITS * size)
        if (bound := max(last.values.bound, _room_above(problem, last, tol))) <= tol:
            return last.values._replace(bound=bound), rows
    return patient_optimum(problem, rows, search.tol)


def _room_above(problem: Problem, last: Round, tol: float) -> float:
    """How far V* can lie above the last policy's values v; infinite if this cannot show it to be within `tol`.

    Any u with T u <= u lies above V*. To build one, pay each row its advantage plus a small bonus, and solve that
    problem. The bonus makes the inequality hold with room for this solve's own rounding.
    """
    gains = last.backup.advantage + last.backup.noise
    bonus = 4 * max(float(gains.max()), float(last.backup.noise[last.rows].max()), 1e-250)
    try:
        paid = problem.paying(problem.per_outcome(gains + bonus))
        for extra in policy_iteration(paid, last.rows, good_enough=bonus / 100):
            if extra.values.high.max() > tol:
                break
            if (extra.backup.advantage + extra.backup.noise).max() <= bonus / 2:
                return float(extra.values.high.max() * SAFETY)
    except PlanningError:
        pass
    return np.inf
