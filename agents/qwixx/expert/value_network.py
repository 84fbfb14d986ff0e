"""The value network for two-player Qwixx: the probability that the player who rolls next wins.

A small encoder takes both players' states of one row. There are only 3,137 such pairs, so the
encoder's outputs are computed once and stored as embeddings. Evaluating a position then takes a few
look-ups for its six inputs, and two narrow layers.

The first layer is applied to each row. It adds the embeddings of that row, of its *partner* (the
other row that runs in the same direction), of the two remaining rows, of the penalties and of the
lead. Summing over the four rows makes the value invariant under the game's symmetries.

The layers are gated: they compute `leaky_relu(a) * b`. A product suits the game, because the worth
of a point depends on how long the game will last.

Every processor computes exactly the same result, so that a seed gives the same games everywhere.
For that, the kernels never fuse a multiplication with an addition. The NumPy parts, whose order of
summation varies, work in float64.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np

from dicegym.agents.neural.architectures import NumpyOps, Ops, Tensor, one_thread
from dicegym.common.compiled.jit import Array, jit_inline, kernel
from dicegym.common.compiled.vectors import (
    SIMD_WIDTH,
    Vector,
    aligned_zeros,
    broadcast,
    if_positive,
    load,
    rounded_product,
    store,
)
from dicegym.solvers.qwixx.sheets import CLOSED, ROW_STATES
from .outcomes import MAX_LEAD

FEATURES = 96
WIDTH = 2 * FEATURES  # A layer's sums: first the gates, then the values that they multiply.
HEAD = {"hidden0": 48, "hidden1": 32}
"""The number of outputs of each layer after the first."""
LEAK = 0.15
"""The negative slope of the leaky ReLU. With a plain ReLU, half of the units die in training."""
_CERTAIN = 30.0  # The log-odds that stand for a certain win.
# Evaluate this many positions at a time, so that the layers' outputs stay in the CPU cache.
_CHUNK = 512
Parts = tuple[Array, ...]
"""The five embedding tables that `embeddings` returns."""


@cache
def _codes() -> tuple[Array, Array, Array]:
    """Return the fixed input features of every pair of row states, penalty pair and lead."""
    free, crosses = np.array(ROW_STATES).T[:, :, None]
    one = np.hstack([free > np.arange(10), crosses > np.arange(10), crosses * (crosses + 1) / 30])
    pairs = np.hstack([np.repeat(one, CLOSED, 0), np.tile(one, (CLOSED, 1))])
    rows = np.zeros((len(pairs) + 1, pairs.shape[1] + 1), np.float32)
    rows[:-1, :-1], rows[-1, -1] = pairs, 3
    return rows, np.eye(16, dtype=np.float32), lead_codes()


@cache
def lead_codes() -> Array:
    """Return the fixed input features of every lead: a tanh and two thermometer codes."""
    lead = np.arange(-MAX_LEAD, MAX_LEAD + 1)[:, None]
    coarse, fine = (lead - np.arange(-40, 40, 5)) / 5, lead - np.arange(-12, 12)
    leads = np.hstack([3 * np.tanh(lead / 30), coarse.clip(0, 1), fine.clip(0, 1) / 3])
    codes: Array = (leads - leads.mean(0)).astype(np.float32)
    return codes


def embeddings(ops: Ops, pairs: Array | slice = slice(None)) -> list[Tensor]:
    """Compute the five embedding tables from the weights.

    The first three give each of these `pairs` of row states an embedding: as the row itself, as its
    partner, and as one of the two other rows. The last two are for the penalties and the lead.
    """
    rows, penalties, leads = _codes()
    encoded = ops.constant(rows[pairs])
    for depth, width in enumerate([96, 64]):
        encoded = ops.linear(f"pair{depth}", encoded, width)
        encoded = LEAK * encoded + (1 - LEAK) * ops.activate(encoded)
    return [
        *(ops.linear(role, encoded, WIDTH) for role in ("own", "twin", "others")),
        ops.linear("penalties", ops.constant(penalties), WIDTH),
        ops.linear("leads", ops.constant(leads), WIDTH),
    ]


@jit_inline
def first_layer(parts: Parts, inputs: Array, row: int, k: int) -> tuple[Vector, Vector]:
    """Return the first layer's sums for `row` and its partner, for the 16 units from `k` on."""
    own, partner, others, penalties, leads = parts
    a, b, c, d = inputs[row], inputs[row + 1], inputs[2 - row], inputs[3 - row]
    shared = load(penalties[inputs[4]], k) + load(leads[inputs[5]], k)
    shared = shared + load(others[c], k) + load(others[d], k)
    return shared + load(own[a], k) + load(partner[b], k), shared + load(own[b], k) + load(
        partner[a], k
    )


@jit_inline
def leaky_gate(gates: Vector, vector: Vector) -> Vector:
    """Scale `vector` by `LEAK` in the lanes where `gates` is not positive."""
    scaled: Vector = if_positive(gates, vector, vector * broadcast(LEAK))
    return scaled


@jit_inline
def _gated(gates: Vector, values: Vector) -> Vector:
    product: Vector = rounded_product(leaky_gate(gates, gates), values)
    return product


@jit_inline
def _add(
    sums: tuple[Vector, Vector], x: Vector, gates: Vector, values: Vector
) -> tuple[Vector, Vector]:
    return sums[0] + rounded_product(x, gates), sums[1] + rounded_product(x, values)


@kernel
def pool(parts: Parts, inputs: Array, pooled: Array) -> None:
    """Apply the first layer to each position's inputs, and write the sum over its four rows."""
    for i in range(len(inputs)):
        for k in range(0, FEATURES, SIMD_WIDTH):
            total = broadcast(0)
            for row in (0, 2):
                gates = first_layer(parts, inputs[i], row, k)
                values = first_layer(parts, inputs[i], row, FEATURES + k)
                total = total + _gated(gates[0], values[0]) + _gated(gates[1], values[1])
            store(pooled[i], k, total)


@kernel
def _layer(x: Array, weight: Array, bias: Array, out: Array) -> None:
    """Apply a gated layer to two positions at a time, which halves the loads of weights."""
    width = out.shape[1]
    for k in range(0, width, SIMD_WIDTH):
        for i in range(0, len(x), 2):
            j = min(i + 1, len(x) - 1)
            sums_i = sums_j = load(bias, k), load(bias, width + k)
            for n in range(len(weight)):
                gates, values = load(weight[n], k), load(weight[n], width + k)
                x_i, x_j = broadcast(x[i, np.uintp(n)]), broadcast(x[np.uintp(j), np.uintp(n)])
                sums_i, sums_j = _add(sums_i, x_i, gates, values), _add(sums_j, x_j, gates, values)
            store(out[i], k, _gated(sums_i[0], sums_i[1]))
            store(out[j], k, _gated(sums_j[0], sums_j[1]))


def aligned(array: Array) -> Array:
    """Return a float32 copy of an array that starts on a cache line."""
    copy = aligned_zeros(*array.shape)
    copy[...] = array
    return copy


class ValueNetwork:
    """The network for inference, built from the arrays of a weight file."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        # The reshapes raise an error for weights of the wrong size, which kernels would read past.
        precise = {name: array.astype(np.float64) for name, array in weights.items()}
        with one_thread():
            self._parts = tuple(map(aligned, embeddings(NumpyOps(precise, "relu"))))
        self._head, before = [], FEATURES
        for name, width in HEAD.items():
            weight = aligned(weights[f"{name}.weight"].reshape(2 * width, before).T)
            self._head.append((weight, weights[f"{name}.bias"].reshape(2 * width)))
            before = width
        self._out = precise["out.weight"].reshape(before), weights["out.bias"].reshape(())

    def log_odds(self, inputs: Array) -> Array:
        """Return the log-odds that the next roller wins, for each row of `inputs`."""
        inputs, result = np.ascontiguousarray(inputs), np.empty(len(inputs), np.float32)
        rows = min(len(inputs), _CHUNK)
        outputs = [np.empty((rows, width), np.float32) for width in (FEATURES, *HEAD.values())]
        for start in range(0, len(inputs), _CHUNK):
            chunk = inputs[start : start + _CHUNK]
            x = outputs[0][: len(chunk)]
            pool(self._parts, chunk, x)
            for (weight, bias), out in zip(self._head, outputs[1:], strict=True):
                _layer(x, weight, bias, out)
                x = out[: len(chunk)]
            result[start : start + _CHUNK] = np.einsum("ij,j", x.astype(np.float64), self._out[0])
        result += self._out[1]
        return result

    def evaluate(self, outcomes: Array) -> Array:
        """Return the current roller's log-odds of winning after each outcome.

        Outcomes that end the game get their real result. A win ranks above every estimate, a loss
        ranks below every estimate, and a tie gets log-odds of 0.
        """
        results, log_odds = outcomes["result"], self.log_odds(outcomes["inputs"])
        unsettled = -np.minimum(np.maximum(log_odds, 1 - _CERTAIN), _CERTAIN - 1)  # `clip` is slow.
        return np.where(np.isnan(results), unsettled, (2 * results - 1) * _CERTAIN)


def sigmoid(log_odds: Array) -> Array:
    win_probs: Array = 1 / (1 + np.exp(-log_odds))
    return win_probs
