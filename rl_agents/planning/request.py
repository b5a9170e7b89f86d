"""What a caller asks of planning, and the trace of the work so far."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rl_agents.planning.problem import PlanningError
from rl_envs.model import MDP

DEFAULT_TOL, DEFAULT_RELATIVE_TOL = 1e-8, 1e-11
EVALUATIONS = 20
MAX_SWEEPS = 1_000_000
MAX_KEPT_VALUES = 200_000_000


@dataclass(slots=True)
class Request:
    """The first fields are the arguments of `solve`, checked."""

    method: str = "auto"
    tol: float | None = None
    sweeps: int | None = None
    initial: Any = None
    max_sweeps: int = MAX_SWEEPS
    keep_iterates: bool = False
    initial_policy: Any = None
    temperature: float = 0.0
    evaluations: int = EVALUATIONS
    seed: int = 0
    progress: Callable[[int, float], None] | None = None
    residuals: list[float] = field(default_factory=list)
    iterates: list[np.ndarray] = field(default_factory=list)

    def tolerance(self, v: np.ndarray) -> float:
        """`tol` or else 1e-8, widened for values so large that float64 has no such digits."""
        return self.tol or max(DEFAULT_TOL, DEFAULT_RELATIVE_TOL * largest(v))

    def first_values(self, mdp: MDP) -> np.ndarray:
        v = np.asarray(0.0 if self.initial is None else self.initial, dtype=float)
        if v.shape not in ((), (mdp.n_states,)) or not np.isfinite(v).all():
            raise ValueError(f"initial must be a finite number or {mdp.n_states} of them")
        return np.full(mdp.n_states, v)

    def refuse(self, reason: str, *names: str) -> None:
        """Raise if one of these arguments was given."""
        for name in names:
            if (value := getattr(self, name)) is not None and not (isinstance(value, str) and value == "auto"):
                raise ValueError(f"{reason}; leave out {name}")

    def record(self, v: np.ndarray | None, residual: float | None) -> None:
        if self.keep_iterates and v is not None:
            check_storage(len(self.iterates) * len(v), "iterates")
            self.iterates.append(v)
        if residual is not None:
            self.record_rounds(np.array([residual]))

    def record_rounds(self, residuals: np.ndarray) -> None:
        self.residuals += residuals.tolist()
        for at in range(len(self.residuals) - len(residuals), len(self.residuals)) if self.progress else ():
            self.progress(at + 1, self.residuals[at])  # type: ignore[misc]

    def check(self, v: np.ndarray, bound: float) -> None:
        """Raise if the bound is above the tolerance, unless a fixed number of sweeps was asked for."""
        if self.sweeps is None and not bound <= (self.tol or DEFAULT_TOL) and not bound <= self.tolerance(v):
            raise PlanningError(
                f"float64 cannot give these values, which reach {largest(v):.3g}, to within {self.tolerance(v):.3g}; "
                f"the best that can be proved is {bound:.3g}. Pass a larger tol"
            )

    def trace(self) -> tuple[str, np.ndarray, np.ndarray | None, int | None]:
        """The method, residuals, iterates and sweeps, as `Values` has them."""
        iterates = np.array(self.iterates) if self.keep_iterates else None
        return self.method, np.array(self.residuals), iterates, self.sweeps


def check_storage(count: int, what: str) -> None:
    if count > MAX_KEPT_VALUES:
        raise PlanningError(f"the {what} would hold over {MAX_KEPT_VALUES:,} numbers; ask for fewer sweeps or steps")


def distance(a: np.ndarray, b: np.ndarray) -> float:
    """The sup norm of a - b, over the entries where that is finite."""
    with np.errstate(invalid="ignore"):
        return largest(a - b)


def largest(v: np.ndarray) -> float:
    """The sup norm, over the finite entries."""
    size = float(np.abs(v).max())
    return size if size < np.inf else float(np.abs(v[np.isfinite(v)]).max(initial=0))
