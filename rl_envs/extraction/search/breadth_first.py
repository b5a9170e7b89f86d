"""Find every state that a simulator can reach, and every outcome of each action there."""

import contextlib
import itertools
import sys
import time
from array import array
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rl_envs.extraction.draws.branching import Branch, summed
from rl_envs.extraction.models import Limits
from rl_envs.extraction.search.growth import Census, too_many
from rl_envs.extraction.search.simulator import ENDED, Simulator, State
from rl_envs.model.checks import MAX_OUTCOMES
from rl_envs.state.errors import Refusal
from rl_envs.state.rewinding import Position

CALLS_PER_STATE = 50  # the budget of calls to `step`, for each state that is allowed
FIRST_CENSUS = 4_096
QUIET_SECONDS = 3.0
Row = dict[tuple[int, float, bool, bool], float]  # (next state, reward, ends, is cut off) -> probability


class Search:
    """A search by breadth. States are numbered as they are found; one in which an episode has ended leads to itself."""

    def __init__(self, simulator: Simulator, limits: Limits, show: Callable[[int, int], None]) -> None:
        self.simulator, self._limits, self._show = simulator, limits, show
        self.numbers: dict[State, int] = {}
        self.states: list[State] = []
        self.positions: list[Position] = []
        self.latest: dict[int, Position] = {}  # another way into a state, where ignored attributes may differ
        self.endings: list[Position] = []  # of first episodes
        self.census = Census(simulator)
        self._offsets, self._outcomes = array("q", [0]), array("d")
        self._done, self._counted, self._next_census = 0, 0, FIRST_CENSUS
        self._calls = 0  # of `step`
        simulator.endings.clear()

    def start_from(self, position: Position) -> dict[int, float]:
        """The distribution of the first state, after a `reset` from this position."""
        return summed((probability, self._number(state)) for probability, state in self.simulator.starts(position))

    def finish(self) -> None:
        simulator, offsets, outcomes = self.simulator, self._offsets, self._outcomes
        while self._done < len(self.states):
            state, position = self.states[self._done], self.positions[self._done]
            mask = state[2]
            for action in range(simulator.n_actions):
                if state[0] is ENDED:
                    outcomes.extend((self._done, 0.0, True, False, 1.0))
                elif mask is None or mask[action]:
                    for outcome, probability in self._row(simulator.outcomes(position, action)).items():
                        outcomes.extend(outcome)
                        outcomes.append(probability)
                offsets.append(len(outcomes) // 5)
            self._done += 1
            if self._done & 63 == 0 or self._done & (self._done - 1) == 0:
                self._keep_watch()
        self.endings = self.endings or list(simulator.endings.values())

    def row(self, state: int, action: int) -> Row:
        row = state * self.simulator.n_actions + action
        numbers = iter(self._outcomes[5 * self._offsets[row] : 5 * self._offsets[row + 1]])
        return {(int(s), r, bool(ends), bool(cut)): p for s, r, ends, cut, p in zip(*[numbers] * 5, strict=True)}

    def model(self) -> dict[str, Any]:
        """`MDP`'s arguments, but for the start and the observations."""
        next_states, rewards, terminated, truncated, probabilities = np.array(self._outcomes).reshape(-1, 5).T
        offsets = np.array(self._offsets)
        return {
            "offsets": offsets,
            "probabilities": probabilities,
            "next_states": next_states.astype(np.int64),
            "rewards": rewards,
            "terminated": terminated > 0,
            "truncated": truncated > 0,
            "action_mask": np.diff(offsets).reshape(len(self.states), -1) > 0,
        }

    def _row(self, branches: list[Branch]) -> Row:
        row: Row = {}
        self._calls += len(branches)
        numbers, is_ignoring = self.numbers, self.simulator.rewinder.ignored
        for probability, (state, reward, ends, is_cut) in branches:
            number = numbers.get(state)
            if number is None:
                number = self._number(state)
            elif is_ignoring:
                self.latest[number] = self.simulator.positions[state]
            outcome = number, reward, ends, is_cut
            row[outcome] = row.get(outcome, 0.0) + probability
        return row

    def _number(self, state: State) -> int:
        number = self.numbers.setdefault(state, len(self.numbers))
        if number == len(self.states):
            self.states.append(state)
            self.positions.append(self.simulator.positions[state])
            if number >= self._limits.max_states:
                raise too_many(self.census, self._uncounted(), self._limits.max_states)
        return number

    def _uncounted(self) -> Iterator[tuple[State, Position]]:
        pairs = zip(self.states[self._counted :], self.positions[self._counted :], strict=True)
        self._counted = len(self.states)
        return (pair for pair in pairs if pair[0][0] is not ENDED)

    def _keep_watch(self) -> None:
        found, done = len(self.states), self._done
        self._show(done, found)
        if done & (done - 1) == 0:
            self.simulator.check()
        calls, budget = self._calls, min(CALLS_PER_STATE * self._limits.max_states, MAX_OUTCOMES)
        if (self._limits.is_wary and calls * found / max(done, 2) > budget) or len(self._outcomes) // 5 > MAX_OUTCOMES:
            raise Refusal(
                f"it has at least {found:,} states with {calls // done:,} outcomes each, which would take more than "
                f"{budget:,} calls of step. To try all the same, use tabulate(env, max_states=...)"
            )
        if self._limits.is_wary and found >= self._next_census:
            self._next_census = 2 * found
            for pair in itertools.islice(self._uncounted(), 200_000):
                self.census.count(*pair)
            self.census.check(revisits_states=len(self._outcomes) // 5 > 1.5 * found)


@contextlib.contextmanager
def progress_line(name: str) -> Iterator[Callable[[int, int], None]]:
    """Once an exploration has taken a while, say how it goes: on one line in a terminal, and now and then elsewhere."""
    began, is_shown, is_live = time.monotonic(), False, sys.stderr is not None and sys.stderr.isatty()
    due = began + QUIET_SECONDS

    def show(done: int, found: int) -> None:
        nonlocal due, is_shown
        if (now := time.monotonic()) >= due:
            due, is_shown = now + (0.2 if is_live else now - began), True
            line = f"Exploring {name}: {done:,} of the {found:,} states found so far, {now - began:.0f} s"
            print(f"\r{line}\x1b[K" if is_live else line, end="" if is_live else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if is_shown and is_live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
