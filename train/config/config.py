"""A training run's config as the user writes it. docs/reference/config.md explains each key."""

import os
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from dicegym.agents.base import SELF
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.imports import as_paths
from dicegym.common.schema import (
    Amount,
    Count,
    Flag,
    Integer,
    Kwargs,
    Lowercase,
    Number,
    Section,
    Untyped,
    keyed,
    validate,
)
from dicegym.common.text import interpret, leaves
from dicegym.envs.core.config import OPTIONS
from dicegym.envs.core.positions import read_position
from dicegym.solvers.grading import MAX_TOLERANCE, TOLERANCE
from .roles import Role, Trait
from .settings import merged
from .upgrade import upgrade_config

Seed = Annotated[Integer, Field(ge=0, lt=2**32)]
Paths = BeforeValidator(as_paths)
Width = Annotated[Count, Field(le=4096)]
DEFAULT_ALGORITHM = "maskable-ppo"
SCATTERED = "scattered"
"""The value of `start_states` that asks for the game's own random states."""
# These are not in algorithms.py, because `dicegym list` shows them without importing torch.
ALGORITHM_SUMMARIES = {
    "ippo": "masked PPO in which every seat learns",
    "mmd": "magnetic mirror descent: ippo with short steps and falling entropy",
    "ema-magnet": "ippo with a moving magnet and a log barrier, for low exploitability",
    "maskable-ppo": "sb3-contrib's MaskablePPO",
    "maskable-a2c": "A2C with masks",
    "maskable-dqn": "DQN with masks",
    "ppo": "PPO without masks, as a control",
}
_USUAL_HYPERPARAMETERS = {
    "learning_rate",
    "gamma",
    "gae_lambda",
    "ent_coef",
    "clip_range",
    "batch_size",
    "n_steps",
    "n_epochs",
    "buffer_size",
}
"""If one of these is given at the top level, the error says that it is a hyperparameter."""


Opponents = str | list[str] | dict[str, Any]
"""One agent for all other seats, an agent for each of them, or agents with their weights."""


def read_opponents(opponents: object) -> Opponents | None:
    def name(agent: object) -> str:
        if not isinstance(agent, str):
            raise invalid_value("an opponent in a config", agent, "a name, path or import path")
        return SELF if agent.lower() == SELF else str(agent)

    if not interpret(opponents):
        return None
    if isinstance(opponents, Mapping):
        return {name(agent): interpret(weight) for agent, weight in opponents.items()}
    if not checks.is_list(opponents):
        return name(opponents)
    if SELF in (names := [name(agent) for agent in opponents]):
        hint = "To mix in self-play, give weights, as in {self: 3, heuristic: 1}"
        raise InputError(f'an opponents list cannot contain "self". {hint}')
    return names


def _read_variations(given: object) -> object:
    given = as_paths(given)
    if given is None or isinstance(given, str):
        return given and str(given)
    listed = checks.items("rule_variations (unless it is the import path of a function)", given)
    return [
        checks.mapping(f"rule_variations[{index}]", interpret(keyed(each)))
        for index, each in enumerate(listed)
    ]


def _read_start_states(given: object) -> object:
    if isinstance(given, str) and given.strip().lower() == SCATTERED:
        return SCATTERED
    if isinstance(given, os.PathLike) and os.fspath(given).lower() == SCATTERED:
        return f"./{given}"  # A path is always a file, also once it is stored as text.
    if given is None or isinstance(given, str | os.PathLike):
        return None if interpret(given) is None else str(given)
    if not (isinstance(given, Mapping) or checks.is_list(given)):
        wanted = f"a list of positions, the file of a record, or {SCATTERED}"
        raise invalid_value("start_states", given, wanted)
    positions = []
    for index, each in enumerate([given] if isinstance(given, Mapping) else given):
        # If an entry is a file's path, keep the position in it, so that the config needs no file.
        with located(f"start_states[{index}]"):
            positions.append(read_position(each))
    return positions


def _read_when_to_grade(given: object) -> bool | str:
    if isinstance(given, str) and given.strip().lower() == "every":
        return "every"
    try:
        return TypeAdapter(Flag).validate_python(given)
    except ValueError:
        raise invalid_value("evaluation.exploitability", given, "true, false or every") from None


def _name_as_mapping(given: object) -> object:
    return given if isinstance(given, Mapping) else {"name": given}


def _path_as_text(given: object) -> object:
    return os.fspath(given) if isinstance(given, os.PathLike) else given


Variations = Annotated[list[dict[str, Any]] | str | None, BeforeValidator(_read_variations)]
StartPositions = Annotated[list[dict[str, Any]] | str | None, BeforeValidator(_read_start_states)]
WhenToGrade = Annotated[bool | Literal["every"], BeforeValidator(_read_when_to_grade)]
Tolerance = Annotated[float, Field(ge=TOLERANCE, le=MAX_TOLERANCE), Number]
Schedule = Annotated[Literal["linear", "constant"] | None, Lowercase]
FilePath = Annotated[str | None, BeforeValidator(_path_as_text)]
EXTRA_NAME = r"^\w[\w .+=-]{0,80}$"
"""The name of an extra evaluation or agent. It is safe as a file's name and in a spreadsheet."""
ExtraName = Annotated[str, Field(pattern=EXTRA_NAME)]


class NetworkSettings(Section):
    architecture: Annotated[str, Lowercase] = "auto"
    widths: Annotated[list[Width] | None, Field(min_length=1, max_length=16)] = None
    activation: Annotated[Literal["relu", "tanh"], Lowercase] = "relu"


class SelfPlaySettings(Section):
    refresh_every: Count = 16_384
    snapshot_every: Count = 250_000
    pool_size: Count = 10
    past_share: Annotated[float | None, Field(ge=0, le=1), Number] = None


class ExtraEvaluation(Section):
    opponent: str | None = None
    rules: Kwargs = {}
    rule_variations: Variations = None
    regret: Flag | None = None


class EvaluationSettings(Section):
    opponent: Annotated[str | None, Role.TASK] = None
    games: Annotated[Count, Field(le=10**7), Role.SETUP] = 1000
    times: Annotated[Count, Field(le=10**5), Role.LOGGING] = 10
    regret: Annotated[Flag, Role.LOGGING] = True
    exploitability: Annotated[WhenToGrade, Role.LOGGING] = False
    tolerance: Annotated[Tolerance, Role.TASK] = 1e-4  # Reports show three decimals.
    grade: Annotated[Flag, Role.LOGGING] = False
    dice: Annotated[Seed, Role.SETUP] = 0
    rule_variations: Annotated[Variations, Role.TASK] = None
    extra: Annotated[dict[ExtraName, ExtraEvaluation], Role.LOGGING] = {}


class SweepLabel(Section):
    """Marks a run of a suite's `sweep`: the algorithm that was swept, and this run's values."""

    algorithm: str
    values: Annotated[Untyped, Field(min_length=1)]


class Labels(Section):
    task: str | None = None
    algorithm: str | None = None
    sweep: SweepLabel | None = None


class NameAndArguments(Section):
    name: Annotated[str, Paths]
    arguments: Untyped = {}


Call = Annotated[NameAndArguments, BeforeValidator(_name_as_mapping)]


class Config(Section):
    """A validated config, in which `None` leaves a key's default to `resolve`.

    A new key needs a `Role`. Stored configs lack the key, so its default must describe what runs
    did before the key existed.
    """

    format: Annotated[Literal[3], Number, Role.IDENTITY] = 3
    game: Annotated[str, Paths, Role.TASK]
    rules: Annotated[Kwargs, Role.TASK] = {}
    rule_variations: Annotated[Variations, Role.TASK] = None
    start_states: Annotated[StartPositions, Role.SETUP] = None
    wrappers: Annotated[list[Call], Role.SETUP] = []
    engine: Annotated[Literal["auto", "pettingzoo"], Lowercase, Role.MACHINE] = "auto"
    opponents: Annotated[Opponents | None, BeforeValidator(read_opponents), Role.SETUP] = None
    self_play: Annotated[SelfPlaySettings, Role.LEARNER] = SelfPlaySettings()
    algorithm: Annotated[str, Paths, Role.LEARNER] = DEFAULT_ALGORITHM
    inherit_defaults: Annotated[Flag, Role.DEFAULTS] = True
    hyperparameters: Annotated[Kwargs, Paths, Role.LEARNER] = {}
    policy: Annotated[str | None, Paths, Role.LEARNER, Trait.SB3_ONLY] = None
    policy_kwargs: Annotated[Untyped, Paths, Role.LEARNER, Trait.SB3_ONLY] = {}
    callbacks: Annotated[list[Call], Role.LEARNER, Trait.SB3_ONLY] = []
    init_from: Annotated[FilePath, Role.BUDGET, Trait.SB3_ONLY] = None
    critic_warmup: Annotated[Integer | None, Field(ge=0), Role.LEARNER] = None
    learning_rate_schedule: Annotated[Schedule, Role.LEARNER, Trait.SB3_ONLY] = "linear"
    reward_scale: Annotated[float | None, Field(gt=0), Number, Role.LEARNER] = None
    shaping: Annotated[Amount | None, Role.SETUP] = None
    network: Annotated[NetworkSettings, Role.LEARNER, Trait.SB3_ONLY] = NetworkSettings()
    num_envs: Annotated[Count, Field(le=10**5), Role.LEARNER] = 512
    steps: Annotated[Count, Role.BUDGET] = 1_000_000
    seed: Annotated[Seed, Role.IDENTITY] = 0
    evaluation: EvaluationSettings = EvaluationSettings()
    labels: Annotated[Labels, Role.IDENTITY] = Labels()
    device: Annotated[str, Lowercase, Role.MACHINE, Trait.SB3_ONLY] = "cpu"
    matmul_precision: Annotated[Literal["highest", "medium"], Lowercase, Role.LEARNER] = "highest"
    threads: Annotated[Count, Field(le=256), Role.MACHINE] = 1

    @model_validator(mode="before")
    @classmethod
    def _in_current_format(cls, data: object) -> object:
        return upgrade_config(keyed(data)) if isinstance(data, Mapping) else data

    @model_validator(mode="after")
    def _fits_into_a_file(self) -> "Config":
        for key, value in leaves(self.model_dump()):
            try:
                to_jsonable_python(value)
            except ValueError:
                kind = type(value).__name__
                message = f"{key} holds a {kind}, which a config file cannot store"
                raise InputError(message) from None
        return self

    @classmethod
    def section_of(cls, key: object) -> str | None:
        if key in _USUAL_HYPERPARAMETERS:
            return "hyperparameters"
        return "rules" if key in ("num_players", "variant") else super().section_of(key)

    def stated(self) -> dict[str, Any]:
        """Return the keys that were given, as plain data for a file."""
        return self.model_dump(mode="json", exclude_unset=True)

    def with_settings(self, settings: Mapping[str, object]) -> "Config":
        """Return a copy in which keys such as `evaluation.games` have other values."""
        return validate(Config, merged(self.model_dump(), settings))


def built_in_name(algorithm: str) -> str:
    """Check the name of an algorithm that is not an import path, and return it in lower case."""
    return checks.choice("algorithm (unless it is an import path)", algorithm, ALGORITHM_SUMMARIES)


def config_fields(
    model: type[Section] = Config, prefix: str = ""
) -> Iterator[tuple[str, FieldInfo]]:
    """Yield each field with its dotted key. A section comes before the fields within it."""
    for name, field in model.model_fields.items():
        yield prefix + name, field
        if isinstance(field.default, Section):
            yield from config_fields(type(field.default), f"{prefix}{name}.")


def keys_with(mark: Role | Trait) -> list[str]:
    """List the dotted keys of the fields that are annotated with this role or trait."""
    return [key for key, field in config_fields() if mark in field.metadata]


def roles_by_key(model: type[Section]) -> dict[str, Role]:
    """Collect the fields' roles, and raise if neither a field nor its section has a role."""
    roles: dict[str, Role] = {}
    for key, field in config_fields(model):
        for mark in field.metadata:
            if isinstance(mark, Role):
                roles[key] = mark
        has_a_role = key in roles or key.partition(".")[0] in roles
        if not (has_a_role or isinstance(field.default, Section)):
            raise TypeError(f"the config key {key} needs a Role in its annotation")
    return roles


_ROLES = {
    **roles_by_key(Config),
    # A config lists the env's options among its `rules`, though they do not change the game.
    **{f"rules.{option}": Role.LEARNER for option in OPTIONS},
    "rules.reward": Role.SETUP,
    "rules.features": Role.SETUP,
}


def role_of(key: str) -> Role | None:
    """Return the role of a dotted key, or of the section that it lies in."""
    section, _, _ = key.rpartition(".")
    return _ROLES.get(key.lower()) or (role_of(section) if section else None)
