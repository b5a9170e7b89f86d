"""The one place where an env's own actions get the numbers 0 to A - 1 that models and tables use.

An action is a row of components: one for a `Discrete` space, one for each entry of a `MultiDiscrete` or `MultiBinary`
one, and those of its parts in turn for a `Tuple` or `Dict`. The components are the digits of the action's number. The
last changes fastest, as in `itertools.product`.
"""

import itertools
import math
import operator
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

MAX_COMPOSITE_ACTIONS = 10_000


class Actions:
    """`actions[number]` is the env's own action, and `actions.number_of(action)` its number.

    Args:
        space: `Discrete`, `MultiDiscrete`, `MultiBinary`, or a `Tuple` or `Dict` of those. Any other is a `ValueError`.
    """

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space, self.is_composite = space, not isinstance(space, spaces.Discrete)
        self._ranges = _ranges(space)
        self._count = math.prod(map(len, self._ranges))
        if self.is_composite and self._count > MAX_COMPOSITE_ACTIONS:
            raise ValueError(f"{space} has {self._count:,} actions, and the limit is {MAX_COMPOSITE_ACTIONS:,}")

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> Any:
        """A new object each time, since an env may write into its action. A `Discrete` one is a Python int."""
        if not self.is_composite:
            return self._ranges[0][number]
        return _assembled(self.space, iter(self._components[number]))

    def number_of(self, action: Any) -> int:
        """The number of one of the env's own actions. Anything else is a `ValueError`."""
        try:
            if not self.is_composite:
                return self._ranges[0].index(operator.index(action))
            return self._numbers[tuple(_flattened(self.space, action))]
        except (TypeError, ValueError, KeyError):
            raise ValueError(f"action {action!r} is not in {self.space}") from None

    def text(self, number: int) -> str:
        """An action as messages show it, such as 2, [1, 0] or {'order': 3, 'price': 1}."""
        return str(_plain(self[number]))

    def read_mask(self, mask: Any) -> np.ndarray:
        """Which numbers an env's mask allows.

        A composite space has a mask for each component. They are joined end to end, as in sb3-contrib, or nested as
        for Gymnasium's `space.sample(mask)`.
        """
        if not self.is_composite:
            return np.array(mask, bool)
        try:
            is_nested = isinstance(mask, Mapping) or not np.isscalar(mask[0]) or len(mask) != len(self._choices)
            joined = np.concatenate(_component_masks(self.space, mask)) if is_nested else np.array(mask, bool)
        except (TypeError, ValueError, LookupError):
            raise ValueError(
                f"the action mask {mask!r} does not fit {self.space}: give {len(self._choices)} flags, one for each "
                "value of each component as in sb3-contrib, or what action_space.sample(mask) takes"
            ) from None
        return self.allowed_by(joined)

    def joined_mask(self, allowed: np.ndarray) -> np.ndarray:
        """Masks over the numbers, on the last axis, as sb3-contrib has them: which values each component can take."""
        return allowed @ self._choices.T if self.is_composite else allowed.copy()

    def nested_mask(self, allowed: np.ndarray) -> Any:
        """A mask over the numbers as Gymnasium's `space.sample(mask)` takes it."""
        if not self.is_composite:
            return allowed.astype(np.int8)
        ends = list(itertools.accumulate(map(len, self._ranges)))
        return _nested(self.space, iter(np.split(self.joined_mask(allowed).astype(np.int8), ends[:-1])))

    def allowed_by(self, joined: np.ndarray) -> np.ndarray:
        """The inverse of `joined_mask`: an action is allowed unless it has a value that is not."""
        return ~(~joined @ self._choices) if self.is_composite else joined

    @cached_property
    def _components(self) -> list[tuple[int, ...]]:
        return list(itertools.product(*self._ranges))

    @cached_property
    def _numbers(self) -> dict[tuple[int, ...], int]:
        return {components: number for number, components in enumerate(self._components)}

    @cached_property
    def _choices(self) -> np.ndarray:
        """A row for each value of each component, true at the numbers of the actions that have it."""
        columns = zip(np.transpose(self._components), self._ranges, strict=True)
        return np.concatenate([np.equal.outer(values, column) for column, values in columns])


def _parts(space: Any) -> list[tuple[Any, Any]]:
    """(key, space) for each part of a `Tuple` or `Dict`."""
    return list(space.items() if isinstance(space, spaces.Dict) else enumerate(space))


def _packed(space: Any, values: list[Any]) -> Any:
    return dict(zip(space, values, strict=True)) if isinstance(space, spaces.Dict) else tuple(values)


def _paired(space: Any, value: Any) -> list[tuple[Any, Any]]:
    """Each part of a `Tuple` or `Dict`, with its part of an action or a mask."""
    if len(value) != len(space) or isinstance(value, Mapping) != isinstance(space, spaces.Dict):
        raise ValueError("other parts")
    return [(part, value[key]) for key, part in _parts(space)]


def _ranges(space: Any) -> list[range]:
    """The values of each component."""
    if isinstance(space, spaces.Discrete):
        return [range(int(space.start), int(space.start) + int(space.n))]
    if isinstance(space, spaces.MultiDiscrete):
        starts, sizes = space.start.ravel().tolist(), space.nvec.ravel().tolist()
        return [range(start, start + size) for start, size in zip(starts, sizes, strict=True)]
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * math.prod(space.shape)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return [values for _, part in _parts(space) for values in _ranges(part)]
    raise ValueError(f"{space} is not Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of those")


def _assembled(space: Any, components: Iterator[int]) -> Any:
    if isinstance(space, spaces.Discrete):
        return next(components)
    if space.shape is not None:
        return np.fromiter(components, space.dtype, math.prod(space.shape)).reshape(space.shape)
    return _packed(space, [_assembled(part, components) for _, part in _parts(space)])


def _flattened(space: Any, action: Any) -> list[Any]:
    """An action's components. They may be floats or flags, as SB3 gives for `MultiBinary`: 1.0 finds the key 1."""
    if space.shape is None:
        return [component for pair in _paired(space, action) for component in _flattened(*pair)]
    array = np.asarray(action)
    if array.shape != space.shape:
        raise ValueError("another shape")
    return array.ravel().tolist()


def _plain(action: Any) -> Any:
    if isinstance(action, dict):
        return {key: _plain(part) for key, part in action.items()}
    return tuple(map(_plain, action)) if isinstance(action, tuple) else np.asarray(action).tolist()


def _component_masks(space: Any, mask: Any) -> list[np.ndarray]:
    """The mask of each component, from Gymnasium's form. There a bit's mask is 0 or 1 to fix it, and 2 to free it."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return [each for pair in _paired(space, mask) for each in _component_masks(*pair)]
    if isinstance(space, spaces.MultiBinary):
        if np.asarray(mask).dtype != np.int8 or np.shape(mask) != space.shape:  # a flag would mean "may be 1"
            raise ValueError("not Gymnasium's form")
        return [np.array([bit != 1, bit != 0]) for bit in np.ravel(mask)]
    masks = [mask]
    for _ in space.shape:
        masks = [each for row in masks for each in row]
    if [np.shape(each) for each in masks] != [(len(values),) for values in _ranges(space)]:
        raise ValueError("other sizes")
    return [np.array(each, bool) for each in masks]


def _nested(space: Any, masks: Iterator[np.ndarray]) -> Any:
    """The inverse of `_component_masks`."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return _packed(space, [_nested(part, masks) for _, part in _parts(space)])
    own: Any = list(itertools.islice(masks, math.prod(space.shape)))
    if isinstance(space, spaces.MultiBinary):
        return np.array([2 if zero and one else one for zero, one in own], np.int8).reshape(space.shape)
    for size in reversed(space.shape):
        own = [tuple(own[at : at + size]) for at in range(0, len(own), size)]
    return own[0]
