"""One Bellman backup of a tile of the responder's states, against all of the agent's.

Arrays of vectors are flat, with a vector for each of the agent's states or afterstates.
"""

from typing import Any, NamedTuple

import numpy as np

from dicegym.common.jit import Array, jit_function, jit_inline, kernel
from dicegym.common.vectors import (
    SIMD_WIDTH,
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
"""Values rise from below, fall from above, or fall to -1 where the round has to end."""
_SLACK = 1e-6  # Without it, rounding could swap a way forward for a loop of the same value.
_WAITING_PASSES = 3


class Scratch(NamedTuple):
    spared: Array
    """The values after one of the responder's options, by the agent's next state."""
    struck: Array
    """The same, if a snowball hits the responder."""
    expected: Array
    """`spared`, averaged over each of the agent's afterstates."""
    best: Array
    best_action: Array

    @classmethod
    def empty(cls, moves: Moves) -> "Scratch":
        return cls(*aligned_zeros(len(cls._fields), len(moves.starts) * SIMD_WIDTH))


@jit_inline
def _at(index: Any) -> Any:
    """Unsigned indices spare the check for negative ones."""
    return np.uint64(index) * np.uint64(SIMD_WIDTH)


@jit_function
def _to_lanes(table: Array, rows: Array, vectors: Array) -> None:
    for lane in range(0, SIMD_WIDTH, 4):
        a, b = table[rows[lane]], table[rows[lane + 1]]
        c, d = table[rows[lane + 2]], table[rows[lane + 3]]
        for state in range(len(a)):
            four = vectors[_at(state) + np.uint64(lane) :]
            four[0], four[1], four[2], four[3] = a[state], b[state], c[state], d[state]


@jit_inline
def _mean(moves: Moves, after: Any, vectors: Array) -> Any:
    total = broadcast(0.0)
    for entry in range(np.uint64(moves.starts[after]), np.uint64(moves.starts[after + 1])):
        total = total + broadcast(moves.probs[entry]) * load(vectors, _at(moves.targets[entry]))
    return total


@jit_inline
def _mixed(this: Any, other: Any, share: Any) -> Any:
    return this + share * (other - this)


@jit_inline
def _option_value(
    moves: Moves,
    policy: TiledPolicy,
    work: Scratch,
    tile: int,
    place: int,
    hit_prob: Any,
    flicks: bool,
    waits: bool,
) -> Any:
    """Both waiting repeats the state, so that case is left out and the rest scaled up."""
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
    return if_positive(weight, total / weight, weight) if waits else total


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
    """Settle the values in `work.spared`. Waiting leads to this tile, so they count at once."""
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
    """Update `values` and the `actions` that earn them, and return the largest change.

    `halfway` has the values averaged over each of the responder's afterstates.
    """
    change = np.float32(0)
    for tile in numbers:
        own, last = tiles.states[tile], tiles.slots[tile] - 1
        for place in range(len(policy.order)):
            store(work.best, _at(place), broadcast(-2.0))
        for slot in range(FLICK if _any_lane_has(tiles, tile, FLICK) else PLAIN, last):
            _to_lanes(halfway, tiles.after[tile, slot], work.spared)
            # A hit does the same to a player whatever they do, unless they flick.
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
