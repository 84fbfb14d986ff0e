"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dicegym.common import checks
from dicegym.common.text import interpret, lower_keys
from dicegym.common.yaml import read_setting
from dicegym.envs.core.registry import GAMES, find_spec

GameName = Annotated[str, Argument(metavar="GAME", help=" or ".join(GAMES), show_default=False)]
AGENT_HELP = "A name from `dicegym list`, a run folder, an agent file, or package.module:factory."
Agents = Annotated[list[str], Argument(metavar="AGENT...", help=AGENT_HELP, show_default=False)]
Rules = Annotated[
    list[str] | None, Option("--rule", metavar="KEY=VALUE", help="Set a rule. Repeatable.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="A.B=VALUE", help="Override a key. Repeatable.")
]
Games = Annotated[int, Option(help="How many games, rounded up to whole rotations of the seats.")]
Seed = Annotated[int, Option(help="Decides the dice.")]
FreshSeed = Annotated[int | None, Option("--seed", help="Decides the dice. The default is random.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead.")]
Transfer = Annotated[
    bool, Option("--transfer", help="Accept agents that were trained with other rules.")
]
Record = Annotated[Path | None, Option(metavar="FILE", help="Write the games to a new file.")]


def read_rules(game: str, settings: list[str] | None, *also: str) -> dict[str, Any]:
    """`also` names the env arguments that the command takes as well."""
    from dicegym.envs.core.game import game_class

    spec = find_spec(game)
    rules = interpret(lower_keys(read_setting(setting, "--rule") for setting in settings or ()))
    checks.known_keys(f"{spec.name} rule", rules, [*game_class(spec).defaults, *also])
    return dict(rules)


Out = Annotated[Path | None, Option(metavar="DIR", help="The folder for the results.")]
