"""A test of whether samples stray from what a model expects. A true model fails less often than `FALSE_ALARM`.

A tally sums x = sample - mean, where the mean and the variance v are the model's, given all that came before. Let S be
that sum, and V the sum of (x^2 + 2 v) / 3. Since exp(y - y^2 / 6) <= 1 + y + y^2 / 3, exp(b S - b^2 V / 2) is a
supermartingale for every b and every distribution (Delyon 2009; Howard et al. 2020, "Time-uniform Chernoff bounds",
lemma 3). So is its mixture over a standard normal b, which is exp(S^2 / (2 (V + 1))) / sqrt(V + 1). By Ville's
inequality that ever reaches 1 / d with probability at most d, whenever sampling stops. The k-th tally to be opened gets
d = FALSE_ALARM / (k (k + 1)), and these add up to less than FALSE_ALARM.

For that to hold, a caller decides which tallies a sample enters before it looks at the sample.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

FALSE_ALARM = 1e-7


@dataclass(slots=True)
class Tally:
    """Samples of one quantity. Its mean may be known only to lie in a range; then S and V are taken at their safest."""

    tries: int = 0
    total: float = 0.0
    expected: float = 0.0
    least_sum: float = 0.0  # S is between these two
    most_sum: float = 0.0
    variance: float = 0.0  # V

    def add_hits(self, hits: int, tries: int, probability: float) -> None:
        """An event with this probability has happened `hits` times."""
        p, excess = probability, hits - tries * probability
        self.tries += tries
        self.total += hits
        self.expected += tries * p
        self.least_sum += excess
        self.most_sum += excess
        self.variance += (hits * (1 - p) ** 2 + (tries - hits) * p**2 + 2 * tries * abs(p * (1 - p))) / 3

    def add_values(self, values: Sequence[float], low: float, high: float, sd: float) -> None:
        """Each value has a mean from `low` to `high`, and a standard deviation of at most `sd`."""
        unit = sd + high - low  # so that values of any size count alike
        for value in values:
            least, most = (value - high) / unit, (value - low) / unit
            self.least_sum += least
            self.most_sum += most
            self.variance += (max(least * least, most * most) + 2 * (sd / unit) ** 2) / 3
        self.tries += len(values)
        self.total += sum(values)
        self.expected += len(values) * (low + high) / 2

    def log_evidence(self) -> float:
        excess = max(self.least_sum, -self.most_sum, 0.0)
        return (excess * excess / (self.variance + 1) - math.log1p(self.variance)) / 2


class Evidence(defaultdict[Hashable, Tally]):
    """Tallies by name. Each is opened when it is first asked for."""

    def __init__(self) -> None:
        super().__init__(Tally)

    def strongest(self) -> tuple[Any, Tally] | None:
        """The tally that speaks most against the model, if any is enough to refuse it."""
        found, most = None, -math.log(FALSE_ALARM)
        for k, (name, tally) in enumerate(self.items(), 1):
            if (strength := tally.log_evidence() - math.log(k * (k + 1))) > most:
                found, most = (name, tally), strength
        return found
