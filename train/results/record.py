"""A run's `run.json`. Trainers write it as a `RunRecord`, and all other code reads it as one."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainValidator,
    field_serializer,
    model_serializer,
    model_validator,
)

from dicegym.common.errors import located
from dicegym.common.files import read_json, write_json
from dicegym.common.schema import keyed, validate
from dicegym.train.config.config import Config
from dicegym.train.config.resolved import read_stored_config
from dicegym.train.config.upgrade import upgrade_record
from .measures import MEASURES, Figure, Measure, ranking_measure

FORMAT = 1
RECORD_FILE = "run.json"


def _one_or_several(given: object) -> object:
    return [given] if isinstance(given, str) else given


Sentences = Annotated[list[str], BeforeValidator(_one_or_several)]
StoredConfig = Annotated[Config, PlainValidator(read_stored_config)]


class StoredResult(BaseModel):
    """The base of the models in run.json.

    Other programs write these files too, so a key may be in any letter case, null, or left out.
    """

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, str_strip_whitespace=True
    )

    @model_validator(mode="before")
    @classmethod
    def _in_any_spelling(cls, data: object) -> object:
        if not isinstance(data := keyed(data), dict):
            return data
        return cls.gather({key: value for key, value in data.items() if value is not None})

    @classmethod
    def gather(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Move keys that are at the top level in the file into the nested fields that hold them."""
        return data


class EvaluationResult(StoredResult):
    """One evaluation. In JSON, each measure has the key `NAME`, and its interval has `NAME_ci`."""

    opponent: str | None = None
    figures: dict[str, Figure] = {}
    """The measured values, by their names in `MEASURES`."""
    optimum: float | None = None
    """The mean score of perfect play. It is set only if the evaluation measures regret."""
    extra: dict[str, "EvaluationResult"] = {}
    """The results of the extra evaluations and of the extra agents, by their names."""

    @classmethod
    def gather(cls, data: dict[str, Any]) -> dict[str, Any]:
        figures = {name: (data[name], data.get(f"{name}_ci")) for name in MEASURES if name in data}
        return {"figures": figures} | data

    @model_serializer
    def as_json(self) -> dict[str, Any]:
        data: dict[str, Any] = {"opponent": self.opponent}
        for name, (value, interval) in self.figures.items():
            data |= {name: value} | ({f"{name}_ci": [*interval]} if interval else {})
        data |= {} if self.optimum is None else {"optimum": self.optimum}
        return data | {"extra": {name: result.as_json() for name, result in self.extra.items()}}

    @property
    def main_measure(self) -> Measure:
        """The highest-priority measure among the measures that all evaluations of a task have."""
        names = ["mean_score"]
        names += ["win_share"] if self.opponent else []
        names += ["regret"] if self.optimum is not None else []
        return ranking_measure(names)

    def columns(self, prefix: str = "") -> dict[str, float]:
        """Return the values by their columns in `metrics.csv`, including the extra evaluations."""
        columns = {}
        for name, (value, interval) in self.figures.items():
            columns[prefix + name] = value
            if interval:
                columns[f"{prefix}{name}_low"], columns[f"{prefix}{name}_high"] = interval
        for name, result in self.extra.items():
            columns |= result.columns(f"{prefix}{name}/")
        return columns

    def with_figures(self, figures: dict[str, Figure]) -> "EvaluationResult":
        return self.model_copy(update={"figures": self.figures | figures})


class RunLabels(StoredResult):
    task: str | None = None
    algorithm: str | None = None


class RunRecord(StoredResult):
    """A run's status, last evaluation and config. See docs/reference/run-folder.md."""

    format: int = FORMAT
    status: Annotated[str, BeforeValidator(lambda status: str(status).lower())] = ""
    game: str | None = None
    algorithm: str | None = None
    seed: int = 0
    labels: RunLabels = RunLabels()
    steps: int | None = None
    seconds: float | None = None
    env_seconds: float | None = None
    illegal_rate: float | None = None
    resumes: int = 0
    evaluation: EvaluationResult = EvaluationResult()
    """The last evaluation."""
    metrics: list[str] = []
    """The names of the columns that the algorithm itself reported."""
    extra_agents: list[str] = []
    """The names under which `evaluation.extra` has the results of the run's extra agents."""
    warnings: Sentences = []
    own_opponents: bool = False
    """Whether the algorithm trained against opponents of its own choice, and not the task's."""
    config: StoredConfig | None = None
    """A `ResolvedConfig`, unless another program wrote the run and stated only some keys."""
    digests: dict[str, str] = {}
    """The digests of the agent files and the modules that the config names."""
    accepted_digests: dict[str, str] = {}
    """For each name whose code or file changed after this run began, the digest of the later
    version that the user accepted."""
    versions: dict[str, Any] = {}

    @field_serializer("config")
    def _as_stated(self, config: Config | None) -> dict[str, Any] | None:
        return config.stated() if config else None

    @property
    def is_finished(self) -> bool:
        return self.status == "finished"

    @classmethod
    def read(cls, path: Path) -> "RunRecord":
        data = read_json(path, FORMAT)
        with located(path):
            return validate(cls, upgrade_record(data, path.parent))

    @classmethod
    def in_folder(cls, folder: Path) -> "RunRecord":
        """Read a run's run.json. A run that has not been evaluated yet has an empty record."""
        path = folder / RECORD_FILE
        return cls.read(path) if path.exists() else cls()

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump())
