"""Step counts as symbols, so that a state is explored once for all the times at which it behaves alike.

With t for the number of steps so far in the episode, a `Count` is `offset + slope * t`. Comparing it with a number
gives the answer for the present t, and tells the tracer up to which t that answer holds. Other arithmetic gives a
`Formula` of t, which may be a reward. For any other purpose, both are opaque.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from rl_envs.extraction.tracing.opaque import COMPARISONS, Opaque

NUMBERS = {int, float, bool, np.int64, np.int32, np.float64, np.float32, np.bool_}
# A number, (None, offset, slope) for a count, or a function with the expressions of its arguments.
Expression = Any
UFUNCS = {np.add: "add", np.subtract: "sub", np.less: "lt", np.less_equal: "le", np.greater: "gt"}
UFUNCS |= {np.greater_equal: "ge", np.equal: "eq", np.not_equal: "ne"}


def is_exact(value: Any) -> bool:
    """Whether sums of such numbers are never rounded, as those of 1 and 0.25 are not, but those of 0.1 are."""
    is_wide = type(value) in (int, float, np.int64, np.int32, np.float64)
    return is_wide and abs(value) < 2**40 and float(value * 1024).is_integer()


def value_at(expression: Expression, time: int) -> Any:
    """With the very operations that the env would carry out, so that they round alike."""
    if type(expression) is not tuple:
        return expression
    function, *parts = expression
    if function is None:
        return parts[0] + parts[1] * time
    return function(*[value_at(part, time) for part in parts])


class Formula(Opaque):
    __slots__ = ("expression",)

    def __init__(self, opaque: Opaque, expression: Expression) -> None:
        super().__init__(opaque.traced_by, opaque.traced_name, opaque.traced_results)
        object.__setattr__(self, "expression", expression)

    def apply(self, function: Callable[..., Any], *args: Any) -> Any:
        """`function(*args)`, where this is one of the arguments."""
        parts = []
        if self.traced_by.catches_errors and function not in (operator.add, operator.sub, operator.mul):
            self.traced_by.check_not_caught(self.traced_name)
        for each in args:
            if issubclass(type(each), Formula):
                parts.append(each.expression)
            elif type(each) in NUMBERS:
                parts.append(each)
            else:
                return _opaque_of(each, self)
        return Formula(self, (function, *parts))

    def as_float(self) -> Any:
        return self.apply(float, self)

    def __neg__(self) -> Any:
        return self.apply(operator.neg, self)

    def __abs__(self) -> Any:
        return self.apply(abs, self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.types[0].endswith("?"):
            return super().__array_ufunc__(ufunc, method, *inputs, **options)
        return self.apply(ufunc, *inputs)


class Deadline(Opaque):
    """A comparison of a count that is false now, and first true at `time`.

    It is opaque. So if it is only returned as `truncated`, it is known to be a time limit with no step taken at `time`.
    """

    __slots__ = ("time",)

    def __init__(self, opaque: Opaque, time: float) -> None:
        super().__init__(opaque.traced_by, opaque.traced_name, opaque.traced_results)
        object.__setattr__(self, "time", time)


class Count(Formula):
    """`start` is the count that the env was given before this step, and `shift` what has been added to that since."""

    __slots__ = ("_results", "shift", "start")

    def __init__(self, opaque: Opaque, offset: Any, slope: Any, start: "Count | None" = None, shift: Any = 0) -> None:
        super().__init__(opaque, (None, offset, slope))
        own = {"start": self if start is None else start, "shift": shift, "_results": {}}
        for attribute, value in (own | {"state_key": (Count, offset)}).items():
            object.__setattr__(self, attribute, value)

    def __add__(self, other: Any) -> Any:
        if type(other) is int and (known := self._results.get(other)) is not None:
            return known
        if not is_exact(other):
            return self.apply(operator.add, self, other)
        _, offset, slope = self.expression
        result = Count(self, offset + other, slope, self.start, self.shift + other)
        return self._results.setdefault(other, result) if type(other) is int else result

    def __sub__(self, other: Any) -> Any:
        return self + -other if is_exact(other) else self.apply(operator.sub, self, other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other if is_exact(other) else self.apply(operator.sub, other, self)

    def __neg__(self) -> Any:
        _, offset, slope = self.expression
        return Count(self, -offset, -slope, self.start, math.nan)

    def as_float(self) -> Any:
        return self + 0.0

    __radd__ = __iadd__ = __add__
    __isub__ = __sub__

    def compare(self, test: Callable[[Any, Any], Any], other: Any) -> Any:
        tracer = self.traced_by
        if type(other) not in NUMBERS or not tracer.is_running:
            return test(_opaque_of(other, self), 0)
        if (known := self._results.get((test, other, tracer.time))) is None:
            _, offset, slope = self.expression
            until = min((time for time in _changes(test, offset, slope, other) if time > tracer.time), default=math.inf)
            result = test(offset + slope * tracer.time, other)
            if tracer.deadline is not None and not result and until < math.inf:
                result, until = Deadline(tracer.deadline, until), math.inf
            known = self._results[test, other, tracer.time] = result, until
        if known[1] < tracer.until:
            tracer.until = known[1]
        return known[0]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy's numbers leave their operators to this."""
        if method != "__call__" or options or ufunc not in UFUNCS or not {*map(type, inputs)} <= {Count, *NUMBERS}:
            return super().__array_ufunc__(ufunc, method, *inputs, **options)
        result = getattr(operator, UFUNCS[ufunc])(*[each if type(each) is Count else _plain(each) for each in inputs])
        return np.bool_(result) if type(result) is bool else result


def _opaque_of(operand: Any, formula: Formula) -> Opaque:
    """The other operand takes the blame if it can, since a count can still be one after that has become state."""
    return (operand if issubclass(type(operand), Opaque) else formula).opaque_result()


def _plain(number: Any) -> Any:
    return number.item() if isinstance(number, np.generic) else number


def _changes(test: Callable[[Any, Any], Any], offset: Any, slope: Any, other: Any) -> list[int]:
    """The times at which a comparison gives another answer than one step earlier."""
    if not math.isfinite(other):
        return []
    crossing = (Fraction(_plain(other)) - Fraction(_plain(offset))) / Fraction(_plain(slope))
    times = sorted({math.ceil(crossing), math.floor(crossing) + 1})
    return [time for time in times if test(offset + slope * time, other) != test(offset + slope * (time - 1), other)]


def _define_operators() -> None:
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
        function = getattr(operator, name)
        for form in (f"__{name}__", f"__i{name}__"):
            setattr(Formula, form, lambda own, other, function=function: own.apply(function, own, other))
        setattr(Formula, f"__r{name}__", lambda own, other, function=function: own.apply(function, other, own))
    for name in COMPARISONS:
        test = getattr(operator, name)
        setattr(Count, f"__{name}__", lambda own, other, test=test: own.compare(test, other))


_define_operators()
