"""Gamma 1, where policies take too many steps for a residual times a horizon to prove anything.

The proof here counts no steps. If sum p (r + v' - v) is within a share e(s) of the size of its terms, then v is exactly
right for a model whose probabilities and rewards in s differ by that share. By the Markov chain tree theorem, such a
change moves the expected count of any outcome, under any policy, by a share of at most 2 sum_s e(s).
"""

from typing import NamedTuple

import numpy as np

from rl_agents.planning.problem import Problem, TooSlow
from rl_agents.planning.proving.elimination import Factors, summed
from rl_agents.planning.proving.graphs import components, end_components, ending_policy
from rl_agents.planning.proving.limbs import Wide, add_solution, advantages
from rl_agents.planning.proving.linear_system import PolicySystem
from rl_agents.planning.proving.policy_iteration import NeverEnds, best_rows, check_ends
from rl_agents.planning.proving.residuals import EPS, SAFETY, UNDERFLOW, Precise

SOLVED, BETTER = 1e-24, 1e-20  # shares of a row's size: the residual that is left, and the least gain to switch for
MARGIN = 1e-12  # the share by which rewards are raised, to make room for the changed model
FLAT = 1e-12  # of the values' size; squared wherever it proves too coarse
SMALLEST = 1e-260
MAX_CORRECTIONS, MAX_ROUNDS, MAX_DEPTHS = 40, 3_000, 6


class _Settled(NamedTuple):
    """A policy that is optimal, but for the rows among states that are all but equal."""

    rows: np.ndarray
    wide: Wide
    advantage: np.ndarray
    flat_rows: np.ndarray
    is_optimal: bool  # counting those too


def patient_values(problem: Problem, weights: np.ndarray) -> Precise:
    """The values of a policy that ends."""
    factors = PolicySystem(problem, weights).factors
    scale = _scale(problem, weights, factors)
    wide, error = _evaluated(problem, weights, factors, scale, EPS * scale)
    v = _floats(problem, wide)
    bound = error + 8 * SOLVED * problem.n_states * scale + 4 * EPS * float(np.abs(v).max())
    return Precise(v, np.zeros(len(v)), bound)


def patient_optimum(problem: Problem, rows: np.ndarray, tol: float) -> tuple[Precise, np.ndarray]:
    """The values of a policy, with a bound that holds for V* too and is within `tol` if it can be; and its rows."""
    values = patient_values(problem, problem.weights_of(rows))
    scale, flat = max(np.abs(values.high).max(), np.abs(problem.rewards).max()), np.full(problem.n_states, FLAT)
    raised = problem.paying(problem.rewards + 2 * MARGIN * np.abs(problem.rewards))
    for _ in range(MAX_DEPTHS):
        levels = np.maximum(scale * flat, SMALLEST)
        best = _improved(raised, rows, levels)
        rows, values = best.rows, patient_values(problem, problem.weights_of(best.rows))
        gaps = _upper_bound(raised, best, levels) - values.high
        is_open = gaps > max(tol, 10 * MARGIN * np.abs(values.high).max()) / 2
        if not is_open.any():
            break
        flat[is_open] **= 2
    return values._replace(bound=max(values.bound, float(gaps.max()) * SAFETY)), rows


def _upper_bound(problem: Problem, best: _Settled, flat: np.ndarray) -> np.ndarray:
    """Merge the states that are all but equal, and solve that problem. Free moves between them can only raise V*."""
    into = np.arange(problem.n_states)
    while not best.is_optimal:  # each round merges some states, or is the last
        if not best.flat_rows.any():
            return np.full(len(into), np.inf)
        groups = components(problem, problem.per_outcome(best.flat_rows), "weak")
        problem, origin, groups = _merged(problem, groups, ~best.flat_rows)
        into, rows = groups[into], best_rows(problem, np.append(best.advantage, 0.0)[origin])
        np.minimum.at(flat := flat.copy(), groups, flat)
        try:
            best = _improved(problem, ending_policy(problem, rows), flat)
        except NeverEnds:
            return np.full(len(into), np.inf)
    v = _floats(problem, best.wide)[into]
    return v + 4 * EPS * np.abs(v) + MARGIN * flat.min()


def _merged(problem: Problem, groups: np.ndarray, kept: np.ndarray) -> tuple[Problem, np.ndarray, np.ndarray]:
    """Free loops that this closes are merged too. They get no choice to stop, since no such loop really lasts."""
    nowhere = np.zeros(problem.n_states, bool)
    problem, origin = problem.merged(groups, kept, nowhere)
    loops, free_rows = end_components(problem, ~problem.rows_with(problem.rewards != 0))
    into = np.where(loops >= 0, loops, np.arange(problem.n_states))
    problem, again = problem.merged(into, ~free_rows, nowhere)
    return problem, np.where(again < 0, -1, origin[again]), into[groups]


def _improved(problem: Problem, rows: np.ndarray, flat: np.ndarray) -> _Settled:
    """Policy iteration. It leaves alone the free rows whose states differ by less than `flat`."""
    owners, everything = problem.owners(), np.ones(problem.n_rows, bool)
    allowance = float(flat.min())
    for _ in range(MAX_ROUNDS):
        check_ends(problem, rows)
        weights = problem.weights_of(rows)
        factors = PolicySystem(problem, weights).factors
        wide, error = _evaluated(problem, weights, factors, allowance, SOLVED * allowance)
        advantage, size, largest = advantages(problem, wide, everything, allowance)
        is_flat = largest <= flat[owners]
        shares = np.divide(advantage, size, out=np.zeros(problem.n_rows), where=size > 0)
        gains = np.where(is_flat | (shares < BETTER) | (advantage <= 2 * error), 0.0, advantage)
        greedy = best_rows(problem, gains)
        improves = (gains[greedy] > 0) & (greedy != rows)
        if not improves.any() or _change(problem, shares * ~is_flat) < MARGIN / 2:
            return _Settled(rows, wide, advantage, is_flat, _change(problem, shares) < MARGIN)
        rows = np.where(improves, greedy, rows)
    raise TooSlow


def _change(problem: Problem, shares: np.ndarray) -> float:
    """The share by which the model's sums must be allowed to move, so that no row is better than the values."""
    worst = np.maximum.reduceat(shares, problem.first_row[:-1]).clip(min=0)
    return 3 * float((worst + SOLVED).sum())


def _evaluated(
    problem: Problem, weights: np.ndarray, factors: Factors, allowance: float, enough: float
) -> tuple[Wide, float]:
    """A policy's values, and the most by which its residuals that are not `SOLVED` move them."""
    wide = Wide.zeros(problem, 4 * _scale(problem, weights, factors))
    for corrections in range(MAX_CORRECTIONS + 1):
        advantage, size, _ = advantages(problem, wide, weights > 0, allowance)
        left, size = (np.add.reduceat(weights * each, problem.first_row[:-1]) for each in (advantage, size))
        left[np.abs(left) <= SOLVED * size] = 0.0
        # A sum of positive terms is right to many digits, so twice its computed value is a bound.
        error = 2 * float(summed(factors, np.abs(left) + UNDERFLOW).max())
        if error <= enough or corrections == MAX_CORRECTIONS or np.abs(left).max() < 1e3 * UNDERFLOW:
            break
        add_solution(wide, factors, left)
    return wide, error


def _scale(problem: Problem, weights: np.ndarray, factors: Factors) -> float:
    """The policy's largest value if every reward counted as a gain."""
    paid = problem.per_outcome(weights) * problem.probabilities * np.abs(problem.rewards)
    scale = float(summed(factors, np.add.reduceat(paid, problem.offsets[problem.first_row[:-1]])).max())
    if not scale < 1e300:
        raise TooSlow
    return max(scale, SMALLEST)


def _floats(problem: Problem, wide: Wide) -> np.ndarray:
    return np.cumsum(wide.limbs[: problem.n_states, ::-1], axis=1)[:, -1].copy()
