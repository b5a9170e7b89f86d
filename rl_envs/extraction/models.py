"""An environment's model, with what else is needed to score an agent on it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rl_envs.model import MDP


class Limits(NamedTuple):
    max_states: int
    is_wary: bool  # give up as soon as the state seems to grow without end


class Variant(NamedTuple):
    """Which model of an env is wanted."""

    ignore: tuple[str, ...] = ()
    heeds_masks: bool = True  # otherwise the actions that the env masks are taken too
    keeps_limit: bool = False  # the time limit ends the episode in the model


PLAIN = Variant()


@dataclass(frozen=True, eq=False)
class EnvModel:
    mdp: MDP
    time_limit: int | None
    moving: frozenset[str] = frozenset({"s", "lastaction"})  # the env's attributes that change as it is played
    note: str = ""  # what is not proved about it
    # The rest is for explored envs.
    variant: Variant | None = None
    merged_into: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # for each state as it was found
    reacts_to_limit: bool = False  # so `episode_return` needs the variant that keeps the limit
    has_reward_noise: bool = False  # noise in a reward is held as two equally likely outcomes, mean - sd and mean + sd

    @property
    def replaces_actions(self) -> bool:
        """Whether the env carries out a masked action as the first available one. A simulator does as it pleases."""
        return self.variant is None
