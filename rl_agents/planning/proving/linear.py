"""Solve (I - gamma P) v = r for one policy, and prove how accurate the answer is."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph, linalg

from rl_agents.core.compiling import compiled
from rl_agents.planning.problem import PlanningError, Problem
from rl_agents.planning.proving.precise import SAFETY, Precise, policy_residual

DENSE_STATES = 100
DIRECT_STATES = 1_000
MAX_REFINEMENTS = 30
TOO_SLOW = "a policy can take so many steps to end (1e15 or more) that float64 proves nothing. Use a smaller gamma"
Solver = Callable[[np.ndarray], np.ndarray]


def solve_policy(problem: Problem, weights: np.ndarray, good_enough: float = 0.0) -> Precise:
    """The values of the policy with these row weights. At gamma 1 it must end from every state.

    Each round solves for the error that the precise residual reveals, until the bound is `good_enough` or at its floor.
    """
    solver = linear_solver(problem, weights)
    horizon = SAFETY / (1 - problem.gamma) if problem.gamma < 1 else _longest_expected_run(problem, weights, solver)
    best = values = Precise.of(np.zeros(problem.n_states))
    residual, _ = policy_residual(problem, weights, values)
    for _ in range(MAX_REFINEMENTS):
        values = values.plus(solver(residual)) if residual.any() else values
        residual, largest = policy_residual(problem, weights, values)
        if not largest * horizon < best.bound / 2:
            break
        best = values._replace(bound=largest * horizon)
        if best.bound <= good_enough:
            break
    return best


def linear_solver(problem: Problem, weights: np.ndarray, transposed: bool = False) -> Solver:
    """b -> x with (I - gamma P) x = b, or its transpose, by the method that suits the structure of P."""
    size = problem.n_states
    entries, rows, columns = _system(problem, weights)
    if transposed:
        rows, columns = columns, rows
    if size <= DENSE_STATES:
        # The transpose is dominant by columns, so no rows are swapped and tiny values keep their digits.
        flipped = np.bincount(rows * size + columns, entries, size * size).reshape(size, size).T
        factors, pivots, singular = lapack.dgetrf(flipped, overwrite_a=True)
        if singular:
            raise PlanningError(TOO_SLOW)
        return lambda known: lapack.dgetrs(factors, pivots, known, trans=1)[0]
    matrix = sparse.csr_array((entries, (rows, columns)), shape=(size, size))
    return _factorised(matrix) if size <= DIRECT_STATES or _is_thin(matrix) else _Krylov(matrix)


def _longest_expected_run(problem: Problem, weights: np.ndarray, solver: Solver) -> float:
    steps = Precise.of(solver(np.ones(problem.n_states)))
    _, miss = policy_residual(problem.paying(np.ones(len(problem.rewards))), weights, steps)
    if not miss < 0.9:
        raise PlanningError(TOO_SLOW)
    return float(steps.high.max() / (1 - miss) * SAFETY)


def _factorised(matrix: sparse.csr_array) -> Solver:
    try:
        factors = linalg.splu(matrix.T, diag_pivot_thresh=0.0)
    except RuntimeError:
        raise PlanningError(TOO_SLOW) from None
    return lambda known: factors.solve(known, trans="T")


def _is_thin(matrix: sparse.csr_array) -> bool:
    """Whether states link up like a line or a plane, where elimination stays sparse."""
    position = np.argsort(csgraph.reverse_cuthill_mckee(matrix))
    links = matrix.tocoo()
    return bool(np.abs(position[links.row] - position[links.col]).max() <= 4 * np.sqrt(matrix.shape[0]))


class _Krylov:
    """For well-connected states, where elimination would fill in. If iterating fails, it eliminates after all."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        self._matrix = matrix
        self._scale = sparse.diags_array(1 / matrix.diagonal())
        self._direct: Solver | None = None

    def __call__(self, known: np.ndarray) -> np.ndarray:
        if self._direct is None:
            size = np.abs(known).max()
            for method, steps in ((linalg.bicgstab, 1_000), (linalg.lgmres, 100)):
                with np.errstate(all="ignore"):
                    found, _ = method(self._matrix, known / size, rtol=1e-10, maxiter=steps, M=self._scale)
                    if np.abs(self._matrix @ found - known / size).max() < 1e-3:
                        return found * size
            self._direct = _factorised(self._matrix)
        return self._direct(known)


@compiled
def _system(problem: Problem, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """I - gamma P as (entries, rows, columns). The diagonal sums the chances of leaving, so nothing cancels."""
    n_states = room = len(problem.first_row) - 1
    for row in range(len(weights)):
        room += (problem.offsets[row + 1] - problem.offsets[row]) * (weights[row] != 0)
    entries, rows, columns = np.empty(room), np.empty(room, np.int32), np.empty(room, np.int32)
    count = 0
    for state in range(n_states):
        leaving = 0.0
        for row in range(problem.first_row[state], problem.first_row[state + 1]):
            if weights[row] == 0:
                continue
            for at in range(problem.offsets[row], problem.offsets[row + 1]):
                chance, following = weights[row] * problem.probabilities[at], problem.next_states[at]
                if problem.terminated[at] or following != state:
                    leaving += chance
                if chance > 0 and not problem.terminated[at] and following != state:
                    entries[count], rows[count], columns[count] = -problem.gamma * chance, state, following
                    count += 1
        entries[count], rows[count], columns[count] = (1 - problem.gamma) + problem.gamma * leaving, state, state
        count += 1
    return entries[:count], rows[:count], columns[:count]
