"""What every encoder does."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rl_agents.jit.kernels import bound_kernel
from rl_agents.jit.structs import Struct
from rl_agents.training.limits import NEVER
from rl_envs import MDP
from rl_envs.utils.spaces import unbatch


class Slots(Struct):
    """Encoded observations in numbered places, since compiled code can pass a number around but not an observation.

    Python fills a slot by `put`. If the observations are plain `vectors`, compiled code can write them there itself.
    `encode` then finishes a newly filled slot, and `at` reads a finished one. Both return what `act` takes as `state`.
    """

    vectors: np.ndarray

    def put(self, slot: int, observation: Any) -> None:
        self.vectors[slot] = observation

    def encode(self, slot: int) -> Any:
        return self.at(slot)

    def at(self, slot: int) -> Any:
        raise NotImplementedError

    def has_vectors(self) -> bool:
        return "vectors" in vars(self)

    def put_batch(self, batch: Any) -> None:
        """Fill and finish every slot."""
        if not self.has_vectors():
            for slot, observation in enumerate(unbatch(batch)):
                self.put(slot, observation)
            return
        self.vectors[:] = batch
        if type(self).encode is not Slots.encode:
            bound_kernel(_encode_all, self)()


def _encode_all(slots: Slots) -> None:
    for slot in range(len(slots.vectors)):
        slots.encode(slot)


def encode_states(mdp: MDP, encode: Callable[[int, Any], Any]) -> None:
    """Call `encode(state, observation)` for each state.

    Nothing is learnt from the observation with which an episode terminates, so that one need not be in the space.
    """
    is_used = mdp.reachable.copy()
    if mdp.truncated is not None:
        is_used[mdp.next_states[mdp.truncated]] = True
    for state, observation in enumerate(mdp.observations):
        try:
            encode(state, observation)
        except ValueError:
            if is_used[state]:
                raise


class Encoder:
    """An agent's `observation_encoder`. It also remembers which actions are available for each observation.

    A method that may find new rows or masks takes the `agent`, whose tables it then brings up to date.
    """

    has_masks: bool  # whether some action is known to be unavailable somewhere

    def __init__(self, agent: Any) -> None:
        self.space, self.n_actions = agent.observation_space, agent.n_actions

    def new_slots(self, count: int) -> Any:
        raise NotImplementedError

    def slots_for_model(self, mdp: MDP) -> Slots:
        """Each state's observation, in the slot with the state's number. Raises `CannotSimulate`."""
        raise NotImplementedError

    def put(self, slots: Any, slot: int, observation: Any, mask: Any, agent: Any, is_last: bool = False) -> None:
        """Fill a slot with an observation that is met in training.

        No mask means that every action is available, unless the observation is an episode's last, or this env has
        given a mask for it before.
        """
        raise NotImplementedError

    def read_env(self, env: Any, agent: Any) -> None:
        """Take the masks from a new env, if it has a model at hand."""
        raise NotImplementedError

    def mark_masks_unconfirmed(self) -> None:
        """For a new env. The masks stay, but only until that env shows otherwise."""
        raise NotImplementedError

    def read_model(self, mdp: MDP, agent: Any) -> None:
        """Take the masks from the model that the env is known to follow."""
        raise NotImplementedError

    def make_room(self, n_envs: int, agent: Any) -> int:
        """Prepare for observations that have not been met. Returns for how many rounds that is enough."""
        return NEVER

    def masks(self, batch: Any) -> np.ndarray:
        """(n, A), true for the actions that are available, as far as it knows."""
        raise NotImplementedError

    def states(self, batch: Any, masks: np.ndarray | None = None) -> list[Any]:
        """What `act` takes for each observation, outside of training."""
        raise NotImplementedError

    def to_data(self) -> dict[str, Any]:
        """What it has learnt, as arrays and JSON. Its constructor takes this back as `saved`."""
        raise NotImplementedError
