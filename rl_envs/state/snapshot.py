"""Save all that some objects can reach, and put it back in place.

A copy of an env is not the env: its closures still read the original, and `EzPickle` runs its constructor again. So
the env itself is played, between a `Snapshot` and its `restore`.
"""

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from rl_envs.env.layers import STOCK_PACKAGES
from rl_envs.internals.numba import numba_generators
from rl_envs.state import holders
from rl_envs.state.holders import ATOMS, DICT, GENERATOR, VARIABLE, Kind
from rl_envs.state.variables import (
    MISSING,
    Variable,
    cells_of,
    class_variables,
    global_variable,
    globals_of,
    is_users,
    module_of,
    public_names,
)

MAX_SAVED_BYTES = 100_000_000  # of one array. A larger one is a data set or a replay buffer, which playing leaves alone
AGE = 1_000_000
CACHED_FUNCTION = type(functools.cache(len))


class Place(NamedTuple):
    """Where an object was found, for messages."""

    name: str  # the attributes that lead to it from a root, with dots between them; or the variable that does
    is_outside: bool = False  # reached through code, not through attributes
    attribute: str = ""  # the last attribute or variable on the way

    @property
    def top(self) -> str:
        return self.name if self.is_outside else self.name.partition(".")[0]

    def inside(self, name: str) -> "Place":
        path = self.name if self.is_outside else f"{self.name}.{name}" if self.name else name
        return Place(path, self.is_outside, name)

    def is_within(self, name: str) -> bool:
        return self.name == name or self.name.startswith(f"{name}.")


class Saved(NamedTuple):
    holder: Any
    kind: Kind
    contents: Any
    place: Place


class Snapshot:
    """The contents of every container, array, generator and variable that the roots, or their users' code, can reach.

    Objects for which `stops` is true are not looked into; they are listed in `stopped`. Those that keep their state in
    compiled code cannot be saved; they are listed in `sealed`. So are pandas's, unless it `saves_frames`, which is too
    slow for what is checked after each step of an env.
    """

    def __init__(
        self,
        roots: Iterable[Any],
        stops: Callable[[Any, Place], bool] = lambda value, place: False,
        saves_frames: bool = False,
    ) -> None:
        self._saves_frames = saves_frames
        self.saved: list[Saved] = []
        self.objects: dict[int, tuple[Any, Place]] = {}  # all that was met, which keeps their ids taken
        self.scopes: set[int] = set()  # the ids of the dicts that hold objects' attributes
        self.shared: set[int] = set()  # the ids of the objects that were met more than once
        self.stopped: list[Any] = []
        self.sealed: list[tuple[Any, Place]] = []
        roots = list(roots)
        self._stops, self._variables = stops, set[tuple[int, str]]()
        self._packages = {_package(type(root).__module__) for root in roots} - {*STOCK_PACKAGES, "builtins", "torch"}
        # Attributes come before code, so that what both lead to is known by its attribute.
        self._waiting: deque[tuple[Any, Place]] = deque((root, Place("")) for root in roots)
        self._code: deque[tuple[Any, Place]] = deque()
        while self._waiting or self._code:
            value, place = (self._waiting or self._code).popleft()
            if id(value) not in self.objects:
                self.objects[id(value)] = value, place
                self._visit(value, place)
            else:
                self.shared.add(id(value))
        self.has_numba_code = any(_package(type(value).__module__) == "numba" for value, _ in self.objects.values())
        for generator in numba_generators() if self.has_numba_code else ():
            self._save(generator, GENERATOR, Place("numba's compiled code", True))

    @property
    def generators(self) -> list[Any]:
        return [each.holder for each in self.saved if each.kind is GENERATOR]

    @property
    def functions(self) -> list[FunctionType]:
        """Those of users."""
        found = (value for value, _ in self.objects.values() if isinstance(value, FunctionType))
        return [each for each in found if self._is_followed(module_of(each))]

    @property
    def caches(self) -> list[Any]:
        """Users' functions under `functools.cache` or `lru_cache`, whose entries cannot be saved."""
        found = (value for value, _ in self.objects.values() if isinstance(value, CACHED_FUNCTION))
        return [each for each in found if self._is_followed(each.__module__)]

    def changes(self, *, generators: bool = True) -> list[Saved]:
        watched = self.saved if generators else [each for each in self.saved if each.kind is not GENERATOR]
        return [each for each in watched if not holders.is_unchanged(each.kind, each.holder, each.contents)]

    def restore(self) -> None:
        for holder, kind, contents, _ in self.changes():
            kind.write(holder, contents)

    @contextlib.contextmanager
    def restoring(self) -> Iterator["Snapshot"]:
        try:
            yield self
        finally:
            self.restore()

    def replace(
        self, stand_ins: dict[int, Any], also_in: Iterable[Any] = ()
    ) -> list[tuple[Callable[[Any], None], Any]]:
        """Wherever a holder refers to an object whose id is a key, make it refer to the stand-in.

        Returns a function that writes to each such place, with what was there.
        """

        def swapped(value: Any) -> Any:
            if type(value) is not tuple or id(value) in stand_ins:
                return stand_ins.get(id(value), value)
            parts = tuple(map(swapped, value))
            return value if all(new is old for new, old in zip(parts, value, strict=True)) else parts

        replaced = []
        for holder in [*(each.holder for each in self.saved), *also_in] if stand_ins else ():
            kind = holders.kind_of(holder)
            entries: Any = holder.items() if kind is DICT else enumerate(holder) if kind is holders.LIST else ()
            for key, value in [(None, holder.get())] if kind is VARIABLE else list(entries):
                if type(value) not in ATOMS and (new := swapped(value)) is not value:
                    base: Any = dict if kind is DICT else list  # past a read-only subclass
                    put: Any = holder.set if kind is VARIABLE else functools.partial(base.__setitem__, holder, key)
                    put(new)
                    replaced.append((put, value))
        return replaced

    def changed_names(self) -> list[str]:
        """The attributes and variables that differ now, generators apart."""
        names = []
        for holder, kind, contents, place in self.changes(generators=False):
            if not place.name and kind is DICT:
                names += [str(name) for name in holder if holder[name] is not contents.get(name, MISSING)]
            else:
                names.append(place.name)
        return list(dict.fromkeys(names))

    def age(self) -> None:
        """Move each number that has changed far on in the same direction, as a very long run would."""
        for holder, kind, contents, _ in self.changes():
            if kind is VARIABLE:
                holder.set(_aged(contents[0], holder.get()))
            for name in contents.keys() & holder.keys() if kind is DICT else ():
                holder[name] = _aged(contents[name], holder[name])

    def _visit(self, value: Any, place: Place) -> None:
        if self._stops(value, place):
            self.stopped.append(value)
        elif isinstance(value, FunctionType | ModuleType | type):
            self._visit_code(value, place)
        elif self._saves_frames and holders.is_frame(value):
            self._save(value, holders.FRAME, place)
        elif (parts := holders.fixed_parts(value)) is not None:
            self._add(parts, place)
        elif not (makeup := holders.makeup_of(value)).is_constant:
            if (kind := holders.kind_of(value)) and getattr(value, "nbytes", 0) <= MAX_SAVED_BYTES:
                self._add_members(value, kind, place, kind is DICT and holders.is_record(value))
            if makeup.has_dict and id(vars(value)) not in self.objects:
                self.objects[id(vars(value))] = vars(value), place
                self.scopes.add(id(vars(value)))
                self._add_members(vars(value), DICT, place, True)
            for name in makeup.slots:
                self._add_variable(Variable(value, name, name), place.inside(name))
            if makeup.is_sealed:
                self.sealed.append((value, place))
            self._code.append((type(value), place))

    def _visit_code(self, value: Any, place: Place) -> None:
        found: list[Any] = []
        if isinstance(value, FunctionType):
            found += [*cells_of(value), *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
            if self._is_followed(module_of(value)):
                found += [*globals_of(value, self._is_followed), vars(value)]
        elif isinstance(value, type):
            found += [*value.__bases__, *class_variables(value)] if self._is_followed(value.__module__) else []
            found += [] if found else [getattr(value, verb) for verb in ("step", "reset") if hasattr(value, verb)]
        elif self._is_followed(value.__name__):
            found += [global_variable(vars(value), name) for name in public_names(vars(value))]
        for each in found:
            if isinstance(each, Variable):
                self._add_variable(each, Place(each.label, True, each.label.rpartition(".")[2]))
            elif type(each) not in ATOMS:
                self._code.append((each, Place(place.name or value.__name__, True)))

    def _add_variable(self, variable: Variable, place: Place) -> None:
        if (key := (id(variable.owner), variable.name)) not in self._variables:
            self._variables.add(key)
            if _is_definition(value := variable.get()):
                self._code.append((value, place))
            else:
                self._add(self._save(variable, VARIABLE, place), place)

    def _add_members(self, holder: Any, kind: Kind, place: Place, by_name: bool) -> None:
        contents = self._save(holder, kind, place)
        if not by_name:
            return self._add(holders.members(kind, contents), place)
        for name, value in contents.items():
            if type(value) not in ATOMS:
                self._add(
                    [value],
                    place.inside(name)
                    if id(holder) in self.scopes
                    else place.inside(name)._replace(attribute=place.attribute),
                )

    def _add(self, values: Iterable[Any], place: Place) -> None:
        queue = self._code if place.is_outside else self._waiting
        queue.extend([(value, place) for value in values if type(value) not in ATOMS])

    def _save(self, holder: Any, kind: Kind, place: Place) -> Any:
        self.saved.append(Saved(holder, kind, kind.read(holder), place))
        return self.saved[-1].contents

    def _is_followed(self, module: str) -> bool:
        return _package(module) in self._packages or is_users(module)


def _aged(before: Any, now: Any) -> Any:
    """A number that has moved, moved far on."""
    if not (holders.is_number(before) and holders.is_number(now)):
        return now
    return now + (AGE if now > before else -AGE) if now != before and np.dtype(type(now)).itemsize > 2 else now


def _is_definition(value: Any) -> bool:
    """What a `def`, `class` or `import` has bound, and no program binds again."""
    return isinstance(value, FunctionType | ModuleType | type | property | staticmethod | classmethod)


def _package(module: str) -> str:
    return str(module).partition(".")[0]
