"""The fast path of `method="auto"`: modified policy iteration, arranged to suit the model's structure.

It only proposes values. The caller proves their accuracy, so nothing here can make an answer wrong.
"""

from collections.abc import Callable

import numpy as np

from rl_agents.planning.problem import Problem
from rl_agents.planning.proving.precise import EPS
from rl_agents.planning.tuned import kernels

OnRound = Callable[[np.ndarray | None, float], None]
PROBE_DEPTH, PROBE_STATES = 6, 1_000
MAX_EVALUATIONS = 40
DARING, PATIENCE = 0.7, 12


def estimate(
    problem: Problem, tol: float, budget: int, on_round: OnRound = lambda values, residual: None
) -> np.ndarray:
    """Values that should be within `tol` of V*, unless about `budget` sweeps were not enough. Needs gamma < 1."""
    is_well_mixed = kernels.neighbourhood(problem, PROBE_DEPTH, PROBE_STATES) >= min(PROBE_STATES, problem.n_states / 2)
    return (_all_at_once if is_well_mixed else _outward_from_goals)(
        problem, tol * (1 - problem.gamma) / 2, budget, on_round
    )


def _all_at_once(problem: Problem, target: float, budget: int, on_round: OnRound) -> np.ndarray:
    """Jacobi sweeps. Where states mix fast, the error soon becomes one constant, which is removed in a step."""
    order = np.arange(problem.n_states, dtype=np.uint32)
    model = kernels.Packed(*kernels.pack(problem, order, False))
    policy = kernels.policy_buffer(model)
    never_ends = not problem.terminated.any()
    values, spare = np.zeros(problem.n_states), np.empty(problem.n_states)
    while budget > 0:
        low, high = kernels.jacobi_improve(model, policy, values, spare)
        residual = (high - low) / 2 if never_ends else max(high, -low)
        on_round(None, residual)
        done = residual <= max(target, 4 * EPS * np.abs(values).max())
        for _ in range(0 if done else MAX_EVALUATIONS):
            values, spare = spare, values
            low, high = kernels.jacobi_evaluate(policy, values, spare)
            budget -= 1
            if ((high - low) / 2 if never_ends else max(high, -low)) <= max(residual / 100, target / 2):
                break
        values, spare = spare, values
        if done:
            return values + never_ends * problem.gamma / (1 - problem.gamma) * (low + high) / 2
    return values


def _outward_from_goals(problem: Problem, target: float, budget: int, on_round: OnRound) -> np.ndarray:
    """Gauss-Seidel sweeps in the order in which news of the goals spreads, skipping blocks that have converged."""
    best_rewards = kernels.best_rewards(problem)
    typical = float(np.median(best_rewards))
    first = typical / (1 - problem.gamma)  # the value of never finding anything
    order = kernels.backward_order(problem, first, 1e-9 * abs(typical))
    model = kernels.Packed(*kernels.pack(problem, order, True))
    offsets, readers = kernels.block_readers(model)
    work, spread = budget * (len(offsets) - 1), 4 * float(np.abs(model.rewards).max()) / (1 - problem.gamma)
    values = np.full(problem.n_states, first)
    for daring in (DARING, 0.0):  # boosted sweeps need not converge, so plain ones take over if they stall
        policy, boosts = kernels.policy_buffer(model), np.ones(problem.n_states)
        blocks = kernels.Blocks(offsets, readers, np.full(len(offsets) - 1, np.inf))
        least, stalled, size = np.inf, 0, float(np.abs(values).max())
        while work > 0 and blocks.stale.max() > (threshold := max(target, 8 * EPS * size)):
            residual, spent = kernels.gauss_seidel_round(model, policy, blocks, values, boosts, daring, threshold)
            work, size = work - spent, max(values.max(), -values.min())
            least, stalled = (residual, 0) if residual < least else (least, stalled + 1)
            if daring and not (stalled < PATIENCE and size <= spread):
                values[~(np.abs(values) <= spread)] = first
                break
            on_round(None, residual)
        else:
            break
    values[order] = values.copy()
    return values
