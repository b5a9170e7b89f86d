"""Let `float(x)`, `len(x)`, `max(x, y)` and the like give symbolic results in the user's own code.

Python insists that `__float__` and `__len__` return real numbers, and an `info` is often full of such calls. So while
an env is explored, its functions call these builtins under other names, to which we can bind versions of our own.
"""

import builtins
import contextlib
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, GeneratorType
from typing import Any

from rl_envs.extraction.tracing.opaque import Opaque, OpaqueItems
from rl_envs.extraction.tracing.step_counts import Count, Deadline, Formula
from rl_envs.internals.cpython import has_effects, with_calls_renamed
from rl_envs.state.symbolic import Symbolic

PREFIX = "exact-rl "  # no program has a name with a space
NAMES = frozenset({"float", "int", "len", "min", "max", "sum", "any", "all", "type"})
NAMES |= {"list", "tuple", "dict", "set", "sorted"}
TRACED = {Opaque, Formula, Count, Deadline}


@contextlib.contextmanager
def redirected_builtins(functions: Iterable[FunctionType]) -> Iterator[None]:
    """Only `float` is replaced at first, for draws. The rest would slow an env that has nothing to trace."""
    originals = {function: function.__code__ for function in functions}
    pass_on_opaque(False)
    try:
        for function, code in originals.items():
            function.__code__ = with_calls_renamed(code, NAMES.difference(function.__globals__), PREFIX)
        yield
    finally:
        for function, code in originals.items():
            function.__code__ = code


def pass_on_opaque(is_on: bool) -> None:
    """The names stay bound afterwards, since another thread may be in the middle of one of these functions."""
    vars(builtins).update({PREFIX + name: _OURS[name] if is_on else getattr(builtins, name) for name in NAMES})
    vars(builtins)[f"{PREFIX}float"] = _float


def _float(value: Any = 0.0) -> Any:
    return value.as_float() if isinstance(value, Symbolic) else float(value)


def _type(*args: Any, **kwargs: Any) -> Any:
    return args[0].__class__ if type(args[0]) in TRACED else type(*args, **kwargs)


def _passing_on(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        for each in args:
            if type(each) in TRACED:
                return _symbolic_result(function, args, kwargs)
            if type(each) is GeneratorType and len(args) == 1 and not kwargs and (source := _only_reads(each)):
                return source.opaque.function_result()
        return function(*args, **kwargs)

    return call


def _only_reads(generator: Any) -> OpaqueItems | None:
    """The opaque items that a generator expression runs over, if running it could change nothing."""
    source = generator.gi_frame.f_locals.get(".0") if generator.gi_frame else None
    return source if type(source) is OpaqueItems and not has_effects(generator.gi_code) else None


def _symbolic_result(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kinds = [type(each) for each in args]
    # What is handed something to run must run it. And a count can be compared as it is.
    if kwargs or any(issubclass(kind, Iterator) for kind in kinds) or (Count in kinds and function in (min, max)):
        return function(*args, **kwargs)
    for each in args:
        if type(each) in (Opaque, Deadline):
            return each.function_result() if function in (any, all) else each.fallible_result()
    if kinds == [Count] and function is int and type(args[0].expression[1] + args[0].expression[2]) is int:
        return args[0]
    return next(each for each in args if type(each) in TRACED).apply(function, *args)


_OURS = {name: _passing_on(getattr(builtins, name)) for name in NAMES} | {"type": _type}
