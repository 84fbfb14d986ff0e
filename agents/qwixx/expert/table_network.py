"""Each player's share of the win in Qwixx for three to five, before a roll. One network serves all.

Its first layer sees one row of one player. It adds up embeddings: of that row, of its partner that
runs the same way, of everyone's rows of that color, of the player, and of the whole table. The rows
are pooled for each player. Two more layers see a player beside the mean of all, and a softmax gives
the shares. So the values keep the game's symmetries, and the weights do not depend on the seats.

As in `value_network`, layers are gated, and every processor gives the same bits.
"""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dicegym.agents.neural.architectures import NumpyOps, Ops, Tensor, one_thread
from dicegym.common import vectors
from dicegym.common.bitsets import has
from dicegym.common.jit import Array, Record, jit_function, jit_inline
from dicegym.common.vectors import aligned_zeros, if_positive, rounded_product, store
from dicegym.envs.core.encoding import seat_after
from dicegym.envs.qwixx.rules import MAX_PLAYERS
from dicegym.envs.qwixx.sheets import ROWS
from dicegym.solvers.qwixx.sheets import CLOSED, ROW_STATES, row_state
from .outcomes import MAX_LEAD
from .value_network import LEAK, aligned, lead_codes

FEWEST_PLAYERS = 3
FEATURES, HIDDEN = 64, 32
WIDTH = 2 * FEATURES  # The gates, then what they let through.
HEAD = {"hidden0": FEATURES, "hidden1": HIDDEN}
"""Each layer's number of inputs."""
SEAT, LEAD, ABOVE_MEAN, INPUTS = range(ROWS, ROWS + 4)
"""A player's inputs start with the states of their rows."""

_PENALTIES = 4
_SEAT_STATES = (MAX_PLAYERS - FEWEST_PLAYERS + 1) * MAX_PLAYERS * _PENALTIES
_ROW_ROLES = {"own": 1.0, "partner": 0.5, "color": 0.3, "player": 0.4, "table": 0.15}
_SEAT_ROLES = {"own_seat": 1.0, "table_seat": 0.3}
"""Each role's scale. The more embeddings of it are added up, the smaller that is."""
_SIZES = [CLOSED + 1] * len(_ROW_ROLES) + [_SEAT_STATES] * len(_SEAT_ROLES) + [2 * MAX_LEAD + 1]
OWN, PARTNER, COLOR, PLAYER, TABLE, OWN_SEAT, TABLE_SEAT, LEADS, ABOVE_MEANS = (
    sum(_SIZES[:role]) for role in range(len(_SIZES) + 1)
)
"""Where each role starts among the embeddings."""

load, broadcast = vectors.constructors(FEATURES)
_load_half, _broadcast_half = vectors.constructors(HIDDEN)


@cache
def _codes() -> tuple[Array, Array]:
    """Code each state of a row, and each seat: its table, its place and its penalties."""
    free, crosses = np.array(ROW_STATES).T[:, :, None]
    steps = [free > np.arange(10), crosses > np.arange(10), crosses * (crosses + 1) / 30]
    rows = np.zeros((CLOSED + 1, 22), np.float32)
    rows[:-1, :-1], rows[-1, -1] = np.hstack(steps), 3
    table, place, penalties = np.indices((3, MAX_PLAYERS, _PENALTIES)).reshape(3, -1, 1)
    seats = np.hstack([table == np.arange(3), place > np.arange(4), penalties > np.arange(3)])
    return rows - rows.mean(0), (seats - seats.mean(0)).astype(np.float32)


def embeddings(ops: Ops) -> Tensor:
    """Compute the embeddings of all roles, one below the other."""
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
    """Write the inputs of each player, from `roller` on, who is about to roll."""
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
    """Find one half of an embedding in the memory of all."""
    return (role + index) * WIDTH + half


@jit_function
def first_layer(table: Array, inputs: Array, players: int, sums: Array) -> None:
    """Add up the embeddings for each player and row. `sums` is shaped (players, rows, width)."""
    for half in (0, FEATURES):
        everyone = broadcast(0)
        for place in range(players):
            everyone = everyone + load(table, start_of(TABLE_SEAT, inputs[place, SEAT], half))
            for row in range(ROWS):
                everyone = everyone + load(table, start_of(TABLE, inputs[place, row], half))
        for row in range(ROWS):  # The last player's sums hold these until it is their turn.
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
def leaky(gates: Any, vector: Any) -> Any:
    return if_positive(gates, vector, vector * broadcast(LEAK))


@jit_inline
def pooled_rows(sums: Array, place: int) -> Any:
    total = broadcast(0)
    for row in range(ROWS):
        gates = load(sums, start_of(ROWS * place, row, 0))
        values = load(sums, start_of(ROWS * place, row, FEATURES))
        total = total + rounded_product(leaky(gates, gates), values)
    return total


class TableNetwork(NamedTuple):
    """The weights as the kernels read them, with room to work in. Threads cannot share one."""

    table: Array
    hidden0: Array
    hidden1: Array
    """Each has a row for each input of a player, then for each of the mean, then the biases."""
    out: Array
    inputs: Array
    sums: Array
    features: Array
    """A row for each player, and one for their mean."""

    @classmethod
    def of(cls, weights: Mapping[str, Array]) -> "TableNetwork":
        # Reshaping refuses weights that do not fit, which the kernels would read past.
        precise = {name: array.astype(np.float64) for name, array in weights.items()}
        with one_thread():
            table = aligned(embeddings(NumpyOps(precise, "relu")).reshape(-1, WIDTH))
        head = []
        for name, inputs in HEAD.items():
            parts = [weights[f"{name}{part}.weight"].T for part in ("", "_mean")]
            bias = weights[f"{name}.bias"] + weights[f"{name}_mean.bias"]
            head.append(aligned(np.vstack([*parts, bias]).reshape(2 * inputs + 1, 2 * HIDDEN)))
        return cls(table, head[0], head[1], weights["out.weight"].reshape(HIDDEN), *_room())

    def with_own_room(self) -> "TableNetwork":
        return TableNetwork(self.table, self.hidden0, self.hidden1, self.out, *_room())


def _room() -> tuple[Array, Array, Array]:
    inputs = np.zeros((MAX_PLAYERS, INPUTS), np.int32)
    return inputs, aligned_zeros(MAX_PLAYERS, ROWS, WIDTH), aligned_zeros(MAX_PLAYERS + 1, FEATURES)


@jit_inline
def _add_products(total: Any, x: Array, weights: Array, first: int, count: int) -> Any:
    for n in range(count):
        total = total + rounded_product(
            broadcast(x[np.uintp(n)]), load(weights, (first + n) * FEATURES)
        )
    return total


@jit_inline
def _layer(weights: Array, features: Array, players: int, count: int) -> None:
    """Replace each player's `count` features by the layer's outputs."""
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
    """Write each seat's win share, in a game that goes on with the roll of `roller`."""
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
