"""Prepare plain functions for numba, and find the outside values that it would freeze into them."""

import dis
import functools
import hashlib
import random
from collections.abc import Iterable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from rl_agents.jit.compiling import jitted
from rl_envs.extraction.fingerprint import is_followed
from rl_envs.extraction.variables import OURS, Variable, cells_of, globals_of, module_of, names_in

OVERLOADED = ("rl_agents.nn.matrices", "rl_agents.jit.structs")  # they have compiled forms of their own
ASSIGNS = "it assigns to the attribute {0}. Compiled code can only write into arrays, as in self.{0}[0] += 1"


class CannotCompile(Exception):
    """Something has to run in Python. The message says what."""


class UsersCode(NamedTuple):
    version: str  # changes with the code and with what it reads; empty if all the code is ours
    reads_data: bool  # such as a global number, which Python code could change at any step


def is_ours(value: Any) -> bool:
    """Of a class, a function or a method."""
    return str(getattr(value, "__module__", "")).startswith("rl_agents.")


def methods_of(kind: type) -> dict[str, FunctionType]:
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__[:-1]):
        members |= vars(base)
    return {name: each for name, each in members.items() if type(each) is FunctionType and not name.startswith("__")}


def with_jitted_helpers(function: FunctionType, callers: tuple[FunctionType, ...] = ()) -> FunctionType:
    """A copy that calls compiled forms of the plain functions that it names, so that none needs a decorator."""
    names, callers = names_in(function.__code__), (*callers, function)

    def for_numba(value: Any) -> Any:
        if isinstance(value, type) and hasattr(value, "members"):  # as in `QLearning.update(self, step)`
            namespace = ModuleType(value.__name__)
            vars(namespace).update({name: for_numba(each) for name, each in methods_of(value).items() if name in names})
            return namespace
        if type(value) is not FunctionType or value in callers or module_of(value) in OVERLOADED:
            return value
        if _is_our_code(value) and not value.__closure__:
            return _our_helper(value)
        is_library = not (_is_our_code(value) or is_followed(module_of(value)))  # numba has its own form of those
        return value if is_library else jitted(with_jitted_helpers(value, callers))

    scope = {name: for_numba(each) if name in names else each for name, each in function.__globals__.items()}
    cells = tuple(CellType(for_numba(cell.get())) for cell in cells_of(function))
    return FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)


def users_code(kinds: Iterable[type], first_methods: Iterable[str]) -> UsersCode:
    """What is reached from these methods of these classes. Raises `CannotCompile` if compiling would change a run."""
    classes = [methods_of(kind) for kind in kinds]
    waiting = [methods[name] for methods in classes for name in first_methods if name in methods]
    seen, found, reads_data = set(), list[Any](), False
    while waiting:
        if (function := waiting.pop()) in seen:
            continue
        seen.add(function)
        names = sorted(names_in(function.__code__))
        waiting += [methods[name] for methods in classes for name in names if name in methods]
        if _is_our_code(function) and not function.__closure__:
            continue
        _check_statements(function.__code__)
        found.append((function.__code__.co_code, function.__code__.co_consts, names, function.__defaults__))
        for value in _outside_values(function, names):
            if isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState):
                # numba has a generator of its own in their place, which no seed of the user's reaches.
                raise CannotCompile(
                    "it draws from a global generator. Use the agent's: self.rng, or rule(q, step, rng)"
                )
            if isinstance(value, type) and hasattr(value, "members"):
                waiting += [each for name, each in methods_of(value).items() if name in names]
            elif type(helper := getattr(value, "py_func", value)) is FunctionType:
                waiting += [helper] * (_is_our_code(helper) or is_followed(module_of(helper)))
            reads_data |= not (callable(value) or isinstance(value, ModuleType))
            found.append(_content(value))
    return UsersCode(hashlib.sha256(repr(found).encode()).hexdigest()[:12] if found else "", reads_data)


@functools.lru_cache(maxsize=1_024)
def _check_statements(code: CodeType) -> None:
    if "super" in code.co_names:
        raise CannotCompile("it calls super(). Name the class instead, as in QLearning.update(self, step)")
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for operation, swap, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "STORE_ATTR" and not (swap.opname == "SWAP" and operation.argrepr.endswith("=")):
            raise CannotCompile(ASSIGNS.format(step.argval))


def _outside_values(function: FunctionType, names: list[str]) -> list[Any]:
    values = [cell.get() for cell in cells_of(function)]
    modules = [each for each in values if isinstance(each, ModuleType)]
    for _ in range(2):  # as in `config.BONUS`, or `np.random.random`
        values += (read := [vars(module)[name] for module in modules for name in names if name in vars(module)])
        modules = [each for each in read if isinstance(each, ModuleType)]
    return values + [each.get() for each in globals_of(function, lambda _: True) if isinstance(each, Variable)]


def _content(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple):
        return [_content(each) for each in value]
    # numba refuses a list or another object whatever it holds.
    return repr(value) if np.isscalar(value) or callable(value) else type(value)


def _is_our_code(function: FunctionType) -> bool:
    return module_of(function).partition(".")[0] in OURS


@functools.cache
def _our_helper(function: FunctionType) -> Any:
    return jitted(with_jitted_helpers(function))
