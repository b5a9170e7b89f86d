"""Confidence intervals over episodes or seeds, which hold for any distribution and any number of samples.

Normal and bootstrap intervals are too narrow for a few runs with rare failures, so these use the range of possible
scores instead. A mean is bounded by betting: a candidate mean is rejected if bets against it would have multiplied a
gambler's wealth by about 1 / alpha. An interquartile mean is bounded by the worst distribution inside the
Kolmogorov-Smirnov band, and a median by order statistics. Only lower bounds are written out: an upper bound is the
lower bound of the negated scores. `alpha` is the probability of error on one side.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from rl_agents.jit.decorators import cached, compiled
from rl_agents.planning.ranges import Range
from rl_envs.utils.arguments import check_number

STATISTICS = ("mean", "iqm", "median")
UNKNOWN = Range()
# A mean's bound is searched for in coarse, medium and fine strides. Each search gets its share of alpha.
STRIDES, SHARES = (2_500, 50, 1), (0.002, 0.018, 0.98)


class Estimate(NamedTuple):
    centre: float
    low: float  # NaN where there is no interval
    high: float


def estimate(samples: Any, statistic: str = "mean", confidence: float = 0.95, within: Range = UNKNOWN) -> Estimate:
    """The mean, interquartile mean or median of independent samples, in the order in which they were drawn.

    The first two have an interval only if every sample that could have been drawn lies `within` a known range.
    """
    return pooled_estimate(np.asarray(samples, dtype=float)[:, None], statistic, confidence, [within])


def pooled_estimate(scores: np.ndarray, statistic: str, confidence: float, ranges: Sequence[Range]) -> Estimate:
    """`estimate` over (seeds, envs) scores, with a range for each env. One seed's scores need not be independent."""
    alpha = (1 - check_number("confidence", confidence, 0, 1)) / 2  # on each side
    if np.isnan(scores).any():
        return Estimate(np.nan, np.nan, np.nan)
    ordered, (lows, highs) = np.sort(scores, axis=None), np.array(ranges, float).T
    cut = {"mean": 0, "iqm": len(ordered) // 4, "median": (len(ordered) - 1) // 2}[statistic]
    with np.errstate(invalid="ignore"):
        centre = float(ordered[cut : len(ordered) - cut].mean())
    is_unknown = (np.isinf(lows) & np.isinf(highs)).any()
    if np.isnan(centre) or (is_unknown and statistic != "median"):
        return Estimate(centre, np.nan, np.nan)
    bound = {"mean": _mean_lower_bound, "iqm": _iqm_lower_bound, "median": _median_lower_bound}[statistic]
    scores = scores.clip(lows, highs)  # they can be outside by rounding
    low, high = bound(scores, lows, highs, alpha), -bound(-scores, -highs, -lows, alpha) + 0.0
    if is_unknown and np.isinf([low, high]).any():
        return Estimate(centre, np.nan, np.nan)
    inside = float(np.clip(centre, lows.min(), highs.max()))
    return Estimate(centre, min(low, inside), max(high, inside))


def range_of(rows: Any, metric: str, ranges: dict[str, dict[str, Any]]) -> Range:
    """The range of a column in some rows of results, from their env's ranges for "exact" and "sampled" scores."""
    if metric == "episode_return" and "unfinished" in rows and rows["unfinished"].any():
        return UNKNOWN  # these returns lack their end
    return Range(*ranges.get("exact" if (rows["scoring"] == "exact").all() else "sampled", {}).get(metric, UNKNOWN))


def share(successes: Any, confidence: float = 0.95) -> Estimate:
    """The share of true values, with Clopper and Pearson's interval."""
    alpha = (1 - check_number("confidence", confidence, 0, 1)) / 2
    hits, count = int(np.sum(successes)), len(successes)
    low = special.betaincinv(hits, count - hits + 1, alpha) if hits else 0.0
    high = special.betaincinv(hits + 1, count - hits, 1 - alpha) if hits < count else 1.0
    return Estimate(hits / count, float(low), float(high))


def standard_error(samples: Any) -> float:
    """The standard error of the mean. Where rare results matter, it usually understates the uncertainty."""
    samples = np.asarray(samples, dtype=float)
    is_defined = len(samples) > 1 and np.isfinite(samples).all()
    return float(samples.std(ddof=1) / math.sqrt(len(samples))) if is_defined else np.nan


def _mean_lower_bound(scores: np.ndarray, lows: np.ndarray, highs: np.ndarray, alpha: float) -> float:
    low, span = float(lows.mean()), float((highs - lows).mean())
    if not (0 < span < np.inf and alpha > 0):
        return low
    return low + span * _betting_bound(((scores.mean(axis=1) - low) / span).clip(0, 1), alpha)


@compiled
def _betting_bound(samples: np.ndarray, alpha: float) -> float:
    """A lower bound on the mean of samples from [0, 1]: the candidates from 0 upward that betting rules out.

    The bound is wrong only if one of the searches rules out its first candidate above the true mean. The candidates do
    not depend on the samples, and are closest near 0 and 1, where means are known best.
    """
    spacing, place = 0.01 / math.sqrt(len(samples)), 0
    for search in range(len(STRIDES)):
        stride, goal = STRIDES[search], -math.log(alpha * SHARES[search])
        while (place + stride) * spacing < math.pi / 2 and _bets_reject(
            samples, math.sin((place + stride) * spacing) ** 2, goal
        ):
            place += stride
    return math.sin(place * spacing) ** 2


@cached
def _bets_reject(samples: np.ndarray, mean: float, goal: float) -> bool:
    """Whether bets that each next sample is above `mean` multiply one's wealth by e^goal.

    If the true mean is no higher, no way of betting does so with a probability above e^-goal (Ville's inequality). Each
    stake is the one that would just reach the goal with the samples that are left, given their spread so far.
    """
    count, log_wealth, squares = len(samples), 0.0, 0.0
    for seen in range(count):
        variance = min(squares / max(seen, 1) + mean * count / max(seen, 1) ** 2, mean * (1 - mean))
        stake = min(math.sqrt(2 * (goal - log_wealth) / ((count - seen) * variance)), 0.999 / mean)
        log_wealth += math.log1p(stake * (samples[seen] - mean))
        squares += (samples[seen] - mean) ** 2
        if log_wealth >= goal:
            return True
    return False


def _iqm_lower_bound(scores: np.ndarray, lows: np.ndarray, highs: np.ndarray, alpha: float) -> float:
    values, cdf = _worst_distribution(scores, lows, alpha)
    weights = np.diff(cdf.clip(0.25, 0.75), prepend=0.25)
    return float(values[weights > 0] @ weights[weights > 0] * 2)


def _median_lower_bound(scores: np.ndarray, lows: np.ndarray, highs: np.ndarray, alpha: float) -> float:
    count, envs = scores.shape
    if envs > 1:
        values, cdf = _worst_distribution(scores, lows, alpha)
        return float(values[np.searchsorted(cdf, 0.5 - 1e-12)])
    # The k-th smallest is above the median only if fewer than k samples are at or below it.
    rank = np.count_nonzero(special.bdtr(np.arange(count), count, 0.5) <= alpha)
    return float(np.sort(scores[:, 0])[rank - 1] if rank else lows[0])


def _worst_distribution(scores: np.ndarray, lows: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """(rising values, the probability up to each): the lowest that Kolmogorov and Smirnov's one-sided band allows.

    In each env, the band's width in probability moves from the best scores to the bottom of the range.
    """
    count, envs = scores.shape
    width = float(special.smirnovi(count, alpha / envs))
    probabilities = np.diff((np.arange(count + 1) / count + width).clip(max=1), prepend=0.0)
    values = np.vstack([lows, np.sort(scores, axis=0)]).ravel()
    order = np.argsort(values, kind="stable")
    return values[order], (np.repeat(probabilities, envs)[order] / envs).cumsum()


def probability_of_improvement(scores: np.ndarray, others: np.ndarray) -> float:
    """P(X > Y) + P(X = Y) / 2 over all pairs. Scores that differ only by rounding are equal."""
    ordered, margin = np.sort(others), 1e-10 * np.abs(np.where(np.isfinite(scores), scores, 0.0))
    below, up_to = np.searchsorted(ordered, scores - margin), np.searchsorted(ordered, scores + margin, "right")
    return float((below + up_to).mean() / (2 * len(others)))
