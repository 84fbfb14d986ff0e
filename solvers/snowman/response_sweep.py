"""The kernel of the best response: a Bellman backup of tiles against all of the agent's states.

`tiles` explains tiles, slots and places. Each lane of a vector belongs to one responder state.
Arrays of vectors are flat, with one vector for each of the agent's states, afterstates or places.
"""

from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array, jit_function, jit_inline, kernel
from dicegym.common.compiled.vectors import (
    SIMD_WIDTH,
    Vector,
    aligned_zeros,
    broadcast,
    if_positive,
    load,
    maximum,
    store,
)
from .states import Moves
from .tiles import FLICK, PLAIN, TiledPolicy, Tiles

RISE, FALL, STALL = range(3)
"""The modes of a sweep.

`RISE` only raises values, starting from a lower bound. `FALL` only lowers them, starting from an
upper bound. `STALL` sets a value to -1 if the responder cannot be sure to keep the round going
forever, and leaves it at 0 otherwise.
"""
_SLACK = 1e-6
"""The gain that an action needs to replace the stored one.

Without this margin, rounding could replace an action that makes progress by a loop of equal value.
"""
_WAITING_PASSES = 3
"""How often waiting is backed up in one sweep. Each pass looks at least one more tick ahead."""


class Scratch(NamedTuple):
    """One thread's working memory, as arrays of vectors."""

    spared: Array
    """By the agent's next state: the value after the responder's option, if no snowball hits it."""
    struck: Array
    """By the agent's next state: the value if a snowball hits the responder."""
    expected: Array
    """By the agent's afterstate: the mean of `spared`."""
    best: Array
    """By place: the value of the best option tried so far."""
    best_action: Array
    """By place: the action of that option."""

    @classmethod
    def empty(cls, moves: Moves) -> "Scratch":
        return cls(*aligned_zeros(len(cls._fields), len(moves.starts) * SIMD_WIDTH))


@jit_inline
def _at(index: int) -> np.uint64:
    """Return where a vector starts in a flat array. Unsigned indices need no sign check."""
    return np.uint64(index) * np.uint64(SIMD_WIDTH)


@jit_function
def _to_lanes(table: Array, rows: Array, vectors: Array) -> None:
    """Transpose 16 rows of `table` into `vectors`, so that lane i holds the row `rows[i]`."""
    for lane in range(0, SIMD_WIDTH, 4):
        a, b = table[rows[lane]], table[rows[lane + 1]]
        c, d = table[rows[lane + 2]], table[rows[lane + 3]]
        for state in range(len(a)):
            four = vectors[_at(state) + np.uint64(lane) :]
            four[0], four[1], four[2], four[3] = a[state], b[state], c[state], d[state]


@jit_inline
def _mean(moves: Moves, after: int, vectors: Array) -> Vector:
    """Return the weighted mean of the vectors of the states that an afterstate leads to."""
    total: Vector = broadcast(0.0)
    for entry in range(np.uint64(moves.starts[after]), np.uint64(moves.starts[after + 1])):
        total = total + broadcast(moves.probs[entry]) * load(vectors, _at(moves.targets[entry]))
    return total


@jit_inline
def _mixed(this: Vector, other: Vector, share: Vector) -> Vector:
    """Interpolate linearly from `this` to `other`."""
    mixed: Vector = this + share * (other - this)
    return mixed


@jit_inline
def _option_value(
    moves: Moves,
    policy: TiledPolicy,
    work: Scratch,
    tile: int,
    place: int,
    hit_prob: Vector,
    flicks: bool,
    waits: bool,
) -> Vector:
    """Return the value of one responder option against the agent's policy at one place.

    `flicks`, `waits` and `hit_prob` describe the responder's option. Places must be visited in
    order, because each adds the afterstates that it is the first to need to `work.expected`.

    If both players wait, the state repeats. So the value of waiting leaves out the agent's waiting,
    and renormalizes its other options. If the agent always waits, the value is 0.
    """
    starts, afterstates = policy.afterstate_starts[tile], policy.afterstates[tile]
    for entry in range(starts[place], starts[place + 1]):
        store(work.expected, _at(afterstates[entry]), _mean(moves, afterstates[entry], work.spared))
    starts, options = policy.option_starts[tile], moves.options[policy.order[place]]
    played, probs = policy.options[tile], policy.probs[tile]
    total = weight = broadcast(0.0)
    for entry in range(starts[place], starts[place + 1]):
        theirs = options[played[entry]]
        if waits and theirs.waits:
            continue
        value = load(work.expected, _at(theirs.after))
        if flicks:
            hit = load(work.expected, _at(theirs.after_hit))
            value = _mixed(value, hit, broadcast(theirs.hit_prob))
        if theirs.flicks:
            struck = _mean(moves, theirs.after, work.struck)
            if flicks:
                hit = _mean(moves, theirs.after_hit, work.struck)
                struck = _mixed(struck, hit, broadcast(theirs.hit_prob))
            value = _mixed(value, struck, hit_prob)
        prob = load(probs, _at(entry))
        total, weight = total + prob * value, weight + prob
    mean: Vector = if_positive(weight, total / weight, weight) if waits else total
    return mean


@jit_inline
def _try_slot(
    moves: Moves,
    tiles: Tiles,
    policy: TiledPolicy,
    work: Scratch,
    tile: int,
    slot: int,
    flicks: bool,
) -> None:
    """Evaluate one slot's options at every place, and update `work.best` where they are better."""
    hit_prob, action = load(tiles.hit_prob[tile, slot], 0), load(tiles.action[tile, slot], 0)
    barred = load(tiles.barred[tile, slot], 0)
    for place in range(len(policy.order)):
        value = barred + _option_value(moves, policy, work, tile, place, hit_prob, flicks, False)
        if not flicks or moves.can_be_hit[policy.order[place]]:
            best, kept = load(work.best, _at(place)), load(work.best_action, _at(place))
            store(work.best_action, _at(place), if_positive(value - best, action, kept))
            store(work.best, _at(place), maximum(value, best))


@jit_function
def _try_waiting(
    moves: Moves,
    tiles: Tiles,
    policy: TiledPolicy,
    work: Scratch,
    tile: int,
    actions: Array,
    mode: int,
) -> None:
    """Compare waiting with the best other option, and write the new values into `work.spared`.

    A responder who waits and is not hit stays in its state, so `work.spared` holds this tile's own
    values. They are updated in place, and later places already use the new values.
    """
    slot = tiles.slots[tile] - 1
    hit_prob, wait = load(tiles.hit_prob[tile, slot], 0), load(tiles.action[tile, slot], 0)
    barred, zero = load(tiles.barred[tile, slot], 0), broadcast(0.0)
    for place in range(len(policy.order)):
        value = barred + _option_value(moves, policy, work, tile, place, hit_prob, False, True)
        best, at = load(work.best, _at(place)), _at(policy.order[place])
        action = if_positive(value - best, wait, load(work.best_action, _at(place)))
        value, old = maximum(value, best), load(work.spared, at)
        if mode == RISE:
            gain = value - old - broadcast(_SLACK)
            store(work.spared, at, if_positive(gain, value, old))
            store(actions, at, if_positive(gain, action, load(actions, at)))
            continue
        if mode == STALL:
            value = if_positive(zero - value, broadcast(-1.0), zero)
            store(actions, at, action)
        store(work.spared, at, if_positive(old - value, value, old))


@jit_inline
def _any_lane_has(tiles: Tiles, tile: int, slot: int) -> bool:
    """Return whether any state of the tile has the option in this slot."""
    has = False
    for barred in tiles.barred[tile, slot]:
        has |= barred == 0
    return has


@kernel
def update_tiles(
    numbers: Array,
    moves: Moves,
    tiles: Tiles,
    policy: TiledPolicy,
    halfway: Array,
    values: Array,
    actions: Array,
    mode: int,
    work: Scratch,
) -> float:
    """Back up the tiles `numbers`, update `values` and `actions`, and return the largest change.

    `halfway` holds the values averaged over each of the responder's afterstates.
    """
    change = np.float32(0)
    for tile in numbers:
        own, last = tiles.states[tile], tiles.slots[tile] - 1
        for place in range(len(policy.order)):
            store(work.best, _at(place), broadcast(-2.0))
        for slot in range(FLICK if _any_lane_has(tiles, tile, FLICK) else PLAIN, last):
            _to_lanes(halfway, tiles.after[tile, slot], work.spared)
            # A hit has the same result for every option but a flick, so two slots are enough.
            if slot <= PLAIN and moves.can_be_hit[own[0]]:
                _to_lanes(halfway, tiles.after_hit[tile, slot], work.struck)
            if slot == FLICK:
                _try_slot(moves, tiles, policy, work, tile, slot, True)
            else:
                _try_slot(moves, tiles, policy, work, tile, slot, False)
        _to_lanes(values, own, work.spared)
        for _ in range(_WAITING_PASSES if _any_lane_has(tiles, tile, last) else 1):
            _try_waiting(moves, tiles, policy, work, tile, actions[tile], mode)
        for lane in range(SIMD_WIDTH):
            row = values[own[lane]]
            for state in range(len(row)):
                value = work.spared[_at(state) + np.uint64(lane)]
                change, row[state] = max(change, abs(value - row[state])), value
    return float(change)
