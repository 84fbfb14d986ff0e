"""Making an agent from a name, a path, an import path, a model or a module."""

import contextlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeAlias, TypeGuard

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value, suggestion
from dicegym.common.files import packaged
from dicegym.common.imports import import_object, is_import_path
from dicegym.envs.core.game import Game
from dicegym.envs.core.provenance import Provenance, provenance_of
from dicegym.envs.core.registry import BuiltInAgent, GameSpec
from dicegym.envs.seating.bound_agent import BoundAgent
from .base import Agent, Bindable
from .neural.module_agent import ModuleAgent, is_module, plays_greedily
from .neural.sb3_agent import is_model, sb3_agent
from .per_variation import OnePerVariation

AgentSource: TypeAlias = object
"""An agent in any form that `load_agent` takes. Other libraries' models share no base class."""
AGENT_FILE = "agent.npz"
AGENT_FILES = (AGENT_FILE, "agent.onnx")
_OWN_AGENT = "an object with act(observations, masks)"


class Actor(Protocol):
    """The minimal interface of a user's own agent."""

    def act(self, observations: Array, masks: Array, /) -> object: ...


def is_actor(thing: object) -> TypeGuard[Actor]:
    return callable(getattr(thing, "act", None)) and not isinstance(thing, type)


def built_in_agents(spec: GameSpec | None) -> dict[str, BuiltInAgent]:
    random = BuiltInAgent("dicegym.agents.bots:Random", "uniform over the legal actions")
    return {"random": random, **(spec.agents if spec else {})}


def name_of(source: AgentSource) -> str:
    """Return what results and records call an agent."""
    if isinstance(source, str | os.PathLike):
        return str(os.fspath(source))
    if isinstance(source, BoundAgent):
        return source.name
    return source._display_name() if isinstance(source, Bindable) else type(source).__name__


def find_agent(
    source: AgentSource, game: Game | None, greedy: bool | None = None, as_opponent: bool = False
) -> Actor:
    """Make the agent that `source` stands for. A bare torch module may need `greedy`."""
    if isinstance(source, str):
        if source.lower() in built_in_agents(game.spec if game else None):
            _refuse_a_run_of_that_name(source)
            return built_in_agent(source.lower(), game)
        if not Path(source).expanduser().exists():
            if not is_import_path(source):
                raise _unknown_agent(source, game)
            return find_agent(_call_factory(source), game, greedy, as_opponent)
    if isinstance(source, str | os.PathLike):
        return _read_file(Path(source), game)
    if is_actor(source):
        return source
    if isinstance(source, type) and hasattr(source, "act"):
        raise InputError(f"{source.__name__} is a class: call it, to make the agent")
    if is_model(source):
        agent = sb3_agent(source, game)
        # In a third-party env, an SB3 model samples its actions only when it is an opponent. When
        # the model itself is evaluated, it plays its best action, as its agent file would.
        agent.greedy |= game is None and not as_opponent
        return agent
    if is_module(source):
        return ModuleAgent(source, plays_greedily(game, greedy))
    raise invalid_value(
        "an agent", source, f"a name, a path, a network, a Mixture, or {_OWN_AGENT}"
    )


def built_in_agent(name: str, game: Game | None) -> Agent:
    """Make one of the game's own agents. The caller must still check that it fits the rules."""
    source = built_in_agents(game.spec if game else None)[name].source
    if game and source.endswith(".npz"):
        (file,) = packaged(source.format_map(game.rules)).values()
        return _read_file(Path(file), game)
    make_agent: Callable[[Game | None], Agent] = import_object(source)
    if game and game.variations and game.spec.solver and name == game.spec.solver.agent:
        return OnePerVariation(name, make_agent, game)
    return make_agent(game)


def trained_on(source: AgentSource, spec: GameSpec) -> Provenance | None:
    """Return the env that an agent was trained or loaded for.

    The result is `None` if the agent does not record an env, or can play under any rules.
    """
    if isinstance(source, str) and source.lower() in built_in_agents(spec):
        return None
    if isinstance(source, str | os.PathLike):
        with contextlib.suppress(InputError):  # `find_agent` will name the problem.
            source = _read_file(Path(source), None)
    if isinstance(source, Bindable):
        return None if source.needs.other_rules == "plays" else source.needs.env
    return provenance_of(getattr(source, "observation_space", None))


def _refuse_a_run_of_that_name(name: str) -> None:
    if any(Path(name, file).is_file() for file in AGENT_FILES):
        raise InputError(
            f"{name} is both a built-in agent and a run in this folder: write ./{name} "
            "for the run, or rename the run"
        )


def _unknown_agent(text: str, game: Game | None) -> InputError:
    if Path(text).suffix or Path(text).name != text:
        return InputError(
            f"there is no run folder or agent file {text!r}, and it is not written as "
            "package.module:factory"
        )
    names = built_in_agents(game.spec if game else None)
    return InputError(
        f"unknown agent {text!r}{suggestion(text, names)}: it is not one of "
        f"{', '.join(names)}, nor a run folder or agent file, nor package.module:factory"
    )


def _call_factory(path: str) -> AgentSource:
    """Import an object, and call it unless it is an agent already."""
    found = import_object(path)
    if is_actor(found) or is_module(found) or not callable(found):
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


def _read_file(path: Path, game: Game | None) -> Agent:
    """Read an agent file, or the agent of a run folder."""
    from .neural.network import read_agent  # These two import pydantic, which is slow.
    from .neural.onnx_agent import OnnxAgent

    path = path.expanduser()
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
    return OnnxAgent.read(file) if file.suffix.lower() == ".onnx" else read_agent(file, game)
