"""Turn a call such as `poisson(1.5, size=2)` into a sampler: a function that makes the draw by picks.

The call is first made on a real generator. That raises the library's own error for bad arguments, and its result shows
the type, the dtype and the shape to return. Samplers are cached by the call's arguments, so this happens once.
"""

import functools
import inspect
import math
import random
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rl_envs.extraction.draws.branching import MAX_BRANCHES, TAIL, Branching
from rl_envs.extraction.draws.continuous import Draw, packed
from rl_envs.extraction.draws.distributions import CACHE_SIZE, Distribution, FromScipy, Normal, Uniform
from rl_envs.state.errors import refuse

MAX_SIZE = 64  # values in one draw
Sampler = Callable[[Branching], Any]
REAL: dict[str, Any] = {
    "Generator": np.random.default_rng(0),
    "RandomState": np.random.RandomState(0),
    "Random": random.Random(0),
}


class Finite(NamedTuple):
    """A discrete distribution."""

    values: Sequence[Any]
    probabilities: Sequence[float]
    is_cut: bool = False  # values too unlikely to follow were left out


def _constant(value: Any) -> Finite:
    return Finite([value], [1.0])


def _uniform(low: float, high: float) -> Distribution | Finite:
    return Uniform(min(low, high), max(low, high)) if low != high else _constant(low)


def _normal(mean: float, deviation: float) -> Distribution | Finite:
    distribution = Normal(mean, abs(deviation))
    return distribution if distribution.low < distribution.high else _constant(mean)


def _continuous(family: Any, *shapes: float, loc: float = 0.0, scale: float = 1.0) -> Distribution | Finite:
    return FromScipy(_scipy_family(family), *shapes, loc, scale) if scale else _constant(loc)


def _gamma(shape: float, scale: float) -> Distribution | Finite:
    return _continuous("gamma", shape, scale=scale) if shape else _constant(0.0)


def _lognormal(mean: float, sigma: float) -> Distribution | Finite:
    return _continuous("lognorm", abs(sigma), scale=math.exp(mean)) if sigma else _constant(math.exp(mean))


def _triangular(low: float, mode: float, high: float) -> Distribution | Finite:
    low, high = sorted((low, high))
    return _continuous("triang", (mode - low) / (high - low or 1), loc=low, scale=high - low)


def _integers(low: Any, high: Any, endpoint: bool = False) -> Finite:
    low, high = (0, int(low)) if high is None else (int(low), int(high))
    return Finite(range(low, high + bool(endpoint)), equal_probabilities(high + bool(endpoint) - low, "integers"))


@functools.lru_cache(CACHE_SIZE)
def _discrete(family: Any, *parameters: float) -> Finite:
    """One of SciPy's distributions on integers. A long or endless tail is cut where less than `TAIL / 2` is left."""
    family = _scipy_family(family)
    with np.errstate(all="ignore"):  # `mean` also computes moments that may not exist
        (lowest, highest), mean, reach = family.support(*parameters), family.mean(*parameters), MAX_SIZE
    while math.isfinite(mean) and reach <= MAX_BRANCHES:
        values = np.arange(max(lowest, round(mean) - reach), min(highest, round(mean) + reach) + 1).astype(np.int64)
        below, above = family.cdf(values[0] - 1, *parameters), family.sf(values[-1], *parameters)
        if max(below, above) < TAIL / 2:
            probabilities = family.pmf(values, *parameters)
            kept, is_cut = probabilities > 0, bool(highest - lowest >= MAX_SIZE)
            if is_cut:
                kept &= (
                    np.minimum(below + probabilities.cumsum(), above + probabilities[::-1].cumsum()[::-1]) > TAIL / 2
                )
            return Finite(values[kept].tolist(), (probabilities[kept] / probabilities[kept].sum()).tolist(), is_cut)
        reach *= 2
    refuse(f"draws one of more than {MAX_BRANCHES:,} values from {family.name}")


def _binomial(n: float, p: float) -> Finite:
    return _discrete("binom", int(n), p)


def _hypergeometric(good: int, bad: int, count: int) -> Finite:
    return _discrete("hypergeom", int(good + bad), int(good), int(count)) if count else _constant(0)


def _scipy_family(family: Any) -> Any:
    from scipy import stats  # only here, since it is slow to import

    return getattr(stats, family) if isinstance(family, str) else family


# The distribution of one value of each draw. Each function has the signature of the method that it is named after.
NUMPY: dict[str, Callable[..., Distribution | Finite]] = {
    "binomial": lambda n, p, size=None: _binomial(n, p),
    "geometric": lambda p, size=None: _discrete("geom", p),
    "hypergeometric": lambda ngood, nbad, nsample, size=None: _hypergeometric(ngood, nbad, nsample),
    "integers": lambda low, high=None, size=None, dtype=None, endpoint=False: _integers(low, high, endpoint),
    "logseries": lambda p, size=None: _discrete("logser", p) if p else _constant(1),
    "negative_binomial": lambda n, p, size=None: _discrete("nbinom", n, p),
    "poisson": lambda lam=1.0, size=None: _discrete("poisson", lam),
    "randint": lambda low, high=None, size=None, dtype=None: _integers(low, high),
    "beta": lambda a, b, size=None: _continuous("beta", a, b),
    "chisquare": lambda df, size=None: _continuous("chi2", df),
    "exponential": lambda scale=1.0, size=None: _continuous("expon", scale=scale),
    "f": lambda dfnum, dfden, size=None: _continuous("f", dfnum, dfden),
    "gamma": lambda shape, scale=1.0, size=None: _gamma(shape, scale),
    "gumbel": lambda loc=0.0, scale=1.0, size=None: _continuous("gumbel_r", loc=loc, scale=scale),
    "laplace": lambda loc=0.0, scale=1.0, size=None: _continuous("laplace", loc=loc, scale=scale),
    "logistic": lambda loc=0.0, scale=1.0, size=None: _continuous("logistic", loc=loc, scale=scale),
    "lognormal": lambda mean=0.0, sigma=1.0, size=None: _lognormal(mean, sigma),
    "noncentral_chisquare": lambda df, nonc, size=None: _continuous("ncx2", df, nonc),
    "normal": lambda loc=0.0, scale=1.0, size=None: _normal(loc, scale),
    "pareto": lambda a, size=None: _continuous("lomax", a),
    "power": lambda a, size=None: _continuous("powerlaw", a),
    "rand": lambda *size: _uniform(0.0, 1.0),
    "randn": lambda *size: _normal(0.0, 1.0),
    "random": lambda size=None, dtype=None, out=None: _uniform(0.0, 1.0),
    "random_sample": lambda size=None: _uniform(0.0, 1.0),
    "rayleigh": lambda scale=1.0, size=None: _continuous("rayleigh", scale=scale),
    "standard_cauchy": lambda size=None: _continuous("cauchy"),
    "standard_exponential": lambda size=None, dtype=None, method=None, out=None: _continuous("expon"),
    "standard_gamma": lambda shape, size=None, dtype=None, out=None: _gamma(shape, 1.0),
    "standard_normal": lambda size=None, dtype=None, out=None: _normal(0.0, 1.0),
    "standard_t": lambda df, size=None: _continuous("t", df),
    "triangular": lambda left, mode, right, size=None: _triangular(left, mode, right),
    "uniform": lambda low=0.0, high=1.0, size=None: _uniform(low, high),
    "wald": lambda mean, scale, size=None: _continuous("invgauss", mean / scale, scale=scale),
    "weibull": lambda a, size=None: _continuous("weibull_min", a) if a else _constant(0.0),
}
PYTHON: dict[str, Callable[..., Distribution | Finite]] = {
    "betavariate": lambda alpha, beta: _continuous("beta", alpha, beta),
    "binomialvariate": lambda n=1, p=0.5: _binomial(n, p),
    "expovariate": lambda lambd=1.0: _continuous("expon", scale=1 / lambd),
    "gammavariate": lambda alpha, beta: _gamma(alpha, beta),
    "gauss": lambda mu=0.0, sigma=1.0: _normal(mu, sigma),
    "lognormvariate": lambda mu, sigma: _lognormal(mu, sigma),
    "normalvariate": lambda mu=0.0, sigma=1.0: _normal(mu, sigma),
    "paretovariate": lambda alpha: _continuous("pareto", alpha),
    "random": lambda: _uniform(0.0, 1.0),
    "triangular": lambda low=0.0, high=1.0, mode=None: _triangular(
        low, (low + high) / 2 if mode is None else mode, high
    ),
    "uniform": lambda a, b: _uniform(a, b),
    "weibullvariate": lambda alpha, beta: _continuous("weibull_min", beta, scale=alpha),
}


class ArrayKey(NamedTuple):
    """An array or a list, as an argument of a cached function."""

    content: bytes
    dtype: np.dtype
    shape: tuple[int, ...]
    is_array: bool  # NumPy converts a list more freely


def hashable(argument: Any) -> Hashable:
    """An argument of a draw, in a form that a cache can look up."""
    if isinstance(argument, type) or not hasattr(argument, "__len__") or isinstance(argument, str | np.dtype):
        return argument
    array = np.asarray(argument)
    array = array.astype(float) if array.dtype.hasobject else array  # the bytes of objects are only addresses
    return ArrayKey(array.tobytes(), array.dtype, array.shape, isinstance(argument, np.ndarray))


def _restored(argument: Any) -> Any:
    if type(argument) is not ArrayKey:
        return argument
    array = np.frombuffer(argument.content, argument.dtype).reshape(argument.shape)
    return array.copy() if argument.is_array else array.tolist()


def cached(build: Callable[..., Sampler]) -> Callable[..., Sampler]:
    """Cache a function by its arguments. It gets the array or the list that an `ArrayKey` holds."""

    @functools.lru_cache(CACHE_SIZE, typed=True)
    def lookup(*args: Any, **kwargs: Any) -> Sampler:
        return build(*map(_restored, args), **{name: _restored(each) for name, each in kwargs.items()})

    return lookup


def elementwise(library: str, name: str, /, *args: Any, **kwargs: Any) -> Sampler:
    """For a draw in `NUMPY` or `PYTHON`. `library` is a key of `REAL`."""
    example = getattr(REAL[library], name)(*args, **kwargs)
    function = (PYTHON if library == "Random" else NUMPY)[name]
    given = _signature(function).bind(*args, **kwargs).arguments
    if given.get("out") is not None:
        refuse(f"draws from {name} into an array of floats")
    given.pop("size", None)
    return _like(example, name, function, given)


@cached
def scipy_rvs(rvs: Callable[..., Any], family: Any, /, *args: Any, **kwargs: Any) -> Sampler:
    """For `rvs(family, *args, **kwargs)`, where `rvs` is SciPy's own method."""
    example = rvs(family, *args, **kwargs, random_state=REAL["RandomState"])
    shapes, is_discrete = (family.shapes or "").replace(",", " ").split(), hasattr(family, "pmf")
    given = dict(zip([*shapes, "loc", *([] if is_discrete else ["scale"])], args, strict=False)) | kwargs
    given.pop("size", None)

    def distribution(loc: Any = 0, scale: Any = 1.0, **values: Any) -> Distribution | Finite:
        parameters = [values[name] for name in shapes]
        if not is_discrete:
            return _continuous(family, *parameters, loc=loc, scale=scale)
        if hasattr(family, "xk"):  # `rv_discrete(values=...)`
            return Finite(family.xk[family.pk > 0] + loc, (family.pk[family.pk > 0] / family.pk.sum()).tolist())
        unshifted = _discrete(family, *parameters)
        return unshifted._replace(values=[value + loc for value in unshifted.values])

    return _like(example, family.name, distribution, given)


@cached
def choice(library: str, population: Any, size: Any, replace: bool, p: Any, axis: int) -> Sampler:
    """The indices that `choice` takes. `population` is a count, or the shape of an array."""
    example: Any
    if isinstance(population, tuple):
        REAL[library].choice(np.broadcast_to(0, population), size, replace, p, *([axis] if axis else []))
        count, example = population[axis], 0 if size is None else np.zeros(size, np.int64)
    else:
        example, count = REAL[library].choice(population, size, replace, p), int(population)
    if p is None:
        options = Finite(range(count), equal_probabilities(count, "choice") if count else ())
    else:
        weights = np.asarray(p, float)
        (possible,) = weights.nonzero()
        options = Finite(possible.tolist(), (weights[possible] / weights.sum()).tolist())
    if replace or size is None:
        return _like(example, "choice", lambda: options, {})
    _check_size("choice", example.size)

    def without_replacement(branching: Branching) -> np.ndarray:
        values, weights, taken = list(options.values), list(options.probabilities), []
        for _ in range(example.size):
            total = math.fsum(weights)
            at = branching.pick([each / total for each in weights]) if len(weights) > 1 else 0
            taken.append(values.pop(at))
            del weights[at]
        return np.array(taken, example.dtype).reshape(example.shape)

    return without_replacement


@cached
def multinomial(library: str, n: Any, pvals: Any, size: Any) -> Sampler:
    """Each count is binomial in what the earlier ones have left."""
    example = REAL[library].multinomial(n, pvals, size)
    rows = np.broadcast_to(np.asarray(pvals, float), example.shape).reshape(-1, example.shape[-1]).tolist()

    def count(row: int, at: int, left: int) -> Finite:
        probability, rest = rows[row][at], 1 - math.fsum(rows[row][:at])
        return _binomial(left, 1.0 if probability >= rest - 1e-15 else probability / rest)

    return _counts(example, "multinomial", count)


@cached
def multivariate_hypergeometric(colors: Any, nsample: Any, size: Any, method: str) -> Sampler:
    """Each count is hypergeometric in what the earlier ones have left."""
    example = REAL["Generator"].multivariate_hypergeometric(colors, nsample, size, method)
    items = np.asarray(colors).tolist()
    return _counts(
        example,
        "multivariate_hypergeometric",
        lambda row, at, left: _hypergeometric(items[at], sum(items[at + 1 :]), left),
    )


def below(branching: Branching, count: int, name: str) -> int:
    """One of `range(count)`, each as likely as the others."""
    return branching.pick(equal_probabilities(count, name)) if count > 1 else 0


def order(branching: Branching, count: int, name: str) -> list[int]:
    """A permutation of `range(count)`."""
    if count > MAX_SIZE or math.factorial(count) > MAX_BRANCHES:
        refuse(f"calls {name} on {count} items, which have more than {MAX_BRANCHES:,} orders; draw one item at a time")
    left = list(range(count))
    return [left.pop(below(branching, len(left), name)) for _ in range(count)]


@functools.lru_cache(maxsize=64)
def equal_probabilities(count: int, name: str) -> Sequence[float]:
    if count > MAX_BRANCHES:
        refuse(f"draws one of {count:,} values with {name}, which is more than {MAX_BRANCHES:,}")
    return (1 / count,) * count


def _like(example: Any, name: str, function: Callable[..., Distribution | Finite], given: dict[str, Any]) -> Sampler:
    """A sampler whose results have the type and shape of `example`. The `given` arguments of `function` broadcast."""
    given.pop("dtype", None)

    def scalar(values: Sequence[Any], kind: Any) -> Sampler:
        if any(each != each for each in values):
            refuse(f"passes nan to {name}")
        return _scalar(function(**dict(zip(given, values, strict=True))), name, kind)

    if not isinstance(example, np.ndarray):
        return scalar([np.asarray(each).item() for each in given.values()], type(example))
    _check_size(name, example.size)
    if not example.size:
        return lambda branching: example.copy()
    columns = [np.broadcast_to(each, example.shape).ravel().tolist() for each in given.values()]
    rows = list(zip(*columns, strict=True)) or [()] * example.size
    distinct = {row: scalar(row, example.dtype.type) for row in set(rows)}
    samplers = [distinct[row] for row in rows]
    return lambda branching: packed([each(branching) for each in samplers], example.shape)


def _scalar(distribution: Distribution | Finite, name: str, kind: Any) -> Sampler:
    if isinstance(distribution, Distribution):
        distribution.description = f"a draw from {name}"
        distribution.kind = kind
        return functools.partial(Draw, distribution)
    values, probabilities, is_cut = distribution
    if issubclass(kind, np.generic):
        values = np.array(values, kind)  # type: ignore[assignment]
    elif type(values[0]) is not kind:
        values = [kind(each) for each in values]
    if len(values) == 1:
        return lambda branching: values[0]

    def sampler(branching: Branching) -> Any:
        if is_cut:
            branching.has_cut_tail = True
        return values[branching.pick(probabilities)]

    return sampler


def _counts(example: np.ndarray, name: str, count: Callable[[int, int, int], Finite]) -> Sampler:
    """Rows with the sums of those of `example`. `count(row, column, left)` is the distribution of one entry."""
    totals = example.sum(axis=-1).ravel().tolist()
    _check_size(name, len(totals))

    def sampler(branching: Branching) -> np.ndarray:
        counts = []
        for row, left in enumerate(totals):
            for at in range(example.shape[-1] - 1):
                counts.append(_scalar(count(row, at, left), name, int)(branching))
                left -= counts[-1]
            counts.append(left)
        return np.array(counts, example.dtype).reshape(example.shape)

    return sampler


def _check_size(name: str, count: int) -> None:
    if count > MAX_SIZE:
        refuse(f"draws {count:,} values at once with {name}, which is more than {MAX_SIZE}")


_signature = functools.cache(inspect.signature)
