"""Gamma 1, where policies take too many steps for a residual times a horizon to prove anything.

This proof is a backward error analysis, and counts no steps. If sum p (r + v' - v) is within a fraction e(s) of the
size of its terms, then v is exactly right for a model whose probabilities and rewards in s differ by that fraction. By
the Markov chain tree theorem, such a change moves the expected count of any outcome, under any policy, by a fraction of
at most 2 sum_s e(s). The differences v' - v can be far below the last digit of a float, so values are held as `limbs`.

A policy's values bound V* from below. For a bound from above, the rewards are raised a little, states that are all but
equal are merged, and that problem is solved. A row is "flat" if it pays nothing and moves only between such states.
"""

from typing import NamedTuple

import numpy as np

from rl_agents.planning.problem import Problem, TooSlow
from rl_agents.planning.proving.elimination import Factors, solve_values
from rl_agents.planning.proving.graphs import components, end_components, proper_policy
from rl_agents.planning.proving.limbs import LimbValues, add_solution, advantages
from rl_agents.planning.proving.linear_system import PolicySystem
from rl_agents.planning.proving.policy_iteration import NeverEnds, best_rows, check_ends
from rl_agents.planning.proving.residuals import EPS, SAFETY, UNDERFLOW, DoubleDouble

SOLVED, MIN_IMPROVEMENT = 1e-24, 1e-20  # of a row's size: a negligible residual, and an advantage worth a switch
MARGIN = 1e-12  # the fraction by which rewards are raised, to cover the perturbation of the model
FLAT = 1e-12  # relative difference below which states count as equal; squared wherever it proves too coarse
SMALLEST = 1e-260
MAX_CORRECTIONS, MAX_ROUNDS, MAX_DEPTHS = 40, 3_000, 6


class _NearOptimum(NamedTuple):
    """A policy that no row improves, except perhaps the flat ones."""

    rows: np.ndarray
    limb_values: LimbValues
    advantage: np.ndarray
    flat_rows: np.ndarray
    is_optimal: bool  # the flat rows do not improve it either


def high_precision_values(problem: Problem, weights: np.ndarray) -> DoubleDouble:
    """The values of a proper policy, with their bound."""
    factors = PolicySystem(problem, weights).factors
    scale = _scale(problem, weights, factors)
    limb_values, error = _evaluated(problem, weights, factors, scale, EPS * scale)
    v = _as_floats(problem, limb_values)
    bound = error + 8 * SOLVED * problem.n_states * scale + 4 * EPS * float(np.abs(v).max())
    return DoubleDouble(v, np.zeros(len(v)), bound)


def high_precision_optimum(problem: Problem, rows: np.ndarray, tol: float) -> tuple[DoubleDouble, np.ndarray]:
    """The values of a policy, with a bound that holds for V* too and is within `tol` if it can be; and its rows."""
    values = high_precision_values(problem, problem.weights_of(rows))
    scale, flat = max(np.abs(values.high).max(), np.abs(problem.rewards).max()), np.full(problem.n_states, FLAT)
    raised = problem.with_rewards(problem.rewards + 2 * MARGIN * np.abs(problem.rewards))
    for _ in range(MAX_DEPTHS):
        flat_below = np.maximum(scale * flat, SMALLEST)
        best = _policy_iteration(raised, rows, flat_below)
        rows, values = best.rows, high_precision_values(problem, problem.weights_of(best.rows))
        gaps = _upper_bound(raised, best, flat_below) - values.high
        is_loose = gaps > max(tol, 10 * MARGIN * np.abs(values.high).max()) / 2
        if not is_loose.any():
            break
        flat[is_loose] **= 2
    return values._replace(bound=max(values.bound, float(gaps.max()) * SAFETY)), rows


def _upper_bound(problem: Problem, best: _NearOptimum, flat: np.ndarray) -> np.ndarray:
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
            best = _policy_iteration(problem, proper_policy(problem, rows), flat)
        except NeverEnds:
            return np.full(len(into), np.inf)
    v = _as_floats(problem, best.limb_values)[into]
    return v + 4 * EPS * np.abs(v) + MARGIN * flat.min()


def _merged(problem: Problem, groups: np.ndarray, kept: np.ndarray) -> tuple[Problem, np.ndarray, np.ndarray]:
    """Zero-reward loops that the merge creates are merged too. They may not stop, since no such loop really lasts."""
    nowhere = np.zeros(problem.n_states, bool)
    problem, origin = problem.merged(groups, kept, nowhere)
    loops, zero_reward_rows = end_components(problem, ~problem.rows_with(problem.rewards != 0))
    into = np.where(loops >= 0, loops, np.arange(problem.n_states))
    problem, again = problem.merged(into, ~zero_reward_rows, nowhere)
    return problem, np.where(again < 0, -1, origin[again]), into[groups]


def _policy_iteration(problem: Problem, rows: np.ndarray, flat: np.ndarray) -> _NearOptimum:
    """Policy iteration that never switches to a flat row: one with no reward, between states within `flat`."""
    owners, everything = problem.owners(), np.ones(problem.n_rows, bool)
    allowance = float(flat.min())
    for _ in range(MAX_ROUNDS):
        check_ends(problem, rows)
        weights = problem.weights_of(rows)
        factors = PolicySystem(problem, weights).factors
        limb_values, error = _evaluated(problem, weights, factors, allowance, SOLVED * allowance)
        advantage, size, largest = advantages(problem, limb_values, everything, allowance)
        is_flat = largest <= flat[owners]
        relative_advantage = np.divide(advantage, size, out=np.zeros(problem.n_rows), where=size > 0)
        is_ignored = is_flat | (relative_advantage < MIN_IMPROVEMENT) | (advantage <= 2 * error)
        improvements = np.where(is_ignored, 0.0, advantage)
        greedy = best_rows(problem, improvements)
        improves = (improvements[greedy] > 0) & (greedy != rows)
        if not improves.any() or _perturbation(problem, relative_advantage * ~is_flat) < MARGIN / 2:
            is_optimal = _perturbation(problem, relative_advantage) < MARGIN
            return _NearOptimum(rows, limb_values, advantage, is_flat, is_optimal)
        rows = np.where(improves, greedy, rows)
    raise TooSlow


def _perturbation(problem: Problem, relative_advantage: np.ndarray) -> float:
    """The fraction by which the model's sums must be allowed to move, so that no row has a positive advantage."""
    worst = np.maximum.reduceat(relative_advantage, problem.first_row[:-1]).clip(min=0)
    return 3 * float((worst + SOLVED).sum())


def _evaluated(
    problem: Problem, weights: np.ndarray, factors: Factors, allowance: float, target_error: float
) -> tuple[LimbValues, float]:
    """A policy's values by iterative refinement, and the error due to the residuals that are still above `SOLVED`."""
    limb_values = LimbValues.zeros(problem, 4 * _scale(problem, weights, factors))
    for corrections in range(MAX_CORRECTIONS + 1):
        advantage, size, _ = advantages(problem, limb_values, weights > 0, allowance)
        residual, size = (np.add.reduceat(weights * each, problem.first_row[:-1]) for each in (advantage, size))
        residual[np.abs(residual) <= SOLVED * size] = 0.0
        # A sum of positive terms is right to many digits, so twice its computed value is a bound.
        error = 2 * float(solve_values(factors, np.abs(residual) + UNDERFLOW).max())
        if error <= target_error or corrections == MAX_CORRECTIONS or np.abs(residual).max() < 1e3 * UNDERFLOW:
            break
        add_solution(limb_values, factors, residual)
    return limb_values, error


def _scale(problem: Problem, weights: np.ndarray, factors: Factors) -> float:
    """The policy's largest value if each reward were replaced by its absolute value."""
    paid = problem.per_outcome(weights) * problem.probabilities * np.abs(problem.rewards)
    scale = float(solve_values(factors, np.add.reduceat(paid, problem.offsets[problem.first_row[:-1]])).max())
    if not scale < 1e300:
        raise TooSlow
    return max(scale, SMALLEST)


def _as_floats(problem: Problem, limb_values: LimbValues) -> np.ndarray:
    return np.cumsum(limb_values.limbs[: problem.n_states, ::-1], axis=1)[:, -1].copy()
