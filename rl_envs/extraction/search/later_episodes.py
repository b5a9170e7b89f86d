"""Find how episodes start after earlier ones, which must be as the first does.

`reset` is called from each position that an episode can leave behind. To keep that cheap, its attributes are first
replaced by values that raise when used. Only those that `reset` does use, or leaves in place, tell positions apart.
"""

import random
from collections.abc import Callable, Collection, Hashable
from typing import Any, NoReturn

from rl_envs.extraction.search.simulator import Simulator, are_close
from rl_envs.extraction.tracing.opaque import BINARY, COMPARISONS, CONVERSIONS, UNARY
from rl_envs.state.contents import Contents
from rl_envs.state.errors import Obstacle
from rl_envs.state.rewinding import Position
from rl_envs.state.symbolic import Symbolic
from rl_envs.state.variables import MISSING

MAX_ROUNDS = 4  # of episodes after episodes, in which new starts may still turn up
MIN_CALLS = 20_000  # of `reset`. It may also take as many as a quarter of the search's calls


class _Read(BaseException):
    """`reset` has used what an earlier episode left in an attribute."""


class _Leftover(Symbolic):
    """Stands in for an attribute until `reset` sets it. Any use adds its name to `read`."""

    __slots__ = ("_note",)
    _note: Callable[[], None]

    def __init__(self, name: str, read: set[str]) -> None:
        object.__setattr__(self, "_note", lambda: read.add(name))

    def _use(self, *_: Any, **__: Any) -> NoReturn:
        self._note()
        raise _Read

    as_state = as_float = __getattr__ = __setattr__ = __getitem__ = __setitem__ = __delitem__ = __call__ = _use
    __bool__ = __iter__ = __contains__ = __format__ = __str__ = __array_ufunc__ = __array_function__ = _use
    __class__ = property(_use)


for _name in (*BINARY, *(f"r{each}" for each in BINARY), *UNARY, *COMPARISONS, *CONVERSIONS):
    setattr(_Leftover, f"__{_name}__", vars(_Leftover)["_use"])


class LaterEpisodes:
    """`starts` has the distributions of first states that differ from the first episode's."""

    def __init__(self, simulator: Simulator, start: dict[int, float]) -> None:
        self._simulator, self._start = simulator, start
        self.starts: list[dict[int, float]] = []
        self._read: set[str] = set()
        self._tried: dict[Hashable, Position] = {}

    def follow(self, finish: Callable[[Collection[int]], None]) -> None:
        """Go on until no episode leaves anything new behind. `finish(first states)` completes the search from those."""
        for _ in range(MAX_ROUNDS):
            known = len(self._simulator.positions)
            self._reset_everywhere()
            if not self.starts:
                return
            finish({*self._start, *(state for start in self.starts for state in start)})
            if len(self._simulator.positions) == known:
                return
        raise self.refusal()

    def refusal(self) -> Obstacle:
        simulator = self._simulator
        parts = [simulator.rewinder.parts(position) for position in self._tried.values()]
        carried = {*self._read, *(each.place.name for each in simulator.rewinder.moving)}
        names = [name for name in parts[-1] if any(each.get(name) != parts[-1][name] for each in parts)]
        names = [name for name in names if any(f"{name}.".startswith(f"{each}.") for each in carried)] or names
        uses = [f" ({use.reason})" for name in names[:1] if (use := simulator.tracer.uses.get(name))]
        reason = f"its episodes depend on earlier ones, since reset does not clear {' or '.join(names)}{''.join(uses)}"
        return Obstacle(names[0] if names else "", reason)

    def _reset_everywhere(self) -> None:
        simulator, branching = self._simulator, self._simulator.branching
        last_call = branching.calls + max(MIN_CALLS, branching.calls // 4)
        positions = [*simulator.positions, *simulator.endings.values()]
        while True:
            read, untried = set(self._read), self._untried(positions)
            try:
                for key, position in untried:
                    start = simulator.starts(self._with_leftovers(position))
                    if self._read != read:
                        raise _Read  # the env has caught it
                    self._tried[key] = position
                    if not any(are_close(start, each) for each in (self._start, *self.starts[-20:])):
                        self.starts.append(start)
                    if branching.calls > last_call:
                        break
                return
            except _Read:
                self._tried.clear()
            except Exception:  # a library has turned the stand-in down without using it
                if self._read >= (names := {slot.place.name for slot in simulator.rewinder.slots}):
                    raise
                self._read |= names

    def _untried(self, positions: list[Position]) -> list[tuple[Hashable, Position]]:
        """One position for each case that `reset` can tell apart, in random order, in case there are too many."""
        rewinder = self._simulator.rewinder
        is_read = [slot.place.name in self._read for slot in rewinder.slots]
        cases = {}
        for position in positions:
            key: list[Any] = [
                part if is_part_read or _is_singleton(part) else Contents
                for part, is_part_read in zip(position.key, is_read, strict=False)
            ]
            if position.contents is not None:
                roots = [each for part, each in zip(position.key, is_read, strict=False) if part is Contents]
                key += [part for at, part in enumerate(position.contents.keys) if at >= len(roots) or roots[at]]
            cases[tuple(key)] = position
        untried: list[Any] = [case for case in cases.items() if case[0] not in self._tried]
        random.Random(0).shuffle(untried)
        return untried

    def _with_leftovers(self, position: Position) -> Position:
        """A step count belongs to its episode, so `reset` gets an opaque value for it."""
        simulator, values = self._simulator, []
        for slot, value in zip(simulator.rewinder.slots, position.values, strict=True):
            if issubclass(type(value), Symbolic):
                value = value.as_state(slot.place.name)
            elif not (slot.place.name in self._read or _is_singleton(value)):
                value = _Leftover(slot.place.name, self._read)
            values.append(value)
        return position._replace(values=values)


def _is_singleton(value: Any) -> bool:
    """`is` tests these without using them."""
    return value is None or value is MISSING or type(value) is bool
