"""What the mutable objects of an env hold at one moment: to put back, and as a key that equal moments share."""

import contextlib
import operator
from collections.abc import Collection, Hashable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.state import holders
from rl_envs.state.errors import Refusal
from rl_envs.state.holders import ARRAY, ATOMS, DEQUE, DICT, GENERATOR, LIST, SET, VARIABLE, Kind
from rl_envs.state.snapshot import Place
from rl_envs.state.symbolic import Symbolic
from rl_envs.state.variables import Variable, cells_of

Held = tuple[Any, Kind, Any]  # a holder, its kind and its contents


class Contents:
    """Positions share one of these for as long as none of its objects changes."""

    __slots__ = ("_watch", "held", "keys", "number", "roots")

    def __init__(self, held: list[Held], roots: list[Any], keys: tuple[Any, ...] = (), number: int = 0) -> None:
        self.held, self.roots, self.keys, self.number = held, roots, keys, number
        self._watch: Watch | None = None

    def are_unchanged(self) -> bool:
        self._watch = self._watch or Watch(self.held)
        return self._watch.is_unchanged()


class Watch:
    """Tells quickly whether holders still have their contents: by `==` on all at once, and by what that overlooks.

    It overlooks the order of a dict, and a value that has given way to an equal one. The order of
    attributes, in the dicts whose ids are `scopes`, does not count; nor do the entries in `moving`.
    """

    def __init__(
        self, held: list[Held], scopes: Collection[int] = (), moving: Collection[tuple[int, str]] = ()
    ) -> None:
        direct = [each for each in held if each[1] in (DICT, LIST, SET, DEQUE)]
        self._others = [each for each in held if each[1] not in (DICT, LIST, SET, DEQUE)]
        self._containers, self._copies = [each[0] for each in direct], [each[2] for each in direct]
        ordered = [each for each in direct if each[1] is DICT and len(each[2]) > 1 and id(each[0]) not in scopes]
        self._dicts, self._orders = [each[0] for each in ordered], [list(each[2]) for each in ordered]
        entries = [
            (holder, key, value)
            for holder, kind, contents in direct
            if kind is DICT or not _are_atoms(contents)
            for key, value in (contents.items() if kind is DICT else () if kind is SET else enumerate(contents))
            if type(value) not in ATOMS and _has_equals(value) and (id(holder), key) not in moving
        ]
        self._owners: list[Any]
        self._owners, self._keys, self._values = ([each[at] for each in entries] for at in range(3))

    def is_unchanged(self) -> bool:
        try:
            if self._containers != self._copies or (self._dicts and list(map(list, self._dicts)) != self._orders):
                return False
        except (ValueError, RuntimeError):  # an array or a tensor has given way to another
            return False
        if self._values and not all(map(operator.is_, map(operator.getitem, self._owners, self._keys), self._values)):
            return False
        return not self._others or all(
            holders.is_unchanged(kind, holder, saved) for holder, kind, saved in self._others
        )


def _are_atoms(values: Any) -> bool:
    """A log of thousands of numbers is seen through at each step, so this loop is left to C."""
    return ATOMS.issuperset(map(type, values))


def _has_equals(value: Any) -> bool:
    """Whether another object could be equal to this one, and yet make a difference."""
    if type(value) is tuple:
        return any(type(each) not in ATOMS and _has_equals(each) for each in value)
    is_harmless = isinstance(value, gym.Space | MethodType) or holders.makeup_of(value).is_constant
    return type(value).__eq__ is not object.__eq__ and not is_harmless


class Describer:
    """Saves the objects that it is shown into `held`, and gives their keys. `known` objects stand for themselves."""

    def __init__(self, known: Collection[int], ignored: Collection[str], with_generators: bool) -> None:
        self._known, self._ignored, self._with_generators = known, ignored, with_generators
        self.begin()

    def begin(self) -> None:
        self.held: list[Held] = []
        self._met: dict[int, int] = {}

    def key(self, value: Any) -> Hashable:
        kind = type(value)
        if kind in ATOMS:
            return value
        if kind is tuple:
            return tuple(map(self.key, value))
        if (address := id(value)) in self._known:
            return Variable, address
        if address in self._met:  # it matters that two attributes are one object
            return Contents, self._met[address]
        self._met[address] = len(self._met)
        if kind is np.ndarray and not value.dtype.hasobject:
            key = self.holder_key(value, ARRAY)
            if isinstance(base := value.base, np.ndarray):  # a write to a view also changes what it shows
                return key, self.key(base), value.ctypes.data - base.ctypes.data, value.strides
            return key
        return (list, self.holder_key(value, LIST)) if kind is list else self._object_key(value)

    def holder_key(self, holder: Any, kind: Kind) -> Hashable:
        contents = kind.read(holder)
        self.held.append((holder, kind, contents))
        if kind.is_flat:
            return (contents, holder.shape, holder.dtype) if kind is ARRAY else contents
        if kind is DICT:
            key, ignored = self.key, self._ignored
            pairs = [(key(name), self.save(each) if name in ignored else key(each)) for name, each in contents.items()]
            return _Fields(pairs) if holders.is_record(contents) else tuple(pairs)
        return (frozenset if kind is SET else tuple)(contents if _are_atoms(contents) else map(self.key, contents))

    def save(self, value: Any) -> Hashable:
        """For an ignored value, as far as it can be saved. All such have the same key."""
        with contextlib.suppress(Refusal):
            self.key(value)
        return None

    def _object_key(self, value: Any) -> Any:
        makeup = holders.makeup_of(value)
        if isinstance(value, Symbolic):
            raise Refusal("a continuous draw, from random or uniform")
        if makeup.is_sealed:
            if isinstance(value, FunctionType):
                cells = [self.holder_key(cell, VARIABLE) for cell in cells_of(value)]
                return value.__code__, self.key(value.__defaults__), *cells
            if isinstance(value, type | ModuleType):
                return value
            if (parts := holders.fixed_parts(value)) is None:
                raise Refusal(f"a {type(value).__name__}, whose state cannot be saved and restored")
            return type(value), getattr(value, "__name__", None), *map(self.key, parts)
        if makeup.is_constant or (makeup.kind is GENERATOR and not self._with_generators):
            return value if isinstance(value, Hashable) and makeup.is_constant else type(value)
        kind = holders.kind_of(value)
        items, attributes = (
            kind and self.holder_key(value, kind),
            makeup.has_dict and self.holder_key(vars(value), DICT),
        )
        rest = [self.holder_key(Variable(value, name, name), VARIABLE) for name in makeup.slots]
        rest += map(self.key, value) if isinstance(value, tuple | frozenset) else ()
        rest += [value] if isinstance(value, int | float | str) else []
        return _Object((type(value), items, attributes, *rest))


def named_parts(place: Place, key: Any) -> Iterator[tuple[Place, Hashable]]:
    """A key, split by the attributes that it is made of."""
    fields = (key[1] or key[2]) if type(key) is _Object else key
    if type(fields) is _Fields and not place.is_outside:
        for name, each in fields:
            yield from named_parts(place.inside(name), each)
    else:
        yield place, key


class _Fields(tuple[Any, ...]):
    """In a key, the (name, key) pairs of an object's attributes."""


class _Object(tuple[Any, ...]):
    """In a key, an object's class, its items if it is a container, its attributes, and the rest."""
