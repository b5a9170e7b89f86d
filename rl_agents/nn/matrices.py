"""Products of small float32 matrices, for compiled code.

BLAS spends most of such a product on copying, and its sums depend on the number of rows and of threads. Here a tile of
the result stays in the processor's vector registers, and each sum runs in one fixed order.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, imputils
from numba.extending import intrinsic, overload

_has_wide_registers = "+avx512f" in (numba.config.CPU_FEATURES or codegen.get_host_cpu_features())
LANES = 16 if _has_wide_registers else 8  # numbers in a register
WIDE = 64 if _has_wide_registers else 16  # columns of a tile whose four rows take half of the registers
FLOAT, INDEX = ir.FloatType(), ir.IntType(32)


def aligned_zeros(size: int) -> np.ndarray:
    """It starts at a cache line, so that no vector of it straddles two."""
    room = np.zeros(size + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][:size]


def matrix(flat: np.ndarray, start: int, rows: int, columns: int) -> np.ndarray:
    """A view of part of a flat array. Compiled, `reshape` would cost as much as a small product."""
    return flat[start : start + rows * columns].reshape(rows, columns)


def product(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out = a b. The rows of `b` and `out` are contiguous."""
    np.matmul(a, b, out)


def transposed(a: np.ndarray, room: np.ndarray) -> np.ndarray:
    """A contiguous copy of a^T, in the flat array `room`."""
    return np.ascontiguousarray(a.T)


@overload(matrix, inline="always")
def _matrix(flat: np.ndarray, start: int, rows: int, columns: int) -> Any:
    def view(flat: np.ndarray, start: int, rows: int, columns: int) -> Any:
        return _view(flat, start, rows, columns)

    return view


@overload(product)
def _product(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Any:
    def by_tiles(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        rows, columns = out.shape
        for column in range(0, columns - WIDE + 1, WIDE):
            for row in range(0, rows, 4):
                _wide_tile(a, b, out, row, column)
        for column in range(columns - columns % WIDE, columns, LANES):
            for row in range(0, rows, 8):
                _narrow_tile(a, b, out, row, column)

    return by_tiles


@overload(transposed)
def _transposed(a: np.ndarray, room: np.ndarray) -> Any:
    def by_squares(a: np.ndarray, room: np.ndarray) -> np.ndarray:
        rows, columns = a.shape
        out = matrix(room, 0, columns, rows)
        if rows % LANES or columns % LANES:
            for column in range(columns):
                for row in range(rows):
                    out[column, row] = a[row, column]
        else:
            for row in range(0, rows, LANES):
                for column in range(0, columns, LANES):
                    _transpose_square(a, out, row, column)
        return out

    return by_squares


class _Matrix:
    """Writes the instructions that read and write an array."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._context, self._builder, self._kind = context, builder, kind
        self._array = context.make_array(kind)(context, builder, value)
        self.rows, self.columns = cgutils.unpack_tuple(builder, self._array.shape)

    def at(self, row: Any, column: Any, kind: Any = FLOAT) -> Any:
        place = cgutils.get_item_pointer(self._context, self._builder, self._kind, self._array, [row, column])
        return self._builder.bitcast(place, kind.as_pointer())


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _repeated(builder: Any, value: Any, count: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, count)(None), value, INDEX(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(INDEX, count)(None))


def _tile(height: int, width: int) -> Any:
    """Fills that part of the product. Past the last row it repeats that one, and past the last column it is masked."""
    vector, name = ir.VectorType(FLOAT, width), f"v{width}f32"

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, b, out = (_Matrix(context, builder, *each) for each in zip(signature.args[:3], args[:3], strict=True))
        row, column = args[3:]
        last = builder.sub(out.rows, row.type(1))
        rows = [_call(builder, "llvm.smin.i64", row.type, builder.add(row, row.type(at)), last) for at in range(height)]
        left = _repeated(builder, builder.trunc(builder.sub(out.columns, column), INDEX), width)
        mask = builder.icmp_signed("<", left.type(list(range(width))), left) if width == LANES else None
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, a.columns) as loop:
            place = b.at(loop.index, column, vector)
            if mask is None:
                of_b = builder.load(place, align=4)
            else:
                of_b = _call(builder, f"llvm.masked.load.{name}.p0{name}", vector, place, INDEX(4), mask, vector(None))
            for each, total in zip(rows, sums, strict=True):
                of_a = _repeated(builder, builder.load(a.at(each, loop.index)), width)
                builder.store(_call(builder, f"llvm.fmuladd.{name}", vector, of_a, of_b, builder.load(total)), total)
        for each, total in zip(rows, sums, strict=True):
            value, place = builder.load(total), out.at(each, column, vector)
            if mask is None:
                builder.store(value, place, align=4)
            else:
                _call(builder, f"llvm.masked.store.{name}.p0{name}", ir.VoidType(), value, place, INDEX(4), mask)

    return intrinsic(lambda _, a, b, out, row, column: (types.void(a, b, out, types.intp, types.intp), generate))


_wide_tile, _narrow_tile = _tile(4, WIDE), _tile(8, LANES)


@intrinsic
def _transpose_square(_: Any, a: Any, out: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, out = (_Matrix(context, builder, *each) for each in zip(signature.args[:2], args[:2], strict=True))
        (row, column), vector, half = args[2:], ir.VectorType(FLOAT, LANES), LANES // 2
        lines = [builder.load(a.at(builder.add(row, row.type(at)), column, vector), align=4) for at in range(LANES)]
        # Interleaving the first half of the lines with the second, log2(LANES) times, transposes them.
        orders = [
            ir.VectorType(INDEX, LANES)([start + at // 2 + at % 2 * LANES for at in range(LANES)])
            for start in (0, half)
        ]
        for _ in range(half.bit_length()):
            lines = [
                builder.shuffle_vector(lines[at], lines[at + half], order) for at in range(half) for order in orders
            ]
        for at, line in enumerate(lines):
            builder.store(line, out.at(builder.add(column, row.type(at)), row, vector), align=4)

    return types.void(a, out, types.intp, types.intp), generate


@intrinsic
def _view(_: Any, flat: Any, start: Any, rows: Any, columns: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        old, new = context.make_array(flat)(context, builder, args[0]), context.make_array(result)(context, builder)
        strides = [builder.mul(args[3], old.itemsize), old.itemsize]
        data, shape = builder.gep(old.data, [args[1]]), list(args[2:])
        context.populate_array(new, data=data, shape=shape, strides=strides, itemsize=old.itemsize, meminfo=old.meminfo)
        return imputils.impl_ret_borrowed(context, builder, result, new._getvalue())

    result = flat.copy(ndim=2)
    return result(flat, types.intp, types.intp, types.intp), generate
