"""Smooth shapes and text on an image, with pygame and no screen."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dicegym.common.jit import Array
from .window import load_pygame

Color = tuple[int, int, int]
Point = tuple[float, float]
Box = tuple[float, float, float, float]
"""Left, top, width, height."""

INK, MUTED, WHITE, PAPER = (30, 34, 42), (112, 119, 131), (255, 255, 255), (243, 242, 238)
_FINE = 2  # Everything is drawn this many times too large, and scaled down to smooth its edges.


def blend(color: Color, other: Color, share: float) -> Color:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(color, other, strict=True))
    return red, green, blue


def _fine(values: Sequence[float]) -> list[int]:
    return [round(value * _FINE) for value in values]


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self._pygame = load_pygame()
        self._pygame.font.init()
        self._size = width, height
        self._surface = self._pygame.Surface(_fine(self._size), depth=32)
        self._surface.fill(PAPER)
        self._fonts: dict[int, Any] = {}

    def box(
        self,
        box: Box,
        fill: Color | None,
        edge: Color | None = None,
        line: float = 1.5,
        corner: float = 5,
    ) -> None:
        for color, width in ((fill, 0), (edge, line)):
            if color:
                self._pygame.draw.rect(self._surface, color, _fine(box), *_fine((width, corner)))

    def disc(
        self,
        centre: Point,
        radius: float,
        fill: Color | None,
        edge: Color | None = None,
        line: float = 1.5,
    ) -> None:
        for color, width in ((fill, 0), (edge, line)):
            if color:
                self._pygame.draw.circle(
                    self._surface, color, _fine(centre), *_fine((radius, width))
                )

    def polygon(self, points: Sequence[Point], fill: Color) -> None:
        self._pygame.draw.polygon(self._surface, fill, [_fine(point) for point in points])

    def line(self, start: Point, end: Point, color: Color, width: float = 2) -> None:
        angle = math.atan2(end[1] - start[1], end[0] - start[0])
        dx, dy = -math.sin(angle) * width / 2, math.cos(angle) * width / 2
        (x0, y0), (x1, y1) = start, end
        corners = [(x0 + dx, y0 + dy), (x1 + dx, y1 + dy), (x1 - dx, y1 - dy), (x0 - dx, y0 - dy)]
        self.polygon(corners, color)

    def cross(self, centre: Point, reach: float, color: Color = INK, width: float = 3) -> None:
        x, y = centre
        self.line((x - reach, y - reach), (x + reach, y + reach), color, width)
        self.line((x - reach, y + reach), (x + reach, y - reach), color, width)

    def star(self, centre: Point, outer: float, inner: float, points: int, fill: Color) -> None:
        corners = [
            (centre[0] + radius * math.sin(angle), centre[1] - radius * math.cos(angle))
            for step in range(2 * points)
            for angle, radius in [(math.pi * step / points, inner if step % 2 else outer)]
        ]
        self.polygon(corners, fill)

    def text(
        self,
        words: object,
        at: Point,
        size: int,
        color: Color = INK,
        anchor: str = "center",
        room: float = 1000,
    ) -> None:
        """`anchor` is `center`, `midleft` or `midright`. Wider text than `room` is cut."""
        if size not in self._fonts:
            self._fonts[size] = self._pygame.font.Font(None, size * _FINE)
        font, shown = self._fonts[size], " ".join(str(words).replace("\0", "").split())
        whole, kept = shown, min(len(shown), 200) // 2
        while kept and font.size(shown)[0] > room * _FINE:
            shown, kept = f"{whole[:kept]}…{whole[-kept:]}", kept - 1
        image = font.render(shown, True, color)
        self._surface.blit(image, image.get_rect(**{anchor: _fine(at)}))

    def image(self) -> Array:
        """uint8, shaped (height, width, 3)."""
        small = self._pygame.transform.smoothscale(self._surface, self._size)
        return np.ascontiguousarray(self._pygame.surfarray.array3d(small).swapaxes(0, 1))
