"""Checks on the options that several problems take."""

from typing import Any

import numpy as np

from rl_envs.utils.arguments import check_number


def check_numbers(
    name: str, values: Any, low: float = -np.inf, high: float = np.inf, *, length: int | None = None
) -> list[float]:
    """`values` as a list of finite floats within [low, high]: `length` of them, or else one or more."""
    is_list = isinstance(values, list | tuple | range) or (isinstance(values, np.ndarray) and values.ndim == 1)
    if not is_list or len(values) == 0 or length not in (None, len(values)):
        raise ValueError(f"{name} must be a list of {length or 'one or more'} numbers, not {values!r}")
    return [check_number(f"each of {name}", value, low, high) for value in values]
