"""Draws a game of Snowman Dice as an image, for the `rgb_array` and `human` render modes.

Each face of a die has its own shape, so that color-blind viewers can tell the faces apart. All
sizes are in pixels.
"""

import math
from collections.abc import Sequence
from typing import Any

from dicegym.common.compiled.jit import Array, Record
from dicegym.envs.rendering.canvas import INK, MUTED, PAPER, WHITE, Canvas, Color, Point, blend
from .position import loose_of, stack_of
from .rules import FUMBLED, HIT, SCORED, TOPPLED, WAS_HIT, flick_target, is_flick
from .text import headline, last_tick

WIDTH, HEIGHT = 976, 512
POLE, TABLE_RADIUS, START, FINISH = (WIDTH / 2, 278), 218, 178, 46
PANEL_WIDTH, PANEL_HEIGHT, DIE = 240, 170, 38
SEAT_PAINTS = ((196, 58, 52), (44, 104, 196), (30, 128, 78), (140, 78, 172))
ICE, SKY, CARROT, GOLD = (222, 236, 246), (104, 158, 208), (240, 130, 30), (250, 204, 60)
_ANGLES = {2: (180, 0), 3: (205, 335, 60), 4: (205, 335, 40, 140)}
"""By number of players: the direction of each seat's track, in degrees clockwise from the right."""
_MOST_STEPS_DRAWN = 16


def render(rules: dict[str, Any], state: Record, names: Sequence[str]) -> Array:
    """Draw the table with each player's track and snowman, and a panel for each player."""
    canvas = Canvas(WIDTH, HEIGHT)
    canvas.text(headline(state, names), (WIDTH / 2, 28), 28, room=WIDTH - 32)
    canvas.disc(POLE, TABLE_RADIUS, ICE, blend(SKY, INK, 0.2), 4)
    distance, seats = rules["distance"], range(len(names))
    for seat in seats:
        _track(canvas, seat, len(names), distance)
    _pole(canvas)
    places = [_spot(seat, len(names), state["progress"][seat] / distance) for seat in seats]
    for seat in sorted(seats, key=lambda seat: places[seat][1]):
        _stack(canvas, places[seat], state, seat)
    for seat, name in enumerate(names):
        if is_flick(action := int(state["last_action"][seat])):
            target = places[flick_target(action, seat, len(names))]
            _flick(canvas, places[seat], target, bool(state["events"][seat] & HIT))
        _panel(canvas, rules, state, seat, name, names)
    return canvas.image()


def _spot(seat: int, players: int, share: float) -> Point:
    """Return the point that is `share` of the way along a seat's track to the Pole."""
    angle, radius = math.radians(_ANGLES[players][seat]), START + (FINISH - START) * share
    return POLE[0] + radius * math.cos(angle), POLE[1] + radius * math.sin(angle)


def _track(canvas: Canvas, seat: int, players: int, distance: int) -> None:
    paint = blend(SEAT_PAINTS[seat], ICE, 0.55)
    canvas.line(_spot(seat, players, 0), _spot(seat, players, 1), paint, 3)
    steps = distance if distance <= _MOST_STEPS_DRAWN else 1
    for step in range(steps + 1):
        canvas.disc(_spot(seat, players, step / steps), 4.5, paint)
    x, y = _spot(seat, players, 0)
    canvas.disc((x, y + 22), 11, SEAT_PAINTS[seat])
    canvas.text(seat, (x, y + 23), 20, WHITE)


def _pole(canvas: Canvas) -> None:
    x, y = POLE
    canvas.disc(POLE, 32, WHITE, SKY)
    for stripe in range(6):
        paint = SEAT_PAINTS[0] if stripe % 2 else WHITE
        canvas.box((x - 5, y - 10 * stripe - 8, 10, 10), paint, corner=0)
    canvas.box((x - 5.5, y - 58, 11, 61), None, INK, 1, 1)
    canvas.disc((x, y - 63), 8, GOLD, INK, 1)
    canvas.text("North Pole", (x, y - 82), 19)


def _stack(canvas: Canvas, foot: Point, state: Record, seat: int) -> None:
    """Draw a player's stack, with a label if the player was just ruined or has just scored."""
    x, y = foot
    size, events = 32, state["events"][seat]
    for level, face in enumerate(stack_of(state, seat)):
        _die(canvas, (x, y - 10 - level * size), size, face, SEAT_PAINTS[seat])
    mishaps = {WAS_HIT: "hit!", TOPPLED: "toppled!", FUMBLED: "fumbled!", SCORED: "scored!"}
    for event, word in mishaps.items():
        if events & event:
            for dx, dy in () if event == SCORED else ((-20, -2), (19, -5), (0, -20)):
                _die(canvas, (x + dx, y + dy), 20, "spent", SEAT_PAINTS[seat])
            canvas.star((x, y - 62), 42, 31, 12, GOLD)
            canvas.text(word, (x, y - 61), 19)


def _flick(canvas: Canvas, thrower: Point, target: Point, hit: bool) -> None:
    """Draw a snowball's arc, which ends on the target for a hit and above it for a miss."""
    (x0, y0), (x1, y1) = thrower, (target[0], target[1] - (24 if hit else 116))
    bow = 70 if x0 < x1 else -40
    for step in range(2, 21):
        share = step / 20
        rise = bow * 4 * share * (1 - share)
        at = x0 + (x1 - x0) * share, y0 - 24 + (y1 - y0 + 24) * share + rise
        canvas.disc(at, 2, blend(SKY, INK, 0.5))
    canvas.disc((x1, y1), 9, WHITE, INK)
    if not hit:
        canvas.text("miss", (x1, y1 - 18), 18)


def _panel(
    canvas: Canvas, rules: dict[str, Any], state: Record, seat: int, name: str, names: Sequence[str]
) -> None:
    """Draw a player's name, points, progress, loose dice and last action."""
    spot = _spot(seat, len(names), 0)
    x = 16 if spot[0] < POLE[0] else WIDTH - 16 - PANEL_WIDTH
    y = 170 if len(names) == 2 else 56 if spot[1] < POLE[1] else 284
    paint = SEAT_PAINTS[seat]
    canvas.box((x, y, PANEL_WIDTH, PANEL_HEIGHT), WHITE, paint, 2, 10)
    canvas.disc((x + 24, y + 24), 11, paint)
    canvas.text(seat, (x + 24, y + 25), 20, WHITE)
    canvas.text(name, (x + 43, y + 25), 24, anchor="midleft", room=PANEL_WIDTH - 56)
    points = f"points {state['score'][seat]}/{rules['points_to_win']}"
    pushed = f"pushed {state['progress'][seat]}/{rules['distance']}"
    canvas.text(points, (x + 14, y + 54), 20, anchor="midleft")
    canvas.text(pushed, (x + PANEL_WIDTH - 14, y + 54), 20, MUTED, "midright")
    loose = loose_of(state, seat)
    if state["fetching"][seat]:
        loose.pop()
        _die(canvas, (x + 32, y + PANEL_HEIGHT + 22), 26, "spent", paint)
        canvas.text("on the floor", (x + 54, y + PANEL_HEIGHT + 23), 19, anchor="midleft")
    for place, face in enumerate(loose):
        centre = x + 32 + place * (DIE + 6)
        _die(canvas, (centre, y + 92), DIE, face, paint)
        canvas.text("ball" if face == "snowball" else face, (centre, y + 121), 15, MUTED)
    last = last_tick(state, seat, [str(other) for other in range(len(names))])
    canvas.text(last, (x + 14, y + 149), 18, anchor="midleft", room=PANEL_WIDTH - 24)


def _die(canvas: Canvas, centre: Point, size: float, face: str, edge: Color) -> None:
    """Draw a die with the picture of its face.

    The coordinates below are for a die that is 38 pixels wide, and are scaled to `size`.
    """
    unit = size / 38

    def at(dx: float, dy: float) -> Point:
        return centre[0] + dx * unit, centre[1] + dy * unit

    fill = blend(MUTED, PAPER, 0.75) if face == "spent" else blend(SKY, INK, 0.25)
    canvas.box((*at(-19, -19), size, size), fill, edge, 2, 6 * unit)
    if face == "bottom":
        canvas.disc(at(0, 0), 14.5 * unit, WHITE)
        canvas.box((*at(-16, 8), 32 * unit, 8 * unit), WHITE, corner=3 * unit)
    elif face == "middle":
        for side in (-1, 1):
            canvas.line(at(8 * side, 0), at(16 * side, -10), GOLD, 2.5 * unit)
        canvas.disc(at(0, 2), 11.5 * unit, WHITE)
        for dy in (-4, 2, 8):
            canvas.disc(at(0, dy), 1.9 * unit, INK)
    elif face == "head":
        canvas.disc(at(0, 5), 10.5 * unit, WHITE)
        canvas.box((*at(-6.5, -15), 13 * unit, 10 * unit), INK, corner=1)
        canvas.line(at(-11, -5), at(11, -5), INK, 2.5 * unit)
        for side in (-1, 1):
            canvas.disc(at(4 * side, 2), 1.6 * unit, INK)
        canvas.polygon([at(-1, 5), at(-1, 10), at(12, 8)], CARROT)
    elif face == "wild":
        canvas.star(at(0, 1), 15 * unit, 6.5 * unit, 5, GOLD)
    elif face == "snowball":
        for dx, dy in ((-2, -4), (0, 0), (4, 2)):
            canvas.line(at(dx - 4, dy + 4), at(dx - 11, dy + 11), WHITE, 1.6 * unit)
        canvas.disc(at(5, -5), 8 * unit, WHITE)
    elif face == "arrow":
        shaft = [at(-13, -4), at(1, -4), at(1, -12), at(14, 0), at(1, 12), at(1, 4), at(-13, 4)]
        canvas.polygon(shaft, WHITE)
    else:
        canvas.line(at(-6, 0), at(6, 0), MUTED, 3 * unit)
