"""A uniform random number that is never drawn. It narrows, by branching, as it is compared."""

import bisect
import functools
import itertools
import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from rl_envs.extraction.draws.branching import MAX_BRANCHES, Branching
from rl_envs.state.errors import refuse
from rl_envs.state.symbolic import Symbolic

SLIVER = 1e-13  # a running sum of probabilities that ends this close to 1 is meant to be 1
CONTINUOUS = "uses a continuous draw, from random or uniform, as a number. Only comparing or rounding one is followed"
REAL = (float, int, numbers.Real)
ROUNDINGS: dict[str, Any] = {"floor": math.floor, "ceil": math.ceil, "rint": round, "trunc": int}
OPERATORS = dict.fromkeys(("less", "less_equal"), ("__lt__", "__gt__"))
OPERATORS |= dict.fromkeys(("greater", "greater_equal"), ("__gt__", "__lt__"))
OPERATORS |= {"add": ("__add__",) * 2, "multiply": ("__mul__",) * 2, "subtract": ("__sub__", "__rsub__")}
OPERATORS |= {"divide": ("__truediv__", "__rtruediv__")}


class Uniform(Symbolic):
    """`offset + scale * u`, where all that is known of u is that it lies in `span`, which its shifted copies share."""

    __slots__ = ("_branching", "_offset", "_scale", "_span")

    def __init__(self, branching: Branching, offset: float = 0.0, scale: float = 1.0, span: Any = None) -> None:
        self._branching, self._offset, self._scale = branching, offset, scale
        self._span: list[float] = span or [0.0, 1.0]
        branching.uniforms += 1

    def __lt__(self, other: Any) -> Any:
        return self._compared(other, operator.lt)

    def __gt__(self, other: Any) -> Any:
        return self._compared(other, operator.gt)

    __le__, __ge__ = __lt__, __gt__  # it equals a given number with probability 0

    def __add__(self, other: Any) -> Any:
        return self._mapped(1.0, self._number(other))

    def __sub__(self, other: Any) -> Any:
        return self._mapped(1.0, -self._number(other))

    def __rsub__(self, other: Any) -> Any:
        return self._mapped(-1.0, self._number(other))

    def __mul__(self, other: Any) -> Any:
        return self._mapped(self._number(other), 0.0)

    def __truediv__(self, other: Any) -> Any:
        return self._mapped(1 / self._number(other), 0.0)

    def __neg__(self) -> Any:
        return self._mapped(-1.0, 0.0)

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    __radd__, __rmul__ = __add__, __mul__

    def __floor__(self) -> int:
        low, high = sorted(self._offset + self._scale * end for end in self._span)
        if high - low > MAX_BRANCHES:
            self._refuse()
        return math.floor(self._settled(range(math.floor(low) + 1, math.ceil(high))))

    def __ceil__(self) -> int:
        return math.floor(self) + 1

    def __int__(self) -> int:
        whole = math.floor(self)
        return whole + (whole < 0)

    __trunc__ = __int__

    def __round__(self, digits: int | None = None) -> Any:
        return (
            math.floor(self + 0.5)
            if digits is None
            else round(math.floor(self * 10**digits + 0.5) / 10**digits, digits)
        )

    def __floordiv__(self, other: Any) -> float:
        return float(math.floor(self / other))

    def rint(self) -> float:
        return float(round(self))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy's scalars and arrays leave their operators to this."""
        name = ufunc.__name__ if method == "__call__" and not options else ""
        if name in ROUNDINGS:
            return np.float64(ROUNDINGS[name](self))
        if name not in OPERATORS:
            self._refuse()
        own, reflected = OPERATORS[name]
        return getattr(self, own)(inputs[1]) if inputs[0] is self else getattr(self, reflected)(inputs[0])

    def __format__(self, spec: str) -> str:
        return "<a random number>"

    def _refuse(self, *_: Any) -> NoReturn:
        refuse(CONTINUOUS)

    __float__ = __pow__ = __rpow__ = __rtruediv__ = __mod__ = __hash__ = __reduce_ex__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if not isinstance(getattr(np, name, None), np.ufunc):
            raise AttributeError(name)
        self._refuse()  # NumPy calls x.log() for np.log(x)

    def _number(self, other: Any) -> float:
        return float(other) if isinstance(other, REAL) else self._refuse()

    def _mapped(self, times: float, plus: float) -> Any:
        if times == 0:
            return plus
        return Uniform(self._branching, self._offset * times + plus, self._scale * times, self._span)

    def _compared(self, other: Any, compare: Callable[[Any, Any], Any]) -> Any:
        if isinstance(other, REAL) or (type(other) is np.ndarray and not other.ndim):
            span, cut = self._span, (float(other) - self._offset) / self._scale
            if span[0] < cut < span[1] and cut < 1 - SLIVER:
                below = (cut - span[0]) / (span[1] - span[0])
                is_below = not self._branching.pick((below, 1 - below))
                span[is_below] = cut
            elif cut != cut:
                return False
            else:
                is_below = cut > span[0]
            return (is_below == (self._scale > 0)) == (compare is operator.lt)
        if other is self:  # as np.searchsorted asks
            return False
        if not isinstance(other, np.ndarray) or other.dtype.hasobject:
            self._refuse()
        return compare(np.float64(self._settled(_distinct(other.tobytes(), other.dtype))), other)

    def _settled(self, thresholds: Sequence[float]) -> float:
        """Branch until no threshold, of these rising ones, is left inside. Returns a number from what is left."""
        span, cuts = self._span, thresholds
        if (self._offset, self._scale) != (0, 1):
            cuts = sorted((each - self._offset) / self._scale for each in thresholds)
        inside = cuts[bisect.bisect_right(cuts, span[0]) : bisect.bisect_left(cuts, min(span[1], 1 - SLIVER))]
        if inside:
            ends = (span[0], *inside, span[1])
            at = self._branching.pick(_shares(ends))
            span[:] = ends[at : at + 2]
        return self._offset + self._scale * (span[0] + span[1]) / 2


@functools.lru_cache(maxsize=16)
def _distinct(content: bytes, dtype: Any) -> list[float]:
    thresholds = np.unique(np.frombuffer(content, dtype).astype(float))
    return thresholds[~np.isnan(thresholds)].tolist()


@functools.lru_cache(maxsize=16)
def _shares(ends: tuple[float, ...]) -> list[float]:
    return [(high - low) / (ends[-1] - ends[0]) for low, high in itertools.pairwise(ends)]
