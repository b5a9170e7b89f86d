"""Random generators: the global ones, on which SB3 draws, and those that an env or an agent holds."""

import contextlib
import random
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

# The modules' functions are methods of one generator each. Exploring replaces the functions, so look before that.
_RANDOM: Any = random.getstate.__self__  # type: ignore[attr-defined]
_NP_RANDOM: Any = np.random.get_state.__self__  # type: ignore[attr-defined]


def shared_generators() -> dict[str, Any]:
    """The generators behind the functions of `random`, `np.random` and, if it is loaded, `torch`."""
    found = {"random": _RANDOM, "np.random": _NP_RANDOM}
    return found | ({"torch": sys.modules["torch"].default_generator} if "torch" in sys.modules else {})


@contextlib.contextmanager
def global_generators(seed: int | None = None) -> Iterator[None]:
    """Lend out the global generators, and put them back as they were."""
    torch = sys.modules.get("torch")
    saved = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng() if torch else contextlib.nullcontext():
        try:
            if seed is not None:
                random.seed(seed)
                np.random.seed(seed % 2**32)  # noqa: NPY002
                if torch:
                    torch.manual_seed(seed)
            yield
        finally:
            random.setstate(saved[0])
            np.random.set_state(saved[1])  # noqa: NPY002


def reseed(generators: Iterable[Any], states: Iterable[bytes], rng: np.random.Generator) -> None:
    """Give each generator, in place, a stream that `rng` fixes. Those whose `states` were equal stay equal."""
    seeds: dict[bytes, int] = {}
    for generator, state in zip(generators, states, strict=True):
        seed = seeds.setdefault(state, int(rng.integers(2**32)))
        if isinstance(generator, np.random.Generator | np.random.BitGenerator):
            bits = bits_of(generator)
            bits.state = type(bits)(seed).state
        elif isinstance(generator, np.random.RandomState | random.Random):
            generator.seed(seed)
        else:
            generator.manual_seed(seed)


def makes_own_generator(value: Any) -> bool:
    """Spaces and envs make their `np_random` when it is first asked for. A wrapper uses that of its env."""
    return isinstance(value, gym.Space | gym.Env) and not isinstance(value, gym.Wrapper)


def bits_of(generator: Any) -> Any:
    return getattr(generator, "bit_generator", generator)
