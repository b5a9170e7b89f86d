"""Generators that branch over their values instead of drawing one. They have the signatures of those they stand for."""

import copy
import functools
import random
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from rl_envs.extraction.draws import samplers
from rl_envs.extraction.draws.branching import Branching
from rl_envs.extraction.draws.samplers import REAL, below, cached, elementwise, hashable, order
from rl_envs.state.errors import refuse

# Captured here, since their modules hold replacements while an env is explored.
Generator, RandomState, Random = np.random.Generator, np.random.RandomState, random.Random
REPEATS = "so its draws repeat others and are not independent"


class StandIn:
    """A stand-in has no state of its own. So it cannot be seeded, set back or copied, which would repeat its draws."""

    branching: Branching
    library: str  # the name of the real class

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _copy_of, (self.library,)


class _OpaqueState:
    """What a stand-in gives as its state. It can be logged, but not used."""

    def __getitem__(self, key: Any) -> NoReturn:
        refuse("reads the state of a generator")

    def __reduce__(self) -> str:
        return "OPAQUE_STATE"


OPAQUE_STATE = _OpaqueState()


def _get_state(*_: Any, **__: Any) -> Any:
    return OPAQUE_STATE


def _set_state(*_: Any, **__: Any) -> NoReturn:
    refuse(f"sets the state of a generator, {REPEATS}")


def _seed(self: Any, seed: Any = None, *_: Any, **__: Any) -> None:
    if seed is not None:
        refuse(f"seeds a generator with {seed!r} as it runs, so its draws are not random")


class _BitGenerator:
    state = property(_get_state, _set_state)

    def __getattr__(self, name: str) -> Any:
        if not hasattr(np.random.PCG64, name) or name.startswith("__"):
            raise AttributeError(name)
        refuse(f"uses bit_generator.{name}, which cannot be followed; draw from the generator itself")


def _methods(real: type) -> list[str]:
    return [name for name in dir(real) if not name.startswith("_") and callable(getattr(real, name))]


def _elementwise_method(library: str, name: str) -> Callable[..., Any]:
    sampler_for = cached(functools.partial(elementwise, library, name))

    def method(self: StandIn, *args: Any, **kwargs: Any) -> Any:
        try:
            sampler = sampler_for(*args, **kwargs)
        except TypeError:  # an array cannot be hashed. Any other such error comes again
            sampler = sampler_for(*map(hashable, args), **{key: hashable(each) for key, each in kwargs.items()})
        return sampler(self.branching)

    return method


def _refusing_method(name: str) -> Callable[..., Any]:
    return lambda *_, **__: refuse(f"draws from {name}, which cannot be followed")


def _completed(real: type, followed: Iterable[str], inherited: Iterable[str] = ()) -> Callable[[Any], Any]:
    """Give a stand-in each method of `real` that it does not define: a followed draw, or a refusal by its name."""

    def complete(own: Any) -> Any:
        own.library = real.__name__
        defined = {name for base in own.__mro__ if base not in real.__mro__ for name in vars(base)}
        for name in set(_methods(real)) - defined - set(inherited):
            setattr(own, name, _elementwise_method(own.library, name) if name in followed else _refusing_method(name))
        return own

    return complete


class NumpyStandIn(StandIn):
    """What NumPy's two kinds of generator have in common."""

    def choice(
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0, shuffle: bool = True
    ) -> Any:
        if not shuffle and not replace:
            refuse("calls choice with shuffle=False, whose order is not specified")
        items = None if type(a) is int else np.asarray(a)
        population = a if items is None else items.shape or items.item()
        p = tuple(p) if type(p) is list and p and isinstance(p[0], float) else hashable(p)  # a tuple is the quicker key
        taken = samplers.choice(self.library, population, hashable(size), replace, p, axis)(self.branching)
        if items is None or not items.ndim:
            return taken
        if items.ndim > 1:
            return items.take(taken, axis)
        return items[taken] if size is None else items[taken.ravel()].reshape(taken.shape)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> np.ndarray:
        return samplers.multinomial(self.library, hashable(n), hashable(pvals), hashable(size))(self.branching)

    def permutation(self, x: Any, axis: int = 0) -> np.ndarray:
        REAL[self.library].permutation(x, *([axis] if axis else []))  # for its errors
        items = np.arange(x) if isinstance(x, int | np.integer) else np.asarray(x)
        return items.take(order(self.branching, items.shape[axis], "permutation"), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        REAL[self.library].shuffle(copy.copy(x), *([axis] if axis else []))  # for its errors
        if isinstance(x, np.ndarray):
            x[...] = x.take(order(self.branching, x.shape[axis], "shuffle"), axis)
        else:
            for at, item in enumerate([x[each] for each in order(self.branching, len(x), "shuffle")]):
                x[at] = item


@_completed(Generator, samplers.NUMPY)
class BranchingGenerator(NumpyStandIn, np.random.Generator):
    bit_generator: Any = _BitGenerator()

    def __init__(self, branching: Branching) -> None:
        self.bits = np.random.PCG64(0)  # code that goes around the stand-in draws from these
        Generator.__init__(self, self.bits)
        self.branching = branching

    def multivariate_hypergeometric(
        self, colors: Any, nsample: Any, size: Any = None, method: Any = "marginals"
    ) -> Any:
        return samplers.multivariate_hypergeometric(hashable(colors), nsample, hashable(size), method)(self.branching)

    def permuted(self, x: Any, *, axis: Any = None, out: Any = None) -> Any:
        REAL[self.library].permuted(x, axis=axis, out=copy.copy(out))  # for its errors
        result = np.array(x, order="C")
        lanes = result.reshape(-1) if axis is None else np.moveaxis(result, axis, -1)
        for at in np.ndindex(lanes.shape[:-1]):
            lanes[at] = lanes[at][order(self.branching, lanes.shape[-1], "permuted")]
        if out is not None:
            out[...] = result
        return result if out is None else out

    def spawn(self, n_children: int) -> Any:
        return [self] * n_children

    def __copy__(self) -> Any:  # a shallow copy of a real one shares its bits
        return self


@_completed(RandomState, samplers.NUMPY)
class BranchingRandomState(NumpyStandIn, np.random.RandomState):
    def __init__(self, branching: Branching) -> None:
        self.bits = np.random.PCG64(0)
        RandomState.__init__(self, self.bits)
        self.branching = branching

    seed: Any = _seed
    get_state: Any = _get_state
    set_state: Any = _set_state


@_completed(Random, samplers.PYTHON, inherited=("choice", "choices", "randint", "randrange", "sample", "shuffle"))
class BranchingRandom(StandIn, random.Random):
    """The methods that it inherits come down to `random` and `_randbelow`."""

    def __init__(self, branching: Branching) -> None:
        self.branching = branching

    def getrandbits(self, k: int) -> int:
        REAL[self.library].getrandbits(k)  # for its errors
        return below(self.branching, 2**k, "getrandbits")

    def _randbelow(self, n: int) -> int:
        return below(self.branching, n, "random")

    seed: Any = _seed
    getstate: Any = _get_state
    setstate: Any = _set_state


STAND_INS: dict[type, Any] = {
    Generator: BranchingGenerator,
    RandomState: BranchingRandomState,
    Random: BranchingRandom,
}


class Guarded:
    """A generator whose every method is that of `target()`, which may refuse."""

    target: Callable[[], Any]


@functools.cache
def _guarded_class(real: type) -> Any:
    def method(name: str) -> Callable[..., Any]:
        return lambda self, *args, **kwargs: getattr(self.target(), name)(*args, **kwargs)

    return type(real.__name__, (Guarded, STAND_INS[real]), {name: method(name) for name in _methods(real)})


def guarded(real: type, target: Callable[[], Any]) -> Any:
    """A `Guarded` generator that passes for an instance of `real`."""
    generator = _guarded_class(real)(None)
    generator.target = target
    return generator


@functools.cache
def _copy_of(library: str) -> Any:
    """Copying what holds a generator is harmless, as long as nothing is drawn from the copy."""
    real = next(each for each in STAND_INS if each.__name__ == library)
    return guarded(real, lambda: refuse(f"draws from a copy of a generator, {REPEATS}"))
