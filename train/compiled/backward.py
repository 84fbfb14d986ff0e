"""The backward pass of a `Program`, on a tile of observations that `forward` has just run.

`grads` has the same layout as the registers in `values`, and holds their gradients. `sums` has the
same layout as the parameters, and collects their gradients. It needs `STRIP` spare entries at its
end.
"""

import numpy as np

from dicegym.agents.neural.compiled.forward import bias_at, four_indices, weight_at
from dicegym.agents.neural.compiled.registers import (
    NATIVE,
    TILE,
    broadcast,
    interleaved,
    load,
    store,
    totals,
)
from dicegym.agents.neural.compiled.tracing import DENSE, SUM, Program
from dicegym.common.compiled import vectors
from dicegym.common.compiled.jit import Array, Record, jit_function, jit_inline
from dicegym.common.compiled.vectors import where_below

STRIP = 2 * NATIVE
"""The number of a unit's weights whose gradients are computed together."""
_STRIP_BITS = STRIP.bit_length() - 1
_load_strip, _broadcast_strip = vectors.constructors(STRIP)


@jit_inline
def _add_to(registers: Array, number: int, vector: Record) -> None:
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


@jit_function
def _transpose(inputs: Array, values: Array, strips: Array) -> None:
    """Write the first `STRIP` registers of `inputs` into `strips`, observation by observation.

    Entry `column * STRIP + n` of the flattened `strips` gets that column of register `inputs[n]`.
    If there are fewer registers, zeros take the place of the rest.
    """
    source, target = strips[_STRIP_BITS % 2], strips[1 - _STRIP_BITS % 2]
    for n in range(STRIP):
        store(source, n, load(values, inputs[n]) if n < len(inputs) else broadcast(0))
    # Interleaving the upper half of a matrix with its lower half moves the highest bit of each
    # entry's flat index to the lowest place. Doing so for each bit of the row's number transposes.
    for _ in range(_STRIP_BITS):
        for n in range(STRIP // 2):
            low, high = interleaved(load(source, n), load(source, n + STRIP // 2))
            store(target, 2 * n, low)
            store(target, 2 * n + 1, high)
        source, target = target, source


@jit_function
def _dense_to_weights(
    op: Record, inputs: Array, values: Array, grads: Array, strips: Array, sums: Array
) -> None:
    """Add to the gradients of a dense layer's weights, for four units and `STRIP` inputs at a time.

    A weight's gradient is a sum over the observations. So the inputs are transposed first, which
    puts a weight in each SIMD lane, and no sum has to cross the lanes.
    """
    for row in range(op.rows):
        own, out = inputs[row * op.count : (row + 1) * op.count], grads[op.out + row * op.width :]
        for first in range(0, op.count, STRIP):
            _transpose(own[first:], values, strips)
            for unit in range(0, op.width, 4):
                i, j, k, m = four_indices(unit, op.width)
                a = b = c = d = _broadcast_strip(0)
                for column in range(TILE):
                    x = _load_strip(strips, column * STRIP)
                    a = a + _broadcast_strip(out[i, column]) * x
                    b = b + _broadcast_strip(out[j, column]) * x
                    c = c + _broadcast_strip(out[k, column]) * x
                    d = d + _broadcast_strip(out[m, column]) * x
                # The last strip of a unit adds zeros to the entries that follow its weights.
                four = a, b, c, d
                for n in range(min(4, op.width - unit)):
                    at = np.int64(weight_at(op, unit + n, first))
                    vectors.store(sums, at, _load_strip(sums, at) + four[n])


@jit_function
def backward(
    program: Program, parameters: Array, values: Array, grads: Array, strips: Array, sums: Array
) -> None:
    """Add the parameters' gradients to `sums`.

    At the start, `grads` must hold the gradients of the outputs, and 0 for every other register.
    `strips` is scratch memory of the shape (2, `STRIP`, `TILE`).
    """
    operands = program.operands
    for index in range(len(program.instructions) - 1, -1, -1):
        op = program.instructions[index]
        if op.kind == DENSE:
            _dense_to_biases(op, grads, sums)
            _dense_to_weights(op, operands[op.first :], values, grads, strips, sums)
        if not op.inputs_need_grad:
            continue
        y, g = load(values, op.out), load(grads, op.out)
        if op.kind == SUM:
            # No gradient passes where the sum was clipped.
            g = where_below(broadcast(op.low), y, where_below(y, broadcast(op.high), g))
            for n in range(op.first, op.first + op.count):
                _add_to(grads, operands[n], broadcast(program.factors[n]) * g)
        elif op.kind == DENSE:
            _dense_to_inputs(op, operands[op.first :], parameters, grads)
        else:
            left, right = operands[op.first], operands[op.first + 1]
            _add_to(grads, left, g * load(values, right))
            _add_to(grads, right, g * load(values, left))
