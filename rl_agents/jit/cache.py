"""numba's disk cache, made safe against edits and damage.

numba throws away a cached function only when the function's own file changes. But the machine code also holds every
helper and constant that it uses, from any file. So each entry's key includes `SOURCE_STAMP`, which changes with an edit
to any file of ours. Users' code is never cached; see `kernels`.
"""

import contextlib
import pickle
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from rl_agents.jit.sources import SOURCE_STAMP


def attach(kernel: Any, needs_compiler: bool) -> None:
    """What `cache=True` does, but with our cache. `needs_compiler` unless its code only allocates and computes."""
    with contextlib.suppress(RuntimeError):  # neither the install nor the home directory can be written to
        kernel._cache = _Cache(kernel.py_func, needs_compiler)


class _Cache(FunctionCache):
    """A damaged file, or a full disk, costs a compilation and nothing more."""

    def __init__(self, function: Any, needs_compiler: bool) -> None:
        super().__init__(function)
        self._needs_compiler = needs_compiler

    def has(self, signature: Any, context: Any) -> bool:
        try:
            return self._index_key(signature, context.codegen()) in self._cache_file._load_index()
        except Exception:  # unpickling a damaged file can raise anything
            return False

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            if self._needs_compiler:
                return super().load_overload(signature, context)
            # numba would first import its whole compiler, for 0.2 s. These kernels need only its memory manager.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # as above
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *args: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(*args)

    def _index_key(self, *args: Any) -> Any:
        return super()._index_key(*args), SOURCE_STAMP


def holds(kernel: Any, signature: Any) -> bool:
    """Whether the kernel's code for these types can be loaded from disk."""
    return isinstance(kernel._cache, _Cache) and kernel._cache.has(signature, kernel.targetctx)
