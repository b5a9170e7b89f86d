"""Logged steps as checked arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_envs.model.actions import Actions
from rl_envs.model.checks import MAX_REWARD
from rl_envs.utils.spaces import leaves

MAX_STEPS = 50_000_000
LEAVES = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box)


class BadStep(ValueError):
    """One step cannot be right. A reader of files words the place in its own way."""

    def __init__(self, step: int, cause: str) -> None:
        super().__init__(step, cause)
        self.step, self.cause = step, cause

    def __str__(self) -> str:
        return f"step {self.step} of the data: {self.cause}"


class DistinctObservations(NamedTuple):
    """The different pairs of an observation and its mask, numbered in the order in which they occur."""

    observations: Any  # a batch
    masks: np.ndarray | None
    goes_on: np.ndarray  # false for one that is only seen when an episode has terminated
    before: np.ndarray  # for each step, the number of the one in which it begins
    after: np.ndarray  # and in which it ends


@dataclass(frozen=True, eq=False, repr=False)
class Steps:
    """The arrays of a `Dataset`, and what follows from them."""

    observation_space: Any
    action_space: Any
    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: Any
    terminated: np.ndarray
    truncated: np.ndarray
    probabilities: Any = None
    action_masks: Any = None
    next_action_masks: Any = None
    why_unknown: str = "they were not given"

    def __post_init__(self) -> None:
        check_spaces(self.observation_space, self.action_space)
        if np.ndim(self.actions) != 1 or not 0 < len(self.actions) <= MAX_STEPS:
            raise ValueError(f"actions must be a list of 1 to {MAX_STEPS:,}, not of shape {np.shape(self.actions)}")
        if (self.action_masks is None) != (self.next_action_masks is None):
            raise ValueError("give both action_masks and next_action_masks, or neither")
        if self.probabilities is None:
            vars(self)["probabilities"] = np.full(len(self), np.nan)
        for name, dtype in (("rewards", float), ("probabilities", float), ("terminated", bool), ("truncated", bool)):
            vars(self)[name] = self._frozen(name, getattr(self, name), dtype)
        never = np.zeros(len(self), bool)
        vars(self)["actions"] = self._elements("action", self.action_space, self.actions, never)
        # As with an env, the observation at which an episode terminates need not be in the space.
        for name, is_exempt in (("observation", never), ("next_observation", self.terminated)):
            given = leaves(self.observation_space, getattr(self, f"{name}s"))
            parts = [self._elements(name, leaf, part, is_exempt) for leaf, part in given]
            vars(self)[f"{name}s"] = assembled(self.observation_space, iter(parts))
        _refuse(~(abs(self.rewards) <= MAX_REWARD), lambda at: f"the reward {self.rewards[at]} is not a finite number")
        _refuse(
            (self.probabilities <= 0) | (self.probabilities > 1 + 1e-6),
            lambda at: f"the probability {self.probabilities[at]:g} must be above 0 and at most 1",
        )
        self._check_order()
        if self.action_masks is not None:
            self._check_masks()

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def n_episodes(self) -> int:
        """The last one counts even if it is unfinished."""
        return len(self.episode_starts)

    @property
    def is_unfinished(self) -> bool:
        """Whether the log stops in the middle of an episode."""
        return not (self.terminated[-1] or self.truncated[-1])

    @cached_property
    def episode_starts(self) -> np.ndarray:
        """The first step of each episode."""
        return np.append(0, np.flatnonzero((self.terminated | self.truncated)[:-1]) + 1)

    @cached_property
    def episode_lengths(self) -> np.ndarray:
        return np.diff(self.episode_starts, append=len(self))

    @cached_property
    def episode_returns(self) -> np.ndarray:
        """The undiscounted return of each episode."""
        return np.add.reduceat(self.rewards, self.episode_starts)

    @cached_property
    def episodes(self) -> np.ndarray:
        """The number of each step's episode."""
        return np.repeat(np.arange(self.n_episodes), self.episode_lengths)

    @cached_property
    def times(self) -> np.ndarray:
        """For each step, how many came before it in its episode."""
        return np.arange(len(self)) - np.repeat(self.episode_starts, self.episode_lengths)

    @cached_property
    def action_indices(self) -> np.ndarray:
        """The actions, counted from 0."""
        return Actions(self.action_space).numbers_of(self.actions, len(self.actions))

    @cached_property
    def distinct(self) -> DistinctObservations:
        # Within an episode a step begins where the last one ended, so each episode has just one more than its steps.
        space, starts = self.observation_space, self.episode_starts
        pairs = list(zip(parts_of(space, self.observations), parts_of(space, self.next_observations), strict=True))
        pairs += [] if self.action_masks is None else [(self.action_masks, self.next_action_masks)]
        columns = [np.insert(after, starts, before[starts], axis=0) for before, after in pairs]
        numbers, places = _numbered(columns), np.arange(len(self)) + self.episodes
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
        before, after, goes_on = numbers[places], numbers[places + 1], np.zeros(len(firsts), bool)
        goes_on[before] = goes_on[after[~self.terminated]] = True
        found = (column[firsts] for column in columns)
        return DistinctObservations(assembled(space, found), next(found, None), goes_on, before, after)

    def _frozen(self, name: str, given: Any, dtype: Any, shape: tuple[int, ...] = ()) -> np.ndarray:
        array = np.asarray(given)
        if array.dtype.kind not in "biuf" or array.shape != (len(self), *shape):
            raise ValueError(
                f"{name} must be numbers of shape {(len(self), *shape)}, not {array.dtype} of shape {array.shape}"
            )
        array = np.array(array, dtype, order="C")
        array.flags.writeable = False
        return array

    def _elements(self, name: str, space: Any, given: Any, is_exempt: np.ndarray) -> np.ndarray:
        """A `Box` is not held to its bounds, since many envs overstep theirs."""
        array = self._frozen(f"{name}s", given, None, space.shape)
        is_valid = np.isfinite(array)
        if array.dtype.kind == "f" and space.dtype.kind != "f":
            is_valid &= array == np.round(array)
        if space.dtype.kind in "iu":  # it would wrap around
            is_valid &= (np.iinfo(space.dtype).min <= array) & (array <= np.iinfo(space.dtype).max)
        if isinstance(space, spaces.MultiBinary):
            is_valid &= (array == 0) | (array == 1)
        elif not isinstance(space, spaces.Box):
            sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
            is_valid &= (space.start <= array) & (array < space.start + sizes)
        is_wrong = ~is_valid.reshape(len(self), -1).all(axis=1) & ~is_exempt
        _refuse(is_wrong, lambda at: f"the {name} {array[at].tolist()} is not in {space}")
        with np.errstate(invalid="ignore"):
            return array if array.dtype == space.dtype else self._frozen(name, array, space.dtype, space.shape)

    def _check_order(self) -> None:
        space, jumps = self.observation_space, np.zeros(len(self) - 1, bool)
        for now, then in zip(parts_of(space, self.observations), parts_of(space, self.next_observations), strict=True):
            jumps |= (now[1:] != then[:-1]).any(axis=tuple(range(1, now.ndim)))
        _refuse(
            jumps & ~(self.terminated | self.truncated)[:-1],
            lambda at: (
                "its next observation is not the observation of the step that follows. "
                "Put the steps in order, or mark this one as terminated or truncated"
            ),
        )

    def _check_masks(self) -> None:
        for name in ("action_masks", "next_action_masks"):
            vars(self)[name] = self._frozen(name, getattr(self, name), bool, (len(Actions(self.action_space)),))
        masks, next_masks = self.action_masks, self.next_action_masks
        is_available = masks[np.arange(len(self)), self.action_indices]
        _refuse(~is_available, lambda at: f"the action {self.actions[at]} is masked as not available")
        _refuse(~next_masks.any(axis=1) & ~self.terminated, lambda at: "no action is available after it")
        differs = (masks[1:] != next_masks[:-1]).any(axis=1) & ~(self.terminated | self.truncated)[:-1]
        _refuse(differs, lambda at: "its next action mask is not the mask of the step that follows")


def check_spaces(observation_space: Any, action_space: Any) -> None:
    if not isinstance(action_space, spaces.Discrete):
        raise ValueError(f"a data set needs Discrete actions, not {action_space}")
    for leaf, _ in leaves(observation_space, observation_space):
        if not isinstance(leaf, LEAVES):
            raise ValueError(f"a data set holds arrays of numbers, so it cannot hold observations from {leaf}")


def parts_of(space: Any, batch: Any) -> list[np.ndarray]:
    return [part for _, part in leaves(space, batch)]


def assembled(space: Any, parts: Iterator[np.ndarray]) -> Any:
    """The reverse of `parts_of`."""
    if isinstance(space, spaces.Dict):
        return {name: assembled(each, parts) for name, each in space.items()}
    return tuple(assembled(each, parts) for each in space) if isinstance(space, spaces.Tuple) else next(parts)


def taken(space: Any, batch: Any, rows: Any) -> Any:
    """Some rows of a batch."""
    return assembled(space, (part[rows] for part in parts_of(space, batch)))


def _numbered(columns: list[np.ndarray]) -> np.ndarray:
    """A number for each row, in the order of their first occurrence. Equal rows share theirs."""
    import pandas

    # Adding 0 turns -0.0 into 0.0. The rows' bytes are then compared eight at a time.
    flat = [(each + 0 if each.dtype.kind == "f" else each).reshape(len(each), -1).view(np.uint8) for each in columns]
    padding = np.zeros((len(flat[0]), -sum(each.shape[1] for each in flat) % 8), np.uint8)
    first, *others = np.hstack([*flat, padding]).view(np.int64).T
    numbers = pandas.factorize(first)[0]
    for word in others:
        codes, values = pandas.factorize(word)
        numbers = pandas.factorize(numbers * len(values) + codes)[0]
    return numbers


def _refuse(is_wrong: np.ndarray, cause: Callable[[int], str]) -> None:
    if is_wrong.any():
        step = int(is_wrong.argmax())
        raise BadStep(step, cause(step))
