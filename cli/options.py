"""Arguments that several commands take."""

import ast
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.imports import IMPORT_PATH, import_object
from dicegym.common.text import interpret, lower_keys
from dicegym.common.yaml import read_setting
from dicegym.envs.core.registry import GAMES, find_spec
from .numbers import integer_option

if TYPE_CHECKING:
    from dicegym.envs.adapters.description import Wrapper

GameName = Annotated[str, Argument(metavar="GAME", help=" or ".join(GAMES), show_default=False)]
AnyGame = Annotated[
    str,
    Argument(
        metavar="GAME",
        help=f"{', '.join(GAMES)}, or a module:function that makes a PettingZoo env.",
        show_default=False,
    ),
]
AGENT_HELP = (
    "An agent is a name from `dicegym list`, a run's folder, an agent file, or your own agent as "
    "module:name."
)
Agents = Annotated[list[str], Argument(metavar="AGENT", help=AGENT_HELP, show_default=False)]
Rules = Annotated[
    list[str] | None,
    Option(
        "--rule", metavar="KEY=VALUE", help="Set a rule of the game. Repeat it for several rules."
    ),
]
Wrappers = Annotated[
    list[str] | None,
    Option(
        "--wrapper",
        metavar="AGENT=WRAPPER",
        help="Let this agent see the game through a PettingZoo wrapper, written as module:name or "
        'as "module:name(key=value)". Repeat it for several wrappers, the innermost first.',
    ),
]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a key of the config, as in steps=1e6 or hyperparameters.gamma=0.99. "
        "Repeat it for several keys.",
    ),
]
Games = Annotated[
    int | None,
    integer_option(
        help="The number of games. It is rounded up, so that each agent plays each seat equally "
        "often.  [default: 10000]"
    ),
]
Seed = Annotated[int, integer_option(help="The random seed of the games.")]
FreshSeed = Annotated[
    int | None, integer_option("--seed", help="The random seed of the game.  [default: a new one]")
]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Transfer = Annotated[
    bool, Option("--transfer", help="Accept agents that were trained with other rules.")
]
Record = Annotated[
    Path | None,
    Option(metavar="FILE", help="Record the games in a new file, for `replay` and `export`."),
]


def read_rules(game: str, settings: list[str] | None, *also: str) -> dict[str, Any]:
    """Read the values of `--rule`. `also` names further keys to accept beside the game's rules."""
    from dicegym.envs.core.game import game_class

    spec = find_spec(game)
    rules = interpret(lower_keys(read_setting(setting, "--rule") for setting in settings or ()))
    checks.known_keys(f"{spec.name} rule", rules, [*game_class(spec).defaults, *also])
    return dict(rules)


def read_match_rules(game: str, settings: list[str] | None, *also: str) -> dict[str, Any]:
    """Read `--rule` for a command that plays matches. There it also accepts match options."""
    from dicegym.arena.matches.plan import MATCH_OPTIONS

    return read_rules(game, settings, "features", *MATCH_OPTIONS, *also)


def read_keywords(game: str, settings: list[str] | None, *also: str) -> dict[str, Any]:
    """Read `--rule` as rules and match options, or as the keywords of an env function.

    An env function's keywords keep their upper and lower case.
    """
    if not IMPORT_PATH.fullmatch(game):
        return read_match_rules(game, settings, *also)
    pairs = [read_setting(setting, "--rule") for setting in settings or ()]
    keys = [key for key, _ in pairs]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"{twice[0]} is given twice")
    return dict(interpret(dict(pairs)))


def read_wrappers(agents: list[str], settings: list[str] | None) -> dict[str, list["Wrapper"]]:
    """Read the values of `--wrapper`. If there is only one agent, it need not be named."""
    wrappers: dict[str, list[Wrapper]] = {}
    for setting in settings or ():
        found = re.fullmatch(rf"(?:(.+?)=)??({IMPORT_PATH.pattern})(\(.*\))?", setting)
        if not found or not (found[1] or len(agents) == 1):
            raise invalid_value("--wrapper", setting, "AGENT=package.module:name(key=value, ...)")
        agent, path, arguments = found[1] or agents[0], found[2], found[3]
        checks.known_keys("agent in --wrapper", [agent], agents)
        wrapper = partial(import_object(path), **_read_arguments(arguments)) if arguments else path
        wrappers.setdefault(agent, []).append(wrapper)
    return wrappers


def _read_arguments(text: str) -> dict[str, object]:
    """Read `(key=value, ...)` without running any code."""
    try:
        call = ast.parse(f"wrapper{text}", mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and not call.args:
            keywords = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
            if len(keywords) == len(call.keywords):
                return keywords
    except (SyntaxError, ValueError, TypeError, RecursionError):
        pass
    raise invalid_value("a wrapper's arguments", text, "literals by name, as in (size=4, mode='a')")
