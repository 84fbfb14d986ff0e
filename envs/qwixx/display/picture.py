"""Draws a game of Qwixx as an image, for the `rgb_array` and `human` render modes.

Wherever a color carries meaning, a letter or a word repeats it, for color-blind viewers. All sizes
are in pixels.
"""

from collections.abc import Sequence

from dicegym.common.compiled.jit import Array, Record
from dicegym.envs.core.kernels import PLAYING
from dicegym.envs.qwixx.position import crossed_columns
from dicegym.envs.qwixx.rules import LAST
from dicegym.envs.qwixx.sheets import COLORS, COLUMNS, LETTERS, ROWS, Sheet
from dicegym.envs.qwixx.variants.catalog import (
    BONUS_A,
    BONUS_B,
    BONUSES,
    CLASSIC,
    CONNECTED,
    PAIR_LETTERS,
    TRACK,
    special_cells,
)
from dicegym.envs.rendering.canvas import INK, MUTED, PAPER, WHITE, Canvas, Color, Point, blend
from .text import complete_pairs, headline

PAINTS = ((208, 52, 48), (236, 186, 28), (36, 142, 84), (44, 104, 196))
MARGIN, HEADER = 16, 112
SHEET_WIDTH, SHEET_HEIGHT = 464, 240
PITCH, ROW_PITCH, DIE = 32, 38, 42
# For each face of a die, the positions of its pips in a 3 x 3 grid.
_PIPS = {1: "4", 2: "26", 3: "246", 4: "0268", 5: "02468", 6: "023568"}
_MOST_PENALTY_BOXES = 8
_TALLY_HEIGHT = {CLASSIC: 0, CONNECTED: 32, BONUS_A: 32, BONUS_B: 64}
"""The extra height that a sheet needs to show a variant's steps, track or pairs."""


def render(sheet: Sheet, rules: Record, state: Record, names: Sequence[str]) -> Array:
    """Draw the headline, the dice and every player's sheet."""
    across = min(len(names), 2) if len(names) < 5 else 3
    down = -(-len(names) // across)
    width = MARGIN + across * (SHEET_WIDTH + MARGIN)
    height = SHEET_HEIGHT + _TALLY_HEIGHT[rules["kind"]]
    canvas = Canvas(width, HEADER + down * (height + MARGIN))
    canvas.text(headline(state, names), (width / 2, 22), 26, room=width - 2 * MARGIN)
    left = sheet.colors_left(state["closed"])
    for die, pips in enumerate(state["dice"].tolist()):
        at = width / 2 + (die - 2.5) * (DIE + 16) + (8 if die > 1 else -8), 64
        if die < 2:
            _die(canvas, at, pips, WHITE, "white")
        elif die - 2 in left:
            _die(canvas, at, pips, PAINTS[die - 2], COLORS[die - 2])
    for seat, name in enumerate(names):
        row, column = divmod(seat, across)
        corner = MARGIN + column * (SHEET_WIDTH + MARGIN), HEADER + row * (height + MARGIN)
        _sheet(canvas, corner, sheet, rules, state, seat, name)
    return canvas.image()


def _ink_on(paint: Color) -> Color:
    """Return a text color that is readable on this background."""
    return INK if paint in (WHITE, PAINTS[1]) else WHITE


def _die(canvas: Canvas, centre: Point, pips: int, paint: Color, label: str) -> None:
    x, y = centre
    canvas.box((x - DIE / 2, y - DIE / 2, DIE, DIE), paint, INK, corner=8)
    for place in _PIPS[pips]:
        row, column = divmod(int(place), 3)
        canvas.disc((x + 11 * (column - 1), y + 11 * (row - 1)), 4, _ink_on(paint))
    canvas.text(label, (x, y + DIE / 2 + 11), 16, MUTED)


def _sheet(
    canvas: Canvas,
    corner: Point,
    sheet: Sheet,
    rules: Record,
    state: Record,
    seat: int,
    name: str,
) -> None:
    """Draw one player's name, rows, penalties and score, with the top left at `corner`."""
    x, y = corner
    rolls = state["status"] == PLAYING and state["active"] == seat
    edge = INK if rolls else blend(MUTED, PAPER, 0.6)
    height = SHEET_HEIGHT + _TALLY_HEIGHT[rules["kind"]]
    canvas.box((x, y, SHEET_WIDTH, height), WHITE, edge, 3 if rolls else 1.5, 10)
    canvas.text(name, (x + 16, y + 22), 24, anchor="midleft", room=330)
    if rolls:
        canvas.box((x + SHEET_WIDTH - 82, y + 11, 68, 21), INK, corner=10)
        canvas.text("roller", (x + SHEET_WIDTH - 48, y + 22), 19, WHITE)
    for row in range(ROWS):
        _row(canvas, (x + 12, y + 41 + row * ROW_PITCH), sheet, rules, state, seat, row)
    tally = x + 16, y + SHEET_HEIGHT - 28
    if rules["kind"] == CONNECTED:
        _steps(canvas, tally, rules, state["steps_crossed"][seat])
    elif rules["kind"] == BONUS_A:
        _track(canvas, tally, state["track"][seat])
    elif rules["kind"] == BONUS_B:
        _pairs(canvas, tally, complete_pairs(state, seat))

    base = y + height - 24
    taken, most = state["penalties"][seat], rules["penalties_to_end"]
    canvas.text("penalties", (x + 16, base), 19, MUTED, "midleft")
    if most > _MOST_PENALTY_BOXES:
        canvas.text(f"{taken} of {most}", (x + 88, base), 22, anchor="midleft")
    for box in range(most if most <= _MOST_PENALTY_BOXES else 0):
        canvas.box((x + 86 + 26 * box, base - 10, 20, 20), WHITE, MUTED, corner=3)
        if box < taken:
            canvas.cross((x + 96 + 26 * box, base), 6)
    canvas.text(
        f"score {state['score'][seat]}", (x + SHEET_WIDTH - 16, base), 28, anchor="midright"
    )


def _row(
    canvas: Canvas,
    corner: Point,
    sheet: Sheet,
    rules: Record,
    state: Record,
    seat: int,
    row: int,
) -> None:
    """Draw one row's cells, lock and points.

    A cell is drawn in one of four styles: crossed, no longer available, legal to cross now, or
    still available later.
    """
    x, y = corner
    crossed = crossed_columns(state, seat, row)
    closed = (state["closed"] >> row) & 1
    middle = y + 17
    cells = sheet[row]
    special = special_cells(rules["kind"], sheet, seat)
    if sheet.rows_have_colors:
        canvas.text(COLORS[cells[0].color][0].upper(), (x + 9, middle), 21, MUTED)
    for column, cell in enumerate(cells):
        left, paint = x + 22 + column * PITCH, PAINTS[cell.color]
        centre = left + 15, middle
        gone = closed or column < state["free"][seat, row]
        legal = (int(state["legal"][seat]) >> (COLUMNS * row + column)) & 1
        if column in crossed:
            canvas.box((left, y, 30, 34), blend(paint, WHITE, 0.6))
            canvas.text(cell.number, centre, 22, blend(paint, WHITE, 0.15))
            canvas.cross(centre, 9)
        elif gone:
            canvas.box((left, y, 30, 34), blend(paint, WHITE, 0.88))
            canvas.text(cell.number, centre, 22, blend(MUTED, WHITE, 0.45))
            canvas.line((left + 4, middle), (left + 26, middle), MUTED, 1.5)
        else:
            canvas.box((left, y, 30, 34), paint)
            if legal:
                canvas.box((left, y, 30, 34), WHITE, paint, 3.5)
            canvas.text(cell.number, centre, 22, INK if legal else _ink_on(paint))
        if not sheet.rows_have_colors:
            faint = MUTED if gone else INK if legal else _ink_on(paint)
            canvas.text(COLORS[cell.color][0].upper(), (left + 15, y + 28), 12, faint)
        if (place := COLUMNS * row + column) in special:
            ink = blend(MUTED, WHITE, 0.3) if gone and column not in crossed else INK
            canvas.box((left - 1, y - 1, 32, 36), None, ink, 2.5, 2)
            if rules["kind"] == BONUS_B:
                _badge(canvas, (left + 25, y + 4), special.index(place) // 2, ink)
    _lock(canvas, (x + 38 + COLUMNS * PITCH, middle), closed, LAST in crossed)
    points = rules["row_points"][state["crosses"][seat, row]]
    canvas.text(points, (x + SHEET_WIDTH - 28, middle), 21, anchor="midright")


def _steps(canvas: Canvas, start: Point, rules: Record, crossed: int) -> None:
    """Draw the fifth row of `connected`, with one cross for each crossed step."""
    x, y = start
    canvas.text("steps", start, 19, MUTED, "midleft")
    for step in range(COLUMNS):
        canvas.box((x + 70 + 26 * step, y - 10, 20, 20), WHITE, INK, 2, 2)
        if step < crossed:
            canvas.cross((x + 80 + 26 * step, y), 5)
    canvas.text(rules["row_points"][crossed], (x + SHEET_WIDTH - 32, y), 21, anchor="midright")


def _track(canvas: Canvas, start: Point, used: int) -> None:
    """Draw the track of `bonus-a`, with the first `used` fields crossed out."""
    x, y = start
    canvas.text("track", start, 19, MUTED, "midleft")
    for field, letter in enumerate(TRACK):
        paint, centre = PAINTS[LETTERS.index(letter)], (x + 80 + 28 * field, y)
        canvas.disc(centre, 12, blend(paint, WHITE, 0.75) if field < used else paint)
        if field < used:
            canvas.cross(centre, 6, width=2.5)
        else:
            canvas.text(letter, centre, 19, _ink_on(paint))


def _pairs(canvas: Canvas, start: Point, complete: Sequence[bool]) -> None:
    """List the bonuses of `bonus-b`. A bonus is pale until its pair is complete, then framed."""
    for pair, bonus in enumerate(BONUSES):
        column, line = divmod(pair, 3)
        x, y = start[0] + 268 * column, start[1] - 2 + 20 * line
        ink = INK if complete[pair] else blend(MUTED, WHITE, 0.2)
        _badge(canvas, (x + 7, y), pair, ink)
        canvas.text(bonus, (x + 20, y), 18, ink, "midleft")
        if complete[pair]:
            canvas.box((x - 4, y - 10, 260 - 84 * column, 20), None, INK, 1.5, 10)


def _badge(canvas: Canvas, centre: Point, pair: int, ink: Color) -> None:
    """Draw the letter of a pair on a small disc."""
    canvas.disc(centre, 7.5, ink)
    canvas.text(PAIR_LETTERS[pair], centre, 18, WHITE)


def _lock(canvas: Canvas, centre: Point, closed: bool, earned: bool) -> None:
    """Draw a row's padlock.

    The padlock is open and pale while the row is open, and shut once the row is closed. On the
    sheet of a player who locked the row, the padlock is drawn on a dark disc.
    """
    x, y = centre
    ink = WHITE if earned else INK if closed else blend(MUTED, WHITE, 0.5)
    if earned:
        canvas.disc(centre, 15, INK)
    canvas.box((x - 5 + (0 if closed else 6), y - 10, 10, 15), None, ink, 2, 5)
    canvas.box((x - 7.5, y - 2, 15, 11), ink, corner=2)
