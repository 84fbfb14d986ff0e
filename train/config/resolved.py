"""A config with every default filled in. `resolve` in defaults.py makes one from a `Config`."""

from collections.abc import Collection, Hashable, Mapping
from typing import Annotated, Self

from pydantic import BeforeValidator, Field

from dicegym.agents.base import SELF
from dicegym.common.errors import InputError
from dicegym.common.schema import Amount, Integer, Number, validate
from .config import Config, EvaluationSettings, Opponents, SelfPlaySettings, read_opponents, role_of
from .differences import Difference, differences, settings_of
from .roles import OF_AN_EXPERIMENT, OF_RANKED_RUNS, Role
from .settings import merged

DEFAULT_PAST_SHARE = 0.25
Key = frozenset[tuple[str, Hashable]]
"""Some of a config's settings, as a value by which runs can be grouped."""


class ResolvedSelfPlay(SelfPlaySettings):
    past_share: Annotated[float, Field(ge=0, le=1), Number] = DEFAULT_PAST_SHARE


class ResolvedEvaluation(EvaluationSettings):
    opponent: str
    games_given: bool = Field(default=True, exclude=True)
    """Whether the user chose `games`.

    The default number of games would be too expensive for an agent that costs money to run.
    """


class ResolvedConfig(Config):
    """A config in which every default is filled in.

    Trainers, suites, `tune`, `evaluate` and reports all take this type. A run stores it in
    `config.yaml` and `run.json`. It states every key, except the keys that have no effect with its
    algorithm, such as `network` if the algorithm is a function. Importing this class does not
    import torch.
    """

    opponents: Annotated[Opponents, BeforeValidator(read_opponents)]
    self_play: ResolvedSelfPlay = ResolvedSelfPlay()
    critic_warmup: Annotated[Integer, Field(ge=0)]
    reward_scale: Annotated[float, Field(gt=0), Number]
    shaping: Amount
    evaluation: ResolvedEvaluation
    threads_given: bool = Field(default=True, exclude=True)
    """Whether the user chose `threads`. If not, `dicegym train` may use the spare cores."""

    @property
    def settings(self) -> dict[str, object]:
        """The values by dotted keys, in the form in which configs are compared."""
        return settings_of(self)

    @property
    def self_play_weights(self) -> dict[str, float] | None:
        """The opponents with their weights, if the learner itself is among them."""
        opponents = self.opponents
        weights = opponents if isinstance(opponents, dict) else {str(opponents): 1.0}
        return weights if weights.get(SELF) else None

    @property
    def task_key(self) -> Key:
        """Equal for runs that have the same task and budget, and so can be ranked together."""
        return self.key(OF_RANKED_RUNS)

    @property
    def experiment_key(self) -> Key:
        """Equal for runs that differ only in their seed, their labels and their machine."""
        return self.key(OF_AN_EXPERIMENT)

    def key(self, roles: Collection[Role]) -> Key:
        """Return the settings with these roles, as a hashable value."""
        settings = self.settings.items()
        return frozenset((key, _frozen(value)) for key, value in settings if role_of(key) in roles)

    def differences(self, other: "ResolvedConfig", roles: Collection[Role]) -> list[Difference]:
        """List the settings with these roles in which the two configs differ."""
        return differences(self.settings, other.settings, roles)

    def with_settings(self, settings: Mapping[str, object]) -> Self:
        """Return a copy with other values for some keys. Dependent defaults are not recomputed."""
        data = self.model_dump(exclude_unset=True)
        data["threads_given"] = self.threads_given
        data["evaluation"]["games_given"] = self.evaluation.games_given
        return validate(type(self), merged(data, settings))


def read_stored_config(data: object) -> Config:
    """Read the config in a result file.

    A run of this package stores a `ResolvedConfig`. A file from another program may state only some
    keys, and then a plain `Config` is returned.
    """
    try:
        return validate(ResolvedConfig, data)
    except InputError:
        return validate(Config, data)


def _frozen(value: object) -> Hashable:
    if isinstance(value, Mapping):
        return frozenset((key, _frozen(each)) for key, each in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    assert isinstance(value, Hashable)
    return value
