"""The commands that compare algorithms: `benchmark`, `report` and `tune`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ..envs.checks import require
from . import printing
from .options import Json, Settings

Out = Annotated[Path | None, Option(metavar="DIR", help="The folder for the results.")]


def benchmark(
    suite: Annotated[str, Argument(metavar="SUITE", help="A suite's name or a YAML file.")],
    out: Out = None,
    ray: Annotated[bool, Option("--ray", help="Run on the Ray cluster at RAY_ADDRESS.")] = False,
    as_json: Json = False,
) -> None:
    """Train algorithms x tasks x seeds. Run it again to finish what is left."""
    require("train", "torch", "sb3_contrib")
    from ..train.benchmark import benchmark

    result = benchmark(suite, (out or Path("runs", Path(suite).stem)).expanduser(), ray, True)
    if as_json:
        printing.print_json(result)
    else:
        for folder, error in result["failed"].items():
            printing.say(f"Failed: {folder}: {error}")
        printing.say(f"{result['finished']} runs are finished. Try next:")
        printing.say(f"  dicegym report {shlex.quote(result['out'])}")
    if result["failed"]:
        raise Exit(1)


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
    from ..arena.report import report

    home = next((source for source in sources if source.expanduser().is_dir()), Path())
    result = report(sources, (out or home / "report").expanduser())
    if as_json:
        printing.print_json(result)
    else:
        printing.print_table(result["table"][0], result["table"][1:])
        printing.say(f"\nWrote {result['page']}")


def tune(
    config: Annotated[str, Argument(metavar="CONFIG", help="A preset's name or a YAML file.")],
    trials: Annotated[int, Option(min=1, help="How many the study should have in the end.")] = 20,
    search: Annotated[
        list[str] | None,
        Option(metavar="A.B=VALUES", help="[a, b, c] or {low: a, high: b, log: true}. Repeatable."),
    ] = None,
    settings: Settings = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Search hyperparameters with Optuna. Run it again to carry on."""
    require("train", "torch", "sb3_contrib")
    from ..envs.yaml_text import read_setting
    from ..train.config import load
    from ..train.tuning import tune

    space = dict(read_setting(text, "--search") for text in search or ())
    folder = (out or Path("runs", f"tune-{Path(config).stem}")).expanduser()
    result = tune(load(config, settings or ()), folder, trials, space, True)
    if as_json:
        printing.print_json(result)
    else:
        printing.print_table(["setting", "best"], result["best_settings"].items())
        printing.say(f"\n{result['trials']} trials, {result['pruned']} pruned. Try next:")
        printing.say(f"  dicegym train {shlex.quote(result['config'])}")
