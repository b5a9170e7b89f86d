"""Find every state that a simulator can reach, and every outcome there, where a step count can only set `truncated`."""

import math
import operator
from collections.abc import Collection

import numpy as np

from rl_envs.extraction.search.growth import Growth
from rl_envs.extraction.search.simulator import Row, Simulator, are_close
from rl_envs.extraction.search.table import Rows, Table


class TimeMatters(BaseException):
    """A step count does more than cut every episode off at one time, so it is state."""


class Search:
    """`time_limit` is the step at which the env's counts cut an episode off. The outcomes leave that out."""

    def __init__(self, simulator: Simulator, growth: Growth) -> None:
        self._simulator, self._growth = simulator, growth
        self._rows, self._done = Rows(), 0
        self._walked: dict[tuple[int, int], Row] = {}
        self.time_limit: float | None = None  # unknown until some episode goes on; inf if there is none

    def row(self, state: int, action: int, time: int) -> Row:
        """For a walk ahead of the search, which will use the row again."""
        if (state, action) not in self._walked:
            self._walked[state, action] = self._row(state, action)
        return self._walked[state, action]

    def finish(self, starts: Collection[int]) -> None:
        simulator, rows, walked = self._simulator, self._rows, self._walked
        while (state := self._done) < len(simulator.positions):
            mask = simulator.masks[state]
            for action in range(simulator.n_actions):
                row: Row = {}
                if mask is None or mask[action]:
                    row = walked.pop((state, action), row) or self._row(state, action)
                rows.add(row, row.values())
            self._done += 1
            self._growth.watch(self._done, len(rows))

    def table(self) -> Table:
        return self._rows.table(np.arange(self._done))

    def _row(self, state: int, action: int) -> Row:
        row, until = self._simulator.row(state, action)
        if not self._simulator.tracer.clocks:
            return row
        limits = {cut or math.inf for next_state, _, cut in row if next_state >= 0}
        if len(limits) > 1 or tuple in map(type, map(operator.itemgetter(1), row)):
            raise TimeMatters
        limit, goes_on = min(limits, default=math.inf), bool(limits)
        while until < min(limit, self.time_limit or math.inf):
            time = int(until)
            later, until = self._simulator.row(state, action, time)
            if goes_on and are_close(later, self._cut_off(row)):
                limit = time + 1
            elif not are_close(later, row):
                raise TimeMatters
        if goes_on:
            if self.time_limit not in (None, limit):
                raise TimeMatters
            self.time_limit = limit
        return row

    def _cut_off(self, row: Row) -> Row:
        """The row as it is at the time limit."""
        cut: Row = {}
        for outcome, probability in row.items():
            if outcome[0] >= 0:
                outcome = -1 - self._simulator.observation_ids[outcome[0]], outcome[1], True
            cut[outcome] = cut.get(outcome, 0.0) + probability
        return cut
