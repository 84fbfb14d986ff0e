"""From whatever names an agent to an object that plays."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from dicegym.agents.neural.module_agent import ModuleAgent, is_module, plays_greedily
from dicegym.agents.neural.sb3_agent import SB3Agent, is_model, sb3_agent
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, suggestion
from dicegym.common.files import packaged
from dicegym.common.imports import IMPORT_PATH, import_object
from dicegym.envs.adapters.pettingzoo_inspect import flat_spaces
from dicegym.envs.core.config import OPTIONS, EnvConfig
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.provenance import Provenance
from dicegym.envs.core.registry import BuiltInAgent, GameSpec
from dicegym.envs.kwargs import AnyKwargs
from .base import Agent, Random, Scripted
from .fit import check_fit, check_keywords, check_shape
from .per_variation import OnePerVariation
from .table import GameSource, Table, is_a_function
from .text_agent import Exchange, TextAgent
from .wrapped import WrappedAgent

AGENT_FILE = "agent.npz"
AGENT_FILES = (AGENT_FILE, "agent.onnx")
Wrapper = str | Callable[[Any], Any]


def built_in_agents(spec: GameSpec | None) -> dict[str, BuiltInAgent]:
    random = BuiltInAgent("dicegym.agents.base:Random", "uniform over the legal actions")
    return {"random": random, **(spec.agents if spec else {})}


def load_agent(
    agent: Any,
    game: GameSource,
    *,
    seed: int | None = None,
    greedy: bool | None = None,
    transfer: bool = False,
    wrappers: Sequence[Wrapper] = (),
    **rules: Unpack[AnyKwargs],
) -> Agent | Any:
    """Load an agent for a game.

    Args:
        agent: A built-in agent's name, a run folder, an `.npz` or `.onnx` file, an SB3
            model, a torch module, `"package.module:factory"`, or any object with `act`.
        game: `"qwixx"` or `"snowman"`; or a function that makes a PettingZoo env, or its
            import path.
        seed: Seeds the agent's own choices.
        greedy: Whether a trained agent plays its best action or samples. The default is what
            its file says: best in Qwixx, sampled in Snowman. A bare torch module needs it in
            Snowman: `True` for action values, `False` for logits.
        transfer: Accept an agent that was trained with another sheet or other rules.
        wrappers: Functions of the env, or their import paths, from the innermost out. This
            agent alone plays behind them, and its `act` takes what they give.
        **rules: `num_players` and the game's rules, or the keywords of the function. With
            `wrappers`, also those of the env that they wrap, such as `mask_in`.

    Returns:
        An agent with `act(observation, mask)` and, if it is one of ours, `probabilities`.

    Raises:
        InputError: There is no such agent, or it does not fit this game, or `seed` or `greedy`
            can have no effect on it.
    """
    wrappers = checks.items("wrappers", wrappers)
    if is_a_function(game):
        table = Table.of_function(game, rules)
    elif wrappers:
        table = Table.of_config(EnvConfig.from_kwargs(str(game), rules))
    else:
        table = Table.of_config(EnvConfig.of(make_game(game, **rules)))  # type: ignore[arg-type]
    loaded = seat(agent, table, greedy, transfer, wrappers, rules)
    if transfer and isinstance(_inner(loaded), Agent):
        loaded = _changed(loaded, transferred=True, loaded_for=None)
    elif isinstance(loaded, Agent) and loaded.made_for:
        is_plain = not (table.make_env or loaded.transferred)
        loaded = _changed(loaded, loaded_for=table.game if is_plain else None)
    if seed is not None and callable(getattr(loaded, "seed", None)):
        loaded.seed(seed)
    elif seed is not None:
        raise InputError(f"seed has no effect on {name_of(agent)}, which has no seed()")
    return loaded


def seat(
    agent: Any,
    table: Table,
    greedy: bool | None = None,
    transfer: bool = False,
    wrappers: Sequence[Wrapper] = (),
    kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """The agent behind its wrappers, checked against the table that `kwargs` made."""
    loaded, name = as_it_is_scored(agent, table.game, greedy), name_of(agent)
    if wrappers:
        loaded = _behind(loaded, name, wrappers, table, kwargs or {})
    inner, is_wrapped = _inner(loaded), isinstance(loaded, WrappedAgent)
    is_ours = isinstance(inner, Agent)
    if is_ours and not (checks.flag("transfer", transfer) or inner.transferred):
        check_keywords(inner, name, table)
    loaded = _checked(loaded, name, table.game, greedy, transfer, table.provenance)
    if is_ours and table.env and not is_wrapped:
        space, num_actions = flat_spaces(table.env)
        check_shape(inner, name, space.shape[0], num_actions)
    return loaded


def as_it_is_scored(agent: Any, game: Game | None, greedy: bool | None = None) -> Any:
    """In other games a live model samples as a training opponent, but is scored as its file is."""
    loaded = load_unchecked(agent, game, greedy)
    if game is None and isinstance(loaded, SB3Agent) and loaded is not agent:
        loaded.greedy = True
    return loaded


def _behind(
    agent: Any, name: str, wrappers: Sequence[Wrapper], table: Table, kwargs: Mapping[str, Any]
) -> WrappedAgent:
    if isinstance(agent, WrappedAgent):
        raise InputError(f"{name} has wrappers already: load it once, with all of them")
    if isinstance(agent, Random):
        agent = Random(None)  # Over whatever actions the wrappers have.
    elif isinstance(agent, Agent) and agent.made_for is None:
        agent = _changed(agent, features=None)  # That was only a guess, from its size.
    elif isinstance(agent, Agent) and agent.loaded_for:
        agent = _changed(agent, loaded_for=None)
    if isinstance(agent, Agent) and table.config and not table.make_env:
        # The wrappers get the env that they had in training, unless the caller says otherwise.
        training = getattr(getattr(agent, "metadata", None), "training", {})
        keywords = {**training.get("config", {}).get("rules", {}), **kwargs}
        options = {k: keywords[k] for k in OPTIONS if k in keywords and k != "render_mode"}
        table = replace(table, config=EnvConfig.of(table.config.game, **options))
    return WrappedAgent(agent, name, wrappers, table)


def _inner(agent: Any) -> Any:
    return agent.agent if isinstance(agent, WrappedAgent) else agent


def _changed(agent: Any, **attributes: Any) -> Any:
    """A copy, since the caller may go on using the original."""
    agent = copy.copy(agent)
    if isinstance(agent, WrappedAgent):
        attributes = {"agent": _changed(agent.agent, **attributes)}
    for name, value in attributes.items():
        setattr(agent, name, value)
    return agent


def asks_a_model(agent: Any) -> bool:
    """Whether each of its decisions is a call of a language model."""
    return isinstance(_inner(agent), TextAgent)


def with_own_log(agent: Any) -> tuple[Any, list[Exchange] | None]:
    """A `TextAgent` for one seat of one match, and the list that gets its exchanges there."""
    if not asks_a_model(agent):
        return agent, None
    seated, log = _inner(agent).for_a_match()
    if isinstance(agent, WrappedAgent):
        agent = copy.copy(agent)
        agent.agent = seated
        return agent, log
    return seated, log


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
    env = env or (game.provenance() if game else None)
    loaded = load_unchecked(agent, game, greedy)
    return _checked(loaded, name_of(agent), game, greedy, transfer, env)


def _checked(
    loaded: Any,
    name: str,
    game: Game | None,
    greedy: bool | None,
    transfer: bool,
    env: Provenance | None,
) -> Any:
    if isinstance(loaded, Scripted | TextAgent) and game:
        loaded = loaded.fitted_to(game)
    if isinstance(loaded, WrappedAgent) and env:
        _check_wrapped(loaded, game, env, checks.flag("transfer", transfer))
    elif isinstance(loaded, Agent) and env:
        check_fit(loaded, name, game, env, checks.flag("transfer", transfer))
    if greedy is None:
        return loaded
    if not isinstance(_inner(loaded), Agent):
        raise InputError(f"greedy cannot be applied to {name}, which chooses its own actions")
    if checks.flag("greedy", greedy) not in _inner(loaded).greedy_choices:
        raise InputError(f"greedy={greedy} has no effect on {name}, which plays in one way only")
    return _changed(loaded, greedy=bool(greedy))


def _check_wrapped(
    wrapped: WrappedAgent, game: Game | None, env: Provenance, transfer: bool
) -> None:
    table, name = wrapped.table, wrapped.name
    if table.provenance["game"] != env["game"] or (game and game.num_players != table.num_players):
        loaded_for = f"{table.name} with {table.num_players} players"
        raise InputError(f"{name} does not fit this game: it was loaded for {loaded_for}")
    if isinstance(wrapped.agent, Agent):
        behind: Provenance = {**env, "wrappers": wrapped.provenance["wrappers"]}
        # Its actions are those of the wrappers, and need not be the game's.
        check_fit(_changed(wrapped.agent, num_actions=None), name, game, behind, transfer)
        check_shape(wrapped.agent, name, *wrapped.shape)


def load_unchecked(agent: Any, game: Game | None, greedy: bool | None = None) -> Any:
    """Only a bare torch module needs `greedy` here."""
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
            if IMPORT_PATH.fullmatch(agent):
                return load_unchecked(_call_factory(agent), game, greedy)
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
        from dicegym.agents.neural.network import read_agent
        from dicegym.agents.neural.onnx_agent import OnnxAgent

        file = agent_file(Path(agent).expanduser())
        return OnnxAgent.read(file) if file.suffix.lower() == ".onnx" else read_agent(file, game)
    if callable(getattr(agent, "act", None)) and not isinstance(agent, type):
        return agent
    if is_model(agent):
        return sb3_agent(agent, game)
    if is_module(agent):
        return ModuleAgent(agent, plays_greedily(game, greedy))
    raise invalid_value("an agent", agent, "a name, a path, a network or an object with act()")


def _built_in(name: str, make_agent: Callable[[Game | None], Agent], game: Game | None) -> Agent:
    if game and game.variations and game.spec.solver and name == game.spec.solver.agent:
        return OnePerVariation(name, make_agent, game)
    return make_agent(game)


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
    if isinstance(agent, WrappedAgent):
        return agent.name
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
