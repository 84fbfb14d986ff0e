"""The `benchmark` command."""

import shlex
from typing import Annotated

from typer import Argument, Exit, Option

import dicegym
from . import printing
from .options import Json, Out


def benchmark(
    suite: Annotated[str, Argument(metavar="SUITE", help="A suite's name or a YAML file.")],
    out: Out = None,
    jobs: Annotated[
        int | None, Option(metavar="N", help="How many runs at once. The default fills the cores.")
    ] = None,
    ray: Annotated[bool, Option("--ray", help="Run on the Ray cluster at RAY_ADDRESS.")] = False,
    as_json: Json = False,
) -> None:
    """Train algorithms x tasks x seeds. Run it again to finish what is left."""
    result = dicegym.benchmark(suite, out, jobs=jobs, ray=ray, progress=True)
    if as_json:
        printing.print_json(result.to_dict())
    else:
        for warning in result.warnings:  # Again, as the first time may be hours ago.
            printing.say(f"Warning: {warning}")
        for folder, error in result.failed.items():
            printing.say(f"Failed: {folder}: {error}")
        printing.say(f"{result.finished} runs are finished. Try next:")
        printing.say(f"  dicegym report {shlex.quote(str(result.out))}")
    if result.failed:
        raise Exit(1)
