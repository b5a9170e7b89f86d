"""By how much one agent's mean score is above another's."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rl_agents.evaluation.intervals import estimate
from rl_agents.planning.ranges import Range

MIN_SEEDS = 3  # with fewer runs, `seeds_needed` is not estimated
MAX_SEEDS = 10_000  # the most that `seeds_needed` can be


class Difference(NamedTuple):
    """A difference of means. The intervals of all `comparisons` hold at once; they are NaN if no range is known."""

    mean: float
    low: float
    high: float
    metric: str
    comparisons: int
    seeds_needed: float  # to tell the two apart, if more runs went like these: inf if over 10,000, NaN if unknown

    @property
    def is_decided(self) -> bool:
        return self.low > 0 or self.high < 0


def difference(
    first: Mapping[int, float],
    second: Mapping[int, float],
    within: Range,
    metric: str,
    confidence: float,
    comparisons: int,
) -> Difference:
    """Compare two agents' scores by seed, with Bonferroni's correction for the number of comparisons."""
    level, span = 1 - (1 - confidence) / comparisons, within.high - within.low
    with np.errstate(invalid="ignore"):
        gaps = _paired_differences(first, second) if len(first) <= len(second) else -_paired_differences(second, first)
        mean = float(np.mean(list(first.values())) - np.mean(list(second.values())))
    _, low, high = estimate(gaps, "mean", level, Range(-span, span))
    found = Difference(mean, min(low, mean), max(high, mean), metric, comparisons, len(gaps))
    if found.is_decided or math.isnan(low) or len(gaps) < MIN_SEEDS:
        return found if found.is_decided else found._replace(seeds_needed=math.nan)
    # Estimate the seeds needed by repeating these differences, shuffled, until the interval leaves out 0.
    counts = [
        digit * 10**power for power in range(5) for digit in (1, 2, 3, 5) if len(gaps) < digit * 10**power <= MAX_SEEDS
    ]
    resampled = np.random.default_rng(0).permuted(np.tile(gaps, (MAX_SEEDS // len(gaps) + 1, 1)), axis=1).ravel()
    for count in counts if abs(mean) > 1e-9 * span else ():
        _, low, high = estimate(resampled[:count], "mean", level, Range(-span, span))
        if low > 0 or high < 0:
            return found._replace(seeds_needed=count)
    return found._replace(seeds_needed=math.inf)


def _paired_differences(fewer: Mapping[int, float], more: Mapping[int, float]) -> np.ndarray:
    """Independent differences: each of the fewer runs against a group of the others.

    Two runs from one seed may depend on each other, so they go together.
    """
    groups = {seed: [more[seed]] if seed in more else [] for seed in fewer}
    order = sorted(groups, key=lambda seed: len(groups[seed]))
    for at, seed in enumerate(seed for seed in more if seed not in fewer):
        groups[order[at % len(order)]].append(more[seed])
    return np.array([fewer[seed] - np.mean(group) for seed, group in groups.items()])
