"""What the loop needs of a world."""

from typing import Any

import numpy as np

from rl_agents.jit.structs import Struct

NONE = -1
SLOTS = 3  # per env, where observations are not known in advance: the last one, the next, and a new episode's first
ENV = np.dtype(
    [
        # The loop writes these: where the episode stands.
        ("state", "i8"),  # the slot of the present observation
        ("action", "i8"),  # chosen, and not yet taken
        ("length", "i8"),
        ("episode_return", "f8"),
        # The world writes these: what the last step did.
        ("next_state", "i8"),  # a slot, or NONE if the step only reset the env or has been learnt from
        ("restart", "i8"),  # the slot of a new episode's first observation, or NONE
        ("reward", "f8"),  # as the agent gets it
        ("raw_reward", "f8"),  # as it counts in the episode's return
        ("terminated", "?"),
        ("truncated", "?"),
    ],
    align=True,
)


class World(Struct):
    """Episodes side by side. `envs` has an `ENV` record for each, and `slots` holds their encoded observations."""

    def __init__(self, envs: np.ndarray, slots: Any) -> None:
        self.envs, self.slots = envs, slots

    def step(self) -> None:
        """Take each env's action, and write what happened into its record."""
        raise NotImplementedError

    def after_step(self) -> bool:
        """The place for a callback. Returns False if the agent has learnt from the round meanwhile."""
        return True

    def take_pending_round(self) -> bool:
        """Whether the loop has been called from within `after_step`, to learn from that round."""
        return False

    def must_pause(self) -> bool:
        """Whether Python code has changed the agent or asked to stop, so that the loop has to return."""
        return False


def new_records(count: int) -> np.ndarray:
    envs = np.zeros(count, ENV)
    envs["next_state"] = envs["restart"] = NONE
    return envs


def free_slot(slot: int, places: int) -> int:
    """The slot that is 1 or 2 `places` after the one in use, among those of the same env."""
    return slot - slot % SLOTS + (slot + places) % SLOTS
