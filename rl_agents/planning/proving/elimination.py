"""Gaussian elimination for a Markov chain, with no subtraction (Grassmann, Taksar and Heyman, 1985).

To eliminate a state, the probability that flows into it is passed on to where it goes next. Doing so for each state in
turn gives sparse LU factors of I - gamma P; the discount counts as a probability 1 - gamma of ending. A pivot is
usually 1 minus the probability of coming back, which is 0 in float64 if the chain takes 1e16 steps to end. Here it is
the sum of the probabilities of going elsewhere, so it keeps its digits however small it is.
"""

import heapq
from typing import NamedTuple

import numpy as np

from rl_agents.jit.decorators import cached, compiled
from rl_agents.planning.problem import Problem


class Chain(NamedTuple):
    """Each state's discounted probabilities of moving to other states, as CSR. Column S stands for the end."""

    offsets: np.ndarray
    columns: np.ndarray
    probabilities: np.ndarray


class Factors(NamedTuple):
    """The LU factors as CSR, with the states renumbered in the order of elimination.

    `lower` has a state's flow through each earlier one, and `upper` where among the later ones it goes next.
    """

    order: np.ndarray
    pivots: np.ndarray
    lower_offsets: np.ndarray
    lower_columns: np.ndarray
    lower: np.ndarray
    upper_offsets: np.ndarray
    upper_columns: np.ndarray
    upper: np.ndarray


@compiled
def chain_of(problem: Problem, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """The fields of a policy's `Chain`, and its bandwidth: how far apart in number two linked states can be."""
    n_states = capacity = len(problem.first_row) - 1
    for row in range(len(weights)):
        capacity += (problem.offsets[row + 1] - problem.offsets[row]) * (weights[row] != 0)
    offsets = np.zeros(n_states + 1, np.uint32)
    columns, probabilities = np.empty(capacity, np.uint32), np.empty(capacity)
    count = band = 0
    for state in range(n_states):
        ending = 1 - problem.gamma
        for row in range(problem.first_row[state], problem.first_row[state + 1]):
            for at in range(problem.offsets[row], problem.offsets[row + 1] if weights[row] else 0):
                probability = problem.gamma * weights[row] * problem.probabilities[at]
                next_state = problem.next_states[at]
                if problem.terminated[at]:
                    ending += probability
                elif probability > 0 and next_state != state:
                    columns[count], probabilities[count] = next_state, probability
                    count, band = count + 1, max(band, abs(next_state - state))
        columns[count], probabilities[count] = n_states, ending
        offsets[state + 1] = count = count + 1
    return offsets, columns[:count], probabilities[:count], band


@compiled
def factorise(chain: Chain, order: np.ndarray) -> tuple[np.ndarray, ...]:
    """The fields of `Factors`. A pivot of 0 means that the chain never ends, as far as float64 can tell."""
    size = len(order)
    position = np.empty(size + 1, np.uint32)
    for index in range(size):
        position[order[index]] = index
    position[size] = size
    pivots, flow, later = np.empty(size), np.zeros(size + 1), np.empty(size + 2, np.uint32)
    lower_offsets, upper_offsets = np.zeros(size + 1, np.uint32), np.zeros(size + 1, np.uint32)
    lower_columns, lower = np.empty(size, np.uint32), np.empty(size)
    upper_columns, upper = np.empty(size, np.uint32), np.empty(size)
    done = 0
    while done < size:
        capacity = 2 * max(lower_offsets[done], upper_offsets[done]) + 2 * size + len(chain.columns)
        lower_columns, lower = _grown(lower_columns, lower, lower_offsets[done], capacity)
        upper_columns, upper = _grown(upper_columns, upper, upper_offsets[done], capacity)
        factors = Factors(order, pivots, lower_offsets, lower_columns, lower, upper_offsets, upper_columns, upper)
        done = _eliminate(chain, position, factors, done, flow, later)
    return order, pivots, lower_offsets, lower_columns, lower, upper_offsets, upper_columns, upper


@cached
def forward_substitute(factors: Factors, rewards: np.ndarray) -> np.ndarray:
    """In the order of elimination, what each state collects until it reaches a later one."""
    collected = np.zeros(len(rewards) + 1)
    for index in range(len(rewards)):
        total = rewards[factors.order[index]]
        for at in range(factors.lower_offsets[index], factors.lower_offsets[index + 1]):
            total += factors.lower[at] * collected[factors.lower_columns[at]]
        collected[index] = total / factors.pivots[index]
    return collected


@compiled
def solve_values(factors: Factors, rewards: np.ndarray) -> np.ndarray:
    """v = rewards + gamma P v"""
    ordered, values = forward_substitute(factors, rewards), np.empty(len(rewards))
    for index in range(len(rewards) - 1, -1, -1):
        total = ordered[index]
        for at in range(factors.upper_offsets[index], factors.upper_offsets[index + 1]):
            total += factors.upper[at] * ordered[factors.upper_columns[at]]
        ordered[index] = values[factors.order[index]] = total
    return values


@compiled
def solve_occupancy(factors: Factors, start: np.ndarray) -> np.ndarray:
    """d = start + gamma P^T d"""
    size = len(start)
    ordered, visits = np.zeros(size + 1), np.empty(size)
    for index in range(size):
        ordered[index] += start[factors.order[index]]
        for at in range(factors.upper_offsets[index], factors.upper_offsets[index + 1]):
            ordered[factors.upper_columns[at]] += factors.upper[at] * ordered[index]
    for index in range(size - 1, -1, -1):
        visits[factors.order[index]] = own = ordered[index] / factors.pivots[index]
        for at in range(factors.lower_offsets[index], factors.lower_offsets[index + 1]):
            ordered[factors.lower_columns[at]] += factors.lower[at] * own
    return visits


@cached
def _eliminate(
    chain: Chain, position: np.ndarray, factors: Factors, first: int, flow: np.ndarray, later: np.ndarray
) -> int:
    """Eliminate the states from `first` on, until the arrays of `factors` are full. Returns how many are done."""
    _, pivots, lower_offsets, lower_columns, lower, upper_offsets, upper_columns, upper = factors
    size, waiting = len(pivots), [position[0]][:0]  # an empty heap whose type numba can infer
    for index in range(first, size):
        n_lower, n_upper = np.int64(lower_offsets[index]), np.int64(upper_offsets[index])
        if max(n_lower, n_upper) + size + len(chain.columns) > len(lower):
            return index
        state, n_later = factors.order[index], 0
        begin = end = upper_offsets[index]
        for at in range(chain.offsets[state], chain.offsets[state + 1]):  # its own moves are the first flow
            upper_columns[end], upper[end] = position[chain.columns[at]], chain.probabilities[at]
            end = np.uint32(end + 1)
        passing = 1.0
        while True:
            for at in range(begin, end):
                column, added = upper_columns[at], passing * upper[at]
                if flow[column] == 0 and added > 0:
                    if column < index:
                        heapq.heappush(waiting, column)
                    elif column > index:
                        later[n_later] = column
                        n_later += 1
                flow[column] += added
            if not waiting:
                break
            earlier = heapq.heappop(waiting)
            begin, end, passing = upper_offsets[earlier], upper_offsets[earlier + 1], flow[earlier]
            lower_columns[n_lower], lower[n_lower], flow[earlier] = earlier, passing, 0.0
            n_lower += 1
        flow[index], pivot = 0.0, 0.0  # the pivot sums only the flow that does not come back
        for slot in range(n_later):
            pivot += flow[later[slot]]
        for slot in range(n_later):
            upper_columns[n_upper + slot] = later[slot]
            upper[n_upper + slot] = flow[later[slot]] / pivot
            flow[later[slot]] = 0.0
        pivots[index], lower_offsets[index + 1], upper_offsets[index + 1] = pivot, n_lower, n_upper + n_later
    return size


@cached
def _grown(columns: np.ndarray, entries: np.ndarray, used: int, capacity: int) -> tuple[np.ndarray, np.ndarray]:
    more_columns, more_entries = np.empty(capacity, np.uint32), np.empty(capacity)
    for at in range(used):
        more_columns[at], more_entries[at] = columns[at], entries[at]
    return more_columns, more_entries
