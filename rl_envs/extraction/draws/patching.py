"""Put branching stand-ins in the place of every source of randomness, or refuse those that have none."""

import contextlib
import functools
import os
import random
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from rl_envs.extraction.draws.branching import Branching
from rl_envs.extraction.draws.stand_ins import BranchingGenerator, BranchingRandom, BranchingRandomState
from rl_envs.internals.gymnasium import generator_attribute
from rl_envs.internals.numba import why_generators_are_hidden
from rl_envs.state.errors import Refusal, refuse
from rl_envs.state.generators import makes_own_generator, shared_generators
from rl_envs.state.holders import GENERATOR
from rl_envs.state.snapshot import Snapshot
from rl_envs.state.variables import Variable

_one_at_a_time = threading.RLock()  # the functions of `random` and `np.random` belong to the whole process


class Following:
    """`branching` sees the draws of all generators that a snapshot holds, and of the global ones."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.branching, self._snapshot = Branching(), snapshot
        self.generator = BranchingGenerator(self.branching)
        self._stand_ins: dict[type, Any] = {
            np.random.Generator: self.generator,
            np.random.RandomState: BranchingRandomState(self.branching),
            random.Random: BranchingRandom(self.branching),
        }
        watched = {f"the global generator of {name}": each for name, each in shared_generators().items()}
        watched["the bits of a generator"] = self.generator.bit_generator
        places = (each for each in snapshot.saved if each.kind is GENERATOR)
        watched |= {f"the generator in {each.place.name}": each.holder for each in places}
        self._watched = [(name, each, GENERATOR.read(each)) for name, each in watched.items()]

    def install(self, stand_ins: dict[int, Any]) -> None:
        self._replaced = self._snapshot.replace(stand_ins)
        for value, _ in self._snapshot.objects.values():
            if not makes_own_generator(value):
                continue
            if name := generator_attribute(value):
                variable = Variable(vars(value), name, "")
                self._replaced.append((variable.set, variable.get()))
                variable.set(self.generator)
            else:  # have it made, and search for where it is kept
                stand_in = {id(value.np_random): self.generator}
                self._replaced += Snapshot([value]).replace(stand_in)

    def withdraw(self) -> None:
        """Put the real generators back, and leave all else as it is."""
        for put, original in reversed(self._replaced):
            put(original)

    def check(self) -> None:
        """Refuse if a real generator has been drawn from, by some way around its stand-in."""
        if self._snapshot.has_numba_code and (reason := why_generators_are_hidden()):
            raise Refusal(f"it holds compiled code, whose draws cannot be ruled out: {reason}")
        for name, generator, state in self._watched:
            if GENERATOR.read(generator) != state:
                raise Refusal(f"it draws from {name} in a way that cannot be followed; draw from self.np_random")

    def without_draws(self, function: Any) -> Callable[..., Any]:
        """For a function whose results are kept: a draw in it would hold for every later episode."""
        generator = self.generator

        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            before, result = generator.branching.draws, function(*args, **kwargs)
            if generator.branching.draws != before:
                raise Refusal(f"its episodes depend on earlier ones, since {function.__qualname__} caches a draw")
            return result

        return checked

    def stand_in_for(self, value: Any) -> Any:
        """The stand-in for a generator or for one of its methods; None for anything else."""
        owner = getattr(value, "__self__", None) if callable(value) else None
        for kind, stand_in in self._stand_ins.items():
            if isinstance(value, kind):
                return stand_in
            if isinstance(owner, kind):
                return getattr(stand_in, value.__name__)
        return None

    def patches(self) -> Iterator[tuple[Any, str, Callable[..., Any]]]:
        """(owner, name, replacement) for the functions through which code gets randomness that it does not hold."""
        if self._snapshot.has_numba_code:  # numba must find the real functions. Their use is then refused by `check`
            return
        for module in (random, np.random):
            for name, function in list(vars(module).items()):
                if not name.startswith("_") and callable(function) and (stand_in := self.stand_in_for(function)):
                    yield module, name, stand_in
        default_rng, np_random, seed = np.random.default_rng, gym.utils.seeding.np_random, random.Random.seed
        yield np.random, "seed", self._stand_ins[np.random.RandomState].seed
        yield np.random, "default_rng", lambda seed=None: self.generator if seed is None else default_rng(seed)
        yield gym.utils.seeding, "np_random", lambda seed=None: (self.generator, 0) if seed is None else np_random(seed)
        yield random.Random, "seed", lambda own, a=None, version=2: _entropy() if a is None else seed(own, a, version)
        for owner, kind in ((random, random.Random), (np.random, np.random.RandomState)):
            yield owner, kind.__name__, _maker(kind, self._stand_ins[kind])
        for name in [name for name, each in vars(random).items() if each is os.urandom]:  # `SystemRandom` calls it
            yield random, name, _entropy
        yield os, "urandom", _entropy


@contextlib.contextmanager
def following(snapshot: Snapshot) -> Iterator[Following]:
    """The snapshot's holders refer to the stand-ins until the caller restores it, or withdraws them."""
    with _one_at_a_time, contextlib.ExitStack() as stack:
        follower, threads = Following(snapshot), {threading.get_ident()}
        stack.callback(threads.clear)
        stand_ins = {key: new for key, (old, _) in snapshot.objects.items() if (new := follower.stand_in_for(old))}
        for owner, name, replacement in list(follower.patches()):
            original = getattr(owner, name)
            if not isinstance(original, type):  # as after `from random import choice`
                stand_ins[id(original)] = replacement
            stack.callback(setattr, owner, name, original)
            patch = _switched(replacement, original, threads)
            setattr(owner, name, _as_class(patch, original) if isinstance(original, type) else patch)
        follower.install(stand_ins)
        yield follower
        follower.check()


def _maker(kind: type, stand_in: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: (
        stand_in if all(each is None for each in (*args, *kwargs.values())) else kind(*args, **kwargs)
    )


def _as_class(make: Callable[..., Any], kind: type) -> type:
    """A class whose call is `make`, and which `isinstance` and subclasses take for `kind`."""

    class Passing(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return make(*args, **kwargs) if cls is passing else super().__call__(*args, **kwargs)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, kind) if cls is passing else super().__instancecheck__(value)

    passing = Passing(kind.__name__, (kind,), {"__module__": kind.__module__})
    return passing


def _switched(replacement: Callable[..., Any], original: Callable[..., Any], threads: set[int]) -> Callable[..., Any]:
    """Other threads get the original. So does a module while it is being imported, and afterwards if it kept this."""
    modules = len(sys.modules)

    def patch(*args: Any, **kwargs: Any) -> Any:
        nonlocal modules
        if threading.get_ident() not in threads or (len(sys.modules) != modules and _is_importing()):
            return original(*args, **kwargs)
        modules = len(sys.modules)
        return replacement(*args, **kwargs)

    return patch


def _is_importing() -> bool:
    """Whether an import has begun since the env, or the agent, was called."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") == Branching.__module__:
            break
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
    return False


def _entropy(*_: Any) -> Any:
    refuse("takes randomness from the operating system, as an unseeded new generator does; draw from self.np_random")
