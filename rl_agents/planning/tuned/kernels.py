"""The compiled loops of modified policy iteration. Each round makes the policy greedy, and then evaluates it.

Evaluating reads one row per state where the greedy sweep reads them all, so most sweeps are cheap. `by_elimination`
evaluates exactly, `jacobi_rounds` by sweeps into a second array, and `gauss_seidel_rounds` by sweeps in place, with
successive over-relaxation. None has to converge: the caller bounds the error of whatever they return.
"""

import numpy as np

from rl_agents.jit.decorators import cached, compiled, inlined
from rl_agents.planning.problem import Problem
from rl_agents.planning.proving.elimination import Chain, Factors, chain_of, factorise, solve_values
from rl_agents.planning.proving.residuals import EPS
from rl_agents.planning.tuned.layout import BLOCK, LEAST_WIDTH, Blocks, PackedModel, PackedPolicy, pack_in_order

EVALUATIONS, MAX_EVALUATIONS = 10, 40  # cheap sweeps of the greedy policy after each full one: Gauss-Seidel, Jacobi
MAX_ROUNDS = 200  # in one call
STALLED_ROUNDS = 12  # without a new least residual, after which over-relaxation is given up
MAX_FEEDBACK = 0.35  # over-relaxing for more than this overshoots


@compiled
def by_elimination(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Evaluate exactly, which on a few states costs no more than some sweeps. Returns the values and residuals."""
    fields, buffer = pack_in_order(problem)
    model, policy, n_states = PackedModel(*fields), PackedPolicy(*buffer), len(problem.first_row) - 1
    values, residuals, order = np.zeros(n_states), np.zeros(MAX_ROUNDS), np.arange(n_states).astype(np.uint32)
    for count in range(MAX_ROUNDS):
        size = 0.0
        for turn in range(2 * n_states):  # there and back, so that values spread in both directions
            state = min(turn, 2 * n_states - 1 - turn)
            better = _greedy_backup(model, policy, state, values)
            residuals[count], size = max(residuals[count], abs(better - values[state])), max(size, abs(better))
            values[state] = better
        if residuals[count] <= 32 * EPS * size:
            break
        weights = np.zeros(len(model.rewards))
        for row in policy.rows:
            weights[row] = 1.0
        offsets, columns, probabilities, _ = chain_of(problem, weights)
        values = solve_values(Factors(*factorise(Chain(offsets, columns, probabilities), order)), policy.rewards)
    return values, residuals[: count + 1]


@compiled
def jacobi_rounds(
    model: PackedModel, policy: PackedPolicy, values: np.ndarray, shift: float, target: float, sweeps: int
) -> tuple[np.ndarray, int, bool]:
    """For models that mix fast. Returns the residuals, the sweeps spent, and whether it is done.

    There the error soon becomes the same in all states. If nothing terminates, `shift` is gamma / (1 - gamma), and
    MacQueen's bounds put that error between `shift` times the least and the largest change. So the residual is half the
    span of the changes, and the midpoint is added at the end. Otherwise `shift` is 0.
    """
    next_values, residuals, count, spent = np.empty(len(values)), np.empty(MAX_ROUNDS), 0, 0
    while spent < sweeps and count < MAX_ROUNDS:
        low, high, size = np.inf, -np.inf, 0.0
        for state in range(np.uint32(len(values))):
            next_values[state] = _greedy_backup(model, policy, state, values)
            change, size = next_values[state] - values[state], max(size, abs(next_values[state]))
            low, high = min(low, change), max(high, change)
        residuals[count] = residual = (high - low) / 2 if shift else max(high, -low)
        count += 1
        if residual <= max(target, 4 * EPS * size):
            for state in range(len(values)):
                values[state] = next_values[state] + shift * (low + high) / 2
            return residuals[:count], spent, True
        # A residual that falls slowly means that the policy still changes, so it is not worth evaluating well.
        contraction = residual / residuals[count - 2] if count > 1 else 1.0
        enough = max(residual * min(max(0.3 * contraction, 0.003), 0.2), target)
        _jacobi_sweep(policy, next_values, values, shift)
        for _ in range(MAX_EVALUATIONS // 2):
            spent += 2
            _jacobi_sweep(policy, values, next_values, shift)
            if _jacobi_sweep(policy, next_values, values, shift) <= enough:
                break
    return residuals[:count], spent, False


@cached
def _jacobi_sweep(policy: PackedPolicy, values: np.ndarray, result: np.ndarray, shift: float) -> float:
    """result = T_policy values. Returns the residual."""
    low, high = np.inf, -np.inf
    for state in range(np.uint32(len(values))):
        result[state] = _policy_backup(policy, state, values)
        low, high = min(low, result[state] - values[state]), max(high, result[state] - values[state])
    return (high - low) / 2 if shift else max(high, -low)


@compiled
def gauss_seidel_rounds(
    model: PackedModel,
    policy: PackedPolicy,
    blocks: Blocks,
    values: np.ndarray,
    relaxation: np.ndarray,
    progress: np.ndarray,
    initial_value: float,
    target: float,
    sweeps: int,
) -> tuple[np.ndarray, int]:
    """Returns the residuals, and the sweeps spent, or 0 if it is done.

    Over-relaxed sweeps need not converge, so plain ones take over if they stall or blow up. `progress` lasts between
    calls, and holds the strength of the over-relaxation, the least residual so far, and the rounds since that one.
    """
    residuals, work = np.empty(MAX_ROUNDS), sweeps * len(blocks.stale)
    for count in range(MAX_ROUNDS):
        size = 0.0
        for value in values:
            size = max(size, abs(value))
        residual, spent = _gauss_seidel_round(
            model, policy, blocks, values, relaxation, progress[0], max(target, 8 * EPS * size)
        )
        if not spent:
            return residuals[:count], 0
        residuals[count], work = residual, work - spent
        progress[1], progress[2] = (residual, 0.0) if residual < progress[1] else (progress[1], progress[2] + 1)
        if progress[0] and (
            progress[2] >= STALLED_ROUNDS or not residual <= 1e3 * max(progress[1], abs(initial_value))
        ):
            for state in range(len(values)):
                values[state] = values[state] if progress[2] >= STALLED_ROUNDS else initial_value
            progress[0], relaxation[:], blocks.stale[:] = 0.0, 1.0, np.inf
        if work <= 0:
            break
    return residuals[: count + 1], max(sweeps - work // len(blocks.stale), 1)


@cached
def _gauss_seidel_round(
    model: PackedModel,
    policy: PackedPolicy,
    blocks: Blocks,
    values: np.ndarray,
    relaxation: np.ndarray,
    over_relaxation: float,
    threshold: float,
) -> tuple[float, int]:
    """One greedy sweep and several of the policy, over the blocks whose inputs have changed by more than `threshold`.

    A state's change partly comes back to it through the later states that it reads, but only in further sweeps. To
    anticipate that, the change is multiplied by 1 / (1 - over_relaxation x its weight on later states). Returns the
    residual and the number of blocks swept.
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
                    step = (_policy_backup(policy, state, values) - values[state]) * relaxation[state]
                    change, values[state] = max(change, abs(step)), values[state] + step
            else:
                for state in states:
                    row = policy.rows[state]
                    step = _greedy_backup(model, policy, state, values) - values[state]
                    if policy.rows[state] != row:
                        feedback = min(_weight_on_later(policy, state), MAX_FEEDBACK)
                        relaxation[state] = 1 / (1 - over_relaxation * feedback)
                    step *= relaxation[state]
                    change, values[state] = max(change, abs(step)), values[state] + step
                stale[block], residual = 0.0, max(residual, change)
            moving[block] = 0.0
            work += 1
            for at in range(blocks.offsets[block], blocks.offsets[block + 1]):
                stale[blocks.readers[at]] += change
                moving[blocks.readers[at]] += change
    return residual, work


@inlined
def _policy_backup(policy: PackedPolicy, state: int, values: np.ndarray) -> float:
    """The first terms are written out, since a loop of three spends most of its time on starting and stopping."""
    first, weights, columns = policy.offsets[state], policy.weights, policy.columns
    value = weights[first] * values[columns[first]] + weights[first + 1] * values[columns[first + 1]]
    value += policy.rewards[state] + weights[first + 2] * values[columns[first + 2]]
    for at in range(np.uint32(first + LEAST_WIDTH), policy.offsets[state + 1]):
        value += policy.weights[at] * values[policy.columns[at]]
    return value


@inlined
def _weight_on_later(policy: PackedPolicy, state: int) -> float:
    total = 0.0
    for at in range(policy.offsets[state], policy.offsets[state + 1]):
        total += policy.weights[at] * (policy.columns[at] > state)
    return total


@inlined
def _greedy_backup(model: PackedModel, policy: PackedPolicy, state: int, values: np.ndarray) -> float:
    """max_a Q(state, a). The best row is copied into `policy`."""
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
