"""How two configs differ. Resuming, suites, `evaluate` and reports all compare configs here."""

import contextlib
from collections.abc import Collection, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

from dicegym.common.errors import InputError
from dicegym.envs.core.config import OPTIONS, EnvConfig
from dicegym.envs.core.variations import variations_label
from .config import Config, config_fields, role_of
from .roles import Role, Trait
from .settings import flattened

_UNKNOWN = object()


class Difference(NamedTuple):
    key: str
    one: Any
    other: Any

    def __str__(self) -> str:
        return f"{self.key} ({self.one} and {self.other})"


def differences(
    one: Mapping[str, Any], other: Mapping[str, Any], roles: Collection[Role]
) -> list[Difference]:
    """List the keys with these roles in which two results of `comparable` are known to differ."""
    found = []
    for key in {**one, **other}:
        values = one.get(key, "none"), other.get(key, "none")
        if role_of(key) in roles and _UNKNOWN not in values and values[0] != values[1]:
            found.append(Difference(key, *values))
    return found


def comparable(config: Config) -> dict[str, Any]:
    """Spell a config in one way, by dotted keys and with every rule of its game."""
    data = config.model_dump(mode="json")
    with contextlib.suppress(InputError):  # Another package's game has its keywords as they stand.
        env = EnvConfig.from_kwargs(config.game, config.rules)
        options = {name: getattr(env, name) for name in OPTIONS}
        data |= {"game": env.game.spec.id, "rules": env.game.rules | options}
        if env.game.num_players == 1:
            data["opponents"] = data["evaluation"]["opponent"] = None
    settings = flattened(data)
    for key, variations in settings.items():
        if key.endswith("rule_variations") and variations and role_of(key) != Role.LEARNER:
            games = config.evaluation.games if key.startswith("evaluation.") else config.num_envs
            settings[key] = variations_label(variations, games)
    if not config.is_complete:
        settings |= dict.fromkeys(_left_open(config), _UNKNOWN)
    return settings


def _left_open(config: Config) -> list[str]:
    """List the keys whose values a config that is not complete does not tell.

    Those are the ones that `complete` would fill in, and the numbers and names that it does not
    state. A config that does not mention something optional, such as wrappers, has none.
    """
    stated = flattened(config.stated())
    return [
        key
        for key, field in config_fields()
        if (Trait.FILLED_IN in field.metadata and attrgetter(key)(config) is None)
        or (isinstance(field.default, int | float | str) and field.default and key not in stated)
    ]
