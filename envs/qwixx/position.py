"""Converts between a Qwixx state and its *position*, which is plain JSON data.

docs/games/qwixx.md describes the format. Positions come from users, so `read` validates them.
"""

import functools
from typing import Any

from dicegym.common import checks
from dicegym.common.compiled.jit import Record
from dicegym.common.errors import InputError, invalid_value
from dicegym.envs.core.game import FinishedGameError
from dicegym.envs.core.kernels import PLAYING
from dicegym.envs.qwixx.variants.catalog import BONUS_A, CLASSIC
from .rules import LAST, UNKNOWN_CELLS, WHITE, WHOLE_ROW
from .sheets import COLUMNS, ROWS, Cell, Sheet, spell_rows
from .variants import variant_position

PHASES = ("white", "color")
NEEDS_SHEET = (
    "the position needs its sheet, because the variant shuffled deals a new sheet for each episode"
)


def crossed_columns(state: Record, seat: int, row: int) -> tuple[int, ...]:
    """Return the columns that a player has crossed in a row, from left to right."""
    return _columns_in(int(state["crossed"][seat]) >> (COLUMNS * row) & WHOLE_ROW)


@functools.cache
def _columns_in(cells: int) -> tuple[int, ...]:
    return tuple(column for column in range(COLUMNS) if (cells >> column) & 1)


def write(state: Record, sheet: Sheet, rules: Record) -> dict[str, Any]:
    """Return the position of a state."""
    crossed = state["crossed"][: rules["num_players"]].tolist()
    if crossed[0] & UNKNOWN_CELLS:
        raise InputError(
            "this state has no position: it comes from an observation, "
            "which does not show the crossed cells"
        )
    sheets = [
        {"rows": _crossed_numbers(sheet, cells), "penalties": penalties}
        for cells, penalties in zip(crossed, state["penalties"].tolist(), strict=False)
    ]
    if rules["kind"] == BONUS_A:
        for seat, player in enumerate(sheets):
            player["track"] = int(state["track"][seat])
    dice = state["dice"].tolist()
    return {
        **({"sheet": spell_rows(state["numbers"].tolist())} if rules["shuffled"] else {}),
        "sheets": sheets,
        "active": int(state["active"]),
        "phase": PHASES[state["phase"]] if state["status"] == PLAYING else "over",
        **({"dice": dice} if dice[0] else {}),
        "active_marked": bool(state["active_marked"]),
    }


def _crossed_numbers(sheet: Sheet, crossed: int) -> list[list[int]]:
    return [
        [cells[column].number for column in _columns_in(crossed >> (COLUMNS * row) & WHOLE_ROW)]
        for row, cells in enumerate(sheet)
    ]


def read(state: Record, sheet: Sheet, rules: Record, given: object) -> None:
    """Validate a position, and write it into the state of a newly started game.

    If the position has no dice, the state keeps the dice that it was dealt.

    Raises:
        FinishedGameError: The position is valid, but its game is over.
        InputError: The position is invalid.
    """
    defaults = {"sheets": None, "active": 0, "phase": "white", "active_marked": False}
    defaults |= {"sheet": None} if rules["shuffled"] else {}
    position = checks.fields("the position", given, {**defaults, "dice": state["dice"].tolist()})
    players = int(rules["num_players"])
    sheets = checks.items("sheets, one for each player,", position["sheets"], players)
    known = {"rows": [[]] * ROWS, "penalties": 0}
    known |= {"track": None} if rules["kind"] == BONUS_A else {}
    sheets = [checks.fields(f"sheets[{seat}]", each, known) for seat, each in enumerate(sheets)]
    if position.get("sheet") is not None:
        sheet = variant_position.read_dealt_sheet(state, position["sheet"])
    elif rules["shuffled"] and any(map(_has_crosses, sheets)):
        raise InputError(NEEDS_SHEET)
    for seat, player in enumerate(sheets):
        _read_sheet(state, seat, sheet, rules, player)
    closed = int(state["closed"]).bit_count()
    is_over = closed >= rules["locks_to_end"] or rules["penalties_to_end"] in state["penalties"]
    # Only the scores of a finished game are used, and the track of bonus-a does not affect them.
    if rules["kind"] != CLASSIC and not (is_over and rules["kind"] == BONUS_A):
        for seat, player in enumerate(sheets):
            variant_position.restore_tallies(state, rules, seat, player.get("track"))
    finished, scores = "the position is of a finished game", state["score"][:players].tolist()
    for seat, penalties in enumerate(state["penalties"][:players]):
        if penalties == rules["penalties_to_end"]:
            raise FinishedGameError(f"{finished}: sheets[{seat}] has {penalties} penalties", scores)
    if closed >= rules["locks_to_end"]:
        raise FinishedGameError(f"{finished}: {closed} rows are closed", scores)
    if str(position["phase"]).lower() == "over":
        raise InputError(f"{finished}: its phase is 'over'")
    state["active"] = checks.integer("active", position["active"], 0, players - 1)
    state["phase"] = PHASES.index(checks.choice("phase", position["phase"], PHASES))
    state["dice"] = checked_roll("dice", position["dice"])
    state["active_marked"] = checks.flag("active_marked", position["active_marked"])
    if state["active_marked"] and state["phase"] == WHITE:
        raise InputError("active_marked cannot be true in the white phase, before any cross")
    if state["active_marked"] and not state["crossed"][state["active"]]:
        raise InputError("active_marked is true, but the active player's sheet has no cross")


def checked_roll(name: str, roll: object) -> tuple[int, ...]:
    """Validate a roll of six dice. `name` identifies the roll in error messages."""
    dice = checks.items(name, roll, 6)
    return tuple(checks.integer(f"{name}[{i}]", die, 1, 6) for i, die in enumerate(dice))


def _has_crosses(player: dict[str, Any]) -> bool:
    rows = player["rows"]
    return checks.is_list(rows) and any(checks.is_list(row) and len(row) for row in rows)


def _read_sheet(
    state: Record, seat: int, sheet: Sheet, rules: Record, player: dict[str, Any]
) -> None:
    """Validate one player's crosses and penalties, and write them into `state`.

    The score that this function writes follows the classic rules, without any variant's bonus.
    """
    name = f"sheets[{seat}]"
    penalties = checks.integer(f"{name}.penalties", player["penalties"], 0)
    if penalties > int(rules["penalties_to_end"]):
        raise InputError(f"the position is of a finished game: {name} has {penalties} penalties")
    state["penalties"][seat] = penalties
    crossed, closed, free, crosses = 0, 0, [], []
    for row, numbers in enumerate(checks.items(f"{name}.rows", player["rows"], ROWS)):
        columns = _columns(f"{name}.rows[{row}]", numbers, sheet[row], rules["marks_to_lock"])
        crossed |= sum(1 << (COLUMNS * row + column) for column in columns)
        closed |= (LAST in columns) << row
        free.append(columns[-1] + 1 if columns else 0)
        crosses.append(len(columns) + (LAST in columns))
    points = rules["row_points"].tolist()
    state["crossed"][seat], state["free"][seat], state["crosses"][seat] = crossed, free, crosses
    state["closed"] |= closed
    state["score"][seat] = sum(points[n] for n in crosses) - penalties * rules["penalty_points"]


def _columns(name: str, numbers: object, cells: list[Cell], marks_to_lock: int) -> list[int]:
    """Validate the crossed numbers of one row, and return their columns."""
    order = [cell.number for cell in cells]
    columns = [
        order.index(checks.integer(f"a number in {name}", number, 2, 12))
        for number in checks.items(name, numbers)
    ]
    if columns != sorted(set(columns)):
        raise invalid_value(name, numbers, f"in the row's order {order}, each number once")
    if LAST in columns and len(columns) <= marks_to_lock:
        raise InputError(
            f"{name} has its last cell crossed after {len(columns) - 1} crosses, "
            f"but that needs {marks_to_lock} earlier crosses (marks_to_lock)"
        )
    return columns
