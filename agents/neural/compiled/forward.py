"""Running a `Program`, on a tile of observations or on a single observation.

A tile is a group of `TILE` observations that are computed together, one in each SIMD lane. A
register is a row of `values`, with a column for each observation of the tile. So all intermediate
results of a tile stay in the processor's cache. A dense layer computes four units at a time, so
that each input is loaded once for all four. If fewer than four units are left, the last unit is
computed more than once.

For a single observation, a register is one number, and the lanes hold a dense layer's units. Each
result comes from the same operations in the same order as in a tile, so it has the same bits.
"""

from collections.abc import Callable

import numpy as np

from dicegym.common.compiled import vectors
from dicegym.common.compiled.jit import Array, Record, jit_function, jit_inline, kernel
from dicegym.common.compiled.vectors import clip
from .registers import TILE, broadcast, load, store, transpose
from .tracing import DENSE, SUM, Program

FEW = TILE // 8
"""Up to this many observations take less time one by one than as a tile."""
UNITS = 64
"""The number of a dense layer's units that are computed together for a single observation."""
_load_units, _broadcast_units = vectors.constructors(UNITS)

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
def _dense_by_units(op: Record, inputs: Array, by_input: Array, values: Array) -> None:
    """Compute a dense layer for a single observation.

    The lanes beyond the layer's last unit read other parameters, and write into later registers.
    That does no harm, since those registers get their own values before they are read.
    """
    for row in range(op.rows):
        own, out = inputs[row * op.count :], op.out + row * op.width
        for unit in range(0, op.width, UNITS):
            start = op.weights + unit
            total = _load_units(by_input, start + op.count * op.width)
            for n in range(op.count):
                weights = _load_units(by_input, start + n * op.width)
                total = total + weights * _broadcast_units(values[own[n]])
            vectors.store(values, out + unit, total)


def _interpreter(
    lanes: int, dense: Callable[[Record, Array, Array, Array], None]
) -> Callable[[Program, Array, Array], None]:
    """Make a function that runs a program's instructions on registers of `lanes` numbers."""
    load_lanes, in_lanes = vectors.constructors(lanes)

    @jit_function
    def interpret(program: Program, parameters: Array, values: Array) -> None:
        operands, factors = program.operands, program.factors
        for op in program.instructions:
            first = np.uint64(op.first)
            if op.kind == SUM:
                x = in_lanes(op.constant)
                for n in range(first, first + np.uint64(op.count)):
                    x = x + in_lanes(factors[n]) * load_lanes(values, operands[n] * lanes)
                vectors.store(values, op.out * lanes, clip(x, in_lanes(op.low), in_lanes(op.high)))
            elif op.kind == DENSE:
                dense(op, operands[op.first :], parameters, values)
            else:
                left, right = operands[op.first] * lanes, operands[op.first + 1] * lanes
                x = load_lanes(values, left) * load_lanes(values, right)
                vectors.store(values, op.out * lanes, x)

    return interpret


_interpret_tile, _interpret_one = _interpreter(TILE, _dense), _interpreter(1, _dense_by_units)


@jit_function
def forward(program: Program, parameters: Array, observations: Array, values: Array) -> None:
    """Run the program on one tile of observations, and write every register into `values`.

    If there are fewer than `TILE` observations, the last observation is repeated to fill the tile.
    """
    transpose(observations, values)
    for feature in range(observations.shape[1]):
        for column in range(len(observations), TILE):
            values[feature, column] = observations[-1, feature]
    _interpret_tile(program, parameters, values)


@jit_function
def forward_one(
    program: Program, by_input: Array, observation: Array, values: Array, outputs: Array
) -> None:
    """Write the program's outputs for a single observation.

    `by_input` holds the parameters, with each layer's weights transposed. Both `by_input` and the
    registers in `values` need `UNITS` spare entries at their end.
    """
    for feature in range(len(observation)):
        values[feature] = observation[feature]
    _interpret_one(program, by_input, values)
    for index, register in enumerate(program.outputs):
        outputs[index] = values[register]


@kernel
def run_tiles(
    program: Program, parameters: Array, observations: Array, values: Array, outputs: Array
) -> None:
    """Write the program's outputs for any number of observations, a tile at a time."""
    for start in range(0, len(observations), TILE):
        forward(program, parameters, observations[start : start + TILE], values)
        for row in range(min(TILE, len(observations) - start)):
            own = outputs[start + row]
            for index, register in enumerate(program.outputs):
                own[index] = values[register, row]


@kernel
def run_one_by_one(
    program: Program, by_input: Array, observations: Array, values: Array, outputs: Array
) -> None:
    """Write the same outputs as `run_tiles`, an observation at a time."""
    for row in range(len(observations)):
        forward_one(program, by_input, observations[row], values, outputs[row])
