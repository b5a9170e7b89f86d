"""Values with a thousand binary places, so that tiny differences between states survive.

Where a policy can wait for 1e40 steps, neighbouring states differ by 1e-40 of their value, and those differences decide
what is optimal. So a value is a row of limbs, as in multiple-precision arithmetic: floats that are whole multiples of
ever smaller units, and that sum to it. A limb uses 48 of a float's 53 bits, so limbs add and subtract without rounding.
"""

from typing import NamedTuple

import numpy as np

from rl_agents.jit.decorators import compiled, inlined
from rl_agents.planning.problem import Problem
from rl_agents.planning.proving.elimination import Factors, forward_substitute
from rl_agents.planning.proving.residuals import add, add_product

LIMB_BITS, LOWEST_BIT = 48, -1_000
ENOUGH = 2.0**115  # once a difference is this many units, the later limbs cannot change its double-double


class LimbValues(NamedTuple):
    """The first rows of `limbs` are the states. Each distinct terminal reward has a further row, like a state."""

    limbs: np.ndarray
    units: np.ndarray
    targets: np.ndarray  # for each outcome, the row that it leads to

    @classmethod
    def zeros(cls, problem: Problem, largest: float) -> "LimbValues":
        """All values 0, with enough limbs for values up to `largest`."""
        final_rewards, kinds = np.unique(problem.rewards[problem.terminated], return_inverse=True)
        top = np.frexp(max(largest, np.abs(final_rewards).max()))[1]
        units = np.ldexp(1.0, np.arange(LOWEST_BIT, top, LIMB_BITS)[::-1])
        targets = problem.next_states.astype(np.int64)
        targets[problem.terminated] = problem.n_states + kinds
        values = cls(np.zeros((problem.n_states + len(final_rewards), len(units))), units, targets)
        _set_endings(values, final_rewards)
        return values


@compiled
def advantages(
    problem: Problem, values: LimbValues, wanted: np.ndarray, allowance: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each wanted row: sum p (r + v' - v), to 30 digits of its size; that size; and the largest |v' - v|.

    The size is sum p (|r| + |v' - v|), with `allowance` added for a termination. The largest is infinite if the row has
    a reward or can terminate.
    """
    advantage, size, largest = np.zeros(len(wanted)), np.zeros(len(wanted)), np.zeros(len(wanted))
    for state in range(len(problem.first_row) - 1):
        for row in range(problem.first_row[state], problem.first_row[state + 1]):
            total = total_low = 0.0
            for at in range(problem.offsets[row], problem.offsets[row + 1] * wanted[row]):
                probability = problem.probabilities[at]
                if probability:
                    reward = 0.0 if problem.terminated[at] else problem.rewards[at]
                    rise, rise_low = _difference(values, values.targets[at], state)
                    total, total_low = add_product(total, total_low + probability * rise_low, probability, rise)
                    total, total_low = add_product(total, total_low, probability, reward)
                    size[row] += probability * (abs(reward) + abs(rise) + allowance * problem.terminated[at])
                    largest[row] = max(largest[row], np.inf if reward or problem.terminated[at] else abs(rise))
            advantage[row] = total + total_low
    return advantage, size, largest


@compiled
def add_solution(values: LimbValues, factors: Factors, rewards: np.ndarray) -> None:
    """Add x = rewards + P x. Each state is set relative to the one where it most likely goes next."""
    size = len(rewards)
    collected = forward_substitute(factors, rewards)
    change = LimbValues(np.zeros((size + 1, len(values.units))), values.units, values.targets)
    for index in range(size - 1, -1, -1):
        first, last = factors.upper_offsets[index], factors.upper_offsets[index + 1]
        likeliest = first
        for at in range(first, last):
            likeliest = at if factors.upper[at] > factors.upper[likeliest] else likeliest
        anchor, offset = factors.upper_columns[likeliest], collected[index]
        for at in range(first, last):
            if at != likeliest:
                offset += factors.upper[at] * _rough_difference(change, factors.upper_columns[at], anchor)
        _add_to(change, index, change.limbs, anchor, offset)
        _add_to(values, factors.order[index], change.limbs, index, 0.0)


@inlined
def _difference(values: LimbValues, one: int, other: int) -> tuple[float, float]:
    """values[one] - values[other], as a double-double."""
    high = low = 0.0
    for limb in range(len(values.units) * (one != other)):
        high, low = add(high, low, values.limbs[one, limb] - values.limbs[other, limb])
        if abs(high) > ENOUGH * values.units[limb]:
            break
    return high, low


@inlined
def _rough_difference(values: LimbValues, one: int, other: int) -> float:
    total = 0.0
    for limb in range(len(values.units)):
        total += values.limbs[one, limb] - values.limbs[other, limb]
        if abs(total) > 2.0**56 * values.units[limb]:
            break
    return total


@inlined
def _add_to(values: LimbValues, row: int, limbs: np.ndarray, source: int, number: float) -> None:
    """row += limbs[source] + number, with no rounding above the last unit."""
    for limb in range(len(values.units)):
        part = np.rint(number / values.units[limb]) * values.units[limb]
        values.limbs[row, limb] += limbs[source, limb] + part
        number -= part
    for limb in range(len(values.units) - 1, 0, -1):
        carry = np.rint(values.limbs[row, limb] / values.units[limb - 1]) * values.units[limb - 1]
        values.limbs[row, limb] -= carry
        values.limbs[row, limb - 1] += carry


@compiled
def _set_endings(values: LimbValues, final_rewards: np.ndarray) -> None:
    for kind in range(len(final_rewards)):
        _add_to(values, len(values.limbs) - len(final_rewards) + kind, values.limbs, 0, final_rewards[kind])
