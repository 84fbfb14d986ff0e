"""Reads the parts of a Qwixx position that only variants have, and checks that they can occur.

A position lists a player's crosses. The state also needs the player's *tallies*: the number of
steps crossed, the number of track fields used up, and the crossed cells of pairs. Free crosses are
compulsory, so some sets of crosses can never occur, and the tallies can depend on the order of the
crosses. This module searches for an order that produces the given crosses, and takes the tallies
from the resulting state.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from dicegym.common import checks
from dicegym.common.compiled.bitsets import lowest
from dicegym.common.compiled.jit import Array, Record, kernel
from dicegym.common.errors import InputError
from dicegym.envs.qwixx.observation import RULES_DTYPE
from dicegym.envs.qwixx.rules import VARIANT_STATE, WHOLE_ROW, cross, open_cells
from dicegym.envs.qwixx.sheets import COLUMNS, LETTERS, ROWS, Sheet, checked_sheet
from .catalog import BONUS_A, KINDS
from .variant_rules import TRACK_LENGTH, index_numbers, sheet_score

_TALLIES = ("steps_crossed", "track", "pairs")
MAX_SEARCHED = 50_000
"""The most states that the search visits for one player's sheet before it gives up."""


@kernel
def _index_numbers(state: Record) -> None:
    index_numbers(state)


@kernel
def _score(state: Record, rules: Record, seat: int) -> int:
    return sheet_score(state, rules, seat)


def read_dealt_sheet(state: Record, given: object) -> Sheet:
    """Validate the `sheet` of a position in `shuffled`, and replace the state's sheet with it."""
    rows = checks.items("the position's sheet", given, ROWS)
    sheet = Sheet(checked_sheet(rows))
    if any(cell.color != row for row in range(ROWS) for cell in sheet[row]):
        raise InputError(
            "the position's sheet is never dealt by the variant shuffled, "
            f"whose rows have the colors {', '.join(LETTERS)} from top to bottom"
        )
    state["numbers"] = [cell.number for row in sheet for cell in row]
    _index_numbers(state)
    return sheet


@kernel
def _cross_next(state: Record, rules: Record, goal: int, row: int) -> bool:
    """Cross the leftmost cell of `goal` that seat 0 still lacks in a row.

    Return false if that cross is illegal, or if it causes a free cross outside `goal`.
    """
    missing = goal & ~state.crossed[0] & (WHOLE_ROW << (COLUMNS * row))
    if not missing & -missing & open_cells(state, rules, 0):
        return False
    cross(state, rules, 0, lowest(missing))
    return bool(not state.crossed[0] & ~goal)


def _states_with_crosses(
    rules: Record, step_sheet: int, goal: int, closed_by_others: int
) -> Iterator[Record]:
    """Yield the states in which seat 0 has crossed exactly the cells of `goal`.

    This is a depth-first search over the order of the crosses. Other players may close each row of
    `closed_by_others` at any point in that order.
    """
    start = np.zeros(1, VARIANT_STATE)
    start["step_sheet"] = step_sheet
    stack: list[Array] = [start]
    seen = set()
    while stack:
        before = stack.pop()
        state = before[0]
        key = int(state["crossed"][0]), int(state["track"][0]), int(state["closed"])
        if key in seen:
            continue
        seen.add(key)
        if len(seen) > MAX_SEARCHED:
            raise InputError(
                f"no legal order of a sheet's crosses is among the first {MAX_SEARCHED:,} states "
                "that were searched: check its crosses, and give its track if it has one"
            )
        if key[0] == goal:
            yield state
            continue
        for row in range(ROWS):
            if ((closed_by_others & ~key[2]) >> row) & 1:
                stack.append(_copy(before))
                stack[-1]["closed"] |= 1 << row
        for row in range(ROWS):
            after = _copy(before)
            if _cross_next(after[0], rules, goal, row):
                stack.append(after)


def _copy(states: Array) -> Array:
    """Copy states as bytes. NumPy's own copy goes field by field, and is several times slower."""
    return states.view(np.uint8).copy().view(VARIANT_STATE)


@lru_cache(maxsize=256)  # A batch reads the same position once for each of its games.
def _tallies(
    rules: bytes, step_sheet: int, goal: int, closed: int, track: int | None
) -> dict[int, list[int]]:
    """Find the tallies that are possible for a player who has crossed the cells of `goal`.

    The result maps each possible value of the track to the values of the fields in `_TALLIES`. The
    search stops early when it finds the value `track` or, if `track` is `None`, a second value.
    `rules` is the rules record as bytes, which the cache can hash.
    """
    record = np.frombuffer(bytearray(rules), RULES_DTYPE)[0]
    found = {}
    for state in _states_with_crosses(record, step_sheet, goal, closed):
        found[int(state["track"][0])] = [int(state[name][0]) for name in _TALLIES]
        if not (record["kind"] == BONUS_A and closed | state["closed"]):
            break  # Only closed rows make the track depend on the order of the crosses.
        if track in found or (track is None and len(found) > 1):
            break
    return found


def restore_tallies(state: Record, rules: Record, seat: int, track: int | None) -> None:
    """Work out a player's tallies and score from the crosses, and write them into `state`.

    `track` is what the position gives for the player's track, or `None`.

    Raises:
        InputError: No game leads to these crosses, or `track` does not fit them, or `track` is
            `None` although the crosses allow several values.
    """
    name, others = f"sheets[{seat}]", 0
    for other in range(rules["num_players"]):
        for row in range(ROWS if other != seat else 0):
            others |= int(state["free"][other, row] == COLUMNS) << row
    if track is not None:
        track = checks.integer(f"{name}.track", track, 0, TRACK_LENGTH)
    found = _tallies(rules.tobytes(), seat, int(state["crossed"][seat]), others, track)
    if not found:
        raise InputError(
            f"{name} cannot be reached in {KINDS[rules['kind']]}: free crosses are not optional, "
            "and every order of its crosses leads to a free cross that the sheet lacks"
        )
    places = " or ".join(map(str, sorted(found)))
    if track is None and len(found) > 1:
        raise InputError(
            f"{name} needs its track, because with rows closed the crosses do not determine it: "
            f"it could be {places}"
        )
    track = min(found) if track is None else track
    if track not in found:
        raise InputError(
            f"{name}.track cannot be {track}: its boxed cells and the closed rows make it {places}"
        )
    for tally, value in zip(_TALLIES, found[track], strict=True):
        state[tally][seat] = value
    state["score"][seat] = _score(state, rules, seat)
