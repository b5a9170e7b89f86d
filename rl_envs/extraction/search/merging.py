"""Merge states that behave alike: the coarsest bisimulation, by splitting blocks until none splits."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np
import scipy  # which loads its parts on first use

from rl_envs.extraction.draws.branching import summed

ROUNDER = 2.0**9 + 1  # Veltkamp's split drops the last nine bits, in which sums in another order may differ


def merged_states(model: dict[str, Any], first_blocks: np.ndarray) -> np.ndarray:
    """A number for each state, in the order of their first members. States that `first_blocks` parts stay apart.

    Only a state with a successor that has changed its block is looked at again, and the largest part of a block keeps
    its number. So the work is about the outcomes times the logarithm of the states.
    """
    n_states, n_actions = model["action_mask"].shape
    blocks = np.unique(first_blocks, return_inverse=True)[1].tolist()
    members: list[set[int]] = [set() for _ in range(max(blocks) + 1)]
    for state, block in enumerate(blocks):
        members[block].add(state)
    if len(members) < n_states:
        offsets = model["offsets"][::n_actions]
        links = scipy.sparse.csr_array(
            (np.ones(offsets[-1], bool), model["next_states"], offsets), (n_states,) * 2
        ).tocsc()
        behaviour = _Behaviour(model, blocks)
        stale = set(range(n_states))
        while stale:
            moved = _split(stale, blocks, members, behaviour)
            stale = {
                each
                for state in moved
                for each in links.indices[links.indptr[state] : links.indptr[state + 1]].tolist()
            }
    _, first, numbers = np.unique(blocks, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[numbers]


def _split(stale: set[int], blocks: list[int], members: list[set[int]], behaviour: "_Behaviour") -> list[int]:
    """Split each block by the behaviour of its stale states, which differs from that of the rest. Returns who moved."""
    parts: defaultdict[int, defaultdict[Hashable, set[int]]] = defaultdict(lambda: defaultdict(set))
    for state in stale:
        if len(members[blocks[state]]) > 1:
            parts[blocks[state]][behaviour.of(state)].add(state)
    moved: list[int] = []
    for block, groups in parts.items():
        pieces = [members[block], *groups.values()]
        members[block].difference_update(*groups.values())
        pieces.sort(key=len)
        members[block] = pieces.pop()
        for piece in filter(None, pieces):
            for state in piece:
                blocks[state] = len(members)
            members.append(piece)
            moved += piece
    return moved


class _Behaviour:
    def __init__(self, model: dict[str, Any], blocks: list[int]) -> None:
        n_actions = model["action_mask"].shape[1]
        actions = np.repeat(np.arange(len(model["offsets"]) - 1) % n_actions, np.diff(model["offsets"]))
        rewards = np.unique(model["rewards"], return_inverse=True)[1]
        # One number for all of an outcome but its next state.
        self._events = ((rewards * n_actions + actions) * 2 + model["terminated"]) * 2 + model["truncated"]
        self._offsets, self._blocks = model["offsets"][::n_actions].tolist(), blocks
        self._next_states, self._probabilities = model["next_states"], model["probabilities"]

    def of(self, state: int) -> Hashable:
        """The chance of each event together with each next block."""
        part = slice(self._offsets[state], self._offsets[state + 1])
        following = map(self._blocks.__getitem__, self._next_states[part].tolist())
        outcomes = zip(self._events[part].tolist(), following, strict=True)
        probabilities = summed(zip(self._probabilities[part].tolist(), outcomes, strict=True))
        return frozenset(
            [
                (outcome, (big := probability * ROUNDER) - (big - probability))
                for outcome, probability in probabilities.items()
            ]
        )
