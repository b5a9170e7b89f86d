"""Test the attributes that a model leaves out: those that are ignored, and those that `reset` does not clear."""

import contextlib
import itertools
import math
import random
from collections.abc import Collection, Hashable
from typing import Any

from rl_envs.extraction.draws.branching import summed
from rl_envs.extraction.search.altering import STREAK, Alterer
from rl_envs.extraction.search.breadth_first import Search
from rl_envs.extraction.search.simulator import ENDED, State
from rl_envs.state.errors import Refusal
from rl_envs.state.rewinding import Position
from rl_envs.state.snapshot import AGE

RESETS_TRIED, RESETS_FOLLOWED = 300, 3  # the second is for each set of attributes
WALK, SHORT_WALK, EPISODE = 3_000, 20, 100
CALLS_PER_STEP = 30  # a walk is shorter where a step can go more ways than this


def later_starts(search: Search, first: Position) -> list[tuple[list[str], dict[int, float]]]:
    """The start distributions that follow other episodes, each with the attributes that `reset` has left as they were.

    Their states are added to the search.
    """
    simulator, rewinder = search.simulator, search.simulator.rewinder
    usual = simulator.sample_start(first, random.Random(0))
    parts, met, found = rewinder.parts(usual.position), {usual.state}, list[tuple[list[str], dict[int, float]]]()

    def new_start(position: Position) -> list[str] | None:
        """The attributes in which a start that has not been met differs from the usual one."""
        state, start = simulator.sample_start(position, random.Random(0))
        if state in met:
            return None
        met.add(state)
        return [name for name, part in rewinder.parts(start).items() if part != parts.get(name)]

    for position in _varied(search):
        if (names := new_start(position)) is not None and sum(each == names for each, _ in found) < RESETS_FOLLOWED:
            found.append((names, search.start_from(position)))
    if not (uncleared := {name for names, _ in found for name in names}):
        return found
    alterer = Alterer(search, first, uncleared)
    aged = (alterer.with_number(usual.position, number) for number in alterer.thresholds)
    known = set(uncleared)
    for position in itertools.chain(alterer.streaks(), aged):  # from a count, `reset` may work out something else
        with contextlib.suppress(Exception):  # as where the number is an index
            if (names := new_start(position)) and not known.issuperset(names):
                known.update(names)
                found.append((names, search.start_from(position)))
    for ending in alterer.extreme_endings:  # `step` may read a record of outcomes too
        with contextlib.suppress(Exception):
            if names := new_start(position := alterer.with_streak(ending, STREAK, scales=False)):
                found.append((names, search.start_from(position)))
    return found


def check_ignored(search: Search, start: dict[int, float]) -> None:
    """Each state must behave the same when it is entered another way, or with far larger numbers."""
    rewinder = search.simulator.rewinder
    walker = _Walker(search, start, rewinder.ignored, "{} cannot be ignored: {}")
    for at, state in enumerate(search.states):
        if state[0] is not ENDED:
            position = search.latest.get(at, search.positions[at])
            walker.check_state(at, position)
            for number in (AGE, -AGE):
                with contextlib.suppress(Exception):  # as where the number is an index
                    walker.check_state(at, walker.alterer.with_number(position, number))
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
        self.alterer = Alterer(search, search.positions[0], names)

    def check_state(self, state: int, position: Position) -> None:
        """Here the next states must be the very same."""
        search = self._search
        for action in self._simulator.actions(search.states[state]):
            branches = self._simulator.outcomes(position, action)
            found = summed(
                (probability, (search.numbers.get(following), *rest)) for probability, (following, *rest) in branches
            )
            if not _are_close(found, search.row(state, action)):
                raise self._refusal(search.states[state], action)

    def check_walks(self, stays_in_episode: bool) -> None:
        """A long walk, and short ones that begin near the numbers at which something may happen."""
        state = next(iter(self._start))
        position = self._search.positions[state]
        self._walk(position, [state], WALK, stays_in_episode)
        for number in self.alterer.thresholds:
            with contextlib.suppress(Exception):  # as where the number is an index
                changed = self.alterer.with_number(position, number)
                self._walk(changed, [state] if stays_in_episode else [], SHORT_WALK, stays_in_episode)
        for ending in () if stays_in_episode else self.alterer.streaks():
            with contextlib.suppress(Exception):
                self._walk(ending, [], SHORT_WALK, False)

    def _walk(self, position: Position, possible: list[int], steps: int, stays_in_episode: bool) -> None:
        search, simulator, branching = self._search, self._simulator, self._simulator.follower.branching
        last_call, length = branching.calls + CALLS_PER_STEP * steps, 0
        for _ in range(steps):
            if not possible:
                position, possible, length = *self._begin(position), 0
            state = search.states[possible[0]]
            action = self._rng.choice(simulator.actions(state))
            branches = simulator.outcomes(position, action)
            found = summed((probability, (_seen(following), *rest)) for probability, (following, *rest) in branches)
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
        states, branches = self._search.states, self._simulator.starts(position)
        expected = summed((probability, _seen(states[state])) for state, probability in self._start.items())
        if not _are_close(summed((probability, _seen(state)) for probability, state in branches), expected):
            raise Refusal(self._complaint.format(" or ".join(sorted(self._names)), "it changes how they start"))
        probabilities, firsts = zip(*branches, strict=True)
        first = self._rng.choices(firsts, probabilities)[0]
        return self._simulator.positions[first], [each for each in self._start if _seen(states[each]) == _seen(first)]

    def _as_seen(self, row: dict[Any, float]) -> dict[Hashable, float]:
        return summed(
            (probability, (_seen(self._search.states[state]), *rest)) for (state, *rest), probability in row.items()
        )

    def _refusal(self, state: State, action: int) -> Refusal:
        place = f"action {action + self._simulator.first_action} does at {self._simulator.describe(state)}"
        return Refusal(self._complaint.format(" or ".join(sorted(self._names)), f"it changes what {place}"))


def _varied(search: Search) -> list[Position]:
    """Positions in which each attribute takes as many of its values as may be."""
    by_name: dict[str, dict[Any, Position]] = {}
    stride = max(len(search.positions) // 5_000, 1)
    for position in [*search.positions[::stride], *search.endings]:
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
