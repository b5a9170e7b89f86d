"""What an agent sees in each state of a model."""

import copy
import operator
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_envs.utils.spaces import batch_of, observation_key, space_from_data, space_to_data, unbatch

SHORT = 40  # characters
MAX_SAVED_NUMBERS = 500_000_000


class Observations:
    """`observations[state]` is one observation in `space`, and `observations(states)` a batch of them."""

    def __init__(self, space: spaces.Space[Any], n_states: int) -> None:
        self.space: Any = space
        self.n_states = n_states

    def __call__(self, states: np.ndarray) -> Any:
        raise NotImplementedError

    def __getitem__(self, state: int) -> Any:
        return unbatch(self(np.array([range(self.n_states)[operator.index(state)]])))[0]

    def __len__(self) -> int:
        return self.n_states

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self.n_states))

    def __repr__(self) -> str:
        return f"<observations of {self.n_states:,} states, in {self.space}>"

    def short_text(self, state: int) -> str:
        """An observation for a message, or nothing if it would not help."""
        return ""

    @cached_property
    def observation_ids(self) -> np.ndarray:
        """A number for each state. States with the same number look the same."""
        return np.arange(self.n_states)

    def id_of(self, observation: Any) -> int | None:
        """The number in `observation_ids` of an observation, or None if no state shows it."""
        return self._id_by_key.get(observation_key(observation))

    @cached_property
    def _id_by_key(self) -> dict[Hashable, int]:
        observation_ids, states = np.unique(self.observation_ids, return_index=True)
        return {
            observation_key(self[state]): observation_id
            for observation_id, state in zip(observation_ids.tolist(), states, strict=True)
        }


class StateNumbers(Observations):
    """The agent sees the state's number, counted from the space's `start`. If `is_given`, the user chose them."""

    def __init__(self, n_states: int, start: int = 0, is_given: bool = False) -> None:
        super().__init__(spaces.Discrete(n_states, start=start), n_states)
        self.start, self.is_given = int(start), is_given

    def __call__(self, states: np.ndarray) -> np.ndarray:
        return states + self.start

    def __getitem__(self, state: int) -> int:
        return range(self.start, self.start + self.n_states)[state]

    def id_of(self, observation: Any) -> int | None:
        state = int(observation) - self.start
        return state if 0 <= state < self.n_states else None


class ListedObservations(Observations):
    """State s shows `distinct[observation_ids[s]]`."""

    def __init__(self, space: spaces.Space[Any], distinct: Sequence[Any], observation_ids: np.ndarray) -> None:
        super().__init__(copy.deepcopy(space), len(observation_ids))
        self.distinct, self.observation_ids = distinct, observation_ids

    @classmethod
    def of(cls, space: spaces.Space[Any], per_state: Sequence[Any]) -> "ListedObservations":
        numbers: dict[Hashable, int] = {}
        observation_ids = np.array([numbers.setdefault(observation_key(each), len(numbers)) for each in per_state])
        return cls(
            space, [per_state[state] for state in np.unique(observation_ids, return_index=True)[1]], observation_ids
        )

    def __call__(self, states: np.ndarray) -> Any:
        return batch_of(
            self.space, [self.distinct[observation_id] for observation_id in self.observation_ids[states].tolist()]
        )

    def __getitem__(self, state: int) -> Any:
        return copy.deepcopy(self.distinct[self.observation_ids[state]])  # an agent may write into what it is given

    def short_text(self, state: int) -> str:
        observation = self.distinct[self.observation_ids[state]]
        if sum(map(np.size, _parts(observation))) > SHORT:  # an image is not worth writing out
            return ""
        text = repr(_plain(observation))
        return text if len(text) <= SHORT else ""


class FlatObservations(Observations):
    """Other observations, as Gymnasium's `FlattenObservation` shows them."""

    def __init__(self, inner: Observations) -> None:
        super().__init__(spaces.flatten_space(inner.space), len(inner))
        self.inner, self.observation_ids = inner, inner.observation_ids

    def __call__(self, states: np.ndarray) -> np.ndarray:
        return np.array([spaces.flatten(self.inner.space, self.inner[state]) for state in states])


def observations_to_data(observations: Observations) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """(JSON, arrays), for a file."""
    header: dict[str, Any] = {"space": space_to_data(observations.space)}
    if isinstance(observations, StateNumbers):
        return header | {"is_given": observations.is_given}, {}
    _, states, observation_ids = np.unique(observations.observation_ids, return_index=True, return_inverse=True)
    if len(states) * sum(part.size for part in _parts(observations(states[:1]))) > MAX_SAVED_NUMBERS:
        raise ValueError(
            f"the observations hold more than {MAX_SAVED_NUMBERS:,} numbers; save mdp.replace(observations=None)"
        )
    return header, {"looks": observation_ids} | {
        f"seen.{at}": part for at, part in enumerate(_parts(observations(states)))
    }


def observations_from_data(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Observations:
    space: Any = space_from_data(header["space"])
    if "seen.0" not in arrays:
        return StateNumbers(int(space.n), space.start, header["is_given"])
    parts = (arrays[f"seen.{at}"] for at in range(len(arrays)))
    return ListedObservations(space, unbatch(_assembled(space, parts)), arrays["looks"])


def _parts(batch: Any) -> list[np.ndarray]:
    if isinstance(batch, dict | tuple):
        return [part for each in (batch.values() if isinstance(batch, dict) else batch) for part in _parts(each)]
    return [batch]


def _assembled(space: Any, parts: Iterator[np.ndarray]) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _assembled(each, parts) for name, each in space.items()}
    return tuple(_assembled(each, parts) for each in space) if isinstance(space, spaces.Tuple) else next(parts)


def _plain(observation: Any) -> Any:
    if isinstance(observation, dict):
        return {name: _plain(part) for name, part in observation.items()}
    if isinstance(observation, tuple):
        return tuple(map(_plain, observation))
    numbers = np.asarray(observation)
    return (numbers.astype(float).round(4) if numbers.dtype.kind == "f" else numbers).tolist()
