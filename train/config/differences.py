"""How two configs differ. Resuming, suites, `evaluate` and reports all compare configs here."""

import contextlib
from collections.abc import Collection, Mapping
from typing import NamedTuple

from dicegym.common.errors import InputError
from dicegym.envs.core.config import OPTIONS, EnvConfig
from dicegym.envs.core.variations import variations_label
from .config import Config, role_of
from .roles import Role
from .settings import flattened


class Difference(NamedTuple):
    """A dotted key, with its values in two configs."""

    key: str
    one: object
    other: object

    def __str__(self) -> str:
        return f"{self.key} ({self.one} and {self.other})"


def differences(
    one: Mapping[str, object], other: Mapping[str, object], roles: Collection[Role]
) -> list[Difference]:
    """List the keys with these roles in which two results of `settings_of` differ."""
    pairs = (Difference(k, one.get(k, "none"), other.get(k, "none")) for k in {**one, **other})
    return [pair for pair in pairs if role_of(pair.key) in roles and pair.one != pair.other]


def settings_of(config: Config) -> dict[str, object]:
    """Flatten a config to a dict with dotted keys, in a canonical form for comparisons.

    Configs with the same meaning give equal dicts. The game is named by its id, and all of its
    rules are listed. A list of rule variations is replaced by a short label of its contents.
    """
    data = config.model_dump(mode="json")
    with contextlib.suppress(InputError):  # A third-party env keeps its keywords as they are.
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
    return settings
