"""Binding an agent to an env: the one way by which every agent gets into a game."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.envs.adapters.description import EnvDescription, GameSource, Wrapper, is_a_function
from dicegym.envs.core.config import OPTIONS, EnvConfig
from dicegym.envs.core.game import make_game
from dicegym.envs.kwargs import AnyKwargs
from .base import Agent, Random, Scripted
from .fit import check_fit
from .mixture import Mixture
from .neural.sb3_agent import SB3Agent
from .sources import find_agent, name_of
from .text_agent import Exchange, TextAgent
from .wrapped import WrappedAgent


def load_agent(
    agent: Any,
    game: GameSource | object,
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
            import path; or the env or batch that the agent will play in, whose rules it takes.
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
        env = EnvDescription.of_function(game, rules)
    elif not isinstance(game, str):
        if rules:
            raise InputError(f"an env has its own rules: leave out {', '.join(rules)}")
        env = EnvDescription.of_instance(game)
        if wrappers and not env.is_plain:
            raise InputError("wrappers need the game's name, or the function that makes the env")
    elif wrappers:
        env = EnvDescription.of_config(EnvConfig.from_kwargs(str(game), rules))
    else:
        env = EnvDescription.of_game(make_game(game, **rules))  # type: ignore[arg-type]
    loaded = bind(agent, env, greedy=greedy, transfer=transfer, wrappers=wrappers, options=rules)
    loaded = _for_direct_use(loaded, env, transfer)
    if seed is not None and callable(getattr(loaded, "seed", None)):
        loaded.seed(seed)
    elif seed is not None:
        raise InputError(f"seed has no effect on {name_of(agent)}, which has no seed()")
    return loaded


def _for_direct_use(agent: Any, env: EnvDescription, transfer: bool) -> Any:
    """Let a bound agent remember its game or its `transfer`, since its caller may ask it itself."""
    if isinstance(agent, Mixture):
        return agent._loaded(lambda member: _for_direct_use(member, env, transfer))
    if transfer and isinstance(_inner(agent), Agent):
        return _copy_with(agent, transferred=True, loaded_for=None)
    if isinstance(agent, Agent):
        knows_its_game = agent.made_for and not (env.make_env or agent.transferred)
        return _copy_with(agent, loaded_for=env.game if knows_its_game else None)
    return agent


def bind(
    agent: Any,
    env: EnvDescription,
    *,
    greedy: bool | None = None,
    transfer: bool = False,
    wrappers: Sequence[Wrapper] = (),
    options: Mapping[str, Any] | None = None,
    as_opponent: bool = False,
) -> Any:
    """Find an agent, put it behind its wrappers, and refuse it unless it fits the env.

    The arguments are those of `load_agent`. `options` holds the env options that the user gave,
    which the wrappers get in place of those of the agent's training.
    """
    found, name = find_agent(agent, env.game, greedy), name_of(agent)
    if isinstance(found, Mixture):
        how = {"greedy": greedy, "transfer": transfer, "wrappers": wrappers, "options": options}
        return found._loaded(
            lambda member: bind_member(member, env, as_opponent=as_opponent, **how)
        )
    if env.game is None and isinstance(found, SB3Agent) and found is not agent and not as_opponent:
        # In other people's games, a live model samples only as an opponent in training. Where it
        # is scored, it plays its best action, as its agent file would.
        found.greedy = True
    if wrappers:
        found = _behind(found, name, wrappers, env, options or {})
    if isinstance(found, Scripted | TextAgent) and env.game:
        found = found.fitted_to(env.game)
    transfer = checks.flag("transfer", transfer)
    if isinstance(found, WrappedAgent):
        _check_wrapped(found, env, transfer)
    elif isinstance(found, Agent):
        check_fit(found, name, env, transfer)
    if transfer and isinstance(_inner(found), Agent):
        found = _copy_with(found, transferred=True, loaded_for=None)
    if greedy is None:
        return found
    if not isinstance(_inner(found), Agent):
        raise InputError(f"greedy cannot be applied to {name}, which chooses its own actions")
    if checks.flag("greedy", greedy) not in _inner(found).greedy_choices:
        raise InputError(f"greedy={greedy} has no effect on {name}, which plays in one way only")
    return _copy_with(found, greedy=bool(greedy))


def bind_member(member: Any, env: EnvDescription, **how: Any) -> Any:
    if asks_a_model(bound := bind(member, env, **how)):
        raise InputError("a TextAgent cannot be in a mixture, where its replies would go uncounted")
    return bound


def bind_opponents(opponents: Any, env: EnvDescription, transfer: bool = False) -> list[Any]:
    """Bind an agent for each seat after the learner's, from a list, weights, or one for all."""
    seats = env.num_players - 1
    opponents = Mixture(opponents) if isinstance(opponents, Mapping) else opponents
    if isinstance(opponents, list | tuple):
        listed = checks.items("opponents, one for each other seat,", opponents, seats)
        return [bind(opponent, env, transfer=transfer, as_opponent=True) for opponent in listed]
    return [bind(opponents, env, transfer=transfer, as_opponent=True)] * seats


def names_of_opponents(opponents: Any, seats: int) -> list[str]:
    opponents = Mixture(opponents) if isinstance(opponents, Mapping) else opponents
    return [
        *map(name_of, opponents if isinstance(opponents, list | tuple) else [opponents] * seats)
    ]


def _behind(
    agent: Any,
    name: str,
    wrappers: Sequence[Wrapper],
    env: EnvDescription,
    options: Mapping[str, Any],
) -> WrappedAgent:
    if isinstance(agent, WrappedAgent):
        raise InputError(f"{name} has wrappers already: load it once, with all of them")
    if isinstance(agent, Random):
        agent = Random(None)  # It draws from whatever actions the wrappers have.
    elif isinstance(agent, Agent) and agent.made_for is None:
        agent = _copy_with(agent, features=None)  # They were only guessed from its input's size.
    elif isinstance(agent, Agent) and agent.loaded_for:
        agent = _copy_with(agent, loaded_for=None)
    if isinstance(agent, Agent) and env.config and not env.make_env:
        # The wrappers get the env that they had in training, unless the caller says otherwise.
        training = getattr(getattr(agent, "metadata", None), "training", {})
        given = {**training.get("config", {}).get("rules", {}), **options}
        chosen = {key: given[key] for key in OPTIONS if key in given and key != "render_mode"}
        env = EnvDescription.of_config(EnvConfig.of(env.config.game, **chosen))
    return WrappedAgent(agent, name, wrappers, env)


def _check_wrapped(wrapped: WrappedAgent, env: EnvDescription, transfer: bool) -> None:
    inner, seen = wrapped.inner_env, wrapped.seen_env
    if inner.provenance["game"] != env.provenance["game"] or inner.num_players != env.num_players:
        loaded_for = f"{inner.name} with {inner.num_players} players"
        raise InputError(f"{wrapped.name} does not fit this game: it was loaded for {loaded_for}")
    if isinstance(wrapped.agent, Agent):
        behind_its_wrappers = replace(
            env,
            observation_size=seen.observation_size,
            num_actions=seen.num_actions,
            provenance={**env.provenance, "wrappers": seen.provenance["wrappers"]},
            make_env=seen.make_env,
        )
        check_fit(wrapped.agent, wrapped.name, behind_its_wrappers, transfer)


def _inner(agent: Any) -> Any:
    return agent.agent if isinstance(agent, WrappedAgent) else agent


def _copy_with(agent: Any, **attributes: Any) -> Any:
    """Set attributes on a copy, since the caller may go on using the original."""
    agent = copy.copy(agent)
    if isinstance(agent, WrappedAgent):
        attributes = {"agent": _copy_with(agent.agent, **attributes)}
    for name, value in attributes.items():
        setattr(agent, name, value)
    return agent


def asks_a_model(agent: Any) -> bool:
    """Tell whether each of its decisions is a call of a language model."""
    return isinstance(_inner(agent), TextAgent)


def with_own_log(agent: Any) -> tuple[Any, list[Exchange] | None]:
    """Copy a `TextAgent` for one seat of one match, and return the list of its exchanges too."""
    if not asks_a_model(agent):
        return agent, None
    seated, log = _inner(agent).for_a_match()
    if isinstance(agent, WrappedAgent):
        agent = copy.copy(agent)
        agent.agent = seated
        return agent, log
    return seated, log
