"""Make an env's large containers read-only for a while, which costs less than checking them after every step."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from rl_envs.state.holders import ARRAY, GENERATOR
from rl_envs.state.snapshot import Snapshot

LARGE = 200  # entries under one attribute
BYTES_PER_ENTRY = 50  # an array's bytes are much quicker to check


class Written(BaseException):
    """Something that was made read-only has been written to."""


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise Written


def _read_only(base: type, writers: str) -> type:
    def as_plain(own: Any, protocol: int) -> Any:  # a copy is the env's to write to
        return base, (base(own),)

    members = {**dict.fromkeys(writers.split(), _refuse), "__reduce_ex__": as_plain, "__slots__": ()}
    return type(base.__name__, (base,), members)


READ_ONLY: dict[Any, type] = {
    list: _read_only(
        list, "__setitem__ __delitem__ __iadd__ __imul__ append extend insert pop remove clear sort reverse"
    ),
    dict: _read_only(dict, "__setitem__ __delitem__ __ior__ pop popitem clear update setdefault"),
    set: _read_only(
        set,
        "__ior__ __iand__ __isub__ __ixor__ add discard remove pop clear update "
        "difference_update intersection_update symmetric_difference_update",
    ),
}


@contextlib.contextmanager
def guarding(snapshot: Snapshot) -> Iterator[None]:
    sizes: Counter[str] = Counter()
    for _, kind, contents, place in snapshot.saved if not snapshot.has_numba_code else ():  # numba would not compile
        sizes[place.name] += 0 if kind is GENERATOR else 1 + len(contents) // (BYTES_PER_ENTRY if kind is ARRAY else 1)
    large = [holder for holder, _, _, place in snapshot.saved if sizes[place.name] > LARGE]
    copies = {id(each): READ_ONLY[type(each)](each) for each in large if type(each) in READ_ONLY}
    copies = {key: each for key, each in copies.items() if key not in snapshot.scopes}
    arrays = [each for each in large if type(each) is np.ndarray and _can_be_unlocked(each)]
    with snapshot.restoring():
        snapshot.replace(copies, also_in=copies.values())
        for each in arrays:
            each.flags.writeable = False
        try:
            yield
        finally:
            for each in sorted(arrays, key=lambda array: array.base is not None):  # a view after what it shows
                each.flags.writeable = True


def _can_be_unlocked(array: np.ndarray) -> bool:
    """NumPy will not make an array writeable again if its memory is another library's, as a tensor's is."""
    owner = array.base if type(array.base) is np.ndarray else array
    return array.flags.writeable and owner.flags.owndata and owner.flags.writeable


def is_read_only(holder: Any) -> bool:
    return type(holder) in READ_ONLY.values() or (type(holder) is np.ndarray and not holder.flags.writeable)


def is_write_error(error: BaseException) -> bool:
    return isinstance(error, Written) or (isinstance(error, ValueError) and "read-only" in str(error))
