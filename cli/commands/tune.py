"""The `tune` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dicegym
from dicegym.cli import printing
from dicegym.cli.numbers import integer_option
from dicegym.cli.options import Json, Settings
from dicegym.common.errors import located
from dicegym.common.imports import require_installed
from dicegym.common.text import lower_keys
from .benchmark import AcceptChanges


def tune(
    config: Annotated[
        str, Argument(metavar="CONFIG", help="A preset from `dicegym list`, or a YAML file.")
    ],
    trials: Annotated[
        int, integer_option(least=1, help="The number of trials, including those of earlier calls.")
    ] = 20,
    search: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUES",
            help='A key to search, with its choices or its range: "num_envs=[256, 512]" or '
            '"hyperparameters.learning_rate={low: 1e-4, high: 1e-2, log: true}". Repeat it for '
            "several keys.  [default: the algorithm's main hyperparameters]",
        ),
    ] = None,
    settings: Settings = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The study's folder.  [default: runs/tune-CONFIG]")
    ] = None,
    accept_changes: AcceptChanges = False,
    as_json: Json = False,
) -> None:
    """Search for good hyperparameters with Optuna.

    The best trial's config is written to best.yaml in the study's folder. Run the command again to
    continue a study.

    Example: dicegym tune qwixx-solo --set steps=2e5 --trials 20
    """
    require_installed("train,tune", "torch", "sb3_contrib", "optuna")
    from dicegym.common.yaml import read_setting
    from dicegym.experiments.tuning.tuning import WithSettings

    searches = [read_setting(text, "--search") for text in search or ()]
    with located("--search"):
        lower_keys(searches)  # This refuses a key that is given twice.
    source = WithSettings(config, settings or ())
    result = dicegym.tune(
        source,
        out,
        trials=trials,
        search=dict(searches) or None,
        progress=True,
        accept_changes=accept_changes,
    )
    if as_json:
        printing.print_json(result.to_dict())
    else:
        printing.print_table(["setting", "value in the best trial"], result.best_settings.items())
        failed = f", {len(result.failed)} failed" if result.failed else ""
        printing.say(f"\n{result.trials} trials, {result.pruned} pruned{failed}. Try next:")
        printing.say("  " + printing.command_line("dicegym", "train", result.config))
