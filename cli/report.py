"""The `report` command."""

import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument

from dicegym.common.imports import require
from dicegym.common.notices import ResultWarning
from . import printing
from .options import Json, Out


def report(
    sources: Annotated[
        list[Path],
        Argument(metavar="DIR...", help="Folders of runs, a report's runs.json, or standard-v0."),
    ],
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Write a page of plots and tables from runs, by default into the first folder's report/."""
    require("report", "matplotlib", "scipy")
    from dicegym.arena.reporting.report import report

    home = next((source for source in sources if source.expanduser().is_dir()), Path())
    with warnings.catch_warnings():
        if not as_json:  # They are printed with the table, so that they go wherever it goes.
            warnings.simplefilter("ignore", ResultWarning)
        result = report(sources, (out or home / "report").expanduser())
    if as_json:
        printing.print_json(result)
    else:
        printing.print_table(result["table"][0], result["table"][1:])
        for warning in result["warnings"]:
            printing.say(f"\nWarning: {warning}")
        printing.say(f"\nWrote {result['page']}")
