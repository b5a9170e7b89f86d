"""From any values v to a greedy policy, its ties, and an error bound for both.

This is the Bellman residual bound. Suppose that under v no action has an advantage above e, and no chosen action has
one below -e. Summing the advantages along an episode gives v - e H <= V_policy <= V* <= v + e H, where H bounds the
expected discounted number of steps; with a discount, H = 1 / (1 - gamma). The rounding of the advantages is counted in
e, and nothing is assumed about where v came from.
"""

from typing import Any, NamedTuple

import numpy as np

from rl_agents.jit.decorators import compiled, inlined
from rl_agents.planning.problem import Problem
from rl_agents.planning.proving.graphs import break_ties_towards
from rl_agents.planning.proving.residuals import EPS, SAFETY, Backup, DoubleDouble, backup, backup_arrays
from rl_envs.model import MDP

MODEL_ROUNDING = 16 * EPS  # 1/3 and (1 - 1/3) / 2 differ in float64; actions that differ by so little are tied


class GreedyResult(NamedTuple):
    """The parts of a `Solution` that follow from its values."""

    q: np.ndarray
    policy: np.ndarray
    optimal_actions: np.ndarray
    error_bound: float


def discounted_error(problem: Problem, v: np.ndarray) -> float:
    """|V* - v| <= |T* v - v| / (1 - gamma)"""
    step = backup(problem, DoubleDouble.of(v))
    return _residual(step, best_available(problem, np.ones(problem.n_rows, bool), step)) / (1 - problem.gamma) * SAFETY


def proved_greedy(
    mdp: MDP, problem: Problem, values: DoubleDouble, horizon: float, tol: float, allow_plain_floats: bool = False
) -> GreedyResult:
    """`horizon` is H, for the greedy policy and for an optimal one. Plain floats are used only where `tol` permits."""
    available, shape = mdp.action_mask.ravel(), mdp.action_mask.shape
    plain_floats_below = tol / horizon / (200 * EPS) if allow_plain_floats else -1.0
    q, policy, tied, bound, plain_floats, is_flat = _greedy_with_bound(
        problem, available, *values[:2], horizon, plain_floats_below
    )
    if is_flat:
        # Far from any reward all actions look alike. Head for the best states in which they do not.
        step, rows = backup(problem, values, plain_floats), problem.first_row[:-1] + policy
        close, has_worse_row = _ties(problem, available, step, rows, 0.0, max(tol - bound, 0.0) / horizon / 2)
        order = np.argsort(-step.q[rows])
        targets = np.concatenate((order[has_worse_row[order]], order[~has_worse_row[order]]))
        break_ties_towards(problem, close, targets, rows)
        policy, bound = rows % mdp.n_actions, _bound(step, rows, values.low, horizon)
        tied = _ties(problem, available, step, best_available(problem, available, step), 2 * bound, np.inf)[0]
    return GreedyResult(q.reshape(shape), policy, tied.reshape(shape), bound)


def optimal_actions(mdp: MDP, step: Backup, bound: float) -> np.ndarray:
    """The actions that come within twice the error `bound`, or the model's own rounding, of the best."""
    problem, available = Problem.of(mdp, 1.0), mdp.action_mask.ravel()
    tied, _ = _ties(problem, available, step, best_available(problem, available, step), 2 * bound, np.inf)
    return tied.reshape(mdp.action_mask.shape)


def masked(mdp: MDP, per_row: np.ndarray) -> np.ndarray:
    """A number for each row as an (S, A) table, with -inf for unavailable actions."""
    per_action = per_row.reshape(mdp.action_mask.shape)
    return np.where(mdp.action_mask, per_action, -np.inf) if mdp.has_masks else per_action


def with_infinite(mdp: MDP, step: Backup, infinite: np.ndarray) -> Backup:
    """Carry the values that are not finite, which the backup took as 0, into the rows that can reach them."""
    if not infinite.any():
        return step
    reached, is_finite = mdp.continuation_matrix @ infinite, np.repeat(infinite == 0, mdp.n_actions)
    # A state with a finite value has no use for a row whose sum is undefined.
    advantage = np.where(is_finite, np.where(reached == 0, step.advantage, -np.inf), reached)
    return step._replace(q=step.q + reached, advantage=advantage)


@compiled
def best_available(problem: Problem, available: np.ndarray, step: Backup) -> np.ndarray:
    """Each state's first available row with the highest advantage."""
    rows = np.empty(len(problem.first_row) - 1, np.int64)
    for state in range(len(rows)):
        best = -1
        for row in range(problem.first_row[state], problem.first_row[state + 1]):
            if available[row] and (best < 0 or step.advantage[row] > step.advantage[best]):
                best = row
        rows[state] = best
    return rows


@compiled
def _greedy_with_bound(
    problem: Problem,
    available: np.ndarray,
    high: np.ndarray,
    low: np.ndarray,
    horizon: float,
    plain_floats_below: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, bool, bool]:
    """The fields of `GreedyResult`, by row; whether plain floats were used; and whether the values are flat.

    They are flat if, in some state, actions tie and the best one leads to no state of a visibly higher value.
    """
    plain_floats = True
    for value in high:
        plain_floats &= abs(value) <= plain_floats_below
    step = Backup(*backup_arrays(problem, high, low, plain_floats))
    rows = best_available(problem, available, step)
    bound = _bound(step, rows, low, horizon)
    tied, _ = _ties(problem, available, step, rows, 2 * bound, np.inf)
    is_flat = False
    for state in range(len(rows)):
        best = rows[state]
        rows[state] -= problem.first_row[state]
        for row in range(problem.first_row[state], problem.first_row[state + 1]):
            if not available[row]:
                step.q[row] = -np.inf
            elif tied[row] and row != best and not is_flat and _is_as_good(step, row, best, 0.0, np.inf):
                rise, level = _largest_rise(problem, best, state, high), MODEL_ROUNDING * step.size[best]
                is_flat = rise <= level and -np.inf < _largest_rise(problem, row, state, high) < np.inf
    return step.q, rows, tied, bound, plain_floats, is_flat


@compiled
def _bound(step: Backup, rows: np.ndarray, low: np.ndarray, horizon: float) -> float:
    """The residual times the horizon, plus what is lost by dropping the `low` part of the values."""
    rounding = 0.0
    for each in low:
        rounding = max(rounding, abs(each))
    return (_residual(step, rows) * horizon + rounding) * SAFETY


@compiled
def _residual(step: Backup, rows: np.ndarray) -> float:
    """The largest advantage of any row, or disadvantage of one of `rows`, with its rounding."""
    largest = 0.0
    for row in range(len(step.q)):
        if not np.isfinite(step.advantage[row]):
            return np.inf
        largest = max(largest, step.advantage[row] + step.roundoff[row])
    for row in rows:
        largest = max(largest, step.roundoff[row] - step.advantage[row])
    return largest


@compiled
def _ties(
    problem: Problem, available: np.ndarray, step: Backup, rows: np.ndarray, margin: float, max_rounding: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows tied with each state's best one, and for each state whether any available row is worse."""
    tied, has_worse_row = np.zeros(len(available), np.bool_), np.zeros(len(rows), np.bool_)
    for state in range(len(rows)):
        for row in range(np.uint64(problem.first_row[state]), np.uint64(problem.first_row[state + 1])):
            if available[row]:
                tied[row] = _is_as_good(step, row, np.uint64(rows[state]), margin, max_rounding)
                has_worse_row[state] |= not tied[row]
    return tied, has_worse_row


@inlined
def _is_as_good(step: Backup, row: Any, best: Any, margin: float, max_rounding: float) -> bool:
    """Within `margin` plus the model's rounding, where the rounding counts for at most `max_rounding`."""
    allowance = margin + min(MODEL_ROUNDING * max(step.size[row], step.size[best]), max_rounding)
    return not step.advantage[row] < step.advantage[best] - allowance


@inlined
def _largest_rise(problem: Problem, row: int, state: int, values: np.ndarray) -> float:
    """The most that the row can raise the state's value: inf if it can terminate, and -inf if it only stays."""
    most = -np.inf
    for at in range(problem.offsets[row], problem.offsets[row + 1]):
        if problem.probabilities[at] > 0 and (problem.terminated[at] or problem.next_states[at] != state):
            most = max(most, np.inf if problem.terminated[at] else values[problem.next_states[at]] - values[state])
    return most
