"""How epsilon, the temperature or the step size changes during a run. A plain number means `Constant`."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from rl_agents.core.config import Count, Number
from rl_agents.jit.structs import Struct

LINEAR, BY_EPISODES, HALVING, BY_VISITS = range(4)
NotNegative = Annotated[Number, Field(ge=0)]
SB3_FUNCTIONS = (
    "as in SB3, a function gets the share of the run that is left, from 1 down to 0, and here it must be a line. "
    "For steps use Linear(start, end, steps) or Halving; a table's 1 / visits is RobbinsMonro()"
)


class Curve(Struct):
    """A schedule, fitted to one run. `episodes` is the run's count of them, as an array of one."""

    def __init__(self, kind: int, start: float, end: float, span: float, power: float = 1.0) -> None:
        self.kind, self.start, self.end, self.span, self.power = kind, float(start), float(end), float(span), power
        self.episodes = np.zeros(1, np.int64)

    def at(self, time: int, visits: Any = 1) -> float:
        """The value after `time` steps in all, at the `visits`-th visit."""
        if self.kind == BY_VISITS:
            share = (self.span + 1.0) / (self.span + visits)
            return self.start * (share if self.power == 1.0 else share**self.power)
        if self.kind == HALVING:
            return max(self.start * 0.5 ** float(time // int(self.span)), self.end)
        passed = self.episodes[0] if self.kind == BY_EPISODES else time
        return self.end if passed >= self.span else self.start + (self.end - self.start) * (passed / self.span)


class _NoNumber:
    def _refuse(self, *_: Any) -> Any:
        raise TypeError(
            f"{self} is a schedule, not a number. In act or update, its value is self.curves.NAME.at(time); "
            "a tabular agent's step also has alpha and epsilon"
        )

    __lt__ = __le__ = __gt__ = __ge__ = __float__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse


@dataclass(frozen=True)
class Constant(_NoNumber):
    """The same value throughout. A plain number means this too.

    Args:
        value: The value at every step.
        kind: The class's name, by which it is recognised in a saved file. Leave it as it is.
    """

    value: NotNegative
    kind: Literal["Constant"] = field(default="Constant", repr=False, kw_only=True)

    def curve(self, length: int, in_episodes: bool) -> Curve:
        return Curve(LINEAR, self.value, self.value, 0)


@dataclass(frozen=True)
class Linear(_NoNumber):
    """A straight line from one value to another, which then holds.

    Args:
        start: The value at the first step.
        end: The value that is reached and then kept.
        steps: How many steps it takes to get there.
        fraction: Without `steps`, the share of the run that it takes: 0.5 is the first half.
        kind: The class's name, by which it is recognised in a saved file. Leave it as it is.
    """

    start: NotNegative
    end: NotNegative
    steps: Count | None = None
    fraction: NotNegative = 1.0
    kind: Literal["Linear"] = field(default="Linear", repr=False, kw_only=True)

    def curve(self, length: int, in_episodes: bool) -> Curve:
        kind = BY_EPISODES if in_episodes and self.steps is None else LINEAR
        return Curve(kind, self.start, self.end, self.steps or self.fraction * length)


@dataclass(frozen=True)
class Halving(_NoNumber):
    """A value that is halved at regular times.

    Args:
        start: The value at the first step.
        every: The steps between two halvings.
        end: The value below which it never falls.
        kind: The class's name, by which it is recognised in a saved file. Leave it as it is.
    """

    start: NotNegative
    every: Count
    end: NotNegative = 0.0
    kind: Literal["Halving"] = field(default="Halving", repr=False, kw_only=True)

    def curve(self, length: int, in_episodes: bool) -> Curve:
        if self.end > self.start:
            raise ValueError(f"Halving's end, {self.end:g}, is above its start")
        return Curve(HALVING, self.start, self.end, self.every)


@dataclass(frozen=True)
class RobbinsMonro(_NoNumber):
    """start ((offset + 1) / (offset + n)) ^ power at the n-th visit.

    For a step size n counts visits to the state and action; for epsilon and the temperature, to the state.
    A power in (0.5, 1] meets Robbins and Monro's conditions for convergence.

    Args:
        offset: Slows the fall: at a power of 1, the value has halved after about this many visits.
        power: How fast it falls: 1 is like 1 / n, and less is slower.
        start: The value at the first visit.
        kind: The class's name, by which it is recognised in a saved file. Leave it as it is.
    """

    offset: NotNegative = 0.0
    power: NotNegative = 1.0
    start: NotNegative = 1.0
    kind: Literal["RobbinsMonro"] = field(default="RobbinsMonro", repr=False, kw_only=True)

    def curve(self, length: int, in_episodes: bool) -> Curve:
        return Curve(BY_VISITS, self.start, self.start, self.offset, float(self.power))


AnySchedule = Constant | Linear | Halving | RobbinsMonro


def _as_schedule(given: Any) -> Any:
    if isinstance(given, AnySchedule | dict):
        return given
    if type(given).__name__ == "LinearSchedule":  # SB3's
        return Linear(given.start, given.end, fraction=given.end_fraction)
    return _line_through(given) if callable(given) else Constant(given)


def _line_through(function: Any) -> Linear | Constant:
    try:
        samples = np.array([function(left) for left in np.linspace(1, 0, 101).tolist()], float)
        start, end = samples[[0, -1]].tolist()
        # A function of the step count hardly moves between 0 and 1, and falls later.
        counts_steps = start <= end < 1.05 * start and function(10**9) != end
    except (ArithmeticError, ValueError, TypeError):
        raise ValueError(SB3_FUNCTIONS) from None
    if counts_steps or not np.allclose(samples, np.linspace(start, end, 101), rtol=1e-9, atol=0):
        raise ValueError(SB3_FUNCTIONS)
    return Constant(start) if start == end else Linear(start, end)


def _at_most(high: float) -> AfterValidator:
    def check(schedule: AnySchedule) -> AnySchedule:
        curve = schedule.curve(1, False)
        if max(curve.start, curve.end) > high:
            raise ValueError(f"must be at most {high:g}, not {max(curve.start, curve.end):g}")
        return schedule

    return AfterValidator(check)


_Parsed = Annotated[AnySchedule, Field(discriminator="kind"), BeforeValidator(_as_schedule)]
Schedule = Annotated[_Parsed, _at_most(np.inf)]
ShareSchedule = Annotated[_Parsed, _at_most(1)]
