"""A hash of everything that decides a run's result, users' own code included, and of nothing else.

Code in a script is hashed function by function, so that changing the number of seeds beside it keeps its runs.
"""

import contextlib
import dis
import functools
import hashlib
import inspect
import sys
from collections.abc import Collection, Iterator, Mapping
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from rl_agents.experiments.sources import is_library
from rl_envs import MDP

# What Python, and pickling, keep in a class of their own accord.
BOOKKEEPING = {"__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}


def fingerprint(value: Any) -> tuple[str, set[str]]:
    """The hash of a value as it is in memory, and the modules whose files must be hashed too."""
    walk = _Walk()
    return hashlib.sha256(repr(walk.describe(value)).encode()).hexdigest()[:16], walk.modules


class _Walk:
    def __init__(self) -> None:
        self.modules: set[str] = set()
        self._open: list[int] = []

    def describe(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | str | bytes):
            return value
        if id(value) in self._open:
            return "cycle"
        self._open.append(id(value))
        try:
            return self._data(value)
        finally:
            self._open.pop()

    def _data(self, value: Any) -> Any:
        if isinstance(value, Mapping | set | frozenset):
            return sorted(
                repr(self.describe(each)) for each in (value.items() if isinstance(value, Mapping) else value)
            )
        if isinstance(value, list | tuple):
            return [self.describe(each) for each in value]
        if isinstance(value, MDP):
            return value.digest, self.describe([value.grid, value.state_labels, value.action_labels])
        if isinstance(value, np.ndarray) and value.dtype != object:
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, ModuleType):
            return self._module(value.__name__)
        if isinstance(value, CodeType):
            self.modules.update(_imported(value))
            return value.co_code, value.co_names, self.describe(value.co_consts)
        if isinstance(value, property | functools.cached_property):
            return self.describe(value.fget if isinstance(value, property) else value.func)
        if inspect.isclass(value) or inspect.isfunction(value):
            return self._class_or_function(value)
        if inspect.isfunction(wrapped := getattr(value, "__wrapped__", None)) and not inspect.ismethod(value):
            return self.describe(wrapped)  # a static method, or a cached or compiled function
        return self._state(value)

    def _class_or_function(self, value: Any) -> Any:
        module, name = str(value.__module__), value.__qualname__
        is_users = not is_library(module)
        self.modules.add(module)
        if not is_users and getattr(sys.modules.get(module), name, None) is value:
            return name, self._module(module)
        if inspect.isclass(value):
            members = {key: member for key, member in vars(value).items() if key not in BOOKKEEPING}
            return name, self.describe([value.__bases__, members])
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != type(cell)()]
        used = {key: value.__globals__[key] for key in _names(value.__code__) if is_users and key in value.__globals__}
        return self.describe([value.__code__, value.__defaults__, value.__kwdefaults__, cells, used])

    def _module(self, name: str) -> tuple[str, str]:
        self.modules.add(name)
        return name, str(getattr(sys.modules.get(name.partition(".")[0]), "__version__", ""))

    def _state(self, value: Any) -> Any:
        with contextlib.suppress(TypeError):
            parts = value.__reduce_ex__(4)
            return self.describe(
                parts if isinstance(parts, str) else [*parts[:3], *(list(each or ()) for each in parts[3:5])]
            )
        # What cannot be pickled is a view of other data, or else something like a lock, which holds no setting.
        return self.describe(list(value)) if isinstance(value, Collection) else type(value).__qualname__


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _imported(code: CodeType) -> Iterator[str]:
    """The user's modules that a function imports in its body."""
    names, base = [], ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            names.append(base := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            names.append(f"{base}.{instruction.argval}")
    return (name for name in names if name.partition(".")[0] and not is_library(name))
