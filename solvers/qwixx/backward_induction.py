"""Computes the optimal value of every state of solitaire Qwixx by backward induction.

A column of a row is *used up* once its cell has been crossed or skipped. Every turn either uses up
columns or takes a penalty, so no state can repeat and one pass is enough. A sheet's *level* is its
total number of used-up columns. Sheets are solved from the highest level down to the empty sheet,
and each sheet is solved from the highest number of penalties down to zero. Sheets of one level
cannot lead to each other, so they are solved in parallel.
"""

from collections.abc import Sequence

import numpy as np

from dicegym.common.compiled.jit import Array, Record, jit_function, jit_inline, kernel
from dicegym.common.compiled.parallel import all_cores
from dicegym.common.errors import InputError
from dicegym.common.progress import progress_bar
from dicegym.envs.qwixx.game import Qwixx
from dicegym.envs.qwixx.rules import enough_locks
from dicegym.envs.qwixx.sheets import COLUMNS
from dicegym.envs.qwixx.variants.catalog import CLASSIC
from dicegym.solvers import cache
from .sheets import (
    BITS,
    CLOSED,
    FIRST_WITH_FREE,
    FREE,
    closed_rows,
    is_canonical,
    permuted,
    row_of,
    symmetries_of,
)
from .table import ValueTable, bytes_needed, empty_table, list_tallies, place_of
from .tallies import NUM_PAIRS, points_at_the_end
from .turn import (
    PENALTIES_AT_ONCE,
    SHEETS_AT_ONCE,
    Scratch,
    average_rolls,
    clear_turns,
    count_ways,
    list_turns,
)

FOLLOWED_RULES = {
    "sheet",
    "marks_to_lock",
    "locks_to_end",
    "row_points",
    "penalties_to_end",
    "penalty_points",
    "variant",
}
"""The rule keywords that this solver implements. Changing any other rule is an error."""
_MOST_TALLIES = (COLUMNS + 2) << NUM_PAIRS
"""An upper bound on the number of tallies that one sheet can have."""


def check_solvable(game: Qwixx) -> None:
    """Raise an error if the solver does not implement the rules, or would need too much memory."""
    cache.refuse_other_rules(game, FOLLOWED_RULES)
    if game.shuffled:
        raise InputError(
            "the variant shuffled is too large to solve: each of its 11!^4 sheets needs "
            f"{bytes_needed(game) / 2**30:.2f} GiB of memory. To solve a single sheet, pass its "
            "rows as the keyword sheet"
        )
    cache.refuse_if_large(game, bytes_needed(game))


@jit_inline
def _penalty_value(rules: Record, table: ValueTable, state: Array, penalties: int) -> float:
    """Return the value of taking one more penalty in `state`, which is a (sheet, tally) pair."""
    sheet, tally = state[0], state[1]
    # Variants subtract their penalties in `points_at_the_end` instead.
    cost = rules.penalty_points if rules.kind == CLASSIC else 0
    if penalties + 1 < rules.penalties_to_end:
        return float(table.values[place_of(table, sheet, tally), penalties + 1] - cost)
    return float(points_at_the_end(rules, table.pairs, sheet, tally, penalties + 1) - cost)


@jit_inline
def _score_finished(rules: Record, table: ValueTable, sheet: int, tally: int) -> None:
    """Store the values of a sheet whose closed rows have ended the game."""
    for penalties in range(rules.penalties_to_end):
        points = points_at_the_end(rules, table.pairs, sheet, tally, penalties)
        table.values[place_of(table, sheet, tally), penalties] = points


@jit_function
def _solve_states(
    states: Array, rules: Record, symmetries: Array, table: ValueTable, scratch: Scratch
) -> None:
    """Solve up to four (sheet, tally) pairs, none of which leads to another.

    Each pair gets four SIMD lanes, one for each of four penalty counts. The values of the crosses
    are gathered for all lanes at once. But the value of a penalty is the same sheet's value with
    one more penalty, so the final averages are taken from the most penalties downwards. Each result
    is also stored for all symmetric sheets.
    """
    most = rules.penalties_to_end - 1
    for first in range(most - most % PENALTIES_AT_ONCE, -1, -PENALTIES_AT_ONCE):
        clear_turns(scratch)
        for i in range(len(states)):
            lane = PENALTIES_AT_ONCE * i
            list_turns(rules, table, scratch, lane, states[i, 0], states[i, 1], first)
        count_ways(scratch)
        for penalties in range(min(first + PENALTIES_AT_ONCE - 1, most), first - 1, -1):
            for i in range(len(states)):
                lane = PENALTIES_AT_ONCE * i + penalties - first
                scratch.floors[lane] = _penalty_value(rules, table, states[i], penalties)
            average_rolls(scratch)
            for i in range(len(states)):
                lane = PENALTIES_AT_ONCE * i + penalties - first
                for order in symmetries:
                    place = place_of(table, permuted(states[i, 0], order), states[i, 1])
                    table.values[place, penalties] = scratch.means[lane]


@kernel
def _solve_level(
    lasts: Array,
    level: int,
    used: Array,
    rules: Record,
    symmetries: Array,
    table: ValueTable,
    scratch: Scratch,
    tallies: Array,
    waiting: Array,
) -> None:
    """Solve those sheets of one level whose fourth row is in one of the row states `lasts`.

    A sheet is skipped if one of its first three rows has fewer used-up columns than `used` gives
    for that row. `tallies` and `waiting` are work arrays. `waiting` collects (sheet, tally) pairs
    until there are enough to fill the SIMD lanes.
    """
    count = 0
    for last in lasts:
        for middle in range(1 << (2 * BITS)):
            second, third = row_of(middle, 0), row_of(middle, 1)
            if max(second, third) > CLOSED or FREE[second] < used[1] or FREE[third] < used[2]:
                continue
            free = level - FREE[last] - FREE[second] - FREE[third]
            if not used[0] <= free <= COLUMNS:
                continue
            for first in range(FIRST_WITH_FREE[free], FIRST_WITH_FREE[free + 1]):
                sheet = first | (middle << BITS) | (last << (3 * BITS))
                if not is_canonical(sheet, symmetries):
                    continue
                for tally in tallies[: list_tallies(table, sheet, tallies)]:
                    if enough_locks(rules, closed_rows(sheet)):
                        _score_finished(rules, table, sheet, tally)
                        continue
                    if count == len(waiting):
                        _solve_states(waiting[:count], rules, symmetries, table, scratch)
                        count = 0
                    waiting[count, 0], waiting[count, 1] = sheet, tally
                    count += 1
    _solve_states(waiting[:count], rules, symmetries, table, scratch)


def solve(game: Qwixx, progress: bool, used: Sequence[int] = (0, 0, 0, 0)) -> ValueTable:
    """Return the table of optimal values.

    `used` restricts the solver to sheets on which each row has used up at least that many columns.
    Tests use it to solve only the end of a game. Rows that a symmetry swaps must have equal entries
    in `used`.
    """
    table, symmetries = empty_table(game), symmetries_of(game)

    def solve_share(lasts: Array, level: int) -> None:
        lists = np.zeros(_MOST_TALLIES, np.int64), np.zeros((SHEETS_AT_ONCE, 2), np.int64)
        rules, scratch = game.rules_record, Scratch.of(game)
        _solve_level(lasts, level, np.array(used), rules, symmetries, table, scratch, *lists)

    # `sizes` counts the sheets of each level, for the progress bar.
    per_row = np.bincount(FREE)
    sizes = np.convolve(np.convolve(per_row, per_row), np.convolve(per_row, per_row))
    with all_cores() as parallel_map, progress_bar("solve", sizes.sum(), progress) as advance:
        for level in reversed(range(len(sizes))):
            parallel_map(solve_share, np.flatnonzero(used[3] <= FREE), level)
            advance(sizes[level:].sum())
    return table
