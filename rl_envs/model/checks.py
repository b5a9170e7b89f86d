"""Checks on models. Each error names the cause and the place."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

MAX_STATES = 10_000_000
MAX_OUTCOMES = 100_000_000
MAX_REWARD = 1e100  # leaves room to sum rewards without overflow
SUM_TOLERANCE = 1e-10
ROUNDING = 1e-14  # as in 1 - 0.8 - 0.2, which is just below 0


class ModelError(ValueError):
    """The input does not describe a Markov decision process."""


def check_size(n_states: int, n_outcomes: int) -> None:
    """Refuse a model that is too large, before any memory is spent on it."""
    if n_states > MAX_STATES:
        raise ModelError(f"{n_states:,} states is above the limit of {MAX_STATES:,}")
    if n_outcomes > MAX_OUTCOMES:
        raise ModelError(f"{n_outcomes:,} outcomes is above the limit of {MAX_OUTCOMES:,}")


def normalised(probabilities: np.ndarray, offsets: np.ndarray, place: Callable[[int], str]) -> np.ndarray:
    """Check that each non-empty row of a CSR-style array is a distribution, and scale away rounding in its sum."""
    lowest = probabilities.min()
    if not (lowest >= -ROUNDING and probabilities.max() <= 2):
        at = np.flatnonzero(~((probabilities >= -ROUNDING) & (probabilities <= 2)))[0]
        raise ModelError(f"{place(row_of(offsets, at))}: {probabilities[at]} is not a probability")
    if lowest < 0:
        probabilities = probabilities.clip(min=0)
    excess = np.add.reduceat(probabilities, offsets[:-1])
    excess -= 1
    off = (excess > 1e-15) | (excess < -1e-15)
    if not off.any():
        return probabilities
    lengths = np.diff(offsets)
    is_float32 = np.logical_and.reduceat(probabilities == probabilities.astype(np.float32), offsets[:-1])
    allowed = np.where(is_float32, np.finfo(np.float32).eps * (4 + np.sqrt(lengths)), SUM_TOLERANCE)
    wrong = np.flatnonzero(np.abs(excess) > allowed)
    if wrong.size:
        raise ModelError(f"{place(wrong[0])}: probabilities sum to {1 + excess[wrong[0]]:.12g}, not 1")
    # Rows within their own rounding stay as they are, so that checking a model twice changes nothing.
    off &= np.abs(excess) > lengths * np.finfo(float).eps
    return probabilities / np.repeat(np.where(off, 1 + excess, 1.0), lengths)


def row_of(offsets: np.ndarray, index: Any) -> int:
    """The row of a CSR-style array that holds entry `index`."""
    return int(np.searchsorted(offsets, index, side="right")) - 1


def start_distribution(start: Any, n_states: int) -> np.ndarray:
    """A state, a {state: probability} dict or a vector, as a vector."""
    if not isinstance(start, dict) and np.ndim(start) == 0:
        start = {np.asarray(start).item(): 1.0}
    if isinstance(start, dict):
        vector = np.zeros(n_states)
        for state, probability in start.items():
            if not isinstance(state, numbers.Integral) or not 0 <= int(state) < n_states:
                raise ModelError(f"start: {state!r} is not a state; the states are 0 to {n_states - 1}")
            vector[int(state)] = probability
    else:
        vector = np.array(start, dtype=float)
    if vector.shape != (n_states,):
        raise ModelError(f"start must be a state or {n_states} probabilities, not an array of shape {vector.shape}")
    return normalised(vector, np.array([0, n_states]), lambda _: "start")
