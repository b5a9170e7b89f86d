"""Episode returns and lengths, in fixed space."""

from typing import NamedTuple

import numpy as np

from rl_agents.compiling import jitable

RECENT = 100


class Tally(NamedTuple):
    totals: np.ndarray  # (episodes finished, the sum of their returns)
    recent: np.ndarray  # (return, length) of the last ones, as a ring

    @classmethod
    def empty(cls) -> "Tally":
        return cls(np.zeros(2), np.zeros((RECENT, 2)))

    def latest(self) -> np.ndarray:
        """The recent episodes, oldest first."""
        count = int(self.totals[0])
        return self.recent[np.arange(max(count - RECENT, 0), count) % RECENT]


@jitable
def count_episode(tally: Tally, episode_return: float, length: int) -> None:
    slot = int(tally.totals[0]) % RECENT
    tally.recent[slot, 0], tally.recent[slot, 1] = episode_return, length
    tally.totals[0] += 1
    tally.totals[1] += episode_return
