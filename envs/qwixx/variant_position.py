"""What the variants add to a position of Qwixx, and whether their rules can lead to it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from dicegym.common import checks
from dicegym.common.bitsets import lowest
from dicegym.common.errors import InputError
from dicegym.common.jit import Array, Record, kernel
from .observation import RULES_DTYPE
from .rules import VARIANT_STATE, WHOLE_ROW, cross, open_cells
from .sheets import COLUMNS, LETTERS, ROWS, Sheet, checked_sheet
from .variant_rules import TRACK_LENGTH, index_numbers, sheet_score
from .variants import BONUS_A, KINDS

_TALLIES = ("steps_crossed", "track", "pairs")
MAX_SEARCHED = 50_000
"""States, for each sheet of a position."""


@kernel
def _index_numbers(state: Record) -> None:
    index_numbers(state)


@kernel
def _score(state: Record, rules: Record, seat: int) -> int:
    return sheet_score(state, rules, seat)


def read_dealt_sheet(state: Record, given: object) -> Sheet:
    """Put a position's sheet in the place of the one that was dealt."""
    rows = checks.items("the position's sheet", given, ROWS)
    sheet = Sheet(checked_sheet(rows))
    if any(cell.color != row for row in range(ROWS) for cell in sheet[row]):
        raise InputError(
            "the position's sheet is never dealt: "
            f"shuffled rows keep their colors, {', '.join(LETTERS)} from the top"
        )
    state["numbers"] = [cell.number for row in sheet for cell in row]
    _index_numbers(state)
    return sheet


@kernel
def _cross_next(state: Record, rules: Record, goal: int, row: int) -> bool:
    """Cross seat 0's next cell of `goal` in a row. Say if that leaves it on the way there."""
    missing = goal & ~state.crossed[0] & (WHOLE_ROW << (COLUMNS * row))
    if not missing & -missing & open_cells(state, rules, 0):
        return False
    cross(state, rules, 0, lowest(missing))
    return bool(not state.crossed[0] & ~goal)


def _ways_to(rules: Record, step_sheet: int, goal: int, closed_by_others: int) -> Iterator[Record]:
    """The states in which one player's crosses are `goal`, by depth-first search of their order."""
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
                f"no order of a sheet's crosses fits it, among the first {MAX_SEARCHED:,} states "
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
    """NumPy copies a structured array field by field, which is several times slower."""
    return states.view(np.uint8).copy().view(VARIANT_STATE)


@lru_cache(maxsize=256)  # A batch reads the same position for each of its games.
def _tallies(
    rules: bytes, step_sheet: int, goal: int, closed: int, track: int | None
) -> dict[int, list[int]]:
    """A sheet's `_TALLIES` for the places on the track that it can be at.

    The search stops when it finds `track` or, if that is not given, a second place.
    """
    record = np.frombuffer(bytearray(rules), RULES_DTYPE)[0]
    found = {}
    for state in _ways_to(record, step_sheet, goal, closed):
        found[int(state["track"][0])] = [int(state[name][0]) for name in _TALLIES]
        if not (record["kind"] == BONUS_A and closed | state["closed"]):
            break  # Only closed rows make the track depend on the order of the crosses.
        if track in found or (track is None and len(found) > 1):
            break
    return found


def settle(state: Record, rules: Record, seat: int, track: Any) -> None:
    """Work out a player's tallies and score from the crosses, which the variant must allow."""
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
            "and in every order of its crosses, one falls on a cell that it has not crossed"
        )
    places = " or ".join(map(str, sorted(found)))
    if track is None and len(found) > 1:
        raise InputError(
            f"{name} needs its track: with the closed rows, it may be {places}, for example"
        )
    track = min(found) if track is None else track
    if track not in found:
        raise InputError(
            f"{name}.track cannot be {track}: its boxed cells and the closed rows make it {places}"
        )
    for tally, value in zip(_TALLIES, found[track], strict=True):
        state[tally][seat] = value
    state["score"][seat] = _score(state, rules, seat)
