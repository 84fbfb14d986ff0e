"""Choosing the backend for a user's env function: one batched engine, or the envs one by one.

This is also the only module that chooses between the classes for dicegym's games and the classes
for third-party envs.
"""

import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import Literal, NamedTuple

from pettingzoo import ParallelEnv

from dicegym.common.errors import InputError
from dicegym.envs.adapters.pettingzoo_envs import PettingZooAdapter
from dicegym.envs.adapters.pettingzoo_inspect import (
    PettingZooEnv,
    engine_of,
    flat_spaces,
    layers_of,
    sizes_of,
    unwrapped_config,
)
from dicegym.envs.core.config import OPTIONS, EnvConfig
from dicegym.envs.external.backend import ExternalBackend
from dicegym.envs.external.match_games import ExternalGames
from dicegym.envs.external.views import ExternalAllSeatsView, ExternalView
from dicegym.envs.seating.all_seats import AllSeatsView
from dicegym.envs.seating.learner_view import LearnerView
from dicegym.envs.seating.single_agent import SingleAgentView
from dicegym.envs.stepping.engine import Engine
from .dice_envs_backend import DiceEnvsBackend
from .match_games import GamesInAnEngine, GamesInEnvs, MatchGames
from .pettingzoo_backend import PettingZooBackend
from .pettingzoo_view import PettingZooAllSeatsView, PettingZooView

Backend = Engine | PettingZooBackend
Follows = Literal["choices", "own steps", "turns", "envs"]
"""How much of its envs' stepping a caller sees. This decides whether an engine can replace them.

An AEC env takes one seat's move at a time, and leaves out some forced moves. An engine moves all
seats at once. A caller that sees only `"choices"` among several legal actions cannot tell the two
apart. A caller that sees all its `"own steps"`, forced moves included, notices the difference if
the game's AEC env leaves some of them out. A caller that sees all players' `"turns"` always notices
it. A caller that needs the `"envs"` themselves never gets an engine.
"""


class OpenEnvs(NamedTuple):
    backend: Backend
    envs: list[PettingZooEnv]
    """One env for each game.

    If an engine plays the games, all entries are the same unplayed env.
    """


def open_envs(make_env: Callable[[], PettingZooEnv], count: int, follows: Follows) -> OpenEnvs:
    """Open `count` games of `make_env`, in one engine if it plays exactly as the envs would."""

    def one_by_one(*made: PettingZooEnv) -> OpenEnvs:
        envs = [*made, *(make_env() for _ in range(count - len(made)))]
        return OpenEnvs(backend_of(envs), envs)

    first = make_env()
    config = unwrapped_config(first)
    if config is None or not _steps_like_an_engine(first, config, follows):
        return one_by_one(first)
    model = remade(first)
    model.reset(seed=0)
    identity, attributes = identity_of(model), _attribute_names(model)

    def is_alike(env: PettingZooEnv) -> bool:
        return identity_of(env) == identity and _attribute_names(env) <= attributes

    if not is_alike(first) or flat_spaces(first) != flat_spaces(model):
        return one_by_one(first)
    function = make_env.func if type(make_env) is partial else make_env
    always_alike = getattr(function, "__module__", None) == config.game.spec.module
    # Each env is dropped as soon as it is checked, so that thousands of them take no memory.
    for made in range(1, 1 if always_alike else count):
        env = make_env()
        if env is first:
            continue
        if is_alike(env):
            # If the function keeps an env, the user may read or change it, so it must be played.
            layers = [weakref.ref(layer) for layer in layers_of(env)]
            del env
            if (env := layers[0]() or layers[-1]()) is None:
                continue
        return one_by_one(first, *(remade(first) for _ in range(made - 1)), env)
    return OpenEnvs(Engine(config, count, all_features=True), [remade(first)] * count)


def _steps_like_an_engine(env: PettingZooEnv, config: EnvConfig, follows: Follows) -> bool:
    if follows == "envs" or config.render_mode == "human":  # Such an env draws each of its steps.
        return False
    if isinstance(env, ParallelEnv) or follows == "choices":
        return True
    return follows == "own steps" and config.game.is_parallelizable


def remade(env: PettingZooEnv, config: EnvConfig | None = None) -> PettingZooEnv:
    """Make a new env of the same kind as an unwrapped env of ours, by default with its config."""
    inner = type(env.unwrapped)(config or unwrapped_config(env))
    return inner if env is env.unwrapped else type(env)(inner)


def identity_of(env: PettingZooEnv) -> tuple[object, ...] | None:
    """Return a key for comparing dicegym's unwrapped envs. For any other env, return `None`."""
    if (config := unwrapped_config(env)) is None:
        return None
    game, options = config.game, [getattr(config, key) for key in OPTIONS]
    shown = env.render_mode, env.metadata, env.possible_agents
    return type(env), type(env.unwrapped), game.spec, game.rules, options, shown


def _attribute_names(env: PettingZooEnv) -> set[str]:
    """Return the names of an env's attributes, except for those that it makes on first use."""
    return {
        name
        for layer in layers_of(env)
        for name in vars(layer)
        if not isinstance(vars(PettingZooAdapter).get(name), cached_property)
    }


def backend_of(envs: list[PettingZooEnv]) -> PettingZooBackend:
    """Make the backend that steps these envs one by one."""
    first_shape, *other_shapes = dict.fromkeys(map(_describe_shape, envs))
    if other_shapes:
        raise InputError(f"make_env made first {first_shape}, and then {other_shapes[0]}")
    if len({id(env.unwrapped) for env in envs}) < len(envs):
        raise InputError("make_env must make a new env at each call")
    engines = [engine for env in envs if (engine := engine_of(env))]
    return DiceEnvsBackend(envs, engines) if engines else ExternalBackend(envs)


def _describe_shape(env: PettingZooEnv) -> str:
    """Put into words what all envs of one backend must have in common."""
    (size, actions), engine = sizes_of(env), engine_of(env)
    game = engine.game.spec.id if engine else "an env"
    return f"{game} with {len(env.possible_agents)} agents, {size} features and {actions} actions"


def learner_view(backend: Backend, all_seats: bool, skip_forced: bool) -> LearnerView:
    if isinstance(backend, Engine):
        return AllSeatsView(backend) if all_seats else SingleAgentView(backend, skip_forced)
    if isinstance(backend, ExternalBackend):
        return ExternalAllSeatsView(backend) if all_seats else ExternalView(backend, skip_forced)
    return PettingZooAllSeatsView(backend) if all_seats else PettingZooView(backend, skip_forced)


def match_games(backend: Backend) -> MatchGames:
    if isinstance(backend, Engine):
        return GamesInAnEngine(backend)
    return ExternalGames(backend) if isinstance(backend, ExternalBackend) else GamesInEnvs(backend)
