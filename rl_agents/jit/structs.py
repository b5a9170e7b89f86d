"""Let numba compile the methods of ordinary objects, so that one source runs both compiled and in Python.

A kernel gets a `Struct` as a nested tuple of its arrays, numbers, generators and other structs (`packed`), and sees
the tuple's items as attributes and the class's functions as methods (`struct_types`). The arrays are shared with
Python, but the numbers are copies. So compiled code can write into an array and cannot assign an attribute: a counter
is an array of one element. numba's own `jitclass` needs declared types, and allows no subclasses and no disk cache.

`PythonCall.call`, `protected` and `draw` are plain Python here. `struct_types` has their compiled forms.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

NUMBERS = (bool, int, float, np.bool_, np.number)


class Struct:
    """An object whose methods compiled code can call."""

    def members(self) -> dict[str, Any]:
        """The attributes that compiled code may read, if `packed` can pass them."""
        return vars(self)


class PythonCall(Struct):
    """A way for compiled code to call a Python function of no arguments. What that raises passes through."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function, self.address = function, id(function)

    def call(self) -> None:
        self._function()


def packed(value: Any) -> tuple[Any, Any] | None:
    """(key, argument): a key that determines its numba type, and what a kernel is passed. None if it has no type."""
    if isinstance(value, np.ndarray):
        return None if value.dtype.hasobject else ((value.dtype, value.ndim, value.flags.num), value)
    if isinstance(value, NUMBERS) or type(value) is np.random.Generator:
        return type(value), value
    if not isinstance(value, Struct):
        return None
    keys, values = list[Any]([type(value)]), []
    for name, member in value.members().items():
        if found := packed(member):
            keys += name, found[0]
            values.append(found[1])
    return tuple(keys), tuple(values)


def protected(array: np.ndarray) -> np.ndarray:
    """A reused buffer, made safe to hand to a user's code.

    In Python it is a copy. Compiled code cannot hold on to an array, so there a read-only view is enough.
    """
    return array.copy()


def generator_addresses(generators: list[np.random.Generator]) -> np.ndarray:
    """The arguments of `draw`, a row for each generator. The caller keeps the generators alive."""
    interfaces = [each.bit_generator.ctypes for each in generators]
    return np.array(
        [(np.frombuffer(each.next_double, np.uintp)[0], each.state_address) for each in interfaces], np.uintp
    )


def draw(function: int, state: int) -> float:
    """`Generator.random()` by address, so that one compiled kernel serves any number of generators."""
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(int(function))(int(state))
