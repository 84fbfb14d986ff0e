"""What is known of a finished run's settings. Only this module handles partial configs.

A run of this package stores a `ResolvedConfig`, which has every key. A run of another program may
state only some keys, or none. The configs of a published suite lack the defaults that can only be
worked out with torch installed.
"""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass

from dicegym.train.config.config import Config, config_fields, keys_with, role_of
from dicegym.train.config.differences import Difference, differences, settings_of
from dicegym.train.config.resolved import ResolvedConfig
from dicegym.train.config.roles import OF_AN_EXPERIMENT, Role, Trait
from dicegym.train.config.settings import flattened

_CHOSEN_BY_RESOLVE = (
    "opponents",
    "evaluation.opponent",
    "self_play.past_share",
    "network.widths",
    "critic_warmup",
    "reward_scale",
    "shaping",
)
"""In a partial config, `None` in one of these keys stands for a default that is not known here."""


@dataclass(frozen=True)
class KnownSettings:
    values: Mapping[str, object]
    """The config's values by their dotted keys. This is empty for a run without a config."""
    task_key: Hashable
    experiment_key: Hashable
    """Runs with the same `task_key` have the same task, and runs with the same `experiment_key` are
    seeds of one experiment. Runs whose keys differ must be compared with `difference`.
    """
    unknown: Collection[str] = ()
    """The keys whose value in `values` is a mere default, which the run may not have used."""

    @classmethod
    def of(cls, config: Config | None) -> "KnownSettings":
        if config is None:
            return cls({}, None, None)
        values, stated = settings_of(config), flattened(config.stated())
        if isinstance(config, ResolvedConfig):
            # A resolved config omits the keys that have no effect, such as `network` if the
            # algorithm is a plain function.
            sections = tuple(keys_with(Trait.SB3_ONLY))
            unused = {key for key in values if key.startswith(sections) and key not in stated}
            return cls(values, config.task_key, config.experiment_key, unused)
        # If the config omits a key whose default is a number or a name, the run's value is unknown.
        # If it omits an optional feature, such as wrappers, the feature is taken to be off.
        unknown = {key for key in _CHOSEN_BY_RESOLVE if values[key] is None} | {
            key
            for key, field in config_fields()
            if isinstance(field.default, int | float | str) and field.default and key not in stated
        }
        key = repr((sorted(unknown), {**values, "seed": 0}))
        return cls(values, key, key, unknown)

    def knows(self, key: str) -> bool:
        """Tell whether the run's value of a key is known, or the run is known to lack the key."""
        return bool(self.values) and key not in self.unknown

    def difference(self, other: "KnownSettings", roles: Collection[Role]) -> Difference | None:
        """Find the first key with one of these roles in which two runs are known to differ."""
        found = differences(self.values, other.values, roles)
        return next(
            (each for each in found if self.knows(each.key) and other.knows(each.key)), None
        )

    def keys_to_show(self) -> list[str]:
        """List the keys that may explain a result, which excludes the seed and the labels."""
        roles = OF_AN_EXPERIMENT | {Role.MACHINE}
        return [key for key in self.values if role_of(key) in roles]
