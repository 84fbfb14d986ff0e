"""The table of tasks by algorithms for a paper. Users' names stay text."""

import math
import re
import unicodedata
from collections.abc import Sequence

import pandas as pd

from .reported_run import ILLEGAL_RATE

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho "
    "varsigma sigma tau upsilon varphi chi psi omega"
)
_SMALL_GREEK = {chr(0x3B1 + i): name for i, name in enumerate(_GREEK.split()) if name != "-"}
# pdfLaTeX stops at these unless they are written as math.
_MATH = {
    **_SMALL_GREEK,
    **{
        letter.upper(): name.removeprefix("var").title()
        for letter, name in _SMALL_GREEK.items()
        if letter.upper() in "ΓΔΘΛΞΠΣΦΨΩ"
    },
    **{"≤": "leq", "≥": "geq", "≈": "approx", "∞": "infty"},
}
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
    """Escape a name. pandas' own escaping leaves brackets, quotes and Greek letters."""
    escaped = unicodedata.normalize("NFC", _one_line(words)).translate(_ESCAPES)
    return re.sub(r"([-,'])(?=\1)", r"\1{}", escaped)  # Two would join as a dash or a quote.


def _one_line(words: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in words).split())


def tasks_by_algorithms(
    by_task: pd.DataFrame, algorithms: Sequence[str], warnings: Sequence[str], caveat: str
) -> str:
    """Write a `tabular`, with a line of means and one of intervals for each task and measure."""
    results = by_task[~by_task["measure"].isin([ILLEGAL_RATE.title, ""])]
    counts = set(results["seeds"])
    counts_differ = len(counts) > 1 or not min(counts).isdigit()
    lines: list[dict[str, str]] = []
    for (task, measure), group in results.groupby(["task", "measure"], sort=False):
        means = {"": r"\addlinespace " * bool(lines) + latex_text(task)}
        intervals = {"": _small(latex_text(measure))}
        for row in group.itertuples():
            below = [] if math.isnan(row.low) else [f"$[{row.low:z.3f}, {row.high:z.3f}]$"]
            below += [f"$n$ = {row.seeds}"] if counts_differ else []
            means[row.algorithm] = f"${row.mean:z.3f}$"
            intervals[row.algorithm] = _small(" ".join(below))
        lines += [dict.fromkeys(algorithms, "--") | means, intervals]
    frame = pd.DataFrame(lines, columns=["", *algorithms]).fillna("")
    style = frame.style.hide().format_index(lambda name: latex_text(name or "task"), axis=1)
    tabular = style.to_latex(column_format="l" + "c" * len(algorithms), hrules=True)

    seeds = "$n$ seeds" if counts_differ else f"{min(counts)} seed{'s' * (counts != {'1'})}"
    notes = filter(None, [rf"Means of {seeds}, with 95\% intervals where seeds differ.", caveat])
    footer = [rf"\multicolumn{{{frame.shape[1]}}}{{l}}{{{_small(note)}}} \\" for note in notes]
    comments = [
        r"% Needs \usepackage{booktabs}.",
        *(f"% Warning: {_one_line(w)}" for w in warnings),
    ]
    body, end = tabular.rstrip().rsplit("\n", 1)
    return "\n".join([*comments, body, *footer, end, ""])


def _small(text: str) -> str:
    return rf"{{\scriptsize {text}}}" if text else ""
