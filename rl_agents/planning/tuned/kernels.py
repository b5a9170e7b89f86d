"""The tuned method's loops. Indices are unsigned, which spares numba a test for negative ones at each read."""

from typing import NamedTuple

import numpy as np

from rl_agents.core.compiling import cached, compiled, inlined
from rl_agents.planning.problem import Problem

BLOCK = 128  # states that are swept, or skipped, together
EVALUATIONS = 8  # cheap sweeps of the greedy policy after each full one
MAX_ECHO = 0.35  # a larger boost overshoots
PROBES = 8


class Packed(NamedTuple):
    """Rows as `value = reward + sum(weight * values[column])`, with the discount and endings folded in."""

    first_row: np.ndarray
    offsets: np.ndarray
    rewards: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


class Policy(NamedTuple):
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


def policy_buffer(model: Packed) -> Policy:
    offsets = _widest_rows(model)
    n_states, room = len(offsets) - 1, int(offsets[-1])
    return Policy(np.full(n_states, -1), offsets, np.zeros(n_states), np.zeros(room, np.uint32), np.zeros(room))


@compiled
def neighbourhood(problem: Problem, depth: int, enough: int) -> int:
    """How many states lie within `depth` steps of a typical state, counting up to `enough`."""
    n_states = len(problem.first_row) - 1
    sizes, seen_by = np.zeros(PROBES, np.int64), np.full(n_states, -1, np.int8)
    for probe in range(PROBES):
        found, begin = [(2 * probe + 1) * n_states // (2 * PROBES)], 0
        for _ in range(depth):
            frontier, begin = found[begin:], len(found)
            for state in frontier:
                if len(found) >= enough:
                    break
                for at in range(
                    problem.offsets[problem.first_row[state]], problem.offsets[problem.first_row[state + 1]]
                ):
                    if not problem.terminated[at] and seen_by[problem.next_states[at]] != probe:
                        seen_by[problem.next_states[at]] = probe
                        found.append(np.int64(problem.next_states[at]))  # type: ignore[arg-type]
        sizes[probe] = len(found)
    return np.sort(sizes)[PROBES // 2]


@compiled
def best_rewards(problem: Problem) -> np.ndarray:
    best = np.full(len(problem.first_row) - 1, -np.inf)
    for state in range(len(best)):
        if _is_final(problem, state):
            best[state] = np.nan
            continue
        for row in range(problem.first_row[state], problem.first_row[state + 1]):
            best[state] = max(best[state], _flat_backup(problem, row, 0.0))
    best = best[~np.isnan(best)]
    return best if len(best) else np.zeros(1)


@compiled
def backward_order(problem: Problem, first: float, margin: float) -> np.ndarray:
    """States by distance to the goals, which are those that one backup lifts above the value `first`."""
    n_states = len(problem.first_row) - 1
    offsets, sources = _predecessors(problem)
    order, queued = np.empty(n_states, np.uint32), np.zeros(n_states, np.bool_)
    head = length = 0
    for state in range(n_states):
        for row in range(problem.first_row[state], problem.first_row[state + 1]):
            if (
                not queued[state]
                and not _is_final(problem, state)
                and _flat_backup(problem, row, first) > first + margin
            ):
                order[length], queued[state] = state, True
                length += 1
    while head < length:
        for at in range(offsets[order[head]], offsets[order[head] + 1]):
            if not queued[sources[at]]:
                order[length], queued[sources[at]] = sources[at], True
                length += 1
        head += 1
    order[length:] = np.flatnonzero(~queued)
    return order


@compiled
def pack(problem: Problem, order: np.ndarray, solve_self_loops: bool) -> tuple[np.ndarray, ...]:
    """The fields of `Packed`, with state `order[i]` renumbered as i."""
    position = np.empty(len(order), np.uint32)
    position[order] = np.arange(len(order))
    first_row, offsets = np.zeros(len(order) + 1, np.uint32), np.zeros(len(problem.offsets), np.uint32)
    rewards = np.empty(len(problem.offsets) - 1)
    columns, weights = np.empty(len(problem.rewards), np.uint32), np.empty(len(problem.rewards))
    n_rows = count = 0
    for index, state in enumerate(order):
        for row in range(problem.first_row[state], problem.first_row[state + 1]):
            reward = leaving = 0.0
            for at in range(problem.offsets[row], problem.offsets[row + 1]):
                chance, following = problem.probabilities[at], problem.next_states[at]
                reward += chance * problem.rewards[at]
                if problem.terminated[at] or following != state or not solve_self_loops:
                    leaving += chance
                    if not problem.terminated[at] and chance > 0:
                        columns[count] = position[following] if solve_self_loops else following
                        weights[count] = problem.gamma * chance
                        count += 1
            if solve_self_loops and leaving < 1:  # v = r + gamma p v + rest, solved for v
                scale = 1 / (1 - problem.gamma + problem.gamma * leaving)
                reward *= scale
                for at in range(offsets[n_rows], count):
                    weights[at] *= scale
            rewards[n_rows], offsets[n_rows + 1] = reward, count
            n_rows += 1
        first_row[index + 1] = n_rows
    return first_row, offsets, rewards, columns[:count], weights[:count]


@compiled
def block_readers(model: Packed) -> tuple[np.ndarray, np.ndarray]:
    """For each block, the blocks that read its values, as CSR-style (offsets, blocks)."""
    n_states = len(model.first_row) - 1
    n_blocks = (n_states + BLOCK - 1) // BLOCK
    last_reader, pairs = np.full(n_blocks, -1), [0][:0]
    for block in range(n_blocks):
        rows = model.first_row[block * BLOCK], model.first_row[min(block * BLOCK + BLOCK, n_states)]
        for at in range(model.offsets[rows[0]], model.offsets[rows[1]]):
            read = model.columns[at] // BLOCK
            if last_reader[read] != block:
                last_reader[read] = block
                pairs.append(read * n_blocks + block)
    links = np.sort(np.array(pairs))
    return np.searchsorted(links, np.arange(n_blocks + 1) * n_blocks), links % n_blocks


@compiled
def gauss_seidel_round(
    model: Packed,
    policy: Policy,
    blocks: Blocks,
    values: np.ndarray,
    boosts: np.ndarray,
    daring: float,
    threshold: float,
) -> tuple[float, int]:
    """One full sweep and several of the policy, of the blocks whose inputs have changed by more than `threshold`.

    A state that reads later states would have to wait for further sweeps to hear its own change come back from them.
    So its change is boosted at once by the share `daring` of that echo. Returns the residual and the work.
    """
    stale, moving, work, residual = blocks.stale, np.zeros(len(blocks.stale)), 0, 0.0
    for sweep in range(1 + EVALUATIONS):
        for block in range(len(stale)):
            if (moving[block] if sweep else stale[block]) <= threshold:
                continue
            change = 0.0
            states = range(np.uint32(block * BLOCK), np.uint32(min(block * BLOCK + BLOCK, len(values))))
            if sweep:
                for state in states:
                    step = (_policy_backup(policy, state, values) - values[state]) * boosts[state]
                    change, values[state] = max(change, abs(step)), values[state] + step
            else:
                for state in states:
                    row = policy.rows[state]
                    step = _greedy_backup(model, policy, state, values) - values[state]
                    if policy.rows[state] != row:
                        boosts[state] = 1 / (1 - daring * min(_weight_on_later(policy, state), MAX_ECHO))
                    change, values[state] = max(change, abs(step * boosts[state])), values[state] + step * boosts[state]
                stale[block], residual = 0.0, max(residual, change)
            moving[block] = 0.0
            work += 1
            for at in range(blocks.offsets[block], blocks.offsets[block + 1]):
                stale[blocks.readers[at]] += change
                moving[blocks.readers[at]] += change
    return residual, work


@compiled
def jacobi_improve(model: Packed, policy: Policy, values: np.ndarray, result: np.ndarray) -> tuple[float, float]:
    """result = T values. Returns the least and the greatest change."""
    low, high = np.inf, -np.inf
    for state in range(np.uint32(len(values))):
        result[state] = _greedy_backup(model, policy, state, values)
        low, high = min(low, result[state] - values[state]), max(high, result[state] - values[state])
    return low, high


@compiled
def jacobi_evaluate(policy: Policy, values: np.ndarray, result: np.ndarray) -> tuple[float, float]:
    """result = T_policy values. Returns the least and the greatest change."""
    low, high = np.inf, -np.inf
    for state in range(np.uint32(len(values))):
        result[state] = _policy_backup(policy, state, values)
        low, high = min(low, result[state] - values[state]), max(high, result[state] - values[state])
    return low, high


@inlined
def _policy_backup(policy: Policy, state: int, values: np.ndarray) -> float:
    value = policy.rewards[state]
    for at in range(policy.offsets[state], policy.offsets[state + 1]):
        value += policy.weights[at] * values[policy.columns[at]]
    return value


@inlined
def _weight_on_later(policy: Policy, state: int) -> float:
    total = 0.0
    for at in range(policy.offsets[state], policy.offsets[state + 1]):
        total += policy.weights[at] * (policy.columns[at] > state)
    return total


@inlined
def _greedy_backup(model: Packed, policy: Policy, state: int, values: np.ndarray) -> float:
    best, best_row = -np.inf, model.first_row[state]
    for row in range(model.first_row[state], model.first_row[state + 1]):
        value = model.rewards[row]
        for at in range(model.offsets[row], model.offsets[row + 1]):
            value += model.weights[at] * values[model.columns[at]]
        best_row = row if value > best else best_row
        best = max(best, value)
    if policy.rows[state] != best_row:
        policy.rows[state], policy.rewards[state] = best_row, model.rewards[best_row]
        source = np.int64(model.offsets[best_row])
        for slot in range(policy.offsets[state], policy.offsets[state + 1]):
            if source < model.offsets[best_row + 1]:
                policy.columns[slot], policy.weights[slot] = model.columns[source], model.weights[source]
            else:
                policy.weights[slot] = 0.0
            source += 1
    return best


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
    at, end = problem.offsets[problem.first_row[state]], problem.offsets[problem.first_row[state + 1]]
    while at < end and problem.terminated[at] and problem.rewards[at] == 0:
        at += 1
    return at == end


@cached
def _predecessors(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    n_states = len(problem.first_row) - 1
    offsets = np.zeros(n_states + 2, np.int64)
    for following in problem.next_states:
        offsets[following + 2] += 1
    offsets = np.cumsum(offsets)
    sources = np.empty(offsets[-1], np.uint32)
    for state in range(n_states):
        for at in range(problem.offsets[problem.first_row[state]], problem.offsets[problem.first_row[state + 1]]):
            following = problem.next_states[at]
            is_link = problem.probabilities[at] > 0 and not problem.terminated[at]
            sources[offsets[following + 1]] = state if is_link else following
            offsets[following + 1] += 1
    return offsets[:-1], sources


@compiled
def _widest_rows(model: Packed) -> np.ndarray:
    """Offsets that leave each state room for its longest row."""
    offsets = np.zeros(len(model.first_row), np.uint32)
    for state in range(len(offsets) - 1):
        widest = np.int64(0)
        for row in range(model.first_row[state], model.first_row[state + 1]):
            widest = max(widest, np.int64(model.offsets[row + 1] - model.offsets[row]))
        offsets[state + 1] = offsets[state] + widest
    return offsets
