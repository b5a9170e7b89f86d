"""Take a borrowed env back and forth between positions, at a cost that follows the part of it that moves.

All that the env can reach is first taken to be fixed, and is checked after every step. What turns out to move is noted,
and the work starts again. Most steps of a search lead to a position that is known already, so `key` only recognises a
position, and `save` is called for the few that are new.
"""

import operator
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import gymnasium as gym

from rl_envs.state import holders
from rl_envs.state.contents import LARGE, Abstraction, Contents, Describer, as_state, named_parts
from rl_envs.state.errors import Restart
from rl_envs.state.guards import Written, guarding, is_read_only, is_write_error
from rl_envs.state.holders import ATOMS, DICT, GENERATOR
from rl_envs.state.snapshot import Place, Saved, Snapshot
from rl_envs.state.symbolic import Symbolic
from rl_envs.state.variables import MISSING
from rl_envs.state.watch import Watch

Result = TypeVar("Result")
STATE, TRACED, IGNORED = range(3)


class Slot(NamedTuple):
    """An attribute that moves."""

    scope: dict[str, Any]
    name: str
    place: Place


class Position(NamedTuple):
    values: list[Any]  # of the slots
    contents: Contents | None
    key: tuple[Any, ...]  # equal for positions from which the env goes on alike


class Rewinder:
    """Use it through `run`. Unless it `has_keys`, positions are only for restoring, and they include generators."""

    def __init__(
        self, snapshot: Callable[[], Snapshot], abstraction: Abstraction | None = None, *, has_keys: bool = True
    ) -> None:
        self._snapshot, self._abstraction, self._has_keys = snapshot, abstraction or Abstraction(), has_keys
        self.slots: list[Slot] = []
        self.moving: list[Saved] = []  # the containers and variables that move
        self.saved_bytes = 0
        self._roots: list[tuple[Any, str, int]] = []  # (value, field, role) of the slots that are not their own keys
        self._clean: Contents | None = None  # what the env's mutable objects are known to hold now

    def run(self, work: Callable[[Position], Result]) -> Result:
        """`work(first)`, where `first` is the env as it is now. It is started again whenever it raises `Restart`."""
        try:
            with guarding(self._snapshot()):
                return self._learning(work)
        except (Written, ValueError) as error:
            if not is_write_error(error):
                raise
        self.slots, self.moving = [], []
        return self._learning(work)

    def capture(self) -> Position:
        return self.save(self.key())

    def key(self) -> tuple[Any, ...]:
        """The key of the position that the env is in. Raises `Restart` if something else has moved."""
        keys: list[Any] = []
        roots = self._roots = []
        for scope, expected, name, path, role in self._watched:
            value = expected[name] = scope.get(name, MISSING)
            if role == TRACED and issubclass(type(stand_in := self._abstraction.stand_in(path, value)), Symbolic):
                keys.append(stand_in.state_key)
            elif type(value) in ATOMS or (type(value) is tuple and holders.are_atoms(value)):
                keys.append(None if role == IGNORED else value)
            else:
                roots.append((value, path, role))
                keys.append(Contents)
            if value is MISSING:
                del expected[name]
        if not self._fixed.is_unchanged():
            raise Restart
        if self._large is not None and self._is_unchanged(self._large):
            self._clean = self._large.contents
            return *keys, self._large.key[-1]
        self._clean = None
        if not (roots or self._described):
            return tuple(keys)
        keys.append(self._numbers.setdefault(self._describe(), len(self._numbers)) if self._has_keys else 0)
        return tuple(keys)

    def save(self, key: tuple[Any, ...]) -> Position:
        """The position whose key has just been taken."""
        contents = None
        if self._roots or self._described:
            contents = self._clean or self._saved.get(key[-1]) or self._saved_contents()
            if self._has_keys:
                self._saved[key[-1]] = contents
        values, roots = [], iter(contents.roots if contents else ())
        for (scope, _, name, path, role), part in zip(self._watched, key, strict=False):
            value = next(roots) if part is Contents else scope.get(name, MISSING)
            values.append(self._abstraction.stand_in(path, value) if role == TRACED and part is not Contents else value)
        return Position(values, contents, key)

    def restore(self, position: Position) -> None:
        if position is not self._restored:  # a search restores each position many times in a row
            self._prepare(position)
        for scope, name, value in self._assignments:
            scope[name] = value
        for scope, name in self._deletions:
            scope.pop(name, None)
        if self._clean is None or self._clean is not position.contents:
            for holder, kind, saved in self._held:
                kind.write(holder, saved)
        self._clean = None

    def check_spaces(self) -> None:
        """Raises `Restart` if a space has changed. That is too rare to test after every step of a search."""
        if not self._spaces.is_unchanged():
            raise Restart

    def is_shared(self, value: Any, name: str) -> bool:
        """Whether a mutable object in this field can also be reached otherwise, in the position of the last `key`."""
        _, place = self._base.objects.get(id(value), (None, None))
        if place is None:
            return id(value) in self._describer.met
        return id(value) in self._base.shared or not (place.name.startswith(name) or name.startswith(place.name))

    def parts(self, position: Position) -> dict[str, Hashable]:
        """A position's key, by the field that each part comes from."""
        described = iter(position.contents.keys if position.contents else ())
        slots = zip(self.slots, position.key, strict=False)
        keys = [(slot.place.name, next(described) if part is Contents else part) for slot, part in slots]
        keys += [(each.place.name, key) for each, key in zip(self._described, described, strict=True)]
        found: dict[str, Any] = {}
        for name, key in (part for each in keys for part in named_parts(*each)):
            found[name] = (*found.get(name, ()), key)
        return found

    @property
    def places(self) -> set[Place]:
        """Where the env moves."""
        return {slot.place for slot in self.slots} | {each.place for each in self.moving}

    def _learning(self, work: Callable[[Position], Result]) -> Result:
        self._base = base = self._snapshot()
        self._describer = Describer(base.objects, self._abstraction, self._has_keys)
        spaces = [value for value, _ in base.objects.values() if isinstance(value, gym.Space)]
        self._in_spaces = Snapshot(spaces).objects.keys() if self._abstraction.checks_spaces else set()
        n_moving = 0
        while True:  # each round finds more that moves, or more that matters
            self._abstraction.begin(len(self.slots) + len(self.moving) > n_moving)
            n_moving = len(self.slots) + len(self.moving)
            self._start()
            try:
                return work(self.capture())
            except Restart:
                self._note_changes()
            finally:
                base.restore()

    def _start(self) -> None:
        base, abstraction = self._base, self._abstraction
        # A container behind a stand-in is out of the env's reach, unless something else refers to it too.
        traced = {
            place.name
            for scope, name, place in self.slots
            if abstraction.is_traced(place.name)
            and type(scope.get(name)) in holders.CONTAINERS
            and not any(id(each.holder) in base.shared for each in base.saved if each.place.is_within(place.name))
            and not any(other.place.name.startswith(f"{place.name}.") for other in self.slots)
        }
        reached = [each for each in base.saved if not any(map(each.place.is_within, traced))]
        moving = {id(each.holder) for each in self.moving}
        self._described = [each for each in reached if id(each.holder) in moving]
        self._checked = [
            each._replace(contents=each.kind.read(each.holder))
            for each in reached
            if id(each.holder) not in moving and each.kind is not GENERATOR and not is_read_only(each.holder)
        ]
        rare = self._in_spaces - {id(slot.scope) for slot in self.slots}
        in_slots = {(id(slot.scope), slot.name) for slot in self.slots}
        self._fixed = Watch([each[:3] for each in self._checked if id(each.holder) not in rare], base.scopes, in_slots)
        self._spaces = Watch([each[:3] for each in self._checked if id(each.holder) in rare], base.scopes)
        expected = {id(each.holder): each.contents for each in self._checked}
        self._watched = [
            (scope, expected[id(scope)], name, place.name, self._role(place.name)) for scope, name, place in self.slots
        ]
        # A step count inside an object must be looked at after every step, even if it has not changed.
        self._may_skip = {slot.place.name for slot in self.slots}.issuperset(abstraction.clocks)
        self._numbers: dict[Hashable, int] = {}  # of the distinct contents
        self._saved: dict[int, Contents] = {}
        self._prepare(Position([], None, ()))
        self._clean, self.saved_bytes = None, 0

    def _role(self, name: str) -> int:
        return IGNORED if self._abstraction.is_ignored(name) else TRACED if self._abstraction.is_traced(name) else STATE

    def _note_changes(self) -> None:
        """An object with a name of its own moves attribute by attribute. The items of a container move together."""
        base, names = self._base, set[str]()
        sharing = Counter(each.place.name for each in base.saved)
        slots = {(id(slot.scope), slot.name) for slot in self.slots}

        def has_slots(each: Saved) -> bool:
            return id(each.holder) in base.scopes and (sharing[each.place.name] == 1 or not each.place.name)

        for holder, kind, contents, place in self._checked:
            if not (has_slots(Saved(holder, kind, contents, place)) or holders.is_unchanged(kind, holder, contents)):
                names.add(place.name)
        # The field that leads to a changed container moves with it, so that a stand-in can take its place.
        changed = {id(each.holder) for each in base.saved if each.place.name in names and not has_slots(each)}
        for each in self._checked:
            holder, kind, contents, place = each
            if has_slots(each):
                for name in holder | contents:
                    value = holder.get(name, MISSING)
                    has_moved = value is not contents.get(name, MISSING) or id(value) in changed
                    if has_moved and (id(holder), name) not in slots:
                        self.slots.append(Slot(holder, name, place.inside(name)))
            elif kind is DICT and not changed.isdisjoint(map(id, contents.values())):
                names.add(place.name)
        self.moving += [each for each in self._checked if each.place.name in names and not has_slots(each)]

    def _prepare(self, position: Position) -> None:
        pairs = list(zip(self.slots, position.values, strict=False))
        self._assignments = [(slot.scope, slot.name, value) for slot, value in pairs if value is not MISSING]
        self._deletions = [(slot.scope, slot.name) for slot, value in pairs if value is MISSING]
        self._restored, contents = position, position.contents
        self._held = contents.held if contents else []
        self._large = position if contents and contents.size > LARGE and self._may_skip else None

    def _is_unchanged(self, position: Position) -> bool:
        """Whether the mutable objects are still this position's, and hold the same."""
        assert position.contents is not None
        roots = position.contents.roots
        are_same = len(roots) == len(self._roots) and all(map(operator.is_, roots, (each[0] for each in self._roots)))
        return are_same and position.contents.are_unchanged()

    def _saved_contents(self) -> Contents:
        held = self._describer.held = []
        try:
            keys = self._describe()
        finally:
            self._describer.held = None
        roots = [value if role == IGNORED else as_state(value, path) for value, path, role in self._roots]
        contents = Contents(held, roots, keys)
        self.saved_bytes += 3 * contents.size  # its keys, here and in `_numbers`, are as large again
        return contents

    def _describe(self) -> tuple[Any, ...]:
        """The keys of what the moving holders hold, and of the new objects that they or the slots lead to."""
        describer, keys = self._describer, []
        describer.met = {}
        for value, path, role in self._roots:
            keys.append(describer.save(value, path) if role == IGNORED else describer.key(value, path))  # type: ignore[func-returns-value]
        for holder, kind, _, place in self._described:
            if not self._abstraction.is_ignored(place.name):
                keys.append(describer.holder_key(holder, kind, place.name, id(holder) in self._base.scopes))
                continue
            describer.save(holder, place.name, kind)
            keys.append(None)
        return tuple(keys)
