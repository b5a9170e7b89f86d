"""How epsilon, the temperature or the step size changes during a run. A plain number means `Constant`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rl_agents.compiling import jitable
from rl_agents.learning.settings import Setting, from_data
from rl_envs.model.checks import check_count, check_number

LINEAR, HALVING, BY_VISITS = range(3)


class Curve(NamedTuple):
    """A schedule in the form that both drivers read."""

    kind: int
    start: float
    end: float
    span: float
    power: float = 1.0


@jitable
def value_at(curve: Curve, time: int, visits: int) -> float:
    """The value after `time` steps in all, at the `visits`-th visit."""
    if curve.kind == BY_VISITS:
        share = (curve.span + 1.0) / (curve.span + visits)
        return curve.start * (share if curve.power == 1.0 else share**curve.power)
    if curve.kind == HALVING:
        return max(curve.start * 0.5 ** float(time // int(curve.span)), curve.end)
    return curve.end if time >= curve.span else curve.start + (curve.end - curve.start) * (time / curve.span)


@dataclass(frozen=True)
class Constant(Setting):
    value: float

    def curve(self, total_timesteps: int) -> Curve:
        value = check_number("the value", self.value)
        return Curve(LINEAR, value, value, 0.0)


@dataclass(frozen=True)
class Linear(Setting):
    """From `start` to `end` over `steps` steps or, without those, over this `fraction` of the run."""

    start: float
    end: float
    steps: int | None = None
    fraction: float = 1.0

    def curve(self, total_timesteps: int) -> Curve:
        span = check_number("fraction", self.fraction, 0) * total_timesteps
        span = span if self.steps is None else float(check_count("steps", self.steps))
        return Curve(LINEAR, check_number("start", self.start), check_number("end", self.end), span)


@dataclass(frozen=True)
class Halving(Setting):
    """`start`, halved after each `every` steps, down to `end`."""

    start: float
    every: int
    end: float = 0.0

    def curve(self, total_timesteps: int) -> Curve:
        start = check_number("start", self.start)
        return Curve(HALVING, start, check_number("end", self.end, high=start), float(check_count("every", self.every)))


@dataclass(frozen=True)
class RobbinsMonro(Setting):
    """start ((offset + 1) / (offset + n)) ^ power at the n-th visit.

    For a step size n counts visits to the state and action; for epsilon and the temperature, to the state.
    A power in (0.5, 1] meets Robbins and Monro's conditions for convergence.
    """

    offset: float = 0.0
    power: float = 1.0
    start: float = 1.0

    def curve(self, total_timesteps: int) -> Curve:
        start, offset = check_number("start", self.start), check_number("offset", self.offset, 0)
        return Curve(BY_VISITS, start, start, offset, check_number("power", self.power, 0))


Schedule = Constant | Linear | Halving | RobbinsMonro


def as_schedule(name: str, given: Any, high: float = 1.0) -> Schedule:
    """A checked schedule from a number, a schedule, its dict, or SB3's linear function of the progress remaining."""
    try:
        given = from_data(given)
        if type(given).__name__ == "LinearSchedule":  # SB3's
            given = Linear(given.start, given.end, fraction=given.end_fraction)
        if callable(given):
            samples = np.array([given(remaining) for remaining in np.linspace(1, 0, 101).tolist()])
            if not np.allclose(samples, np.linspace(samples[0], samples[-1], 101), rtol=1e-9, atol=0):
                raise ValueError("a function must be linear; otherwise use Linear, Halving or RobbinsMonro")
            given = Linear(float(samples[0]), float(samples[-1]))
        schedule = given if isinstance(given, Schedule) else Constant(given)
        curve = schedule.curve(1)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    for value in (curve.start, curve.end):
        check_number(name, value, 0, high)
    return schedule
