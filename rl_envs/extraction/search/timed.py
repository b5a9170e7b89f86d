"""The search where a step count is state.

A state of the model is then a state of the simulator together with a time. But each action is tried only once for each
span of times in which it does the same, from the earliest time at which its state can occur. NumPy then unrolls these
spans over the times at which each state really occurs.
"""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from rl_envs.extraction.errors import NeedsLimit
from rl_envs.extraction.search.growth import Growth
from rl_envs.extraction.search.simulator import Row, Simulator
from rl_envs.extraction.search.table import Rows, Table
from rl_envs.extraction.tracing.step_counts import values_at
from rl_envs.model.arrays import take_rows


class Span(NamedTuple):
    """What an action does from the time `first` up to the one before `until`."""

    first: int
    until: float
    row: Row


class TimedSearch:
    time_limit = None  # truncation is among the outcomes

    def __init__(self, simulator: Simulator, growth: Growth) -> None:
        self._simulator, self._growth = simulator, growth
        self._known: defaultdict[tuple[int, int], list[Span]] = defaultdict(list)
        self._outcomes = 0

    def row(self, state: int, action: int, time: int) -> Row:
        return self._span(state, action, time).row

    def finish(self, starts: Collection[int]) -> None:
        """In the order of time, so that each state is first met at its earliest, and no time after the end is tried."""
        simulator, met, done = self._simulator, set(starts), set[int]()
        self._starts = np.array(sorted(starts))
        self._spans: list[tuple[int, int, Span]] = []  # (time, number of the row, span)
        self._last_step: float = 0  # no episode takes a step at a later time
        waiting = [(0, state, action) for state in sorted(starts) for action in simulator.actions(state)]
        while waiting and waiting[0][0] <= self._last_step:
            time, state, action = heapq.heappop(waiting)
            span = self._span(state, action, time)
            self._spans.append((time, state * simulator.n_actions + action, span))
            if span.until < math.inf:
                heapq.heappush(waiting, (int(span.until), state, action))
            for next_state, _, _ in span.row:
                if next_state >= 0:
                    self._last_step = max(self._last_step, span.until)
                    if next_state not in met:
                        met.add(next_state)
                        for each in simulator.actions(next_state):
                            heapq.heappush(waiting, (time + 1, next_state, each))
            if state not in done:
                done.add(state)
                self._growth.watch(len(done), self._outcomes)
        self._met = np.array(sorted(met))

    def table(self) -> Table:
        spans, formulas, expressions = self._compact_table()
        n_actions, last_change = self._simulator.n_actions, self._last_change()
        # Once nothing depends on the time any more, it stops counting.
        has_formula = any(span.until == math.inf and _has_formula(span.row) for _, _, span in self._spans)
        last = math.inf if has_formula or self._last_step < math.inf else last_change
        span_of = np.full(len(self._simulator.positions) * n_actions, len(self._spans))  # the last span is empty
        layers, parts, present, total, applied = [], [], self._starts, 0, 0
        for time in itertools.count():
            present = self._met if time == last else present
            while applied < len(self._spans) and (self._spans[applied][0] <= time or time == last):
                span_of[self._spans[applied][1]] = applied
                applied += 1
            rows = (present[:, None] * n_actions + np.arange(n_actions)).ravel()
            offsets, taken = take_rows(spans.offsets, span_of[rows])
            next_states, rewards, ids = spans.next_states[taken], spans.rewards[taken], formulas[taken]
            used, places = np.unique(ids[ids >= 0], return_inverse=True)
            rewards[ids >= 0] = np.array([values_at(expressions[each], [time])[0] for each in used], float)[places]
            goes_on = next_states >= 0
            is_last = time == last or not goes_on.any()
            following = present if is_last else self._met if time + 1 == last else np.unique(next_states[goes_on])
            next_states[goes_on] = (
                np.searchsorted(following, next_states[goes_on]) + total + len(present) * (not is_last)
            )
            layers.append(present)
            parts.append((np.diff(offsets), spans.probabilities[taken], next_states, rewards, spans.truncated[taken]))
            total += len(present)
            if is_last:
                break
            if time > last_change + len(self._met):  # by now, an episode has been in some state twice
                raise NeedsLimit(f"its rewards depend on {self._counts()} without end; give it a TimeLimit")
            to_come = min(last, last_change) - time if np.array_equal(following, present) else 1
            self._growth.check_unrolled(total + len(following) * to_come, len(taken) / len(present), self._counts())
            present = following
        sizes, probabilities, next_states, rewards, truncated = map(np.concatenate, zip(*parts, strict=True))
        times = np.repeat(np.arange(len(layers)), list(map(len, layers)))
        offsets = np.append(0, sizes.cumsum())
        return Table(offsets, probabilities, next_states, rewards, truncated, np.concatenate(layers), times)

    def _span(self, state: int, action: int, time: int) -> Span:
        for span in (known := self._known[state, action]):
            if span.first <= time < span.until:
                return span
        row, until = self._simulator.row(state, action, time)
        self._outcomes += len(row)
        known.append(Span(time, until, row))
        return known[-1]

    def _compact_table(self) -> tuple[Table, np.ndarray, list[Any]]:
        """A row for each span. With it, for each outcome the number of its reward's expression, or -1; and those."""
        rows, formulas, numbers = Rows(), [], dict[Any, int]()
        for row in [*(span.row for _, _, span in self._spans), {}]:
            formulas += [numbers.setdefault(each, len(numbers)) if type(each) is tuple else -1 for _, each, _ in row]
            rows.add([(state, 0.0 if type(each) is tuple else each, cut) for state, each, cut in row], row.values())
        return rows.table(self._met), np.array(formulas), list(numbers)

    def _last_change(self) -> int:
        ends = (span.until for _, _, span in self._spans)
        return int(max((end for end in ends if end <= self._last_step and end < math.inf), default=0))

    def _counts(self) -> str:
        return f"the step count in {' and '.join(self._simulator.tracer.clocks)}"


def _has_formula(row: Row) -> bool:
    return any(type(reward) is tuple for _, reward, _ in row)
