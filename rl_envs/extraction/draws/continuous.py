"""Continuous random numbers that are never drawn.

All that is known of a `Draw` is an interval. Comparing or rounding it splits the interval, and picks one part with the
probability that the CDF gives. `max`, `min` and `clip` need nothing more, since they only compare. Shifting, scaling
and adding draws gives a `Combination`. If that has one draw, it can be compared and rounded too. Otherwise it can only
be noise in the reward, of which `settled_reward` keeps the mean and the variance. Any other use is refused.
"""

import functools
import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from rl_envs.extraction.draws.branching import Branching
from rl_envs.extraction.draws.distributions import Cells, Distribution, cells, floor_cells, moments
from rl_envs.state.errors import Refusal, refuse, users_line
from rl_envs.state.symbolic import Symbolic

ALLOWED = (
    "A continuous draw can be shifted, scaled, clipped, rounded, compared with a threshold, or added to the reward"
)
PLAIN = frozenset({float, int})
# What NumPy's functions do to a number. Their results are then cast to the type that NumPy gives.
UFUNCS: dict[str, Callable[..., Any]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "negative": operator.neg,
    "positive": operator.pos,
    "absolute": abs,
    "fabs": abs,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "rint": round,
    "maximum": max,
    "minimum": min,
    "clip": lambda x, low, high: min(max(x, low), high),
    "sign": lambda x: -1 if x < 0 else 1,
    "isfinite": lambda x: True,
    "isnan": lambda x: False,
    "isinf": lambda x: False,
}
NUMPY_BOOLS = (np.False_, np.True_)
COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal)
Terms = Sequence[tuple["Draw", float]]


class Continuous(Symbolic):
    """`offset` plus the sum of `scale * draw` over `terms`. It acts as a number of the type `kind`."""

    __slots__ = ()
    terms: Terms
    offset: float
    kind: Any
    description: str

    @property  # type: ignore[misc]
    def __class__(self) -> Any:  # for `isinstance(x, float)`
        return self.kind

    def as_float(self) -> Any:
        return _cast(self, float)

    def is_below(self, threshold: float) -> bool:
        raise NotImplementedError

    def floor_of(self, times: float, plus: float) -> int:
        """`floor(times * self + plus)`"""
        raise NotImplementedError

    def among(self, thresholds: list[float]) -> float:
        """A number that compares with each of the thresholds as this does. It takes one pick, however many they are."""
        raise NotImplementedError

    def __lt__(self, other: Any) -> Any:
        if type(other) in PLAIN and self.kind is float:
            return self.is_below(other)
        return self._compare(other, operator.lt)

    def __le__(self, other: Any) -> Any:
        if type(other) in PLAIN and self.kind is float:
            return self.is_below(other)
        return self._compare(other, operator.le)

    def __gt__(self, other: Any) -> Any:
        if type(other) in PLAIN and self.kind is float:
            return not self.is_below(other) and other == other
        return self._compare(other, operator.gt)

    def __ge__(self, other: Any) -> Any:
        if type(other) in PLAIN and self.kind is float:
            return not self.is_below(other) and other == other
        return self._compare(other, operator.ge)

    def __eq__(self, other: Any) -> Any:
        return self._compare(other, operator.eq)

    def __ne__(self, other: Any) -> Any:
        return self._compare(other, operator.ne)

    def __add__(self, other: Any) -> Any:
        return self._plus(1.0, other, 1.0)

    def __sub__(self, other: Any) -> Any:
        return self._plus(1.0, other, -1.0)

    def __rsub__(self, other: Any) -> Any:
        return self._plus(-1.0, other, 1.0)

    def __mul__(self, other: Any) -> Any:
        if not self._is_factor(other):
            return NotImplemented
        return self._mapped(float(other), 0.0, self._kind_with(other))

    def __truediv__(self, other: Any) -> Any:
        if not self._is_factor(other):
            return NotImplemented
        return self._mapped(1 / float(other), 0.0, self._kind_with(other))

    def __floordiv__(self, other: Any) -> Any:
        quotient = self.__truediv__(other)
        return quotient if quotient is NotImplemented else quotient.__class__(math.floor(quotient))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self._mapped(-1.0, 0.0, self.kind)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __floor__(self) -> int:
        return self.floor_of(1.0, 0.0)

    def __ceil__(self) -> int:
        return self.floor_of(1.0, 0.0) + 1

    def __int__(self) -> int:
        whole = self.floor_of(1.0, 0.0)
        return whole + (whole < 0)

    __trunc__ = __int__

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return self.floor_of(1.0, 0.5)
        return self.kind(round(self.floor_of(10.0**digits, 0.5) / 10.0**digits, digits))

    # The methods of NumPy's scalars. `np.round` and `np.clip` call them too, and so do arrays of objects.

    def round(self, decimals: int = 0, out: None = None) -> Any:
        return round(self._as_numpy(), decimals)

    def rint(self) -> Any:
        return self.round()

    def clip(self, min: Any = None, max: Any = None, out: None = None) -> Any:
        raised = self._as_numpy() if min is None else _apply(np.maximum, (self, min))
        return raised if max is None else _apply(np.minimum, (raised, max))

    def astype(self, dtype: Any) -> Any:
        kind = np.dtype(dtype).type
        return _cast(self, kind) if issubclass(kind, np.floating) else kind(self)

    def item(self) -> Any:
        return self.as_float()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy's scalars and arrays leave their operators to this."""
        return _array_ufunc(ufunc, method, inputs, options)

    def __copy__(self, memo: Any = None) -> Any:
        return self

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        return f"<{self.description}>"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def refuse(self, use: str) -> NoReturn:
        """`use` has {} in the place of the description."""
        use = use.format(self.description).replace(f" in {users_line()}", "")  # the message starts with that line
        refuse(f"{use}. {ALLOWED}")

    def __float__(self) -> NoReturn:
        self.refuse("passes {} to something that needs a real number, such as math.exp, np.interp or np.float32")

    def _refuse_nonlinear(self, other: Any, *_: Any) -> Any:
        if _is_foreign(other):
            return NotImplemented
        self.refuse("applies a nonlinear operation to {}")

    __pow__ = __rpow__ = __rtruediv__ = __rfloordiv__ = _refuse_nonlinear
    __mod__ = __rmod__ = __divmod__ = __rdivmod__ = _refuse_nonlinear

    def _refuse_keeping(self, *_: Any) -> NoReturn:
        raise Refusal(
            f"{self.description} ends up, unrounded, in an observation, the state, a key or another draw. {ALLOWED}"
        )

    __hash__ = __reduce_ex__ = _refuse_keeping

    def _as_numpy(self) -> Any:
        return _cast(self, np.float64) if self.kind is float else self

    def _kind_with(self, other: Any) -> Any:
        return _result_kind(operator.add, self.kind, other.__class__)

    def _is_factor(self, other: Any) -> bool:
        if _is_number(type(other)):
            return True
        if isinstance(other, Continuous):
            self.refuse(f"multiplies or divides {{}} by {other.description}")
        return False

    def _mapped(self, times: float, plus: float, kind: Any) -> Any:
        if times == 0:
            return kind(plus)
        return Combination([(draw, scale * times) for draw, scale in self.terms], self.offset * times + plus, kind)

    def _plus(self, sign: float, other: Any, other_sign: float) -> Any:
        """`sign * self + other_sign * other`"""
        if _is_number(type(other)):
            return self._mapped(sign, other_sign * float(other), self._kind_with(other))
        if not isinstance(other, Continuous):
            return NotImplemented
        merged = {id(draw): (draw, sign * scale) for draw, scale in self.terms}
        for draw, scale in other.terms:
            merged[id(draw)] = draw, merged.get(id(draw), (draw, 0.0))[1] + other_sign * scale
        terms = [(draw, scale) for draw, scale in merged.values() if scale]
        offset, kind = sign * self.offset + other_sign * other.offset, self._kind_with(other)
        return Combination(terms, offset, kind) if terms else kind(offset)

    def _compare(self, other: Any, compare: Callable[[Any, Any], Any]) -> Any:
        if _is_number(type(other)):
            threshold = float(other)
            if compare is operator.eq or compare is operator.ne or threshold != threshold:
                result = compare is operator.ne  # it equals a given number with probability 0
            else:
                result = self.is_below(threshold) == compare(0, 1)
            return NUMPY_BOOLS[result] if self.kind is not float or isinstance(other, np.generic) else result
        if not isinstance(other, Continuous):
            return NotImplemented
        difference = self - other
        if isinstance(difference, Continuous) and len(difference.terms) > 1:
            self.refuse(f"compares {{}} with {other.description}")
        return compare(difference, 0.0)


def _refusing_method(name: str) -> Callable[..., Any]:
    return lambda self, *_: self.refuse(f"passes {{}} to {name}")


for _name, _function in vars(np).items():  # a plain array of objects calls `x.log()` for `np.log`, and so on
    if isinstance(_function, np.ufunc) and not hasattr(Continuous, _name):
        setattr(Continuous, _name, _refusing_method(_name))


class Draw(Continuous):
    """One draw from `distribution`, which is known to lie between `low` and `high`."""

    __slots__ = ("branching", "description", "distribution", "high", "kind", "low")
    offset = 0.0

    def __init__(self, distribution: Distribution, branching: Branching) -> None:
        self.distribution, self.branching, self.kind = distribution, branching, distribution.kind
        self.low, self.high = distribution.low, distribution.high
        description = distribution.description
        if branching.notes_lines:
            description += f" in {users_line()}"
        self.description = branching.last_continuous = description
        branching.continuous_draws += 1

    @property
    def terms(self) -> Terms:  # type: ignore[override]
        return ((self, 1.0),)

    def is_below(self, threshold: float) -> bool:
        low, high = self.low, self.high
        if not low < threshold < high:
            return threshold > low
        below, above = probabilities = self.distribution.split(low, threshold, high)
        if not below or (above and self.branching.pick(probabilities)):
            self.low = threshold
            return False
        self.high = threshold
        return True

    def floor_of(self, times: float, plus: float) -> int:
        return math.floor(times * self._narrow(floor_cells(self.distribution, self.low, self.high, times, plus)) + plus)

    def among(self, thresholds: list[float]) -> float:
        return self._narrow(cells(self.distribution, self.low, self.high, tuple(thresholds)))

    def _narrow(self, parts: Cells) -> float:
        """Pick one of the parts of the interval. Returns a number inside it."""
        ends, probabilities = parts
        self.low, self.high = low, high = ends[self.branching.pick(probabilities) if len(ends) > 1 else 0]
        if self.distribution.is_unbounded:
            self.branching.has_cut_tail = True
        return (low + high) / 2


class Combination(Continuous):
    __slots__ = ("kind", "offset", "terms")

    def __init__(self, terms: Terms, offset: float, kind: Any) -> None:
        self.terms, self.offset, self.kind = terms, offset, kind

    @property
    def description(self) -> str:  # type: ignore[override]
        names = " and ".join(dict.fromkeys(draw.description for draw, _ in self.terms))
        return names if len(self.terms) == 1 else f"a sum of {len(self.terms)} draws ({names})"

    def is_below(self, threshold: float) -> bool:
        draw, scale = self._only_term("compares")
        return draw.is_below((threshold - self.offset) / scale) == (scale > 0) and threshold == threshold

    def floor_of(self, times: float, plus: float) -> int:
        draw, scale = self._only_term("rounds")
        return draw.floor_of(times * scale, times * self.offset + plus)

    def among(self, thresholds: list[float]) -> float:
        draw, scale = self._only_term("compares")
        return self.offset + scale * draw.among([(each - self.offset) / scale for each in thresholds])

    def _only_term(self, verb: str) -> tuple[Draw, float]:
        if len(self.terms) > 1:
            self.refuse(f"{verb} {{}}, and a sum of draws can only be added to the reward")
        return self.terms[0]


class ContinuousArray(np.ndarray):
    """An array of objects, some of them `Continuous`. What is computed from it has NumPy's dtype once none is left."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _array_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(func, types, args, kwargs)
        return result if isinstance(result, ContinuousArray) else _repacked(result)  # a view must stay one

    def round(self, decimals: Any = 0, out: Any = None) -> Any:
        return packed([each.round(decimals) for each in _elements(self)], self.shape)

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        if np.dtype(dtype).hasobject:
            return self.copy()
        return packed([each.astype(dtype) for each in _elements(self)], self.shape)

    def tolist(self) -> Any:
        return np.fromiter([each.item() for each in _elements(self)], object).reshape(self.shape).tolist()


def packed(values: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    """An array of NumPy's scalars, or of `Continuous` values that act as such."""
    if not any(isinstance(each, Symbolic) for each in values):
        return np.array(values).reshape(shape)
    return np.fromiter(values, object, len(values)).reshape(shape).view(ContinuousArray)


def settled_reward(reward: Any) -> float:
    """A reward as a number. Call it inside the branch, after the step.

    Noise becomes two equally likely outcomes, a standard deviation below and above its mean. Comparisons have only
    confined each draw to an interval of its own, so the draws are still independent, and their variances add up.
    """
    if isinstance(reward, np.ndarray) and reward.dtype.hasobject and not reward.ndim:
        reward = reward[()]
    if not isinstance(reward, Continuous):
        return float(reward)
    mean, variance = reward.offset, 0.0
    for draw, scale in reward.terms:
        own_mean, own_variance = moments(draw.distribution, draw.low, draw.high)
        if not math.isfinite(own_mean + own_variance):
            raise Refusal(f"its reward holds {draw.description}, whose variance is infinite or cannot be computed")
        mean, variance = mean + scale * own_mean, variance + scale**2 * own_variance
    draw.branching.has_reward_noise = True
    return mean + math.sqrt(variance) * (1 if draw.branching.pick((0.5, 0.5)) else -1)


def _array_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    if any(map(_is_foreign, inputs)):
        return NotImplemented
    if method != "__call__" or ufunc.signature or ufunc.ntypes == 1:  # such as `sum`, `@` and `np.vectorize`
        return _repacked(getattr(ufunc, method)(*map(_plain, inputs), **options))  # by NumPy's own loop over objects
    out, *_ = options.pop("out", (None,))
    if options:
        refuse(f"passes {', '.join(options)} and a continuous draw to {ufunc.__name__}. {ALLOWED}")
    result = _apply(ufunc, inputs)
    if out is not None:
        out[...] = result
    return result if out is None else out


def _apply(ufunc: np.ufunc, inputs: Sequence[Any]) -> Any:
    """`ufunc(*inputs)`, one element at a time."""
    inputs = [np.asarray(each) if isinstance(each, list | tuple) else each for each in inputs]
    arrays = [each for each in inputs if isinstance(each, np.ndarray)]
    if not arrays:
        return _apply_to_scalars(ufunc, inputs)
    if ufunc in COMPARISONS and any(each.ndim for each in arrays):
        if len(arrays) == 1 and not arrays[0].dtype.hasobject:
            thresholds = arrays[0].ravel().tolist()
            inputs = [np.float64(each.among(thresholds)) if isinstance(each, Continuous) else each for each in inputs]
        return ufunc(*map(_plain, inputs))  # a comparison of objects gives bools, so NumPy's own loop will do
    shape = arrays[0].shape
    if any(each.shape != shape for each in arrays):
        shape = np.broadcast_shapes(*[each.shape for each in arrays])
        inputs = [np.broadcast_to(each, shape) if isinstance(each, np.ndarray) else each for each in inputs]
    columns = [_elements(each) if isinstance(each, np.ndarray) else [each] * math.prod(shape) for each in inputs]
    results = [_apply_to_scalars(ufunc, row) for row in zip(*columns, strict=True)]
    return packed(results, shape) if shape else results[0]


def _apply_to_scalars(ufunc: np.ufunc, inputs: Sequence[Any]) -> Any:
    continuous = [each for each in inputs if isinstance(each, Continuous)]
    if not continuous:
        return ufunc(*inputs)
    if ufunc.__name__ not in UFUNCS:
        continuous[0].refuse(f"passes {{}} to {ufunc.__name__}")
    # Python's numbers, unlike NumPy's, do not hand the operator back to `__array_ufunc__`.
    result = UFUNCS[ufunc.__name__](*[each.item() if issubclass(type(each), np.generic) else each for each in inputs])
    return _cast(result, _result_kind(ufunc, *[each.__class__ for each in inputs]))


def _elements(array: np.ndarray) -> list[Any]:
    """Among objects, Python's numbers are what an array of floats would have converted, as after `x[x < 0] = 0`."""
    return [np.float64(each) if type(each) in PLAIN else each for each in array.flat]


def _repacked(result: Any) -> Any:
    is_objects = isinstance(result, np.ndarray) and result.dtype.hasobject
    return packed(_elements(result), result.shape) if is_objects else result


def _plain(value: Any) -> Any:
    """An operand that does not hand the call back to `__array_ufunc__`."""
    return np.asarray(value) if isinstance(value, Continuous | ContinuousArray) else value


def _cast(value: Any, kind: Any) -> Any:
    if isinstance(value, Continuous):
        return value if value.kind is kind else Combination(value.terms, value.offset, kind)
    return value if isinstance(value, Symbolic) else kind(value)


@functools.cache
def _result_kind(operation: Callable[..., Any], *kinds: Any) -> Any:
    return type(operation(*[kind(1) for kind in kinds]))


_is_number: Callable[[type], bool] = functools.cache(lambda kind: issubclass(kind, numbers.Real | np.bool_))


def _is_foreign(value: Any) -> bool:
    """Whether it is another kind of symbolic value, whose own method has to answer."""
    return isinstance(value, Symbolic) and not isinstance(value, Continuous)
