"""The rules of the Qwixx variants, implemented again for the solver's compact state.

The rest of a game depends only on a summary of which special cells were crossed. The solver keeps
that summary in one integer beside the sheet, called the *tally*. The tally's low five bits are a
bit set of the pairs of `bonus-b`, and its higher bits are a count:

| variant | the count | the set of pairs |
|---|---|---|
| `connected` | the steps crossed | unused |
| `bonus-a` | the fields of the track used up | unused |
| `bonus-b` | the crosses of the shortest closed row | the pairs that are alive |

A cell is *passed* if it lies left of its row's first free column: it was either crossed or skipped.
A pair is *alive* if neither of its cells was skipped. So a pair is complete if it is alive and both
of its cells are passed. `bonus-b` needs its count because one bonus doubles the shortest row, and a
sheet does not keep the crosses of closed rows.
"""

import numpy as np

from dicegym.common.compiled.bitsets import has, lowest, without_lowest
from dicegym.common.compiled.jit import Array, Record, jit_function, jit_inline
from dicegym.envs.qwixx.game import Qwixx
from dicegym.envs.qwixx.rules import LAST, PASS, open_columns, row_and_column
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS
from dicegym.envs.qwixx.variants.catalog import (
    BONUS_A,
    BONUS_B,
    CLASSIC,
    CONNECTED,
    DOUBLE,
    EACH_ROW,
    NO_PENALTIES,
    PAIR_POINTS,
    PAIRS,
    POINTS,
    TWO_CROSSES,
)
from dicegym.envs.qwixx.variants.variant_rules import NO_ROW, TRACK_LENGTH, in_variants, pop, push
from .sheets import CLOSED, CROSSES, FREE, ROW_STATES, closed_rows, mark, row_of

NUM_PAIRS = len(PAIRS)
ALL_PAIRS = (1 << NUM_PAIRS) - 1
_FULL_ROW = COLUMNS + 1
"""The most crosses that a row can have, its lock included."""
_LASTING = (1 << DOUBLE) | (1 << NO_PENALTIES)
"""The pairs whose bonus counts at the end of the game. The other pairs pay out at once."""
_ROW_FACTS = np.dtype(
    [
        ("fewest", "i1"),  # The fewest special cells that can have been crossed.
        ("most", "i1"),  # The most special cells that can have been crossed.
        ("passed", "i1"),  # The bit set of pairs that have a passed cell in this row.
        ("skipped", "i1"),  # The pairs whose passed cell was certainly skipped.
        ("in_doubt", "i1"),  # The pairs whose passed cell may have been crossed or skipped.
    ]
)
"""What the state of one row reveals about the special cells in that row."""


def pair_cells(game: Qwixx) -> Array:
    """Return the cells of the pairs of `bonus-b`, if any. Entries 2k and 2k + 1 are pair k."""
    record = game.rules_record
    special = int(record["special_cells"][0]) if game.kind == BONUS_B else 0
    cells = [cell for cell in range(PASS) if has(special, cell)]
    return np.array(sorted(cells, key=lambda cell: record["place_in_pairs"][cell]), np.int64)


@jit_inline
def _is_passed(sheet: int, cell: int) -> bool:
    row, column = row_and_column(cell)
    return bool(FREE[row_of(sheet, row)] > column)


@jit_inline
def _is_complete(pairs: Array, sheet: int, tally: int, pair: int) -> bool:
    passed = _is_passed(sheet, pairs[2 * pair]) and _is_passed(sheet, pairs[2 * pair + 1])
    return has(tally, pair) and passed


@jit_inline
def _free_cell(rules: Record, sheet: int, row: int) -> int:
    """Return the cell that a free cross takes in a row, or `PASS` if the row allows none."""
    state = row_of(sheet, row)
    allowed = has(open_columns(rules, FREE[state], CROSSES[state]), FREE[state])
    return int(COLUMNS * row + FREE[state]) if allowed else PASS


@jit_inline
def _shortest_open_row(sheet: int) -> tuple[int, int]:
    """Return the topmost open row with the fewest crosses, and its number of crosses."""
    shortest, fewest = NO_ROW, _FULL_ROW
    for row in range(ROWS):
        if row_of(sheet, row) != CLOSED and CROSSES[row_of(sheet, row)] < fewest:
            shortest, fewest = row, CROSSES[row_of(sheet, row)]
    return shortest, fewest


@jit_function
def _follow_track(rules: Record, sheet: int, track: int, gain: int) -> tuple[int, int, int]:
    """Make the chain of free crosses that follows a boxed cell of `bonus-a`.

    Return the new sheet, the new tally, and `gain` plus the points of the free crosses.
    """
    while track < TRACK_LENGTH:
        row = rules.track_rows[track]
        track += 1
        if row_of(sheet, row) == CLOSED:
            continue
        cell = _free_cell(rules, sheet, row)
        if cell == PASS:
            break
        sheet, gained = mark(rules, sheet, cell)
        gain += gained
        if not has(rules.special_cells[0], cell):
            break
    return sheet, track << NUM_PAIRS, gain


@jit_inline
def _tally_of_pairs(rules: Record, sheet: int, tally: int, cell: int) -> int:
    """Return the tally of `bonus-b` after crossing `cell`. `sheet` is the sheet before that cross.

    A pair dies if the cross skips one of its cells. If the cross locks its row, that row may become
    the shortest closed row.
    """
    row, column = row_and_column(cell)
    state = row_of(sheet, row)
    skipped = rules.special_cells[0] & ((1 << cell) - (1 << (COLUMNS * row + FREE[state])))
    while skipped:
        tally &= ~(1 << (rules.place_in_pairs[lowest(skipped)] >> 1))
        skipped = without_lowest(skipped)
    if column == LAST:
        # The count is in the high bits, so the lower tally is the one with the lower count.
        return int(min(tally, ((CROSSES[state] + 2) << NUM_PAIRS) | (tally & ALL_PAIRS)))
    return tally


@jit_function
def _follow_pairs(
    rules: Record, pairs: Array, sheet: int, tally: int, gain: int, cell: int
) -> tuple[int, int, int]:
    """Pay the bonus of a pair cell that was just crossed, and of the free crosses that follow.

    Return the new sheet, the new tally, and `gain` plus the points earned.
    """
    due = 0
    while True:
        if cell != PASS and has(rules.special_cells[0], cell):
            pair = rules.place_in_pairs[cell] >> 1
            if _is_complete(pairs, sheet, tally, pair):
                gain += PAIR_POINTS * (pair == POINTS)
                for _ in range(2 if pair == TWO_CROSSES else 0):
                    due = push(due, _shortest_open_row(sheet)[0])
                for row in range(ROWS if pair == EACH_ROW else 0):
                    due = push(due, ROWS - 1 - row)
        if not due:
            return sheet, tally, gain
        due, row = pop(due)
        cell = _free_cell(rules, sheet, row)
        if cell != PASS:
            tally = _tally_of_pairs(rules, sheet, tally, cell)
            sheet, gained = mark(rules, sheet, cell)
            gain += gained


@jit_inline
def cross(rules: Record, pairs: Array, sheet: int, tally: int, cell: int) -> tuple[int, int, int]:
    """Cross a cell and apply its bonuses. Return the new sheet and tally, and the points gained.

    The points leave out everything that `points_at_the_end` counts.
    """
    after, gain = mark(rules, sheet, cell)
    special = has(rules.special_cells[0], cell)
    if rules.kind == CONNECTED:
        return after, tally + (special << NUM_PAIRS), gain
    if rules.kind == BONUS_B:
        tally = _tally_of_pairs(rules, sheet, tally, cell)
        if special:
            return _follow_pairs(rules, pairs, after, tally, gain, cell)
    elif special:
        return _follow_track(rules, after, tally >> NUM_PAIRS, gain)
    return after, tally, gain


@jit_function
def points_at_the_end(rules: Record, pairs: Array, sheet: int, tally: int, penalties: int) -> int:
    """Return what the steps, the doubled row and the penalties score if the game ends here.

    One bonus of `bonus-b` cancels all penalties, including those taken before the bonus was earned.
    So the variants subtract their penalties only at the end of the game.
    The classic game subtracts each penalty when it is taken, and so gets 0 here.
    """
    if rules.kind == CLASSIC:
        return 0
    points, count = -penalties * rules.penalty_points, tally >> NUM_PAIRS
    if rules.kind == CONNECTED:
        points += rules.row_points[count]
    if rules.kind == BONUS_B and _is_complete(pairs, sheet, tally, NO_PENALTIES):
        points = 0
    if rules.kind == BONUS_B and _is_complete(pairs, sheet, tally, DOUBLE):
        points += rules.row_points[min(count, _shortest_open_row(sheet)[1])]
    return int(points)


def _no_tally(state: Record, rules: Record, pairs: Array, sheet: int) -> int:
    return 0


@in_variants(_no_tally)
def tally_of(state: Record, rules: Record, pairs: Array, sheet: int) -> int:
    """Return the tally of seat 0 in an env's state. `sheet` is the result of `sheet_of(state)`."""
    if rules.kind != BONUS_B:
        # A variant uses either `steps_crossed` or `track`, and the other field is 0.
        return int(state.steps_crossed[0] + state.track[0]) << NUM_PAIRS
    alive, fewest = ALL_PAIRS, _FULL_ROW
    for place in range(len(pairs)):
        if _is_passed(sheet, pairs[place]) and not has(state.pairs[0], place):
            alive &= ~(1 << (place >> 1))
    for row in range(ROWS):
        if has(state.closed, row):
            fewest = min(fewest, state.crosses[0, row])
    return (fewest << NUM_PAIRS) | alive


def row_facts(game: Qwixx) -> Array:
    """Return a `_ROW_FACTS` record for each row and each of its states."""
    facts = np.zeros((ROWS, CLOSED + 1), _ROW_FACTS)
    cells = int(game.rules_record["special_cells"][0])
    for row in range(ROWS):
        special = [(cells >> (COLUMNS * row + column)) & 1 for column in range(COLUMNS)]
        facts["most"][row, CLOSED] = sum(special)
        for state, (free, crosses) in enumerate(ROW_STATES[1:], 1):
            # The last cross is just before the free column. The others may be on any earlier cells.
            earlier, last = sorted(special[: free - 1]), special[free - 1]
            facts["fewest"][row, state] = last + sum(earlier[: crosses - 1])
            facts["most"][row, state] = last + sum(earlier[::-1][: crosses - 1])
    for place, cell in enumerate(pair_cells(game).tolist()):
        (row, column), pair = divmod(cell, COLUMNS), 1 << (place // 2)
        earlier_cell = column < FREE - 1
        facts["passed"][row, column < FREE] |= pair
        facts["skipped"][row, earlier_cell & (CROSSES == 1)] |= pair
        facts["in_doubt"][row, earlier_cell & (CROSSES != 1) & (CROSSES < FREE)] |= pair
    return facts


@jit_inline
def possible_tallies(rules: Record, facts: Array, sheet: int) -> tuple[int, int, int, int]:
    """Describe the tallies that can occur with a sheet and that make a difference to its value.

    Returns:
        The lowest count, the highest count, the set of pairs that may be alive or dead, and the set
        of pairs that are certainly alive. Both sets leave out pairs that no longer matter.
    """
    # `once` is the set of pairs with at least one passed cell. `twice` is the set of pairs whose
    # cells are both passed.
    low = high = once = twice = skipped = in_doubt = 0
    reach = _FULL_ROW  # The most crosses that the shortest open row can end the game with.
    for row in range(ROWS):
        state = row_of(sheet, row)
        known = facts[row, state]
        low, high = low + known.fewest, high + known.most
        once, twice = once | known.passed, twice | (once & known.passed)
        skipped, in_doubt = skipped | known.skipped, in_doubt | known.in_doubt
        if state != CLOSED:
            reach = min(reach, CROSSES[state] + _FULL_ROW - FREE[state])
    any_closed = closed_rows(sheet) != 0
    # In bonus-a, the fields of closed rows are skipped, so after a lock the track can be further on
    # than the boxed cells explain.
    if rules.kind != BONUS_B:
        return low, TRACK_LENGTH if rules.kind == BONUS_A and any_closed else high, 0, 0
    low = high = _FULL_ROW
    if any_closed and not has(skipped, DOUBLE):
        low = rules.marks_to_lock + 2
        high = max(low, reach)
    # A pair whose cells are both passed matters only if its bonus is paid at the end.
    matters = ALL_PAIRS & ~skipped & (~twice | _LASTING)
    return low, high, matters & in_doubt, matters & ~in_doubt
