"""The Bellman backup of solitaire Qwixx: the value of the best turn, averaged over all 6**6 rolls.

A turn uses at most one colored die. So once the white dice are fixed, each face of each colored die
has one value, its *offer*: the value of the best turn that uses that die. A roll is worth the
highest of its four offers, unless a white cross alone or a penalty is better. The colored dice are
independent, so there is no need to loop over their 6**4 rolls. For each of the 24 offers, it is
enough to count the rolls in which that offer is the highest. That count is a product with one
factor for each other die: the number of its faces with a lower offer.

The code handles 16 states at once, one in each SIMD lane: four sheets, each with four penalty
counts. A backup calls `clear_turns`, `list_turns` for each sheet, `count_ways` and `average_rolls`.
"""

from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.bitsets import has, lowest, without_lowest
from dicegym.common.compiled.jit import Array, Record, jit_function, jit_inline
from dicegym.common.compiled.vectors import (
    SIMD_WIDTH,
    aligned_zeros,
    broadcast,
    count_if_above,
    count_if_not_below,
    load,
    maximum,
    raise_four,
    store,
)
from dicegym.envs.qwixx.game import Qwixx
from dicegym.envs.qwixx.rules import enough_locks
from .sheets import closed_rows, open_cells
from .table import ValueTable, place_of
from .tallies import cross

PENALTIES_AT_ONCE = 4
SHEETS_AT_ONCE = SIMD_WIDTH // PENALTIES_AT_ONCE
_DICE, _FACES, _SUMS = 4, 6, 13
_OFFERS = _DICE * _FACES
_WHITES = np.array([(low, high) for low in range(1, 7) for high in range(low, 7)])
"""The 21 unordered pairs of white dice."""
_NO_CROSS = 0  # Stands in for the number of a white or color cross that is not made.
_IMPOSSIBLE = -1e30


class Scratch(NamedTuple):
    """One thread's working memory. The float32 arrays are flat, with one SIMD vector per entry."""

    turns: Array
    """The value of the best turn for each combination of crosses.

    It is indexed by the number of the white cross, the color of the color cross, and the number of
    the color cross.
    """
    offers: Array
    """The value of each offer, indexed by pair of white dice, colored die and face."""
    ways: Array
    """For each offer, the number of rolls of the other colored dice in which it is the highest."""
    floors: Array
    """The value of taking a penalty, which is always possible."""
    means: Array
    """The result for each lane, as float64."""
    partial: Array
    """The sum over the colored dice's rolls for one pair of white dice."""
    cells_of_dice: Array
    """By bit set of removed dice: the cells whose colored die is still in the game."""
    cells_after_white: Array
    """By white sum: the cells that a color cross can reach with white dice of that sum."""

    @classmethod
    def of(cls, game: Qwixx) -> "Scratch":
        def vectors(count: int) -> Array:
            return aligned_zeros(count * SIMD_WIDTH)

        colors = list(enumerate(game.rules_record["colors"].tolist()))
        usable = [
            sum(1 << cell for cell, color in colors if not has(removed, color))
            for removed in range(1 << _DICE)
        ]
        numbers = game.rules_record["numbers"].astype(np.int64)
        in_reach = np.zeros((_SUMS, len(numbers)), np.int64)
        in_reach[_NO_CROSS] = 1
        for low, high in _WHITES:
            in_reach[low + high] |= (low < numbers) & (numbers <= high + _FACES)
        offers = len(_WHITES) * _OFFERS
        return cls(
            turns=vectors(_SUMS * _DICE * _SUMS),
            offers=vectors(offers),
            ways=vectors(offers),
            floors=vectors(1),
            means=np.zeros(SIMD_WIDTH),
            partial=vectors(1),
            cells_of_dice=np.array(usable, np.int64),
            cells_after_white=(in_reach << np.arange(len(numbers))).sum(1),
        )


@jit_inline
def _turn(white: int, color: int, number: int) -> int:
    """Return the index in `Scratch.turns` at which a turn's vector starts."""
    return ((white * _DICE + color) * _SUMS + number) * SIMD_WIDTH


@jit_inline
def _offer(pair: int, die: int, face: int) -> int:
    """Return the index in `Scratch.offers` and `Scratch.ways` at which an offer's vector starts."""
    return (pair * _OFFERS + die * _FACES + face) * SIMD_WIDTH


@jit_function
def clear_turns(scratch: Scratch) -> None:
    """Mark every turn as impossible in all lanes."""
    for start in range(0, len(scratch.turns), SIMD_WIDTH):
        store(scratch.turns, start, broadcast(_IMPOSSIBLE))


@jit_function
def list_turns(
    rules: Record,
    table: ValueTable,
    scratch: Scratch,
    lane: int,
    sheet: int,
    tally: int,
    penalties: int,
) -> None:
    """Write the value of every turn that a sheet allows into `scratch.turns`.

    This fills the four lanes from `lane` on, for `penalties` and the next three numbers of
    penalties. A number of penalties that would end the game has no column in the table. The lane
    for such a number gets unrelated values from the table's next row, and is never read.
    """
    width = table.values.shape[1]
    whites = open_cells(rules, sheet)
    white, crossed, tallied, gained = _NO_CROSS, sheet, tally, 0
    # The first pass makes no white cross. Each later pass starts with one possible white cross.
    while True:
        closed = closed_rows(crossed)
        cells = open_cells(rules, crossed) & scratch.cells_of_dice[rules.removed_dice[closed]]
        cells &= 0 if enough_locks(rules, closed) else scratch.cells_after_white[white]
        while cells:
            cell, cells = lowest(cells), without_lowest(cells)
            after, count, gain = cross(rules, table.pairs, crossed, tallied, cell)
            turn = _turn(white, rules.colors[cell], rules.numbers[cell]) + lane
            source = place_of(table, after, count) * width + penalties
            raise_four(scratch.turns, turn, table.values, source, gained + gain)
        if not whites:
            return
        cell, whites = lowest(whites), without_lowest(whites)
        white = rules.numbers[cell]
        crossed, tallied, gained = cross(rules, table.pairs, sheet, tally, cell)
        source = place_of(table, crossed, tallied) * width + penalties
        raise_four(scratch.turns, _turn(white, 0, _NO_CROSS) + lane, table.values, source, gained)


@jit_function
def count_ways(scratch: Scratch) -> None:
    """Compute `scratch.offers` and `scratch.ways` from `scratch.turns`."""
    turns, offers = scratch.turns, scratch.offers
    for pair in range(len(_WHITES)):
        low, high = _WHITES[pair, 0], _WHITES[pair, 1]
        for die in range(_DICE):
            for face in range(_FACES):
                best = broadcast(_IMPOSSIBLE)
                for white in (_NO_CROSS, low + high):
                    best = maximum(best, load(turns, _turn(white, die, low + face + 1)))
                    best = maximum(best, load(turns, _turn(white, die, high + face + 1)))
                store(offers, _offer(pair, die, face), best)
        for die in range(_DICE):
            for face in range(_FACES):
                own, ways = load(offers, _offer(pair, die, face)), broadcast(1.0)
                # A tie goes to the earlier die, so that each roll is counted once.
                for other in range(die):
                    count = broadcast(0.0)
                    for its in range(_FACES):
                        count = count_if_above(count, own, load(offers, _offer(pair, other, its)))
                    ways = ways * count
                for other in range(die + 1, _DICE):
                    count = broadcast(0.0)
                    for its in range(_FACES):
                        rival = load(offers, _offer(pair, other, its))
                        count = count_if_not_below(count, own, rival)
                    ways = ways * count
                store(scratch.ways, _offer(pair, die, face), ways)


@jit_function
def average_rolls(scratch: Scratch) -> None:
    """Compute `scratch.means` from the offers, their counts and `scratch.floors`.

    An offer is replaced by the value of a white cross alone or of a penalty, if that is higher.
    """
    for lane in range(SIMD_WIDTH):
        scratch.means[lane] = 0.0
    for pair in range(len(_WHITES)):
        low, high = _WHITES[pair, 0], _WHITES[pair, 1]
        white_alone = load(scratch.turns, _turn(low + high, 0, _NO_CROSS))
        floor, total = maximum(load(scratch.floors, 0), white_alone), broadcast(0.0)
        for offer in range(_offer(pair, 0, 0), _offer(pair + 1, 0, 0), SIMD_WIDTH):
            total = total + load(scratch.ways, offer) * maximum(load(scratch.offers, offer), floor)
        store(scratch.partial, 0, total)
        weight = (1 if low == high else 2) / 6**6
        for lane in range(SIMD_WIDTH):
            scratch.means[lane] += weight * scratch.partial[lane]
