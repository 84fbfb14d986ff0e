"""The value network for three to five players: each player's win share before a roll.

One set of weights serves all three player counts. The first layer is applied to each row of each
player. It adds up embeddings in several *roles*: of that row, of its partner (the player's other
row that runs in the same direction), of all players' rows of that color, of all that belongs to the
player, and of the whole game. The four rows are then summed for each player. Two more layers see
each player's features together with the mean over all players, and a softmax over the players gives
the shares. So the values respect the game's symmetries, and no weight belongs to a particular seat.

As in `value_network`, the layers are gated, and every processor computes exactly the same result. A
*place* is a player's position in the turn order, counted from the player who rolls next.
"""

import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from dicegym.agents.neural.architectures import NumpyOps, Ops, Tensor, one_thread
from dicegym.common.compiled import vectors
from dicegym.common.compiled.bitsets import has
from dicegym.common.compiled.jit import Array, Record, jit_function, jit_inline
from dicegym.common.compiled.vectors import (
    Vector,
    aligned_zeros,
    if_positive,
    rounded_product,
    store,
)
from dicegym.envs.core.encoding import seat_after
from dicegym.envs.qwixx.rules import MAX_PLAYERS
from dicegym.envs.qwixx.sheets import ROWS
from dicegym.solvers.qwixx.sheets import CLOSED, ROW_STATES, row_state
from .outcomes import MAX_LEAD
from .value_network import LEAK, aligned, lead_codes

FEWEST_PLAYERS = 3
FEATURES, HIDDEN = 64, 32
WIDTH = 2 * FEATURES  # A layer's sums: first the gates, then the values that they multiply.
HEAD = {"hidden0": FEATURES, "hidden1": HIDDEN}
"""The number of inputs of each layer after the first."""
SEAT, LEAD, ABOVE_MEAN, INPUTS = range(ROWS, ROWS + 4)
"""Indices into a player's inputs, whose first four entries are the states of the rows.

`SEAT` combines the number of players, the place and the penalties. `LEAD` is the lead over the best
rival, and `ABOVE_MEAN` is the score minus the mean score. `INPUTS` is the number of inputs.
"""

_PENALTIES = 4
_SEAT_STATES = (MAX_PLAYERS - FEWEST_PLAYERS + 1) * MAX_PLAYERS * _PENALTIES
_ROW_ROLES = {"own": 1.0, "partner": 0.5, "color": 0.3, "player": 0.4, "table": 0.15}
_SEAT_ROLES = {"own_seat": 1.0, "table_seat": 0.3}
"""The scale of each role's embeddings. Roles that add up more embeddings get a smaller scale."""
_SIZES = [CLOSED + 1] * len(_ROW_ROLES) + [_SEAT_STATES] * len(_SEAT_ROLES) + [2 * MAX_LEAD + 1]
OWN, PARTNER, COLOR, PLAYER, TABLE, OWN_SEAT, TABLE_SEAT, LEADS, ABOVE_MEANS = (
    sum(_SIZES[:role]) for role in range(len(_SIZES) + 1)
)
"""The index at which each role starts in the array of all embeddings."""

load, broadcast = vectors.constructors(FEATURES)
_load_half, _broadcast_half = vectors.constructors(HIDDEN)


@cache
def _codes() -> tuple[Array, Array]:
    """Return the fixed input features of every row state and every `SEAT` value."""
    free, crosses = np.array(ROW_STATES).T[:, :, None]
    steps = [free > np.arange(10), crosses > np.arange(10), crosses * (crosses + 1) / 30]
    rows = np.zeros((CLOSED + 1, 22), np.float32)
    rows[:-1, :-1], rows[-1, -1] = np.hstack(steps), 3
    table, place, penalties = np.indices((3, MAX_PLAYERS, _PENALTIES)).reshape(3, -1, 1)
    seats = np.hstack([table == np.arange(3), place > np.arange(4), penalties > np.arange(3)])
    return rows - rows.mean(0), (seats - seats.mean(0)).astype(np.float32)


def embeddings(ops: Ops) -> Tensor:
    """Compute the embeddings of all roles from the weights, stacked into one array."""
    parts = []
    for name, codes, roles in zip(
        ("row", "seat"), _codes(), (_ROW_ROLES, _SEAT_ROLES), strict=True
    ):
        hidden = ops.linear(name, ops.constant(codes), FEATURES)
        encoded = ops.concat([ops.constant(codes), ops.activate(hidden)])
        parts += [scale * ops.linear(role, encoded, WIDTH) for role, scale in roles.items()]
    parts += [
        ops.linear(name, ops.constant(lead_codes()), WIDTH) for name in ("lead", "above_mean")
    ]
    return ops.concat([part.T for part in parts]).T


@jit_inline
def describe(state: Record, players: int, roller: int, inputs: Array) -> None:
    """Write each player's inputs, in turn order from `roller`, who is about to roll."""
    total, best, second = 0, -(2**30), -(2**30)
    for seat in range(players):
        score = int(state.score[seat])
        total, best, second = total + score, max(best, score), max(second, min(best, score))
    for place in range(players):
        seat = seat_after(roller, place, players)
        for row in range(ROWS):
            index = min(row_state(state.free[seat, row], state.crosses[seat, row]), CLOSED)
            inputs[place, row] = CLOSED if has(state.closed, row) else index
        where = (players - FEWEST_PLAYERS) * MAX_PLAYERS + place
        inputs[place, SEAT] = where * _PENALTIES + min(state.penalties[seat], _PENALTIES - 1)
        score = int(state.score[seat])
        lead, above_mean = score - (second if score == best else best), score - total // players
        inputs[place, LEAD] = MAX_LEAD + min(max(lead, -MAX_LEAD), MAX_LEAD)
        inputs[place, ABOVE_MEAN] = MAX_LEAD + min(max(above_mean, -MAX_LEAD), MAX_LEAD)


@jit_inline
def start_of(role: int, index: int, half: int) -> int:
    """Return the flat index of an embedding. `half` is 0 for gates, or `FEATURES` for values."""
    return (role + index) * WIDTH + half


@jit_function
def first_layer(table: Array, inputs: Array, players: int, sums: Array) -> None:
    """Add up the embeddings for each player and row into `sums[place, row]`."""
    for half in (0, FEATURES):
        everyone = broadcast(0)
        for place in range(players):
            everyone = everyone + load(table, start_of(TABLE_SEAT, inputs[place, SEAT], half))
            for row in range(ROWS):
                everyone = everyone + load(table, start_of(TABLE, inputs[place, row], half))
        # Keep each color's sum in the last player's part of `sums`, which is overwritten last.
        for row in range(ROWS):
            color = everyone
            for place in range(players):
                color = color + load(table, start_of(COLOR, inputs[place, row], half))
            store(sums, start_of(ROWS * (players - 1), row, half), color)
        for place in range(players):
            player = load(table, start_of(OWN_SEAT, inputs[place, SEAT], half))
            player = player + load(table, start_of(LEADS, inputs[place, LEAD], half))
            player = player + load(table, start_of(ABOVE_MEANS, inputs[place, ABOVE_MEAN], half))
            for row in range(ROWS):
                player = player + load(table, start_of(PLAYER, inputs[place, row], half))
            for row in range(ROWS):
                own = player + load(sums, start_of(ROWS * (players - 1), row, half))
                own = own + load(table, start_of(OWN, inputs[place, row], half))
                own = own + load(table, start_of(PARTNER, inputs[place, row ^ 1], half))
                store(sums, start_of(ROWS * place, row, half), own)


@jit_inline
def leaky(gates: Vector, vector: Vector) -> Vector:
    """Scale `vector` by `LEAK` in the lanes where `gates` is not positive."""
    scaled: Vector = if_positive(gates, vector, vector * broadcast(LEAK))
    return scaled


@jit_inline
def pooled_rows(sums: Array, place: int) -> Vector:
    """Apply the gates to the sums of a player's four rows, and add the rows up."""
    total: Vector = broadcast(0)
    for row in range(ROWS):
        gates = load(sums, start_of(ROWS * place, row, 0))
        values = load(sums, start_of(ROWS * place, row, FEATURES))
        total = total + rounded_product(leaky(gates, gates), values)
    return total


class TableNetwork(NamedTuple):
    """The weights in the layout that the kernels read, together with scratch arrays.

    Because of the scratch arrays, threads cannot share one. Each calls `with_own_scratch`.
    """

    table: Array
    """The embeddings of all roles."""
    hidden0: Array
    hidden1: Array
    """The two hidden layers. Their rows are the weights for a player's own features, then the
    weights for the mean features, and last the biases."""
    out: Array
    inputs: Array
    sums: Array
    features: Array
    """One row for each player, and one more for the mean of all players."""

    @classmethod
    def of(cls, weights: Mapping[str, Array]) -> "TableNetwork":
        """Build the network from the arrays of a weight file."""
        # The reshapes raise an error for weights of the wrong size, which kernels would read past.
        precise = {name: array.astype(np.float64) for name, array in weights.items()}
        with one_thread():
            table = aligned(embeddings(NumpyOps(precise, "relu")).reshape(-1, WIDTH))
        head = []
        for name, inputs in HEAD.items():
            parts = [weights[f"{name}{part}.weight"].T for part in ("", "_mean")]
            bias = weights[f"{name}.bias"] + weights[f"{name}_mean.bias"]
            head.append(aligned(np.vstack([*parts, bias]).reshape(2 * inputs + 1, 2 * HIDDEN)))
        return cls(
            table, head[0], head[1], weights["out.weight"].reshape(HIDDEN), *_scratch_arrays()
        )

    def with_own_scratch(self) -> "TableNetwork":
        return TableNetwork(self.table, self.hidden0, self.hidden1, self.out, *_scratch_arrays())


def _scratch_arrays() -> tuple[Array, Array, Array]:
    inputs = np.zeros((MAX_PLAYERS, INPUTS), np.int32)
    return inputs, aligned_zeros(MAX_PLAYERS, ROWS, WIDTH), aligned_zeros(MAX_PLAYERS + 1, FEATURES)


@jit_inline
def _add_products(total: Vector, x: Array, weights: Array, first: int, count: int) -> Vector:
    """Add `x[:count]` times the `count` rows of `weights` that start at row `first` to `total`."""
    for n in range(count):
        total = total + rounded_product(
            broadcast(x[np.uintp(n)]), load(weights, (first + n) * FEATURES)
        )
    return total


@jit_inline
def _layer(weights: Array, features: Array, players: int, count: int) -> None:
    """Apply a hidden layer in place, to the first `count` features of each player."""
    total = broadcast(0)
    for place in range(players):
        total = total + load(features, place * FEATURES)
    store(features, players * FEATURES, total * broadcast(1 / players))
    bias = load(weights, 2 * count * FEATURES)
    shared = _add_products(bias, features[players], weights, count, count)
    for place in range(players):
        start = place * FEATURES
        store(features, start, _add_products(shared, features[place], weights, 0, count))
        gates, values = _load_half(features, start), _load_half(features, start + HIDDEN)
        opened = if_positive(gates, gates, gates * _broadcast_half(LEAK))
        store(features, start, rounded_product(opened, values))


@jit_function
def evaluate(net: TableNetwork, state: Record, players: int, roller: int, shares: Array) -> None:
    """Write each seat's win share, for an unfinished game in which `roller` rolls next."""
    describe(state, players, roller, net.inputs)
    first_layer(net.table, net.inputs, players, net.sums)
    for place in range(players):
        store(net.features, place * FEATURES, pooled_rows(net.sums, place))
    _layer(net.hidden0, net.features, players, FEATURES)
    _layer(net.hidden1, net.features, players, HIDDEN)
    total = 0.0
    for place in range(players):
        logit = np.float32(0)
        for n in range(HIDDEN):
            logit += net.features[place, n] * net.out[n]
        odds = math.exp(min(max(np.float64(logit), -300.0), 300.0))
        shares[seat_after(roller, place, players)] = odds
        total += odds
    for seat in range(players):
        shares[seat] /= total
