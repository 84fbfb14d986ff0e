"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

GameName = Annotated[str, Argument(metavar="GAME", help="qwixx or snowman.", show_default=False)]
AGENT_HELP = "A name from `dicegym list`, a run folder, an .npz file, or package.module:factory."
Agents = Annotated[list[str], Argument(metavar="AGENT...", help=AGENT_HELP, show_default=False)]
Rules = Annotated[
    list[str] | None, Option("--rule", metavar="KEY=VALUE", help="Set a rule. Repeatable.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="A.B=VALUE", help="Override a key. Repeatable.")
]
Games = Annotated[int, Option(help="How many games, rounded up to whole deals.")]
Seed = Annotated[int, Option(help="Decides the dice.")]
FreshSeed = Annotated[int | None, Option("--seed", help="Decides the dice. The default is random.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead.")]
Transfer = Annotated[
    bool, Option("--transfer", help="Accept agents that were trained with other rules.")
]
Record = Annotated[Path | None, Option(metavar="FILE", help="Write the games to a new file.")]


def read_rules(game: str, settings: list[str] | None, *also: str) -> dict[str, Any]:
    """`also` names the env keywords that the command takes as well."""
    from dicegym.common import checks
    from dicegym.common.yaml import read_setting
    from dicegym.envs.core.config import game_class

    kind = game_class(game)
    rules: dict[str, Any] = {}
    for setting in settings or ():
        key, value = read_setting(setting, "--rule")
        if key.lower() in rules:
            raise ValueError(f"--rule {key} is given twice")
        rules[key.lower()] = value
    checks.known_keys(f"{kind.name} rule", rules, [*kind.defaults, *also])
    return rules


Out = Annotated[Path | None, Option(metavar="DIR", help="The folder for the results.")]
