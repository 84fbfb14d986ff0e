"""Renders a game of Qwixx as plain text, for the `ansi` render mode and the command line."""

from collections.abc import Sequence

import numpy as np

from dicegym.common.compiled.jit import Record, kernel
from dicegym.envs.core.kernels import PLAYING
from dicegym.envs.qwixx.position import PHASES, crossed_columns
from dicegym.envs.qwixx.rules import LAST, PASS, cross
from dicegym.envs.qwixx.sheets import COLORS, COLUMNS, ROWS, Sheet
from dicegym.envs.qwixx.variants.catalog import (
    BONUS_A,
    BONUS_B,
    BONUSES,
    CONNECTED,
    PAIR_LETTERS,
    TRACK,
    special_cells,
)


def headline(state: Record, names: Sequence[str]) -> str:
    """Return one line that says who rolled and in which phase the game is, or who won."""
    if state["status"] == PLAYING:
        return f"{names[state['active']]} rolled: {PHASES[state['phase']]} phase"
    if len(names) == 1:
        return f"Game over: {state['score'][0]} points"
    winners = [name for seat, name in enumerate(names) if (state["winners"] >> seat) & 1]
    return f"Game over: {' and '.join(winners)} won"


def render(sheet: Sheet, rules: Record, state: Record, names: Sequence[str]) -> str:
    """Return the headline, the dice and every player's sheet."""
    dice = state["dice"]
    colored = [f"{COLORS[color]} {dice[2 + color]}" for color in sheet.colors_left(state["closed"])]
    lines = [headline(state, names), "   ".join([f"white {dice[0]} {dice[1]}", *colored])]
    if rules["kind"] == BONUS_B:
        lines += ["", *(f"pair {a}: {b}" for a, b in zip(PAIR_LETTERS, BONUSES, strict=True))]
    for seat, name in enumerate(names):
        lines += [
            "",
            f"{name}   score {state['score'][seat]}   penalties {state['penalties'][seat]}",
        ]
        lines += [_row(sheet, rules, state, seat, row) for row in range(ROWS)]
        lines += _tally(rules, state, seat)
    return "\n".join(lines)


def complete_pairs(state: Record, seat: int) -> list[bool]:
    """Return, for each pair of `bonus-b`, whether the player has crossed both of its cells."""
    return [(int(state["pairs"][seat]) >> (2 * pair)) & 3 == 3 for pair in range(len(BONUSES))]


def _tally(rules: Record, state: Record, seat: int) -> list[str]:
    """Return the line with a player's steps, track or pairs, or no line in the classic game."""
    if rules["kind"] == CONNECTED:
        steps = state["steps_crossed"][seat]
        return [f"  steps {steps}, worth {rules['row_points'][steps]}"]
    if rules["kind"] == BONUS_A:
        used = int(state["track"][seat])
        return [f"  track {' '.join('.' * used + TRACK[used:])}"]
    if rules["kind"] == BONUS_B:
        done = zip(PAIR_LETTERS, complete_pairs(state, seat), strict=True)
        return [f"  pairs {' '.join(letter for letter, whole in done if whole) or 'none'}"]
    return []


def _row(sheet: Sheet, rules: Record, state: Record, seat: int, row: int) -> str:
    """Render one row. "X" is a crossed cell, and "." a cell that can no longer be crossed.

    Steps and boxed cells are in brackets, and the cells of a pair carry the pair's letter.
    """
    special = special_cells(rules["kind"], sheet, seat)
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
        if (place := COLUMNS * row + column) in special and rules["kind"] == BONUS_B:
            marks[-1] += PAIR_LETTERS[special.index(place) // 2]
        elif special:
            marks[-1] = f"[{marks[-1]}]" if place in special else f"{marks[-1]} "
    width = 4 + bool(special) + bool(special and not sheet.rows_have_colors)
    note = "  locked" if LAST in crossed else "  closed" if closed else ""
    return (
        f"  {sheet.row_name(row):<6}{''.join(f'{mark:>{width}}' for mark in marks)}{note}".rstrip()
    )


@kernel
def _cross(state: Record, rules: Record, seat: int, cell: int) -> None:
    cross(state, rules, seat, cell)


def bonus_notes(sheet: Sheet, rules: Record, state: Record, seat: int, cell: int) -> list[str]:
    """Describe the bonuses that a legal cross would earn, by trying it on a copy of the state."""
    if not (rules["special_cells"].item(state["step_sheet"][seat]) >> int(cell)) & 1:
        return []
    after = np.frombuffer(bytearray(state.tobytes()), state.dtype)[0]
    _cross(after, rules, seat, cell)
    notes = ["a step"] * int(after["steps_crossed"][seat] > state["steps_crossed"][seat])
    pairs = zip(PAIR_LETTERS, complete_pairs(state, seat), complete_pairs(after, seat), strict=True)
    notes += [f"completes pair {letter}" for letter, was, now in pairs if now and not was]
    gained = int(after["crossed"][seat] & ~state["crossed"][seat]) & ~(1 << cell)
    free = [sheet.cell_name(other) for other in range(PASS) if (gained >> other) & 1]
    return notes + [f"also crosses {' and '.join(free)}"] * bool(free)
