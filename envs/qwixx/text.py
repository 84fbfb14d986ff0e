"""A game of Qwixx as plain text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dicegym.common.jit import Record
from dicegym.envs.core.kernels import PLAYING

from .position import PHASES, crossed_columns
from .rules import LAST
from .sheets import COLOURS, ROWS

if TYPE_CHECKING:
    from .game import Qwixx


def headline(game: Record, names: Sequence[str]) -> str:
    if game["status"] == PLAYING:
        return f"{names[game['active']]} rolled: {PHASES[game['phase']]} phase"
    if len(names) == 1:
        return f"Game over: {game['score'][0]} points"
    winners = [name for seat, name in enumerate(names) if game["winners"] >> seat & 1]
    return f"Game over: {' and '.join(winners)} won"


def render(qwixx: "Qwixx", game: Record, names: Sequence[str]) -> str:
    dice = game["dice"]
    coloured = [f"{COLOURS[colour]} {dice[2 + colour]}" for colour in qwixx.colours_left(game)]
    lines = [headline(game, names), "   ".join([f"white {dice[0]} {dice[1]}", *coloured])]
    for seat, name in enumerate(names):
        lines += ["", f"{name}   score {game['score'][seat]}   penalties {game['penalties'][seat]}"]
        lines += [_row(qwixx, game, seat, row) for row in range(ROWS)]
    return "\n".join(lines)


def _row(qwixx: "Qwixx", game: Record, seat: int, row: int) -> str:
    crossed = crossed_columns(game, seat, row)
    closed = game["closed"] >> row & 1
    marks = []
    for column, cell in enumerate(qwixx.sheet[row]):
        if column in crossed:
            marks.append("X")
        elif closed or column < game["free"][seat, row]:
            marks.append(".")
        else:
            marks.append(str(cell.number if qwixx.rows_have_colours else cell))
    note = "  locked" if LAST in crossed else "  closed" if closed else ""
    return f"  {qwixx.row_name(row):<6}{''.join(f'{mark:>4}' for mark in marks)}{note}"
