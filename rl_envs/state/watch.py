"""A quick test that many objects still hold what they held. It runs after every step, so its loops are left to C."""

import functools
import operator
from collections.abc import Callable, Collection
from types import MethodType
from typing import Any

import gymnasium as gym

from rl_envs.state import holders
from rl_envs.state.holders import ARRAY, ATOMS, DEQUE, DICT, LIST, SET, VARIABLE, Held
from rl_envs.state.variables import MISSING


class Watch:
    """Compares all containers with their copies by one `==`, and then tests what `==` overlooks.

    That is the order of a dict, and a value that has been replaced by an equal object.

    Args:
        held: The objects, each with what it must hold.
        scopes: The ids of the dicts that hold objects' attributes, whose order does not count.
        moving: (id of a dict, key) for entries that the caller keeps up to date in the copies.
    """

    def __init__(
        self, held: list[Held], scopes: Collection[int] = (), moving: Collection[tuple[int, str]] = ()
    ) -> None:
        self._containers: list[Any] = []
        self._copies: list[Any] = []
        self._equal: dict[Callable[[], Any], Any] = {}  # a function, and what its result must equal
        self._same: dict[Callable[[], Any], Any] = {}  # a function, and the very object that it must give
        for holder, kind, contents in held:
            if kind in (DICT, LIST, SET, DEQUE):
                self._containers.append(holder)
                self._copies.append(contents)
                if kind is DICT and len(contents) > 1 and id(holder) not in scopes:
                    self._equal[functools.partial(list, holder)] = list(contents)
                if kind is DICT or (kind is not SET and not holders.are_atoms(contents)):
                    for key, value in contents.items() if kind is DICT else enumerate(contents):
                        if _has_equals(value) and (id(holder), key) not in moving:
                            self._same[functools.partial(operator.getitem, holder, key)] = value
            elif kind is VARIABLE and isinstance(holder.owner, dict | type):
                scope = holder.owner if isinstance(holder.owner, dict) else vars(holder.owner)
                self._same[functools.partial(scope.get, holder.name, MISSING)] = contents[0]
            elif kind is ARRAY:
                self._equal[functools.partial(kind.read, holder)] = contents
            else:
                self._equal[functools.partial(holders.is_unchanged, kind, holder, contents)] = True
        self._results = list(self._equal.values())

    def is_unchanged(self) -> bool:
        try:
            if self._containers != self._copies:
                return False
        except (ValueError, RuntimeError):  # an array or a tensor has been replaced by another
            return False
        if self._equal and list(map(operator.call, self._equal)) != self._results:
            return False
        return not self._same or all(map(operator.is_, map(operator.call, self._same), self._same.values()))


def _has_equals(value: Any) -> bool:
    """Whether another object could be equal to this one, and yet make a difference."""
    if type(value) in ATOMS:
        return False
    if type(value) is tuple:
        return any(map(_has_equals, value))
    is_harmless = issubclass(type(value), gym.Space | MethodType) or holders.makeup_of(value).is_constant
    return type(value).__eq__ is not object.__eq__ and not is_harmless
