"""Draw from a finite model in compiled code: for training, for tree search and for collecting data."""

import numpy as np

from rl_agents.jit.structs import Struct
from rl_envs import MDP
from rl_envs.env.tabular import running_sums, start_table

NARROW = 4  # up to this many outcomes in a row, comparing them all is faster than a binary search
GOES_ON, TERMINATED, TRUNCATED = range(3)  # the entries of `endings`


class OutcomeSampler(Struct):
    """Turns uniform draws into outcomes by the inverse CDF, just as `TabularEnv` does with the same draws.

    An outcome is an index into `next_states`, `rewards` and `endings`.
    """

    def __init__(self, mdp: MDP) -> None:
        # Unsigned indices spare numba a test for negative ones.
        self.offsets, self.thresholds = mdp.offsets.view(np.uint64), np.append(running_sums(mdp), [np.inf] * NARROW)
        self.n_actions, self.widest = mdp.n_actions, int(np.diff(mdp.offsets).max())
        self.next_states, self.rewards = mdp.next_states, mdp.rewards
        is_truncated = False if mdp.truncated is None else mdp.truncated
        self.endings = np.where(is_truncated, TRUNCATED, mdp.terminated).astype(np.int8)
        self.starts, self.start_thresholds = start_table(mdp)

    def start(self, uniform: float) -> int:
        """An episode's first state."""
        return self.starts[search_sorted(self.start_thresholds, uniform)]

    def outcome(self, state: int, action: int, uniform: float) -> np.uint64:
        row = np.uint64(state * self.n_actions + action)
        first = self.offsets[row]
        if self.widest > NARROW:
            return first + np.uint64(search_sorted(self.thresholds[first : self.offsets[row + np.uint64(1)]], uniform))
        outcome, is_past = first, True
        for at in range(NARROW - 1):
            if at < self.widest - 1:
                is_past &= self.thresholds[first + np.uint64(at)] <= uniform
                outcome += np.uint64(is_past)
        return outcome


def search_sorted(rising: np.ndarray, value: float) -> int:
    """`np.searchsorted(rising, value, "right")`, which takes numba a second to compile."""
    low, high = 0, len(rising)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rising[middle] <= value else (low, middle)
    return low
