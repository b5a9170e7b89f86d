"""Poisson counts with a ceiling, as when a car park or a reservoir is full."""

import math

import numpy as np


def capped_poisson(mean: float, cap: int) -> np.ndarray:
    """The probabilities that min(X, cap) is 0 to `cap`. The last holds the whole tail, so nothing is cut off."""
    probabilities = np.zeros(cap + 1)
    probability = math.exp(-mean)
    for count in range(cap):
        probabilities[count] = probability
        probability *= mean / (count + 1)
    probabilities[cap] = max(1 - probabilities.sum(), 0.0)
    return probabilities
