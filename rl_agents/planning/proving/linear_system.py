"""Solve (I - gamma P) v = r for one policy, and prove how accurate the answer is."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy

from rl_agents.planning.problem import Problem, TooSlow
from rl_agents.planning.proving.elimination import Chain, Factors, chain_of, factorise, summed, visited
from rl_agents.planning.proving.residuals import SAFETY, Precise, policy_residual

SMALL_STATES = 1_000
QUICK_STATES, NARROW_BAND = 150, 32  # elimination is quick in any order
HUB_LINKS = 500
MAX_REFINEMENTS = 30


class PolicySystem:
    """The equations of the policy with these row weights. At gamma 1 it must end from every state."""

    def __init__(self, problem: Problem, weights: np.ndarray) -> None:
        self.problem, self.weights = problem, weights
        offsets, columns, chances, band = chain_of(problem, weights)
        self._chain = Chain(offsets, columns, chances)
        self._keeps_order = problem.n_states <= QUICK_STATES or band <= NARROW_BAND
        self.iterates = not (self._keeps_order or _is_thin(self._matrix))

    def values(self, rewards: np.ndarray | None = None, good_enough: float = 0.0) -> Precise:
        """For the problem's rewards, or for others, one per outcome. Raises `TooSlow`.

        Each round solves for the error that the precise residual reveals, until the bound is `good_enough` or stalls.
        """
        problem = self.problem if rewards is None else self.problem.paying(rewards)
        best = values = Precise.of(np.zeros(problem.n_states))
        residual, largest = policy_residual(problem, self.weights, values)
        for _ in range(MAX_REFINEMENTS):
            values = values.plus(self.summed(residual))
            before, (residual, largest) = largest, policy_residual(problem, self.weights, values)
            if not largest * self.horizon < best.bound:
                break
            best = Precise(values.high, values.low, largest * self.horizon)
            if best.bound <= good_enough or largest > before / 2 or not residual.any():
                break
        return best

    def summed(self, rewards: np.ndarray) -> np.ndarray:
        """v = rewards + gamma P v, with no proof."""
        found = self._iterated(self._matrix, rewards) if self.iterates else None
        return summed(self.factors, rewards) if found is None else found

    def visits(self, start: np.ndarray) -> np.ndarray:
        """d = start + gamma P^T d, with no proof."""
        found = self._iterated(self._matrix.T, start) if self.iterates else None
        return visited(self.factors, np.array(start)) if found is None else found.clip(min=0)

    @cached_property
    def horizon(self) -> float:
        """The most discounted steps that the policy can expect to take."""
        problem = self.problem
        if problem.gamma < 1:
            return SAFETY / (1 - problem.gamma)
        steps = Precise.of(self.summed(np.ones(problem.n_states)))
        _, miss = policy_residual(problem.paying(np.ones(len(problem.rewards))), self.weights, steps)
        if not miss < 0.01:
            raise TooSlow
        return float(steps.high.max() / (1 - miss) * SAFETY)

    @cached_property
    def factors(self) -> Factors:
        order = np.arange(self.problem.n_states) if self._keeps_order else _sparing_order(self._matrix)
        factors = Factors(*factorise(self._chain, order.astype(np.uint32)))
        if not factors.pivots.all():
            raise TooSlow
        return factors

    @cached_property
    def _matrix(self) -> Any:
        offsets, columns, chances = self._chain
        size = self.problem.n_states
        moves = scipy.sparse.csr_array((chances, columns.view(np.int32), offsets.view(np.int32)), (size, size + 1))
        return scipy.sparse.csr_array(scipy.sparse.diags_array(moves.sum(axis=1)) - moves[:, :size])

    def _iterated(self, matrix: Any, known: np.ndarray) -> np.ndarray | None:
        """For well-connected states, where elimination would fill in. If iterating fails, it is given up."""
        size, scale = np.abs(known).max() or 1.0, scipy.sparse.diags_array(1 / matrix.diagonal())
        for method, steps in ((scipy.sparse.linalg.bicgstab, 1_000), (scipy.sparse.linalg.lgmres, 100)):
            with np.errstate(all="ignore"):
                found, _ = method(matrix, known / size, rtol=1e-10, maxiter=steps, M=scale)
                if np.abs(matrix @ found - known / size).max() < 1e-3:
                    return found * size
        self.iterates = False
        return None


def _is_thin(matrix: Any) -> bool:
    """Whether states link up like a line, a tree or a plane, where elimination stays sparse."""
    if matrix.nnz <= 2 * matrix.shape[0]:
        return True
    position = np.argsort(scipy.sparse.csgraph.reverse_cuthill_mckee(matrix))
    links = matrix.tocoo()
    return bool(np.abs(position[links.row] - position[links.col]).max() <= 4 * np.sqrt(matrix.shape[0]))


def _sparing_order(matrix: Any) -> np.ndarray:
    """An order of elimination that adds few links. SciPy offers SuperLU's only with a factorisation, so drop that."""
    has_hub = max(np.bincount(matrix.indices).max(), np.diff(matrix.indptr).max()) > HUB_LINKS
    rough = scipy.sparse.linalg.spilu(
        (matrix + scipy.sparse.eye_array(matrix.shape[0])).T,
        drop_tol=1,
        fill_factor=1,
        permc_spec="COLAMD" if has_hub else "MMD_AT_PLUS_A",  # the second is better, but quadratic in a hub's links
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    return np.argsort(rough.perm_c)
