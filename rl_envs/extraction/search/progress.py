"""Say how a long search is going."""

import sys
import time
from typing import Any

QUIET_SECONDS = 3.0


class Progress:
    """A context. After a quiet start it shows one line in a terminal, and prints one now and then elsewhere."""

    def __init__(self, name: str) -> None:
        self._name, self._began = name, time.monotonic()
        self._is_live, self._is_shown = sys.stderr is not None and sys.stderr.isatty(), False
        self._due = self._began + QUIET_SECONDS
        self._earlier = self._recent = (
            self._began,
            sys.maxsize,
            0,
        )  # (time, done, found), from about half the states ago

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: Any) -> None:
        if self._is_shown and self._is_live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def show(self, done: int, found: int) -> None:
        now = time.monotonic()
        if done < self._recent[1]:  # the search has started, or started again
            self._earlier = self._recent = now, done, found
        elif done >= 1.5 * self._recent[1]:
            self._earlier, self._recent = self._recent, (now, done, found)
        if now < self._due:
            return
        self._due, self._is_shown = now + (0.2 if self._is_live else now - self._began), True
        line = f"Exploring {self._name}: {done:,} of the {found:,} states found so far, {now - self._began:.0f} s"
        if (lately := done - self._earlier[1]) > 0:
            line += f"; {time_left(now - self._earlier[0], lately, found - self._earlier[2], found - done)}"
        print(
            f"\r{line}\x1b[K" if self._is_live else line, end="" if self._is_live else "\n", file=sys.stderr, flush=True
        )


def time_left(seconds: float, done: int, found: int, waiting: int) -> str:
    """From the states that were done and found in the last `seconds`.

    If each state brings b new ones, with b below 1, then those that are waiting bring a geometric series of them.
    """
    if found < done:
        return f"about {waiting / (done - found) * seconds:.0f} s left"
    return f"at least {max(waiting / done * seconds, 1):.0f} s left, and still finding more"
