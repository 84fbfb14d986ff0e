"""The kernel of the best response: a Bellman backup of tiles against all of the agent's states.

`tiles` explains tiles, slots and places. Each lane of a vector belongs to one responder state.
Arrays of vectors are flat, with one vector for each of the agent's states, afterstates or places.
While plain options are tried, `spared` and `expected` hold bundles of vectors, one for each slot.
"""

from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array, as_int, jit_function, jit_inline, kernel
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
from .shuffles import BUNDLE, broadcast_bundle, load_bundle, repeat, transpose
from .states import Moves
from .tiles import FLICK, PLAIN, WAIT, TiledPolicy, Tiles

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


class Scratch(NamedTuple):
    """One thread's working memory. All arrays but the last two hold vectors or bundles."""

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
    bundle: Array
    """Room for one bundle, to put it together or to take it apart."""
    row_starts: Array
    """For `transpose`: where a tile's rows start in a table."""
    vector_starts: Array
    """For `transpose`: where consecutive vectors start in an array of vectors or bundles."""

    @classmethod
    def empty(cls, moves: Moves) -> "Scratch":
        vectors = aligned_zeros(len(cls._fields) - 2, len(moves.starts) * BUNDLE * SIMD_WIDTH)
        return cls(*vectors, *np.zeros((2, SIMD_WIDTH), np.int64))


@jit_inline
def _at(index: int) -> np.uint64:
    """Return where a vector starts in a flat array. Unsigned indices need no sign check."""
    return np.uint64(index) * np.uint64(SIMD_WIDTH)


@jit_inline
def _bundle_at(index: int) -> np.uint64:
    """Return where a bundle starts in a flat array."""
    return _at(index) * np.uint64(BUNDLE)


@jit_inline
def _set_starts(work: Scratch, rows: Array, length: int, stride: int) -> None:
    """Prepare `transpose` for table rows of this length, and for vectors `stride` numbers apart."""
    for lane in range(SIMD_WIDTH):
        work.row_starts[lane], work.vector_starts[lane] = rows[lane] * length, lane * stride


@jit_function
def _to_lanes(work: Scratch, table: Array, rows: Array, vectors: Array, stride: int) -> None:
    """Transpose 16 rows of `table` into `vectors`, so that lane i holds the row `rows[i]`.

    The vectors are written `stride` numbers apart.
    """
    length = table.shape[1]
    _set_starts(work, rows, length, stride)
    for start in range(0, length, SIMD_WIDTH):
        first = min(start, length - SIMD_WIDTH)  # The last square overlaps the one before it.
        transpose(table, work.row_starts, first, vectors, work.vector_starts, first * stride)


@jit_function
def _from_lanes(work: Scratch, vectors: Array, table: Array, rows: Array) -> None:
    """Transpose `vectors` back into 16 rows of `table`."""
    length = table.shape[1]
    _set_starts(work, rows, length, SIMD_WIDTH)
    for start in range(0, length, SIMD_WIDTH):
        first = min(start, length - SIMD_WIDTH)
        transpose(vectors, work.vector_starts, first * SIMD_WIDTH, table, work.row_starts, first)


@jit_inline
def _mean(moves: Moves, after: int, vectors: Array) -> Vector:
    """Return the weighted mean of the vectors of the states that an afterstate leads to."""
    total: Vector = broadcast(0.0)
    for entry in range(np.uint64(moves.starts[after]), np.uint64(moves.starts[after + 1])):
        total = total + broadcast(moves.probs[entry]) * load(vectors, _at(moves.targets[entry]))
    return total


@jit_inline
def _bundle_mean(moves: Moves, after: int, bundles: Array) -> Vector:
    """Return what `_mean` does, for an array of bundles."""
    total: Vector = broadcast_bundle(0.0)
    for entry in range(np.uint64(moves.starts[after]), np.uint64(moves.starts[after + 1])):
        bundle = load_bundle(bundles, _bundle_at(moves.targets[entry]))
        total = total + broadcast_bundle(moves.probs[entry]) * bundle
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
) -> Vector:
    """Return the value of flicking, or else of waiting, against the agent's policy at one place.

    `hit_prob` is the probability that a flick hits the responder. Places must be visited in order,
    because each adds the afterstates that it is the first to need to `work.expected`.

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
        if theirs.waits and not flicks:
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
    mean: Vector = total if flicks else if_positive(weight, total / weight, weight)
    return mean


@jit_inline
def _keep_if_better(work: Scratch, place: int, value: Vector, action: Vector) -> None:
    """Update `work.best` and its action in the lanes where `value` is higher."""
    best, kept = load(work.best, _at(place)), load(work.best_action, _at(place))
    store(work.best_action, _at(place), if_positive(value - best, action, kept))
    store(work.best, _at(place), maximum(value, best))


@jit_function
def _try_flicking(
    moves: Moves, tiles: Tiles, policy: TiledPolicy, work: Scratch, tile: int
) -> None:
    """Evaluate flicking at every place, and update `work.best` where it is legal and better."""
    hit_prob, action = load(tiles.hit_prob[tile, FLICK], 0), load(tiles.action[tile, FLICK], 0)
    barred = load(tiles.barred[tile, FLICK], 0)
    for place in range(len(policy.order)):
        value = barred + _option_value(moves, policy, work, tile, place, hit_prob, True)
        if moves.can_be_hit[policy.order[place]]:
            _keep_if_better(work, place, value, action)


@jit_function
def _try_plain_slots(
    moves: Moves,
    tiles: Tiles,
    policy: TiledPolicy,
    halfway: Array,
    work: Scratch,
    tile: int,
    first: int,
) -> None:
    """Evaluate a bundle of slots from `first` on, and update `work.best` where they are better.

    Most of the time goes into walking through the agent's lists, which a bundle does only once.
    """
    count = min(BUNDLE, tiles.slots[tile] - first)
    for part in range(count):
        rows, start = tiles.after[tile, first + part], _at(part)
        _to_lanes(work, halfway, rows, work.spared[start:], BUNDLE * SIMD_WIDTH)
        store(work.bundle, start, load(tiles.hit_prob[tile, first + part], 0))
    hit_probs = load_bundle(work.bundle, 0)
    afterstates, afterstate_starts = policy.afterstates[tile], policy.afterstate_starts[tile]
    played, probs, starts = policy.options[tile], policy.probs[tile], policy.option_starts[tile]
    for place in range(len(policy.order)):
        for entry in range(afterstate_starts[place], afterstate_starts[place + 1]):
            after = afterstates[entry]
            store(work.expected, _bundle_at(after), _bundle_mean(moves, after, work.spared))
        options, total = moves.options[policy.order[place]], broadcast_bundle(0.0)
        for entry in range(starts[place], starts[place + 1]):
            theirs = options[played[entry]]
            value = load_bundle(work.expected, _bundle_at(theirs.after))
            if theirs.flicks:
                value = _mixed(value, repeat(_mean(moves, theirs.after, work.struck)), hit_probs)
            total = total + repeat(load(probs, _at(entry))) * value
        store(work.bundle, 0, total)
        for part in range(count):
            action = load(tiles.action[tile, first + part], 0)
            _keep_if_better(work, place, load(work.bundle, _at(part)), action)


@jit_function
def _try_waiting(
    moves: Moves,
    tiles: Tiles,
    policy: TiledPolicy,
    work: Scratch,
    tile: int,
    all_actions: Array,
    mode: int,
) -> Vector:
    """Compare waiting with the best other option, and write the new values into `work.spared`.

    A responder who waits and is not hit stays in its state, so `work.spared` holds this tile's own
    values. They are updated in place, and later places already use the new values. Return each
    lane's largest change.
    """
    hit_prob, wait = load(tiles.hit_prob[tile, WAIT], 0), load(tiles.action[tile, WAIT], 0)
    barred, can_wait = load(tiles.barred[tile, WAIT], 0), _any_lane_has(tiles, tile, WAIT)
    zero, actions = broadcast(0.0), all_actions[tile]
    change: Vector = zero
    for place in range(len(policy.order)):
        if can_wait:
            value = barred + _option_value(moves, policy, work, tile, place, hit_prob, False)
            _keep_if_better(work, place, value, wait)
        value, action = load(work.best, _at(place)), load(work.best_action, _at(place))
        at = _at(policy.order[place])
        old = load(work.spared, at)
        if mode == RISE:
            gain = value - old - broadcast(_SLACK)
            value = if_positive(gain, value, old)
            store(actions, at, if_positive(gain, action, load(actions, at)))
        else:
            if mode == STALL:
                value = if_positive(zero - value, broadcast(-1.0), zero)
                store(actions, at, action)
            value = if_positive(old - value, value, old)
        store(work.spared, at, value)
        change = maximum(change, maximum(value - old, old - value))
    return change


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
    stride, changes = as_int(SIMD_WIDTH), broadcast(0.0)
    for tile in numbers:
        own = tiles.states[tile]
        for place in range(len(policy.order)):
            store(work.best, _at(place), broadcast(-2.0))
        if _any_lane_has(tiles, tile, FLICK):
            _to_lanes(work, halfway, tiles.after[tile, FLICK], work.spared, stride)
            if moves.can_be_hit[own[0]]:
                _to_lanes(work, halfway, tiles.after_hit[tile, FLICK], work.struck, stride)
            _try_flicking(moves, tiles, policy, work, tile)
        if moves.can_be_hit[own[0]]:  # A hit has the same result for every option but a flick.
            _to_lanes(work, halfway, tiles.after_hit[tile, PLAIN], work.struck, stride)
        for first in range(PLAIN, tiles.slots[tile], BUNDLE):
            _try_plain_slots(moves, tiles, policy, halfway, work, tile, first)
        _to_lanes(work, values, own, work.spared, stride)
        changes = maximum(changes, _try_waiting(moves, tiles, policy, work, tile, actions, mode))
        _from_lanes(work, work.spared, values, own)
    store(work.bundle, 0, changes)
    change = 0.0
    for lane in range(SIMD_WIDTH):
        change = max(change, work.bundle[lane])
    return change
