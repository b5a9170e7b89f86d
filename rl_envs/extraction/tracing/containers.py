"""When an opaque value may stand for a whole container.

It may not in two cases. A write to it would be lost, which matters if the state can reach the same object. And an item
that is read from it may be one that tracing cannot follow: `None`, which `is` tests unseen, or an object with methods.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rl_envs.extraction.tracing.opaque import Opaque
from rl_envs.state.holders import ATOMS, CONTAINERS
from rl_envs.state.symbolic import Symbolic


class Containers:
    """What has been done with each traced field. `give_up(name)` is called for one that cannot stay opaque."""

    def __init__(self, give_up: Callable[[str], None], tests_bools: bool) -> None:
        self._give_up, self._plain = give_up, ATOMS - {type(None), *[bool] * tests_bools}
        self.written: set[str] = set()
        self.flows: set[tuple[str, str]] = set()  # (from, to): a value of one field has been put in another
        self.pending: list[tuple[str, Any, bool]] = []  # (field, a mutable object, whether it is the whole value)
        self._read: set[str] = set()
        self._shared: set[str] = set()
        self._unsafe: set[str] = set()  # the fields with an item that cannot be followed

    def note_read(self, name: str) -> None:
        self._add(self._read, name)

    def note_write(self, name: str, item: Any) -> None:
        self._add(self.written, name)
        if type(item) not in self._plain:
            self.note_item(name, item)

    def note_operand(self, name: str, value: Any) -> None:
        """The items of an operand may end up in the result, as in `log + [item]`."""
        if issubclass(type(value), Opaque):
            if value.traced_name != name:
                self._add(self.flows, (value.traced_name, name))
        elif type(value) in (list, tuple, dict):
            self._note_items(name, value)

    def note_value(self, name: str, value: Any) -> None:
        """The field has been set to this."""
        self.note_item(name, value, is_whole=True)

    def note_item(self, name: str, item: Any, is_whole: bool = False) -> None:
        kind = type(item)
        if issubclass(kind, Opaque):
            self._add(self.flows, (item.traced_name, name))
        elif kind is tuple:
            self._note_items(name, item)
        elif kind in CONTAINERS:
            if is_whole or name not in self._unsafe:
                self.pending.append((name, item, is_whole))
                self._note_items(name, item)
        elif kind not in self._plain and not issubclass(kind, Symbolic):
            self._add(self._unsafe, name)

    def check_sharing(self, is_shared: Callable[[Any, str], bool]) -> None:
        """Once a step is over, it is known which objects the state holds."""
        while self.pending:
            name, value, is_whole = self.pending.pop()
            if is_shared(value, name) or (type(value) is np.ndarray and value.base is not None):
                self._add(self._shared if is_whole else self._unsafe, name)

    def _note_items(self, name: str, container: Any) -> None:
        if type(container) is np.ndarray:
            items: Any = [None] if container.dtype.hasobject else []
        else:
            items = container.values() if isinstance(container, dict) else container
        if name not in self._unsafe and not self._plain.issuperset(map(type, items)):
            for each in items:
                if any(each is seen for _, seen, _ in self.pending[-8:]):  # it may hold itself
                    self._add(self._unsafe, name)
                elif type(each) not in self._plain:
                    self.note_item(name, each)

    def _add(self, facts: set[Any], fact: Any) -> None:
        if fact in facts:
            return
        facts.add(fact)
        for _ in self.flows:  # no path is longer
            self._shared |= {to for source, to in self.flows if source in self._shared}
            self._unsafe |= {to for source, to in self.flows if source in self._unsafe}
        for name in sorted(self._shared & self.written | self._unsafe & self._read):
            self._give_up(name)
