"""The `report` command."""

import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dicegym
from dicegym.cli import printing
from dicegym.cli.options import Json
from dicegym.common.notices import ResultWarning

AcceptChanges = Annotated[
    bool, Option("--accept-changes", help="Pool runs even though your code changed between them.")
]


def report(
    sources: Annotated[
        list[Path],
        Argument(
            metavar="SOURCE",
            help="A folder of runs, an earlier report's runs.json, or the name of a suite with "
            "published runs.",
        ),
    ],
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The report's folder.  [default: report/ in the first source]"),
    ] = None,
    as_json: Json = False,
    tasks: Annotated[
        list[str] | None,
        Option(
            "--task",
            metavar="NAME",
            help="Show only this task. Repeat it for several tasks, in the order that you want.",
        ),
    ] = None,
    algorithms: Annotated[
        list[str] | None,
        Option(
            "--algorithm", metavar="NAME", help="Show only this algorithm. Repeat it for several."
        ),
    ] = None,
    accept_changes: AcceptChanges = False,
) -> None:
    """Compare finished runs in a page of plots and tables.

    The figures are means over the seeds of each algorithm and task, with 95% intervals.

    Example: dicegym report runs/quick
    """
    with warnings.catch_warnings():
        if not as_json:  # Warnings are printed below the table, so that a saved table keeps them.
            warnings.simplefilter("ignore", ResultWarning)
        result = dicegym.report(
            sources,
            out,
            tasks=tasks or None,
            algorithms=algorithms or None,
            accept_changes=accept_changes,
        )
    if as_json:
        printing.print_json(result.to_dict())
    else:
        from dicegym.experiments.report.text.tables import STEPS_NOTE, differences_as_text

        printing.print_table(result.table[0], result.table[1:])
        printing.say(f"\n{STEPS_NOTE} The brackets hold 95% intervals over the seeds.")
        if result.differences:
            headings, *rows = differences_as_text(result)
            printing.say()
            printing.print_table(headings, rows)
        for warning in result.warnings:
            printing.say(f"\nWarning: {warning}")
        printing.say(f"\nWrote {result.page}")
