"""Prepare plain functions for numba, and tell when users' code has to be compiled again.

numba freezes each global and closure variable into the machine code, while Python reads it anew at each call. For both
to give the same run, `users_code` follows the calls from an agent's methods and hashes the bytecode of each user's
function with the values that it reads. That hash is the code's version. It is part of a struct's type, so a change to
the code or to a value compiles a new kernel. Code that would behave differently when compiled is refused.
"""

import functools
import hashlib
import random
from collections.abc import Iterable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from rl_agents.jit.decorators import jitted
from rl_agents.jit.structs import Struct
from rl_envs.internals.cpython import assigned_attributes, why_bytecode_is_unknown
from rl_envs.state import OURS, Variable, cells_of, globals_of, is_followed, module_of, names_in

OVERLOADED = ("rl_agents.nn.matrices", "rl_agents.jit.structs")  # their functions have `overload`s for numba
ASSIGNS = "it assigns to the attribute {0}. Compiled code can only write into arrays, as in self.{0}[0] += 1"


class CannotCompile(Exception):
    """Something has to run in Python. The message says what."""


class UsersCode(NamedTuple):
    version: str  # changes with the code and with what it reads; empty if all the code is ours
    reads_data: bool  # such as a global number, which Python code could change at any step


def is_ours(value: Any) -> bool:
    """Whether a class, a function or a method is defined in `rl_agents`."""
    return str(getattr(value, "__module__", "")).startswith("rl_agents.")


def methods_of(kind: type) -> dict[str, FunctionType]:
    """Its plain methods, with the inherited ones and without the likes of `__init__`."""
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__[:-1]):
        members |= vars(base)
    return {name: each for name, each in members.items() if type(each) is FunctionType and not name.startswith("__")}


def with_jitted_helpers(function: FunctionType, callers: tuple[FunctionType, ...] = ()) -> FunctionType:
    """A copy that calls compiled forms of the plain functions that it names, so that none needs a decorator.

    `callers` are the functions that led here, so that recursion ends.
    """
    names, callers = names_in(function.__code__), (*callers, function)

    def for_numba(value: Any) -> Any:
        if _is_struct_class(value):  # as in `QLearning.update(self, step)`
            namespace = ModuleType(value.__name__)
            vars(namespace).update({name: for_numba(each) for name, each in methods_of(value).items() if name in names})
            return namespace
        if type(value) is not FunctionType or value in callers or module_of(value) in OVERLOADED:
            return value
        if _is_our_code(value) and not value.__closure__:
            return _our_helper(value)
        if _is_library_code(value):  # numba has its own form of those
            return value
        return jitted(with_jitted_helpers(value, callers))

    scope = {name: for_numba(each) if name in names else each for name, each in function.__globals__.items()}
    cells = tuple(CellType(for_numba(cell.get())) for cell in cells_of(function))
    return FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)


def users_code(kinds: Iterable[type], first_methods: Iterable[str]) -> UsersCode:
    """The users' code that these methods of these classes can reach.

    Raises `CannotCompile` if compiling would change a run. Calls are followed by name alone: `x.update` leads to the
    `update` of each class, which may find too much but never too little.
    """
    classes = [methods_of(kind) for kind in kinds]
    waiting = [methods[name] for methods in classes for name in first_methods if name in methods]
    seen, hashed, reads_data = set(), list[Any](), False
    while waiting:
        if (function := waiting.pop()) in seen:
            continue
        seen.add(function)
        names = sorted(names_in(function.__code__))
        waiting += [methods[name] for methods in classes for name in names if name in methods]
        if _is_our_code(function) and not function.__closure__:
            continue
        _check_statements(function.__code__)
        hashed.append((function.__code__.co_code, function.__code__.co_consts, names, function.__defaults__))
        for value in _outside_values(function, names):
            if isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState):
                # numba has a generator of its own in their place, which no seed of the user's reaches.
                raise CannotCompile(
                    "it draws from a global generator. Use the agent's: self.rng, or rule(q, step, rng)"
                )
            if _is_struct_class(value):
                waiting += [each for name, each in methods_of(value).items() if name in names]
            elif type(helper := getattr(value, "py_func", value)) is FunctionType and not _is_library_code(helper):
                waiting.append(helper)
            reads_data |= not (callable(value) or isinstance(value, ModuleType))
            hashed.append(_content(value))
    return UsersCode(hashlib.sha256(repr(hashed).encode()).hexdigest()[:12] if hashed else "", reads_data)


@functools.lru_cache(maxsize=1_024)
def _check_statements(code: CodeType) -> None:
    if "super" in code.co_names:
        raise CannotCompile("it calls super(). Name the class instead, as in QLearning.update(self, step)")
    if reason := why_bytecode_is_unknown():
        raise CannotCompile(reason)
    if assigned := assigned_attributes(code):
        raise CannotCompile(ASSIGNS.format(assigned[0]))


def _outside_values(function: FunctionType, names: list[str]) -> list[Any]:
    """The values of the closure variables and globals that it reads, also through modules."""
    values = [cell.get() for cell in cells_of(function)]
    modules = [each for each in values if isinstance(each, ModuleType)]
    for _ in range(2):  # as in `config.BONUS`, or `np.random.random`
        read = [vars(module)[name] for module in modules for name in names if name in vars(module)]
        values += read
        modules = [each for each in read if isinstance(each, ModuleType)]
    return values + [each.get() for each in globals_of(function, lambda _: True) if isinstance(each, Variable)]


def _content(value: Any) -> Any:
    """What numba would freeze of a value, in a form whose `repr` can be hashed."""
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple):
        return [_content(each) for each in value]
    # numba refuses a list or another object whatever it holds.
    return repr(value) if np.isscalar(value) or callable(value) else type(value)


def _is_our_code(function: FunctionType) -> bool:
    return module_of(function).partition(".")[0] in OURS


def _is_library_code(function: FunctionType) -> bool:
    return not (_is_our_code(function) or is_followed(module_of(function)))


def _is_struct_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Struct)


@functools.cache
def _our_helper(function: FunctionType) -> Any:
    return jitted(with_jitted_helpers(function))
