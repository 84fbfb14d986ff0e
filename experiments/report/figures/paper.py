"""Figures as a paper prints them: one column wide, and readable without color."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypedDict

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.typing import LineStyleType

from dicegym.common.notices import warn

Image = dict[str, bytes]
"""A figure in each of `FORMATS`."""
FORMATS = ("png", "pdf", "svg")
WIDTH = 3.3
"""In inches, like all lengths in this module."""
LINE_HEIGHT = 0.125
HANDLE_LENGTH = 3.2
"""The length of a legend's sample lines, in font sizes. A shorter line would hide its dashes."""

_FONT, _POINTS = "DejaVu Sans", 7  # This font comes with matplotlib.
_STYLE: Any = {
    "text.parse_math": False,  # A dollar sign in a user's name is no formula.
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
    "figure.constrained_layout.h_pad": 0.06,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "0.92",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1,
    "lines.markersize": 2.6,
    "lines.markeredgewidth": 0.6,
    "lines.solid_capstyle": "butt",  # Other caps make an interval look longer than it is.
    "pdf.fonttype": 42,  # This means TrueType. Publishers refuse the default, Type 3.
    "svg.fonttype": "none",  # Text stays text.
    "svg.hashsalt": "dicegym",  # With this salt and no dates, equal runs give equal files.
}
_METADATA: Any = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
# These are Okabe and Ito's colors, without their yellow, which is hard to see on white. The numbers
# of colors, line styles and markers have no common factor. So a pair of color and line style
# repeats only after 35 algorithms, and a combination of all three after 315.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_LINES: tuple[LineStyleType, ...] = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_MARKERS = "os^Dv<P>X"
_DPI, _MOST_PIXELS = 300, 30_000
_HANDLE = 0.48  # The width of a legend entry's sample line, with the space around it.


class Look(TypedDict):
    """The keywords of `Axes.plot` that tell one line from the others."""

    color: str
    linestyle: LineStyleType
    marker: str
    markerfacecolor: str


def look(index: int, agent: int = 0) -> Look:
    """Return the look of an algorithm, or of its extra agent with the number `agent`, from 1.

    An extra agent has its algorithm's color, another kind of line, and another, hollow marker.
    """
    color = _COLORS[index % len(_COLORS)]
    return {
        "color": color,
        "linestyle": _LINES[(index + agent) % len(_LINES)],
        "marker": _MARKERS[(index + agent) % len(_MARKERS)],
        "markerfacecolor": "white" if agent else color,
    }


def without_line(style: Look) -> Look:
    return {**style, "linestyle": "none"}


def without_marker(style: Look) -> Look:
    return {**style, "marker": ""}


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Draw in the report's style. The user's rcParams are ignored, and restored afterwards."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def warn_of_missing_glyphs(words: Iterable[str]) -> None:
    with styled():
        known = get_font(findfont(FontProperties(family=[_FONT]))).get_charmap()
    letters = {letter for word in words for letter in word if letter.isprintable()}
    if missing := sorted(letter for letter in letters if ord(letter) not in known):
        warn(
            f"The plots' font lacks {' '.join(missing)}, so the PNG and PDF files show boxes "
            "instead. The SVG files keep these characters as text."
        )


def literal(text: str) -> str:
    """Escape a name's dollar signs if matplotlib's current settings would read them as math."""
    return text.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else text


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


def finish(figure: Figure, height: float, legend: Mapping[str, Look]) -> Image:
    """Add the legend and save the figure. `height` is that of the panels, without the legend."""
    height += _add_legend(figure, legend)
    figure.set_figheight(height)
    figure.set_dpi(min(_DPI, _MOST_PIXELS / height))
    image = {}
    for kind in FORMATS:
        figure.savefig(
            data := io.BytesIO(), format=kind, dpi=figure.dpi, metadata=_METADATA.get(kind)
        )
        image[kind] = data.getvalue()
        figure.set_layout_engine(None)  # The layout is slow, and is the same in every format.
    return image


def _add_legend(figure: Figure, entries: Mapping[str, Look]) -> float:
    """Add the legend below the panels, and return its height."""
    room = WIDTH - 0.1
    labels = [fitted(label, room - _HANDLE) for label in entries]
    across = max(1, min(len(labels), int(room / (max(map(text_width, labels)) + _HANDLE))))
    down = math.ceil(len(labels) / across)
    legend = figure.legend(
        [Line2D([], [], **each) for each in entries.values()],
        ["-"] * len(labels),
        loc="outside lower center",
        ncols=math.ceil(len(labels) / down),
        frameon=False,
        handlelength=HANDLE_LENGTH,
        handletextpad=0.5,
        columnspacing=1,
        labelspacing=0.25,
        borderpad=0,
    )
    set_labels(legend, labels)
    return sum(sorted(map(height_of, labels))[-down:]) + 0.1


def set_labels(legend: Legend, labels: Iterable[str]) -> None:
    """Write names into a finished legend, since matplotlib drops a label that starts with `_`."""
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
