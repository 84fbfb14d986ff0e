"""Running a `Program` on one tile of observations.

A tile is a group of `TILE` observations that are computed together, one in each SIMD lane. A
register is a row of `values`, with a column for each observation of the tile. So all intermediate
results of a tile stay in the processor's cache.

A dense layer computes four units at a time, so that each input is loaded once for all four. If
fewer than four units are left, the last unit is computed more than once.
"""

import numpy as np

from dicegym.common.compiled.jit import Array, Record, jit_function, jit_inline, kernel
from dicegym.common.compiled.vectors import clip
from .registers import TILE, broadcast, load, store
from .tracing import DENSE, SUM, Program

Index = int | np.uint32


@jit_inline
def four_indices(first: int, count: int) -> tuple[np.uint32, np.uint32, np.uint32, np.uint32]:
    """Return four consecutive indices that start at `first`, each capped at `count - 1`.

    The indices are unsigned, so that Numba does not check for negative indices.
    """
    second, third, fourth = (
        min(first + 1, count - 1),
        min(first + 2, count - 1),
        min(first + 3, count - 1),
    )
    return np.uint32(first), np.uint32(second), np.uint32(third), np.uint32(fourth)


@jit_inline
def weight_at(op: Record, unit: Index, operand: Index) -> np.uint64:
    """Return the index of a dense layer's weight in the flat array of parameters."""
    return np.uint64(op.weights + unit * op.count + operand)


@jit_inline
def bias_at(op: Record, unit: Index) -> np.uint64:
    """Return the index of a unit's bias. A layer's biases follow its weights."""
    return weight_at(op, op.width, unit)


@jit_function
def _dense(op: Record, inputs: Array, parameters: Array, values: Array) -> None:
    for row in range(op.rows):
        own, out = inputs[row * op.count :], op.out + row * op.width
        for unit in range(0, op.width, 4):
            i, j, k, m = four_indices(unit, op.width)
            a, b = broadcast(parameters[bias_at(op, i)]), broadcast(parameters[bias_at(op, j)])
            c, d = broadcast(parameters[bias_at(op, k)]), broadcast(parameters[bias_at(op, m)])
            for n in range(op.count):
                x = load(values, own[n])
                a = a + broadcast(parameters[weight_at(op, i, n)]) * x
                b = b + broadcast(parameters[weight_at(op, j, n)]) * x
                c = c + broadcast(parameters[weight_at(op, k, n)]) * x
                d = d + broadcast(parameters[weight_at(op, m, n)]) * x
            store(values, out + i, a)
            store(values, out + j, b)
            store(values, out + k, c)
            store(values, out + m, d)


@jit_function
def forward(program: Program, parameters: Array, observations: Array, values: Array) -> None:
    """Run the program on one tile of observations, and write every register into `values`.

    If there are fewer than `TILE` observations, the last observation is repeated to fill the tile.
    """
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


@kernel
def run_program(
    program: Program, parameters: Array, observations: Array, values: Array, outputs: Array
) -> None:
    """Write the program's outputs for any number of observations."""
    for start in range(0, len(observations), TILE):
        forward(program, parameters, observations[start : start + TILE], values)
        for row in range(min(TILE, len(observations) - start)):
            own = outputs[start + row]
            for index, register in enumerate(program.outputs):
                own[index] = values[register, row]
