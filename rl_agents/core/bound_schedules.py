"""Schedules that are bound to the length of one run, so that `at(time)` gives a number.

Our own schedules are formulas, which compiled code evaluates. A user's function is Python, and may read anything. So it
is called ahead, once for each step of the loop's next call, and compiled code reads those samples. A function whose
graph is a straight line needs no samples: the line's formula stands in for it.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from rl_agents.jit.structs import Struct

LINEAR, BY_EPISODES, HALVING, BY_VISITS = range(4)
STANDARD_SCHEDULES = ("learning_rate", "epsilon", "temperature")  # every agent has them; 0 if it has no such setting
GRID = np.linspace(1, 0, 1_001)  # the shares of the run that are left where a function is checked and saved
LINE_TOLERANCE = 1e-9


class BoundSchedule(Struct):
    """A formula. `episodes` is the run's count of them, as an array of one."""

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

    def counts_visits(self) -> bool:
        return self.kind == BY_VISITS

    def highest(self) -> float:
        return max(self.start, self.end)


class Samples(Struct):
    """A function's `values` at consecutive steps, or episodes, from `first[0]` on."""

    def __init__(self, count: int, in_episodes: bool, episodes: np.ndarray) -> None:
        self.values, self.first = np.zeros(count), np.zeros(1, np.int64)
        self.in_episodes, self.episodes = in_episodes, episodes

    def at(self, time: int, visits: Any = 1) -> float:
        offset = (self.episodes[0] if self.in_episodes else time) - self.first[0]
        if not 0 <= offset < len(self.values):
            raise ValueError("compiled code can read a schedule that is a function only at the present step")
        return self.values[offset]

    def counts_visits(self) -> bool:
        return False


class BoundFunction:
    """A schedule with the method `values_at(the shares of the run that are left)`. Only Python can call this."""

    def __init__(self, schedule: Any, length: int, in_episodes: bool) -> None:
        self.schedule, self.length, self.in_episodes = schedule, max(length, 1), in_episodes
        self.episodes = np.zeros(1, np.int64)
        self._line: BoundSchedule | None = None

    def at(self, time: int, visits: Any = 1) -> float:
        return self._values(self.episodes[0] if self.in_episodes else time, 1)[0]

    def counts_visits(self) -> bool:
        return False

    def highest(self) -> float:
        return self.schedule.values_at(GRID).max()

    def find_line(self) -> BoundSchedule | None:
        """The straight line that the function follows at present, if any."""
        values, self._line = self.schedule.values_at(GRID), None
        if not is_line(values):
            return None
        self._line = BoundSchedule(LINEAR, values[0], values[-1], self.length)
        line = BoundSchedule(BY_EPISODES if self.in_episodes else LINEAR, values[0], values[-1], self.length)
        line.episodes = self.episodes
        return line

    def fill(self, samples: Samples, time: int) -> None:
        samples.first[0] = first = self.episodes[0] if self.in_episodes else time
        samples.values[:] = self._values(first, len(samples.values))

    def _values(self, first: int, count: int) -> np.ndarray:
        values = self.schedule.values_at(np.maximum(1 - np.arange(first, first + count) / self.length, 0))
        if self._line is not None:  # rounded as the formula rounds, so that all drivers agree to the bit
            for offset, value in enumerate(values.tolist()):
                if math.isclose(on_line := self._line.at(first + offset), value, rel_tol=LINE_TOLERANCE):
                    values[offset] = on_line
        return values


class Schedules(Struct):
    """Each schedule of an agent, as an attribute with the name of its setting."""

    def __init__(self, schedules: dict[str, Any], length: int, in_episodes: bool, episodes: np.ndarray) -> None:
        bound = {name: schedule.bind(length, in_episodes) for name, schedule in schedules.items()}
        for each in bound.values():
            each.episodes = episodes
        vars(self).update(bound)
        self._functions = {name: each for name, each in bound.items() if isinstance(each, BoundFunction)}
        self._stand_ins: dict[str, BoundSchedule | Samples] = {}

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> BoundSchedule: ...

    def members(self) -> dict[str, Any]:
        return vars(self) | self._stand_ins

    def has_functions(self) -> bool:
        return bool(self._functions)

    def sample_ahead(self, time: int, count: int, may_change: bool) -> bool:
        """Give compiled code a stand-in for each function. Returns whether some hold only for the next `count` steps.

        `may_change` says that the user's code will run meanwhile. Then `sample_again` must follow that code.
        """
        for name, function in self._functions.items():
            line = function.find_line()
            is_fixed = line is not None and not may_change
            self._stand_ins[name] = line if is_fixed else Samples(count, function.in_episodes, function.episodes)  # type: ignore[assignment]
        self.sample_again(time)
        return any(isinstance(each, Samples) for each in self._stand_ins.values())

    def sample_again(self, time: int) -> None:
        """In place, so that a compiled loop that is under way sees the new values."""
        for name, stand_in in self._stand_ins.items():
            if isinstance(stand_in, Samples):
                self._functions[name].fill(stand_in, time)


def is_line(values: np.ndarray) -> bool:
    line = np.linspace(values[0], values[-1], len(values))
    return bool((np.abs(values - line) <= LINE_TOLERANCE * line).all())
