"""A hash of a value as it is in memory, with all the users' code that it can reach, and nothing else.

Code is hashed function by function, without comments, docstrings or line numbers. A library counts by its version.
"""

import contextlib
import dis
import functools
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from rl_envs.env.tabular import Cache
from rl_envs.model import MDP
from rl_envs.model.observations import Observations
from rl_envs.state import holders
from rl_envs.state.generators import shared_generators
from rl_envs.state.variables import (
    OURS,
    Variable,
    cells_of,
    class_variables,
    global_variable,
    globals_of,
    is_users,
    module_of,
    public_names,
)


class Fingerprint:
    """`variables` lists each module variable and class attribute that was reached, with a hash of its own value.

    `on_path` is given each text and path, and what it returns is hashed with it.
    """

    def __init__(self, on_path: Callable[[Any], Any] = lambda path: None) -> None:
        self.variables: list[tuple[Variable, str]] = []
        self._on_path, self._skipped = on_path, set(map(id, shared_generators().values()))
        self._inner: dict[int, Any] = {}
        self._waiting: list[Variable] = []
        self._noted: set[tuple[int, str]] = set()
        self._known: dict[int, tuple[Any, str]] = {}

    def of(self, value: Any, looking_through: Iterable[Any] = ()) -> str:
        """The wrappers in `looking_through` count as the env inside them."""
        self._inner |= {id(wrapper): wrapper.env for wrapper in looking_through}
        own = self.shallow(value)
        while self._waiting:
            variable = self._waiting.pop()
            self.variables.append((variable, self.shallow(variable.get())))
        return _hash([own, sorted((variable.label, digest) for variable, digest in self.variables)])

    def shallow(self, value: Any) -> str:
        """The hash without the variables that the value leads to."""
        self._known = {}
        return _hash(self._describe(value))

    def _describe(self, value: Any) -> Any:
        if isinstance(value, str | PurePath):
            return str(value), self._on_path(value)
        if type(value) in holders.ATOMS:
            return value
        if type(value) is tuple:
            return tuple(map(self._describe, value))
        if id(value) in self._skipped or isinstance(value, Cache):
            return None
        if id(value) in self._inner:
            return self._describe(self._inner[id(value)])
        if id(value) not in self._known:
            self._known[id(value)] = value, f"cycle {len(self._known)}"
            self._known[id(value)] = value, _hash(self._content(value))
        return self._known[id(value)][1]

    def _content(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, ModuleType):
            if is_followed(value.__name__):
                self._note(global_variable(vars(value), name) for name in public_names(vars(value)))
            return _release(value.__name__)
        if isinstance(value, MDP):
            layout = [value.grid, value.state_labels, value.action_labels, repr(value.actions.space), value.truncated]
            return value.digest, self._describe((*layout, value.coordinate_names, value.observations))
        if isinstance(value, Observations | EnvSpec):
            cached = {
                name for name in dir(type(value)) if isinstance(getattr(type(value), name), functools.cached_property)
            }
            own = {name: each for name, each in vars(value).items() if name not in cached}
            return self._describe((type(value), own, getattr(value, "observation_ids", None)))
        if isinstance(value, set | frozenset):
            return sorted(repr(self._describe(each)) for each in value)
        if isinstance(wrapped := getattr(value, "py_func", None) if callable(value) else None, FunctionType):
            return self._describe(wrapped)
        if (parts := holders.fixed_parts(value)) is not None:
            parts = parts or _pickled_parts(value)
            return self._describe((type(value), getattr(value, "__name__", None), *parts))
        return self._describe(type(value)), self._state(value)

    def _state(self, value: Any) -> Any:
        makeup, kind = holders.makeup_of(value), holders.kind_of(value)
        if makeup.is_constant:
            return re.sub(r"0x[0-9a-f]+", "", repr(value))
        state: list[Any] = [value] if isinstance(value, int | float) else []
        if kind is not None:
            contents = kind.read(value)
            state.append(
                hashlib.sha256(contents).hexdigest() if kind.is_flat else tuple(holders.members(kind, contents))
            )
            state += [str(value.dtype), value.shape] if isinstance(value, np.ndarray) else []
            state.append(getattr(value, "default_factory", None))
        if makeup.has_dict:
            state += sorted(vars(value).items())
        if makeup.is_sealed:
            with contextlib.suppress(Exception):  # then it is something like a connection, which holds no setting
                state.append(hashlib.sha256(pickle.dumps(value)).hexdigest())
        return self._describe((*state, *(Variable(value, name, name).get() for name in makeup.slots)))

    def _function(self, function: FunctionType) -> Any:
        module, cells = module_of(function), tuple(cell.get() for cell in cells_of(function))
        if not is_followed(module):
            return _release(module), function.__qualname__, self._describe(cells)
        found = list(globals_of(function, is_followed))
        self._note(each for each in found if isinstance(each, Variable))
        self._note_definition(function)
        modules = [each for each in found if isinstance(each, ModuleType)]
        given = function.__defaults__, function.__kwdefaults__, vars(function)
        return self._code(function.__code__), self._describe((*cells, *given, *modules))

    def _code(self, code: CodeType) -> Any:
        steps = [
            (name, self._code(argument) if isinstance(argument, CodeType) else self._describe(argument))
            for name, argument in _instructions(code)
        ]
        if {"environ", "getenv"} & set(code.co_names):
            steps += [
                (name, os.environ.get(name)) for name in code.co_consts if isinstance(name, str) and name.isidentifier()
            ]
        return steps, code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable

    def _class(self, kind: type) -> Any:
        if not kind.__flags__ & holders.HEAP_TYPE:
            return kind.__module__, kind.__qualname__
        members = class_variables(kind)
        if not is_followed(kind.__module__):  # only what a user has patched
            members = [
                each for each in members if isinstance(each.get(), FunctionType) and is_users(module_of(each.get()))
            ]
        name: tuple[Any, ...] = _release(kind.__module__), kind.__qualname__, self._describe(kind.__bases__)
        if is_followed(kind.__module__) and (fields := vars(kind).get("__pydantic_fields__")):  # it holds the defaults
            name += (self._describe(tuple((key, each.default, each.default_factory) for key, each in fields.items())),)
        if is_importable(kind):
            self._note(members)
            return name
        return name, self._describe(tuple((each.name, each.get()) for each in members))

    def _note_definition(self, function: FunctionType) -> None:
        if function.__globals__.get(function.__qualname__) is function:
            self._note([global_variable(function.__globals__, function.__qualname__)])

    def _note(self, variables: Iterable[Variable]) -> None:
        for variable in variables:
            if (key := (id(variable.owner), variable.name)) not in self._noted:
                self._noted.add(key)
                self._waiting.append(variable)


def is_followed(module: str) -> bool:
    """Whether a module counts by its code: it is the user's, or is installed but names no version."""
    top = str(module).partition(".")[0]
    if top in OURS or (top in sys.stdlib_module_names and top != "__main__"):
        return False
    return is_users(str(module)) or not hasattr(sys.modules.get(top), "__version__")


def is_importable(kind: type) -> bool:
    found: Any = sys.modules.get(kind.__module__) if kind.__module__ != "__main__" else None
    for name in kind.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is kind


def _pickled_parts(value: Any) -> list[Any]:
    """What `pickle` would make a compiled callable from, such as the 1 of `itemgetter(1)`."""
    try:
        return [value.__reduce__()] if callable(value) else []
    except Exception:  # compiled classes refuse in their own ways
        return []


def _release(module: str) -> tuple[str, str]:
    is_versioned = not is_followed(module) and module.partition(".")[0] not in sys.stdlib_module_names
    return module, str(getattr(sys.modules.get(module.partition(".")[0]), "__version__", "")) if is_versioned else ""


@functools.lru_cache(maxsize=4_096)
def _instructions(code: CodeType) -> list[tuple[str, Any]]:
    return [(step.opname, step.argval) for step in dis.get_instructions(code)]


def _hash(description: Any) -> str:
    return hashlib.sha256(repr(description).encode(errors="backslashreplace")).hexdigest()[:16]
