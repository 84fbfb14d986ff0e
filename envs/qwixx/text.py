"""A game of Qwixx as plain text."""

from collections.abc import Sequence

from dicegym.common.jit import Record
from dicegym.envs.core.kernels import PLAYING
from .position import PHASES, crossed_columns
from .rules import LAST
from .sheets import COLORS, ROWS, Sheet


def headline(state: Record, names: Sequence[str]) -> str:
    if state["status"] == PLAYING:
        return f"{names[state['active']]} rolled: {PHASES[state['phase']]} phase"
    if len(names) == 1:
        return f"Game over: {state['score'][0]} points"
    winners = [name for seat, name in enumerate(names) if (state["winners"] >> seat) & 1]
    return f"Game over: {' and '.join(winners)} won"


def render(sheet: Sheet, state: Record, names: Sequence[str]) -> str:
    dice = state["dice"]
    colored = [f"{COLORS[color]} {dice[2 + color]}" for color in sheet.colors_left(state["closed"])]
    lines = [headline(state, names), "   ".join([f"white {dice[0]} {dice[1]}", *colored])]
    for seat, name in enumerate(names):
        lines += [
            "",
            f"{name}   score {state['score'][seat]}   penalties {state['penalties'][seat]}",
        ]
        lines += [_row(sheet, state, seat, row) for row in range(ROWS)]
    return "\n".join(lines)


def _row(sheet: Sheet, state: Record, seat: int, row: int) -> str:
    crossed = crossed_columns(state, seat, row)
    closed = (state["closed"] >> row) & 1
    marks = []
    for column, cell in enumerate(sheet[row]):
        if column in crossed:
            marks.append("X")
        elif closed or column < state["free"][seat, row]:
            marks.append(".")
        else:
            marks.append(str(cell.number if sheet.rows_have_colors else cell))
    note = "  locked" if LAST in crossed else "  closed" if closed else ""
    return f"  {sheet.row_name(row):<6}{''.join(f'{mark:>4}' for mark in marks)}{note}"
