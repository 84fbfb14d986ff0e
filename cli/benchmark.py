"""The `benchmark` command."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from dicegym.common.imports import require
from . import printing
from .options import Json, Out


def benchmark(
    suite: Annotated[str, Argument(metavar="SUITE", help="A suite's name or a YAML file.")],
    out: Out = None,
    ray: Annotated[bool, Option("--ray", help="Run on the Ray cluster at RAY_ADDRESS.")] = False,
    as_json: Json = False,
) -> None:
    """Train algorithms x tasks x seeds. Run it again to finish what is left."""
    require("train", "torch", "sb3_contrib")
    from dicegym.train.experiments.benchmark import benchmark

    result = benchmark(suite, (out or Path("runs", Path(suite).stem)).expanduser(), ray, True)
    if as_json:
        printing.print_json(result)
    else:
        for warning in result["warnings"]:  # Again, as the first time may be hours ago.
            printing.say(f"Warning: {warning}")
        for folder, error in result["failed"].items():
            printing.say(f"Failed: {folder}: {error}")
        printing.say(f"{result['finished']} runs are finished. Try next:")
        printing.say(f"  dicegym report {shlex.quote(result['out'])}")
    if result["failed"]:
        raise Exit(1)
