"""Figures as a paper prints them: one column wide, and readable without color."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from dicegym.common.notices import warn

Image = dict[str, bytes]
"""A figure in each of `FORMATS`."""
FORMATS = ("png", "pdf", "svg")
WIDTH = 3.3
"""In inches, as all lengths here."""
LINE_HEIGHT = 0.125

_FONT, _POINTS = "DejaVu Sans", 7  # It comes with matplotlib.
_STYLE: Any = {
    "text.parse_math": False,  # Names are users' text.
    "font.family": [_FONT, "sans-serif"],
    "font.size": _POINTS,
    "axes.titlesize": _POINTS,
    "axes.titlepad": 4,
    "axes.labelpad": 2,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 5),
    "axes.formatter.useoffset": False,
    **{f"{axis}tick.major.{key}": 2 for axis in "xy" for key in ("size", "pad")},
    "figure.titlesize": _POINTS,
    "lines.linewidth": 1,
    "lines.markersize": 3,
    "lines.markeredgewidth": 0.7,
    "lines.solid_capstyle": "butt",  # Other caps make an interval look longer than it is.
    "pdf.fonttype": 42,  # TrueType: publishers refuse the default, Type 3.
    "svg.fonttype": "none",  # Text stays text.
    "svg.hashsalt": "dicegym",  # With no dates either, the same runs give the same bytes.
}
_METADATA: Any = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
# Okabe and Ito's colors, less the yellow that white paper swallows. The three lengths have no
# common factor, so color and line repeat together only after 35 algorithms, and all after 315.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_LINES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_MARKERS = "os^Dv<P>X"
_DPI, _MOST_PIXELS = 300, 30_000
_HANDLE = 0.48  # A legend entry's line, and the space around it.


def look(index: int) -> dict[str, Any]:
    return {
        "color": _COLORS[index % len(_COLORS)],
        "linestyle": _LINES[index % len(_LINES)],
        "marker": _MARKERS[index % len(_MARKERS)],
    }


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """The user's own rcParams neither count nor change."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def warn_of_missing_glyphs(words: Iterable[str]) -> None:
    with styled():
        known = get_font(findfont(FontProperties(family=[_FONT]))).get_charmap()
    letters = {letter for word in words for letter in word if letter.isprintable()}
    if missing := sorted(letter for letter in letters if ord(letter) not in known):
        warn(
            f"The plots' font lacks {' '.join(missing)}, which are boxes in PNG and PDF. "
            "SVG has them as text."
        )


def text_width(text: str) -> float:
    font = FontProperties(family=[_FONT], size=_POINTS)
    lines = text.split("\n")
    return max(text_to_path.get_text_width_height_descent(x, font, False)[0] for x in lines) / 72


def fitted(text: str, width: float) -> str:
    """Wrap text to a width, and drop its control characters, which SVG cannot hold."""
    wrapped = text = "".join(letter if letter.isprintable() else " " for letter in text)
    letters = len(text)
    while letters > 1 and (excess := text_width(wrapped) / width) > 1:
        letters = max(1, min(letters - 1, math.ceil(letters / excess)))
        wrapped = textwrap.fill(text, letters)
    return wrapped


def height_of(text: str) -> float:
    return LINE_HEIGHT * (text.count("\n") + 1)


def new_figure() -> Figure:
    return Figure((WIDTH, 1), layout="constrained")


def finish(figure: Figure, height: float, legend: Mapping[str, int], caveat: str) -> Image:
    """`height` is that of the panels. `legend` has each label's index for `look`."""
    height += _add_legend(figure, legend)
    if caveat:
        figure.suptitle(caveat, color="darkred")
        height += 1.5 * LINE_HEIGHT
    figure.set_figheight(height)
    figure.set_dpi(min(_DPI, _MOST_PIXELS / height))
    image = {}
    for kind in FORMATS:
        figure.savefig(
            data := io.BytesIO(), format=kind, dpi=figure.dpi, metadata=_METADATA.get(kind)
        )
        image[kind] = data.getvalue()
        figure.set_layout_engine(None)  # It is most of the time, and once is enough.
    return image


def _add_legend(figure: Figure, entries: Mapping[str, int]) -> float:
    """Add the legend below the panels, and return its height."""
    room = WIDTH - 0.1
    labels = [fitted(label, room - _HANDLE) for label in entries]
    across = max(1, min(len(labels), int(room / (max(map(text_width, labels)) + _HANDLE))))
    down = math.ceil(len(labels) / across)
    legend = figure.legend(
        [Line2D([], [], **look(index)) for index in entries.values()],
        ["-"] * len(labels),  # matplotlib drops an entry that is given with a leading _.
        loc="outside lower center",
        ncols=math.ceil(len(labels) / down),
        frameon=False,
        handlelength=3.2,
        handletextpad=0.5,
        columnspacing=1,
        labelspacing=0.25,
        borderpad=0,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    return sum(sorted(map(height_of, labels))[-down:]) + 0.1
