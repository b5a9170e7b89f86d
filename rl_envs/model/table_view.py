"""Gymnasium's `P[state][action]`, as a read-only view that builds each entry on demand."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise TypeError("a model never changes; edit a copy of its table, and build another with MDP.from_table")


class Outcomes(list[Any]):
    """Equal to Gymnasium's list, but a write, which would be lost, is refused."""

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = extend = insert = pop = remove = clear = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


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

    __setitem__ = __delitem__ = _refuse

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[int, Any]:
        return {key: copy.deepcopy(entry) for key, entry in self.items()}

    def __repr__(self) -> str:
        return repr(dict(self)) if self._size <= 100 else f"<table with {self._size:,} entries>"


def table_view(n_states: int, n_actions: int, outcomes: Callable[[int, int], Any]) -> LazyTable:
    return LazyTable(n_states, lambda state: LazyTable(n_actions, lambda action: Outcomes(outcomes(state, action))))
