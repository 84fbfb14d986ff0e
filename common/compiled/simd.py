"""Functions for compiled code that write short slices with vector instructions, and prefetch.

Writing observations and masks one number at a time takes two thirds of a step. Numba does not
vectorize loops this short, so the writers emit LLVM's vector operations directly. Their
argument `count` must be a compile-time constant.
"""

from typing import TYPE_CHECKING

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from .jit import Array, Lowering, Values

CACHE_LINE = 64
_BITS_OF_BYTES = (np.arange(256)[:, None] >> np.arange(8)) & 1


def vector_at(
    context: BaseContext,
    builder: ir.IRBuilder,
    kind: types.Array,
    array: ir.Value,
    start: ir.Value,
    count: int,
) -> ir.Value:
    """Emit a pointer to `array[start : start + count]` as one vector.

    `kind` is the Numba type of `array`.
    """
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        last = builder.add(start, start.type(count - 1))
        cgutils.do_boundscheck(context, builder, last, fields.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(fields.data, [start]), vector.as_pointer())


def _write_bits(
    typing_context: Context,
    out: types.Array,
    start: types.Integer,
    bits: types.Integer,
    count: types.IntegerLiteral,
) -> Lowering:
    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values) -> None:
        # Up to eight bits at a time select a row of a table. LLVM can also widen the bits directly,
        # but without AVX-512 it then unpacks them one by one.
        total, number = count.literal_value, values[2].type
        width = min(total, 8)
        rows = _BITS_OF_BYTES.astype(as_dtype(out.dtype))
        table = context.make_constant_array(builder, out.copy(ndim=1, layout="C"), rows.ravel())
        for first in (*range(0, total - width, width), total - width):  # The last one may overlap.
            row = builder.and_(builder.lshr(values[2], number(first)), number(2**width - 1))
            source = vector_at(context, builder, out, table, builder.mul(row, number(8)), width)
            at = builder.add(values[1], number(first))
            target = vector_at(context, builder, out, values[0], at, width)
            builder.store(builder.load(source, align=1), target, align=1)

    return types.none(out, types.int64, types.int64, count), generate


def _write_scaled(
    typing_context: Context,
    out: types.Array,
    start: types.Integer,
    counts: types.Array,
    scale: types.IntegerLiteral,
    count: types.IntegerLiteral,
) -> Lowering:
    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values) -> None:
        length = count.literal_value
        target = vector_at(context, builder, out, values[0], values[1], length)
        source = vector_at(context, builder, counts, values[2], values[1].type(0), length)
        floats = target.type.pointee
        numbers = builder.sitofp(builder.load(source, align=1), floats)
        builder.store(builder.fdiv(numbers, floats(float(scale.literal_value))), target, align=1)

    return types.none(out, types.int64, counts, scale, count), generate


def _read_bytes(typing_context: Context, array: types.Array) -> Lowering:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
    ) -> ir.Value:
        source = vector_at(context, builder, array, values[0], cgutils.intp_t(0), 8)
        return builder.bitcast(builder.load(source, align=1), ir.IntType(64))

    return types.int64(array), generate


def _write_bytes(typing_context: Context, array: types.Array, number: types.Integer) -> Lowering:
    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values) -> None:
        target = vector_at(context, builder, array, values[0], cgutils.intp_t(0), 8)
        builder.store(builder.bitcast(values[1], target.type.pointee), target, align=1)

    return types.none(array, types.int64), generate


def _prefetch(typing_context: Context, array: types.Array, row: types.Integer) -> Lowering:
    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values) -> None:
        fields = context.make_array(array)(context, builder, values[0])
        size = builder.extract_value(fields.strides, 0)
        data = builder.bitcast(fields.data, cgutils.voidptr_t)
        start = builder.gep(data, [builder.mul(values[1], size)])
        int32 = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [start.type, int32, int32, int32])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # The row need not start on a cache line, so its last byte is prefetched as well.
        last, line = builder.sub(size, size.type(1)), size.type(CACHE_LINE)
        with cgutils.for_range_slice(builder, line.type(0), builder.add(last, line), line) as (
            at,
            _,
        ):
            inside = builder.select(builder.icmp_signed("<", at, last), at, last)
            # The constants mean: for reading, into all levels of the cache, as data.
            builder.call(hint, [builder.gep(start, [inside]), int32(0), int32(3), int32(1)])

    return types.none(array, types.int64), generate


if TYPE_CHECKING:

    def prefetch(array: Array, row: int) -> None:
        """Ask the processor to start loading `array[row]` into its cache, without waiting."""

    def write_bits(out: Array, start: int, bits: int, count: int) -> None:
        """Set `out[start + i] = bits >> i & 1`, for i below `count`."""

    def write_scaled(out: Array, start: int, counts: Array, scale: int, count: int) -> None:
        """Set `out[start + i] = counts[i] / scale`, for i below `count`. `scale` is a constant."""

    def read_bytes(array: Array) -> int:
        """Read an array of eight bytes as one integer, whose lowest byte is `array[0]`."""

    def write_bytes(array: Array, number: int) -> None:
        """Write an integer into an array of eight bytes, as `read_bytes` reads it."""

else:
    prefetch = intrinsic(_prefetch)
    read_bytes, write_bytes = intrinsic(_read_bytes), intrinsic(_write_bytes)
    write_bits = intrinsic(prefer_literal=True)(_write_bits)
    write_scaled = intrinsic(prefer_literal=True)(_write_scaled)
