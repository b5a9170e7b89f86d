"""What the families share that keep a (rows, A) table, with -inf for each unavailable action."""

from typing import Any

import numpy as np


def initial_table(initial_q: Any, available: np.ndarray) -> np.ndarray:
    initial = np.asarray(initial_q, dtype=float)
    if initial.shape not in ((), available.shape) or not (initial < np.inf).all():
        raise ValueError(f"initial_q must be a finite number or an array of shape {available.shape}")
    table = np.where(available, initial, -np.inf)
    if not np.isfinite(table[available]).all():
        raise ValueError("initial_q must be finite for every available action")
    return table


def mask_table(table: np.ndarray, rows: Any, masks: np.ndarray, were_available: np.ndarray) -> None:
    """An action that has become available starts at 0."""
    table[rows] = np.where(masks, np.where(were_available[rows], table[rows], 0.0), -np.inf)


def checked_table(name: str, table: Any, visits: Any, available: np.ndarray) -> np.ndarray:
    """The table, which the user may have replaced, as compiled code needs it."""
    if not np.shape(table) == np.shape(visits) == available.shape:
        raise ValueError(f"{name} and visits must have shape {available.shape}")
    return np.require(table, float, ["C", "W"])


def has_diverged(table: np.ndarray, visits: np.ndarray, available: np.ndarray) -> bool:
    """Raises a `ValueError` if the true cause is that an unavailable action has been taken."""
    if ((table > -np.inf) == available).all() and table.max() < np.inf:
        return False
    for state, action in np.argwhere(~available & (visits > 0) & (table != -np.inf))[:1]:
        raise ValueError(f"act chose action {action} in state {state}, where it is not available")
    return True


def table_columns(visits: np.ndarray, q_error: float = np.nan) -> dict[str, float]:
    """For `history`."""
    visited = visits[visits > 0]
    return {"q_error": q_error, "visited_pairs": len(visited), "median_visits": float(np.median(visited))}
