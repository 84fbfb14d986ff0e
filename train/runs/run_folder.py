"""A run's folder: checking that a run may start or resume in it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dicegym.agents.sources import AGENT_FILE
from dicegym.common.errors import InputError
from dicegym.common.files import is_unused, write_text
from dicegym.common.notices import warn
from dicegym.common.yaml import as_yaml
from dicegym.train.config.algorithms import find_algorithm, is_sb3
from dicegym.train.config.defaults import resolve
from dicegym.train.config.loading import load
from dicegym.train.config.resolved import ResolvedConfig
from dicegym.train.config.roles import OF_A_RUN
from dicegym.train.digests.code_digest import check_resumed_code
from dicegym.train.results.checkpoints import Checkpoints
from dicegym.train.results.record import RECORD_FILE, RunRecord
from .locks import locked
from .planning import refuse_used_folder


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.checkpoints = Checkpoints(self.path / "checkpoints")

    def record(self) -> RunRecord:
        return RunRecord.in_folder(self.path)

    def result(self) -> dict[str, Any]:
        """Return the contents of run.json, with the folder under `"out"`."""
        return {**self.record().model_dump(), "out": str(self.path)}

    @contextlib.contextmanager
    def claimed(self, config: ResolvedConfig, resume: bool) -> Iterator[None]:
        """Lock the folder for a new run or a resumed one, and write the run's config.yaml."""
        self.check_free(config, resume)  # Without this, a refused folder would get a lock file.
        with locked(self.path):
            self.check_free(config, resume)
            file, record = self.path / "config.yaml", self.record()
            if is_unused(self.path) or load(file).steps < config.steps:
                write_text(file, as_yaml(config.stated()))
            if record.config and record.config.steps < config.steps:
                warn(
                    f"the run of {record.config.steps:,} steps was trained further, on the "
                    f"schedules of a run of {config.steps:,}: its results differ from those of "
                    "a run that had that many steps from the start"
                )
                self.set_status("running", record.warnings)
            yield

    def check_free(self, config: ResolvedConfig, resume: bool) -> None:
        """Refuse the folder unless it is empty, or holds this same run and `resume` is set."""
        if not resume:
            refuse_used_folder(self.path)
        if is_unused(self.path):
            return
        has_checkpoints = is_sb3(find_algorithm(config.algorithm))
        self.check_same(config, further=has_checkpoints)
        record = self.record()
        check_resumed_code(self.path, config, record)
        has_trained = record.steps if record.status else (self.path / AGENT_FILE).exists()
        if has_checkpoints and has_trained and not self.checkpoints.paths():
            raise InputError(
                f"{self.checkpoints.folder} is gone, so the run cannot be resumed. "
                "Starting again would replace its agent: choose another folder"
            )

    def check_same(self, config: ResolvedConfig, further: bool = False) -> None:
        """Refuse a config that is not this run's. With `further`, it may have more steps."""
        if not (file := self.path / "config.yaml").is_file():
            raise InputError(f"{self.path} holds no run to resume: it has no config.yaml")
        stored, ran = resolve(load(file)), self.record().config
        if ran and (change := _first_change(resolve(ran), stored, further)):
            raise InputError(f"{file} was edited: the run {change}. Undo that, or start a new run")
        if change := _first_change(stored, config, further):
            advice = f"To resume it as it is, give {file} as the config"
            raise InputError(f"the run in {self.path} {change}").with_advice(advice)

    def set_status(self, status: str, warnings: list[str]) -> None:
        """Update run.json, if there is one, for a run that stops between two evaluations."""
        if (record := self.record()).status:
            record = record.model_copy(update={"status": status, "warnings": warnings})
            record.write(self.path / RECORD_FILE)


def _first_change(before: ResolvedConfig, now: ResolvedConfig, further: bool) -> str | None:
    for key, old, new in before.differences(now, OF_A_RUN):
        if not (further and key == "steps" and now.steps > before.steps):
            return f"has {key}: {old}, not {new}"
    return None
