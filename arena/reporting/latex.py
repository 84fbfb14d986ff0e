"""The table of tasks by algorithms for a paper. Users' names stay text."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from .comparison import Grouped
from .finals import Final, finals

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho "
    "varsigma sigma tau upsilon varphi chi psi omega"
)
# pdfLaTeX stops at these unless they are written as math.
_MATH = {chr(0x3B1 + place): name for place, name in enumerate(_GREEK.split()) if name != "-"}
_MATH |= {
    letter.upper(): name.removeprefix("var").title()
    for letter, name in _MATH.items()
    if letter.upper() in "ΓΔΘΛΞΠΣΦΨΩ"
}
_MATH |= {"≤": "leq", "≥": "geq", "≈": "approx", "∞": "infty"}
_ESCAPES = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        **{mark: f"{{{mark}}}" for mark in "[]*"},  # A line break would take them for its options.
        **{letter: rf"\ensuremath{{\{name}}}" for letter, name in _MATH.items()},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\N{MINUS SIGN}": r"\ensuremath{-}",
    }
)


def latex_text(words: str) -> str:
    escaped = unicodedata.normalize("NFC", _one_line(words)).translate(_ESCAPES)
    return re.sub(r"([-,'])(?=\1)", r"\1{}", escaped)  # Or two would join as a dash or a quote.


def _one_line(words: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in words).split())


def tasks_by_algorithms(
    runs: Grouped, algorithms: Sequence[str], warnings: Sequence[str], caveat: str
) -> str:
    """A `tabular`, with a line of means and one of intervals for each measure of each task."""
    rows: dict[tuple[str, str], dict[str, Final]] = {}
    for task, by_algorithm in runs.items():
        for algorithm, seeds in by_algorithm.items():
            for final in finals(seeds):
                if final.column != "illegal_rate":
                    rows.setdefault((task, final.measure), {})[algorithm] = final
    counts = {len(final.values) for row in rows.values() for final in row.values()}
    body = []
    for (task, measure), row in rows.items():
        cells = [_cell(row.get(algorithm), len(counts) > 1) for algorithm in algorithms]
        body += [
            _line([latex_text(task), *(mean for mean, _ in cells)]),
            _line([_small(latex_text(measure)), *(_small(interval) for _, interval in cells)]),
            r"\addlinespace",
        ]
    seeds_note = "$n$ seeds" if len(counts) > 1 else f"{min(counts)} seed{'s' * (min(counts) > 1)}"
    notes = [rf"Means of {seeds_note}, with 95\% intervals where seeds differ.", caveat]
    lines = [
        r"% Needs \usepackage{booktabs}.",
        *(f"% Warning: {_one_line(warning)}" for warning in warnings),
        rf"\begin{{tabular}}{{l{'c' * len(algorithms)}}}",
        r"\toprule",
        _line(["task", *map(latex_text, algorithms)]),
        r"\midrule",
        *body[:-1],
        r"\bottomrule",
        *(
            _line([rf"\multicolumn{{{len(algorithms) + 1}}}{{l}}{{{_small(note)}}}"])
            for note in notes
            if note
        ),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _cell(final: Final | None, with_count: bool) -> tuple[str, str]:
    if final is None:
        return "--", ""
    mean, low, high = final.estimate
    below = [] if np.isnan(low) else [f"$[{low:z.3f}, {high:z.3f}]$"]
    below += [f"$n={len(final.values)}$"] if with_count else []
    return f"${mean:z.3f}$", " ".join(below)


def _small(text: str) -> str:
    return rf"{{\scriptsize {text}}}" if text else ""


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
