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
from rl_envs.extraction.tracing.step_counts import value_at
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
        """One layer of states for each time. Once nothing depends on the time any more, the last leads to itself."""
        n_actions, last_change = self._simulator.n_actions, self._last_change()
        has_formula = any(span.until == math.inf and _has_formula(span.row) for _, _, span in self._spans)
        last = math.inf if has_formula or self._last_step < math.inf else last_change
        outcomes = _SpanOutcomes(self._spans, len(self._simulator.positions) * n_actions)
        layers: list[Table] = []
        present, total = self._met if last == 0 else self._starts, 0
        for time in itertools.count():
            outcomes.advance_to(math.inf if time == last else time)
            layers.append(layer := outcomes.layer(present, n_actions, time))
            goes_on = layer.next_states >= 0
            if time < last:
                total += len(present)
                present = self._met if time + 1 == last else np.unique(layer.next_states[goes_on])
            layer.next_states[goes_on] = total + np.searchsorted(present, layer.next_states[goes_on])
            if time == last or not goes_on.any():
                break
            if time > last_change + len(self._met):  # by now, an episode has been in some state twice
                raise NeedsLimit(f"its rewards depend on {self._counts()} without end; give it a TimeLimit")
            repeats = max(last_change - time, 1) if np.array_equal(present, layer.states) else 1
            self._growth.check_unrolled(
                total + len(present) * repeats, len(goes_on) / len(layer.states), self._counts()
            )
        offsets = np.concatenate([[0], *(np.diff(layer.offsets) for layer in layers)]).cumsum()
        return Table(offsets, *map(np.concatenate, list(zip(*layers, strict=True))[1:]))

    def _span(self, state: int, action: int, time: int) -> Span:
        for span in (known := self._known[state, action]):
            if span.first <= time < span.until:
                return span
        row, until = self._simulator.row(state, action, time)
        self._outcomes += len(row)
        known.append(Span(time, until, row))
        return known[-1]

    def _last_change(self) -> int:
        ends = (span.until for _, _, span in self._spans)
        return int(max((end for end in ends if end <= self._last_step and end < math.inf), default=0))

    def _counts(self) -> str:
        return f"the step count in {' and '.join(self._simulator.tracer.clocks)}"


class _SpanOutcomes:
    """The outcomes of all spans as arrays, and which span each state and action is in at the present time."""

    def __init__(self, spans: list[tuple[int, int, Span]], n_rows: int) -> None:
        rows, formulas, numbers = Rows(), [], dict[Any, int]()
        for row in [*(span.row for _, _, span in spans), {}]:  # the last is for unavailable actions
            formulas += [numbers.setdefault(each, len(numbers)) if type(each) is tuple else -1 for _, each, _ in row]
            rows.add([(state, 0.0 if type(each) is tuple else each, cut) for state, each, cut in row], row.values())
        self._table, self._spans, self._begun = rows.table(np.empty(0)), spans, 0
        self._expressions, self._formulas = list(numbers), np.array(formulas)  # for each outcome a number, or -1
        self._span_of = np.full(n_rows, len(spans))

    def advance_to(self, time: float) -> None:
        while self._begun < len(self._spans) and self._spans[self._begun][0] <= time:
            self._span_of[self._spans[self._begun][1]] = self._begun
            self._begun += 1

    def layer(self, states: np.ndarray, n_actions: int, time: int) -> Table:
        """The outcomes of these states. The next states are still the simulator's."""
        rows = (states[:, None] * n_actions + np.arange(n_actions)).ravel()
        offsets, taken = take_rows(self._table.offsets, self._span_of[rows])
        probabilities, next_states, rewards, truncated = (column[taken] for column in self._table[1:5])
        formulas = self._formulas[taken]
        used, places = np.unique(formulas[formulas >= 0], return_inverse=True)
        values = np.array([value_at(self._expressions[each], time) for each in used], float)
        rewards[formulas >= 0] = values[places]
        return Table(offsets, probabilities, next_states, rewards, truncated, states, np.full(len(states), time))


def _has_formula(row: Row) -> bool:
    return any(type(reward) is tuple for _, reward, _ in row)
