"""Who plays in a match or a tournament, and under which names."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dicegym.agents.loading import asks_a_model, bind
from dicegym.agents.sources import AGENT_FILES, name_of
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.notices import warn
from dicegym.envs.adapters.description import EnvDescription, Wrapper
from dicegym.envs.core.dispatch import Policy

Agents = Sequence[Any] | Mapping[str, Any]
Wrappers = Mapping[str, Sequence[Wrapper]]
DEFAULT_GAMES = 10_000
_STEP_FILE = re.compile(r"step-([0-9]+)\.(npz|onnx)")


class Entrant(NamedTuple):
    name: str
    agent: Any
    wrappers: Sequence[Wrapper]
    history: int | None = None
    """The same for the agents of one run's history."""


def named(agents: Agents, wrappers: Wrappers | None) -> list[Entrant]:
    if isinstance(agents, Mapping):
        if not all(isinstance(name, str) and name for name in agents):
            raise invalid_value("the agents' names", list(agents), "text")
        pairs = list(agents.items())
    else:
        pairs = [(name_of(agent), agent) for agent in checks.items("agents", agents)]
    behind = checks.mapping("wrappers, by an agent's name,", {} if wrappers is None else wrappers)
    checks.known_keys("agent in wrappers", behind, dict(pairs))
    entrants = [
        Entrant(name, agent, checks.items(f"the wrappers of {name}", behind.get(name, ())))
        for name, agent in pairs
    ]
    return _told_apart(entrants)


def _told_apart(entrants: Sequence[Entrant]) -> list[Entrant]:
    """Objects are named by their class, so the second of a class is numbered."""
    numbers: dict[str, dict[int, int]] = {}
    renamed = []
    for entrant, first in zip(entrants, first_of_its_kind(entrants), strict=True):
        namesakes = numbers.setdefault(entrant.name, {})
        number = namesakes.setdefault(first, len(namesakes) + 1)
        renamed.append(entrant._replace(name=f"{entrant.name} {number}") if number > 1 else entrant)
    return renamed


def with_histories(entrants: Sequence[Entrant]) -> list[Entrant]:
    """Each history folder is replaced by its agents, from the earliest on."""
    histories = [_history(entrant.agent) for entrant in entrants]
    several = sum(map(bool, histories)) > 1
    listed = []
    for index, (entrant, files) in enumerate(zip(entrants, histories, strict=True)):
        if not files:
            listed.append(entrant)
        elif entrant.name != name_of(entrant.agent):
            prefix = f"{entrant.name}/"
        else:
            folder = Path(entrant.name)
            prefix = f"{folder.parent if folder.name == 'history' else folder}/" if several else ""
        listed += [
            Entrant(f"{prefix}step-{steps}", file, entrant.wrappers, index) for steps, file in files
        ]
    return listed


def _history(agent: Any) -> list[tuple[int, Path]]:
    if not isinstance(agent, str | os.PathLike) or not Path(agent).expanduser().is_dir():
        return []
    paths = sorted(Path(agent).expanduser().iterdir())
    if any(path.name in AGENT_FILES for path in paths):
        return []
    files = {path: int(found[1]) for path in paths if (found := _STEP_FILE.fullmatch(path.name))}
    others = [p.name for p in paths if p not in files and p.suffix.lower() in (".npz", ".onnx")]
    if files and others:
        warn(f"{agent}: left out, since not named step-NUMBER: {', '.join(others)}")
    return sorted((steps, path) for path, steps in files.items())


def load_players(
    entrants: Sequence[Entrant], env: EnvDescription, kwargs: Mapping[str, Any], transfer: bool
) -> tuple[list[Policy], list[str]]:
    """Bind the entrants' agents to the env, and return their names too."""
    unused = ["render_mode"]
    unused += [] if any(entrant.wrappers for entrant in entrants) else ["reward", "mask_in"]
    if not env.make_env and (key := next((key for key in unused if key in kwargs), None)):
        raise InputError(f"{key} has no effect on a match, which counts wins and scores")
    players = [
        bind(e.agent, env, transfer=transfer, wrappers=e.wrappers, options=kwargs) for e in entrants
    ]
    return players, [entrant.name for entrant in entrants]


def first_of_its_kind(entrants: Sequence[Entrant]) -> list[int]:
    """For each entrant, the index of the first one that is the same agent."""

    def identity(entrant: Entrant) -> object:
        is_named = isinstance(entrant.agent, str | os.PathLike)
        return os.fspath(entrant.agent) if is_named else id(entrant.agent), list(entrant.wrappers)

    identities = [identity(entrant) for entrant in entrants]
    return [identities.index(each) for each in identities]


def games_or_default(
    games: int | None, players: Sequence[Policy], default: int = DEFAULT_GAMES
) -> int:
    if games is None and any(map(asks_a_model, players)):
        raise InputError(
            f"give the number of games: the default of {default:,} would call the language "
            "model for every decision in each of them"
        )
    return default if games is None else games
