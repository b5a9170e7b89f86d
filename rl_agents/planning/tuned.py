"""The fast path of `method="auto"`: modified policy iteration, arranged to suit the model's structure.

It only proposes values. The caller proves their accuracy, so nothing here can make an answer wrong.
"""

from collections.abc import Callable

import numpy as np

from rl_agents.planning import tuned_kernels as kernels
from rl_agents.planning.precise import EPS
from rl_agents.planning.problem import Problem

OnRound = Callable[[np.ndarray | None, float], None]
PROBE_DEPTH, PROBE_STATES = 6, 1_000
MAX_EVALUATIONS = 40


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
    policy, readers = kernels.policy_buffer(model), kernels.block_readers(model)
    values = np.full(problem.n_states, first)
    stale = np.full(len(readers[0]) - 1, np.inf)  # per block, a bound on its residual
    work = budget * len(stale)
    while work > 0:
        threshold = max(target, 4 * EPS * float(np.abs(values).max()))
        residual, spent = kernels.gauss_seidel_rounds(model, policy, *readers, values, stale, threshold)
        on_round(None, residual)
        work -= spent
        if stale.max() <= threshold:
            break
    values[order] = values.copy()
    return values
