"""The `benchmark` command."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import dicegym
from dicegym.cli import printing
from dicegym.cli.numbers import integer_option, read_integers
from dicegym.cli.options import Json
from dicegym.common.errors import InputError
from dicegym.common.imports import TRAIN_MODULES, require_installed

AcceptChanges = Annotated[
    bool, Option("--accept-changes", help="Keep earlier results although your code has changed.")
]


def benchmark(
    suite: Annotated[
        str, Argument(metavar="SUITE", help="A suite from `dicegym list`, or a YAML file.")
    ],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for the runs.  [default: runs/SUITE]")
    ] = None,
    jobs: Annotated[
        int | None,
        integer_option(help="How many runs train at once.  [default: one for each core]"),
    ] = None,
    ray: Annotated[bool, Option("--ray", help="Train on the Ray cluster at RAY_ADDRESS.")] = False,
    numbered: Annotated[
        bool, Option("--list", help="List each run's index and status, and train nothing.")
    ] = False,
    only: Annotated[
        Sequence[int] | None,
        Option(
            parser=read_integers,
            metavar="INDICES",
            help="Train only the runs with these indices in --list, as in 2, 0-3 or 0-3,7. "
            "The jobs of a cluster's job array can share one folder this way.",
        ),
    ] = None,
    accept_changes: AcceptChanges = False,
    as_json: Json = False,
) -> None:
    """Train several algorithms on several tasks, with several seeds each.

    A suite lists the algorithms, the tasks and the number of seeds. If the command is stopped, run
    it again to finish the runs that are left. `dicegym report` then compares the algorithms.

    Example: dicegym benchmark quick
    """
    require_installed("train", *TRAIN_MODULES)
    if numbered:
        if jobs or ray or only is not None or accept_changes:
            raise InputError("--list trains nothing: give it only --out and --json")
        _list_runs(suite, out, as_json)
        return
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
            printing.say("  " + printing.command_line("dicegym", "report", result.out))
        else:
            when = "is finished" if result.ran else "was finished already"
            for index, row in zip(sorted(set(only)), result.rows, strict=True):
                if row["status"] == "finished":
                    printing.say(f"Run {index} {when}: {row['folder']}")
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
