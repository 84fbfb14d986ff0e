"""A game of Qwixx as plain JSON data, and back."""

from typing import Any

from dicegym.common import checks
from dicegym.common.errors import invalid_value
from dicegym.common.jit import Record
from dicegym.envs.core.kernels import PLAYING

from .rules import LAST, WHITE
from .sheets import COLUMNS, ROWS, Cell

PHASES = ("white", "color")


def crossed_columns(game: Record, seat: int, row: int) -> list[int]:
    cells = int(game["crossed"][seat]) >> COLUMNS * row
    return [column for column in range(COLUMNS) if cells >> column & 1]


def write(game: Record, sheet: list[list[Cell]], players: int) -> dict[str, Any]:
    return {
        "sheets": [
            {
                "rows": [
                    [sheet[row][column].number for column in crossed_columns(game, seat, row)]
                    for row in range(ROWS)
                ],
                "penalties": int(game["penalties"][seat]),
            }
            for seat in range(players)
        ],
        "active": int(game["active"]),
        "phase": PHASES[game["phase"]] if game["status"] == PLAYING else "over",
        "dice": game["dice"].tolist(),
        "active_marked": bool(game["active_marked"]),
    }


def read(game: Record, sheet: list[list[Cell]], rules: dict[str, Any], given: object) -> None:
    """Write a position into a new game, which supplies the dice if the position has none."""
    defaults = {"sheets": None, "active": 0, "phase": "white", "active_marked": False}
    position = checks.fields("the position", given, {**defaults, "dice": game["dice"].tolist()})
    players = rules["num_players"]
    sheets = checks.items("sheets, one for each player,", position["sheets"], players)
    for seat, player in enumerate(sheets):
        _read_sheet(game, seat, sheet, rules, player)
    closed = int(game["closed"]).bit_count()
    if closed >= rules["locks_to_end"]:
        raise ValueError(f"the position is of a finished game: {closed} rows are closed")
    if str(position["phase"]).lower() == "over":
        raise ValueError("the position is of a finished game: its phase is 'over'")
    game["active"] = checks.integer("active", position["active"], 0, players - 1)
    game["phase"] = PHASES.index(checks.choice("phase", position["phase"], PHASES))
    game["dice"] = checked_roll("dice", position["dice"])
    game["active_marked"] = checks.flag("active_marked", position["active_marked"])
    if game["active_marked"] and game["phase"] == WHITE:
        raise ValueError("active_marked cannot be true in the white phase, before any cross")
    if game["active_marked"] and not game["crossed"][game["active"]]:
        raise ValueError("active_marked is true, but the active player's sheet has no cross")


def checked_roll(name: str, roll: object) -> tuple[int, ...]:
    dice = checks.items(name, roll, 6)
    return tuple(checks.integer(f"{name}[{i}]", die, 1, 6) for i, die in enumerate(dice))


def _read_sheet(
    game: Record, seat: int, sheet: list[list[Cell]], rules: dict[str, Any], given: object
) -> None:
    name = f"sheets[{seat}]"
    player = checks.fields(name, given, {"rows": [[]] * ROWS, "penalties": 0})
    penalties = checks.integer(f"{name}.penalties", player["penalties"], 0)
    if penalties >= rules["penalties_to_end"]:
        raise ValueError(f"the position is of a finished game: {name} has {penalties} penalties")
    game["penalties"][seat] = penalties
    game["score"][seat] = -penalties * rules["penalty_points"]
    for row, numbers in enumerate(checks.items(f"{name}.rows", player["rows"], ROWS)):
        columns = _columns(f"{name}.rows[{row}]", numbers, sheet[row], rules["marks_to_lock"])
        locked = LAST in columns
        game["crossed"][seat] |= sum(1 << COLUMNS * row + column for column in columns)
        game["free"][seat, row] = max(columns, default=-1) + 1
        game["crosses"][seat, row] = len(columns) + locked
        game["closed"] |= locked << row
        game["score"][seat] += rules["row_points"][len(columns) + locked]


def _columns(name: str, numbers: object, cells: list[Cell], marks_to_lock: int) -> list[int]:
    order = [cell.number for cell in cells]
    columns = [
        order.index(checks.integer(f"a number in {name}", number, 2, 12))
        for number in checks.items(name, numbers)
    ]
    if columns != sorted(set(columns)):
        raise invalid_value(name, numbers, f"in the row's order {order}, each number once")
    if LAST in columns and len(columns) <= marks_to_lock:
        raise ValueError(
            f"{name} has its last cell crossed after {len(columns) - 1} crosses, "
            f"but that needs {marks_to_lock}"
        )
    return columns
