"""The game that agents are given for: one of ours by name, or a function's PettingZoo env."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.imports import IMPORT_PATH, import_object
from dicegym.envs.adapters.pettingzoo_inspect import engine_of, flat_spaces, provenance_of_env
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.game import Game
from dicegym.envs.core.provenance import Provenance

GameSource = str | Callable[..., Any]
"""One of our games by name, or a function that makes a PettingZoo env, or its import path."""


def is_a_function(game: object) -> bool:
    return callable(game) or (isinstance(game, str) and bool(IMPORT_PATH.fullmatch(game)))


def name_of_function(function: Any) -> str:
    if isinstance(function, partial):
        return name_of_function(function.func)
    if isinstance(function, str):
        return function
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


@dataclass(frozen=True)
class Table:
    """`config` is `None` in a game that is not ours. `make_env` and `env` come of a function."""

    name: str
    rules: dict[str, Any]
    num_players: int
    provenance: Provenance
    config: EnvConfig | None
    make_env: Callable[[], Any] | None = None
    env: Any = None

    @property
    def game(self) -> Game | None:
        return self.config.game if self.config else None

    @classmethod
    def of_config(cls, config: EnvConfig) -> "Table":
        game = config.game
        return cls(game.spec.id, game.rules, game.num_players, game.provenance(), config)

    @classmethod
    def of_function(cls, source: GameSource, kwargs: Mapping[str, Any]) -> "Table":
        function = import_object(source) if isinstance(source, str) else source
        name = name_of_function(source)
        if not callable(function):
            raise invalid_value(name, function, "a function that makes a PettingZoo env")
        make_env = partial(function, **kwargs)
        try:
            env = make_env()
        except (TypeError, AssertionError) as error:
            # A wrong keyword needs no traceback. A fault in the function itself keeps its own.
            cause = None if "unexpected keyword" in str(error) else error
            raise InputError(f"cannot make the env of {name}: {error}") from cause
        with located(name):
            flat_spaces(env)
        engine = engine_of(env)
        config, rules = (engine.config, engine.game.rules) if engine else (None, make_env.keywords)
        seats = len(env.possible_agents)
        return cls(name, rules, seats, provenance_of_env(env), config, make_env, env)
