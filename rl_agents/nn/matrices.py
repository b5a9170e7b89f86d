"""Products of small float32 matrices, for compiled code.

BLAS spends most of such a product on copying, and its sums depend on the number of rows and of threads. Compiled, each
sum here runs in one fixed order, with fused multiply-adds. `jit.tiles` does that in vector registers; if numba lacks
what it needs, plain loops give the same bits. Called from Python, the functions use NumPy.
"""

from typing import Any

import numpy as np
from numba.extending import overload

from rl_agents.jit.internals import TILES

if not TILES.obstacle:
    from rl_agents.jit import tiles


def aligned_zeros(size: int) -> np.ndarray:
    """Zeros that start at a 64-byte cache line, so that no vector load straddles two lines."""
    padded = np.zeros(size + 16, np.float32)
    return padded[-padded.ctypes.data % 64 // 4 :][:size]


def matrix(flat: Any, start: Any, rows: Any, columns: Any) -> Any:
    """A view of part of a flat array. Compiled, `reshape` would cost as much as a small product."""
    return flat[start : start + rows * columns].reshape(rows, columns)


def product(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out = a b. The rows of `b` and `out` are contiguous."""
    np.matmul(a, b, out)


def transposed(a: Any, buffer: Any) -> Any:
    """A contiguous copy of a^T. It may be written into the flat array `buffer`."""
    return np.ascontiguousarray(a.T)


def _product_by_loops(a: Any, b: Any, out: Any) -> None:
    for row in range(out.shape[0]):
        out[row] = 0
        for inner in range(a.shape[1]):
            for column in range(out.shape[1]):
                out[row, column] += a[row, inner] * b[inner, column]


@overload(matrix, inline="always")
def _matrix(flat: Any, start: Any, rows: Any, columns: Any) -> Any:
    return tiles.matrix if TILES.is_available() else matrix


@overload(product, jit_options={"fastmath": {"contract"}})  # a caller's `fastmath` would let sums be reordered
def _product(a: Any, b: Any, out: Any) -> Any:
    return tiles.product if TILES.is_available() else _product_by_loops


@overload(transposed)
def _transposed(a: Any, buffer: Any) -> Any:
    return tiles.transposed if TILES.is_available() else transposed
