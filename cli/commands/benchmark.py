"""The `benchmark` command."""

import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import dicegym
from dicegym.cli import printing
from dicegym.cli.options import Json, Out
from dicegym.common.errors import InputError
from dicegym.common.imports import TRAIN_MODULES, require_installed

AcceptChanges = Annotated[
    bool, Option("--accept-changes", help="Keep earlier results although your code has changed.")
]


def benchmark(
    suite: Annotated[str, Argument(metavar="SUITE", help="A suite's name or a YAML file.")],
    out: Out = None,
    jobs: Annotated[
        int | None,
        Option(metavar="N", help="How many runs train at once. The default uses all cores."),
    ] = None,
    ray: Annotated[bool, Option("--ray", help="Run on the Ray cluster at RAY_ADDRESS.")] = False,
    numbered: Annotated[
        bool, Option("--list", help="List the runs with their status, and train none.")
    ] = False,
    only: Annotated[
        int | None,
        Option(
            metavar="INDEX", help="Train only the run with this index in --list. For job arrays."
        ),
    ] = None,
    accept_changes: AcceptChanges = False,
    as_json: Json = False,
) -> None:
    """Train algorithms x tasks x seeds. Run it again to finish what is left."""
    require_installed("train", *TRAIN_MODULES)
    from dicegym.cli.early_checks import check_suite

    if numbered:
        if jobs or ray or only is not None or accept_changes:
            raise InputError("--list trains nothing: give it only --out and --json")
        _list_runs(suite, out, as_json)
        return
    check_suite(suite, out)
    result = dicegym.benchmark(
        suite, out, jobs=jobs, ray=ray, progress=True, only=only, accept_changes=accept_changes
    )
    if as_json:
        printing.print_json(result.to_dict())
    else:
        if result.warnings:  # Hours may have passed since the first of them was shown.
            printing.say(f"Warnings: {len(result.warnings)}, shown above.")
        for folder, error in result.failed.items():
            printing.say(f"Failed: {folder}: {error}")
        if only is None:
            _say_what_is_unranked(result.rows)
            printing.say(f"Finished runs: {result.finished} of {len(result.rows)}. Try next:")
            printing.say(f"  dicegym report {shlex.quote(str(result.out))}")
        elif result.finished:
            when = "is finished" if result.ran else "was finished already"
            printing.say(f"Run {only} {when}: {result.rows[0]['folder']}")
    if result.finished < len(result.rows):
        raise Exit(1)


def _say_what_is_unranked(rows: list[dict[str, object]]) -> None:
    """Name each algorithm that lacks a planned seed on a task."""
    planned = Counter((row["algorithm"], row["task"]) for row in rows)
    unfinished = Counter((r["algorithm"], r["task"]) for r in rows if r["status"] != "finished")
    for (algorithm, task), missing in unfinished.items():
        seeds = planned[algorithm, task]
        printing.say(
            f"{algorithm} on {task}: {seeds - missing} of {seeds} seeds finished, "
            "so a report does not rank it."
        )


def _list_runs(suite: str, out: Path | None, as_json: bool) -> None:
    from dicegym.experiments.suites.results import results_folder
    from dicegym.experiments.suites.run_status import run_status
    from dicegym.experiments.suites.suite import plan_suite

    runs = plan_suite(suite, results_folder(out, suite, "", "benchmark")).runs()
    rows = [
        {
            "index": index,
            "task": config.labels.task,
            "algorithm": config.labels.algorithm,
            "seed": config.seed,
            "status": run_status(folder),
        }
        for index, (folder, config) in enumerate(runs.items())
    ]
    if as_json:
        printing.print_json({"runs": rows})
    else:
        printing.print_table(list(rows[0]), [list(row.values()) for row in rows])
