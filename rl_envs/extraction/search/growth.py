"""Notice early that an exploration will not end, and name the attribute that is the cause."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from gymnasium import spaces

from rl_envs.extraction.search.simulator import ENDED, Simulator, State
from rl_envs.state.errors import Refusal, ignore_hint
from rl_envs.state.rewinding import Position
from rl_envs.utils.spaces import is_inside

MAX_VALUES = 5_000  # of one attribute, unless it is part of what a bounded observation shows
MAX_GROWTH = 500  # entries that a container may gain in one walk
STALE = 50  # steps without a new state, after which the walk has seen enough


class Growing(Refusal):
    def __init__(self, name: str, evidence: str) -> None:
        super().__init__(
            f"its state keeps growing: {name} {evidence}. {ignore_hint(name)}. If it is bounded, pass max_states="
        )
        self.name = name


class Census:
    """The values that each attribute has taken in the states so far."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._values: defaultdict[str, set[Hashable]] = defaultdict(set)
        self._by_look: defaultdict[str, dict[int, int]] = defaultdict(dict)
        self._unseen: set[str] = set()  # the attributes that the observation does not give away
        self._last_look = 0

    def count(self, state: State, position: Position) -> dict[str, int]:
        """Returns a hash of each attribute."""
        hashes = {name: hash(part) for name, part in self._simulator.rewinder.parts(position).items()}
        for name, value in hashes.items():
            self._values[name].add(value)
            if self._by_look[name].setdefault(state[1], value) != value:
                self._unseen.add(name)
        self._last_look = state[1]
        return hashes

    def is_unseen(self, name: str) -> bool:
        return name in self._unseen

    def most_varied(self) -> tuple[str, int]:
        name = max(self._values, key=lambda name: (name in self._unseen, len(self._values[name])), default="")
        return name, len(self._values[name])

    def check(self, revisits_states: bool) -> None:
        """Where states are never met again, even what a bounded observation shows is taken to be continuous."""
        space = self._simulator.env.observation_space
        is_bounded = revisits_states and _is_bounded(space, self._simulator.observations[self._last_look])
        for name in sorted(self._values, key=lambda name: name not in self._unseen):
            if len(self._values[name]) > MAX_VALUES and (name in self._unseen or not is_bounded):
                raise Growing(name, f"has taken more than {MAX_VALUES:,} values")

    def scout(self, first: Position, max_states: int) -> None:
        """A long walk shows a counter or a log long before a search by breadth would."""
        simulator, met, last_new = self._simulator, set(), 0
        sizes: dict[str, int] = {}
        history: list[dict[str, int]] = []
        for step, (state, position) in enumerate(simulator.walk(first)):
            if state[0] is not ENDED and state not in met:
                met.add(state)
                history.append(self.count(state, position))
                last_new = step
            if step - last_new > STALE:
                return
            if len(history) > 1.1 * MAX_VALUES or step > 5 * MAX_VALUES:
                break
            for name, part in simulator.rewinder.parts(position).items() if step % STALE == 0 else ():
                if (size := _entries(part)) > sizes.setdefault(name, size) + MAX_GROWTH + sizes[name]:
                    raise Growing(name, f"has gained more than {MAX_GROWTH} entries in {step:,} steps")
        simulator.check()
        self.check(revisits_states=True)
        self._check_product(history, max_states)

    def _check_product(self, history: list[dict[str, int]], max_states: int) -> None:
        """A hidden count of steps multiplies all the rest."""
        name, count = self.most_varied()
        changes = sum(now.get(name) != before.get(name) for before, now in itertools.pairwise(history)) if name else 0
        others = len({tuple(value for key, value in hashes.items() if key != name) for hashes in history})
        if (
            name in self._unseen
            and changes == len(history) - 1
            and count < len(history) / 4
            and count * others > 2 * max_states
        ):
            raise Refusal(
                f"it seems to have more than {max_states:,} states: {name} takes {count:,} values, and the rest "
                f"at least {others:,}. To try all the same, use tabulate(env, max_states=...)"
            )


def too_many(census: Census, states: Iterable[tuple[State, Position]], max_states: int) -> Refusal:
    for each in states:
        census.count(*each)
    name, count = census.most_varied()
    hint = f"{ignore_hint(name)}; or" if census.is_unseen(name) else "To go on,"
    cause = f"it has more than {max_states:,} states, in which {name or 'the observation'} takes {count:,} values"
    return Refusal(f"{cause}. {hint} pass a higher max_states= to tabulate or get_mdp")


def _entries(part: Any) -> int:
    if isinstance(part, tuple | frozenset):
        return 1 + sum(map(_entries, part))
    return len(part) // 8 if isinstance(part, bytes) else len(part) if isinstance(part, str) else 1


def _is_bounded(space: Any, observation: Any) -> bool:
    if isinstance(space, spaces.Dict):
        return all(_is_bounded(each, observation[name]) for name, each in space.items())
    if isinstance(space, spaces.Tuple):
        return all(map(_is_bounded, space, observation))
    if isinstance(space, spaces.Box):
        return space.is_bounded() and is_inside(observation, space)
    return bool(space.contains(observation))
