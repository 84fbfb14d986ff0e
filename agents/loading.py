"""From whatever names an agent to an object that plays."""

import os
from pathlib import Path
from typing import Any, Unpack

from dicegym.agents.neural.sb3_agent import SB3Agent
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located, suggestion
from dicegym.common.files import packaged
from dicegym.common.imports import IMPORT_PATH, import_object
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.registry import BuiltInAgent, GameSpec
from dicegym.envs.kwargs import AnyRules
from .base import Agent

AGENT_FILE = "agent.npz"
SELF = "self"
"""Among a learner's opponents: its own policy."""


def built_in_agents(spec: GameSpec | None) -> dict[str, BuiltInAgent]:
    random = BuiltInAgent("dicegym.agents.base:Random", "uniform over the legal actions")
    return {"random": random, **(spec.agents if spec else {})}


def load_agent(
    agent: Any,
    game: str,
    *,
    seed: int | None = None,
    greedy: bool | None = None,
    transfer: bool = False,
    **rules: Unpack[AnyRules],
) -> Agent | Any:
    """Load an agent for a game.

    Args:
        agent: A built-in agent's name, a run folder, an `.npz` file, an SB3 model,
            `"package.module:factory"`, or any object with `act`.
        game: `"qwixx"` or `"snowman"`.
        seed: Seeds the agent's own choices.
        greedy: Whether a trained agent plays its best action or samples. The default is what
            its file says: best in Qwixx, sampled in Snowman.
        transfer: Accept an agent that was trained with another sheet or other rules.
        **rules: `num_players` and the game's rules.

    Returns:
        An agent with `act(observation, mask)` and, if it is one of ours, `probabilities`.

    Raises:
        InputError: There is no such agent, or it does not fit this game.
    """
    loaded = resolve(agent, make_game(game, **rules), greedy, transfer)
    if seed is not None and callable(getattr(loaded, "seed", None)):
        loaded.seed(seed)
    return loaded


def resolve(
    agent: Any, game: Game | None, greedy: bool | None = None, transfer: bool = False
) -> Any:
    """`game` is `None` for other people's envs."""
    if greedy is not None:
        checks.flag("greedy", greedy)
    if isinstance(agent, str):
        names = built_in_agents(game.spec if game else None)
        if built_in := names.get(agent.lower()):
            if game and built_in.source.endswith(".npz"):
                (file,) = packaged(built_in.source.format_map(game.rules)).values()
                return _from_file(file, agent.lower(), game, greedy, transfer)
            return _made_greedy(import_object(built_in.source)(game), greedy)
        if not Path(agent).expanduser().exists():
            if IMPORT_PATH.fullmatch(agent):
                return resolve(_call_factory(agent), game, greedy, transfer)
            raise InputError(
                f"unknown agent {agent!r}{suggestion(agent, names)}: it is not one of "
                f"{', '.join(names)}, nor a run folder or .npz file, nor package.module:factory"
            )
    if isinstance(agent, str | os.PathLike):
        return _from_file(_agent_file(Path(agent).expanduser()), agent, game, greedy, transfer)
    if callable(getattr(agent, "act", None)) and not isinstance(agent, type):
        if isinstance(agent, Agent) and game is not None:
            agent.check_game(game)
        return agent
    if callable(getattr(agent, "predict", None)):
        default = not (game is None or game.needs_mixed_play)
        return SB3Agent(agent, game, default if greedy is None else greedy)
    raise invalid_value("an agent", agent, "a name, a path, an SB3 model or an object with act()")


def load_opponents(opponents: Any, game: Game | None, seats: int) -> list[Any]:
    """One agent for each seat after the learner's, from one for all or a list."""
    if isinstance(opponents, list | tuple):
        listed = checks.items("opponents, one for each other seat,", opponents, seats)
        return [resolve(opponent, game) for opponent in listed]
    return [resolve(opponents, game)] * seats


def name_of(agent: Any) -> str:
    """What results and records call an agent."""
    if isinstance(agent, str | os.PathLike):
        return os.fspath(agent)
    return str(vars(type(agent)).get("_name_in_results", type(agent).__name__))


def _call_factory(path: str) -> Any:
    found = import_object(path)
    is_agent = hasattr(found, "act") and not isinstance(found, type)
    return found() if callable(found) and not is_agent else found


def _agent_file(path: Path) -> Path:
    if path.suffix.lower() == ".zip":
        raise InputError(
            f"{path} looks like an SB3 checkpoint, which runs pickled code when it is loaded. "
            f"Use the run's {AGENT_FILE}, or load it with SB3 if you trust it and pass the model"
        )
    file = path / AGENT_FILE if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"there is no agent file at {file}")
    return file


def _from_file(
    file: Path, name: object, game: Game | None, greedy: bool | None, transfer: bool
) -> Agent:
    from dicegym.agents.neural.network import Network, read_agent

    network = read_agent(file, game)
    if isinstance(network, Network) and game is not None:
        with located(f"{name} does not fit this game"):
            network.check_fit(game, checks.flag("transfer", transfer))
    return _made_greedy(network, greedy)


def _made_greedy(agent: Agent, greedy: bool | None) -> Agent:
    if greedy is not None and hasattr(agent, "greedy"):
        agent.greedy = greedy
    return agent
