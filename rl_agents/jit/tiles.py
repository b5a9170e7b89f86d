"""The vector instructions behind `nn.matrices`, written directly in LLVM's language.

A tile is a few rows of a product, one or more vector registers wide. Its sums stay in registers while a loop runs over
the inner dimension: each turn loads one row of b, and adds it, times one number of a, to each row of the tile. numba's
own loops would store and load the sums at each turn.
"""

from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _has_avx512() -> bool:
    try:
        return "+avx512f" in (numba.config.CPU_FEATURES or llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot tell on this platform
        return False


# The numbers in a register, and the columns of a wide tile, whose four rows then take half of the registers.
LANES, WIDE = (16, 64) if numba.config.ENABLE_AVX and _has_avx512() else (8, 16)
FLOAT, INDEX = ir.FloatType(), ir.IntType(32)


def product(a: Any, b: Any, out: Any) -> None:
    rows, columns = out.shape
    for column in range(0, columns - WIDE + 1, WIDE):
        for row in range(0, rows, 4):
            _wide_tile(a, b, out, row, column)
    for column in range(columns - columns % WIDE, columns, LANES):
        for row in range(0, rows, 8):
            _narrow_tile(a, b, out, row, column)


def transposed(a: Any, buffer: Any) -> Any:
    rows, columns = a.shape
    out = _view(buffer, 0, columns, rows)
    if rows % LANES or columns % LANES:
        for column in range(columns):
            for row in range(rows):
                out[column, row] = a[row, column]
    else:
        for row in range(0, rows, LANES):
            for column in range(0, columns, LANES):
                _transpose_square(a, out, row, column)
    return out


def matrix(flat: Any, start: Any, rows: Any, columns: Any) -> Any:
    return _view(flat, start, rows, columns)


class _Matrix:
    """A 2-d array, while code is being generated."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._context, self._builder, self._kind = context, builder, kind
        self._array = context.make_array(kind)(context, builder, value)
        self.rows, self.columns = cgutils.unpack_tuple(builder, self._array.shape)

    def pointer(self, row: Any, column: Any, kind: Any = FLOAT) -> Any:
        address = cgutils.get_item_pointer(self._context, self._builder, self._kind, self._array, [row, column])
        return self._builder.bitcast(address, kind.as_pointer())


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call one of LLVM's built-in functions. `result` is its return type."""
    kind = ir.FunctionType(result, [each.type for each in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _broadcast(builder: Any, value: Any, count: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, count)(None), value, INDEX(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(INDEX, count)(None))


def _tile(height: int, width: int) -> Any:
    """An intrinsic that fills a tile of this size, from `out[row, column]` on.

    A tile may overhang the matrix. Rows past the end compute the last row again, and columns past it are masked.
    """
    vector, name = ir.VectorType(FLOAT, width), f"v{width}f32"

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, b, out = (_Matrix(context, builder, *each) for each in zip(signature.args[:3], args[:3], strict=True))
        row, column = args[3:]
        last = builder.sub(out.rows, row.type(1))
        rows = [_call(builder, "llvm.smin.i64", row.type, builder.add(row, row.type(at)), last) for at in range(height)]
        columns_left = _broadcast(builder, builder.trunc(builder.sub(out.columns, column), INDEX), width)
        mask = builder.icmp_signed("<", columns_left.type(list(range(width))), columns_left) if width == LANES else None
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, a.columns) as loop:
            address = b.pointer(loop.index, column, vector)
            if mask is None:
                b_row = builder.load(address, align=4)
            else:
                b_row = _call(
                    builder, f"llvm.masked.load.{name}.p0{name}", vector, address, INDEX(4), mask, vector(None)
                )
            for each, total in zip(rows, sums, strict=True):
                a_entry = _broadcast(builder, builder.load(a.pointer(each, loop.index)), width)
                builder.store(
                    _call(builder, f"llvm.fmuladd.{name}", vector, a_entry, b_row, builder.load(total)), total
                )
        for each, total in zip(rows, sums, strict=True):
            value, address = builder.load(total), out.pointer(each, column, vector)
            if mask is None:
                builder.store(value, address, align=4)
            else:
                _call(builder, f"llvm.masked.store.{name}.p0{name}", ir.VoidType(), value, address, INDEX(4), mask)

    return intrinsic(lambda _, a, b, out, row, column: (types.void(a, b, out, types.intp, types.intp), generate))


_wide_tile, _narrow_tile = _tile(4, WIDE), _tile(8, LANES)


@intrinsic
def _transpose_square(_: Any, a: Any, out: Any, row: Any, column: Any) -> Any:
    """Transpose the LANES x LANES block that starts at `a[row, column]`, in registers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, out = (_Matrix(context, builder, *each) for each in zip(signature.args[:2], args[:2], strict=True))
        (row, column), vector, half = args[2:], ir.VectorType(FLOAT, LANES), LANES // 2
        lines = [
            builder.load(a.pointer(builder.add(row, row.type(at)), column, vector), align=4) for at in range(LANES)
        ]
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
            builder.store(line, out.pointer(builder.add(column, row.type(at)), row, vector), align=4)

    return types.void(a, out, types.intp, types.intp), generate


@intrinsic
def _view(_: Any, flat: Any, start: Any, rows: Any, columns: Any) -> Any:
    """`flat[start:].reshape(rows, columns)`, without the checks."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        old, new = context.make_array(flat)(context, builder, args[0]), context.make_array(result)(context, builder)
        strides = [builder.mul(args[3], old.itemsize), old.itemsize]
        data, shape = builder.gep(old.data, [args[1]]), list(args[2:])
        context.populate_array(new, data=data, shape=shape, strides=strides, itemsize=old.itemsize, meminfo=old.meminfo)
        view = new._getvalue()
        context.nrt.incref(builder, result, view)
        return view

    result = flat.copy(ndim=2)
    return result(flat, types.intp, types.intp, types.intp), generate
