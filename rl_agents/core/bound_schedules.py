"""Schedules that are bound to the length of one run, so that `at(time)` gives a number.

Our own schedules are formulas, which compiled code evaluates. A user's function is Python, and may read anything, so
compiled code gets a stand-in for it. Where Python runs at each step anyway, the stand-in calls the function. Elsewhere
none of the user's code runs during a call of the loop, so the function is sampled ahead, for each step of that call.
"""

import contextlib
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from rl_agents.jit.structs import PythonCall, Struct

LINEAR, BY_EPISODES, HALVING, BY_VISITS = range(4)
STANDARD_SCHEDULES = ("learning_rate", "epsilon", "temperature")  # every agent has them; 0 if it has no such setting
GRID = np.linspace(1, 0, 1_001)  # the shares of the run that are left, at which a function is checked and saved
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


class BoundFunction:
    """A function of the share of the run that is left. Only Python can call this.

    A value that lies on the straight line between the function's ends is rounded as `Linear` would round it. So a
    straight function gives the same run as `Linear`, to the bit, however its values are found.
    """

    def __init__(self, schedule: Any, length: int, in_episodes: bool) -> None:
        self.schedule, self.length, self.in_episodes = schedule, max(length, 1), in_episodes
        self.episodes = np.zeros(1, np.int64)
        self._line = BoundSchedule(LINEAR, schedule(1.0), schedule(0.0), self.length)

    def at(self, time: int, visits: Any = 1) -> float:
        return self.value(self.passed(time))

    def counts_visits(self) -> bool:
        return False

    def highest(self) -> float:
        return self.schedule.values_at(GRID).max()

    def passed(self, time: int) -> int:
        """The steps, or in a run of episodes the episodes, so far."""
        return int(self.episodes[0] if self.in_episodes else time)

    def value(self, passed: int) -> float:
        value, on_line = self.schedule(max(1 - passed / self.length, 0.0)), self._line.at(passed)
        return on_line if abs(value - on_line) <= LINE_TOLERANCE * on_line else value

    def values(self, first: int, count: int) -> np.ndarray:
        """`value` for a range. A straight function is mostly arithmetic, which takes a whole array in one call."""
        shares, line = np.minimum(np.arange(first, first + count) / self.length, 1.0), self._line
        on_line = line.start + (line.end - line.start) * shares
        on_line[max(self.length - first, 0) :] = line.end
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            if is_close(self.schedule.function(1 - shares), on_line).all():
                return on_line
        values = self.schedule.values_at(1 - shares)
        return np.where(is_close(values, on_line), on_line, values)


class LiveValue(Struct):
    """A stand-in that calls the function."""

    def __init__(self, function: BoundFunction) -> None:
        self._function, self.evaluation = function, PythonCall(self._evaluate)
        self.time, self.result = np.zeros(1, np.int64), np.zeros(1)

    def at(self, time: int, visits: Any = 1) -> float:
        self.time[0] = time
        self.evaluation.call()
        return self.result[0]

    def counts_visits(self) -> bool:
        return False

    def _evaluate(self) -> None:
        self.result[0] = self._function.at(self.time[0])


class Samples(Struct):
    """A stand-in that holds the function's next `count` values."""

    def __init__(self, function: BoundFunction, time: int, count: int) -> None:
        self.first, self.in_episodes, self.episodes = function.passed(time), function.in_episodes, function.episodes
        self.values = function.values(self.first, count)

    def at(self, time: int, visits: Any = 1) -> float:
        offset = (self.episodes[0] if self.in_episodes else time) - self.first
        if not 0 <= offset < len(self.values):
            raise ValueError("compiled code can read a schedule that is a function only at the present step")
        return self.values[offset]

    def counts_visits(self) -> bool:
        return False


class Schedules(Struct):
    """Each schedule of an agent, as an attribute with the name of its setting."""

    def __init__(self, schedules: dict[str, Any], length: int, in_episodes: bool, episodes: np.ndarray) -> None:
        bound = {name: schedule.bind(length, in_episodes) for name, schedule in schedules.items()}
        for each in bound.values():
            each.episodes = episodes
        vars(self).update(bound)
        self._functions = {name: each for name, each in bound.items() if isinstance(each, BoundFunction)}
        self._stand_ins: dict[str, Any] = {}

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> BoundSchedule: ...

    def members(self) -> dict[str, Any]:
        return vars(self) | self._stand_ins

    def has_functions(self) -> bool:
        return bool(self._functions)

    def call_live(self) -> None:
        """From now on, compiled code calls the functions."""
        self._stand_ins = {name: LiveValue(each) for name, each in self._functions.items()}

    def sample_ahead(self, time: int, count: int) -> None:
        """From now on, compiled code reads the functions' values for the next `count` steps."""
        self._stand_ins = {name: Samples(each, time, count) for name, each in self._functions.items()}

    def check_samples(self) -> None:
        """After a call of the loop. A function that now gives other values depends on the run itself."""
        for name, samples in self._stand_ins.items():
            for offset in (0, len(samples.values) - 1) if isinstance(samples, Samples) else ():
                if self._functions[name].value(samples.first + offset) != samples.values[offset]:
                    raise ValueError(
                        f"the schedule for {name} depends on more than the share of the run that is left, such as on "
                        "the agent or the env, so it cannot be sampled ahead. Make the agent with compiled=False"
                    )


def is_close(values: Any, on_line: np.ndarray) -> np.ndarray:
    return np.abs(values - on_line) <= LINE_TOLERANCE * on_line
