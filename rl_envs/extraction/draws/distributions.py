"""Continuous distributions: the probability of an interval, and the mean and variance within it."""

import functools
import itertools
import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

from rl_envs.extraction.draws.branching import MAX_BRANCHES, TAIL
from rl_envs.state.errors import refuse

SLIVER = 1e-13  # a running sum of probabilities that ends this close to 1 is meant to be 1
MOMENT_TOLERANCE = 1e-9  # the relative error that a numerical integral may have
CACHE_SIZE = 4_096
Cells = tuple[list[tuple[float, float]], list[float]]  # intervals that a draw may lie in, and their probabilities


class Distribution:
    """Subclasses give the CDF and the moments.

    A draw is taken to lie between `low` and `high`, outside which there is less than `TAIL`. An interval that reaches
    one of the two stands for all that lies beyond it as well, so no probability is lost.
    """

    description = ""  # such as "a draw from normal"
    kind: Any = float  # the type of a real draw

    def __init__(self, support: tuple[float, float], low: float, high: float) -> None:
        self.support, self.low, self.high = support, low, high
        self.is_unbounded = math.isinf(support[1] - support[0])

    def cdf(self, points: list[float]) -> list[float]:
        raise NotImplementedError

    def sf(self, points: list[float]) -> list[float]:
        """1 - CDF, without the rounding error of that subtraction."""
        raise NotImplementedError

    def moments(self, low: float, high: float) -> tuple[float, float]:
        """The mean and the variance of a draw that lies between the two. Each is nan if it cannot be found."""
        raise NotImplementedError

    def split(self, low: float, cut: float, high: float) -> Sequence[float]:
        """The probabilities of lying below and above `cut`, given the interval."""
        return _shares(self, (low, cut, high))

    def _widened(self, low: float, high: float) -> tuple[float, float]:
        return self.support[0] if low == self.low else low, self.support[1] if high == self.high else high

    def shares(self, edges: Sequence[float]) -> list[float]:
        """The probability of each interval between rising `edges`, given that the draw lies in one of them."""
        low, high = self._widened(edges[0], edges[-1])
        points = [low, *edges[1:-1], high]
        below, above = self.cdf(points), self.sf(points)
        masses = [
            max(below[at + 1] - below[at] if below[at] < 0.5 else above[at] - above[at + 1], 0.0)
            for at in range(len(points) - 1)
        ]
        total = math.fsum(masses)
        if not total > 0:
            refuse(f"compares {self.description} with numbers at which its CDF cannot be computed")
        return [mass / total for mass in masses]


class Uniform(Distribution):
    def __init__(self, low: float, high: float) -> None:
        super().__init__((low, high), low, high - SLIVER * (high - low))

    def cdf(self, points: list[float]) -> list[float]:
        low, high = self.support
        return [(point - low) / (high - low) for point in points]

    def sf(self, points: list[float]) -> list[float]:
        low, high = self.support
        return [(high - point) / (high - low) for point in points]

    def moments(self, low: float, high: float) -> tuple[float, float]:
        low, high = self._widened(low, high)
        return (low + high) / 2, (high - low) ** 2 / 12

    def split(self, low: float, cut: float, high: float) -> Sequence[float]:
        width = (self.support[1] if high == self.high else high) - low
        below = (cut - low) / width
        return below, 1 - below


class Normal(Distribution):
    """In closed form, since SciPy takes 100 microseconds a call and each state may have its own mean."""

    REACH = -NormalDist().inv_cdf(TAIL / 2)

    def __init__(self, mean: float, deviation: float) -> None:
        super().__init__((-math.inf, math.inf), mean - self.REACH * deviation, mean + self.REACH * deviation)
        self._mean, self._deviation = mean, deviation

    def cdf(self, points: list[float]) -> list[float]:
        return [math.erfc((self._mean - point) / self._deviation / math.sqrt(2)) / 2 for point in points]

    def sf(self, points: list[float]) -> list[float]:
        return [math.erfc((point - self._mean) / self._deviation / math.sqrt(2)) / 2 for point in points]

    def moments(self, low: float, high: float) -> tuple[float, float]:
        ends = list(self._widened(low, high))
        below, above = self.cdf(ends), self.sf(ends)
        mass = below[1] - below[0] if below[0] < 0.5 else above[0] - above[1]
        # The density is 0 at 40 deviations, as at infinity, but its product with 40 is not nan.
        a, b = (min(max((end - self._mean) / self._deviation, -40.0), 40.0) for end in ends)
        density = NormalDist().pdf
        mean = (density(a) - density(b)) / mass
        variance = 1 + (a * density(a) - b * density(b)) / mass - mean**2
        return self._mean + self._deviation * mean, self._deviation**2 * max(variance, 0.0)


class FromScipy(Distribution):
    """`family` is an `rv_continuous`, and `parameters` are its shapes, `loc` and `scale`."""

    def __init__(self, family: Any, *parameters: float) -> None:
        self._family, self._parameters = family, parameters
        lowest, highest = map(float, family.support(*parameters))
        if not lowest < highest:
            refuse(f"draws from {family.name} with the parameters {parameters}, which cannot be followed")
        low, high = float(family.ppf(TAIL / 2, *parameters)), float(family.isf(TAIL / 2, *parameters))
        super().__init__((lowest, highest), low if low > lowest else lowest, high if high < highest else highest)

    def cdf(self, points: list[float]) -> list[float]:
        return self._family.cdf(points, *self._parameters).tolist()

    def sf(self, points: list[float]) -> list[float]:
        return self._family.sf(points, *self._parameters).tolist()

    def moments(self, low: float, high: float) -> tuple[float, float]:
        ends = self._widened(low, high)
        if ends == self.support or math.isinf(ends[1] - ends[0]):
            mean, variance = map(float, self._family.stats(*self._parameters))
            if ends == self.support or not math.isfinite(variance):
                return mean, variance
        # Integrate the quantile function, from the nearer tail. Unlike the density, it has no narrow peak to miss.
        below, above = self.cdf(list(ends)), self.sf(list(ends))
        quantile, (first, last) = (self._family.ppf, below) if below[0] <= above[1] else (self._family.isf, above)
        value = functools.cache(lambda u: float(quantile(first + u * (last - first), *self._parameters)))
        mean = _integral(lambda u: value(u) - value(0.5), abs(value(0.75) - value(0.25))) + value(0.5)
        return mean, _integral(lambda u: (value(u) - mean) ** 2, 0.0)


def _integral(function: Any, scale: float) -> float:
    """From 0 to 1, or nan if its error is not small beside both itself and `scale`."""
    from scipy.integrate import quad  # only here, since it is slow to import

    tolerance = MOMENT_TOLERANCE / 10
    value, error, *_ = quad(function, 0, 1, epsabs=tolerance * scale, epsrel=tolerance, limit=200, full_output=True)
    return value if error <= MOMENT_TOLERANCE * max(abs(value), scale) else math.nan


@functools.lru_cache(CACHE_SIZE)
def _shares(distribution: Distribution, edges: tuple[float, ...]) -> list[float]:
    return distribution.shares(edges)


@functools.lru_cache(CACHE_SIZE)
def moments(distribution: Distribution, low: float, high: float) -> tuple[float, float]:
    return distribution.moments(low, high)


@functools.lru_cache(CACHE_SIZE)
def cells(distribution: Distribution, low: float, high: float, cuts: tuple[float, ...]) -> Cells:
    """The parts into which `cuts` divide an interval, without those of probability 0."""
    edges = [low, *sorted({cut for cut in cuts if low < cut < high}), high]
    parts = zip(itertools.pairwise(edges), distribution.shares(edges), strict=True)
    kept = [(ends, probability) for ends, probability in parts if probability > 0]
    return [ends for ends, _ in kept], [probability for _, probability in kept]


@functools.lru_cache(CACHE_SIZE)
def floor_cells(distribution: Distribution, low: float, high: float, times: float, plus: float) -> Cells:
    """The parts of an interval in each of which `floor(times * x + plus)` is constant."""
    first, last = sorted((times * low + plus, times * high + plus))
    if not last - first <= MAX_BRANCHES:
        refuse(f"rounds {distribution.description} to one of more than {MAX_BRANCHES:,} values; clip it first")
    cuts = tuple([(whole - plus) / times for whole in range(math.floor(first) + 1, math.ceil(last))])
    return cells.__wrapped__(distribution, low, high, cuts)
