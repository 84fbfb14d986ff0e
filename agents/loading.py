"""From whatever names an agent to an object that plays."""

import copy
import os
from pathlib import Path
from typing import Any, Unpack

from dicegym.agents.neural.module_agent import ModuleAgent, is_module
from dicegym.agents.neural.sb3_agent import sb3_agent
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, suggestion
from dicegym.common.files import packaged
from dicegym.common.imports import IMPORT_PATH, import_object
from dicegym.common.notices import warn
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.provenance import Provenance
from dicegym.envs.core.registry import BuiltInAgent, GameSpec
from dicegym.envs.kwargs import AnyRules
from .base import Agent, Random
from .fit import check_fit

AGENT_FILE = "agent.npz"
AGENT_FILES = (AGENT_FILE, "agent.onnx")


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
        agent: A built-in agent's name, a run folder, an `.npz` or `.onnx` file, an SB3
            model, a torch module, `"package.module:factory"`, or any object with `act`.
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
    if transfer and isinstance(loaded, Agent):
        loaded = copy.copy(loaded)
        loaded.transferred = True
    if seed is not None and callable(getattr(loaded, "seed", None)):
        loaded.seed(seed)
    elif seed is not None:
        warn(f"seed has no effect on {name_of(agent)}, which has no seed()")
    return loaded


def resolve(
    agent: Any,
    game: Game | None,
    greedy: bool | None = None,
    transfer: bool = False,
    env: Provenance | None = None,
) -> Any:
    """The agent, checked against the game.

    `env` describes an env with wrappers, or one that is not ours, for which `game` is `None`.
    """
    loaded, name = load_unchecked(agent, game), name_of(agent)
    if isinstance(loaded, Agent) and (env := env or (game.provenance() if game else None)):
        check_fit(loaded, name, game, env, checks.flag("transfer", transfer))
    if greedy is None:
        return loaded
    if not isinstance(loaded, Agent):
        raise InputError(f"greedy cannot be applied to {name}, which chooses its own actions")
    if checks.flag("greedy", greedy) and isinstance(loaded, Random):
        warn("greedy has no effect on random, whose actions are all equally likely")
    loaded = copy.copy(loaded)
    loaded.greedy = bool(greedy)
    return loaded


def load_unchecked(agent: Any, game: Game | None) -> Any:
    if isinstance(agent, str):
        names = built_in_agents(game.spec if game else None)
        if built_in := names.get(agent.lower()):
            if any(Path(agent, name).is_file() for name in AGENT_FILES):
                warn(f"{agent} is the built-in agent: for the run of that name, write ./{agent}")
            if not (game and built_in.source.endswith(".npz")):
                return import_object(built_in.source)(game)
            (agent,) = packaged(built_in.source.format_map(game.rules)).values()
        elif not Path(agent).expanduser().exists():
            if IMPORT_PATH.fullmatch(agent):
                return load_unchecked(_call_factory(agent), game)
            raise InputError(
                f"unknown agent {agent!r}{suggestion(agent, names)}: it is not one of "
                f"{', '.join(names)}, nor a run folder or agent file, nor package.module:factory"
            )
    if isinstance(agent, str | os.PathLike):
        from dicegym.agents.neural.network import read_agent
        from dicegym.agents.neural.onnx_agent import OnnxAgent

        file = agent_file(Path(agent).expanduser())
        return OnnxAgent.read(file) if file.suffix.lower() == ".onnx" else read_agent(file, game)
    if callable(getattr(agent, "act", None)) and not isinstance(agent, type):
        return agent
    if callable(getattr(agent, "predict", None)):
        return sb3_agent(agent, game)
    if is_module(agent):
        return ModuleAgent(agent, not (game and game.needs_mixed_play))
    raise invalid_value("an agent", agent, "a name, a path, a network or an object with act()")


def load_opponents(
    opponents: Any, game: Game | None, seats: int, env: Provenance | None = None
) -> list[Any]:
    """One agent for each seat after the learner's, from one for all or a list."""
    if isinstance(opponents, list | tuple):
        listed = checks.items("opponents, one for each other seat,", opponents, seats)
        return [resolve(opponent, game, env=env) for opponent in listed]
    return [resolve(opponents, game, env=env)] * seats


def name_of(agent: Any) -> str:
    """What results and records call an agent."""
    if isinstance(agent, str | os.PathLike):
        return os.fspath(agent)
    return str(vars(type(agent)).get("_name_in_results", type(agent).__name__))


def _call_factory(path: str) -> Any:
    found = import_object(path)
    is_agent = (hasattr(found, "act") or is_module(found)) and not isinstance(found, type)
    return found() if callable(found) and not is_agent else found


def agent_file(path: Path) -> Path:
    if path.suffix.lower() == ".zip":
        raise InputError(
            f"{path} looks like an SB3 checkpoint, which runs pickled code when it is loaded. "
            f"Use the run's {AGENT_FILE}, or load it with SB3 if you trust it and pass the model"
        )
    files = [path / name for name in AGENT_FILES] if path.is_dir() else [path]
    file = next((file for file in files if file.is_file()), files[0])
    if not file.is_file():
        raise InputError(f"there is no agent file at {file}")
    return file
