"""The variables that a function can reach outside its arguments: in its closure, its module and its imports."""

import contextlib
import importlib
import importlib.util
import sys
import sysconfig
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from rl_envs.internals.cpython import global_uses

INSTALLED = tuple({sysconfig.get_path(name) for name in ("purelib", "platlib", "stdlib")})
OURS = ("rl_agents", "rl_envs")
MISSING: Any = type("Missing", (), {"__repr__": lambda self: "nothing"})()


class Variable:
    """A global, a class attribute, a slot or a closure's cell. `owner` is a dict, or has it as an attribute."""

    __slots__ = ("label", "name", "owner")

    def __init__(self, owner: Any, name: str, label: str) -> None:
        self.owner, self.name, self.label = owner, name, label

    def get(self) -> Any:
        if isinstance(self.owner, dict | type):
            return (self.owner if isinstance(self.owner, dict) else vars(self.owner)).get(self.name, MISSING)
        try:
            return getattr(self.owner, self.name)
        except (AttributeError, ValueError):  # an empty slot, or an empty cell
            return MISSING

    def set(self, value: Any) -> None:
        if self.get() is value:
            return
        kind: Any = type if isinstance(self.owner, type) else object  # past a frozen class's own __setattr__
        is_dict = isinstance(self.owner, dict)
        if value is MISSING:
            (dict.__delitem__ if is_dict else kind.__delattr__)(self.owner, self.name)
        else:
            (dict.__setitem__ if is_dict else kind.__setattr__)(self.owner, self.name, value)


def is_users(module: str) -> bool:
    """Whether a module is a script or work in progress, rather than ours, Python's or an installed one."""
    top = module.partition(".")[0]
    if top in OURS or top in sys.builtin_module_names:
        return False
    loaded = sys.modules.get(module) or sys.modules.get(top)
    place = getattr(loaded, "__file__", None) or next(iter(getattr(loaded, "__path__", ())), None)
    if top == "__main__" or place is None:
        return top not in sys.stdlib_module_names
    return not (place.startswith(INSTALLED) or "site-packages" in place)


def module_of(function: FunctionType) -> str:
    """Where its code was written. `__module__` may have been copied from a function that it wraps."""
    return str(function.__globals__.get("__name__", "__main__"))


def cells_of(function: FunctionType) -> list[Variable]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return [Variable(cell, "cell_contents", name) for name, cell in cells]


def globals_of(function: FunctionType, is_followed: Callable[[str], bool]) -> Iterator[Variable | ModuleType]:
    """The module variables that a function names, and the modules that it imports whole.

    Of a module that `is_followed` and is only used as in `config.BONUS`, just that variable counts.
    """
    uses, scope = global_uses(function.__code__), function.__globals__
    reads_any = any(chain[0] in ("globals", "eval") for chain in uses.chains)
    for chain in [(name,) for name in public_names(scope)] if reads_any else uses.chains:
        if chain[0] in scope or chain[0] in uses.stored:
            variable = global_variable(scope, chain[0])
            for name in chain[1:]:
                module = variable.get()
                if not (isinstance(module, ModuleType) and is_followed(module.__name__)):
                    break
                variable = global_variable(vars(module), name)
            yield variable
    for written, names in uses.imports:
        with contextlib.suppress(ImportError, ValueError):  # the function may never get to that line
            name = importlib.util.resolve_name(written, scope.get("__package__"))
            top = name.partition(".")[0]
            if top in sys.modules or (spec := importlib.util.find_spec(top)) is None:
                is_local = top in sys.modules and is_followed(top)
            else:
                is_local = not str(spec.origin).startswith(INSTALLED) and top not in sys.stdlib_module_names
            if is_local and top not in OURS:
                module = importlib.__import__(name, fromlist=names or ("__name__",))
                yield from (global_variable(vars(module), each) for each in names) if names else [module]


def names_in(code: CodeType) -> set[str]:
    """Of the attributes, globals and closure variables that some code uses."""
    inner = (names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return {*code.co_names, *code.co_freevars}.union(*inner)


def global_variable(scope: dict[str, Any], name: str) -> Variable:
    return Variable(scope, name, f"{scope.get('__name__', '__main__')}.{name}")


def class_variables(kind: type) -> list[Variable]:
    """Its attributes and methods, without what Python keeps in a class of its own accord."""
    members = [name for name, value in vars(kind).items() if not name.startswith(("__", "_abc_")) or _is_method(value)]
    return [Variable(kind, name, f"{kind.__qualname__}.{name}") for name in members]


def public_names(scope: dict[str, Any]) -> list[str]:
    return [name for name in scope if not name.startswith(("__", "@"))]


def _is_method(value: Any) -> bool:
    return isinstance(value, FunctionType | staticmethod | classmethod)
