"""Play the very env, or agent, that a user has, and hand it back as it was."""

import ast
import contextlib
import copy
import functools
import io
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from rl_envs.env.layers import (
    CHECKING_WRAPPERS,
    COUNTING_WRAPPERS,
    RECORDING_WRAPPERS,
    clocks,
    count_names,
    is_one_of,
    layers_of,
    may_read_counts,
)
from rl_envs.env.tabular import Cache
from rl_envs.internals import gymnasium as internals
from rl_envs.state.errors import refuse
from rl_envs.state.generators import global_generators, makes_own_generator, reseed
from rl_envs.state.holders import GENERATOR
from rl_envs.state.snapshot import Place, Snapshot
from rl_envs.state.variables import MISSING, Variable


class Sink(io.TextIOBase):
    """Stands in for an env's log file, so that our episodes do not end up in it."""

    def write(self, data: Any) -> int:
        return len(data)


class _Counter:
    """Stands in for `itertools.count`, which often numbers jobs. Its position is a plain attribute."""

    def __init__(self, count: Any) -> None:
        arguments = ast.literal_eval(repr(count).removeprefix("count").replace(")", ",)"))
        self.number, self.stride = (*arguments, 1)[:2]

    def __iter__(self) -> "_Counter":
        return self

    def __next__(self) -> Any:
        number, self.number = self.number, self.number + self.stride
        return number


class _Uncounted(Cache):
    """Stands in for `info["episode"]` where the wrapper that would count is bypassed."""

    def _refuse(self, *_: Any) -> NoReturn:
        refuse('reads info["episode"], which depends on the whole episode')

    __getitem__ = __iter__ = __contains__ = __len__ = get = items = keys = values = _refuse


class Borrowed:
    """An env while it is borrowed. Wrappers that only check or record are bypassed.

    If it `counts`, those that count episodes still do, since an agent or a wrapper may read them. They write no file.
    """

    def __init__(self, env: Any, constants: tuple[Any, ...] = (), counts: bool = False) -> None:
        self.env, self.layers, self.clocks = env, layers_of(env), clocks(env)
        self._counters = [each for each in self.layers if is_one_of(each, COUNTING_WRAPPERS)]
        self._hides_counts = may_read_counts(env) and not counts
        bypassed = CHECKING_WRAPPERS | (RECORDING_WRAPPERS - COUNTING_WRAPPERS if counts else RECORDING_WRAPPERS)
        self.onlookers = [each for each in self.layers if is_one_of(each, bypassed)]
        records = [value for each in self.onlookers for name, value in vars(each).items() if name != "env"]
        records += [getattr(each, "results_writer", None) for each in self._counters]
        self._skipped = {id(value) for value in (*records, *constants)}

    def snapshot(self) -> Snapshot:
        return Snapshot(self.layers, lambda value, place: id(value) in self._skipped)

    def prepare(self, snapshot: Snapshot) -> None:
        """Turn off what would show, log or record our episodes."""
        self._bypass_onlookers()
        for counter in self._counters:
            vars(counter).update(results_writer=None, allow_early_resets=True)
            for name in count_names(counter) if self._hides_counts else ():
                delattr(counter, name)
        if self.env.unwrapped.render_mode == "human":
            self.env.unwrapped.render_mode = None
        files = (value for value, _ in snapshot.objects.values() if isinstance(value, io.IOBase))
        logs = [file for file in files if not file.closed and file.writable() and file not in (sys.stdout, sys.stderr)]
        snapshot.replace({id(file): Sink() for file in logs})
        # One that is in use may hold what the env has drawn for good.
        snapshot.replace({id(each): new_cache(each) for each in snapshot.caches if not each.cache_info().currsize})

    def limit_time(self, is_limited: bool) -> None:
        """Keep the time limits, or lift them for the rest of the loan."""
        try:
            for clock in () if is_limited else self.clocks:
                internals.lift_limit(clock)
        except internals.Unavailable:
            self.remove_clocks()

    def may_have_met_limit(self) -> bool:
        """Whether the episode that has just ended may have been cut off by a time limit."""
        try:
            return any(
                (internals.elapsed_steps(each) or 0) >= internals.max_episode_steps(each) for each in self.clocks
            )
        except internals.Unavailable:
            return True

    def remove_clocks(self) -> None:
        """Bypass the time limits, so that their counts are not in the state."""
        for clock in reversed(self.clocks):
            self._bypass_onlookers()
            vars(clock).update(step=clock.env.step, reset=clock.env.reset)
            for name in internals.ELAPSED_ATTRIBUTES:
                delattr(clock, name)  # a wrapper that reads it must not get a wrong time
        self._bypass_onlookers()

    def _bypass_onlookers(self) -> None:
        for each in reversed(self.onlookers):
            vars(each).update(step=each.env.step, reset=each.env.reset)
            if self._hides_counts and each in self._counters:
                each.step = functools.partial(_step_uncounted, each.env.step, internals.stats_key(each))


def new_cache(cache: Any, around: Callable[[Any], Any] = lambda function: function) -> Any:
    """An empty stand-in for a function under `lru_cache`, so that ours are not among the entries that it keeps."""
    return functools.lru_cache(**cache.cache_parameters())(around(cache.__wrapped__))


def _step_uncounted(step: Callable[[Any], Any], key: str, action: Any) -> Any:
    *result, info = step(action)
    return *result, {**info, key: _Uncounted()} if result[2] or result[3] else info


@contextlib.contextmanager
def borrowed(
    env: Any, seed: int = 0, constants: tuple[Any, ...] = (), counts: bool = False
) -> Iterator[tuple[Borrowed, Snapshot]]:
    """The env to play, with all its generators fixed by `seed`. `constants` are parts that are known not to change."""
    loan = Borrowed(env, constants, counts)
    with loan.snapshot().restoring() as snapshot, global_generators(seed):
        loan.prepare(snapshot)
        seed_generators(snapshot, seed)
        yield loan, snapshot


def seed_generators(snapshot: Snapshot, seed: int) -> None:
    """Fix all generators within reach, and those that envs and spaces would make when first asked."""
    rng = np.random.default_rng(seed).spawn(1)[0]
    owners = [value for value, _ in snapshot.objects.values() if makes_own_generator(value)]
    lazy = [each for owner in owners if (each := internals.existing_generator(owner))]
    seeds = [int(rng.integers(2**32)) for _ in owners]
    # These come last, so that the seeds of the others do not depend on whether they had been made yet.
    generators = sorted(snapshot.generators, key=lambda each: any(each is other for other in lazy))
    reseed(generators, [GENERATOR.read(each) for each in generators], rng)
    for owner, own_seed in zip(owners, seeds, strict=True):
        internals.seed_generator(owner, own_seed)


def swap_sealed(snapshot: Snapshot, sealed: list[tuple[Any, Place]], layers: list[Any]) -> None:
    """Put stand-ins in the place of objects that cannot be saved, such as a physics engine.

    They are copies or, where none can be made, what the env's constructor makes.
    """
    memo: dict[int, Any] = {id(layer): layer for layer in layers}
    stand_ins, uncopied = {}, {}
    for value, place in sealed:
        try:
            stand_ins[id(value)] = _Counter(value) if type(value) is itertools.count else copy.deepcopy(value, memo)
        except Exception:  # compiled classes refuse in their own ways
            uncopied[place.top] = type(value).__name__
    snapshot.replace(stand_ins)
    base = layers[-1]
    if uncopied and isinstance(base, gym.utils.EzPickle) and uncopied.keys() <= vars(base).keys():
        fresh = vars(copy.deepcopy(base))
        for name, value in list(vars(base).items()):
            if Snapshot([value], lambda each, place: id(each) in map(id, layers)).sealed:
                Variable(vars(base), name, name).set(fresh.get(name, MISSING))
    elif uncopied:
        name, kind = next(iter(uncopied.items()))
        raise ValueError(f"{name} holds a {kind}, which can be neither saved nor copied, so playing would change it")
