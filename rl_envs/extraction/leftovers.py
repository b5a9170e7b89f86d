"""Test the attributes that a model leaves out: those that are ignored, and those that `reset` does not clear."""

import contextlib
import itertools
import math
import random
from collections.abc import Collection, Hashable
from numbers import Real
from types import CodeType
from typing import Any

from rl_envs.extraction import holders
from rl_envs.extraction.branching import summed
from rl_envs.extraction.errors import Refusal
from rl_envs.extraction.rewinding import Position
from rl_envs.extraction.search import Search
from rl_envs.extraction.simulator import ENDED, Simulator, State
from rl_envs.extraction.snapshot import AGE

RESETS_TRIED, RESETS_FOLLOWED = 300, 3  # the second is for each set of attributes
WALK, MEMO_WALK, SHORT_WALK, EPISODE = 3_000, 500, 20, 100
CALLS_PER_STEP = 30  # a walk is shorter where a step can go more ways than this
MAX_THRESHOLDS = 60


def later_starts(search: Search, first: Position) -> list[tuple[list[str], dict[int, float]]]:
    """The start distributions that follow other episodes, each with the attributes that `reset` has left as they were.

    Their states are added to the search.
    """
    simulator, rewinder = search.simulator, search.simulator.rewinder
    usual = simulator.sample_start(first, random.Random(0))
    parts, met, found = rewinder.parts(usual.position), {usual.state}, list[tuple[list[str], dict[int, float]]]()

    def try_from(position: Position, most: int) -> None:
        _, _, state, start = simulator.sample_start(position, random.Random(0))
        if state not in met:
            met.add(state)
            names = [name for name, part in rewinder.parts(start).items() if part != parts.get(name)]
            if sum(each == names for each, _ in found) < most:
                found.append((names, search.start_from(position)))

    for position in _varied(search):
        try_from(position, RESETS_FOLLOWED)
    # From a count of episodes, `reset` may work out something else.
    uncleared = {name for names, _ in found for name in names}
    for number in _thresholds(simulator) if uncleared else ():
        with contextlib.suppress(Exception):  # as where the number is an index
            try_from(rewinder.with_number(usual.position, uncleared, number), 1)
    return found


def check_ignored(search: Search, start: dict[int, float]) -> None:
    """Each state must behave the same when it is entered another way, or with far larger numbers."""
    rewinder = search.simulator.rewinder
    walker = _Walker(search, start, rewinder.ignored, "{} cannot be ignored: {}")
    for at, state in enumerate(search.states):
        if state[0] is not ENDED:
            position = search.latest.get(at, search.positions[at])
            walker.check_state(at, position)
            with contextlib.suppress(Exception):  # as where the number is an index
                walker.check_state(at, walker.with_number(position, AGE))
    walker.check_walks(stays_in_episode=True)
    walker.check_walks(stays_in_episode=False)


def check_uncleared(search: Search, start: dict[int, float], names: Collection[str]) -> None:
    """A count of episodes, or of wins, may matter only after many."""
    complaint = "its episodes depend on earlier ones, since reset does not clear {}: {}"
    _Walker(search, start, names, complaint).check_walks(stays_in_episode=False)


class _Walker:
    """Plays on, and holds the chances of what can be seen next against those of the states that the env may be in."""

    def __init__(self, search: Search, start: dict[int, float], names: Collection[str], complaint: str) -> None:
        self._search, self._simulator, self._start = search, search.simulator, start
        self._names, self._complaint, self._rng = names, complaint, random.Random(0)
        visits = itertools.islice(self._simulator.walk(search.positions[0]), MEMO_WALK)
        self._memos = _memos([visit.position for visit in visits])

    def with_number(self, position: Position, number: float) -> Position:
        return self._simulator.rewinder.with_number(position, self._names, number, self._memos)

    def check_state(self, state: int, position: Position) -> None:
        """Here the next states must be the very same."""
        search = self._search
        for action in self._simulator.actions(search.states[state]):
            ways = self._simulator.outcomes(position, action)
            found = summed((chance, (search.numbers.get(following), *rest)) for chance, (following, *rest) in ways)
            if not _are_close(found, search.row(state, action)):
                raise self._refusal(search.states[state], action)

    def check_walks(self, stays_in_episode: bool) -> None:
        """A long walk, and short ones that begin near the numbers at which something may happen."""
        state = next(iter(self._start))
        position = self._search.positions[state]
        self._walk(position, [state], WALK, stays_in_episode)
        for number in _thresholds(self._simulator):
            with contextlib.suppress(Exception):  # as where the number is an index
                changed = self.with_number(position, number)
                self._walk(changed, [state] if stays_in_episode else [], SHORT_WALK, stays_in_episode)

    def _walk(self, position: Position, possible: list[int], steps: int, stays_in_episode: bool) -> None:
        search, simulator, branching = self._search, self._simulator, self._simulator.follower.branching
        last_call, length = branching.calls + CALLS_PER_STEP * steps, 0
        for _ in range(steps):
            if not possible:
                position, possible, length = *self._begin(position), 0
            state = search.states[possible[0]]
            action = self._rng.choice(simulator.actions(state))
            ways = simulator.outcomes(position, action)
            found = summed((chance, (_seen(following), *rest)) for chance, (following, *rest) in ways)
            rows = [
                row for row in (search.row(each, action) for each in possible) if _are_close(found, self._as_seen(row))
            ]
            if not rows:
                raise self._refusal(state, action)
            (following, *rest), reached = simulator.sample_step(position, action, self._rng)
            if following[0] is not ENDED or not stays_in_episode:
                position, length, seen = reached, length + 1, [_seen(following), *rest]
                alike = {at for row in rows for at, *paid in row if [_seen(search.states[at]), *paid] == seen}
                is_over = following[0] is ENDED or (length >= EPISODE and not stays_in_episode)
                possible = [] if is_over else list(alike)
            if branching.calls > last_call:
                break

    def _begin(self, position: Position) -> tuple[Position, list[int]]:
        states, ways = self._search.states, self._simulator.starts(position)
        expected = summed((chance, _seen(states[state])) for state, chance in self._start.items())
        if not _are_close(summed((chance, _seen(state)) for chance, state in ways), expected):
            raise Refusal(self._complaint.format(" or ".join(sorted(self._names)), "it changes how they start"))
        chances, firsts = zip(*ways, strict=True)
        first = self._rng.choices(firsts, chances)[0]
        return self._simulator.positions[first], [each for each in self._start if _seen(states[each]) == _seen(first)]

    def _as_seen(self, row: dict[Any, float]) -> dict[Hashable, float]:
        return summed((chance, (_seen(self._search.states[state]), *rest)) for (state, *rest), chance in row.items())

    def _refusal(self, state: State, action: int) -> Refusal:
        place = f"action {action + self._simulator.first_action} does at {self._simulator.describe(state)}"
        return Refusal(self._complaint.format(" or ".join(sorted(self._names)), f"it changes what {place}"))


def _thresholds(simulator: Simulator) -> list[float]:
    """Just below each number that the env's code or data holds."""
    snapshot = simulator.loan.snapshot()
    values = [each for function in snapshot.functions for each in _constants(function.__code__)]
    for saved in snapshot.saved:
        values += holders.members(saved.kind, saved.contents) if len(saved.contents) < 100 else ()
    numbers = sorted({int(each) for each in values if type(each) in (int, float) and 2 < each < 1e15}, reverse=True)
    return [AGE, *(number - back for number in numbers[:MAX_THRESHOLDS] for back in (1, 2))]


def _memos(positions: list[Position]) -> set[int]:
    """The ids of the dicts that gain entries but never change one, in a walk. Their numbers are results, not counts."""
    entries, sizes, changed = dict[tuple[int, Hashable], Any](), dict[int, set[int]](), set[int]()
    for contents in {id(each.contents): each.contents for each in positions if each.contents}.values():
        for holder, kind, saved in contents.held:
            if kind is holders.DICT and id(holder) not in changed:
                sizes.setdefault(id(holder), set()).add(len(saved))
                numbers = ((key, value) for key, value in saved.items() if isinstance(value, Real))
                if any(entries.setdefault((id(holder), key), value) != value for key, value in numbers):
                    changed.add(id(holder))
    return {key for key, seen in sizes.items() if len(seen) > 1} - changed


def _varied(search: Search) -> list[Position]:
    """Positions in which each attribute takes as many of its values as may be."""
    by_name: dict[str, dict[Any, Position]] = {}
    stride = max(len(search.positions) // 5_000, 1)
    for position in [*search.positions[::stride], *search.simulator.endings.values()]:
        for name, part in search.simulator.rewinder.parts(position).items():
            by_name.setdefault(name, {}).setdefault(hash(part), position)
    chosen = search.positions[-1:]
    for values in by_name.values():
        chosen += list(values.values())[:: -max(len(values) * len(by_name) // RESETS_TRIED, 1)]
    return chosen


def _seen(state: State) -> Hashable:
    return state[1:]


def _are_close(one: dict[Any, float], other: dict[Any, float]) -> bool:
    return all(math.isclose(one.get(key, 0.0), other.get(key, 0.0), abs_tol=1e-14) for key in one.keys() | other.keys())


def _constants(code: CodeType) -> list[Any]:
    return [
        each for value in code.co_consts for each in (_constants(value) if isinstance(value, CodeType) else [value])
    ]
