"""The one way to watch a run: say where the loop is to stop next, and be told when it has stopped."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from rl_agents.training.episodes import STEPS
from rl_agents.training.limits import NEVER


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
    runs_users_code: bool  # at its stops; that code could change the agent or the env

    def next_stop(self) -> Stop: ...

    def notify(self) -> bool:
        """Called at every stop, also those of others. False ends the run."""


class Marks:
    """Calls `action` once for each of the rising `marks` that a count, by default that of the steps, has reached."""

    def __init__(
        self,
        counts: np.ndarray,
        marks: Sequence[int],
        action: Callable[[], Any],
        runs_users_code: bool,
        unit: int = STEPS,
    ) -> None:
        self._counts, self._unit, self._marks, self._action = counts, unit, marks, action
        self._next, self.runs_users_code = bisect.bisect_left(marks, counts[unit]), runs_users_code

    def next_stop(self) -> Stop:
        mark = self._marks[self._next] if self._next < len(self._marks) else NEVER
        return Stop(**{Stop._fields[self._unit]: mark})

    def notify(self) -> bool:
        while self._next < len(self._marks) and self._marks[self._next] <= self._counts[self._unit]:
            self._next += 1
            self._action()
        return True


class Recorder:
    """Adds a row to the agent's `history` at each multiple of its `record_every`, up to `last_step`."""

    runs_users_code = False

    def __init__(self, agent: Any, last_step: int) -> None:
        self._agent, self._last_step, self._checked_at = agent, last_step, agent.num_timesteps

    def next_stop(self) -> Stop:
        every = self._agent.record_every or NEVER
        step = (self._checked_at // every + 1) * every
        return Stop(steps=step if step <= self._last_step else NEVER)

    def notify(self) -> bool:
        progress = self._agent.training_progress
        if self.next_stop().is_reached(progress.log.counts):
            progress.history.add(progress.log, self._agent.history_columns)
        self._checked_at = self._agent.num_timesteps
        return True


class ReadOnlyPause(NamedTuple):
    """An `on_pause` that is known to change nothing, so that the agent and the env need no check after it."""

    function: Callable[[Any], Any]

    def __call__(self, agent: Any) -> Any:
        return self.function(agent)
