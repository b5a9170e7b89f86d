"""Positions as they might be after very long play, made by changing the attributes that a model leaves out."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from numbers import Real
from types import CodeType
from typing import Any

import numpy as np

from rl_envs.extraction.search.breadth_first import Search
from rl_envs.state import holders
from rl_envs.state.contents import Contents
from rl_envs.state.holders import ARRAY, ATOMS, DEQUE, DICT, LIST, VARIABLE, Kind
from rl_envs.state.rewinding import Position
from rl_envs.state.snapshot import AGE

WALK = 500  # steps, in which to see how each container is used
MAX_THRESHOLDS = 60
STREAK, MAX_STREAK = 1_000, 10_000  # episodes


class _Altered(Contents):
    def are_unchanged(self) -> bool:
        return False  # they have no key, so the next position must work out its own


class Alterer:
    """Changes the attributes or variables in `names`."""

    def __init__(self, search: Search, first: Position, names: Collection[str]) -> None:
        self._simulator, self._endings, self._names = search.simulator, search.endings, names
        visits = itertools.islice(search.simulator.walk(first), WALK)
        seen = {id(visit.position.contents): visit.position.contents for visit in visits}
        held = [each for contents in (first.contents, *seen.values()) if contents for each in contents.held]
        self._kept = _memos(held) | _decks(held)

    @functools.cached_property
    def thresholds(self) -> list[int]:
        """Far out, and just short of each number that the env's code or data holds."""
        snapshot = self._simulator.loan.snapshot()
        values = [each for function in snapshot.functions for each in _constants(function.__code__)]
        for saved in snapshot.saved:
            values += holders.members(saved.kind, saved.contents) if len(saved.contents) < 100 else ()
        found = {int(each) for each in values if type(each) in (int, float) and 2 < abs(each) < 1e15}
        numbers = sorted(found, key=abs, reverse=True)[:MAX_THRESHOLDS]
        return [AGE, -AGE, *(number - back if number > 0 else number + back for number in numbers for back in (1, 2))]

    def with_number(self, position: Position, number: int) -> Position:
        """With this in the place of each number."""

        def filled(holder: Any, kind: Kind, saved: Any) -> Any:
            if kind is ARRAY:
                return np.full(holder.shape, number).astype(holder.dtype).tobytes()
            return [type(each)(number) if holders.is_number(each) else each for each in saved]

        return self._altered(position, lambda value: type(value)(number), filled)

    def with_streak(self, ending: Position, length: int, scales: bool = True) -> Position:
        """As if many episodes had ended like this one: records repeat their last entry, and counts are multiplied."""

        def repeated(holder: Any, kind: Kind, saved: Any) -> Any:
            if kind is ARRAY:
                entries = np.frombuffer(saved, holder.dtype)
                return np.full_like(entries, entries[abs(entries.astype(float)).argmax()]).tobytes()
            return list(saved)[-1:] * min(length, getattr(holder, "maxlen", None) or length)

        return self._altered(ending, lambda value: value * length if scales else value, repeated)

    def streaks(self) -> Iterator[Position]:
        """After streaks of the best and of the worst episodes, as long as the env's numbers suggest."""
        lengths = [STREAK, *(number + 1 for number in self.thresholds if 0 < number < MAX_STREAK)]
        return (self.with_streak(ending, length) for ending in self.extreme_endings for length in lengths)

    @functools.cached_property
    def extreme_endings(self) -> list[Position]:
        """The ends of episodes that leave the least and the most in these attributes."""
        by_total = {self._total(each): each for each in self._endings}
        return [by_total[total] for total in {min(by_total), max(by_total)}] if by_total else []

    def _total(self, position: Position) -> float:
        numbers: list[float] = []

        def note(holder: Any, kind: Kind, saved: Any) -> Any:
            entries = np.frombuffer(saved, holder.dtype).tolist() if kind is ARRAY else list(saved)[-1:]
            numbers.extend(each for each in entries if isinstance(each, Real | np.bool_))  # type: ignore[misc]
            return saved

        self._altered(position, numbers.append, note)
        return float(np.nansum(numbers))

    def _altered(
        self, position: Position, number: Callable[[Any], Any], sequence: Callable[[Any, Kind, Any], Any]
    ) -> Position:
        def changed(value: Any, is_named: bool) -> Any:
            return number(value) if is_named and holders.is_number(value) else value

        rewinder, names, old = self._simulator.rewinder, self._names, position.contents
        slots = [
            (value, slot.place.is_among(names)) for slot, value in zip(rewinder.slots, position.values, strict=True)
        ]
        values = [changed(*each) for each in slots]
        if old is None:
            return position._replace(values=values)
        named = {id(each.holder) for each in rewinder.moving if each.place.is_among(names)}
        named = (named | {id(value) for value, is_named in slots if is_named}) - self._kept
        attributes, held = {name.rpartition(".")[2] for name in names}, []
        for holder, kind, saved in old.held:
            is_named = id(holder) in named
            if kind is DICT:
                saved = {name: changed(value, is_named or name in attributes) for name, value in saved.items()}
            elif kind is VARIABLE:
                saved = [changed(saved[0], is_named)]
            elif is_named and saved and (kind in (LIST, DEQUE) or (kind is ARRAY and holder.dtype.kind in "biuf")):
                saved = sequence(holder, kind, saved)
            held.append((holder, kind, saved))
        return Position(values, _Altered(held, old.roots), position.key)


def _memos(held: list[Any]) -> set[int]:
    """The ids of the dicts that gain entries but never change one. Their numbers are results, not counts."""
    entries, sizes, changed = dict[tuple[int, Hashable], Any](), dict[int, set[int]](), set[int]()
    for holder, kind, saved in held:
        if kind is DICT and id(holder) not in changed:
            sizes.setdefault(id(holder), set()).add(len(saved))
            numbers = ((key, value) for key, value in saved.items() if isinstance(value, Real))
            if any(entries.setdefault((id(holder), key), value) != value for key, value in numbers):
                changed.add(id(holder))
    return {key for key, seen in sizes.items() if len(seen) > 1} - changed


def _decks(held: list[Any]) -> set[int]:
    """The ids of the sequences whose entries change places, and nothing else."""
    firsts, shuffled, changed = dict[int, list[Any]](), set[int](), set[int]()
    for holder, kind, saved in held:
        if kind in (LIST, DEQUE, ARRAY) and id(holder) not in changed:
            entries = np.frombuffer(saved, holder.dtype).tolist() if kind is ARRAY else saved
            cards = [each if type(each) in ATOMS else id(each) for each in entries]
            if cards != (first := firsts.setdefault(id(holder), cards)):
                (shuffled if Counter(cards) == Counter(first) else changed).add(id(holder))
    return shuffled - changed


def _constants(code: CodeType) -> list[Any]:
    return [
        each for value in code.co_consts for each in (_constants(value) if isinstance(value, CodeType) else [value])
    ]
