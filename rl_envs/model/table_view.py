"""Gymnasium's `P[state][action]`, as a read-only view that builds each entry on demand."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np


class LazyTable(Mapping[int, Any]):
    """Maps 0 to `size` - 1 to `entry(index)`."""

    def __init__(self, size: int, entry: Callable[[int], Any]) -> None:
        self._size, self._entry = size, entry

    def __getitem__(self, key: Any) -> Any:
        if np.ndim(key) or np.asarray(key).dtype.kind not in "iu" or not 0 <= key < self._size:
            raise KeyError(key)
        return self._entry(int(key))

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._size))

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return repr(dict(self)) if self._size <= 100 else f"<table with {self._size:,} entries>"


def table_view(n_states: int, n_actions: int, outcomes: Callable[[int, int], Any]) -> LazyTable:
    return LazyTable(n_states, lambda state: LazyTable(n_actions, partial(outcomes, state)))
