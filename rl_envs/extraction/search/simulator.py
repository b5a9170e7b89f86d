"""An env that can be put in any position, and whose `reset` and `step` give every outcome with its probability."""

import contextlib
import os
import pickle
import random
import traceback
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import Any, NamedTuple, TypeVar

import gymnasium as gym
import numpy as np

from rl_envs.env.layers import MaskReader
from rl_envs.env.tabular import Cache
from rl_envs.extraction.draws.branching import Branch
from rl_envs.extraction.draws.continuous import CONTINUOUS
from rl_envs.extraction.draws.patching import Following, following
from rl_envs.extraction.models import Variant
from rl_envs.state.borrowing import Borrowed, borrowed, new_cache, swap_sealed
from rl_envs.state.errors import Refusal, ignore_hint
from rl_envs.state.rewinding import Position, Rewinder
from rl_envs.utils.spaces import copy_of, observation_key, shown

MAX_OBSERVATION_BYTES = 250_000_000  # they are held twice, as arrays and as keys
KEPT_ENDINGS = 5_000
TRIES = 20  # to take a step that does not end the episode, in a walk
Result = TypeVar("Result")

# (the position's key, the observation's number, the available actions or None). After the end, only the observation.
State = tuple[Hashable, int, bytes | None]
ENDED = "ended"


class Visit(NamedTuple):
    """Where a walk is."""

    state: State
    position: Position


class ClockProbe(Cache):
    """Stands in for the time limit: it counts the steps beneath it, and can cut each one off."""

    steps, cuts_off = 0, False
    is_uneven = False  # some call of the env's `step` has taken other than one step here

    def around(self, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def counted(action: Any) -> Any:
            self.steps += 1
            result = step(action)
            return (*result[:3], True, result[4]) if self.cuts_off else result

        return counted


class Simulator:
    def __init__(self, loan: Borrowed, follower: Following, rewinder: Rewinder, variant: Variant) -> None:
        self.loan, self.follower, self.rewinder, self.env = loan, follower, rewinder, loan.env
        self.n_actions, self.first_action = int(self.env.action_space.n), int(self.env.action_space.start)
        self.observations: list[Any] = []
        self.positions: dict[State, Position] = {}  # of the states that the last call led to
        self.endings: dict[Hashable, Position] = {}  # some of the positions in which episodes have ended
        self.clock = ClockProbe()
        self.doing = "reset"
        self._looks: dict[Hashable, int] = {}
        self._bytes, self._fingerprints = 0, list[tuple[Any, str, bytes]]()
        self._masks = MaskReader(self.env) if variant.heeds_masks else lambda info: None
        self._from: Any = None
        # As SB3 and `sample` give them.
        self._actions = [np.int64(self.first_action + at) for at in range(self.n_actions)]
        self._action = self._actions[0]

    def starts(self, position: Position) -> list[Branch]:
        """(probability, state) for a `reset` from this position."""
        self._from, self.positions = position, {}
        return self.follower.branching.branches(self._reset, "reset")

    def outcomes(self, position: Position, action: int) -> list[Branch]:
        """(probability, (next state, reward, terminated, truncated))"""
        self._from, self._action, self.positions = position, self._actions[action], {}
        return self.follower.branching.branches(self._step, "step")

    def sample_start(self, position: Position, rng: random.Random) -> Visit:
        self._from, self.positions = position, {}
        state = self.follower.branching.sample(self._reset, rng)[0]
        return Visit(state, self.positions[state])

    def sample_step(self, position: Position, action: int, rng: random.Random) -> tuple[Any, Position]:
        """One of the `outcomes`, and the position that it leaves."""
        self._from, self._action, self.positions = position, self._actions[action], {}
        outcome = self.follower.branching.sample(self._step, rng)[0]
        return outcome, self.positions[outcome[0]]

    def walk(self, first: Position) -> Iterator[Visit]:
        """Random play that steps back from the end of an episode while it can, so as to get far. It has no end."""
        rng, failures = random.Random(0), 0
        yield (last := self.sample_start(first, rng))
        while True:
            action = rng.choice(self.actions(last.state))
            (state, *_), position = self.sample_step(last.position, action, rng)
            yield (visit := Visit(state, position))
            last, failures = (last, failures + 1) if state[0] is ENDED else (visit, 0)
            if failures == TRIES:
                failures = 0
                yield (last := self.sample_start(first, rng))

    def actions(self, state: State) -> Any:
        mask = state[2]
        return range(self.n_actions) if mask is None else [action for action, is_open in enumerate(mask) if is_open]

    def describe(self, state: State) -> str:
        return f"the {shown(self.observations[state[1]])}"

    def watch_sealed(self, sealed: list[tuple[Any, Any]]) -> None:
        self._fingerprints = [(value, place.name, pickle.dumps(value)) for value, place in sealed]

    def check(self) -> None:
        """Refuse if something has changed that can be neither followed nor restored."""
        self.follower.check()
        for value, name, content in self._fingerprints:
            if pickle.dumps(value) != content:
                raise _sealed(name, value)

    def _reset(self) -> State:
        self.rewinder.restore(self._from)
        self.doing = "reset"
        observation, info = self.env.reset()
        self.doing = "step"
        return self._arrive(observation, info, False)

    def _step(self) -> tuple[State, float, bool, bool]:
        self.rewinder.restore(self._from)
        (clock := self.clock).steps = 0
        observation, reward, terminated, truncated, info = self.env.step(self._action)
        if clock.steps != 1:
            clock.is_uneven = True
        if terminated or truncated:
            return self._arrive(observation, info, True), float(reward), True, not terminated
        return self._arrive(observation, info, False), float(reward), False, False

    def _arrive(self, observation: Any, info: Any, has_ended: bool) -> State:
        key = observation if type(observation) is int else observation_key(observation)
        look = self._looks.get(key)
        if look is None:
            look = self._note(key, observation)
        mask: Any = None if has_ended else self._masks(info)
        if mask is not None:
            mask = mask.tobytes()
            if len(mask) != self.n_actions or not any(mask):
                raise Refusal(
                    f"at {self.describe((None, look, None))}, its mask {list(mask)} is empty or of the wrong size"
                )
        position = self.rewinder.capture()
        state = ENDED if has_ended else position.key, look, mask
        self.positions[state] = position
        if has_ended and len(self.endings) < KEPT_ENDINGS:
            self.endings[position.key] = position
        return state

    def _note(self, key: Hashable, observation: Any) -> int:
        self._bytes += _size(key)
        if self._bytes > MAX_OBSERVATION_BYTES:
            raise Refusal(f"its first {len(self._looks):,} observations take over {MAX_OBSERVATION_BYTES // 10**6} MB")
        self.observations.append(copy_of(observation))
        return self._looks.setdefault(key, len(self._looks))


def simulate(env: Any, variant: Variant, work: Callable[[Simulator, Position], Result]) -> Result:
    """`work(simulator, the env's position now)`, which may be started several times. The env is left as it was."""
    if not isinstance(env.action_space, gym.spaces.Discrete):
        raise Refusal(f"its actions are {env.action_space}, not Discrete")
    with borrowed(env) as (loan, snapshot):
        sealed = _counted(snapshot.sealed, variant.ignore)
        for value, place in sealed:
            try:
                pickle.dumps(value)
            except Exception:  # compiled classes refuse in their own ways
                raise _sealed(place.name, value) from None
        swap_sealed(snapshot, sealed, loan.layers)
        with contextlib.suppress(ValueError):  # what is ignored and cannot be copied has to be used as it is
            swap_sealed(snapshot, [each for each in snapshot.sealed if each[1].is_among(variant.ignore)], loan.layers)
        with following(snapshot) as follower:
            if snapshot.caches:
                now = loan.snapshot()
                now.replace({id(each): new_cache(each, follower.without_draws) for each in now.caches})
            rewinder = Rewinder(loan.snapshot, variant.ignore)
            simulator = Simulator(loan, follower, rewinder, variant)
            if not variant.keeps_limit:
                loan.remove_clocks(simulator.clock.around if loan.may_react_to_limit else lambda step: step)
            simulator.watch_sealed(_counted(loan.snapshot().sealed, variant.ignore) if sealed else [])
            try:
                result = rewinder.run(lambda first: work(simulator, first))
            except Exception as error:
                raise _failure(simulator.doing, error) from error
            simulator.check()
            return result


def _counted(sealed: list[tuple[Any, Any]], ignore: Collection[str]) -> list[tuple[Any, Any]]:
    return [each for each in sealed if not each[1].is_among(ignore)]


def _sealed(name: str, value: Any) -> Refusal:
    return Refusal(
        f"{name} holds a {type(value).__name__}, whose state cannot be saved and restored. {ignore_hint(name)}"
    )


def _failure(doing: str, error: Exception) -> Refusal:
    frames = [each for each in traceback.extract_tb(error.__traceback__) if "numpy" not in each.filename]
    place = f"{frames[-1].name} ({os.path.basename(frames[-1].filename)}, line {frames[-1].lineno})"
    if "Uniform" in str(error):
        return Refusal(f"{place} {CONTINUOUS}")
    return Refusal(f"exploring its {doing} raised {type(error).__name__} in {place}: {error}")


def _size(key: Any) -> int:
    return len(key) if isinstance(key, bytes | str) else sum(map(_size, key)) if isinstance(key, tuple) else 8
