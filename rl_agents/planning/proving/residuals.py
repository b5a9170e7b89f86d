"""Bellman residuals to about 30 digits, each with a bound on its own rounding.

An error bound is a residual times a horizon. With a horizon of 1e9, float64's rounding of the residual alone would
swamp it. So values are double-doubles: the unevaluated sum of two floats. The rounding error of a sum is recovered
exactly by TwoSum, and that of a product by a fused multiply-add (Ogita, Rump and Oishi's compensated dot product).
"""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic, overload

from rl_agents.jit.decorators import cached, compiled, inlined
from rl_agents.planning.problem import Problem

EPS = float(np.finfo(float).eps)
UNDERFLOW = 1e-300  # added to bounds, since a relative error says nothing about subnormal numbers
SAFETY = 1 + 1e-9  # covers the rounding in computing a bound itself


class DoubleDouble(NamedTuple):
    """The values `high + low`, which are within `bound` of those that they stand for."""

    high: np.ndarray
    low: np.ndarray
    bound: float

    @classmethod
    def of(cls, values: np.ndarray) -> "DoubleDouble":
        return cls(np.array(values, dtype=float), np.zeros(len(values)), np.inf)

    def plus(self, correction: np.ndarray) -> "DoubleDouble":
        extra = self.low + correction
        high = self.high + extra
        moved = high - self.high
        return DoubleDouble(high, (self.high - (high - moved)) + (extra - moved), np.inf)

    def rounded_bound(self) -> float:
        """The bound for `high` alone."""
        return float((self.bound + np.abs(self.low).max()) * SAFETY)


class Backup(NamedTuple):
    """One Bellman backup, per row."""

    q: np.ndarray
    advantage: np.ndarray  # q minus the value of the row's state
    roundoff: np.ndarray  # the most by which rounding can have changed the advantage
    size: np.ndarray  # sum p (|r| + |v'|), the scale against which the model's own rounding is measured


def backup(problem: Problem, values: DoubleDouble, plain_floats: bool = False) -> Backup:
    """`plain_floats` does without double-doubles, which is three times as fast. `roundoff` is valid either way."""
    return Backup(*backup_arrays(problem, values.high, values.low, plain_floats))


def policy_residual(problem: Problem, weights: np.ndarray, values: DoubleDouble) -> tuple[np.ndarray, float]:
    """T_policy v - v for a policy with a weight per row, and a true upper bound on its size."""
    residual = np.empty(problem.n_states)
    return residual, _policy_residual(problem, weights, values.high, values.low, residual) * SAFETY


def _fused_multiply_add(a: float, b: float, c: float) -> float:
    """a b + c, rounded once."""
    return float(Fraction(a) * Fraction(b) + Fraction(c)) if np.isfinite(c) else np.nan


@overload(_fused_multiply_add)
def _compiled_multiply_add(a: Any, b: Any, c: Any) -> Any:
    def instruction(a: Any, b: Any, c: Any) -> Any:
        return _fma(a, b, c)

    return instruction


@intrinsic
def _fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, signature, arguments: builder.fma(*arguments)


@cached
def add(high: float, low: float, term: float) -> tuple[float, float]:
    """high + low + term, as a double-double (TwoSum)."""
    total = high + term
    moved = total - high
    return total, low + ((high - (total - moved)) + (term - moved))


@cached
def add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """high + low + a b, as two floats."""
    product = a * b
    return add(high, low + _fused_multiply_add(a, b, -product), product)


@inlined
def _row_backup(problem: Problem, row: int, state: int, high: np.ndarray, low: np.ndarray) -> tuple[float, ...]:
    """(q, advantage as two floats, roundoff, size). The row's probabilities are scaled to sum to exactly 1."""
    q = q_low = next_value = next_low = mass = mass_low = size = 0.0
    for at in range(problem.offsets[row], problem.offsets[row + 1]):
        probability, reward, next_state = problem.probabilities[at], problem.rewards[at], problem.next_states[at]
        mass, mass_low = add(mass, mass_low, probability)
        q, q_low = add_product(q, q_low, probability, reward)
        size += probability * abs(reward)
        if not problem.terminated[at]:
            next_value, next_low = add_product(
                next_value, next_low + probability * low[next_state], probability, high[next_state]
            )
            size += probability * abs(high[next_state])
    q, q_low = add_product(q, q_low + problem.gamma * next_low, problem.gamma, next_value)
    q_low -= (q + q_low) * ((mass - 1.0) + mass_low)  # q / mass, to first order
    advantage, advantage_low = add(q, q_low - low[state], -high[state])
    terms = problem.offsets[row + 1] - problem.offsets[row] + 3.0
    roundoff = 4 * terms * terms * EPS * EPS * (size + abs(high[state])) + UNDERFLOW
    return q + q_low, advantage, advantage_low, roundoff, size


@inlined
def _plain_row_backup(problem: Problem, row: int, high: np.ndarray) -> tuple[float, float, float]:
    """(q, a bound on its rounding relative to its size, that size)"""
    q = mass = size = 0.0
    for at in range(np.uint64(problem.offsets[row]), np.uint64(problem.offsets[row + 1])):
        probability, reward = problem.probabilities[at], problem.rewards[at]
        next_value = 0.0 if problem.terminated[at] else high[np.uint32(problem.next_states[at])]
        q += probability * (reward + problem.gamma * next_value)
        size += probability * (abs(reward) + abs(next_value))
        mass += probability
    return q, (problem.offsets[row + 1] - problem.offsets[row] + 3.0) * EPS + 2 * abs(mass - 1), size


@compiled
def backup_arrays(problem: Problem, high: np.ndarray, low: np.ndarray, plain_floats: bool) -> tuple[np.ndarray, ...]:
    """The fields of `Backup`."""
    n_rows = len(problem.offsets) - 1
    q, advantage, roundoff, size = np.empty(n_rows), np.empty(n_rows), np.empty(n_rows), np.empty(n_rows)
    for state in range(len(high)):
        for row in range(np.uint64(problem.first_row[state]), np.uint64(problem.first_row[state + 1])):
            if plain_floats:
                q[row], relative_error, size[row] = _plain_row_backup(problem, row, high)
                gap = q[row] - high[state]
                gap_roundoff = (relative_error + EPS) * size[row] + abs(low[state]) + UNDERFLOW
            else:
                q[row], gap, gap_low, gap_roundoff, size[row] = _row_backup(problem, row, state, high, low)
                gap += gap_low
            advantage[row], roundoff[row] = gap, gap_roundoff + 4 * EPS * abs(gap)
    return q, advantage, roundoff, size


@compiled
def _policy_residual(
    problem: Problem, weights: np.ndarray, high: np.ndarray, low: np.ndarray, residual: np.ndarray
) -> float:
    largest = 0.0
    for state in range(len(high)):
        total = total_low = roundoff = count = 0.0
        for row in range(problem.first_row[state], problem.first_row[state + 1]):
            if weights[row] > 0:
                _, gap, gap_low, gap_roundoff, _ = _row_backup(problem, row, state, high, low)
                total, total_low = add_product(total, total_low + weights[row] * gap_low, weights[row], gap)
                roundoff += weights[row] * gap_roundoff
                count += 1
        residual[state] = total + total_low
        if not np.isfinite(residual[state]):
            return np.inf
        largest = max(largest, abs(residual[state]) + roundoff * count * count)
    return largest
