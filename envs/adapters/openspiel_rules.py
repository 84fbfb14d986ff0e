"""A game's keywords as OpenSpiel's parameters, which cannot be lists, nor hold commas."""

import re
from collections.abc import Mapping
from typing import Any

from dicegym.common.errors import invalid_value
from dicegym.envs.core.config import OPTIONS, EnvConfig
from dicegym.envs.core.game import game_class
from dicegym.envs.core.registry import GameSpec


def default_parameters(spec: GameSpec) -> dict[str, Any]:
    """The default reward depends on the number of players, and so is left empty."""
    return _spelled({**game_class(spec).defaults, "reward": "", "features": OPTIONS["features"]})


def parameters_of(config: EnvConfig) -> dict[str, Any]:
    return _spelled({**config.game.rules, "reward": config.reward, "features": config.features})


def read_parameters(spec: GameSpec, parameters: Mapping[str, Any]) -> EnvConfig:
    """OpenSpiel fills in the defaults. They are left out again, so that a variant can set them."""
    defaults, rules = default_parameters(spec), game_class(spec).defaults
    kwargs = {}
    for name, value in parameters.items():
        if value == defaults[name]:
            continue
        if isinstance(rules.get(name), tuple):
            value = _numbers(name, value, type(rules[name][0]))
        elif isinstance(value, str) and "/" in value:
            value = value.split("/")
        kwargs["num_players" if name == "players" else name] = value
    return EnvConfig.from_kwargs(spec.id, kwargs)


def _spelled(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    parameters = {}
    for name, value in kwargs.items():
        if isinstance(value, list | tuple):
            value = ("/" if isinstance(value[0], str) else " ").join(map(str, value))
        parameters["players" if name == "num_players" else name] = value
    return parameters


def _numbers(name: str, text: str, kind: type) -> list[Any]:
    try:
        return [kind(word) for word in re.findall(r"[^\s,\[\]]+", text)]
    except ValueError:
        raise invalid_value(name, text, f"{kind.__name__}s with spaces between them") from None
