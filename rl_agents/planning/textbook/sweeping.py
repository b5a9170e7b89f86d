"""Run a sweeping method until its error is proved small enough, and keep its trace."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from rl_agents.planning.problem import PlanningError
from rl_agents.planning.proving.precise import SAFETY, Precise
from rl_envs.model import MDP
from rl_envs.model.checks import check_count, check_number

DEFAULT_TOL, DEFAULT_RELATIVE_TOL = 1e-8, 1e-11
MAX_SWEEPS = 1_000_000
MAX_KEPT_VALUES = 200_000_000


@dataclass
class Run:
    """The accuracy that was asked for, and the trace so far."""

    tol: float | None
    sweeps: int | None = None
    max_sweeps: int = MAX_SWEEPS
    keep_iterates: bool = False
    progress: Callable[[int, float], None] | None = None
    residuals: list[float] = field(default_factory=list)
    iterates: list[np.ndarray] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.tol is not None and check_number("tol", self.tol, 0) == 0:
            raise ValueError("tol must be above 0")
        self.max_sweeps = check_count("max_sweeps", self.max_sweeps)
        if self.sweeps is not None:
            self.sweeps = check_count("sweeps", self.sweeps, 0, self.max_sweeps)

    def tolerance(self, v: np.ndarray) -> float:
        """By default 1e-8, widened for values so large that float64 has no such digits."""
        return self.tol or max(DEFAULT_TOL, DEFAULT_RELATIVE_TOL * largest(v))

    def record(self, v: np.ndarray | None, residual: float | None) -> None:
        if self.keep_iterates and v is not None:
            if len(self.iterates) * len(v) > MAX_KEPT_VALUES:
                raise PlanningError(
                    f"the iterates would hold over {MAX_KEPT_VALUES:,} values; set sweeps= or a larger tol"
                )
            self.iterates.append(v)
        if residual is not None:
            self.residuals.append(residual)
            if self.progress:
                self.progress(len(self.residuals), residual)

    def check(self, v: np.ndarray, bound: float) -> None:
        if self.sweeps is None and not bound <= self.tolerance(v):
            raise PlanningError(
                f"float64 cannot give these values, which reach {largest(v):.3g}, to within {self.tolerance(v):.3g}; "
                f"the best that can be proved is {bound:.3g}. Pass a larger tol"
            )

    def trace(self) -> dict[str, Any]:
        return {
            "sweeps": self.sweeps,
            "residuals": np.array(self.residuals),
            "iterates": np.array(self.iterates) if self.keep_iterates else None,
        }


def sweep(
    iterates: Iterator[np.ndarray], v: np.ndarray, gamma: float, run: Run, error_of: Callable[[np.ndarray], float]
) -> np.ndarray:
    """The iterate after `run.sweeps` sweeps or, without that, the first whose proved error is within the tolerance."""
    run.record(v, None)
    ratio = gamma / (1 - gamma) if gamma < 1 else 0.0  # of error to residual; a proof is tried once it might succeed
    for following in islice(iterates, run.max_sweeps if run.sweeps is None else run.sweeps):
        residual, v = distance(following, v), following
        run.record(v, residual)
        if run.sweeps is None and residual * ratio <= run.tolerance(v):
            error = error_of(v)
            if error <= run.tolerance(v):
                return v
            if residual == 0:
                raise PlanningError(
                    f"the sweeps have stopped changing while their error may be {error:.3g}, above the tolerance "
                    f"{run.tolerance(v):.3g}. Leave the method at its default, or pass a larger tol"
                )
    if run.sweeps is None:
        raise PlanningError(
            f"not converged after {run.max_sweeps:,} sweeps: the error may be {error_of(v):.3g}. "
            "Leave the method at its default, or raise max_sweeps"
        )
    return v


def first_values(mdp: MDP, initial: Any) -> np.ndarray:
    v = np.asarray(0.0 if initial is None else initial, dtype=float)
    if v.shape not in ((), (mdp.n_states,)) or not np.isfinite(v).all():
        raise ValueError(f"initial must be a finite number or {mdp.n_states} of them")
    return np.full(mdp.n_states, v)


def error_against(known: Precise, infinite: np.ndarray) -> Callable[[np.ndarray], float]:
    """A true error bound, from values that have been proved by other means."""
    finite = infinite == 0

    def error_of(v: np.ndarray) -> float:
        if not np.array_equal(v[~finite], infinite[~finite], equal_nan=True):
            return np.inf
        return float((np.abs(v[finite] - known.high[finite]).max(initial=0) + known.rounded_bound()) * SAFETY)

    return error_of


def distance(a: np.ndarray, b: np.ndarray) -> float:
    """The sup norm of a - b, over the entries where that is finite."""
    with np.errstate(invalid="ignore"):
        return largest(a - b)


def largest(v: np.ndarray) -> float:
    size = float(np.abs(v).max())
    return size if size < np.inf else float(np.abs(v[np.isfinite(v)]).max(initial=0))
