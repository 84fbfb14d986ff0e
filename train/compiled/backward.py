"""The backward pass of a `Program`, on a tile of observations that `forward` has just run.

`grads` has the same layout as the registers in `values`, and holds their gradients. `sums` has the
same layout as the parameters, and collects their gradients.
"""

import numpy as np

from dicegym.agents.neural.compiled.forward import bias_at, four_indices, weight_at
from dicegym.agents.neural.compiled.registers import broadcast, load, store, totals
from dicegym.agents.neural.compiled.tracing import DENSE, SUM, Program
from dicegym.common.compiled.jit import Array, Record, jit_function, jit_inline
from dicegym.common.compiled.vectors import where_below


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
def _dense_to_weights(op: Record, inputs: Array, values: Array, grads: Array, sums: Array) -> None:
    """Add to the gradients of a dense layer's biases and weights."""
    for unit in range(op.width):
        bias = broadcast(0)
        for row in range(op.rows):
            bias = bias + load(grads, op.out + row * op.width + unit)
        sums[bias_at(op, unit)] += totals(bias, bias, bias, bias)[0]
    # The loop over the inputs is outermost, so that the registers of the four current inputs stay
    # in the L1 cache.
    for first in range(0, op.count, 4):
        i, j, k, m = four_indices(first, op.count)
        for unit in range(op.width):
            own = sums[weight_at(op, unit, 0) :]
            a = b = c = d = broadcast(0)
            for row in range(op.rows):
                g, at = load(grads, op.out + row * op.width + unit), np.uint32(row * op.count)
                a = a + load(values, inputs[at + i]) * g
                b = b + load(values, inputs[at + j]) * g
                c = c + load(values, inputs[at + k]) * g
                d = d + load(values, inputs[at + m]) * g
            p, q, r, s = totals(a, b, c, d)
            own[i], own[j], own[k], own[m] = own[i] + p, own[j] + q, own[k] + r, own[m] + s


@jit_function
def backward(program: Program, parameters: Array, values: Array, grads: Array, sums: Array) -> None:
    """Add the parameters' gradients to `sums`.

    At the start, `grads` must hold the gradients of the outputs, and 0 for every other register.
    """
    operands = program.operands
    for index in range(len(program.instructions) - 1, -1, -1):
        op = program.instructions[index]
        if op.kind == DENSE:
            _dense_to_weights(op, operands[op.first :], values, grads, sums)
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
