"""A memory of the last few results, which threads can share."""

import threading
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class RecentCache(Generic[Key, Value]):
    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._entries: dict[Key, Value] = {}

    def get(self, key: Key) -> Value | None:
        return self._entries.get(key)

    def keep(self, key: Key, value: Value) -> None:
        """Make this the newest entry, and forget the oldest if there are too many."""
        with self._lock:
            self._entries.pop(key, None)
            self._entries[key] = value
            if len(self._entries) > self._size:
                del self._entries[next(iter(self._entries))]

    def items(self) -> list[tuple[Key, Value]]:
        with self._lock:
            return list(self._entries.items())

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
