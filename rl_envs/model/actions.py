"""The one place where an env's own actions get the numbers 0 to A - 1 that models and tables use."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

MAX_COMPOSITE_ACTIONS = 10_000


class Actions:
    """`actions[number]` is the env's own action, and `actions.number_of(action)` its number.

    A composite action is a row of digits, the last of which changes fastest, as in `np.unravel_index`.

    Args:
        space: `Discrete`, `MultiDiscrete`, `MultiBinary`, or a `Tuple` or `Dict` of those. Any other is a `ValueError`.
    """

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space, self._count = space, _count(space)
        if self._count > MAX_COMPOSITE_ACTIONS and not isinstance(space, spaces.Discrete):
            raise ValueError(f"{space} has {self._count:,} actions, and at most {MAX_COMPOSITE_ACTIONS:,} are numbered")

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> Any:
        """A new object each time, since an env may write into its action. A `Discrete` one is a Python int."""
        return _action(self.space, range(self._count)[number])


def _count(space: Any) -> int:
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return math.prod(space.nvec.ravel().tolist())
    if isinstance(space, spaces.MultiBinary):
        return 2 ** math.prod(space.shape)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return math.prod(map(_count, space.values() if isinstance(space, spaces.Dict) else space))
    raise ValueError(f"the actions in {space} are not a finite set")


def _action(space: Any, number: int) -> Any:
    if isinstance(space, spaces.Discrete):
        return int(space.start) + number
    if isinstance(space, spaces.MultiDiscrete):
        digits = np.reshape(np.unravel_index(number, space.nvec.ravel()), space.shape)
        return (digits + space.start).astype(space.dtype)
    if isinstance(space, spaces.MultiBinary):
        return np.array(np.unravel_index(number, (2,) * math.prod(space.shape)), space.dtype).reshape(space.shape)
    parts = list(space.values() if isinstance(space, spaces.Dict) else space)
    digits = np.unravel_index(number, [_count(part) for part in parts])
    chosen = tuple(_action(part, int(digit)) for part, digit in zip(parts, digits, strict=True))
    return dict(zip(space, chosen, strict=True)) if isinstance(space, spaces.Dict) else chosen
