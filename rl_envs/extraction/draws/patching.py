"""Put branching stand-ins in the place of every source of randomness, or refuse those that have none.

Generators that the env holds are replaced where it holds them. Functions such as `random.choice` are replaced in their
modules. The real generators are watched, so a draw that goes around the stand-ins is noticed, and refused.
"""

import collections
import contextlib
import functools
import os
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.extraction.draws.branching import Branching
from rl_envs.extraction.draws.samplers import hashable, scipy_rvs
from rl_envs.extraction.draws.stand_ins import (
    REPEATS,
    STAND_INS,
    Generator,
    Guarded,
    Random,
    RandomState,
    StandIn,
    guarded,
)
from rl_envs.internals.gymnasium import generator_attribute
from rl_envs.internals.numba import why_generators_are_hidden
from rl_envs.state.errors import Refusal, refuse
from rl_envs.state.generators import bits_of, makes_own_generator, shared_generators
from rl_envs.state.holders import GENERATOR
from rl_envs.state.inputs import PATCHING
from rl_envs.state.snapshot import Snapshot
from rl_envs.state.variables import Variable

Patch = tuple[Any, str, Callable[..., Any]]  # a module or a class, a name in it, and the replacement


class Following:
    """`branching` sees the draws of all generators that a snapshot holds, and of the global ones."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.branching, self._snapshot = Branching(), snapshot
        self._stand_ins = {real: own(self.branching) for real, own in STAND_INS.items()}
        self.generator, self._legacy = self._stand_ins[Generator], self._stand_ins[RandomState]
        self._twins = self._guarded_twins()
        self._seeded: dict[tuple[int, int], Any] = {}  # by the seed, and the count of such seeds earlier in the call
        self._seeds: list[tuple[int, int]] = []  # the call and the seed
        self._thread: int | None = threading.get_ident()  # the one that gets the stand-ins
        self._module_count, self._originals = len(sys.modules), list[Callable[..., Any]]()
        self._other_threads = set(threading.enumerate()) - {threading.current_thread()}
        self._spares = {"random": Random(time.time_ns()), "np.random": RandomState(np.random.PCG64(time.time_ns()))}

    def install(self, stand_ins: dict[int, Any]) -> None:
        self._replaced = self._snapshot.replace(stand_ins)
        for value, _ in self._snapshot.objects.values():
            if not makes_own_generator(value):
                continue
            if not (name := generator_attribute(value)):  # have it made, and search for where it is kept
                if not isinstance(value.np_random, StandIn):
                    self._replaced += Snapshot([value]).replace({id(value.np_random): self.generator})
            elif not isinstance(vars(value).get(name), StandIn):
                variable = Variable(vars(value), name, "")
                self._replaced.append((variable.set, variable.get()))
                variable.set(self.generator)

    def watch(self) -> None:
        """Note the states of the real generators, once the functions of their modules have been replaced."""
        _finish_draws_of_other_threads()
        watched = [(f"the global generator of {name}", each) for name, each in shared_generators().items()]
        watched += [("the bits of a generator", each.bits) for each in (self.generator, self._legacy)]
        watched += [
            (f"the generator in {each.place.name}", each.holder)
            for each in self._snapshot.saved
            if each.kind is GENERATOR
        ]
        self._watched = [(name, each, GENERATOR.read(each)) for name, each in watched]

    def withdraw(self) -> None:
        """Put the real generators back, and leave all else as it is."""
        for put, original in reversed(self._replaced):
            put(original)

    def close(self) -> None:
        """From now on, a replacement that some module has kept does what its original does."""
        self._thread, self._other_threads = None, set()

    def check(self) -> None:
        """Refuse if a real generator has been drawn from, by some way around its stand-in."""
        if self._snapshot.has_numba_code and (reason := why_generators_are_hidden()):
            raise Refusal(f"it holds compiled code, whose draws cannot be ruled out: {reason}")
        for name, generator, state in self._watched:
            if GENERATOR.read(generator) != state:
                who = "it, or another thread," if threading.active_count() > 1 else "it"
                raise Refusal(f"{who} draws from {name} in a way that cannot be followed; draw from self.np_random")

    def without_draws(self, function: Any) -> Callable[..., Any]:
        """For a function whose results are cached: a draw in it would hold for every later episode."""
        branching = self.branching

        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            before, result = branching.draws, function(*args, **kwargs)
            if branching.draws != before:
                raise Refusal(f"its episodes depend on earlier ones, since {function.__qualname__} caches a draw")
            return result

        return checked

    def stand_in_for(self, value: Any) -> Any:
        """The stand-in for a generator or for one of its methods; None for anything else."""
        for real, stand_in in self._stand_ins.items():
            if isinstance(value, real):
                return self._twins.get(id(value), stand_in)
        if callable(value) and isinstance(owner := getattr(value, "__self__", None), tuple(STAND_INS)):
            return getattr(self.stand_in_for(owner), value.__name__)
        return None

    def patches(self) -> Iterator[Patch]:
        """The functions through which code gets randomness that it does not hold."""
        if self._snapshot.has_numba_code:  # numba must find the real functions. Their use is then refused by `check`
            return
        for module in (random, np.random):
            for name, function in list(vars(module).items()):
                if not name.startswith("_") and callable(function) and (stand_in := self.stand_in_for(function)):
                    yield module, name, stand_in
        yield np.random, "seed", self._legacy.seed
        yield np.random, "sample", self._legacy.random_sample
        yield np.random, "ranf", self._legacy.random_sample
        default_rng, seed = np.random.default_rng, Random.seed
        yield np.random, "default_rng", lambda seed=None: self.generator if seed is None else default_rng(seed)
        yield gym.utils.seeding, "np_random", functools.partial(self._np_random, gym.utils.seeding.np_random)
        yield Random, "seed", lambda own, a=None, version=2: _entropy() if a is None else seed(own, a, version)
        for owner, kind in ((random, Random), (np.random, RandomState)):
            yield owner, kind.__name__, functools.partial(self._new_generator, kind)
        for name in [name for name, each in vars(random).items() if each is os.urandom]:  # `SystemRandom` calls it
            yield random, name, _entropy
        yield os, "urandom", _entropy
        yield gym.spaces.Box, "sample", functools.partial(_sample_box, gym.spaces.Box.sample)
        if stats := sys.modules.get("scipy.stats"):
            for family in (stats.rv_continuous, stats.rv_discrete):
                yield family, "rvs", functools.partial(self._rvs, family.rvs)

    def switched(self, replacement: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
        """A function that is `replacement` for the env alone: not for other threads, nor for a module's import."""
        self._originals.append(original)  # not in the closure, where a snapshot would find its generator
        number = len(self._originals) - 1

        def patch(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() != self._thread or (
                len(sys.modules) != self._module_count and self._is_importing()
            ):
                return self._unpatched(self._originals[number])(*args, **kwargs)
            return replacement(*args, **kwargs)

        return patch

    def _unpatched(self, original: Any) -> Callable[..., Any]:
        """Threads that ran before exploring began draw from spare generators, so that `check` does not blame the env.

        A thread that began later may be the env's own, so its draws have to be noticed.
        """
        if threading.current_thread() in self._other_threads:
            for name, spare in self._spares.items():
                if getattr(original, "__self__", None) is shared_generators()[name]:
                    return getattr(spare, original.__name__)
        return original

    def _is_importing(self) -> bool:
        """Whether an import has begun since the env, or the agent, was called."""
        for frame, _ in traceback.walk_stack(None):
            if frame.f_globals.get("__name__") == Branching.__module__:
                break
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                return True
        self._module_count = len(sys.modules)
        return False

    def _guarded_twins(self) -> dict[int, Any]:
        """Stand-ins for generators that were given in the same state. Only one of each group may be drawn from.

        One seed often goes to an env and to its spaces, which is harmless if the env draws from only one of them.
        """
        groups, twins = collections.defaultdict(list), {}
        for holder, kind, state, place in self._snapshot.saved:
            for real in STAND_INS if kind is GENERATOR else ():
                if isinstance(holder, real):
                    groups[real, state].append((holder, place.name))
        for (real, _), group in groups.items():
            used: dict[int, str] = {}
            for generator, name in group if len(group) > 1 else ():
                target = functools.partial(_if_alone, self._stand_ins[real], used, id(bits_of(generator)), name)
                twins[id(generator)] = guarded(real, target)
        return twins

    def _new_generator(self, real: type, *args: Any, **kwargs: Any) -> Any:
        if all(each is None for each in (*args, *kwargs.values())):
            return self._stand_ins[real]
        thread, self._thread = self._thread, None  # `RandomState` asks the operating system before it uses its seed
        try:
            return real(*args, **kwargs)
        finally:
            self._thread = thread

    def _np_random(self, original: Callable[..., Any], seed: Any = None) -> tuple[Any, int]:
        """What `reset(seed=...)` calls. A seed may fix what that call draws, such as a level, but nothing later."""
        if seed is None:
            return self.generator, 0
        real, seed = original(seed)
        call = self.branching.calls

        def target() -> Any:
            if self.branching.calls != call:
                refuse(
                    f"draws from a generator that was seeded with {seed} as the env ran, as by a wrapper that calls "
                    f"reset(seed={seed}). Every episode then gets the same numbers; leave the seed to reset's caller"
                )
            return real

        # Equal states must hold the very same stand-in, but two generators of one call must not share one.
        self._seeds = [*(each for each in self._seeds if each[0] == call), (call, seed)]
        generator = self._seeded.setdefault((seed, self._seeds.count((call, seed))), guarded(type(real), target))
        generator.target = target
        return generator, seed

    def _rvs(self, rvs: Callable[..., Any], family: Any, *args: Any, random_state: Any = None, **kwargs: Any) -> Any:
        """SciPy's distributions are followed by their CDFs. A user's subclass may draw otherwise, so its code runs."""
        source = family.random_state if random_state is None else random_state
        if source is np.random or source is shared_generators()["np.random"]:
            source = self._legacy
        source = source.target() if isinstance(source, Guarded) else source
        if not (isinstance(source, StandIn) and type(family).__module__.startswith("scipy.")):
            return rvs(family, *args, random_state=source, **kwargs)
        # Freezing a distribution makes a new family, which the cache would not know.
        if type(shared := getattr(sys.modules["scipy.stats"], family.name, None)) is type(family):
            family = shared
        options = {name: hashable(each) for name, each in kwargs.items()}
        return scipy_rvs(rvs, family, *map(hashable, args), **options)(self.branching)


@contextlib.contextmanager
def following(snapshot: Snapshot) -> Iterator[Following]:
    """The snapshot's holders refer to the stand-ins until the caller restores it, or withdraws them."""
    with PATCHING, contextlib.ExitStack() as stack:
        follower = Following(snapshot)
        stack.callback(follower.close)
        stand_ins = {key: new for key, (old, _) in snapshot.objects.items() if (new := follower.stand_in_for(old))}
        for owner, name, replacement in list(follower.patches()):
            original = getattr(owner, name)
            stack.callback(*((setattr, owner, name, original) if name in vars(owner) else (delattr, owner, name)))
            patch = follower.switched(replacement, original)
            if isinstance(original, type):
                patch = _as_class(patch, original)
            else:  # it may also be held under another name, as after `from random import choice`
                stand_ins[id(original)] = patch
            setattr(owner, name, patch)
        follower.install(stand_ins)
        follower.watch()
        yield follower
        follower.check()


def _finish_draws_of_other_threads() -> None:
    """One may have been interrupted inside a function of `random`, which it entered before that was replaced."""
    for _ in range(100):
        frames = [each for each in sys._current_frames().values() if each.f_globals is vars(random)]  # noqa: SLF001
        if not any(each.f_locals.get("self") is shared_generators()["random"] for each in frames):
            return
        time.sleep(0.001)


def _if_alone(stand_in: Any, used: dict[int, str], stream: int, name: str) -> Any:
    used.setdefault(stream, name)
    if len(used) > 1:
        refuse(f"draws from {' and from '.join(used.values())}, which were seeded alike, {REPEATS}; use two seeds")
    return stand_in


def _sample_box(sample: Callable[..., Any], box: Any, mask: Any = None, probability: Any = None) -> Any:
    """Gymnasium floors a uniform draw for a box of integers, but only after storing it in an array of floats."""
    is_finite = box.dtype.kind != "f" and box.is_bounded()
    source = box.np_random.target() if isinstance(box.np_random, Guarded) else box.np_random
    if not (is_finite and isinstance(source, StandIn) and mask is None and probability is None):
        return sample(box, mask, probability)
    return box.np_random.integers(box.low, box.high, box.shape, box.dtype, endpoint=True)[()]


def _as_class(make: Callable[..., Any], kind: type) -> type:
    """A class whose call is `make`, and which `isinstance` and subclasses take for `kind`."""

    class Passing(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return make(*args, **kwargs) if cls is passing else super().__call__(*args, **kwargs)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, kind) if cls is passing else super().__instancecheck__(value)

    passing = Passing(kind.__name__, (kind,), {"__module__": kind.__module__})
    return passing


def _entropy(*_: Any) -> Any:
    refuse("takes randomness from the operating system, as an unseeded new generator does; draw from self.np_random")
