"""What the loop needs of a world."""

from typing import Any

import numpy as np

from rl_agents.jit.structs import Struct

NONE = -1
SLOTS = 3  # per env, where observations are not known in advance: the last one, the next, and a new episode's first
ENV = np.dtype(
    [
        # The loop's part: where the episode stands.
        ("state", "i8"),  # a slot of `seen`
        ("action", "i8"),  # chosen, and not yet taken
        ("length", "i8"),
        ("gained", "f8"),
        # The world's part: what the last step did.
        ("next_state", "i8"),  # a slot, or NONE if the step only reset the env
        ("restart", "i8"),  # the slot of a new episode's first observation, or NONE
        ("reward", "f8"),  # as the agent gets it
        ("paid", "f8"),  # as it counts in the episode's return
        ("terminated", "?"),
        ("truncated", "?"),
    ],
    align=True,
)


class World(Struct):
    """Episodes side by side. `envs` has an `ENV` record for each, and `seen` is the encoding of their observations."""

    envs: np.ndarray
    seen: Any

    def step(self) -> None:
        """Take each env's action, and fill in the world's part of its record."""
        raise NotImplementedError

    def goes_on(self) -> bool:
        """Called when the algorithm has learnt from a step."""
        return True

    def must_pause(self) -> bool:
        """Whether Python has changed the algorithm, so that the loop has to be given it again."""
        return False


def following(slot: int, places: int) -> int:
    """A free one of the same env's slots."""
    return slot - slot % SLOTS + (slot + places) % SLOTS
