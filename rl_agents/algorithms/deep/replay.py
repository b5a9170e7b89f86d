"""A replay buffer for networks."""

from typing import Any

import numpy as np

from rl_agents.jit.structs import Struct
from rl_agents.nn.matrices import matrix

ACTION, REWARD, TERMINATED, TO_NEXT, CODES = range(5)  # a step's columns. The two observations' codes come last.
MAX_BYTES = 20_000_000_000


class ReplayBuffer(Struct):
    """The last `capacity` steps of all envs. `TO_NEXT` is how many places later a step's episode goes on, or 0."""

    def __init__(self, width: int, capacity: int) -> None:
        self.width, self.capacity = width, capacity
        self.steps, self.added = np.zeros((0, CODES + 2 * width), np.float32), np.zeros(1, np.int64)

    def begin_episodes(self, n_envs: int) -> None:
        self.latest = np.full(n_envs, -1)  # the number of each env's last step, while its episode lasts

    def make_room(self, more: int) -> bool:
        """The array is only as large as the run needs, which keeps a saved agent small. Returns whether it grew."""
        if (needed := min(int(self.added[0]) + more, self.capacity)) > len(self.steps):
            needed = min(max(needed, 2 * len(self.steps)), self.capacity)
            if (size := needed * self.steps.shape[1] * 4) > MAX_BYTES:
                raise ValueError(f"the replay buffer would take {size:,} bytes, above {MAX_BYTES:,}; lower buffer_size")
            old, self.steps = self.steps, np.zeros((needed, self.steps.shape[1]), np.float32)
            self.steps[: len(old)] = old
            return True
        return False

    def size(self) -> int:
        return min(self.added[0], self.capacity)

    def add(self, step: Any) -> None:
        number, before = self.added[0], self.latest[step.env_index]
        row = self.steps[number % self.capacity]
        row[ACTION], row[REWARD], row[TERMINATED], row[TO_NEXT] = step.action, step.reward, step.terminated, 0
        for column in range(self.width):
            row[CODES + column], row[CODES + self.width + column] = (
                step.state.values[column],
                step.next_state.values[column],
            )
        if before >= 0 and number - before < self.capacity:
            self.steps[before % self.capacity, TO_NEXT] = number - before
        self.latest[step.env_index], self.added[0] = -1 if step.terminated or step.truncated else number, number + 1

    def sample(self, at: int, n_steps: int, gamma: float) -> tuple[np.ndarray, int, float, np.ndarray, float]:
        """(code, action, the return of up to `n_steps` steps, the code after them, the discount of its value)"""
        first = last = self.steps[np.uint64(at)]
        n_step_return, discount = np.float64(first[REWARD]), gamma
        for _ in range(n_steps - 1):
            if last[TO_NEXT] == 0:
                break
            at += int(last[TO_NEXT])
            at -= self.capacity if at >= self.capacity else 0
            last = self.steps[at]
            n_step_return, discount = n_step_return + discount * last[REWARD], discount * gamma
        code, next_code = matrix(first, CODES, 1, self.width)[0], matrix(last, CODES + self.width, 1, self.width)[0]
        return code, int(first[ACTION]), n_step_return, next_code, discount * (1 - last[TERMINATED])
