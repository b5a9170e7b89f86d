"""Gymnasium's spaces as plain data, and their elements as batches and as keys."""

import copy
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

SCALARS = (int, float, np.generic, str)


def observation_key(observation: Any) -> Hashable:
    """Equal for two observations that an agent cannot tell apart."""
    if isinstance(observation, np.ndarray):
        if observation.dtype.hasobject:
            return observation_key(observation.tolist())
        return observation.tobytes() if observation.ndim else observation.item()
    if isinstance(observation, SCALARS):  # early, since the test for a `Mapping` is slow
        return observation
    if isinstance(observation, tuple | list):
        return tuple(map(observation_key, observation))
    if isinstance(observation, Mapping):
        return tuple([(name, observation_key(observation[name])) for name in sorted(observation)])
    if hasattr(observation, "numpy"):  # a tensor, which is hashed by its address
        return observation_key(np.asarray(observation))
    return observation


def shown(observation: Any) -> str:
    """An observation as short text, for a message."""
    text = " ".join(str(observation).split())
    return f"observation {text[:80]}{'...' * (len(text) > 80)}"


def copy_of(observation: Any) -> Any:
    """An env may write each observation into the same array."""
    return observation.copy() if type(observation) is np.ndarray else copy.deepcopy(observation)


def is_inside(observations: Any, space: spaces.Box) -> bool:
    """Unlike `contains`, this takes a batch, and any dtype."""
    return bool(((space.low <= observations) & (observations <= space.high)).all())


def is_tuple_of_discrete(space: Any) -> bool:
    return isinstance(space, spaces.Tuple) and all(isinstance(each, spaces.Discrete) for each in space)


def leaves(space: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """Each space that has no parts, with its part of an observation or a batch."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, value[key])
    else:
        yield space, value


def batch_of(space: spaces.Space[Any], observations: Sequence[Any]) -> Any:
    """Observations as a vector env would hand them over."""
    room: Any = create_empty_array(space, len(observations))
    return concatenate(space, observations, room)


def unbatch(observations: Any) -> list[Any]:
    if isinstance(observations, dict):
        return [dict(zip(observations, each, strict=True)) for each in unbatch(tuple(observations.values()))]
    if isinstance(observations, tuple):
        return list(zip(*map(unbatch, observations), strict=True))
    return list(np.array(observations))


def as_batch(space: spaces.Space[Any], observation: Any) -> tuple[Any, bool]:
    """(a batch, whether it was a single observation)"""
    is_result = isinstance(observation, tuple) and len(observation) in (2, 5) and isinstance(observation[-1], dict)
    if is_result and not (isinstance(space, spaces.Tuple) and isinstance(space[-1], spaces.Dict)):
        raise ValueError("this is all that reset or step returned; pass only the observation, which comes first")
    if isinstance(space, spaces.Dict | spaces.Tuple) and type(observation) is list and observation:
        is_nested = isinstance(space, spaces.Tuple) and not isinstance(space[0], spaces.Discrete)
        if all(isinstance(each, tuple | dict) for each in observation) and (not is_nested or observation[0] in space):
            return batch_of(space, observation), False
    if isinstance(space, spaces.Dict):
        named = {name: as_batch(each, observation[name]) for name, each in space.items()}
        return {name: batch for name, (batch, _) in named.items()}, all(is_single for _, is_single in named.values())
    if isinstance(space, spaces.Tuple):
        is_stacked = isinstance(observation, np.ndarray) and observation.ndim == 2
        parts = observation.T if is_stacked else observation
        if not hasattr(parts, "__len__") or len(parts) != len(space):
            raise ValueError(f"the observation {observation!r} is not in {space}")
        batches = [as_batch(each, part) for each, part in zip(space, parts, strict=True)]
        return tuple(batch for batch, _ in batches), batches[0][1]
    array = np.asarray(observation)
    if array.shape != space.shape and array.shape[1:] != space.shape:
        raise ValueError(f"an observation of shape {array.shape} is neither one nor a batch from {space}")
    return (array[None], True) if array.shape == space.shape else (array, False)


def batch_size(batch: Any) -> int:
    batch = tuple(batch.values()) if isinstance(batch, dict) else batch
    return batch_size(batch[0]) if isinstance(batch, tuple) else len(batch)


def space_to_data(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Tuple):
        return {"kind": "Tuple", "parts": [space_to_data(each) for each in space]}
    if isinstance(space, spaces.Dict):
        if not all(isinstance(name, str) for name in space):
            raise ValueError(f"{space} cannot be saved: the keys in a file are strings")
        return {"kind": "Dict", "parts": {name: space_to_data(each) for name, each in space.items()}}
    fields = {
        "Discrete": ("n", "start"),
        "MultiDiscrete": ("nvec", "start"),
        "Box": ("low", "high"),
        "MultiBinary": ("n",),
    }
    kind = type(space).__name__
    if kind not in fields:
        raise ValueError(f"a {kind} space cannot be saved: files hold only arrays and JSON")
    return {"kind": kind, "dtype": str(space.dtype), **{name: getattr(space, name) for name in fields[kind]}}


def space_from_data(data: dict[str, Any]) -> spaces.Space[Any]:
    match data["kind"]:
        case "Tuple":
            return spaces.Tuple(map(space_from_data, data["parts"]))
        case "Dict":
            return spaces.Dict([(name, space_from_data(each)) for name, each in data["parts"].items()])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=data["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"], dtype=data["dtype"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
    return spaces.Box(np.array(data["low"], data["dtype"]), np.array(data["high"], data["dtype"]), dtype=data["dtype"])
