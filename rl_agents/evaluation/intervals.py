"""Statistics over episodes or seeds."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from rl_envs.model.checks import check_number

MIN_SAMPLES = 5  # with fewer, an interval says more about its assumptions than about the data
STATISTICS = {"mean": 0.0, "iqm": 0.25}  # the share that each cuts from both ends


class Estimate(NamedTuple):
    centre: float
    low: float  # NaN where there is no interval
    high: float


def estimate(
    samples: Any, statistic: str = "mean", confidence: float = 0.95, low: float = -np.inf, high: float = np.inf
) -> Estimate:
    """The mean with Student's interval, or the interquartile mean with Tukey and McLaughlin's.

    The interval is cut at `low` and `high`, where the true figure is known to lie between them.
    """
    confidence = check_number("confidence", confidence, 0, 1)
    ordered = np.sort(np.asarray(samples, dtype=float))
    count, cut = len(ordered), int(STATISTICS[statistic] * len(ordered))
    kept = ordered[cut : count - cut]
    if np.isnan(ordered[-1]):
        return Estimate(np.nan, np.nan, np.nan)
    with np.errstate(invalid="ignore"):
        centre = float(kept.mean())
    if count < MIN_SAMPLES or not np.isfinite(centre):
        return Estimate(centre, np.nan, np.nan)
    squares = ordered.clip(kept[0], kept[-1]).var() * count
    margin = special.stdtrit(len(kept) - 1, (1 + confidence) / 2) * np.sqrt(squares / (len(kept) * (len(kept) - 1)))
    ends = max(centre - float(margin), min(low, centre)), min(centre + float(margin), max(high, centre))
    return Estimate(centre, *ends)


def limits(metric: str, rows: Any) -> tuple[float, float]:
    """What theory says of a column in one env's rows of results: no policy beats the optimum."""
    if metric == "value" and rows["scoring"].iloc[0] == "exact":
        return -np.inf, rows["optimal_value"].iloc[0]
    return {"regret": (0.0, np.inf), "normalised": (-np.inf, 1.0)}.get(metric, (-np.inf, np.inf))


def probability_of_improvement(scores: np.ndarray, others: np.ndarray) -> float:
    """P(X > Y) + P(X = Y) / 2 over all pairs. Scores that differ only by rounding are equal."""
    ordered, margin = np.sort(others), 1e-10 * np.abs(np.where(np.isfinite(scores), scores, 0.0))
    below, up_to = np.searchsorted(ordered, scores - margin), np.searchsorted(ordered, scores + margin, "right")
    return float((below + up_to).mean() / (2 * len(others)))
