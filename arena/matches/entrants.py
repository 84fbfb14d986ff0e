"""Reading the `game` and `agents` arguments of `match`, `tournament` and similar functions."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dicegym.agents.binding import bind
from dicegym.agents.sources import AGENT_FILES, AgentSource, name_of
from dicegym.agents.wrapped.agent import behind_wrappers
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.notices import warn
from dicegym.envs.adapters.description import EnvDescription, GameSource, Wrapper, is_a_function
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.game import make_game
from dicegym.envs.core.registry import find_spec
from dicegym.envs.seating.bound_agent import BoundAgent
from .plan import env_keywords

Agents = Sequence[AgentSource] | Mapping[str, AgentSource]
Wrappers = Mapping[str, Sequence[Wrapper]]
_STEP_FILE = re.compile(r"step-([0-9]+)\.(npz|onnx)")


class Entrant(NamedTuple):
    name: str
    agent: AgentSource
    wrappers: Sequence[Wrapper]
    history: int | None = None
    """Identifies the history folder that the agent came from, or is `None` for any other agent."""


def named(agents: Agents, wrappers: Wrappers | None) -> list[Entrant]:
    """Give each agent its name and its wrappers."""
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
    return _with_distinct_names(entrants)


def _with_distinct_names(entrants: Sequence[Entrant]) -> list[Entrant]:
    """Append a number to tell apart agents of the same name, such as two objects of one class."""
    numbers: dict[str, dict[int, int]] = {}
    renamed = []
    for entrant, first in zip(entrants, identities(entrants), strict=True):
        namesakes = numbers.setdefault(entrant.name, {})
        number = namesakes.setdefault(first, len(namesakes) + 1)
        renamed.append(entrant._replace(name=f"{entrant.name} {number}") if number > 1 else entrant)
    return renamed


def with_histories(entrants: Sequence[Entrant]) -> list[Entrant]:
    """Replace each history folder by its agents, from the earliest on."""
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


def _history(agent: AgentSource) -> list[tuple[int, Path]]:
    """List the steps and the files of a history folder. Any other agent gives an empty list."""
    if not isinstance(agent, str | os.PathLike) or not Path(agent).expanduser().is_dir():
        return []
    paths = sorted(Path(agent).expanduser().iterdir())
    if any(path.name in AGENT_FILES for path in paths):
        return []
    files = {path: int(found[1]) for path in paths if (found := _STEP_FILE.fullmatch(path.name))}
    others = [p.name for p in paths if p not in files and p.suffix.lower() in (".npz", ".onnx")]
    if files and others:
        warn(f"{agent}: left out, as they are not named step-NUMBER: {', '.join(others)}")
    return sorted((steps, path) for path, steps in files.items())


def identities(entrants: Sequence[Entrant]) -> list[int]:
    """For each entrant, return the index of the first entrant that is the same agent."""

    def identity(entrant: Entrant) -> object:
        agent = entrant.agent
        key = name_of(agent) if isinstance(agent, str | os.PathLike) else id(agent)
        return key, list(entrant.wrappers)

    keys = [identity(entrant) for entrant in entrants]
    return [keys.index(key) for key in keys]


def describe_game(game: GameSource, kwargs: Mapping[str, object]) -> EnvDescription:
    """Describe the env of a game's name or of a function, with the user's keywords."""
    if is_a_function(game):
        return EnvDescription.of_function(game, env_keywords(kwargs))
    return describe_own_game(game, kwargs)


def describe_own_game(name: object, kwargs: Mapping[str, object]) -> EnvDescription:
    return EnvDescription.of_config(EnvConfig.from_kwargs(find_spec(name).id, env_keywords(kwargs)))


def env_with_seats(game: GameSource, count: int, kwargs: Mapping[str, object]) -> EnvDescription:
    """Describe the env for `count` agents, and refuse one that has another number of seats."""
    if is_a_function(game):
        if (env := describe_game(game, kwargs)).num_players != count:
            seats = f"{env.name} has {env.num_players} seats"
            raise InputError(f"give one agent for each seat: {seats}, and {count} are given")
        return env
    name = find_spec(game).id
    if kwargs.get("num_players", count) != count:
        raise InputError(f"num_players is {kwargs['num_players']}, but {count} agents are given")
    with located("give one agent for each seat"):
        make_game(name, num_players=count)
    return describe_own_game(name, {**kwargs, "num_players": count})


def bind_entrants(
    entrants: Sequence[Entrant], env: EnvDescription, kwargs: Mapping[str, object], transfer: bool
) -> list[BoundAgent]:
    """Bind each entrant to the env, under its name, and behind its wrappers if it has any."""
    unused = ["render_mode"]
    unused += [] if any(entrant.wrappers for entrant in entrants) else ["reward", "mask_in"]
    if not env.make_env and (key := next((key for key in unused if key in kwargs), None)):
        raise InputError(f"{key} has no effect on a match, which counts wins and scores")
    return [
        bind(behind_wrappers(e.agent, e.wrappers, env, kwargs), env, transfer=transfer, name=e.name)
        for e in entrants
    ]
