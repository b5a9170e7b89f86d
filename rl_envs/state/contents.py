"""What the mutable objects of an env hold at one moment: as a key that equal moments share, and saved to put back."""

import contextlib
import sys
from collections import deque
from collections.abc import Collection, Hashable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from rl_envs.state import holders
from rl_envs.state.errors import Unsavable
from rl_envs.state.holders import ARRAY, ATOMS, DICT, GENERATOR, ORDERED_SET, SET, VARIABLE, Held, Kind
from rl_envs.state.symbolic import Symbolic
from rl_envs.state.variables import Variable, cells_of
from rl_envs.state.watch import Watch

LARGE = 2_000  # bytes of contents, from which on it pays to test for a change before describing them again


class Abstraction:
    """Decides how each field counts in a key. This one takes them all as they are; exploring has one that traces.

    A field is an attribute, a variable, or an entry of a small dict with text keys. Its name is the path to it, such as
    "stats.steps". The objects in one container share the names of their fields, and the values of any other dict
    are one field.
    """

    orders_sets = False  # the order in which a set gives its members is part of the key
    checks_spaces = False  # its owner calls `Rewinder.check_spaces`, so `key` need not look into spaces
    clocks: Collection[str] = ()  # the fields whose stand-ins must be made anew after every step

    def begin(self, more_moves: bool) -> None:
        """The work starts, or starts again: perhaps because more has been found to move."""

    def stand_in(self, name: str, value: Any) -> Any:
        """What to save in the place of a field's value."""
        return value

    def is_traced(self, name: str) -> bool:
        """Whether `stand_in` replaces a number or a container in this field."""
        return False

    def is_ignored(self, name: str) -> bool:
        """Whether a field is saved and restored, but left out of the key."""
        return False


class Contents:
    """The saved holders of a position. Positions whose holders are equal share one."""

    __slots__ = ("_watch", "held", "keys", "roots", "size")

    def __init__(self, held: list[Held], roots: list[Any], keys: tuple[Any, ...]) -> None:
        self.held, self.roots, self.keys = held, roots, keys
        self.size = sum([sys.getsizeof(each[2]) for each in held])
        self._watch: Watch | None = None

    def are_unchanged(self) -> bool:
        self._watch = self._watch or Watch(self.held)
        return self._watch.is_unchanged()


class Describer:
    """Gives the keys of the objects that it is shown. While `held` is a list, it also saves them there.

    The objects whose ids are `known` stand for themselves, since they are fixed or are described on their own.
    """

    def __init__(self, known: Collection[int], abstraction: Abstraction, with_generators: bool) -> None:
        self._known, self._abstraction, self._with_generators = known, abstraction, with_generators
        self.held: list[Held] | None = None
        self.met: dict[int, int] = {}  # the id of each mutable object, and its place in the order of meeting them

    def key(self, value: Any, name: str) -> Hashable:
        kind = type(value)
        if kind in ATOMS:
            return value
        if kind is tuple:
            return value if ATOMS.issuperset(map(type, value)) else tuple([self.key(each, name) for each in value])
        address, met = id(value), self.met
        if address in self._known:
            return Variable, address
        if address in met:  # it matters that two attributes are one object
            return Contents, met[address]
        if kind is list or kind is deque:
            met[address] = len(met)
            if ATOMS.issuperset(map(type, value)):
                if self.held is not None:
                    self.held.append((value, holders.KINDS[kind], kind(value)))
                return kind, *value
            return kind, self.holder_key(value, holders.KINDS[kind], name)
        if issubclass(kind, Symbolic):
            return value.as_state(name).state_key
        met[address] = len(met)
        if kind is np.ndarray and not (dtype := value.dtype).hasobject:
            key = value.tobytes(), value.shape, dtype
            if self.held is not None:
                self.held.append((value, ARRAY, key[0]))
            if (base := value.base) is not None and isinstance(base, np.ndarray):  # a write to a view changes that too
                return key, self.key(base, name), value.ctypes.data - base.ctypes.data, value.strides
            return key
        return self._object_key(value, name)

    def holder_key(self, holder: Any, kind: Kind, name: str, has_fields: bool = False) -> Hashable:
        """`has_fields` says that a dict holds an object's attributes."""
        key: Any
        if kind is SET and self._abstraction.orders_sets:
            kind = ORDERED_SET
        contents = holder if self.held is None and kind.is_container else kind.read(holder)
        if kind.is_flat:
            key = (contents, holder.shape, holder.dtype) if kind is ARRAY else contents
        elif kind is VARIABLE:
            contents[0], key = self._field(contents[0], name)
        elif kind is DICT and (has_fields or holders.is_record(contents)):
            fields = {field: self._field(each, f"{name}.{field}") for field, each in contents.items()}
            key = _Fields([(field, each[1]) for field, each in fields.items()])
            contents = {field: each[0] for field, each in fields.items()}
        elif kind is DICT:
            entries = {entry: self._field(each, f"{name}.values") for entry, each in contents.items()}
            key = tuple([(self.key(entry, name), each[1]) for entry, each in entries.items()])
            contents = {entry: each[0] for entry, each in entries.items()}
        elif ATOMS.issuperset(map(type, contents)):
            key = frozenset(contents) if kind is SET else tuple(contents)
        else:
            key = (frozenset if kind is SET else tuple)([self.key(each, name) for each in contents])
            contents = self.held is not None and type(contents)(as_state(each, name) for each in contents)
        if self.held is not None:
            self.held.append((holder, kind, contents))
        return key

    def save(self, value: Any, name: str, kind: Kind | None = None) -> None:
        """For an ignored value: as far as it can be saved, and with no key. With its `kind`, even if it is known."""
        if self.held is not None:
            abstraction, self._abstraction = self._abstraction, Abstraction()  # nothing in it is traced
            try:
                with contextlib.suppress(Unsavable):
                    self.key(value, name) if kind is None else self.holder_key(value, kind, name)
            finally:
                self._abstraction = abstraction

    def _field(self, value: Any, name: str) -> tuple[Any, Hashable]:
        """(what to save, its key)"""
        if self._abstraction.is_ignored(name):
            return value, self.save(value, name)  # type: ignore[func-returns-value]
        stand_in = self._abstraction.stand_in(name, value)
        if type(stand_in) in ATOMS:
            return stand_in, stand_in
        if issubclass(type(stand_in), Symbolic) and self._abstraction.is_traced(name):
            # Objects that share a field's name must not share its stand-in, or they would compare as equal.
            is_shared = self.held is not None and name not in self._abstraction.clocks
            return stand_in.as_state(name) if is_shared else stand_in, stand_in.state_key
        return as_state(value, name), self.key(value, name)

    def _object_key(self, value: Any, name: str) -> Any:
        makeup = holders.makeup_of(value)
        if makeup.is_sealed:
            if isinstance(value, FunctionType):
                cells = [self.holder_key(cell, VARIABLE, f"{name}.{cell.label}") for cell in cells_of(value)]
                return value.__code__, self.key(value.__defaults__, name), *cells
            if isinstance(value, type | ModuleType):
                return value
            if (parts := holders.fixed_parts(value)) is None:
                raise Unsavable(name, f"a {type(value).__name__}, whose state cannot be saved and restored")
            return type(value), getattr(value, "__name__", None), *[self.key(each, name) for each in parts]
        if makeup.is_constant or (makeup.kind is GENERATOR and not self._with_generators):
            return value if isinstance(value, Hashable) and makeup.is_constant else type(value)
        kind = holders.kind_of(value)
        items = kind and self.holder_key(value, kind, name)
        attributes = makeup.has_dict and self.holder_key(vars(value), DICT, name, has_fields=True)
        rest = [self.holder_key(Variable(value, slot, slot), VARIABLE, f"{name}.{slot}") for slot in makeup.slots]
        rest += [self.key(each, name) for each in value] if isinstance(value, tuple | frozenset) else ()
        rest += [value] if isinstance(value, int | float | str) else []
        return _Object((type(value), items, attributes, *rest))


def as_state(value: Any, name: str) -> Any:
    """A symbolic value may mean something else after this step, so another is saved in its place."""
    kind = type(value)
    if issubclass(kind, Symbolic):
        return value.as_state(name)
    if issubclass(kind, tuple) and not holders.are_atoms(value):
        parts = [as_state(each, name) for each in value]
        if any(new is not old for new, old in zip(parts, value, strict=True)):
            return tuple.__new__(kind, parts)
    return value


def named_parts(name: str, key: Any) -> Iterator[tuple[str, Hashable]]:
    """A key, split by the fields that it is made of."""
    fields = (key[1] or key[2]) if type(key) is _Object else key
    if type(fields) is _Fields:
        for field, each in fields:
            yield from named_parts(f"{name}.{field}", each)
    else:
        yield name, key


class _Fields(tuple[Any, ...]):
    """In a key, the (name, key) pairs of an object's attributes."""


class _Object(tuple[Any, ...]):
    """In a key, an object's class, its items if it is a container, its attributes, and the rest."""
