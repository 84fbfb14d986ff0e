"""From whatever names an agent to the object that plays. `loading.bind` then checks its fit."""

import contextlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dicegym.common.errors import InputError, invalid_value, suggestion
from dicegym.common.files import packaged
from dicegym.common.imports import import_object, is_import_path
from dicegym.envs.core.game import Game
from dicegym.envs.core.lottery import Lottery
from dicegym.envs.core.provenance import Provenance, provenance_of
from dicegym.envs.core.registry import BuiltInAgent, GameSpec
from .base import Agent
from .neural.module_agent import ModuleAgent, is_module, plays_greedily
from .neural.sb3_agent import is_model, sb3_agent
from .per_variation import OnePerVariation
from .wrapped import WrappedAgent

AGENT_FILE = "agent.npz"
AGENT_FILES = (AGENT_FILE, "agent.onnx")
_OWN_AGENT = "an object with act(observations, masks)"


def built_in_agents(spec: GameSpec | None) -> dict[str, BuiltInAgent]:
    random = BuiltInAgent("dicegym.agents.base:Random", "uniform over the legal actions")
    return {"random": random, **(spec.agents if spec else {})}


def find_agent(agent: Any, game: Game | None, greedy: bool | None = None) -> Any:
    """Make the agent that a name, path, model or module stands for. A module needs `greedy`."""
    if isinstance(agent, str):
        names = built_in_agents(game.spec if game else None)
        if built_in := names.get(agent.lower()):
            if any(Path(agent, name).is_file() for name in AGENT_FILES):
                raise InputError(
                    f"{agent} is both a built-in agent and a run in this folder: write ./{agent} "
                    "for the run, or rename the run"
                )
            if not (game and built_in.source.endswith(".npz")):
                return _built_in(agent.lower(), import_object(built_in.source), game)
            (agent,) = packaged(built_in.source.format_map(game.rules)).values()
        elif not Path(agent).expanduser().exists():
            if is_import_path(agent):
                return find_agent(_call_factory(agent), game, greedy)
            if Path(agent).suffix or os.sep in agent:
                raise InputError(
                    f"there is no run folder or agent file {agent!r}, and it is not written as "
                    "package.module:factory"
                )
            raise InputError(
                f"unknown agent {agent!r}{suggestion(agent, names)}: it is not one of "
                f"{', '.join(names)}, nor a run folder or agent file, nor package.module:factory"
            )
    if isinstance(agent, str | os.PathLike):
        return _read_file(Path(agent), game)
    if callable(getattr(agent, "act", None)) and not isinstance(agent, type):
        return agent
    if isinstance(agent, type) and hasattr(agent, "act"):
        raise InputError(f"{agent.__name__} is a class: call it, to make the agent")
    if is_model(agent):
        return sb3_agent(agent, game)
    if is_module(agent):
        return ModuleAgent(agent, plays_greedily(game, greedy))
    raise invalid_value("an agent", agent, f"a name, a path, a network, a Mixture, or {_OWN_AGENT}")


def _read_file(path: Path, game: Game | None) -> Agent:
    from .neural.network import read_agent
    from .neural.onnx_agent import OnnxAgent

    file = _agent_file(path.expanduser())
    return OnnxAgent.read(file) if file.suffix.lower() == ".onnx" else read_agent(file, game)


def trained_on(agent: Any, spec: GameSpec) -> Provenance | None:
    """Tell which env a run, a file, a model or a loaded agent was made for, if it records that."""
    if isinstance(agent, str) and agent.lower() in built_in_agents(spec):
        return None
    if isinstance(agent, str | os.PathLike):
        with contextlib.suppress(InputError):  # `find_agent` will name the problem.
            agent = _read_file(Path(agent), None)
    agent = agent.agent if isinstance(agent, WrappedAgent) else agent
    if isinstance(agent, Agent):
        is_free = agent.transferred or agent.other_rules == "plays"
        return None if is_free else agent.made_for
    return provenance_of(getattr(agent, "observation_space", None))


def _built_in(name: str, make_agent: Callable[[Game | None], Agent], game: Game | None) -> Agent:
    if game and game.variations and game.spec.solver and name == game.spec.solver.agent:
        return OnePerVariation(name, make_agent, game)
    return make_agent(game)


def name_of(agent: Any) -> str:
    """Return what results and records call an agent."""
    if isinstance(agent, str | os.PathLike):
        return os.fspath(agent)
    if isinstance(agent, WrappedAgent):
        return agent.name
    if isinstance(agent, Lottery):
        return repr(agent)
    return type(agent).__name__


def _call_factory(path: str) -> Any:
    found = import_object(path)
    is_agent = (hasattr(found, "act") or is_module(found)) and not isinstance(found, type)
    if is_agent or not callable(found):
        return found
    try:
        with contextlib.suppress(ValueError):  # A compiled function may have no signature.
            inspect.signature(found).bind()
    except TypeError as error:
        raise InputError(
            f"{path} is called without arguments to make the agent, but is {error}. "
            f"It must return {_OWN_AGENT}"
        ) from None
    return found()


def _agent_file(path: Path) -> Path:
    if path.suffix.lower() == ".zip":
        raise InputError(
            f"{path} looks like an SB3 checkpoint, which runs pickled code when it is loaded. "
            f"Use the run's {AGENT_FILE}, or load it with SB3 if you trust it and pass the model"
        )
    if path.suffix.lower() == ".py":
        raise InputError(f"{path} is Python code: name the agent in it, as in {path.stem}:MyAgent")
    files = [path / name for name in AGENT_FILES] if path.is_dir() else [path]
    file = next((file for file in files if file.is_file()), files[0])
    if not file.is_file():
        raise InputError(f"there is no agent file at {file}")
    return file
