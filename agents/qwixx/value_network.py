"""The chance that the next roller wins a game of two-player Qwixx.

A small network encodes each row, the two players' states of it together. There are only 3,137 such
pairs, so its outputs are a table, and judging a position costs six look-ups and two thin layers.
The rows' codes are summed, over all four and over the two that run the same way, which makes the
value the same for every position that the game's symmetries make alike.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np

from ...envs.jit import Array, kernel
from ..architectures import NumpyOps, Ops, Tensor, layers, one_thread
from .plans import MAX_LEAD
from .solver import CLOSED, ROW_STATES

ALL_ROWS, SAME_WAY = 128, 32
WIDTH = ALL_ROWS + SAME_WAY
_CHUNK = 512  # Positions at a time: the layers' outputs then stay in the processor's cache.


@cache
def _codes() -> tuple[Array, Array, Array]:
    """The inputs behind each part of the table."""
    free, crosses = np.array(ROW_STATES).T[:, :, None]
    one = np.hstack([free > np.arange(10), crosses > np.arange(10), crosses * (crosses + 1) / 30])
    pairs = np.hstack([np.repeat(one, CLOSED, 0), np.tile(one, (CLOSED, 1))])
    rows = np.zeros((len(pairs) + 1, pairs.shape[1] + 1), np.float32)
    rows[:-1, :-1], rows[-1, -1] = pairs, 3
    lead = np.arange(-MAX_LEAD, MAX_LEAD + 1)[:, None]
    coarse, fine = (lead - np.arange(-40, 40, 5)) / 5, lead - np.arange(-12, 12)
    leads = np.hstack([lead / 10, coarse.clip(0, 1) - 0.5, (fine.clip(0, 1) - 0.5) / 3])
    return rows, np.eye(16, dtype=np.float32), leads.astype(np.float32)


def table_parts(ops: Ops) -> list[Tensor]:
    rows, penalties, leads = map(ops.constant, _codes())
    return [
        ops.linear("rows", layers(ops, "pair", rows, [96]), WIDTH),
        ops.linear("penalties", penalties, WIDTH),
        ops.linear("leads", leads, WIDTH),
    ]


def head(ops: Ops, pooled: Tensor) -> Tensor:
    """The log-odds of winning."""
    return ops.linear("out", layers(ops, "hidden", pooled, [32, 32]), 1)[:, 0]


@kernel
def _pool(table: Array, inputs: Array, pooled: Array) -> None:
    zero = np.float32(0)
    for i in range(len(inputs)):
        red, yellow, green, blue = (
            table[inputs[i, 0]],
            table[inputs[i, 1]],
            table[inputs[i, 2]],
            table[inputs[i, 3]],
        )
        penalties, lead, out = table[inputs[i, 4]], table[inputs[i, 5]], pooled[i]
        for k in range(ALL_ROWS):
            out[k] = max(
                (red[k] + yellow[k]) + (green[k] + blue[k]) + (penalties[k] + lead[k]), zero
            )
        for k in range(ALL_ROWS, WIDTH):
            both = penalties[k] + lead[k]
            out[k] = max(red[k] + yellow[k] + both, zero) + max(green[k] + blue[k] + both, zero)


class ValueNetwork:
    def __init__(self, weights: Mapping[str, Array]) -> None:
        self._ops = NumpyOps(weights, "relu")
        self._table = np.concatenate(table_parts(self._ops))

    def log_odds(self, inputs: Array) -> Array:
        result = np.empty(len(inputs), np.float32)
        pooled = np.empty((_CHUNK, WIDTH), np.float32)
        with one_thread():
            for start in range(0, len(inputs), _CHUNK):
                chunk = np.ascontiguousarray(inputs[start : start + _CHUNK])
                _pool(self._table, chunk, pooled)
                result[start : start + _CHUNK] = head(self._ops, pooled[: len(chunk)])
        return result
