"""The global random generators, on which SB3 draws."""

import contextlib
import random
import sys
from collections.abc import Iterator

import numpy as np


@contextlib.contextmanager
def global_generators(seed: int | None = None) -> Iterator[None]:
    """Lend out the generators, and put them back as they were."""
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
