"""Observations as feature vectors, for agents without a table."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_agents.core.numbering import observation_digest
from rl_agents.jit.structs import protected
from rl_agents.training.encoding.encoder import Encoder, Slots, encode_states
from rl_agents.training.envs.known_envs import CannotSimulate
from rl_envs import MDP, TabularEnv
from rl_envs.utils.spaces import batch_size, unbatch

MAX_FEATURES = 20_000_000  # of all the states of a model together
MAX_MASKS = 1_000_000  # observations whose masks are remembered


class Features(NamedTuple):
    """Feature `indices[i]` has the value `values[i]`, and all others are 0. `available` marks the actions."""

    indices: np.ndarray
    values: np.ndarray
    available: np.ndarray


class FeatureSlots(Slots):
    """Each slot has room for `width` features. By default they are the first ones, and `read` gives their values."""

    def __init__(self, count: int, n_actions: int, width: int, read: Callable[[Any], Any] = lambda _: 0) -> None:
        self.indices, self.values = np.tile(np.arange(width), (count, 1)), np.ones((count, width))
        self.available, self._read = np.ones((count, n_actions), bool), read

    def members(self) -> dict[str, Any]:
        """Where `vectors` is just another name for `values`, it is no reason to compile again."""
        return {name: each for name, each in vars(self).items() if name != "vectors" or each is not self.values}

    def put(self, slot: int, observation: Any) -> None:
        self.values[slot] = self._read(observation)

    def put_states(self, mdp: MDP) -> None:
        encode_states(mdp, self.put)

    def at(self, slot: int) -> Features:
        return Features(protected(self.indices[slot]), protected(self.values[slot]), protected(self.available[slot]))


class FlatSlots(FeatureSlots):
    """The observation, as Gymnasium flattens it."""

    def __init__(self, count: int, n_actions: int, space: Any) -> None:
        super().__init__(count, n_actions, spaces.flatdim(space), partial(spaces.flatten, space))
        if isinstance(space, spaces.Box) and len(space.shape) == 1:
            self.vectors = self.values


class FeatureEncoder(Encoder):
    """`make_slots(count, n_actions)` decides what the features are. If it `ignores_masks`, it remembers none."""

    def __init__(
        self,
        agent: Any,
        make_slots: Callable[[int, int], FeatureSlots],
        saved: dict[str, Any] | None,
        ignores_masks: bool = False,
    ) -> None:
        super().__init__(agent)
        self._make_slots, self._ignores_masks = make_slots, ignores_masks
        saved = saved or {"masks": {}, "digests_of_format_2": False}
        self._unavailable = {bytes.fromhex(digest): actions for digest, actions in saved["masks"].items()}
        self._digest = _format_2_digest if saved["digests_of_format_2"] else observation_digest
        self._unconfirmed: set[bytes] = set()  # the masks that another env gave
        self._model_digest = ""  # of the model that the masks were read from
        self.read_env(agent.env, agent)

    @property
    def has_masks(self) -> bool:  # type: ignore[override]
        return bool(self._unavailable)

    def new_slots(self, count: int) -> FeatureSlots:
        return self._make_slots(count, self.n_actions)

    def slots_for_model(self, mdp: MDP) -> FeatureSlots:
        if mdp.n_states * self.new_slots(1).values.size > MAX_FEATURES:
            raise CannotSimulate("the features of all its states would take too much memory")
        slots = self.new_slots(mdp.n_states)
        slots.put_states(mdp)
        slots.available[:] = mdp.action_mask
        return slots

    def slots_for_batch(self, batch: Any) -> FeatureSlots:
        slots = self.new_slots(batch_size(batch))
        slots.put_batch(batch)
        return slots

    def put(
        self, slots: FeatureSlots, slot: int, observation: Any, mask: Any, agent: Any, is_last: bool = False
    ) -> None:
        slots.put(slot, observation)
        if not self._ignores_masks:
            slots.available[slot] = True if mask is None else mask
            self._remember(observation, mask)
            if self._unconfirmed and (mask is not None or not is_last):
                digest = self._digest(self.space, observation)
                if mask is None and digest in self._unconfirmed:
                    self._unavailable.pop(digest, None)
                self._unconfirmed.discard(digest)

    def mark_masks_unconfirmed(self) -> None:
        self._unconfirmed, self._model_digest = set(self._unavailable), ""

    def read_env(self, env: Any, agent: Any) -> None:
        base = getattr(env, "unwrapped", None)
        if isinstance(base, TabularEnv) and base.observation_space == env.observation_space:
            self.read_model(base.mdp.seen_as(base.view), agent)

    def read_model(self, mdp: MDP, agent: Any) -> None:
        if not self._ignores_masks and (self.has_masks or mdp.has_masks) and self._model_digest != mdp.digest:
            self._unavailable, self._digest, self._model_digest = {}, observation_digest, mdp.digest
            self._unconfirmed = set()
            for state in np.flatnonzero(~mdp.action_mask.all(axis=1))[:MAX_MASKS].tolist():
                self._remember(mdp.observations[state], mdp.action_mask[state])

    def masks(self, batch: Any) -> np.ndarray:
        masks = np.ones((batch_size(batch), self.n_actions), bool)
        for mask, observation in zip(masks, unbatch(batch) if self.has_masks else (), strict=False):
            mask[self._unavailable.get(self._digest(self.space, observation), [])] = False
        return masks

    def states(self, batch: Any, masks: np.ndarray | None = None) -> list[Features]:
        slots = self.slots_for_batch(batch)
        slots.available[:] = self.masks(batch) if masks is None else masks
        return [slots.at(slot) for slot in range(len(slots.available))]

    def to_data(self) -> dict[str, Any]:
        masks = {digest.hex(): actions for digest, actions in self._unavailable.items()}
        return {"masks": masks, "digests_of_format_2": self._digest is _format_2_digest}

    def _remember(self, observation: Any, mask: Any) -> None:
        if mask is not None and len(self._unavailable) < MAX_MASKS and (self._unavailable or not np.all(mask)):
            self._unavailable[self._digest(self.space, observation)] = np.flatnonzero(np.logical_not(mask)).tolist()


def _format_2_digest(space: Any, observation: Any) -> bytes:
    """The key of a mask in files of format 2. A digest cannot be undone, so an agent from such a file keeps it."""
    if isinstance(observation, dict):
        observation = tuple(observation[name] for name in sorted(observation))
    if isinstance(observation, tuple):
        return b"".join(_format_2_digest(None, each) for each in observation)
    return hashlib.blake2b(np.asarray(observation, dtype=float).tobytes(), digest_size=8).digest()


def check_not_nan(value: float) -> float:
    if value != value:
        raise ValueError("an observation holds NaN")
    return value
