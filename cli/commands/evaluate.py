"""The `evaluate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dicegym.cli.numbers import integer_option
from dicegym.cli.options import Json
from dicegym.cli.printing import number, percent, print_json, print_table, say
from dicegym.common.imports import TRAIN_MODULES, require_installed
from dicegym.common.text import interpret
from dicegym.common.yaml import read_setting
from .report import AcceptChanges

if TYPE_CHECKING:
    from dicegym.experiments.reevaluation import Cell


def evaluate(
    runs: Annotated[list[Path], Argument(metavar="RUN", help="Folders of finished runs.")],
    rule: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE",
            help="Evaluate with this rule changed. Repeat a key with other values to get a column "
            "for each value.",
        ),
    ] = None,
    opponent: Annotated[
        list[str] | None,
        Option(
            metavar="AGENT",
            help="Evaluate against this opponent. Repeat it to get a column for each opponent.",
        ),
    ] = None,
    games: Annotated[
        int | None,
        integer_option(help="The number of games for each run.  [default: as in the run's config]"),
    ] = None,
    seed: Annotated[
        int | None,
        integer_option(help="The random seed of the games.  [default: as in the run's config]"),
    ] = None,
    as_json: Json = False,
    accept_changes: AcceptChanges = False,
) -> None:
    """Evaluate finished runs against other opponents, or under other rules.

    Runs that differ only in their seed share a row of the table.

    Example: dicegym evaluate runs/qwixx-seed0 --opponent expert
    """
    require_installed("train", *TRAIN_MODULES)
    from dicegym.experiments.pooling import seeds_text
    from dicegym.experiments.reevaluation import conditions_of, evaluate

    rules: dict[str, list[object]] = {}
    for key, value in (read_setting(setting, "--rule") for setting in rule or ()):
        rules.setdefault(key.lower(), []).append(interpret(value))
    given = {"evaluation.games": games, "evaluation.dice": seed}
    settings = {key: value for key, value in given.items() if value is not None}
    sources = [path.expanduser() for path in runs]
    result = evaluate(sources, conditions_of(opponent or [], rules), settings, accept_changes)
    if as_json:
        return print_json(dict(result))
    rows: dict[tuple[str, str, str], list[str]] = {}
    for cell in result["cells"]:
        seeds = seeds_text(cell["seeds"], cell["planned_seeds"])
        rows.setdefault((cell["task"], cell["algorithm"], seeds), []).append(_shown(cell))
    tests = dict.fromkeys(cell["test"] for cell in result["cells"])
    print_table(["trained on", "algorithm", "seeds", *tests], [[*k, *v] for k, v in rows.items()])
    return say(
        "\nEach cell is a win share, or a mean score in solitaire. "
        "If a row has several seeds, the brackets hold 95% intervals over them."
    )


def _shown(cell: "Cell") -> str:
    mean, interval = cell["mean"], cell["ci"]
    if cell["measure"] == "mean_score":
        return number(mean, interval) if interval else f"{mean:z.2f}"
    text = percent(mean, interval) if interval else f"{mean:.1%}"
    # Runs may have been evaluated against different opponents.
    return text if "vs " in cell["test"] else f"{text} vs {cell['opponent']}"
