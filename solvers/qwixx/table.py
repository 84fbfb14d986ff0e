"""Where the value of each state of solitaire Qwixx is kept, in memory and in the cache."""

from typing import NamedTuple

import numpy as np

from dicegym.common.errors import InputError
from dicegym.common.jit import Array, Record, jit_inline, kernel
from dicegym.envs.qwixx.game import Qwixx
from dicegym.envs.qwixx.rules import enough_locks
from dicegym.envs.qwixx.variants import CLASSIC
from dicegym.solvers.cache import cache_folder
from .sheets import SHEETS, closed_rows, exists, is_canonical, permuted, symmetries_of
from .tallies import ALL_PAIRS, NUM_PAIRS, pair_cells, possible_tallies, row_facts

_LAYOUT = np.dtype(
    [("start", "i4"), ("low", "i1"), ("high", "i1"), ("in_doubt", "i1"), ("alive", "i1")]
)
_SPARE_PLACES = 3  # The solver reads four values at once.
_SETS = np.arange(ALL_PAIRS + 1)
_IS_SUBSET = (_SETS & ~_SETS[:, None]) == 0
_SUBSETS_BELOW = np.pad(_IS_SUBSET.cumsum(1), [(0, 0), (1, 0)]).astype(np.int8)
"""For a set of pairs and a number: how many of its subsets are lower. That ranks the subsets."""


class ValueTable(NamedTuple):
    """The points still to come under best play, before the roll, with `points_at_the_end`."""

    values: Array
    """float32 (places, penalties)."""
    layout: Array
    """For each sheet, its first place and its `possible_tallies`, which have a place each.

    It is empty in the classic game, where a sheet is its own place.
    """
    pairs: Array
    """As from `pair_cells`."""


@jit_inline
def place_of(table: ValueTable, sheet: int, tally: int) -> int:
    """Any tally has a place of its sheet, even one that no game has."""
    if not len(table.layout):
        return sheet
    entry = table.layout[sheet]
    count = min(max(tally >> NUM_PAIRS, entry.low), entry.high)
    ranks = _SUBSETS_BELOW[entry.in_doubt]
    first = entry.start + (count - entry.low) * ranks[ALL_PAIRS + 1]
    return int(first + ranks[tally & entry.in_doubt])


@jit_inline
def list_tallies(table: ValueTable, sheet: int, tallies: Array) -> int:
    """Write a tally for each of a sheet's places, and count them."""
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
    """The layout, and the number of places."""
    if game.kind == CLASSIC:
        return np.zeros(0, _LAYOUT), SHEETS
    layout = np.zeros(SHEETS, _LAYOUT)
    return layout, _assign_places(game.rules_record, row_facts(game), layout)


def bytes_needed(game: Qwixx) -> int:
    layout, places = _layout(game)
    return int(layout.nbytes + places * game.rules["penalties_to_end"] * 4)


def empty_table(game: Qwixx) -> ValueTable:
    layout, places = _layout(game)
    values = np.zeros((places, game.rules["penalties_to_end"]), np.float32)
    return ValueTable(values, layout, pair_cells(game))


@kernel
def _list_distinct(rules: Record, symmetries: Array, sheets: Array) -> int:
    count = 0
    for sheet in range(SHEETS):
        in_play = exists(sheet) and not enough_locks(rules, closed_rows(sheet))
        if in_play and is_canonical(sheet, symmetries):
            sheets[count] = sheet
            count += 1
    return count


@kernel
def _unpack(sheets: Array, packed: Array, symmetries: Array, values: Array) -> None:
    for order in symmetries:
        for index, sheet in enumerate(sheets):
            for penalties in range(packed.shape[1]):
                values[permuted(sheet, order), penalties] = packed[index, penalties]


def _distinct_sheets(game: Qwixx) -> Array:
    sheets = np.empty(SHEETS, np.int32)
    return sheets[: _list_distinct(game.rules_record, symmetries_of(game), sheets)]


def pack(game: Qwixx, table: ValueTable) -> Array:
    """What the cache keeps: in the classic game, one sheet's values of each symmetry class."""
    return table.values[_distinct_sheets(game)] if game.kind == CLASSIC else table.values


def unpack(game: Qwixx, packed: Array) -> ValueTable:
    table = empty_table(game)  # Its zeros take no memory until they are written.
    sheets = _distinct_sheets(game) if game.kind == CLASSIC else table.values
    if packed.shape != (len(sheets), table.values.shape[1]) or packed.dtype != np.float32:
        raise InputError(f"the cached solution does not fit its rules: empty {cache_folder()}")
    if game.kind != CLASSIC:
        return table._replace(values=packed)
    _unpack(sheets, packed, symmetries_of(game), table.values)
    return table
