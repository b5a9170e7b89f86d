"""A model packed for quick sweeps.

A Gauss-Seidel sweep carries a value along a whole path if it visits the states from the goal backwards. So
`pack_from_goals` renumbers them in the order of a backward breadth-first search, solves each self-loop in closed form,
and groups the states in blocks that are skipped while their inputs stand still. Indices are unsigned, which spares
numba a test for negative ones at each read.
"""

from typing import Any, NamedTuple

import numpy as np

from rl_agents.jit.decorators import cached, compiled, inlined
from rl_agents.planning.problem import Problem

BLOCK = 128  # states that are swept, or skipped, together
LEAST_WIDTH = 3  # of a policy's row, since its backup unrolls this many terms
PROBES, SAMPLES = 5, 101
LONG_EPISODE = 1_000  # steps; at gamma 1, the length that is assumed for an episode that finds no goal


class PackedModel(NamedTuple):
    """Rows as `value = reward + sum(weight * values[column])`, with the discount and endings folded in."""

    first_row: np.ndarray
    offsets: np.ndarray
    rewards: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


class PackedPolicy(NamedTuple):
    """A copy of each state's greedy row, so that evaluation sweeps read memory in order."""

    rows: np.ndarray
    offsets: np.ndarray
    rewards: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


class Blocks(NamedTuple):
    """For each block, the blocks that read its values, in CSR style, and a bound on its residual."""

    offsets: np.ndarray
    readers: np.ndarray
    stale: np.ndarray


@compiled
def neighbourhood(problem: Problem, depth: int, enough: int) -> int:
    """How many states lie within `depth` steps of a typical state, counting up to `enough`."""
    n_states, n_full, sizes = len(problem.first_row) - 1, 0, np.zeros(PROBES)
    found, seen_by = np.empty(enough, np.int64), np.full(n_states, -1, np.int8)
    for probe in range(PROBES):
        found[0], head, count, steps, end = (2 * probe + 1) * n_states // (2 * PROBES), 0, 1, 0, 1
        while head < count < enough and steps < depth:
            state, head = found[head], head + 1
            for at in range(problem.offsets[problem.first_row[state]], problem.offsets[problem.first_row[state + 1]]):
                if count < enough and not problem.terminated[at] and seen_by[problem.next_states[at]] != probe:
                    seen_by[problem.next_states[at]] = probe
                    found[count], count = problem.next_states[at], count + 1
            if head == end:
                steps, end = steps + 1, count
        sizes[probe], n_full = count, n_full + (count == enough)
        if n_full > PROBES // 2:
            return enough
    return int(_median(sizes))


@compiled
def pack_in_order(problem: Problem) -> tuple[Any, Any]:
    """The fields of `PackedModel` and of `PackedPolicy`, with the states in their own order."""
    model = _pack(problem, np.arange(len(problem.first_row) - 1).astype(np.uint32), False)
    return model, _policy_buffer(PackedModel(*model))


@compiled
def pack_from_goals(problem: Problem) -> tuple[np.ndarray, float, Any, Any, Any]:
    """The new order of the states, a value to start from, and the fields of `PackedModel`, `PackedPolicy`, `Blocks`."""
    typical = _typical_reward(problem)
    # The value of never finding a goal.
    initial_value = typical / (1 - problem.gamma) if problem.gamma < 1 else typical * LONG_EPISODE
    order = _backward_order(problem, initial_value, 1e-9 * abs(typical))
    model = _pack(problem, order, True)
    return order, initial_value, model, _policy_buffer(PackedModel(*model)), _blocks(PackedModel(*model))


@inlined
def _typical_reward(problem: Problem) -> float:
    """The median of the best reward, over some of the states in which one acts."""
    n_states, best, count = len(problem.first_row) - 1, np.zeros(2 * SAMPLES), 0
    for state in range(0, n_states, max(n_states // SAMPLES, 1)):
        if not _is_final(problem, state):
            best[count] = -np.inf
            for row in range(problem.first_row[state], problem.first_row[state + 1]):
                best[count] = max(best[count], _flat_backup(problem, row, 0.0))
            count += 1
    return _median(best[: max(count, 1)])


@cached
def _median(numbers: np.ndarray) -> float:
    """Quadratic, for a few numbers: numba takes seconds to compile `np.median`."""
    for number in numbers:
        below = above = 0
        for other in numbers:
            below, above = below + (other < number), above + (other > number)
        if 2 * max(below, above) <= len(numbers):
            break
    return number


@cached
def _backward_order(problem: Problem, initial_value: float, margin: float) -> np.ndarray:
    """States by distance to the goals, which are those that one backup lifts above the value `initial_value`."""
    n_states = len(problem.first_row) - 1
    offsets, sources = _predecessors(problem)
    order, queued = np.empty(n_states, np.uint32), np.zeros(n_states, np.bool_)
    head = length = 0
    for state in range(n_states):
        for row in range(np.uint64(problem.first_row[state]), np.uint64(problem.first_row[state + 1])):
            if (
                not queued[state]
                and not _is_final(problem, state)
                and _flat_backup(problem, row, initial_value) > initial_value + margin
            ):
                order[length], queued[state] = state, True
                length += 1
    while head < length:
        for at in range(offsets[order[head]], offsets[order[head] + 1]):
            if not queued[sources[at]]:
                order[length], queued[sources[at]] = sources[at], True
                length += 1
        head += 1
    for state in range(n_states):
        if not queued[state]:
            order[length], length = state, length + 1
    return order


@cached
def _pack(problem: Problem, order: np.ndarray, solve_self_loops: bool) -> tuple[np.ndarray, ...]:
    """The fields of `PackedModel`, with state `order[i]` renumbered as i.

    It reads the model in its own order, which is three times as fast. For that, outcomes that lead nowhere keep their
    place, with weight 0.
    """
    position, starts = np.empty(len(order), np.uint32), np.empty(len(order), np.uint32)
    first_row, count = np.zeros(len(order) + 1, np.uint32), 0
    for index, state in enumerate(order):
        first, last = problem.first_row[state], problem.first_row[state + 1]
        position[state], starts[state], first_row[index + 1] = index, count, first_row[index] + last - first
        count += problem.offsets[last] - problem.offsets[first]
    offsets, rewards = np.zeros(len(problem.offsets), np.uint32), np.empty(len(problem.offsets) - 1)
    columns, weights = np.empty(count, np.uint32), np.empty(count)
    for state in range(len(order)):
        new_row, slot = np.uint64(first_row[position[state]]), np.uint64(starts[state])
        for row in range(np.uint64(problem.first_row[state]), np.uint64(problem.first_row[state + 1])):
            reward, leaving, begin = 0.0, 0.0, slot
            for at in range(np.uint64(problem.offsets[row]), np.uint64(problem.offsets[row + 1])):
                probability, next_state = problem.probabilities[at], np.uint32(problem.next_states[at])
                stays = solve_self_loops and next_state == state and not problem.terminated[at]
                reward, leaving = reward + probability * problem.rewards[at], leaving + (0.0 if stays else probability)
                columns[slot] = (
                    position[state if problem.terminated[at] else next_state] if solve_self_loops else next_state
                )
                weights[slot] = 0.0 if stays or problem.terminated[at] else problem.gamma * probability
                slot += np.uint64(1)
            if solve_self_loops and leaving < 1:  # v = r + gamma p v + rest, solved for v
                scale = 1 / max(1 - problem.gamma + problem.gamma * leaving, 1e-100)
                reward *= scale
                for at in range(begin, slot):
                    weights[at] *= scale
            rewards[new_row], new_row = reward, new_row + np.uint64(1)
            offsets[new_row] = slot
    return first_row, offsets, rewards, columns, weights


@cached
def _blocks(model: PackedModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_states = len(model.first_row) - 1
    n_blocks = (n_states + BLOCK - 1) // BLOCK
    last_reader, offsets, pairs = np.full(n_blocks, -1), np.zeros(n_blocks + 2, np.int64), [(0, 0)][:0]
    for block in range(n_blocks):
        rows = model.first_row[block * BLOCK], model.first_row[min(block * BLOCK + BLOCK, n_states)]
        for at in range(model.offsets[rows[0]], model.offsets[rows[1]]):
            read = int(np.int64(model.columns[at]) // BLOCK)
            if last_reader[read] != block:
                last_reader[read] = block
                offsets[read + 2] += 1
                pairs.append((read, block))
    for block in range(n_blocks):
        offsets[block + 2] += offsets[block + 1]
    readers = np.empty(len(pairs), np.int64)
    for read, block in pairs:
        readers[offsets[read + 1]] = block
        offsets[read + 1] += 1
    return offsets[:-1], readers, np.full(n_blocks, np.inf)


@inlined
def _flat_backup(problem: Problem, row: int, value: float) -> float:
    """The row's q if every state were worth `value`."""
    total = 0.0
    for at in range(problem.offsets[row], problem.offsets[row + 1]):
        total += problem.probabilities[at] * (
            problem.rewards[at] + (0 if problem.terminated[at] else problem.gamma * value)
        )
    return total


@inlined
def _is_final(problem: Problem, state: int) -> bool:
    """Whether every action terminates with no reward."""
    at, end = problem.offsets[problem.first_row[state]], problem.offsets[problem.first_row[state + 1]]
    while at < end and problem.terminated[at] and problem.rewards[at] == 0:
        at += 1
    return at == end


@cached
def _predecessors(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    n_states = len(problem.first_row) - 1
    offsets = np.zeros(n_states + 2, np.int64)
    for next_state in problem.next_states:
        offsets[next_state + 2] += 1
    for state in range(n_states):
        offsets[state + 2] += offsets[state + 1]
    sources = np.empty(offsets[-1], np.uint32)
    for state in range(n_states):
        for at in range(problem.offsets[problem.first_row[state]], problem.offsets[problem.first_row[state + 1]]):
            next_state = problem.next_states[at]
            is_link = problem.probabilities[at] > 0 and not problem.terminated[at]
            sources[offsets[next_state + 1]] = state if is_link else next_state
            offsets[next_state + 1] += 1
    return offsets[:-1], sources


@cached
def _policy_buffer(model: PackedModel) -> tuple[np.ndarray, ...]:
    """Each state gets room for its longest row."""
    offsets = np.zeros(len(model.first_row), np.uint32)
    for state in range(len(offsets) - 1):
        widest = np.int64(LEAST_WIDTH)
        for row in range(model.first_row[state], model.first_row[state + 1]):
            widest = max(widest, np.int64(model.offsets[row + 1] - model.offsets[row]))
        offsets[state + 1] = offsets[state] + widest
    n_states, room = len(offsets) - 1, np.int64(offsets[-1])
    return np.full(n_states, -1), offsets, np.zeros(n_states), np.zeros(room, np.uint32), np.zeros(room)
