"""Values with a thousand binary digits, of which only the differences are read.

Where a policy can wait for 1e40 steps, neighbouring states differ by 1e-40 of their value, and those differences decide
what is optimal. So a value is a row of limbs: floats that are multiples of ever smaller units, and that sum to it.
"""

from typing import NamedTuple

import numpy as np

from rl_agents.jit.compiling import compiled, inlined
from rl_agents.planning.problem import Problem
from rl_agents.planning.proving.elimination import Factors, gathered
from rl_agents.planning.proving.residuals import add, add_product

LIMB_BITS, LOWEST_BIT = 48, -1_000
ENOUGH = 2.0**115  # times a unit: the limbs from there on cannot change two floats


class Wide(NamedTuple):
    """The first rows of `limbs` are the states. Each reward that an ending pays has a further row, like a state."""

    limbs: np.ndarray
    units: np.ndarray
    targets: np.ndarray  # for each outcome, the row that it leads to

    @classmethod
    def zeros(cls, problem: Problem, largest: float) -> "Wide":
        """With room for values up to `largest`."""
        paid, kinds = np.unique(problem.rewards[problem.terminated], return_inverse=True)
        top = np.frexp(max(largest, np.abs(paid).max()))[1]
        units = np.ldexp(1.0, np.arange(LOWEST_BIT, top, LIMB_BITS)[::-1])
        targets = problem.next_states.astype(np.int64)
        targets[problem.terminated] = problem.n_states + kinds
        wide = cls(np.zeros((problem.n_states + len(paid), len(units))), units, targets)
        _set_endings(wide, paid)
        return wide


@compiled
def advantages(
    problem: Problem, wide: Wide, wanted: np.ndarray, allowance: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each wanted row: sum p (r + v' - v), to 30 digits of its size; that size; and the largest |v' - v|.

    The size is sum p (|r| + |v' - v|), with `allowance` added for an ending. The largest is infinite unless the row is
    free: it pays nothing, and cannot end.
    """
    advantage, size, largest = np.zeros(len(wanted)), np.zeros(len(wanted)), np.zeros(len(wanted))
    for state in range(len(problem.first_row) - 1):
        for row in range(problem.first_row[state], problem.first_row[state + 1]):
            total = total_low = 0.0
            for at in range(problem.offsets[row], problem.offsets[row + 1] * wanted[row]):
                chance = problem.probabilities[at]
                if chance:
                    reward = 0.0 if problem.terminated[at] else problem.rewards[at]
                    rise, rise_low = _difference(wide, wide.targets[at], state)
                    total, total_low = add_product(total, total_low + chance * rise_low, chance, rise)
                    total, total_low = add_product(total, total_low, chance, reward)
                    size[row] += chance * (abs(reward) + abs(rise) + allowance * problem.terminated[at])
                    largest[row] = max(largest[row], np.inf if reward or problem.terminated[at] else abs(rise))
            advantage[row] = total + total_low
    return advantage, size, largest


@compiled
def add_solution(wide: Wide, factors: Factors, rewards: np.ndarray) -> None:
    """Add x = rewards + P x. Each state is set relative to the one where it most likely goes next."""
    size = len(rewards)
    collected = gathered(factors, rewards)
    change = Wide(np.zeros((size + 1, len(wide.units))), wide.units, wide.targets)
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
        _add_to(wide, factors.order[index], change.limbs, index, 0.0)


@inlined
def _difference(wide: Wide, one: int, other: int) -> tuple[float, float]:
    high = low = 0.0
    for limb in range(len(wide.units) * (one != other)):
        high, low = add(high, low, wide.limbs[one, limb] - wide.limbs[other, limb])
        if abs(high) > ENOUGH * wide.units[limb]:
            break
    return high, low


@inlined
def _rough_difference(wide: Wide, one: int, other: int) -> float:
    total = 0.0
    for limb in range(len(wide.units)):
        total += wide.limbs[one, limb] - wide.limbs[other, limb]
        if abs(total) > 2.0**56 * wide.units[limb]:
            break
    return total


@inlined
def _add_to(wide: Wide, row: int, limbs: np.ndarray, source: int, number: float) -> None:
    """row += limbs[source] + number, with no rounding above the last unit."""
    for limb in range(len(wide.units)):
        part = np.rint(number / wide.units[limb]) * wide.units[limb]
        wide.limbs[row, limb] += limbs[source, limb] + part
        number -= part
    for limb in range(len(wide.units) - 1, 0, -1):
        carry = np.rint(wide.limbs[row, limb] / wide.units[limb - 1]) * wide.units[limb - 1]
        wide.limbs[row, limb] -= carry
        wide.limbs[row, limb - 1] += carry


@compiled
def _set_endings(wide: Wide, paid: np.ndarray) -> None:
    for kind in range(len(paid)):
        _add_to(wide, len(wide.limbs) - len(paid) + kind, wide.limbs, 0, paid[kind])
