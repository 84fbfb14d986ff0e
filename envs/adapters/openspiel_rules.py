"""A game's keywords as OpenSpiel's parameters, which can neither be lists nor hold commas."""

import re
from collections.abc import Mapping

from dicegym.common import checks
from dicegym.common.errors import invalid_value
from dicegym.envs.core.config import OPTIONS, EnvConfig
from dicegym.envs.core.game import game_class
from dicegym.envs.core.kernels import REWARDS
from dicegym.envs.core.registry import GameSpec

FINAL = "final"
"""A reward that only the OpenSpiel games have: the whole score, paid at the end of the game.

OpenSpiel's MCTS needs such a terminal reward in solitaire.
"""


def default_parameters(spec: GameSpec) -> dict[str, object]:
    """Return the defaults that OpenSpiel fills in.

    A parameter whose default depends on another parameter gets -1 or "", which means "not given".
    """
    kind = game_class(spec)
    defaults = _spelled({**kind.defaults, "reward": "", "features": OPTIONS["features"]})
    set_by_variants = {name for each in kind.variants for name in kind.expand({"variant": each})}
    for name in set_by_variants - {"variant"}:
        defaults[name] = -1 if isinstance(defaults[name], int) else ""
    return defaults


def parameters_of(config: EnvConfig, reward: str) -> dict[str, object]:
    return _spelled({**config.game.rules, "reward": reward, "features": config.features})


def read_parameters(spec: GameSpec, parameters: Mapping[str, object]) -> tuple[EnvConfig, str]:
    """Return the envs' config, and the kind of reward that OpenSpiel gets."""
    defaults, rules = default_parameters(spec), game_class(spec).defaults
    kwargs = {}
    for name, value in parameters.items():
        if value == defaults[name]:
            continue
        if isinstance(rules.get(name), tuple):
            value = _numbers(name, str(value), type(rules[name][0]))
        elif isinstance(value, str) and "/" in value:
            value = value.split("/")
        kwargs["num_players" if name == "players" else name] = value
    default = FINAL if kwargs.get("num_players") == 1 else OPTIONS["reward"]
    reward = checks.choice("reward", kwargs.get("reward", default), (*REWARDS, FINAL))
    kwargs["reward"] = "score" if reward == FINAL else reward
    return EnvConfig.from_kwargs(spec.id, kwargs), reward


def _spelled(kwargs: Mapping[str, object]) -> dict[str, object]:
    """Convert keywords to OpenSpiel's parameters, in which a list is one string."""
    parameters = {}
    for name, value in kwargs.items():
        if isinstance(value, list | tuple):
            value = ("/" if isinstance(value[0], str) else " ").join(map(str, value))
        parameters["players" if name == "num_players" else name] = value
    return parameters


def _numbers(name: str, text: str, kind: type) -> list[float]:
    try:
        return [kind(word) for word in re.findall(r"[^\s,\[\]]+", text)]
    except ValueError:
        raise invalid_value(name, text, f"{kind.__name__}s with spaces between them") from None
