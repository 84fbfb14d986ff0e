"""What a training run is told. docs/training.md explains each key."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from dicegym.common.errors import invalid_value, suggestion
from dicegym.common.resources import packaged
from dicegym.common.yaml import Document, read_setting


def _lowered(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _with_lower_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_lowered(key): part for key, part in value.items()}
    return {} if value is None else value


Word = BeforeValidator(_lowered)
Count = Annotated[int, Field(ge=1, le=10**12, strict=True)]
Width = Annotated[Count, Field(le=4096)]
Keywords = Annotated[dict[str, Any], BeforeValidator(_with_lower_keys)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _keys_in_any_case(cls, data: Any) -> Any:
        return _with_lower_keys(data)


class Network(Section):
    architecture: Annotated[Literal["auto", "mlp", "qwixx-rows", "snowman-dice"], Word] = "auto"
    widths: Annotated[list[Width], Field(min_length=1, max_length=16)] | None = None
    activation: Annotated[Literal["relu", "tanh"], Word] = "relu"


class SelfPlay(Section):
    refresh_every: Count = 16_384
    snapshot_every: Count = 250_000
    pool_size: Count = 10
    past_share: float = Field(default=0.25, ge=0, le=1)


class Evaluation(Section):
    opponent: str | None = None
    games: Annotated[Count, Field(le=10**7)] = 1000
    times: Annotated[Count, Field(le=10**5)] = 10
    regret: bool = True
    exploitability: bool = False
    dice: int = Field(default=0, ge=0, lt=2**32, strict=True)


class Labels(Section):
    task: str | None = None
    algorithm: str | None = None


class Wrapper(Section):
    name: str
    arguments: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data


class Config(Section):
    format: Literal[1] = 1
    game: str
    rules: Keywords = {}
    wrappers: list[Wrapper] = []
    engine: Annotated[Literal["auto", "pettingzoo"], Word] = "auto"
    opponents: Any = None
    self_play: SelfPlay = SelfPlay()
    algorithm: str = "maskable-ppo"
    hyperparameters: Keywords = {}
    learning_rate_schedule: Annotated[Literal["linear", "constant"], Word] = "linear"
    reward_scale: float | None = Field(None, gt=0)
    network: Network = Network()
    num_envs: Annotated[Count, Field(le=10**5)] = 512
    steps: Count = 1_000_000
    seed: int = Field(0, ge=0, lt=2**32, strict=True)
    evaluation: Evaluation = Evaluation()
    labels: Labels = Labels()
    device: Annotated[str, Word] = "cpu"
    matmul_precision: Annotated[Literal["highest", "medium"], Word] = "highest"
    threads: Annotated[Count, Field(le=256)] = 1


def presets() -> dict[str, Path]:
    starters = packaged("configs/*.yaml")
    return starters | packaged("configs/pretrained/*.yaml") | packaged("configs/tuned/*.yaml")


def find(source: str | os.PathLike[str], known: Mapping[str, Path] | None = None) -> Path:
    """The file that a path stands for, or a name among the `known`: by default, the presets."""
    path, known = Path(source).expanduser(), known or presets()
    if not path.is_file() and os.fspath(source).lower() in known:
        return known[os.fspath(source).lower()]
    if (path / "config.yaml").is_file():
        return path / "config.yaml"
    if not path.exists() or path.is_dir():
        raise ValueError(
            f"{source} is neither a file nor one of the presets{suggestion(source, known)}: "
            f"{', '.join(known)}"
        )
    return path


def load(source: Any, settings: Iterable[str] = ()) -> Config:
    """Read a preset, a file or a mapping, and apply `--set a.b=value` settings."""
    data: Any
    if isinstance(source, Config):
        source = source.model_dump()
    if isinstance(source, Mapping):
        document, data = Document("", "the config"), dict(source)
    elif isinstance(source, str | os.PathLike):
        document = Document.read(find(source), source)
        data = document.data
    else:
        raise invalid_value("a config", source, "a preset's name, a file or a mapping")
    if not isinstance(data, dict):
        raise document.error(None, "a config is a mapping of keys, such as `game: qwixx`")
    for setting in settings:
        key, value = read_setting(setting, "--set")
        data = with_setting(data, key, value)
        document.lines.pop(tuple(key.lower().split(".")), None)
    try:
        return Config.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise document.error(document.line_of(first["loc"]), _explain(first)) from None


def with_setting(data: Any, key: str, value: Any) -> Any:
    """`data` with the place `a.b` set to `value`."""
    first, _, rest = key.partition(".")
    section = dict(data) if isinstance(data, Mapping) else {}
    name = next((known for known in section if _lowered(known) == first.lower()), first)
    return {**section, name: with_setting(section.get(name), rest, value) if rest else value}


def merged(base: Mapping[str, Any], changes: Any) -> Any:
    """`base` with `changes` on top, section by section. Opponents are replaced whole."""
    if not isinstance(changes, Mapping):
        return changes
    whole = _with_lower_keys(base)
    for key, value in _with_lower_keys(changes).items():
        sections = key != "opponents" and isinstance(whole.get(key), Mapping)
        whole[key] = merged(whole[key], value) if sections else value
    return whole


def as_yaml(config: Config) -> str:
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, default_flow_style=None)


def _explain(error: Mapping[str, Any]) -> str:
    *parents, key = error["loc"] or ("the config",)
    name = ".".join(map(str, (*parents, key)))
    if error["type"] == "missing":
        return f"{name} is missing"
    if error["type"] == "extra_forbidden":
        sections: dict[str, type[Section]] = {
            "network": Network,
            "self_play": SelfPlay,
            "evaluation": Evaluation,
            "labels": Labels,
            "wrappers": Wrapper,
        }
        allowed = (sections[parents[0]] if parents else Config).model_fields
        return f"unknown key {name}{suggestion(key, allowed)}. Allowed: {', '.join(allowed)}"
    wanted = error["msg"].removeprefix("Input should be ")
    if wanted == error["msg"]:
        return f"{name}: {wanted}"
    return str(invalid_value(name, error["input"], wanted.split(" or instance of")[0]))
