"""A hash of everything that decides a run's result, users' own code included, and of nothing else.

Code in a script is hashed function by function, so that changing the number of seeds beside it keeps its runs.
"""

import functools
import hashlib
import inspect
import sys
import sysconfig
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from rl_envs import MDP

INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))
# What Python, and pickling, keep in a class of their own accord.
BOOKKEEPING = {"__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}


def fingerprint(value: Any) -> str:
    return hashlib.sha256(repr(_describe(value, ())).encode()).hexdigest()[:16]


def _describe(value: Any, parents: tuple[int, ...]) -> Any:
    if value is None or isinstance(value, bool | int | float | str | bytes):
        return value
    if id(value) in parents:
        return "cycle"
    describe = functools.partial(_describe, parents=(*parents, id(value)))
    if isinstance(value, dict | set | frozenset):
        return sorted(repr(describe(each)) for each in (value.items() if isinstance(value, dict) else value))
    if isinstance(value, list | tuple):
        return [describe(each) for each in value]
    if isinstance(value, MDP):
        return value.digest, describe(value.grid), repr(value.state_labels)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, ModuleType):
        return _module(value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, describe(value.co_consts)
    return _describe_code(getattr(value, "py_func", value), describe)


def _describe_code(value: Any, describe: Any) -> Any:
    if isinstance(value, staticmethod | classmethod):
        return describe(value.__func__)
    if isinstance(value, property | functools.cached_property):
        return describe(value.fget if isinstance(value, property) else value.func)
    if inspect.isclass(value) or inspect.isfunction(value):
        module, name = sys.modules.get(value.__module__), value.__qualname__
        if module is not None and _is_installed(module) and vars(module).get(name) is value:
            return name, _module(module)
        if inspect.isclass(value):
            members = {name: member for name, member in vars(value).items() if name not in BOOKKEEPING}
            return value.__qualname__, describe(value.__bases__), describe(members)
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != type(cell)()]
        is_users = module is None or not _is_installed(module)
        used = {
            name: value.__globals__[name] for name in _names(value.__code__) if is_users and name in value.__globals__
        }
        return describe([value.__code__, value.__defaults__, value.__kwdefaults__, cells, used])
    try:
        parts = value.__reduce_ex__(4)
    except TypeError:  # a lock or an open file, say, which holds no setting
        return type(value).__qualname__
    if inspect.isroutine(value) and isinstance(parts, str):
        return parts
    return describe(parts if isinstance(parts, str) else [*parts[:3], *(list(each or ()) for each in parts[3:5])])


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _is_installed(module: ModuleType) -> bool:
    if module.__name__ == "__main__":
        return False
    is_ours = module.__name__.partition(".")[0] in ("rl_agents", "rl_envs")
    return is_ours or (getattr(module, "__file__", None) or INSTALLED[0]).startswith(INSTALLED)


def _module(module: ModuleType) -> tuple[Any, ...]:
    path = Path(getattr(module, "__file__", None) or "")
    source = hashlib.sha256(path.read_bytes()).hexdigest() if path.suffix == ".py" and path.is_file() else None
    return module.__name__, str(getattr(sys.modules.get(module.__name__.partition(".")[0]), "__version__", "")), source
