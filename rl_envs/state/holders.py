"""The kinds of object that state is made of, and how to read and write each in place."""

import array
import collections
import datetime
import decimal
import enum
import fractions
import functools
import io
import itertools
import logging
import operator
import pathlib
import pickle
import random
import re
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.registration import EnvSpec

from rl_envs.env.tabular import Cache
from rl_envs.model import MDP, Grid
from rl_envs.model.observations import Observations
from rl_envs.rendering.window import Window
from rl_envs.state.errors import Refusal
from rl_envs.state.generators import bits_of
from rl_envs.state.variables import MISSING, Variable

ATOMS = {type(None), bool, int, float, complex, str, bytes, range, type(MISSING), *np.sctypeDict.values()}
ATOMS -= {np.void, np.object_}
# What never changes, or has no bearing on what an env or an agent does next.
CONSTANTS = (
    *(enum.Enum, np.dtype, fractions.Fraction, decimal.Decimal, pathlib.PurePath, re.Pattern, slice, types.CodeType),
    *(datetime.date, datetime.time, datetime.timedelta, types.MemberDescriptorType, types.GetSetDescriptorType),
    *(logging.Logger, io.IOBase, EnvSpec, MDP, Grid, Observations, Cache, Window),
)
CONSTANT_PACKAGES = {"_thread", "threading", "typing", "PIL", "matplotlib", "tkinter", "tqdm", "rich", "numba"}
CONSTANT_PACKAGES |= {"tensorboard", "tensorboardX", "wandb"}
TOOLS = (
    "torch.utils.tensorboard",
    *(f"rl_envs.extraction.draws.{name}" for name in ("branching", "stand_ins", "patching")),
)
PYGAME_DEVICES = ("Surface", "Clock", "Font", "Sound", "Window")
GENERATORS = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)
CONTAINERS = {list, dict, set, np.ndarray, collections.deque, collections.defaultdict, collections.Counter}
HEAP_TYPE = 1 << 9
MAX_SET_ORDERS = 5_040


class Kind(NamedTuple):
    """`read` gives a holder's contents, as a shallow copy, and `write` puts such contents back."""

    read: Callable[[Any], Any]
    write: Callable[[Any, Any], None]
    is_flat: bool = False  # its contents are bytes, and refer to no other object
    is_container: bool = False  # its contents are a plain copy of it


Held = tuple[Any, Kind, Any]  # a holder, its kind and its contents


def _write_by_update(holder: Any, contents: Any) -> None:
    holder.clear()
    holder.update(contents)


def _write_deque(holder: collections.deque[Any], contents: collections.deque[Any]) -> None:
    holder.clear()
    holder.extend(contents)


def _write_list(holder: list[Any], contents: list[Any]) -> None:
    holder[:] = contents


def _write_ordered_set(holder: set[Any], contents: list[Any]) -> None:
    """The order of a set depends on the order of adding its members, so look for one that gives the saved order."""
    for members in itertools.islice(itertools.permutations(contents), MAX_SET_ORDERS):
        holder.clear()
        holder.update(members)
        if list(holder) == contents:
            return
    raise Refusal("the order of a set, which depends on its past, cannot be restored; loop over sorted(...) of it")


def _write_array(holder: np.ndarray, contents: bytes) -> None:
    # One that is read-only changes only through the array that it is a view of.
    if np.ndarray.tobytes(holder) != contents and holder.flags.writeable:
        holder[...] = np.ndarray(holder.shape, holder.dtype, contents)


def _write_objects(holder: np.ndarray, contents: list[Any]) -> None:
    for at, each in zip(np.ndindex(holder.shape), contents, strict=True):
        holder[at] = each


def _write_buffer(holder: Any, contents: bytes) -> None:
    holder[:] = array.array(holder.typecode, contents) if isinstance(holder, array.array) else contents


def _read_generator(holder: Any) -> bytes:
    if isinstance(holder, np.random.RandomState):
        return pickle.dumps(holder.get_state(legacy=False))
    if isinstance(holder, random.Random):
        return b"" if isinstance(holder, random.SystemRandom) else pickle.dumps(holder.getstate())
    if isinstance(holder, GENERATORS):
        return pickle.dumps(bits_of(holder).state)
    return holder.get_state().numpy().tobytes()


def _write_generator(holder: Any, contents: bytes) -> None:
    if isinstance(holder, np.random.RandomState | random.Random):
        (holder.setstate if isinstance(holder, random.Random) else holder.set_state)(pickle.loads(contents))
    elif isinstance(holder, GENERATORS):
        bits_of(holder).state = pickle.loads(contents)
    else:
        holder.set_state(sys.modules["torch"].from_numpy(np.frombuffer(contents, np.uint8).copy()))


DICT, LIST = Kind(dict, _write_by_update, is_container=True), Kind(list, _write_list, is_container=True)
SET, ORDERED_SET = Kind(set, _write_by_update, is_container=True), Kind(list, _write_ordered_set)
DEQUE = Kind(collections.deque, _write_deque, is_container=True)
ARRAY, BUFFER = Kind(np.ndarray.tobytes, _write_array, True), Kind(bytes, _write_buffer, True)
OBJECT_ARRAY = Kind(lambda holder: list(holder.flat), _write_objects)
GENERATOR = Kind(_read_generator, _write_generator, True)
FRAME = Kind(pickle.dumps, lambda holder, contents: holder.__init__(pickle.loads(contents)), True)
VARIABLE = Kind(lambda holder: [holder.get()], lambda holder, contents: holder.set(contents[0]))
KINDS = {dict: DICT, list: LIST, set: SET, collections.deque: DEQUE, Variable: VARIABLE}
KINDS |= {bytearray: BUFFER, array.array: BUFFER, np.ndarray: ARRAY} | dict.fromkeys(GENERATORS, GENERATOR)


class Makeup(NamedTuple):
    """Where the instances of a class keep their state."""

    kind: Kind | None  # if they are holders themselves
    has_dict: bool
    slots: tuple[str, ...]
    is_constant: bool
    is_sealed: bool  # some is in compiled code, out of reach


def makeup_of(value: Any) -> Makeup:
    return _makeup(type(value))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=4_096)
def _makeup(kind: type) -> Makeup:
    package = str(kind.__module__).partition(".")[0]
    is_tool = str(kind.__module__).startswith(TOOLS) or (package == "pygame" and kind.__name__ in PYGAME_DEVICES)
    if issubclass(kind, CONSTANTS) or package in CONSTANT_PACKAGES or is_tool:
        return Makeup(None, False, (), True, False)
    if package == "pandas":  # its objects fill caches as they are read, so they are copied whole
        return Makeup(None, False, (), False, True)
    if package == "torch" and kind.__name__ == "Generator":
        return Makeup(GENERATOR, False, (), False, False)
    holder = next((KINDS[base] for base in kind.__mro__ if base in KINDS), None)
    if holder in (GENERATOR, VARIABLE):
        return Makeup(holder, False, (), False, False)
    written = [base for base in kind.__mro__ if "__slots__" in vars(base)]
    slots = [
        name for base in written for name, each in vars(base).items() if isinstance(each, types.MemberDescriptorType)
    ]
    is_compiled = any(_is_compiled(base) for base in kind.__mro__[:-1])
    is_open = holder is not None or issubclass(kind, (*ATOMS, tuple, frozenset, types.SimpleNamespace))
    has_dict = any("__dict__" in vars(base) for base in kind.__mro__)
    return Makeup(holder, has_dict, tuple(slots), False, is_compiled and not is_open)


def kind_of(value: Any) -> Kind | None:
    kind = makeup_of(value).kind
    return OBJECT_ARRAY if kind is ARRAY and value.dtype.hasobject else kind


def members(kind: Kind, contents: Any) -> Iterable[Any]:
    """The objects that a holder's contents refer to."""
    return () if kind.is_flat else [*contents, *contents.values()] if kind is DICT else contents


def are_atoms(values: Iterable[Any]) -> bool:
    return ATOMS.issuperset(map(type, values))


def is_record(holder: dict[Any, Any]) -> bool:
    """Whether a dict is used as an object would be, so that its keys count as attributes."""
    return len(holder) <= 20 and all(type(key) is str for key in holder)


def is_unchanged(kind: Kind, holder: Any, contents: Any) -> bool:
    now = kind.read(holder)
    if kind.is_flat or kind is SET:
        return bool(now == contents)
    return len(now) == len(contents) and all(map(operator.is_, members(kind, now), members(kind, contents)))


def fixed_parts(value: Any) -> list[Any] | None:
    """What an object that cannot change refers to; None for any other object."""
    if isinstance(value, tuple | frozenset):
        return list(value)
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, types.BuiltinMethodType | types.MethodWrapperType):
        return [] if isinstance(value.__self__, types.ModuleType) else [value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.items()]
    if isinstance(value, types.MappingProxyType):
        return list(value.items())
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, staticmethod | classmethod | functools.cached_property):
        return [value.func if isinstance(value, functools.cached_property) else value.__func__]
    if is_tensor(value):  # the array shares its memory
        try:
            return [value.detach().numpy()]
        except (TypeError, ValueError, RuntimeError):  # it is sparse, not yet made, or on another device
            return []
    if callable(value) and makeup_of(value).is_sealed and not isinstance(value, types.FunctionType | type):
        return [value.__wrapped__] if hasattr(value, "__wrapped__") else []
    return None


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)


def is_frame(value: Any) -> bool:
    return "pandas" in sys.modules and type(value) in (sys.modules["pandas"].DataFrame, sys.modules["pandas"].Series)


def is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_compiled(kind: type) -> bool:
    return not kind.__flags__ & HEAP_TYPE or isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
