"""The backward pass of a `Program`, on a tile of observations whose registers are in `values`.

`grads` has the same layout as the registers in `values`, and holds their gradients. `sums` has the
same layout as the parameters, and collects their gradients. It needs `STRIP` spare entries at its
end.
"""

from typing import NamedTuple

import numpy as np

from dicegym.agents.neural.compiled.forward import bias_at, four_indices, weight_at
from dicegym.agents.neural.compiled.registers import (
    NATIVE,
    TILE,
    broadcast,
    load,
    store,
    totals,
    transpose,
)
from dicegym.agents.neural.compiled.tracing import DENSE, SUM, Program
from dicegym.common.compiled import vectors
from dicegym.common.compiled.jit import Array, Record, jit_function, jit_inline
from dicegym.common.compiled.vectors import where_below

STRIP = 2 * NATIVE
"""The number of a unit's weights whose gradients are computed together."""
load_strip, broadcast_strip = vectors.constructors(STRIP)


class Strip(NamedTuple):
    """Scratch memory for `STRIP` inputs of a dense layer, before and after they are transposed."""

    by_input: Array
    by_observation: Array


@jit_inline
def add_to(registers: Array, number: int, vector: Record) -> None:
    store(registers, number, load(registers, number) + vector)


@jit_function
def _dense_to_inputs(op: Record, inputs: Array, parameters: Array, grads: Array) -> None:
    """Add to the gradients of a dense layer's inputs, four inputs at a time."""
    for row in range(op.rows):
        own, out = inputs[row * op.count :], op.out + row * op.width
        for first in range(0, op.count, 4):
            i, j, k, m = four_indices(first, op.count)
            a, b, c, d = (
                load(grads, own[i]),
                load(grads, own[j]),
                load(grads, own[k]),
                load(grads, own[m]),
            )
            for unit in range(op.width):
                g = load(grads, out + unit)
                a = a + broadcast(parameters[weight_at(op, unit, i)]) * g
                b = b + broadcast(parameters[weight_at(op, unit, j)]) * g
                c = c + broadcast(parameters[weight_at(op, unit, k)]) * g
                d = d + broadcast(parameters[weight_at(op, unit, m)]) * g
            store(grads, own[i], a)
            store(grads, own[j], b)
            store(grads, own[k], c)
            store(grads, own[m], d)


@jit_function
def _dense_to_biases(op: Record, grads: Array, sums: Array) -> None:
    """Add to the gradients of a dense layer's biases, four units at a time."""
    for row in range(op.rows):
        own = grads[op.out + row * op.width :]
        for first in range(0, op.width, 4):
            i, j, k, m = four_indices(first, op.width)
            four = totals(load(own, i), load(own, j), load(own, k), load(own, m))
            for n in range(min(4, op.width - first)):
                sums[bias_at(op, first + n)] += four[n]


@jit_inline
def four_rows_times_strip(
    left: Array, row: int, rows: int, right: Array, column: int, count: int
) -> tuple[Record, Record, Record, Record]:
    """Return a block of a matrix product: `STRIP` columns from `column`, of four rows from `row`.

    The product is `left[:rows, :count] @ right[:count]`. Its last row stands in for later rows.
    """
    i, j, k, m = four_indices(row, rows)
    a = b = c = d = broadcast_strip(0)
    for n in range(count):
        x = load_strip(right, n * right.shape[1] + column)
        a = a + broadcast_strip(left[i, n]) * x
        b = b + broadcast_strip(left[j, n]) * x
        c = c + broadcast_strip(left[k, n]) * x
        d = d + broadcast_strip(left[m, n]) * x
    return a, b, c, d


@jit_function
def _transpose_inputs(inputs: Array, values: Array, strip: Strip) -> None:
    """Write the first `STRIP` registers of `inputs` into `strip.by_observation`.

    If there are fewer registers, zeros take the place of the rest.
    """
    in_order = 0
    for n in range(min(STRIP, len(inputs))):
        in_order += inputs[n] == inputs[0] + n
    if in_order == STRIP:  # The registers form a matrix already.
        transpose(values[inputs[0] : inputs[0] + STRIP], strip.by_observation)
        return
    for n in range(STRIP):
        store(strip.by_input, n, load(values, inputs[n]) if n < len(inputs) else broadcast(0))
    transpose(strip.by_input, strip.by_observation)


@jit_function
def _dense_to_weights(
    op: Record, inputs: Array, values: Array, grads: Array, strip: Strip, sums: Array
) -> None:
    """Add to the gradients of a dense layer's weights, for four units and `STRIP` inputs at a time.

    A weight's gradient is a sum over the observations. So the inputs are transposed first, which
    puts a weight in each SIMD lane, and no sum has to cross the lanes.
    """
    for row in range(op.rows):
        own, out = inputs[row * op.count : (row + 1) * op.count], grads[op.out + row * op.width :]
        for first in range(0, op.count, STRIP):
            _transpose_inputs(own[first:], values, strip)
            for unit in range(0, op.width, 4):
                four = four_rows_times_strip(out, unit, op.width, strip.by_observation, 0, TILE)
                # The last strip of a unit adds zeros to the entries that follow its weights.
                for n in range(min(4, op.width - unit)):
                    at = np.int64(weight_at(op, unit + n, first))
                    vectors.store(sums, at, load_strip(sums, at) + four[n])


@jit_function
def backward(
    program: Program, parameters: Array, values: Array, grads: Array, strip: Strip, sums: Array
) -> None:
    """Add the parameters' gradients to `sums`.

    At the start, `grads` must hold the gradients of the outputs, and 0 for every other register
    that depends on a parameter. Each of those gradients is set to 0 once it has been used, while it
    is still in the cache. That prepares `grads` for the next tile.
    """
    operands = program.operands
    for index in range(len(program.instructions) - 1, -1, -1):
        op = program.instructions[index]
        if op.kind == DENSE:
            _dense_to_biases(op, grads, sums)
            _dense_to_weights(op, operands[op.first :], values, grads, strip, sums)
            if op.inputs_need_grad:
                _dense_to_inputs(op, operands[op.first :], parameters, grads)
            for register in range(op.out, op.out + op.rows * op.width):
                store(grads, register, broadcast(0))
        elif op.inputs_need_grad:
            y, g = load(values, op.out), load(grads, op.out)
            store(grads, op.out, broadcast(0))
            if op.kind == SUM:
                # No gradient passes where the sum was clipped.
                g = where_below(broadcast(op.low), y, where_below(y, broadcast(op.high), g))
                for n in range(op.first, op.first + op.count):
                    add_to(grads, operands[n], broadcast(program.factors[n]) * g)
            else:
                left, right = operands[op.first], operands[op.first + 1]
                add_to(grads, left, g * load(values, right))
                add_to(grads, right, g * load(values, left))
