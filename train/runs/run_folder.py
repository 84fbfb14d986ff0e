"""A run's folder. Every file in it is replaced whole, so a crash leaves the last good one."""

import contextlib
import csv
import io
import itertools
import logging
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from dicegym.agents.neural.network import Network
from dicegym.agents.neural.onnx_agent import OnnxAgent
from dicegym.agents.sources import AGENT_FILE, AGENT_FILES
from dicegym.common.errors import InputError
from dicegym.common.files import LOCK, is_unused, write_text
from dicegym.common.imports import is_import_path
from dicegym.common.notices import warn
from dicegym.common.yaml import as_yaml
from .algorithms import find_algorithm, is_sb3
from .checkpoints import Checkpoints
from .code_digest import digests_of_a_run
from .config import Config
from .defaults import resolve
from .loading import ConfigSource, find, load
from .locks import locked
from .record import RECORD_FILE, RunRecord
from .resolved import ResolvedConfig
from .roles import OF_A_RUN

_SPARE_METRICS = "metrics-latest.csv"


def default_path(
    source: ConfigSource, config: Config, resume: bool, taken: Collection[Path] = ()
) -> Path:
    """Choose `runs/NAME-seedN`, with a further number if that is in use or `taken`.

    To resume, choose the last such folder that exists.
    """
    name = config.game.split(":")[0].split(".")[-1].lower()
    if isinstance(source, str | os.PathLike):
        file = find(source)
        of_a_run = (
            file.with_name(name) for name in ("checkpoints", "run.json", LOCK, *AGENT_FILES)
        )
        if resume and file.name == "config.yaml" and any(map(Path.exists, of_a_run)):
            return file.parent
        name = name if file.stem == "config" else file.stem
    stem = f"{name}-seed{config.seed}"
    last = Path("runs", stem)
    for number in itertools.count(2):
        if not (last.exists() or last in taken):
            break
        following = Path("runs", f"{stem}-{number}")
        if resume and not following.exists():
            break
        last = following
    if resume and not last.exists():
        raise InputError(f"there is no run in {last} to resume: name its folder with --out")
    return last


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.checkpoints = Checkpoints(self.path / "checkpoints")

    def record(self) -> RunRecord:
        """Read run.json. A run that has not been evaluated yet has an empty record."""
        path = self.path / RECORD_FILE
        return RunRecord.read(path) if path.exists() else RunRecord()

    def result(self) -> dict[str, Any]:
        """Give what `run` returns."""
        return {**self.record().model_dump(), "out": str(self.path)}

    @contextlib.contextmanager
    def claimed(self, config: ResolvedConfig, resume: bool) -> Iterator[None]:
        """Hold the folder for a new run, or for the same one if it is resumed."""
        self.check_free(config, resume)  # Without this, a refused folder would get a lock file.
        with locked(self.path):
            self.check_free(config, resume)
            file, record = self.path / "config.yaml", self.record()
            if is_unused(self.path) or load(file).steps < config.steps:
                write_text(file, as_yaml(config.stated()))
            if record.config and record.config.steps < config.steps:
                warn(
                    f"the run of {record.config.steps:,} steps was trained further, on the "
                    f"schedules of a run of {config.steps:,}: it is not the same as such a run"
                )
                self.set_status("running", record.warnings)
            yield

    def check_free(self, config: ResolvedConfig, resume: bool) -> None:
        if is_unused(self.path):
            return
        if not resume:
            raise InputError(
                f"{self.path} is not empty: choose another folder, or resume the run in it"
            )
        has_checkpoints = is_sb3(find_algorithm(config.algorithm))
        self.check_same(config, further=has_checkpoints)
        record = self.record()
        self._check_digests(config, record)
        has_trained = record.steps if record.status else (self.path / AGENT_FILE).exists()
        if has_checkpoints and has_trained and not self.checkpoints.paths():
            raise InputError(
                f"{self.checkpoints.folder} is gone, so the run cannot be resumed. "
                "Starting again would replace its agent: choose another folder"
            )

    def _check_digests(self, config: ResolvedConfig, record: RunRecord) -> None:
        """Code may be mended while its run is unfinished, and `init_from` is not read again."""
        for name, digest in digests_of_a_run(config).items():
            must_stay = record.is_finished if is_import_path(name) else name != config.init_from
            if must_stay and record.digests.get(name, digest) != digest:
                raise InputError(
                    f"{name} changed after the run in {self.path} began: undo that, or start a "
                    "new run"
                )

    def check_same(self, config: ResolvedConfig, further: bool = False) -> None:
        """Refuse a complete config that is not this run's. With `further`, it may be longer."""
        if not (file := self.path / "config.yaml").is_file():
            raise InputError(f"{self.path} holds no run to resume: it has no config.yaml")
        stored, ran = resolve(load(file)), self.record().config
        if ran and (change := _first_change(resolve(ran), stored, further)):
            raise InputError(f"{file} was edited: the run {change}. Undo that, or start a new run")
        if change := _first_change(stored, config, further):
            advice = f"To resume it as it is, give {file} as the config"
            raise InputError(f"the run in {self.path} {change}").with_advice(advice)

    def write_agent(self, agent: Network | OnnxAgent, steps: int) -> None:
        """Write the run's agent, and a copy into its history."""
        ending = ".npz" if isinstance(agent, Network) else ".onnx"
        (self.path / "history").mkdir(exist_ok=True)
        agent.save(self.path / "history" / f"step-{steps:012}{ending}")
        agent.save(self.path / f"agent{ending}")
        self.drop_agent(but=f"agent{ending}")

    def drop_agent(self, but: str = "") -> None:
        """An earlier agent must not pass for the last one. `history/` keeps it."""
        for name in {*AGENT_FILES} - {but}:
            (self.path / name).unlink(missing_ok=True)

    def prune_history(self, metrics: list[dict[str, Any]]) -> None:
        """Keep the agents of these evaluations. Others are of a stretch that was trained again."""
        kept = {f"step-{row['steps']:012}" for row in metrics}
        for path in self.path.glob("history/step-*"):
            if path.stem not in kept:
                path.unlink()

    def set_status(self, status: str, warnings: list[str]) -> None:
        """Update run.json, if there is one, for a run that stops between two evaluations."""
        if (record := self.record()).status:
            record = record.model_copy(update={"status": status, "warnings": warnings})
            record.write(self.path / RECORD_FILE)

    def write_results(self, record: RunRecord, metrics: list[dict[str, Any]]) -> None:
        """`run.json` comes last, so that a finished run has all its files."""
        table = io.StringIO()
        writer = csv.DictWriter(
            table, dict.fromkeys(key for row in metrics for key in row), lineterminator="\n"
        )
        writer.writeheader()
        writer.writerows(metrics)
        try:
            write_text(self.path / "metrics.csv", table.getvalue())
            (self.path / _SPARE_METRICS).unlink(missing_ok=True)
        except PermissionError:  # On Windows, while a spreadsheet has it open.
            write_text(self.path / _SPARE_METRICS, table.getvalue())
            behind = f"metrics.csv is in use and out of date: {_SPARE_METRICS} is to take its place"
            logging.getLogger(__name__).warning("In %s, %s", self.path, behind)
            record = record.model_copy(update={"warnings": [*record.warnings, behind]})
        record.write(self.path / RECORD_FILE)


def _first_change(before: ResolvedConfig, now: ResolvedConfig, further: bool) -> str | None:
    for key, old, new in before.differences(now, OF_A_RUN):
        if not (further and key == "steps" and now.steps > before.steps):
            return f"has {key}: {old}, not {new}"
    return None
