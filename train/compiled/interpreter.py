"""Running a `Program` on one tile of observations, forward and backward.

A register is a row of `values` with a column for each observation, so all of a tile's network
stays in the processor's cache. Dense layers work on four registers at a time, which share their
loads. Where four do not fit, the last one is computed again.
"""

from typing import Any

import numpy as np

from dicegym.common.jit import Array, Record, jit_function, jit_inline
from dicegym.common.vectors import clip, where_below
from .registers import TILE, broadcast, load, store, totals
from .tracing import DENSE, SUM, Program


@jit_inline
def _four(first: int, count: int) -> tuple[Any, Any, Any, Any]:
    """Unsigned indices spare the check for negative ones."""
    second, third, fourth = (
        min(first + 1, count - 1),
        min(first + 2, count - 1),
        min(first + 3, count - 1),
    )
    return np.uint32(first), np.uint32(second), np.uint32(third), np.uint32(fourth)


@jit_inline
def _add_to(registers: Array, number: int, vector: Record) -> None:
    store(registers, number, load(registers, number) + vector)


@jit_inline
def _weight(op: Record, unit: int, operand: int) -> np.uint64:
    """Its place among the parameters."""
    return np.uint64(op.weights + unit * op.count + operand)


@jit_inline
def _bias(op: Record, unit: int) -> np.uint64:
    return _weight(op, op.width, unit)


@jit_function
def _dense(op: Record, inputs: Array, parameters: Array, values: Array) -> None:
    for row in range(op.rows):
        own, out = inputs[row * op.count :], op.out + row * op.width
        for unit in range(0, op.width, 4):
            i, j, k, m = _four(unit, op.width)
            a, b = broadcast(parameters[_bias(op, i)]), broadcast(parameters[_bias(op, j)])
            c, d = broadcast(parameters[_bias(op, k)]), broadcast(parameters[_bias(op, m)])
            for n in range(op.count):
                x = load(values, own[n])
                a = a + broadcast(parameters[_weight(op, i, n)]) * x
                b = b + broadcast(parameters[_weight(op, j, n)]) * x
                c = c + broadcast(parameters[_weight(op, k, n)]) * x
                d = d + broadcast(parameters[_weight(op, m, n)]) * x
            store(values, out + i, a)
            store(values, out + j, b)
            store(values, out + k, c)
            store(values, out + m, d)


@jit_function
def _dense_to_inputs(op: Record, inputs: Array, parameters: Array, grads: Array) -> None:
    for row in range(op.rows):
        own, out = inputs[row * op.count :], op.out + row * op.width
        for first in range(0, op.count, 4):
            i, j, k, m = _four(first, op.count)
            a, b, c, d = (
                load(grads, own[i]),
                load(grads, own[j]),
                load(grads, own[k]),
                load(grads, own[m]),
            )
            for unit in range(op.width):
                g = load(grads, out + unit)
                a = a + broadcast(parameters[_weight(op, unit, i)]) * g
                b = b + broadcast(parameters[_weight(op, unit, j)]) * g
                c = c + broadcast(parameters[_weight(op, unit, k)]) * g
                d = d + broadcast(parameters[_weight(op, unit, m)]) * g
            store(grads, own[i], a)
            store(grads, own[j], b)
            store(grads, own[k], c)
            store(grads, own[m], d)


@jit_function
def _dense_to_weights(op: Record, inputs: Array, values: Array, grads: Array, sums: Array) -> None:
    for unit in range(op.width):
        bias = broadcast(0)
        for row in range(op.rows):
            bias = bias + load(grads, op.out + row * op.width + unit)
        sums[_bias(op, unit)] += totals(bias, bias, bias, bias)[0]
    for first in range(0, op.count, 4):  # Outermost, so that these four stay in the first cache.
        i, j, k, m = _four(first, op.count)
        for unit in range(op.width):
            own = sums[_weight(op, unit, 0) :]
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
def forward(program: Program, parameters: Array, observations: Array, values: Array) -> None:
    """Fill the registers. Columns beyond the observations repeat the last of them."""
    for column in range(TILE):
        observation = observations[min(column, len(observations) - 1)]
        for feature in range(len(observation)):
            values[feature, column] = observation[feature]
    operands = program.operands
    for op in program.instructions:
        if op.kind == SUM:
            x = broadcast(op.constant)
            for n in range(op.first, op.first + op.count):
                x = x + broadcast(program.factors[n]) * load(values, operands[n])
            store(values, op.out, clip(x, broadcast(op.low), broadcast(op.high)))
        elif op.kind == DENSE:
            _dense(op, operands[op.first :], parameters, values)
        else:
            left, right = operands[op.first], operands[op.first + 1]
            store(values, op.out, load(values, left) * load(values, right))


@jit_function
def backward(program: Program, parameters: Array, values: Array, grads: Array, sums: Array) -> None:
    """From the outputs' `grads`, with 0 in all others, add the parameters' gradients to `sums`."""
    operands = program.operands
    for index in range(len(program.instructions) - 1, -1, -1):
        op = program.instructions[index]
        if op.kind == DENSE:
            _dense_to_weights(op, operands[op.first :], values, grads, sums)
        if not op.inputs_learn:
            continue
        y, g = load(values, op.out), load(grads, op.out)
        if op.kind == SUM:
            g = where_below(broadcast(op.low), y, where_below(y, broadcast(op.high), g))
            for n in range(op.first, op.first + op.count):
                _add_to(grads, operands[n], broadcast(program.factors[n]) * g)
        elif op.kind == DENSE:
            _dense_to_inputs(op, operands[op.first :], parameters, grads)
        else:
            left, right = operands[op.first], operands[op.first + 1]
            _add_to(grads, left, g * load(values, right))
            _add_to(grads, right, g * load(values, left))
