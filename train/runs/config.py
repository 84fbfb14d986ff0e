"""What a training run is told. docs/training.md explains each key."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from dicegym.agents.base import SELF
from dicegym.arena.reporting.upgrade import upgrade
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located, suggestion
from dicegym.common.files import packaged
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
from dicegym.common.text import interpret, lower_keys
from dicegym.common.yaml import read_setting, read_yaml
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.registry import GAMES
from dicegym.envs.core.variations import overrides

Change = tuple[tuple[str, ...], Any]
"""The keys that lead to a value, and the new value."""
Seed = Annotated[Integer, Field(ge=0, lt=2**32)]
Paths = BeforeValidator(as_paths)
Width = Annotated[Count, Field(le=4096)]
ALGORITHM_SUMMARIES = {  # Here, since `dicegym list` runs without torch.
    "ippo": "masked PPO in which every seat learns",
    "mmd": "magnetic mirror descent: ippo that approaches an equilibrium",
    "maskable-ppo": "sb3-contrib's MaskablePPO",
    "maskable-a2c": "A2C with masks",
    "maskable-dqn": "DQN with masks",
    "ppo": "PPO without masks, as a control",
}
_USUAL_HYPERPARAMETERS = {"learning_rate", "gamma", "gae_lambda", "ent_coef", "clip_range"}
_USUAL_HYPERPARAMETERS |= {"batch_size", "n_steps", "n_epochs", "buffer_size"}


def _read_opponents(opponents: Any) -> Any:
    def name(agent: Any) -> str:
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


def _read_variations(given: Any) -> Any:
    given = as_paths(given)
    if given is None or isinstance(given, str):
        return given and str(given)
    listed = checks.items("rule_variations (unless it is the import path of a function)", given)
    return [
        checks.mapping(f"rule_variations[{index}]", interpret(keyed(each)))
        for index, each in enumerate(listed)
    ]


def _read_when_to_grade(given: Any) -> Any:
    if isinstance(given, str) and given.strip().lower() == "every":
        return "every"
    try:
        return TypeAdapter(Flag).validate_python(given)
    except ValueError:
        raise invalid_value("evaluation.exploitability", given, "true, false or every") from None


Variations = Annotated[list[dict[str, Any]] | str | None, BeforeValidator(_read_variations)]


class Network(Section):
    architecture: Annotated[str, Lowercase] = "auto"
    widths: Annotated[list[Width], Field(min_length=1, max_length=16)] | None = None
    activation: Annotated[Literal["relu", "tanh"], Lowercase] = "relu"


class SelfPlay(Section):
    refresh_every: Count = 16_384
    snapshot_every: Count = 250_000
    pool_size: Count = 10
    past_share: Annotated[float, Field(ge=0, le=1), Number] = 0.25


class ExtraEvaluation(Section):
    opponent: str | None = None
    rules: Kwargs = {}
    rule_variations: Variations = None
    regret: Flag | None = None


class Evaluation(Section):
    opponent: str | None = None
    games: Annotated[Count, Field(le=10**7)] = 1000
    times: Annotated[Count, Field(le=10**5)] = 10
    regret: Flag = True
    exploitability: Annotated[bool | Literal["every"], BeforeValidator(_read_when_to_grade)] = False
    dice: Seed = 0
    rule_variations: Variations = None
    extra: dict[Annotated[str, Field(pattern=r"^\w[\w .+=-]{0,80}$")], ExtraEvaluation] = {}


class Sweep(Section):
    """Where an arm of a suite's `sweep` comes from."""

    algorithm: str
    values: Untyped


class Labels(Section):
    task: str | None = None
    algorithm: str | None = None
    sweep: Sweep | None = None


class NameAndArguments(Section):
    name: Annotated[str, Paths]
    arguments: Untyped = {}


def _name_alone(given: Any) -> Any:
    return given if isinstance(given, Mapping) else {"name": given}


def _path_as_text(given: Any) -> Any:
    return os.fspath(given) if isinstance(given, os.PathLike) else given


Call = Annotated[NameAndArguments, BeforeValidator(_name_alone)]


class Config(Section):
    format: Annotated[Literal[2], Number] = 2
    game: Annotated[str, Paths]
    rules: Kwargs = {}
    rule_variations: Variations = None
    wrappers: list[Call] = []
    engine: Annotated[Literal["auto", "pettingzoo"], Lowercase] = "auto"
    opponents: Annotated[Any, BeforeValidator(_read_opponents)] = None
    self_play: SelfPlay = SelfPlay()
    algorithm: Annotated[str, Paths] = "maskable-ppo"
    hyperparameters: Annotated[Kwargs, Paths] = {}
    policy: Annotated[str | None, Paths] = None
    policy_kwargs: Annotated[Untyped, Paths] = {}
    callbacks: list[Call] = []
    init_from: Annotated[str | None, BeforeValidator(_path_as_text)] = None
    critic_warmup: Annotated[Integer, Field(ge=0)] | None = None
    learning_rate_schedule: Annotated[Literal["linear", "constant"] | None, Lowercase] = "linear"
    reward_scale: Annotated[float, Field(gt=0), Number] | None = None
    shaping: Amount | None = None
    network: Network = Network()
    num_envs: Annotated[Count, Field(le=10**5)] = 512
    steps: Count = 1_000_000
    seed: Seed = 0
    evaluation: Evaluation = Evaluation()
    labels: Labels = Labels()
    device: Annotated[str, Lowercase] = "cpu"
    matmul_precision: Annotated[Literal["highest", "medium"], Lowercase] = "highest"
    threads: Annotated[Count, Field(le=256)] = 1

    @model_validator(mode="before")
    @classmethod
    def _in_todays_format(cls, data: Any) -> Any:
        return upgrade(keyed(data)) if isinstance(data, Mapping) else data

    @model_validator(mode="after")
    def _pure_self_play_for_mmd(self) -> "Config":
        """Here, since only the config as it was written shows whether `past_share` was given."""
        if self.algorithm.lower() == "mmd" and "past_share" not in self.self_play.model_fields_set:
            vars(self)["self_play"] = self.self_play.model_copy(update={"past_share": 0.0})
        return self

    @classmethod
    def section_of(cls, key: object) -> str | None:
        if key in _USUAL_HYPERPARAMETERS:
            return "hyperparameters"
        return "rules" if key in ("num_players", "variant") else super().section_of(key)

    def with_settings(self, settings: Mapping[str, Any]) -> "Config":
        """A copy in which keys such as `evaluation.games` have other values."""
        return validate(Config, _changed(self.model_dump(), _changes(settings.items())))


def presets() -> dict[str, Path]:
    starters = packaged("configs/*.yaml")
    return starters | packaged("configs/pretrained/*.yaml") | packaged("configs/tuned/*.yaml")


def find(source: str | os.PathLike[str], known: Mapping[str, Path] | None = None) -> Path:
    """The file that a path stands for, or a name among the `known`: by default, the presets."""
    path, known = Path(source).expanduser(), known or presets()
    name, has_config = os.fspath(source).lower(), (path / "config.yaml").is_file()
    if name in known and not path.is_file() and (isinstance(source, str) or not has_config):
        if has_config:
            raise InputError(
                f"{source} is both a built-in name and a run in this folder: write ./{source} "
                "for the run, or rename the run"
            )
        return known[name]
    if has_config:
        return path / "config.yaml"
    if not path.exists() or path.is_dir():
        raise InputError(
            f"{source} is neither a file nor one of the presets{suggestion(source, known)}: "
            f"{', '.join(known)}"
        )
    return path


def load(source: Any, settings: Iterable[str] = ()) -> Config:
    """Read a preset, a file or a mapping, and apply `--set a.b=value` settings."""
    name, data = "the config", source
    if isinstance(source, Config):
        data = source.model_dump(exclude_unset=True)
    if isinstance(source, str | os.PathLike):
        name, data = str(source), read_yaml(find(source), source)
    changes = list(_changes(read_setting(setting, "--set") for setting in settings))
    with located("the command line"):
        lower_keys((".".join(path), value) for path, value in changes)  # Refuses one given twice.
    with located(name):
        if not isinstance(data, Mapping):
            raise invalid_value("a config", data, "a mapping of keys, with at least `game`")
        if isinstance(source, str | os.PathLike) and find(source) in presets().values():
            data = _for_the_algorithm(data, changes)
        return validate(Config, _changed(data, _with_variant_replaced(data, changes)))


def _for_the_algorithm(preset: Any, changes: list[Change]) -> Any:
    """A preset's hyperparameters were tuned for its own algorithm, so another gets its defaults."""
    default = Config.model_fields["algorithm"].default
    own, given = (each.get("algorithm", default) for each in (preset, _changed(preset, changes)))
    return preset if own == str(given).lower() else {**preset, "hyperparameters": {}}


def is_spelled_out(rules: Mapping[str, Any], game: Game) -> bool:
    """Whether they list every rule, as a run's config.yaml does, and not only those asked for."""
    return game.defaults.keys() <= {*rules, "variant", "observe_rules"}


def _with_variant_replaced(data: Any, changes: list[Change]) -> list[Change]:
    """A run's config.yaml has its variant spelled out as rules, which another one must replace."""
    of_rules = {p[1].lower(): v for p, v in changes if len(p) == 2 and p[0].lower() == "rules"}
    rules = data.get("rules")
    if not ("variant" in of_rules and data.get("game") in [*GAMES] and isinstance(rules, Mapping)):
        return changes
    game = make_game(data["game"])
    if not is_spelled_out(rules, game):
        return changes
    game = game.with_rules(**{k: interpret(rules[k]) for k in game.defaults if k in rules})
    replaced = overrides(game, {k: interpret(v) for k, v in of_rules.items() if k in game.defaults})
    return [*((("rules", name), value) for name, value in replaced.items()), *changes]


def earlier_meanings(source: Any, settings: Iterable[str]) -> Iterator[Config]:
    """What the same config stood for in the runs and studies that earlier releases stored.

    It was read as format 1. And before that, a starter preset's name meant `maskable-ppo`.
    """
    sources, known = [source], presets()
    if isinstance(source, str | os.PathLike) and (file := find(source)) == known.get(file.stem):
        sources += filter(None, [known.get(f"{file.stem}-maskable-ppo")])
    for each in sources:
        with contextlib.suppress(InputError):  # The settings may be for `ippo` alone.
            yield load(each, ["format=1", *settings])


def _changes(
    settings: Iterable[tuple[Any, Any]], parents: tuple[str, ...] = ()
) -> Iterator[Change]:
    """A mapping changes only the keys that it has, as in a suite. Opponents are replaced whole."""
    for key, value in settings:
        path = (*parents, str(key)) if parents else tuple(key.split("."))
        has_names = isinstance(value, Mapping) and all(isinstance(name, str) for name in value)
        if has_names and value and path[0].lower() != "opponents":
            yield from _changes(value.items(), path)
        else:
            yield path, value


def _changed(data: Any, changes: Iterable[Change]) -> Any:
    for (first, *rest), value in changes:
        data = data if isinstance(data, Mapping) else {}
        alike = (str(known) for known in data if str(known).lower() == first.lower())
        name = next(alike, first)
        new = _changed(data.get(name), [(tuple(rest), value)]) if rest else value
        # The plain name takes the place of the file's, whose line no longer holds the value.
        data = {name if known == name else known: old for known, old in data.items()} | {name: new}
    return data
