"""`EnvDescription`: an env's game, rules and sizes, for code that runs before any game starts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, runtime_checkable

import gymnasium
from gymnasium.vector import VectorEnv
from pettingzoo import AECEnv, ParallelEnv

from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.imports import import_object, is_import_path
from dicegym.envs.adapters.pettingzoo_inspect import PettingZooEnv
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.game import Game
from dicegym.envs.core.provenance import Provenance
from dicegym.envs.core.registry import find_spec
from .base import Adapter
from .pettingzoo_inspect import engine_of, provenance_of_env, sizes_of

MakeEnv = Callable[[], PettingZooEnv]
GameSource = str | Callable[..., PettingZooEnv]
"""One of our games by name, or a function that makes a PettingZoo env, or its import path."""
Wrapper = str | Callable[[PettingZooEnv], PettingZooEnv]
"""A function from an env to an env, or its import path."""


@runtime_checkable
class _FunctionalEnv(Protocol):
    """An env from `make_jax`. Its classes cannot be imported unless JAX is installed."""

    _config: EnvConfig


def is_a_function(game: object) -> bool:
    return callable(game) or is_import_path(game)


def name_of_function(function: object) -> str:
    if isinstance(function, partial):
        return name_of_function(function.func)
    if isinstance(function, str):
        return function
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


@dataclass(frozen=True)
class EnvDescription:
    """The facts about an env that do not depend on any game in play.

    They are used to check that an agent fits the env, to set up matches, and to choose the defaults
    of a training run.
    """

    name: str
    config: EnvConfig | None
    """`None` for a third-party env."""
    rules: dict[str, Any] | None
    """The rules of our game. For a third-party env, the keywords that made it, if known."""
    num_players: int
    observation_size: int
    num_actions: int
    provenance: Provenance
    """The record of this env that is stored with an agent trained on it."""
    make_env: MakeEnv | None = None
    """Makes the PettingZoo env, wrappers included. `None` if no such function is known."""
    rules_vary: bool = False
    """Whether `make_env` gives other rules from call to call. `rules` is then the first env's."""

    @property
    def game(self) -> Game | None:
        return self.config.game if self.config else None

    @property
    def default_opponent(self) -> str:
        """The name of the agent that a learner meets unless the user names another."""
        return self.game.spec.default_opponent if self.game else "random"

    @property
    def is_plain(self) -> bool:
        """Whether this is one of our games with fixed rules and no wrappers.

        If so, an `Engine` can be used in place of the env, and plays the same games.
        """
        return self.config is not None and not (self.provenance["wrappers"] or self.rules_vary)

    @property
    def own_config(self) -> EnvConfig:
        """The config, for a caller that has already made sure that the game is dicegym's."""
        assert self.config is not None
        return self.config

    @classmethod
    def of_game(cls, game: Game) -> "EnvDescription":
        return cls.of_config(EnvConfig.of(game))

    @classmethod
    def of_config(cls, config: EnvConfig) -> "EnvDescription":
        game = config.game
        sizes = game.num_players, game.size(config.features), game.num_actions
        return cls(game.spec.id, config, game.rules, *sizes, game.provenance())

    @classmethod
    def of_env(
        cls,
        env: PettingZooEnv,
        name: str,
        keywords: Mapping[str, object] | None = None,
        make_env: MakeEnv | None = None,
    ) -> "EnvDescription":
        sizes, engine = sizes_of(env), engine_of(env)
        config = engine.config if engine else None
        rules = config.game.rules if config else None if keywords is None else dict(keywords)
        seats = len(env.possible_agents)
        return cls(name, config, rules, seats, *sizes, provenance_of_env(env), make_env)

    @classmethod
    def of_instance(cls, env: object) -> "EnvDescription":
        """Describe an env that a user has made: any PettingZoo env, or any other env of ours."""
        if isinstance(env, AECEnv | ParallelEnv):
            return cls.of_env(env, type(env).__name__)
        inner = env.unwrapped if isinstance(env, gymnasium.Env | VectorEnv) else env
        if isinstance(inner, Adapter):
            return cls.of_config(inner._engine.config)
        if isinstance(inner, _FunctionalEnv):
            return cls.of_config(inner._config)
        raise invalid_value("the game", env, "a name, a function that makes an env, or an env")

    @classmethod
    def of_function(
        cls, source: GameSource, keywords: Mapping[str, object], wrappers: Sequence[Wrapper] = ()
    ) -> "EnvDescription":
        """Make one env, and describe it. The name of one of our games means its Parallel env."""
        name = name_of_function(source)
        if not is_a_function(source):
            spec = find_spec(source, "game (unless it is an import path)")
            source = f"{spec.module}:parallel_env"
        function = import_object(source) if isinstance(source, str) else source
        if not callable(function):
            raise invalid_value(name, function, "a function that makes a PettingZoo env")
        make_env = partial(function, **keywords)
        try:
            env = make_env()
        except (TypeError, AssertionError) as error:
            # If no keywords were given, the bug is in the function, so keep its traceback.
            cause = None if keywords else error
            raise InputError(f"cannot make the env of {name}: {error}") from cause
        if wrappers:
            env, make_env = wrap(env, wrappers), partial(make_wrapped, make_env, wrappers)
        with located(name):
            return cls.of_env(env, name, keywords, make_env)


def wrap(env: PettingZooEnv, wrappers: Sequence[Wrapper]) -> PettingZooEnv:
    """Apply wrappers to an env. The first wrapper in the list is the innermost."""
    for given in wrappers:
        with located("wrappers"):
            wrapper = import_object(given) if isinstance(given, str) else given
        if not callable(wrapper):
            raise invalid_value("a wrapper", wrapper, "a function of the env, or its path")
        try:
            env = wrapper(env)
        except (TypeError, AssertionError) as error:
            raise InputError(f"{name_of_function(given)} cannot wrap the env: {error}") from error
    return env


def make_wrapped(make_env: MakeEnv, wrappers: Sequence[Wrapper]) -> PettingZooEnv:
    return wrap(make_env(), wrappers)
