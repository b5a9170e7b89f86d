"""Which row of a table belongs to an observation."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_envs.utils.spaces import as_batch, leaves, observation_key, shown, unbatch

MAX_BOX_ROWS = 4_096  # a larger integer `Box`, such as a one-hot vector, is mostly never seen
CONTINUOUS_AFTER = 1_000  # rows
IS_CONTINUOUS = (
    "a table needs finitely many observations, and these are continuous. "
    "Pass discretiser=Discretiser.uniform(low, high, bins), or use LinearQLearning"
)


class Numbering:
    """`size` rows. `rows` looks up a batch. `row` is for one observation in training, and may give it a new row."""

    def __init__(self, space: Any, size: int) -> None:
        self.space, self.size = space, size

    def rows(self, batch: Any) -> np.ndarray:
        raise NotImplementedError

    def row(self, observation: Any) -> int:
        return int(self.rows(as_batch(self.space, observation)[0])[0])


class ByDigits(Numbering):
    """A row for each element of the space: its numbers are the digits of the row's."""

    def __init__(self, space: Any, digits: list[tuple[int, int]]) -> None:
        self._starts, self._sizes = map(list, zip(*digits, strict=True))
        super().__init__(space, math.prod(self._sizes))
        self.is_discrete, self._first = isinstance(space, spaces.Discrete), self._starts[0]
        self._cache: dict[Any, int] = {}  # the rows of the observations met

    def row(self, observation: Any) -> int:
        if self.is_discrete and 0 <= (row := int(observation) - self._first) < self.size:
            return row
        if (key := observation_key(observation)) not in self._cache:
            self._cache[key] = super().row(observation)
        return self._cache[key]

    def rows(self, batch: Any) -> np.ndarray:
        if (
            self.is_discrete
            and (batch := np.ravel(batch)).dtype == np.int64
            and ((rows := batch - self._starts[0]).astype("u8") < self.size).all()
        ):
            return rows
        digits = np.hstack([np.reshape(part, (len(part), -1)) for _, part in leaves(self.space, batch)])
        shifted = digits - self._starts
        valid = ((shifted >= 0) & (shifted < self._sizes) & (shifted % 1 == 0)).all(axis=1)
        if not valid.all():
            raise ValueError(f"the observation {digits[valid.argmin()].squeeze()} is not in {self.space}")
        return np.ravel_multi_index(shifted.astype(np.intp).T, self._sizes)

    def observations(self) -> list[Any]:
        """The observation of each row."""
        digits = iter(np.add(np.unravel_index(np.arange(self.size), self._sizes), np.c_[self._starts]))
        return unbatch(_assembled(self.space, digits))


class ByFirstVisit(Numbering):
    """Observations get rows in the order in which they are met. One that has none yet is shown a spare row."""

    def __init__(self, space: Any, size: int = 0, digests: Iterable[bytes] = ()) -> None:
        super().__init__(space, size)
        self.row_by_digest = {digest: row for row, digest in enumerate(digests)}
        self._floats: list[np.ndarray] = []

    @property
    def used(self) -> int:
        return len(self.row_by_digest)

    def row(self, observation: Any, is_finite: bool = False) -> int:
        """`is_finite` says that it comes from a finite model, and so needs no test for being continuous."""
        if (digest := observation_digest(self.space, observation)) not in self.row_by_digest:
            if not is_finite and len(self._floats) < CONTINUOUS_AFTER:
                self._check_is_finite(observation)
            self.row_by_digest[digest] = self.used
        return self.row_by_digest[digest]

    def rows(self, batch: Any) -> np.ndarray:
        observations, spare = unbatch(batch), self.used
        digests = (observation_digest(self.space, each) for each in observations)
        rows = np.array([self.row_by_digest.get(each, spare) for each in digests], np.int64)
        if (rows == self.size).any():
            raise ValueError(f"the env never shows the {shown(observations[rows.argmax()])}")
        return rows

    def _check_is_finite(self, observation: Any) -> None:
        """Continuous observations show by a coordinate that hardly ever takes the same value twice."""
        parts = [np.ravel(part)[:100] for space, part in leaves(self.space, observation) if _is_float(space)]
        self._floats.append(np.concatenate([[], *parts]))
        if len(self._floats) == CONTINUOUS_AFTER and any(
            len(np.unique(column[column % 1 != 0])) > CONTINUOUS_AFTER / 2 for column in np.transpose(self._floats)
        ):
            self._floats.pop()
            raise ValueError(IS_CONTINUOUS)


def by_digits(space: Any, max_rows: int) -> ByDigits | None:
    """None if the elements of the space cannot be counted off, or are too many."""
    digits: list[tuple[int, int]] = []
    for leaf, _ in leaves(space, space):
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            starts, sizes = leaf.start, leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
        elif isinstance(leaf, spaces.MultiBinary):
            starts, sizes = np.zeros(leaf.shape, int), np.full(leaf.shape, 2)
        elif isinstance(leaf, spaces.Box) and not _is_float(leaf) and leaf.low.size <= 64:
            starts, sizes = leaf.low.astype(int), leaf.high.astype(object) - leaf.low.astype(object) + 1
            max_rows = min(max_rows, MAX_BOX_ROWS)
        else:
            return None
        digits += zip(np.ravel(starts).tolist(), np.ravel(sizes).tolist(), strict=True)
    return ByDigits(space, digits) if math.prod(size for _, size in digits) <= max_rows else None


def has_box(space: Any) -> bool:
    return any(isinstance(leaf, spaces.Box) for leaf, _ in leaves(space, space))


def _is_float(space: Any) -> bool:
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


def observation_digest(space: Any, observation: Any) -> bytes:
    """What an agent, and its file, remember an observation by. It is the same for a list, an array or another dtype."""
    parts = (
        # Adding 0 turns -0.0 into 0.0.
        repr(str(part)).encode() if leaf.shape is None else (np.asarray(part, leaf.dtype) + 0).tobytes()
        for leaf, part in leaves(space, observation)
    )
    return hashlib.blake2b(b"".join(parts), digest_size=16).digest()


def _assembled(space: Any, digits: Iterator[np.ndarray]) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _assembled(each, digits) for name, each in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assembled(each, digits) for each in space)
    columns = [next(digits) for _ in range(math.prod(space.shape))]
    return np.transpose(columns).reshape(-1, *space.shape).astype(space.dtype)
