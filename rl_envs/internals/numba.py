"""The state of numba's own random generators, which only its private `_helperlib` can read and write.

numba is not imported here. This is used only for an env or an agent that holds compiled code, which has loaded it.
"""

import functools
import random
import sys
import warnings
from typing import Any

import numpy as np

FUNCTIONS = ("rnd_get_py_state_ptr", "rnd_get_np_state_ptr", "rnd_get_state", "rnd_set_state", "rnd_seed")


def why_generators_are_hidden() -> str:
    """A sentence, or "" if their state can be read and written."""
    numba = sys.modules["numba"]
    missing = [name for name in FUNCTIONS if not hasattr(getattr(numba, "_helperlib", None), name)]
    return f"numba {numba.__version__} lacks _helperlib.{missing[0]}" if missing else ""


def numba_generators() -> list[random.Random]:
    """What `random` and `np.random` draw from inside a function that numba has compiled."""
    if reason := why_generators_are_hidden():
        warnings.warn(f"{reason}, so its generators are seeded for our episodes and not put back", stacklevel=2)
    return [_SeedOnlyGenerator(kind) if reason else _Generator(kind) for kind in ("py", "np")]


class _Generator(random.Random):
    def __init__(self, kind: str) -> None:
        self._library = sys.modules["numba"]._helperlib
        self._address = getattr(self._library, f"rnd_get_{kind}_state_ptr")()

    def getstate(self) -> Any:
        return self._library.rnd_get_state(self._address)

    def setstate(self, state: Any) -> None:
        self._library.rnd_set_state(self._address, state)

    def seed(self, a: Any = None, version: int = 2) -> None:
        self._library.rnd_seed(self._address, a)


class _SeedOnlyGenerator(random.Random):
    """The public way to seed it is from compiled code. There is none to read it, so it seems never to change."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def getstate(self) -> Any:
        return self._kind

    def seed(self, a: Any = None, version: int = 2) -> None:
        _compiled_seed()(self._kind == "py", a)


@functools.cache
def _compiled_seed() -> Any:
    def seed(is_python: bool, value: int) -> None:
        if is_python:
            random.seed(value)
        else:
            np.random.seed(value)  # noqa: NPY002

    return sys.modules["numba"].njit(seed)
