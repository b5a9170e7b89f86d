"""The one place where an env's own actions get the numbers 0 to A - 1 that models and tables use.

An action is a row of components: one for a `Discrete` space, one for each entry of a `MultiDiscrete` or `MultiBinary`
one, and those of its parts in turn for a `Tuple` or `Dict`. The components are the digits of the action's number. The
last changes fastest, as in `itertools.product`.
"""

import contextlib
import itertools
import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_envs.utils.spaces import leaves

MAX_COMPOSITE_ACTIONS = 10_000


class Actions:
    """`actions[number]` is the env's own action, and `actions.number_of(action)` its number.

    Args:
        space: `Discrete`, `MultiDiscrete`, `MultiBinary`, or a `Tuple` or `Dict` of those. Any other is a `ValueError`.
    """

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space, self.is_composite = space, not isinstance(space, spaces.Discrete)
        self._ranges = tuple(_ranges(space))
        self._sizes = tuple(map(len, self._ranges))
        self._count = math.prod(self._sizes)
        if self.is_composite and self._count > MAX_COMPOSITE_ACTIONS:
            raise ValueError(f"{space} has {self._count:,} actions, and the limit is {MAX_COMPOSITE_ACTIONS:,}")
        self._first = 0 if self.is_composite else self[0]
        self.are_numbers = not self.is_composite and not self._first  # then a loop that must be fast need not convert

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> Any:
        """A new object each time, since an env may write into its action. A `Discrete` one is a Python int."""
        if not self.is_composite:
            return self._ranges[0][number]
        return _assembled(self.space, iter(self.components(number)))

    def __contains__(self, action: Any) -> bool:
        try:
            self.number_of(action)
        except ValueError:
            return False
        return True

    def number_of(self, action: Any) -> int:
        """The number of one of the env's own actions. Anything else is a `ValueError`."""
        try:
            number = self._composite_number(action) if self.is_composite else operator.index(action) - self._first
        except (TypeError, ValueError, KeyError):
            number = -1
        if not 0 <= number < self._count:
            raise ValueError(f"action {action!r} is out of range: the actions are {self}")
        return number

    def _composite_number(self, action: Any) -> int:
        number = 0
        for values, component in zip(self._ranges, _flattened(self.space, action), strict=True):
            number = number * len(values) + values.index(component)
        return number

    def components(self, number: int) -> list[int]:
        """An action as a flat row."""
        rest, components = range(self._count)[number], []
        for values in reversed(self._ranges):
            rest, digit = divmod(rest, len(values))
            components.append(values[digit])
        return components[::-1]

    def text(self, number: int) -> str:
        """An action as messages show it, such as 2, [1, 0] or {'order': 3, 'price': 1}."""
        return str(_plain(self[number]))

    def __str__(self) -> str:
        return f"those of {self.space}" if self.is_composite else f"the integers {self[0]} to {self[-1]}"

    def stacked(self, numbers: np.ndarray) -> np.ndarray:
        """The env's own actions, one for each number, as SB3 has them. Tuples and dicts come in an array of objects."""
        if not self.is_composite:
            return numbers if self.are_numbers else numbers + self._first
        own = [self[number] for number in numbers.tolist()]
        return np.fromiter(own, object) if self.space.shape is None else np.array(own)

    def numbers_of(self, batch: Any, count: int) -> np.ndarray:
        """`number_of` for the actions of `count` envs, as `stacked` gives them or as Gymnasium's vector envs do."""
        if isinstance(batch, np.ndarray) and batch.dtype == object and batch.shape == (count,):
            return np.array([self.number_of(action) for action in batch])
        try:
            columns, parts = [], list(leaves(self.space, batch))
        except (TypeError, LookupError):
            raise ValueError(f"{batch!r} is not a batch of actions from {self.space}") from None
        for leaf, part in parts:
            if np.shape(part) != (count, *leaf.shape):
                raise ValueError(f"{count} actions of {leaf} have shape {(count, *leaf.shape)}, not {np.shape(part)}")
            columns += list(np.reshape(part, (count, -1)).T)
        numbers = np.zeros(count, np.int64)
        for values, column in zip(self._ranges, columns, strict=True):
            for at in np.flatnonzero((column < values.start) | (column >= values.stop) | (column % 1 != 0))[:1]:
                raise ValueError(f"env {at}: {column[at]} is out of range: the actions are {self}")
            numbers = numbers * len(values) + column.astype(np.int64) - values.start
        return numbers

    # An env masks each component by itself. sb3-contrib joins those masks end to end, and Gymnasium nests them.

    def read_mask(self, mask: Any) -> np.ndarray:
        """Which numbers a mask of either form allows. Joined masks may come in a batch."""
        if not self.is_composite:
            return np.array(mask, bool)
        with contextlib.suppress(TypeError, ValueError):  # a nested mask may be ragged
            if (joined := np.array(mask, bool)).shape[-1:] == (sum(self._sizes),):
                return self.product(joined)
        try:
            return self.product(np.concatenate(_component_masks(self.space, mask)))
        except (TypeError, ValueError, LookupError):
            raise ValueError(
                f"the action mask {mask!r} does not fit {self.space}: give {sum(self._sizes)} flags, one for each "
                "value of each component as in sb3-contrib, or what action_space.sample(mask) takes"
            ) from None

    def product(self, joined: np.ndarray) -> np.ndarray:
        """From a flag or a probability for each value of each component, on the last axis, to one for each action."""
        first, *others = self._split(joined)
        for other in others:
            first = (first[..., None] * other[..., None, :]).reshape(*joined.shape[:-1], -1)
        return first

    def joined_mask(self, allowed: np.ndarray) -> np.ndarray:
        """sb3-contrib's form of masks over the numbers, which are on the last axis."""
        if not self.is_composite:
            return allowed.copy()
        shapes = [(math.prod(self._sizes[:at]), size, -1) for at, size in enumerate(self._sizes)]
        return np.concatenate([allowed.reshape(allowed.shape[:-1] + each).any(axis=(-3, -1)) for each in shapes], -1)

    def nested_mask(self, joined: np.ndarray) -> Any:
        """Gymnasium's form of a joined mask, as `space.sample(mask)` takes it."""
        flags = joined.astype(np.int8)
        return _nested(self.space, iter(self._split(flags))) if self.is_composite else flags

    def _split(self, joined: np.ndarray) -> list[np.ndarray]:
        bounds = itertools.accumulate(self._sizes, initial=0)
        return [joined[..., start:end] for start, end in itertools.pairwise(bounds)]


def actions_of(space: Any) -> Actions | None:
    """None if the space is not finite, or too large to number."""
    try:
        return Actions(space)
    except ValueError:
        return None


def unseeded_copy(space: Any) -> Any:
    """An equal space. A deep copy would also have the generator's state, and sample the same actions."""
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(space.n, start=space.start, dtype=space.dtype)
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec, start=space.start, dtype=space.dtype)
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary(space.n)
    parts = [(key, unseeded_copy(part)) for key, part in _parts(space)]
    return spaces.Dict(parts) if isinstance(space, spaces.Dict) else spaces.Tuple(part for _, part in parts)


def with_numpy_ints(action: Any) -> Any:
    """An action with NumPy's ints in place of Python's, as SB3 and `space.sample` give it."""
    if isinstance(action, dict):
        return {name: with_numpy_ints(part) for name, part in action.items()}
    if isinstance(action, tuple):
        return tuple(map(with_numpy_ints, action))
    return np.int64(action) if isinstance(action, int) else action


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
