"""The table of state values for solitaire Qwixx: its layout in memory, and its form in the cache.

A state consists of a sheet (see `sheets`), a tally (see `tallies`) and a number of penalties. Each
(sheet, tally) pair has one row of the table, with a column for each number of penalties. The index
of that row is called the pair's *place*. The classic game has no tallies, so the sheet's integer is
used as the place. In a variant, a row for every tally of every sheet would not fit in memory. So
each sheet gets consecutive places only for the tallies that can occur with that sheet and that
affect its value.
"""

from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array, Record, jit_inline, kernel
from dicegym.common.errors import InputError
from dicegym.envs.qwixx.game import Qwixx
from dicegym.envs.qwixx.rules import enough_locks
from dicegym.envs.qwixx.variants.catalog import CLASSIC
from dicegym.solvers.cache import cache_folder
from .sheets import SHEETS, closed_rows, exists, is_canonical, permuted, symmetries_of
from .tallies import ALL_PAIRS, NUM_PAIRS, pair_cells, possible_tallies, row_facts

_LAYOUT = np.dtype(
    [("start", "i4"), ("low", "i1"), ("high", "i1"), ("in_doubt", "i1"), ("alive", "i1")]
)
"""A sheet's first place, followed by the four results of `possible_tallies`."""
_SPARE_PLACES = 3  # Padding at the end of the table, because the solver reads four values at once.
_SETS = np.arange(ALL_PAIRS + 1)
_IS_SUBSET = (_SETS & ~_SETS[:, None]) == 0
_SUBSETS_BELOW = np.pad(_IS_SUBSET.cumsum(1), [(0, 0), (1, 0)]).astype(np.int8)
"""Entry `[s, n]` counts the subsets of the bit set `s` that are below `n` as integers.

So if `n` is a subset of `s`, the entry is its rank among the subsets. The last column counts all of
them.
"""


class ValueTable(NamedTuple):
    """The expected points still to come in each state, before the roll and under optimal play.

    These points include everything that `points_at_the_end` will count when the game ends.
    """

    values: Array
    """The values, as float32 with the shape (places, penalties)."""
    layout: Array
    """A `_LAYOUT` record for each sheet. It is empty in the classic game."""
    pairs: Array
    """The result of `pair_cells`."""


@jit_inline
def place_of(table: ValueTable, sheet: int, tally: int) -> int:
    """Return the row of `table.values` for a sheet and a tally.

    A tally that cannot occur with the sheet is replaced by a tally that can, so the result is
    always in bounds.
    """
    if not len(table.layout):
        return sheet
    entry = table.layout[sheet]
    count = min(max(tally >> NUM_PAIRS, entry.low), entry.high)
    ranks = _SUBSETS_BELOW[entry.in_doubt]
    first = entry.start + (count - entry.low) * ranks[ALL_PAIRS + 1]
    return int(first + ranks[tally & entry.in_doubt])


@jit_inline
def list_tallies(table: ValueTable, sheet: int, tallies: Array) -> int:
    """Write one tally for each of a sheet's places into `tallies`, and return their number."""
    if not len(table.layout):
        tallies[0] = 0
        return 1
    entry, listed = table.layout[sheet], 0
    for count in range(entry.low, entry.high + 1):
        for pairs in range(entry.in_doubt + 1):
            if not pairs & ~entry.in_doubt:
                tallies[listed] = (count << NUM_PAIRS) | pairs | entry.alive
                listed += 1
    return listed


@kernel
def _assign_places(rules: Record, facts: Array, layout: Array) -> int:
    """Fill in the `layout` record of every sheet, and return the total number of places."""
    places = 0
    for sheet in range(SHEETS):
        if exists(sheet):
            low, high, in_doubt, alive = possible_tallies(rules, facts, sheet)
            entry = layout[sheet]
            entry.start, entry.low, entry.high = places, low, high
            entry.in_doubt, entry.alive = in_doubt, alive
            places += (high - low + 1) * _SUBSETS_BELOW[in_doubt, ALL_PAIRS + 1]
    return places + _SPARE_PLACES


def _layout(game: Qwixx) -> tuple[Array, int]:
    """Return the table's `layout` array, and its number of places."""
    if game.kind == CLASSIC:
        return np.zeros(0, _LAYOUT), SHEETS
    layout = np.zeros(SHEETS, _LAYOUT)
    return layout, _assign_places(game.rules_record, row_facts(game), layout)


def bytes_needed(game: Qwixx) -> int:
    """Return the size of the game's table in memory."""
    layout, places = _layout(game)
    return int(layout.nbytes + places * game.rules["penalties_to_end"] * 4)


def empty_table(game: Qwixx) -> ValueTable:
    layout, places = _layout(game)
    values = np.zeros((places, game.rules["penalties_to_end"]), np.float32)
    return ValueTable(values, layout, pair_cells(game))


@kernel
def _list_distinct(rules: Record, symmetries: Array, sheets: Array) -> int:
    """Write the canonical sheets of unfinished games into `sheets`, and return their number."""
    count = 0
    for sheet in range(SHEETS):
        in_play = exists(sheet) and not enough_locks(rules, closed_rows(sheet))
        if in_play and is_canonical(sheet, symmetries):
            sheets[count] = sheet
            count += 1
    return count


@kernel
def _unpack(sheets: Array, packed: Array, symmetries: Array, values: Array) -> None:
    """Copy each canonical sheet's values to all of its symmetric copies."""
    for order in symmetries:
        for index, sheet in enumerate(sheets):
            for penalties in range(packed.shape[1]):
                values[permuted(sheet, order), penalties] = packed[index, penalties]


def _distinct_sheets(game: Qwixx) -> Array:
    sheets = np.empty(SHEETS, np.int32)
    return sheets[: _list_distinct(game.rules_record, symmetries_of(game), sheets)]


def pack(game: Qwixx, table: ValueTable) -> Array:
    """Return the array to cache. The classic game keeps only its canonical sheets."""
    return table.values[_distinct_sheets(game)] if game.kind == CLASSIC else table.values


def unpack(game: Qwixx, packed: Array) -> ValueTable:
    """Rebuild the table from the cached array that `pack` made."""
    table = empty_table(game)  # Its zeros take no memory until they are written.
    sheets = _distinct_sheets(game) if game.kind == CLASSIC else table.values
    if packed.shape != (len(sheets), table.values.shape[1]) or packed.dtype != np.float32:
        raise InputError(
            f"the cached solution does not fit its rules: delete the files in {cache_folder()}"
        )
    if game.kind != CLASSIC:
        return table._replace(values=packed)
    _unpack(sheets, packed, symmetries_of(game), table.values)
    return table
