"""What a learner counts: its steps, and the return and length of each episode."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from rl_agents.jit.structs import Struct

# The entries of `EpisodeLog.counts`. A round is one step of each env. `COLLECTED` episodes have left `fresh`.
STEPS, ROUNDS, EPISODES, COLLECTED = range(4)
FINISHED = np.dtype([("episode_return", "f8"), ("length", "i8"), ("env", "i8"), ("round", "i8")])
MAX_KEPT = 10_000_000


class EpisodeLog(Struct):
    """The `counts` of steps, rounds and episodes, and each finished episode.

    Compiled code cannot grow an array. So the loop adds episodes to `fresh`, whose size is fixed, and between its calls
    `collect` moves them to a list.
    """

    def __init__(self) -> None:
        self.counts, self.total_return = np.zeros(4, np.int64), np.zeros(1)
        self.fresh = np.empty(0, FINISHED)
        self._chunks, self._kept = deque[tuple[np.ndarray, np.ndarray]](), 0

    def members(self) -> dict[str, np.ndarray]:
        return {"counts": self.counts, "total_return": self.total_return, "fresh": self.fresh}

    @property
    def totals(self) -> tuple[int, float]:
        """How many episodes have ended, and the sum of their returns."""
        return int(self.counts[EPISODES]), float(self.total_return[0])

    def add(self, episode_return: float, length: int, env: int) -> None:
        entry = self.fresh[self.counts[EPISODES] - self.counts[COLLECTED]]
        entry["episode_return"], entry["length"] = episode_return, length
        entry["env"], entry["round"] = env, self.counts[ROUNDS]
        self.counts[EPISODES] += 1
        self.total_return[0] += episode_return

    def collect(self) -> np.ndarray:
        """The episodes that have ended since the last call."""
        new = self.fresh[: self.counts[EPISODES] - self.counts[COLLECTED]]
        self.counts[COLLECTED] = self.counts[EPISODES]
        self.keep(new["episode_return"], new["length"])
        return new

    def keep(self, returns: np.ndarray, lengths: np.ndarray) -> None:
        if len(returns):
            self._chunks.append(
                (narrowed(returns), narrowed(lengths)) if len(returns) > 2_000 else (returns.copy(), lengths.copy())
            )
            self._kept += len(returns)
            while self._kept - len(self._chunks[0][0]) >= MAX_KEPT:
                self._kept -= len(self._chunks.popleft()[0])

    def latest(self, count: int = MAX_KEPT) -> tuple[np.ndarray, np.ndarray]:
        """(returns, lengths) of the last episodes, oldest first, in any types that hold them."""
        self.collect()
        chunks, found = [(np.empty(0, np.int16),) * 2], 0
        for chunk in reversed(self._chunks):
            if found >= count:
                break
            chunks.append(chunk)
            found += len(chunk[0])
        returns, lengths = (np.concatenate(column[::-1])[-count:] for column in zip(*chunks, strict=True))
        return returns, lengths


class MeanReturn:
    """Each call gives the mean return of the episodes that have ended since the one before, or NaN if none has."""

    def __init__(self) -> None:
        self.totals = [0.0, 0.0]

    def __call__(self, episodes: float, total_return: float) -> float:
        (before, total_before), self.totals = self.totals, [float(episodes), float(total_return)]
        return float((total_return - total_before) / (episodes - before)) if episodes > before else np.nan


class History:
    """The rows of `Agent.history`."""

    def __init__(self) -> None:
        self.rows: list[dict[str, float]] = []
        self.mean_return = MeanReturn()
        self.cache: dict[str, Any] = {}  # what the agent's columns derive from the env and the settings

    def add(self, log: EpisodeLog, more_columns: Callable[[], dict[str, float]]) -> None:
        steps, _, episodes, _ = log.counts.tolist()
        mean = self.mean_return(*log.totals)
        self.rows.append({"timesteps": steps, "episodes": episodes, "training_return": mean, **more_columns()})


def narrowed(numbers: np.ndarray) -> np.ndarray:
    """A copy, in a smaller type if that loses nothing. A long run has millions of episodes, and may be saved often."""
    small = numbers.clip(-(2**15), 2**15 - 1).astype(np.int16)
    return small if (small == numbers).all() else numbers.copy()
