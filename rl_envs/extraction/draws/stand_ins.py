"""Generators that branch over their values instead of drawing one. They have the signatures of those they stand for."""

import functools
import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rl_envs.extraction.draws.branching import MAX_BRANCHES, TAIL, Branching
from rl_envs.extraction.draws.continuous import Uniform
from rl_envs.state.errors import refuse

MAX_SIZE = 64  # values in one draw
Law = tuple[Sequence[Any], Sequence[float]]  # values, and their chances
SCALARS = (int, float, np.number)


class Draws:
    """What NumPy's two kinds of generator have in common."""

    branching: Branching

    def random(self, size: Any = None, dtype: Any = None, out: Any = None) -> Any:
        if out is not None:
            refuse("draws continuous numbers into an array")
        return (
            Uniform(self.branching) if size is None else _sized("random", lambda: Uniform(self.branching), size, object)
        )

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return _sized("uniform", lambda a, b: Uniform(self.branching) * (b - a) + a, size, object, low, high)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._from_law("binomial", size, n, p)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return self._from_law("poisson", size, lam)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return self._from_law("geometric", size, p)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._from_law("negative_binomial", size, n, p)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        return self._from_law("hypergeometric", size, ngood, nbad, nsample)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> np.ndarray:
        """Each count is binomial in what the earlier ones have left. The last takes the rest, as in NumPy."""
        probabilities = np.asarray(pvals, float)
        if probabilities.ndim != 1 or np.ndim(n):
            refuse("draws from multinomial with arrays of n or of pvals; draw each in turn")
        counts = np.zeros((*_shape(size), len(probabilities)), np.int64)
        _check_size("multinomial", counts[..., 0].size)
        for row in counts.reshape(-1, len(probabilities)):
            for at, probability in enumerate(probabilities[:-1].tolist()):
                rest = 1 - math.fsum(probabilities[:at])
                row[at] = self.binomial(int(n - row.sum()), 1.0 if probability >= rest - 1e-15 else probability / rest)
            row[-1] = n - row.sum()
        return counts

    def choice(
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0, shuffle: bool = True
    ) -> Any:
        items = None if isinstance(a, int | np.integer) else np.asarray(a)
        count = int(a) if items is None else items.shape[axis]
        weights = None if p is None else np.asarray(p, float).tolist()
        if weights is not None and not (len(weights) == count and min(weights) >= 0 and abs(sum(weights) - 1) < 1e-3):
            raise ValueError("p must hold a probability for each item, and sum to 1")
        left = range(count) if weights is None else [at for at in range(count) if weights[at] > 0]

        def one() -> int:
            nonlocal left
            if weights is None:
                at = self._below(len(left), "choice")
            else:
                total = math.fsum([weights[each] for each in left])
                at = self.branching.pick([weights[each] / total for each in left])
            chosen = left[at]
            if not replace:
                left = [*left[:at], *left[at + 1 :]]
            return chosen

        if not shuffle and not replace:
            refuse("calls choice with shuffle=False, whose order is not specified")
        picked = _sized("choice", one, size, np.int64)
        return picked if items is None else items[picked] if items.ndim == 1 else items.take(picked, axis)

    def permutation(self, x: Any, axis: int = 0) -> np.ndarray:
        items = np.arange(x) if isinstance(x, int | np.integer) else np.asarray(x)
        return items.take(self._order(items.shape[axis], "permutation"), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, np.ndarray):
            x[...] = x.take(self._order(x.shape[axis], "shuffle"), axis)
        else:
            for at, item in enumerate([x[each] for each in self._order(len(x), "shuffle")]):
                x[at] = item

    def _order(self, count: int, name: str) -> list[int]:
        if count > MAX_SIZE or math.factorial(count) > MAX_BRANCHES:
            refuse(
                f"calls {name} on {count} items, which have more than {MAX_BRANCHES:,} orders; draw one item at a time"
            )
        left = list(range(count))
        return [left.pop(self._below(len(left), name)) for _ in range(count)]

    def _integers(self, low: Any, high: Any, size: Any, dtype: Any, extra: int) -> Any:
        if high is None:
            low, high = 0, low
        if size is None and isinstance(low, SCALARS) and isinstance(high, SCALARS):
            return dtype(int(low) + self._below(int(high) + extra - int(low), "integers"))
        return _sized(
            "integers", lambda a, b: int(a) + self._below(int(b) + extra - int(a), "integers"), size, dtype, low, high
        )

    def _below(self, count: int, name: str) -> int:
        return below(self.branching, count, name)

    def _from_law(self, name: str, size: Any, *parameters: Any) -> Any:
        def one(*given: Any) -> int:
            values, probabilities = _law(name, *given)
            return values[self.branching.pick(probabilities)]

        return _sized(name, one, size, np.int64, *parameters)


def _refusing(kind: type) -> Callable[[type], type]:
    """Make each draw of `kind` that a class does not follow refuse, by its name."""

    def refusal(name: str) -> Callable[..., Any]:
        return lambda *_, **__: refuse(f"draws from {name}, which is continuous or cannot be followed")

    def decorate(own: type) -> type:
        for name in dir(kind):
            is_inherited = not any(name in vars(base) for base in (own, Draws))
            if is_inherited and not name.startswith("_") and callable(getattr(kind, name)):
                setattr(own, name, refusal(name))
        return own

    return decorate


class StandIn:
    """There is nothing to a stand-in but its branching, so a copy is the same one."""

    def __deepcopy__(self, memo: Any) -> Any:
        return self


def _refuse_seed(self: Any, seed: Any = None, *_: Any, **__: Any) -> None:
    if seed is not None:
        refuse(f"seeds a generator with {seed!r} as it runs, so its draws are not random")


@_refusing(np.random.Generator)
class BranchingGenerator(StandIn, Draws, np.random.Generator):
    def __init__(self, branching: Branching) -> None:
        np.random.Generator.__init__(self, np.random.PCG64(0))
        self.branching = branching

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: Any = False
    ) -> Any:
        return self._integers(
            low, high, size, dtype if isinstance(dtype, type) else np.dtype(dtype).type, int(endpoint)
        )

    def spawn(self, n_children: int) -> Any:
        return [self] * n_children


@_refusing(np.random.RandomState)
class BranchingRandomState(StandIn, Draws, np.random.RandomState):
    def __init__(self, branching: Branching) -> None:
        np.random.RandomState.__init__(self, 0)
        self.branching = branching

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return self._integers(low, high, size, dtype if isinstance(dtype, type) else np.dtype(dtype).type, 0)

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    random_sample = sample = ranf = Draws.random
    seed = _refuse_seed


class BranchingRandom(StandIn, random.Random):
    """Python's own `randint`, `choice`, `choices`, `shuffle` and `sample` all come down to these methods."""

    def __init__(self, branching: Branching) -> None:
        self.branching, self.gauss_next = branching, None

    def random(self) -> Any:
        return Uniform(self.branching)

    def getrandbits(self, k: int) -> int:
        return below(self.branching, 2**k, "getrandbits")

    def _randbelow(self, n: int) -> int:
        return below(self.branching, n, "random")

    seed: Any = _refuse_seed


def below(branching: Branching, count: int, name: str) -> int:
    if not 0 < count <= MAX_BRANCHES:
        if count <= 0:
            raise ValueError(f"{name} has no value to draw")
        refuse(f"draws one of {count:,} values with {name}, which is more than {MAX_BRANCHES:,}")
    return branching.pick(_equal_chances(count))


@functools.lru_cache(maxsize=64)
def _equal_chances(count: int) -> Sequence[float]:
    return (1 / count,) * count


@functools.lru_cache(maxsize=4_096)
def _law(name: str, *given: Any) -> Law:
    """Both tails are cut so far out that a hundred draws in one step still leave less than `TAIL`."""
    from scipy import stats  # only here, since it is slow to import

    laws = {
        "binomial": stats.binom,
        "poisson": stats.poisson,
        "geometric": stats.geom,
        "negative_binomial": stats.nbinom,
    }
    law, given = (laws[name], given) if name in laws else (stats.hypergeom, (given[0] + given[1], given[0], given[2]))
    (lowest, highest), mean, reach = law.support(*given), law.mean(*given), 32
    if np.isnan(lowest):
        raise ValueError(f"{name} does not take the parameters {given}")
    while True:
        first, last = int(max(lowest, mean - reach)), int(min(highest, mean + reach))
        if law.cdf(first - 1, *given) + law.sf(last, *given) < TAIL / 1e4:
            break
        if (reach := 2 * reach) > MAX_BRANCHES:
            refuse(f"draws one of more than {MAX_BRANCHES:,} values with {name}")
    values = np.arange(first, last + 1)
    probabilities = law.pmf(values, *given)
    kept = probabilities > 0
    if len(values) > MAX_SIZE or highest == np.inf:
        kept &= np.minimum(probabilities.cumsum(), probabilities[::-1].cumsum()[::-1]) > TAIL / 200
    return values[kept].tolist(), (probabilities[kept] / probabilities[kept].sum()).tolist()


def _sized(name: str, one: Callable[..., Any], size: Any, dtype: Any, *parameters: Any) -> Any:
    """One draw or, as NumPy does for a `size` or for arrays of parameters, an array of them."""
    if size is None and all(isinstance(each, SCALARS) for each in parameters):
        return one(*parameters)
    if any(isinstance(each, Uniform) for each in parameters):
        refuse(f"passes a continuous draw to {name}")
    shape = np.broadcast_shapes(*map(np.shape, parameters)) if size is None else _shape(size)
    _check_size(name, math.prod(shape))
    columns = [np.broadcast_to(each, shape).ravel().tolist() for each in parameters]
    drawn = np.empty(math.prod(shape), dtype)
    for at in range(len(drawn)):
        drawn[at] = one(*[column[at] for column in columns])
    return drawn.reshape(shape) if shape or size is not None else drawn[0]


def _shape(size: Any) -> tuple[int, ...]:
    return () if size is None else (int(size),) if isinstance(size, int | np.integer) else tuple(size)


def _check_size(name: str, count: int) -> None:
    if count > MAX_SIZE:
        refuse(f"draws {count:,} values at once with {name}, which can go too many ways")
