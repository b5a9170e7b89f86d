"""The one way to watch a run: say where the loop is to stop next, and be told when it has stopped."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from rl_agents.training.algorithm import NEVER


class Stop(NamedTuple):
    """The loop stops when any of its counts reaches the one here. The order is that of `EpisodeLog.counts`."""

    steps: int = NEVER
    rounds: int = NEVER
    episodes: int = NEVER

    def is_reached(self, counts: np.ndarray) -> bool:
        steps, rounds, episodes, _ = counts.tolist()
        return steps >= self.steps or rounds >= self.rounds or episodes >= self.episodes


def earliest(stops: Iterable[Stop]) -> Stop:
    """The stop that is reached as soon as any of these is."""
    return Stop(*map(min, zip(*stops, strict=True)))


class Observer(Protocol):
    may_interfere: bool  # at its stops it runs code that could change the agent or the env

    def next_stop(self) -> Stop: ...

    def notify(self) -> bool:
        """Called at every stop, also those of others. False ends the run."""


class Marks:
    """Calls `action` once for each of the rising `marks` that a count has reached."""

    def __init__(
        self,
        counts: np.ndarray,
        which: int,
        marks: Sequence[int],
        action: Callable[[], Any],
        may_interfere: bool = False,
    ) -> None:
        self._counts, self._which, self._marks, self._action = counts, which, marks, action
        self._next, self.may_interfere = bisect.bisect_left(marks, counts[which]), may_interfere

    def next_stop(self) -> Stop:
        mark = self._marks[self._next] if self._next < len(self._marks) else NEVER
        return Stop(**{Stop._fields[self._which]: mark})

    def notify(self) -> bool:
        while self._next < len(self._marks) and self._marks[self._next] <= self._counts[self._which]:
            self._next += 1
            self._action()
        return True


class ReadOnlyPause(NamedTuple):
    """An `on_pause` that is known to change nothing, so that the agent and the env need no check after it."""

    function: Callable[[Any], Any]

    def __call__(self, agent: Any) -> Any:
        return self.function(agent)
