"""Solve (I - gamma P) v = r for one policy, and prove how accurate the answer is.

The method is iterative refinement: solve in float64, compute the residual in double-double, solve for the correction,
and repeat. The error is at most the largest residual times the largest row sum of (I - gamma P)^-1, which is the
expected discounted number of steps. At gamma 1 that number is itself solved for, and bounded by its own residual. The
solver is elimination where that stays sparse, and a Krylov method elsewhere; the bound does not depend on which.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy

from rl_agents.planning.problem import Problem, TooSlow
from rl_agents.planning.proving.elimination import Chain, Factors, chain_of, factorise, solve_occupancy, solve_values
from rl_agents.planning.proving.residuals import SAFETY, DoubleDouble, policy_residual

SMALL_STATES = 1_000
QUICK_STATES, NARROW_BAND = 150, 32  # elimination is quick in any order
HUB_LINKS = 500
MAX_REFINEMENTS = 30


class PolicySystem:
    """The Bellman equations of the policy that gives each row these probabilities. At gamma 1 it must be proper."""

    def __init__(self, problem: Problem, weights: np.ndarray) -> None:
        self.problem, self.weights = problem, weights
        offsets, columns, probabilities, band = chain_of(problem, weights)
        self._chain = Chain(offsets, columns, probabilities)
        self._keeps_order = problem.n_states <= QUICK_STATES or band <= NARROW_BAND
        self.is_iterative = not (self._keeps_order or _stays_sparse(self._matrix))

    def values(self, rewards: np.ndarray | None = None, target_bound: float = 0.0) -> DoubleDouble:
        """The policy's values, for the problem's rewards or for others, one per outcome. Raises `TooSlow`.

        They are refined until the bound reaches `target_bound` or stalls.
        """
        problem = self.problem if rewards is None else self.problem.with_rewards(rewards)
        best = values = DoubleDouble.of(np.zeros(problem.n_states))
        residual, largest = policy_residual(problem, self.weights, values)
        for _ in range(MAX_REFINEMENTS):
            values = values.plus(self.solve(residual))
            before, (residual, largest) = largest, policy_residual(problem, self.weights, values)
            if not largest * self.horizon < best.bound:
                break
            best = DoubleDouble(values.high, values.low, largest * self.horizon)
            if best.bound <= target_bound or largest > before / 2 or not residual.any():
                break
        return best

    def solve(self, rewards: np.ndarray) -> np.ndarray:
        """v = rewards + gamma P v, with no proof."""
        found = self._krylov_solve(self._matrix, rewards) if self.is_iterative else None
        return solve_values(self.factors, rewards) if found is None else found

    def occupancy(self, start: np.ndarray) -> np.ndarray:
        """d = start + gamma P^T d, with no proof."""
        found = self._krylov_solve(self._matrix.T, start) if self.is_iterative else None
        return solve_occupancy(self.factors, np.array(start)) if found is None else found.clip(min=0)

    @cached_property
    def horizon(self) -> float:
        """The most discounted steps that the policy can expect to take."""
        problem = self.problem
        if problem.gamma < 1:
            return SAFETY / (1 - problem.gamma)
        steps = DoubleDouble.of(self.solve(np.ones(problem.n_states)))
        _, steps_residual = policy_residual(problem.with_rewards(np.ones(len(problem.rewards))), self.weights, steps)
        if not steps_residual < 0.01:
            raise TooSlow
        return float(steps.high.max() / (1 - steps_residual) * SAFETY)

    @cached_property
    def factors(self) -> Factors:
        order = np.arange(self.problem.n_states) if self._keeps_order else _fill_reducing_order(self._matrix)
        factors = Factors(*factorise(self._chain, order.astype(np.uint32)))
        if not factors.pivots.all():
            raise TooSlow
        return factors

    @cached_property
    def _matrix(self) -> Any:
        offsets, columns, probabilities = self._chain
        size = self.problem.n_states
        moves = scipy.sparse.csr_array(
            (probabilities, columns.view(np.int32), offsets.view(np.int32)), (size, size + 1)
        )
        return scipy.sparse.csr_array(scipy.sparse.diags_array(moves.sum(axis=1)) - moves[:, :size])

    def _krylov_solve(self, matrix: Any, rhs: np.ndarray) -> np.ndarray | None:
        """Solve by iteration, where elimination would fill in. If that fails: None, and it is not tried again."""
        size, scale = np.abs(rhs).max() or 1.0, scipy.sparse.diags_array(1 / matrix.diagonal())
        for method, steps in ((scipy.sparse.linalg.bicgstab, 1_000), (scipy.sparse.linalg.lgmres, 100)):
            with np.errstate(all="ignore"):
                found, _ = method(matrix, rhs / size, rtol=1e-10, maxiter=steps, M=scale)
                if np.abs(matrix @ found - rhs / size).max() < 1e-3:
                    return found * size
        self.is_iterative = False
        return None


def _stays_sparse(matrix: Any) -> bool:
    """Whether states link up like a line, a tree or a plane, where elimination stays sparse."""
    if matrix.nnz <= 2 * matrix.shape[0]:
        return True
    position = np.argsort(scipy.sparse.csgraph.reverse_cuthill_mckee(matrix))
    links = matrix.tocoo()
    return bool(np.abs(position[links.row] - position[links.col]).max() <= 4 * np.sqrt(matrix.shape[0]))


def _fill_reducing_order(matrix: Any) -> np.ndarray:
    """SciPy offers SuperLU's ordering only with a factorisation, so make a cheap one and keep just its order."""
    has_hub = max(np.bincount(matrix.indices).max(), np.diff(matrix.indptr).max()) > HUB_LINKS
    incomplete = scipy.sparse.linalg.spilu(
        (matrix + scipy.sparse.eye_array(matrix.shape[0])).T,
        drop_tol=1,
        fill_factor=1,
        permc_spec="COLAMD" if has_hub else "MMD_AT_PLUS_A",  # the second is better, but quadratic in a hub's links
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    return np.argsort(incomplete.perm_c)
