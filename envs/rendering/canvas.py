"""A canvas for drawing anti-aliased shapes and text. It uses pygame, but needs no display."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from dicegym.common.compiled.jit import Array
from .window import load_pygame

if TYPE_CHECKING:
    from pygame import Surface

Color = tuple[int, int, int]
Point = tuple[float, float]
Box = tuple[float, float, float, float]
"""A rectangle as (left, top, width, height)."""

INK, MUTED, WHITE, PAPER = (30, 34, 42), (112, 119, 131), (255, 255, 255), (243, 242, 238)
# Everything is drawn this many times too large and then scaled down, which smooths the edges.
_SUPERSAMPLING = 2


def blend(color: Color, other: Color, share: float) -> Color:
    """Return the color that is `share` of the way from `color` to `other`."""
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(color, other, strict=True))
    return red, green, blue


def _scaled(values: Sequence[float]) -> list[int]:
    """Convert coordinates or lengths to pixels of the enlarged surface."""
    return [round(value * _SUPERSAMPLING) for value in values]


@lru_cache(maxsize=1024)
def _lettering(words: str, size: int, color: Color, room: float) -> "Surface":
    """Render one line of text. Most lines are the same in every frame, so they are cached."""
    pygame = load_pygame()
    pygame.font.init()
    font = pygame.font.Font(None, size * _SUPERSAMPLING)
    whole = shown = " ".join(words.replace("\0", "").split())
    kept = min(len(shown), 200) // 2
    while kept and font.size(shown)[0] > room * _SUPERSAMPLING:
        shown, kept = f"{whole[:kept]}…{whole[-kept:]}", kept - 1
    image: Surface = font.render(shown, True, color)
    return image


class Canvas:
    """An image to draw on. Coordinates are pixels of the final image, from its top left."""

    def __init__(self, width: int, height: int) -> None:
        self._pygame = load_pygame()
        self._size = width, height
        self._surface = self._pygame.Surface(_scaled(self._size), depth=32)
        self._surface.fill(PAPER)

    def box(
        self,
        box: Box,
        fill: Color | None,
        edge: Color | None = None,
        line: float = 1.5,
        corner: float = 5,
    ) -> None:
        """Draw a rectangle. `line` is the width of its edge, and `corner` the corners' radius."""
        for color, width in ((fill, 0), (edge, line)):
            if color:
                self._pygame.draw.rect(
                    self._surface, color, _scaled(box), *_scaled((width, corner))
                )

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
                    self._surface, color, _scaled(centre), *_scaled((radius, width))
                )

    def polygon(self, points: Sequence[Point], fill: Color) -> None:
        self._pygame.draw.polygon(self._surface, fill, [_scaled(point) for point in points])

    def line(self, start: Point, end: Point, color: Color, width: float = 2) -> None:
        angle = math.atan2(end[1] - start[1], end[0] - start[0])
        dx, dy = -math.sin(angle) * width / 2, math.cos(angle) * width / 2
        (x0, y0), (x1, y1) = start, end
        corners = [(x0 + dx, y0 + dy), (x1 + dx, y1 + dy), (x1 - dx, y1 - dy), (x0 - dx, y0 - dy)]
        self.polygon(corners, color)

    def cross(self, centre: Point, reach: float, color: Color = INK, width: float = 3) -> None:
        """Draw an X that extends `reach` pixels from its centre along each axis."""
        x, y = centre
        self.line((x - reach, y - reach), (x + reach, y + reach), color, width)
        self.line((x - reach, y + reach), (x + reach, y - reach), color, width)

    def star(self, centre: Point, outer: float, inner: float, points: int, fill: Color) -> None:
        """Draw a star whose tips are at the radius `outer`, and whose notches are at `inner`."""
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
        """Draw one line of text.

        `anchor` says which point of the text is placed at `at`: "center", "midleft" or "midright".
        Text that is wider than `room` pixels is shortened by replacing its middle with an ellipsis.
        """
        image = _lettering(str(words), size, color, room)
        self._surface.blit(image, image.get_rect(**{anchor: _scaled(at)}))

    def image(self) -> Array:
        """Return the finished image as a uint8 array of shape (height, width, 3)."""
        small = self._pygame.transform.smoothscale(self._surface, self._size)
        return np.ascontiguousarray(self._pygame.surfarray.array3d(small).swapaxes(0, 1))
