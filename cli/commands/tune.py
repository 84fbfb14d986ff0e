"""The `tune` command."""

import shlex
from typing import Annotated

from typer import Argument, Option

import dicegym
from dicegym.cli import printing
from dicegym.cli.options import Json, Out, Settings
from dicegym.common.errors import located
from dicegym.common.imports import require_installed
from dicegym.common.text import lower_keys
from .benchmark import AcceptChanges


def tune(
    config: Annotated[str, Argument(metavar="CONFIG", help="A preset's name or a YAML file.")],
    trials: Annotated[
        int, Option(min=1, help="How many trials the study should have in the end.")
    ] = 20,
    search: Annotated[
        list[str] | None,
        Option(metavar="A.B=VALUES", help="[a, b, c] or {low: a, high: b, log: true}. Repeatable."),
    ] = None,
    settings: Settings = None,
    out: Out = None,
    accept_changes: AcceptChanges = False,
    as_json: Json = False,
) -> None:
    """Search hyperparameters with Optuna. Run it again to continue."""
    require_installed("train,tune", "torch", "sb3_contrib", "optuna")
    from dicegym.cli.early_checks import check_config
    from dicegym.common.yaml import read_setting
    from dicegym.experiments.suites.results import results_folder

    searches = [read_setting(text, "--search") for text in search or ()]
    with located("--search"):
        lower_keys(searches)  # This refuses a key that is given twice.
    check_config(config, settings or (), results_folder(out, config, "tune-", "tune"))

    from dicegym.experiments.tuning.tuning import WithSettings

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
        printing.print_table(["setting", "best"], result.best_settings.items())
        failed = f", {len(result.failed)} failed" if result.failed else ""
        printing.say(f"\n{result.trials} trials, {result.pruned} pruned{failed}. Try next:")
        printing.say(f"  dicegym train {shlex.quote(str(result.config))}")
