"""Checks on plain arguments. Each error names the argument and what is wrong with it."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

MAX_CHOICES = 30  # listed in a message


def check_number(name: str, value: Any, low: float = -np.inf, high: float = np.inf) -> float:
    """`value` as a finite float within [low, high]."""
    is_real = isinstance(value, (float, numbers.Real)) and not isinstance(value, bool)
    if not is_real or not math.isfinite(value) or not low <= float(value) <= high:
        limits = "" if (low, high) == (-np.inf, np.inf) else f" in [{low:g}, {high:g}]"
        raise ValueError(f"{name} must be a finite number{limits}, not {value!r}")
    return float(value)


def check_count(name: str, value: Any, low: int = 1, high: int = 10**15) -> int:
    """`value` as an int within [low, high]. Whole floats such as 1e6 are accepted."""
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_real or not low <= value <= high or value != int(value):
        limits = f"at least {low}" if high == 10**15 else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number, {limits}, not {value!r}")
    return int(value)


def check_flag(name: str, value: Any) -> bool:
    """`value` as a bool. Text is refused, since "false" would count as true."""
    if not isinstance(value, bool | np.bool_ | int):
        raise ValueError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def check_name(kind: str, name: Any, known: Iterable[str]) -> None:
    """Refuse a name that is not among `known`, and suggest the nearest."""
    names = list(known)
    if name not in names:
        lower = {each.lower(): each for each in names}
        close = difflib.get_close_matches(str(name).lower(), lower, n=1)
        choices = ", ".join(names[:MAX_CHOICES] + ["..."] * (len(names) > MAX_CHOICES)) or "none"
        hint = f"Did you mean {lower[close[0]]!r}?" if close else f"Choose from: {choices}."
        raise ValueError(f"unknown {kind} {name!r}. {hint}")
