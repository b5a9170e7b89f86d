"""Take a borrowed env back and forth between positions, at a cost that follows the part of it that moves.

All that the env can reach is first taken to be fixed, and is checked after every step. What turns out to move is noted,
and the work starts again.
"""

import contextlib
import operator
from collections import Counter
from collections.abc import Callable, Collection, Hashable
from typing import Any, NamedTuple, TypeVar

from rl_envs.state import holders
from rl_envs.state.contents import Contents, Describer, Watch, named_parts
from rl_envs.state.errors import Refusal, ignore_hint
from rl_envs.state.guards import Written, guarding, is_read_only, is_write_error
from rl_envs.state.holders import ATOMS, GENERATOR
from rl_envs.state.snapshot import Place, Saved, Snapshot
from rl_envs.state.variables import MISSING

Result = TypeVar("Result")


class _Moved(BaseException):
    """Something that was taken to be fixed has changed."""


class Slot(NamedTuple):
    """An attribute that moves."""

    scope: dict[str, Any]
    name: str
    place: Place


class Position(NamedTuple):
    values: list[Any]  # of the slots
    contents: Contents | None
    key: Hashable  # equal for positions from which the env goes on alike


class Rewinder:
    """Use it through `run`. Attributes in `ignored` are saved and restored, but are no part of a position's key."""

    def __init__(
        self, snapshot: Callable[[], Snapshot], ignored: Collection[str] = (), *, has_keys: bool = True
    ) -> None:
        self._snapshot, self.ignored, self._has_keys = snapshot, set(ignored), has_keys
        self.slots: list[Slot] = []
        self.moving: list[Saved] = []  # the containers and variables that move
        self._live: Contents | None = None  # what the env's mutable objects held before the last step
        self._clean: Contents | None = None  # what they are known to hold now

    def run(self, work: Callable[[Position], Result]) -> Result:
        """`work(first)`, where `first` is the env as it is now. It may be started several times."""
        try:
            with guarding(self._snapshot()):
                return self._learning(work)
        except (Written, ValueError) as error:
            if not is_write_error(error):
                raise
        self.slots, self.moving = [], []
        return self._learning(work)

    def capture(self) -> Position:
        values, keys, mutable = [], [], []
        for scope, expected, name, counts in self._watched:
            value = expected[name] = scope.get(name, MISSING)
            values.append(value)
            if type(value) in ATOMS or _is_frozen(value):
                if value is MISSING:
                    del expected[name]
                if counts:
                    keys.append(value)
            else:
                mutable.append(value)
                keys.append(Contents)
        if not self._fixed.is_unchanged():
            raise _Moved
        contents = None
        if mutable or self.moving:
            contents = self._live
            has_same_roots = (
                contents and len(mutable) == len(contents.roots) and all(map(operator.is_, mutable, contents.roots))
            )
            if contents is None or not (has_same_roots and contents.are_unchanged()):
                contents = self._contents(values, mutable)
            keys.append(contents.number)
        self._live = self._clean = contents
        return Position(values, contents, tuple(keys))

    def restore(self, position: Position) -> None:
        values, contents, _ = position
        for (scope, name, _), value in zip(self.slots, values, strict=False):
            scope[name] = value
            if value is MISSING:
                del scope[name]
        if contents is not None and contents is not self._clean:
            for holder, kind, saved in contents.held:
                kind.write(holder, saved)
        self._live, self._clean = contents, None

    def parts(self, position: Position) -> dict[str, Hashable]:
        """A position's key, by the attribute or variable that each part comes from."""
        described = iter(position.contents.keys if position.contents else ())
        slots = zip(self.slots, position.values, strict=True)
        keys = [(slot.place, value if _is_frozen(value) else next(described)) for slot, value in slots]
        keys += [(each.place, key) for each, key in zip(self.moving, described, strict=True)]
        found: dict[str, Any] = {}
        for place, key in (part for each in keys for part in named_parts(*each)):
            if not (self.ignored and place.is_among(self.ignored)):
                found[place.name] = (*found.get(place.name, ()), key)
        return found

    @property
    def places(self) -> set[Place]:
        """Where the env moves."""
        return {slot.place for slot in self.slots} | {each.place for each in self.moving}

    def _learning(self, work: Callable[[Position], Result]) -> Result:
        base = self._snapshot()
        self._describer = Describer(base.objects, self.ignored, self._has_keys)
        while True:  # each round finds more that moves
            self._start(base)
            try:
                return work(self.capture())
            except _Moved:
                self._note_changes(base)
            finally:
                base.restore()

    def _start(self, base: Snapshot) -> None:
        moving = {id(each.holder) for each in self.moving}
        self._checked = [
            each._replace(contents=each.kind.read(each.holder))
            for each in base.saved
            if id(each.holder) not in moving and each.kind is not GENERATOR and not is_read_only(each.holder)
        ]
        self._fixed = Watch(
            [each[:3] for each in self._checked], base.scopes, {(id(each.scope), each.name) for each in self.slots}
        )
        expected = {id(each.holder): each.contents for each in self._checked}
        self._watched = [
            (scope, expected[id(scope)], name, not place.is_among(self.ignored)) for scope, name, place in self.slots
        ]
        self._numbers: dict[Hashable, int] = {}
        self._live = self._clean = None

    def _note_changes(self, base: Snapshot) -> None:
        """An object with a name of its own moves attribute by attribute. The items of a container move together."""
        sharing, names = Counter(each.place.name for each in base.saved), set[str]()

        def has_slots(each: Saved) -> bool:
            return id(each.holder) in base.scopes and (sharing[each.place.name] == 1 or not each.place.name)

        for each in self._checked:
            holder, kind, contents, place = each
            if has_slots(each):
                changed = [
                    name for name in holder | contents if holder.get(name, MISSING) is not contents.get(name, MISSING)
                ]
                self.slots += [Slot(holder, name, place.inside(name)) for name in changed]
            elif not holders.is_unchanged(kind, holder, contents):
                names.add(place.name)
        self.moving += [each for each in self._checked if each.place.name in names and not has_slots(each)]

    def _contents(self, values: list[Any], roots: list[Any]) -> Contents:
        """Save the moving holders, and all new objects that they or the slots lead to."""
        describer, keys, ignored = self._describer, [], self.ignored
        describer.begin()
        try:
            for (_, _, place), value in zip(self.slots, values, strict=False):
                if type(value) not in ATOMS and not _is_frozen(value):
                    keys.append(describer.save(value) if ignored and place.is_among(ignored) else describer.key(value))
            for holder, kind, _, place in self.moving:
                if ignored and place.is_among(ignored):
                    with contextlib.suppress(Refusal):
                        describer.holder_key(holder, kind)
                    keys.append(None)
                else:
                    keys.append(describer.holder_key(holder, kind))
        except Refusal as what:
            raise Refusal(f"{place.name} holds {what}. {ignore_hint(place.name)}") from None
        whole = tuple(keys)
        return Contents(
            describer.held, roots, whole, self._numbers.setdefault(whole, len(self._numbers)) if self._has_keys else 0
        )


def _is_frozen(value: Any) -> bool:
    return type(value) in ATOMS or (type(value) is tuple and all(map(_is_frozen, value)))
