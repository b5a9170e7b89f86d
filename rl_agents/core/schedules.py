"""How epsilon, the temperature or the step size changes during a run. A plain number means `Constant`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from rl_agents.core.bound_schedules import (
    BY_EPISODES,
    BY_VISITS,
    GRID,
    HALVING,
    LINEAR,
    BoundFunction,
    BoundSchedule,
    is_close,
)
from rl_agents.core.config import Count, Number
from rl_envs.env.layers import class_name

NotNegative = Annotated[Number, Field(ge=0)]
SB3_FUNCTIONS = (
    "as in SB3, a function gets the share of the run that is left, from 1 down to 0. "
    "For steps use Linear(start, end, steps) or Halving; a table's 1 / visits is RobbinsMonro()"
)


class _NoNumber:
    def _refuse(self, *_: Any) -> Any:
        raise TypeError(
            f"{self} is a schedule, not a number. In act or update, its value is self.schedules.NAME.at(time); "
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

    def bind(self, length: int, in_episodes: bool) -> BoundSchedule:
        return BoundSchedule(LINEAR, self.value, self.value, 0)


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

    def bind(self, length: int, in_episodes: bool) -> BoundSchedule:
        kind = BY_EPISODES if in_episodes and self.steps is None else LINEAR
        return BoundSchedule(kind, self.start, self.end, self.steps or self.fraction * length)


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

    def bind(self, length: int, in_episodes: bool) -> BoundSchedule:
        if self.end > self.start:
            raise ValueError(f"Halving's end, {self.end:g}, is above its start")
        return BoundSchedule(HALVING, self.start, self.end, self.every)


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

    def bind(self, length: int, in_episodes: bool) -> BoundSchedule:
        return BoundSchedule(BY_VISITS, self.start, self.start, self.offset, float(self.power))


@dataclass(frozen=True)
class Sampled(_NoNumber):
    """Straight lines through `values`, which are spread evenly over the run. A file holds a function in this form."""

    values: Annotated[tuple[NotNegative, ...], Field(min_length=2)] = field(repr=False)
    kind: Literal["Sampled"] = field(default="Sampled", repr=False, kw_only=True)

    def function(self, remaining: float) -> float:
        position = (1 - remaining) * (len(self.values) - 1)
        before = min(max(int(position), 0), len(self.values) - 2)
        return (before + 1 - position) * self.values[before] + (position - before) * self.values[before + 1]

    def bind(self, length: int, in_episodes: bool) -> BoundFunction:
        return FromFunction(self.function).bind(length, in_episodes)


@dataclass(frozen=True)
class FromFunction(_NoNumber):
    """As in SB3, a function of the share of the run that is left. Its values must be from 0 to `high`."""

    function: Callable[[float], Any]
    high: float = field(default=math.inf, repr=False)
    kind: Literal["FromFunction"] = field(default="FromFunction", repr=False, kw_only=True)

    def __call__(self, remaining: float) -> float:
        value = float(self.function(remaining))
        if not (0 <= value <= self.high and math.isfinite(value)):
            raise self._out_of_range(value, remaining)
        return value

    def values_at(self, remaining: np.ndarray) -> np.ndarray:
        values = np.fromiter(map(self.function, remaining.tolist()), float, len(remaining))
        for at in np.flatnonzero(~(np.isfinite(values) & (values >= 0) & (values <= self.high))):
            raise self._out_of_range(values[at], remaining[at])
        return values

    def bind(self, length: int, in_episodes: bool) -> BoundFunction:
        return BoundFunction(self, length, in_episodes)

    def as_data(self) -> Linear | Sampled:
        """What the function gives now, with no code in it."""
        values = self.values_at(GRID)
        is_line = is_close(values, np.linspace(values[0], values[-1], len(values))).all()
        return Linear(*values[[0, -1]].tolist()) if is_line else Sampled(tuple(values.tolist()))

    def _out_of_range(self, value: float, remaining: float) -> ValueError:
        return ValueError(
            f"the schedule {getattr(self.function, '__name__', type(self.function).__name__)} gave {value:g} with "
            f"{remaining:.1%} of the run left, but its values must be finite, and from 0 to {self.high:g}"
        )

    def __deepcopy__(self, memo: Any) -> "FromFunction":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A lambda cannot be pickled."""
        return FromFunction, (Sampled(tuple(self.values_at(GRID).tolist())).function, self.high)


AnySchedule = Constant | Linear | Halving | RobbinsMonro | Sampled | FromFunction


def _as_schedule(given: Any) -> Any:
    if isinstance(given, AnySchedule | dict):
        return given
    if class_name(type(given)) == "stable_baselines3.LinearSchedule":
        return Linear(given.start, given.end, fraction=given.end_fraction)
    if class_name(type(given)) == "stable_baselines3.ConstantSchedule":
        return Constant(given.val)
    if not callable(given):
        return Constant(given)
    _check_takes_the_share_left(given)
    return FromFunction(given)


def _check_takes_the_share_left(function: Callable[[float], Any]) -> None:
    """Refuse a function of the step count: one that hardly moves from 0 to 1, and has fallen after many steps."""
    try:
        values = np.array([function(remaining) for remaining in GRID.tolist()], float)
    except (ArithmeticError, ValueError, TypeError) as error:
        raise ValueError(f"it raised {error!r}: {SB3_FUNCTIONS}") from None
    if values[0] <= values[-1] and values.max() < 1.05 * values.min():
        try:
            much_later = function(10**9)
        except (ArithmeticError, ValueError, LookupError):
            return
        # A gentle slope over the run also ends below 0, but it moves far more than one step's worth.
        if much_later < values[0] and (much_later >= 0 or values.max() < 1.005 * values.min()):
            raise ValueError(SB3_FUNCTIONS)


def _at_most(high: float) -> AfterValidator:
    def check(schedule: AnySchedule) -> AnySchedule:
        if isinstance(schedule, FromFunction):
            schedule = replace(schedule, high=high)
        if (highest := schedule.bind(1, False).highest()) > high:
            raise ValueError(f"must be at most {high:g}, not {highest:g}")
        return schedule

    return AfterValidator(check)


_Parsed = Annotated[AnySchedule, Field(discriminator="kind"), BeforeValidator(_as_schedule)]
Schedule = Annotated[_Parsed, _at_most(np.inf)]
ShareSchedule = Annotated[_Parsed, _at_most(1)]
