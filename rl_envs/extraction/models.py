"""An environment's model, with what else is needed to score an agent on it."""

from dataclasses import dataclass
from typing import NamedTuple

from rl_envs.model import MDP


class Limits(NamedTuple):
    max_states: int
    is_wary: bool  # give up as soon as the state seems to grow without end


class Variant(NamedTuple):
    """Which model of an env is wanted."""

    ignore: tuple[str, ...] = ()
    heeds_masks: bool = True  # otherwise the actions that the env masks are taken too
    keeps_limit: bool = False  # the time limit ends the episode in the model
    numpy_actions: bool = False  # `Discrete` actions are NumPy's ints, not Python's


PLAIN = Variant()


class Method(NamedTuple):
    """How an env is explored. The defaults are tried first."""

    numpy_actions: bool = False
    traces_limit: bool = False  # a `TimeLimit` stays in place, since something may react to it
    keeps_limit: bool = False  # every step count is state, so a time limit ends the episode in the model
    only_traces: tuple[str, ...] | None = None  # the fields that may be traced; None for all
    logged: tuple[str, ...] = ()  # the fields whose text, as in an f-string, is taken to be only for people


@dataclass(frozen=True, eq=False)
class EnvModel:
    mdp: MDP
    time_limit: int | None  # a wrapper's, or the env's own count if that only sets `truncated`
    moving: frozenset[str] = frozenset({"s", "lastaction"})  # the env's attributes that change as it is played
    note: str = ""  # what is not proved about it
    # The rest is for explored envs.
    variant: Variant | None = None
    method: Method | None = None
    ends_at_limit: bool = False  # a step count is state, so the model's episodes end at the time limit
    needs_python_actions: bool = False  # the env does something else with NumPy's ints
    has_reward_noise: bool = False  # noise in a reward is held as two equally likely outcomes, mean - sd and mean + sd

    @property
    def replaces_actions(self) -> bool:
        """Whether the env carries out a masked action as the first available one. A simulator does as it pleases."""
        return self.variant is None
