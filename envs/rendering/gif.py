"""Writes rendered frames to a small animated GIF."""

from collections.abc import Iterable
from pathlib import Path

from dicegym.common.compiled.jit import Array
from dicegym.common.files import atomically
from dicegym.common.imports import require

_COLORS = 64
_PALETTE_FRAMES = 8
_LAST_FRAME_SECONDS = 4


def write_gif(path: Path, frames: Iterable[Array], fps: float) -> None:
    """Write the frames as a looping GIF that pauses on its last frame.

    All frames share one palette, computed from a sample of them. That lets each frame store only
    the pixels that changed.
    """
    image = require("render", "PIL.Image")
    pictures = [image.fromarray(frame) for frame in frames]
    samples = [*pictures[:: len(pictures) // _PALETTE_FRAMES + 1], pictures[-1]]
    width, height = pictures[0].size
    strip = image.new("RGB", (width, height * len(samples)))
    for index, sample in enumerate(samples):
        strip.paste(sample, (0, height * index))
    palette = strip.quantize(_COLORS, image.Quantize.FASTOCTREE)
    first, *rest = (p.quantize(palette=palette, dither=image.Dither.NONE) for p in pictures)
    durations = [round(1000 / fps)] * len(rest) + [1000 * _LAST_FRAME_SECONDS]
    with atomically(path) as temporary:
        first.save(temporary, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
