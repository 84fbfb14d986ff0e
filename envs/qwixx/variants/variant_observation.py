"""Encodes and decodes the observation fields that Qwixx variants and `observe_rules` add.

A cell's *ways* are the rolls of two dice, out of 36, that give its number. A *special* cell is a
step, a boxed cell or a cell of a pair (see `variants`). A *candidate* is a cell that the dice
offer (see `candidates`). In a field's description, "over 36" means divided by 36.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dicegym.common.compiled.bitsets import has, lowest
from dicegym.common.compiled.jit import Array, Record, jit_inline
from dicegym.common.compiled.simd import write_bits, write_scaled
from dicegym.envs.core.encoding import count_of, seat_after
from dicegym.envs.core.game import Field
from dicegym.envs.qwixx.candidates import ALL_CANDIDATES, CANDIDATES, Sets, write_special
from dicegym.envs.qwixx.rules import LAST, WHOLE_ROW
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS, SHUFFLED
from .catalog import BONUS_A, BONUS_B, CLASSIC, CONNECTED, KINDS, PAIRS
from .variant_rules import (
    TRACK_LENGTH,
    index_numbers,
    next_field,
    sheet_score,
    special_cells,
    ways_left,
)

CELLS = ROWS * COLUMNS
PAIR_CELLS = 2 * len(PAIRS)
WAYS = 36
SPECIAL_SCALE = 4  # No row has more than four special cells.
_CELLS_IN = np.array([columns.bit_count() for columns in range(WHOLE_ROW + 1)], np.uint8)
"""A lookup table of how many columns each bit set of columns contains."""
RULE_SCALES = {
    "marks_to_lock": LAST,
    "locks_to_end": ROWS,
    "penalties_to_end": 100,
    "penalty_points": 100,
    "row_points": 100,
}
"""The numeric rules that `observe_rules` shows, and the number that each is divided by."""
RULE_VALUES = 17
"""The number of observed values for the rules in `RULE_SCALES`: 4 scalars and 13 `row_points`."""
RULES = [("observed_rules", "f4", RULE_VALUES)]


def _variant_fields(kind: int, players: int) -> list[Field]:
    """List the fields of the variant with this index in `KINDS`."""
    special = [
        Field("special_left", ROWS, "for each row: special cells that are left, over 4", True),
        Field("special", ALL_CANDIDATES, "for each row and candidate: 1 if it is special", True),
    ]
    return {
        CLASSIC: [],
        CONNECTED: [
            Field("steps", players, "for each player: steps crossed, over 11"),
            Field("seat", players, "for each seat: 1 for the observer's, which decides the steps"),
            *special,
        ],
        BONUS_A: [
            Field("track", players, "for each player: fields used up or skipped, over 12"),
            *special,
            Field("next_field", ROWS, "for each row: 1 if the next free cross goes there", True),
        ],
        BONUS_B: [
            Field(
                "pairs", PAIR_CELLS * players, "for each player and cell of a pair: 1 if crossed"
            ),
            *special,
        ],
    }[kind]


def _sheet_fields() -> list[Field]:
    """List the fields that show the sheet's numbers, for `shuffled` and `observe_rules`."""
    each = "for each row and candidate: ways of the cells"
    return [
        Field("sheet_numbers", CELLS, "for each cell: its number, over 12"),
        Field("ways_left", ROWS, "for each row: ways of the cells that are left, over 36", True),
        Field("ways_skipped", ALL_CANDIDATES, f"{each} it would skip, over 36", True),
        Field("ways_used", ALL_CANDIDATES, f"{each} it would skip or cross, over 36", True),
    ]


def observed_rules(rules: Mapping[str, Any]) -> dict[str, Array]:
    """Return the scaled values of the numeric rules, as the observation shows them."""
    return {
        name: (np.atleast_1d(rules[name]) / scale).astype(np.float32)
        for name, scale in RULE_SCALES.items()
    }


def _rule_fields(rules: Mapping[str, Any]) -> list[Field]:
    """List the fields that only `observe_rules` adds."""
    colors = "for each cell: 0 to 3 for red, yellow, green, blue, over 3"
    return [Field("sheet_colors", CELLS, colors)] + [
        Field(
            name,
            len(values),
            f"the rule, over {RULE_SCALES[name]}",
            low=min(0.0, float(values.min())),
            high=max(1.0, float(values.max())),
        )
        for name, values in observed_rules(rules).items()
    ]


def fields(rules: Mapping[str, Any]) -> list[Field]:
    """List the fields that a game with these rules has in addition to the classic fields."""
    added = _variant_fields(KINDS.index(rules["variant"]), rules["num_players"])
    if rules["observe_rules"] or rules["sheet"] == SHUFFLED:
        added += _sheet_fields()
    return added + (_rule_fields(rules) if rules["observe_rules"] else [])


def field_names() -> list[str]:
    """List the name of every field that any variant or `observe_rules` can add."""
    variants = [field for kind in range(len(KINDS)) for field in _variant_fields(kind, 1)]
    names = dict.fromkeys(field.name for field in variants + _sheet_fields())
    return [*names, "sheet_colors", *RULE_SCALES]


@jit_inline
def shows_sheet(rules: Record) -> bool:
    return bool(rules.shuffled | rules.observe_rules)


@jit_inline
def observe_raw(state: Record, rules: Record, seat: int, out: Array) -> None:
    """Write the added raw fields: the variant's own state, the sheet and the rules."""
    at, players = rules.at, rules.num_players
    if rules.kind == CONNECTED:
        for offset in range(players):
            steps = state.steps_crossed[seat_after(seat, offset, players)]
            out[at.steps + offset] = steps * (1 / COLUMNS)
            out[at.seat + offset] = offset == state.step_sheet[seat]
    elif rules.kind == BONUS_A:
        for offset in range(players):
            used = state.track[seat_after(seat, offset, players)]
            out[at.track + offset] = used * (1 / TRACK_LENGTH)
    elif rules.kind == BONUS_B:
        for offset in range(players):
            pairs = state.pairs[seat_after(seat, offset, players)]
            write_bits(out, at.pairs + PAIR_CELLS * offset, pairs, PAIR_CELLS)
    if shows_sheet(rules):
        numbers = state.numbers if rules.shuffled else rules.numbers
        write_scaled(out, at.sheet_numbers, numbers, 12, CELLS)
    if rules.observe_rules:
        write_scaled(out, at.sheet_colors, rules.colors, 3, CELLS)
        for index in range(RULE_VALUES):
            out[at.marks_to_lock + index] = rules.observed_rules[index]


@jit_inline
def observe_rows(state: Record, rules: Record, seat: int, out: Array) -> None:
    """Write the added derived fields that do not depend on the dice."""
    at = rules.at
    if rules.kind != CLASSIC:
        special = special_cells(state, rules, seat)
        for row in range(ROWS):
            ahead = ((special >> (COLUMNS * row)) & WHOLE_ROW) >> state.free[seat, row]
            left = _CELLS_IN[np.uint16(ahead)] * (not has(state.closed, row))
            out[at.special_left + row] = np.float32(left) * np.float32(1 / SPECIAL_SCALE)
    if rules.kind == BONUS_A:
        field = next_field(state, rules, seat)
        rows = 1 << rules.track_rows[field] if field < TRACK_LENGTH else 0
        write_bits(out, at.next_field, rows, ROWS)
    for row in range(ROWS if shows_sheet(rules) else 0):
        left = ways_left(state, rules, row, state.free[seat, row]) * (not has(state.closed, row))
        out[at.ways_left + row] = np.float32(left) * np.float32(1 / WAYS)


@jit_inline
def observe_candidates(state: Record, rules: Record, seat: int, sets: Sets, out: Array) -> None:
    """Write the added derived fields that depend on the dice."""
    if rules.kind != CLASSIC:
        write_special(out, sets, special_cells(state, rules, seat), rules.at.special)
    if shows_sheet(rules):
        for index, cells in enumerate(sets):
            _observe_ways(state, rules, seat, index, cells, out)


@jit_inline
def _observe_ways(
    state: Record, rules: Record, seat: int, index: int, cells: int, out: Array
) -> None:
    """Write `ways_skipped` and `ways_used` for candidate number `index` of every row.

    That candidate is the row's leftmost cell in the bit set `cells`.
    """
    at = rules.at
    for row in range(ROWS):
        columns, free = (cells >> (COLUMNS * row)) & WHOLE_ROW, state.free[seat, row]
        column = lowest(columns) if columns else free
        left = ways_left(state, rules, row, free)
        skipped = left - ways_left(state, rules, row, column)
        used = left - ways_left(state, rules, row, column + (columns != 0))
        place = CANDIDATES * row + index
        out[at.ways_skipped + place] = np.float32(skipped) * np.float32(1 / WAYS)
        out[at.ways_used + place] = np.float32(used) * np.float32(1 / WAYS)


@jit_inline
def decode(observation: Array, rules: Record, state: Record) -> None:
    """Decode the added fields into a state whose classic fields are already decoded."""
    at = rules.at
    observer = 0
    for seat in range(rules.num_players if rules.kind == CONNECTED else 0):
        observer = seat if observation[at.seat + seat] > 0.5 else observer
    for seat in range(rules.num_players):
        state.step_sheet[seat] = seat_after(observer, seat, rules.num_players)
        state.steps_crossed[seat] = state.track[seat] = state.pairs[seat] = 0
        if rules.kind == CONNECTED:
            state.steps_crossed[seat] = count_of(observation[at.steps + seat], COLUMNS)
        elif rules.kind == BONUS_A:
            state.track[seat] = count_of(observation[at.track + seat], TRACK_LENGTH)
        for place in range(PAIR_CELLS if rules.kind == BONUS_B else 0):
            state.pairs[seat] |= (observation[at.pairs + PAIR_CELLS * seat + place] > 0.5) << place
        state.score[seat] = sheet_score(state, rules, seat)
    if rules.shuffled:
        for cell in range(CELLS):
            state.numbers[cell] = max(count_of(observation[at.sheet_numbers + cell], 12), 2)
        index_numbers(state)
