"""Run a sweeping method until its error is proved small enough."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from rl_agents.planning.problem import PlanningError
from rl_agents.planning.proving.residuals import SAFETY
from rl_agents.planning.request import Request, distance


def sweep(
    iterates: Iterator[np.ndarray],
    v: np.ndarray,
    gamma: float,
    request: Request,
    error_of: Callable[[np.ndarray], float],
) -> np.ndarray:
    """The iterate after `request.sweeps` sweeps or else the first whose proved error is within the tolerance."""
    request.record(v, None)
    ratio = gamma / (1 - gamma) if gamma < 1 else 0.0  # of error to residual; a proof is tried once it might succeed
    for next_v in islice(iterates, request.max_sweeps if request.sweeps is None else request.sweeps):
        residual, v = distance(next_v, v), next_v
        request.record(v, residual)
        if request.sweeps is None and residual * ratio <= request.tolerance(v):
            error = error_of(v)
            if error <= request.tolerance(v):
                return v
            if residual == 0:
                raise PlanningError(
                    f"the sweeps have stopped changing while their error may be {error:.3g}, above the tolerance "
                    f"{request.tolerance(v):.3g}. Leave the method at its default, or pass a larger tol"
                )
    if request.sweeps is None:
        raise PlanningError(
            f"not converged after {request.max_sweeps:,} sweeps: the error may be {error_of(v):.3g}. "
            "Leave the method at its default, or raise max_sweeps"
        )
    return v


def error_against(known: np.ndarray, bound: float) -> Callable[[np.ndarray], float]:
    """A true error bound, from values that have been proved by other means to within `bound`."""
    finite = np.isfinite(known)

    def error_of(v: np.ndarray) -> float:
        if not np.array_equal(v[~finite], known[~finite], equal_nan=True) or np.isnan(v[finite]).any():
            return np.inf
        return float((np.abs(v[finite] - known[finite]).max(initial=0) + bound) * SAFETY)

    return error_of
