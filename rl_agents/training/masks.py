"""Action masks for agents that have no table to note them in."""

import hashlib
from typing import Any

import numpy as np

from rl_envs import MDP, TabularEnv
from rl_envs.utils.spaces import batch_size, unbatch

MAX_REMEMBERED = 1_000_000


class KnownMasks:
    """The unavailable actions of each observation: all of them if the env has our model, or else those seen so far."""

    def __init__(self, n_actions: int) -> None:
        self.n_actions = n_actions
        self.blocked: dict[str, list[int]] = {}
        self._model = ""  # the digest of the one that they were read from

    def read_env(self, env: Any) -> None:
        base = getattr(env, "unwrapped", None)
        if isinstance(base, TabularEnv) and base.observation_space == env.observation_space:
            self.read(base.mdp.seen_as(base.view))

    def read(self, mdp: MDP) -> None:
        if (self.blocked or mdp.has_masks) and self._model != mdp.digest:
            self.blocked, self._model = {}, mdp.digest
            for state in np.flatnonzero(~mdp.action_mask.all(axis=1))[:MAX_REMEMBERED].tolist():
                self.note(mdp.observations[state], mdp.action_mask[state])

    def note(self, observation: Any, mask: Any) -> None:
        if mask is not None and len(self.blocked) < MAX_REMEMBERED and (self.blocked or not np.all(mask)):
            self.blocked[_key(observation)] = np.flatnonzero(np.logical_not(mask)).tolist()

    def of(self, observations: Any) -> np.ndarray:
        """(n, A) masks for a batch."""
        masks = np.ones((batch_size(observations), self.n_actions), bool)
        for mask, observation in zip(masks, unbatch(observations) if self.blocked else (), strict=False):
            mask[self.blocked.get(_key(observation), [])] = False
        return masks


def _key(observation: Any) -> str:
    if isinstance(observation, tuple | dict):
        return "".join(
            map(_key, observation if isinstance(observation, tuple) else map(observation.get, sorted(observation)))
        )
    return hashlib.blake2b(np.asarray(observation, dtype=float).tobytes(), digest_size=8).hexdigest()
