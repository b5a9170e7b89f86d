"""A value that could be anything. It stands in for an attribute that is taken to have no effect."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from rl_envs.state.holders import ATOMS, CONTAINERS
from rl_envs.state.symbolic import Symbolic

DIVISIONS = ("truediv", "floordiv", "mod", "pow", "divmod")  # which can raise an error for some numbers
BINARY = ("add", "sub", "mul", "matmul", "and", "or", "xor", "lshift", "rshift", *DIVISIONS)
UNARY = ("neg", "pos", "abs", "invert", "round", "floor", "ceil", "trunc")
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
# These must give a real value, so they cannot be traced.
CONVERSIONS = ("int", "float", "complex", "index", "len", "reversed", "hash", "bytes", "array", "reduce_ex")
WRITING_FUNCTIONS = {np.copyto, np.put, np.place, np.putmask, np.put_along_axis, np.fill_diagonal}
ADDING_METHODS = ("append", "appendleft", "extend", "insert", "add", "update", "clear")


class Opaque(Symbolic):
    """Arithmetic on it, and its items and methods, give an opaque value again. The rest is reported to the tracer.

    A result that comes from two attributes is known by one of them. If it matters, both do: the other is found next.
    Each result of a call is another object, since a tuple or a list takes an object to equal itself without asking it.
    Its own attributes have long names, since any other name is taken for an attribute of the value that it stands for.
    """

    __slots__ = ("state_key", "traced_by", "traced_name", "traced_results")

    def __init__(self, tracer: Any, name: str, results: dict[int, "Opaque"] | None = None) -> None:
        own = {"traced_by": tracer, "traced_name": name, "state_key": (Opaque, name)}
        for attribute, value in (own | {"traced_results": {} if results is None else results}).items():
            object.__setattr__(self, attribute, value)

    def as_state(self, name: str) -> Any:
        return Opaque(self.traced_by, self.traced_name, self.traced_results)

    def opaque_result(self, *_: Any) -> Any:
        """One that this call of the env has not had yet. They are used again in the next call, which saves time."""
        tracer = self.traced_by
        tracer.results = count = tracer.results + 1
        result = self.traced_results.get(count)
        return self.traced_results.setdefault(count, self.as_state("")) if result is None else result

    def __bool__(self) -> bool:
        return self.traced_by.decide(self.traced_name)

    def __iter__(self) -> "OpaqueItems":
        return OpaqueItems(self)

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not slice:
            self.traced_by.containers.note_read(self.traced_name)
        return self.fallible_result()

    def __setitem__(self, key: Any, value: Any = 0) -> None:
        self.fallible_result()
        self.traced_by.containers.note_write(self.traced_name, value)

    __delitem__ = __setitem__

    def __setattr__(self, attribute: str, value: Any) -> None:
        self[attribute] = value

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # a library asks for a protocol
            self._convert()
        return self[attribute]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._add_items(*args, **kwargs)
        return self.function_result()

    def get(self, key: Any, default: Any = None) -> Any:
        self.traced_by.containers.note_item(self.traced_name, default)
        return self[key]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = (), **options: Any) -> Any:
        if not all(issubclass(type(each), Opaque) for each in (*out, *inputs[: method == "at"])):
            self._convert()  # it would end up in a real array
        if out or method == "at":
            self[...] = 0
        return self.fallible_result()

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in WRITING_FUNCTIONS or "out" in kwargs:
            self._convert()
        return self.function_result()

    def function_result(self) -> Any:
        """The result of a function or a method, which may be a bool."""
        return self._convert() if self.traced_by.tests_bools else self.fallible_result()

    def __format__(self, spec: str = "") -> str:
        self.traced_by.note_text(self.traced_name)
        return f"<{self.traced_name}>"

    __str__ = __repr__ = __format__

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """`isinstance` asks for this."""
        return self._convert() if self.traced_by.is_running else type(self)

    def _convert(self, *_: Any, **__: Any) -> NoReturn:
        self.traced_by.note_conversion(self.traced_name)
        raise AssertionError("the tracer starts the search again")

    def fallible_result(self) -> Any:
        """The result of something that raises an error for some real values."""
        if self.traced_by.catches_errors:
            self.traced_by.check_not_caught(self.traced_name)
        return self.opaque_result()

    def _compute(self, other: Any = 0, *_: Any) -> Any:
        if type(other) not in ATOMS:
            self.traced_by.containers.note_operand(self.traced_name, other)
        return self.opaque_result()

    def _compute_reflected(self, other: Any) -> Any:
        if type(other) in CONTAINERS:  # this may be `real_list += self`, which has to change that list
            self._convert()
        return self._compute(other)

    def _compute_in_place(self, other: Any) -> Any:
        if self.traced_name not in self.traced_by.containers.written:
            self.traced_by.containers.note_write(self.traced_name, 0)
        return self.opaque_result() if type(other) in ATOMS else self._compute(other)

    def _divide(self, other: Any, *_: Any) -> Any:
        self.fallible_result()
        return self._compute_in_place(other)

    def _compare(self, other: Any) -> Any:
        return bool(self) if self.traced_by.tests_bools else self.opaque_result()

    def _add_items(self, *args: Any, **kwargs: Any) -> None:
        """A method of a number or a container can change only its owner, unless it is handed something to run."""
        if "out" in kwargs or any(map(_can_run, (*args, *kwargs.values()))):
            self._convert()
        for each in (*args, *kwargs.values()) or (0,):
            self.traced_by.containers.note_write(self.traced_name, each)


class OpaqueItems:
    """An iterator over an opaque value. It cannot be run, but `sum(x for x in log)` need not run it."""

    def __init__(self, opaque: Opaque) -> None:
        self.opaque = opaque

    def __iter__(self) -> "OpaqueItems":
        return self

    def __next__(self) -> NoReturn:
        self.opaque.traced_by.note_conversion(self.opaque.traced_name)
        raise AssertionError("the tracer starts the search again")


def _can_run(value: Any) -> bool:
    kind = type(value)
    is_code = issubclass(kind, Iterator) or (callable(value) and kind is not type)
    return is_code and not issubclass(kind, Symbolic)


for _names, _method in (
    ([f"__{name}__" for name in BINARY], "_compute"),
    ([f"__r{name}__" for name in BINARY], "_compute_reflected"),
    ([f"__i{name}__" for name in BINARY], "_compute_in_place"),
    ([f"__{side}{name}__" for name in DIVISIONS for side in ("", "r", "i")], "_divide"),
    ([f"__{name}__" for name in (*UNARY, "contains", "copy", "deepcopy")] + ["copy"], "opaque_result"),
    ([f"__{name}__" for name in COMPARISONS], "_compare"),
    ([f"__{name}__" for name in CONVERSIONS], "_convert"),
    (ADDING_METHODS, "_add_items"),
):
    for _name in _names:
        setattr(Opaque, _name, vars(Opaque)[_method])
