"""A LaTeX table of tasks by algorithms for a paper. Names from the user are escaped."""

import re
import unicodedata
from collections.abc import Sequence

from dicegym.experiments.report.comparison import ReportComparison
from dicegym.experiments.report.finals import estimate_text, finals
from dicegym.experiments.report.reading.reported_run import ILLEGAL_RATE
from .tables import EstimateTable

_DAGGER = r"^\dagger"
_DOWN = r"$\downarrow$"
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho "
    "varsigma sigma tau upsilon varphi chi psi omega"
)
_SMALL_GREEK = {chr(0x3B1 + i): name for i, name in enumerate(_GREEK.split()) if name != "-"}
# pdfLaTeX reports an error at these characters unless they are written as math.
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
        # LaTeX would read these characters after a line break as options of that break.
        **{mark: f"{{{mark}}}" for mark in "[]*"},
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
    """Escape a name for LaTeX. Unlike pandas, this handles brackets, quotes and Greek letters."""
    escaped = unicodedata.normalize("NFC", _one_line(words)).translate(_ESCAPES)
    return re.sub(r"([-,'])(?=\1)", r"\1{}", escaped)  # LaTeX would join `--` into a dash.


def _one_line(words: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in words).split())


def tasks_by_algorithms(
    comparison: ReportComparison, by_task: EstimateTable, warnings: Sequence[str]
) -> str:
    """Write a `tabular`, with a line of means and a line of intervals for each task and measure."""
    results = [(words, each) for words, each in by_task.rows if words[-1] != ILLEGAL_RATE.title]
    counts = {seeds for (_, _, seeds, _, _), _ in results}
    has_one_count = len(counts) == 1 and min(counts).isdigit()
    main_titles = {name: task.runs[0].measure for name, task in comparison.tasks.items()}
    cells: dict[tuple[str, str], dict[str, tuple[str, str]]] = {}
    for (task, algorithm, seeds, _, measure), estimate in results:
        value, interval = estimate_text(estimate)
        is_marked = value and algorithm in comparison.tasks[task].not_ranked
        mean = f"${value}{_DAGGER if is_marked else ''}$" if value else "--"
        below = [f"${interval}$"] * bool(interval) + [f"$n$ = {seeds}"] * (not has_one_count)
        line = cells.setdefault((task, measure or main_titles.get(task, "")), {})
        line[algorithm] = mean, _small(" ".join(below))

    lower_is_better = {
        final.title
        for task in comparison.tasks.values()
        for algorithm in task.experiments
        for final in finals(task, algorithm).values()
        if final.lower_is_better
    }
    # Within each task, the measure that ranks it comes first.
    tasks = [task for task, _ in cells]
    ranking = {(name, task.title) for name, task in comparison.tasks.items()}
    order = sorted(cells, key=lambda key: (tasks.index(key[0]), key not in ranking))

    algorithms = comparison.algorithms
    body: list[str] = []
    for task, measure in order:
        line, arrow = cells[task, measure], f" {_DOWN}" * (measure in lower_is_better)
        means, intervals = zip(*(line.get(name, ("--", "")) for name in algorithms), strict=True)
        body.append(r"\addlinespace " * bool(body) + _row(latex_text(task), *means))
        body.append(_row(_small(latex_text(measure) + arrow), *intervals))
    seeds = f"{min(counts)} seed{'s' * (counts != {'1'})}" if has_one_count else "$n$ seeds"
    notes = [rf"Means of {seeds}, with 95\% intervals where seeds differ."]
    if any(measure in lower_is_better for _, measure in cells):
        notes.append(f"{_DOWN} Lower is better.")
    if any(task.not_ranked for task in comparison.tasks.values()):
        notes.append(f"${_DAGGER}$Not ranked: it lacks seeds, or its budget or setup differs.")
    lines = [
        r"% Needs \usepackage{booktabs}.",
        *(f"% Warning: {_one_line(warning)}" for warning in warnings),
        rf"\begin{{tabular}}{{l{'c' * len(algorithms)}}}",
        r"\toprule",
        _row("task", *map(latex_text, algorithms)),
        r"\midrule",
        *body,
        r"\bottomrule",
        *(_row(rf"\multicolumn{{{1 + len(algorithms)}}}{{l}}{{{_small(n)}}}") for n in notes),
        r"\end{tabular}",
    ]
    return "\n".join([*lines, ""])


def _row(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def _small(text: str) -> str:
    return rf"{{\scriptsize {text}}}" if text else ""
