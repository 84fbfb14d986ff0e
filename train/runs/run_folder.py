"""A run's folder. Every file in it is replaced whole, so a crash leaves the last good one."""

import contextlib
import csv
import io
import itertools
import json
import logging
import os
import zipfile
from collections.abc import Collection, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from dicegym.agents.loading import AGENT_FILE, AGENT_FILES
from dicegym.agents.neural.network import Network, read_agent
from dicegym.agents.neural.onnx_agent import OnnxAgent
from dicegym.common.errors import InputError
from dicegym.common.files import (
    LOCK,
    MAX_AGENT_BYTES,
    atomically,
    is_unused,
    read_arrays,
    read_json,
    write_text,
)
from dicegym.common.imports import IMPORT_PATH
from dicegym.common.notices import warn
from dicegym.common.yaml import as_yaml
from dicegym.envs.core.game import make_game
from dicegym.envs.core.registry import GAMES
from .algorithms import find_algorithm, is_sb3
from .code_digest import digests_of_a_run
from .config import Config, find, load
from .defaults import in_effect
from .folder_lock import locked

FORMAT = 1
_STATE = "dicegym.json"
_SPARE_METRICS = "metrics-latest.csv"
_CHECKPOINTS_KEPT = 2
_PACKAGES = ("dicegym", "numpy", "numba", "gymnasium", "pettingzoo", "torch", "stable-baselines3")


def default_path(source: Any, config: Config, resume: bool, taken: Collection[Path] = ()) -> Path:
    """`runs/NAME-seedN`, numbered on if that is in use or `taken`. To resume, the last that is."""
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
        self._checkpoints = self.path / "checkpoints"

    @contextlib.contextmanager
    def claimed(self, config: Config, resume: bool) -> Iterator[None]:
        """Hold the folder for a new run, or for the same one if it is resumed."""
        self.check_free(config, resume)  # Or a folder that is refused would get a lock file.
        with locked(self.path):
            self.check_free(config, resume)
            file = self.path / "config.yaml"
            if is_unused(self.path) or load(file).steps < config.steps:
                write_text(file, as_yaml(in_effect(config)))
            if (ran := self.config_that_ran()) and ran.steps < config.steps:
                warn(
                    f"the run of {ran.steps:,} steps was trained further, on the schedules of a "
                    f"run of {config.steps:,}: it is not the same as such a run"
                )
                self.set_status("running", self.summary().get("warnings", []))
            yield

    def check_free(self, config: Config, resume: bool) -> None:
        if is_unused(self.path):
            return
        if not resume:
            raise InputError(
                f"{self.path} is not empty: choose another folder, or resume the run in it"
            )
        has_checkpoints = is_sb3(find_algorithm(config.algorithm))
        self.check_same(config, further=has_checkpoints)
        self._check_digests(config)
        summary = self.summary()
        has_trained = summary.get("steps") if summary else (self.path / AGENT_FILE).exists()
        if has_checkpoints and has_trained and not self.checkpoints():
            raise InputError(
                f"{self._checkpoints} is gone, so the run cannot be resumed. "
                "Starting again would replace its agent: choose another folder"
            )

    def _check_digests(self, config: Config) -> None:
        """Code may be mended while its run is unfinished, and `init_from` is not read again."""
        before, is_finished = self.summary().get("digests", {}), self.is_finished()
        for name, digest in digests_of_a_run(config).items():
            counts = is_finished if IMPORT_PATH.fullmatch(name) else name != config.init_from
            if counts and before.get(name, digest) != digest:
                raise InputError(
                    f"{name} changed after the run in {self.path} began: undo that, or start a "
                    "new run"
                )

    def is_finished(self) -> bool:
        return self.summary().get("status") == "finished"

    def check_same(self, config: Config, further: bool = False) -> None:
        """Refuse a complete config that is not this run's, or with `further` a longer one's."""
        if not (file := self.path / "config.yaml").is_file():
            raise InputError(f"{self.path} holds no run to resume: it has no config.yaml")
        stored = load(file)
        if change := _first_change(self.config_that_ran() or stored, stored, further):
            raise InputError(f"{file} was edited: the run {change}. Undo that, or start a new run")
        if change := _first_change(stored, config, further):
            raise InputError(
                f"the run in {self.path} {change}. To resume it as it is, give {file} as the config"
            )

    def config_that_ran(self) -> Config | None:
        data, agent = self.summary().get("config"), self.path / AGENT_FILE
        if data is None and agent.is_file():  # Older runs have it there alone.
            with contextlib.suppress(InputError):
                metadata = read_arrays(agent, MAX_AGENT_BYTES, metadata_only=True)[0]
                data = metadata.get("training", {}).get("config")
        return load(data) if data else None

    def write_agent(self, agent: Network | OnnxAgent, steps: int) -> None:
        """As the run's agent, and into its history."""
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

    def checkpoints(self) -> list[Path]:
        """The newest first."""
        return sorted(self._checkpoints.glob("step-*.zip"), reverse=True)

    def set_status(self, status: str, warnings: list[str]) -> None:
        """For a run that stops between two evaluations."""
        if summary := self.summary():
            self._write_summary(summary | {"status": status, "warnings": warnings})

    def _write_summary(self, summary: dict[str, Any]) -> None:
        write_text(self.path / "run.json", json.dumps(summary, indent=2) + "\n")

    def summary(self) -> dict[str, Any]:
        path = self.path / "run.json"
        return read_json(path, FORMAT) if path.exists() else {}

    def write_results(self, summary: dict[str, Any], metrics: list[dict[str, Any]]) -> None:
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
            summary = summary | {"warnings": [*summary["warnings"], behind]}
        versions = {name: metadata.version(name) for name in _PACKAGES}
        self._write_summary({"format": FORMAT, **summary, "versions": versions})

    def save_checkpoint(self, model: Any, state: dict[str, Any], pool: list[Any]) -> None:
        """SB3's own archive, with what else a run needs to resume added to it."""
        self._checkpoints.mkdir(exist_ok=True)
        with atomically(self._checkpoints / f"step-{model.num_timesteps:012}.zip") as temporary:
            with temporary.open("wb") as file:
                model.save(file)
            with zipfile.ZipFile(temporary, "a") as archive:
                archive.writestr(_STATE, json.dumps({"format": FORMAT, **state}))
                for index, past_self in enumerate(pool):
                    past_self.save(packed := io.BytesIO())
                    archive.writestr(f"pool/{index:06}.npz", packed.getvalue())
        for old in self.checkpoints()[_CHECKPOINTS_KEPT:]:
            old.unlink()

    def load_checkpoint(self, model: Any) -> tuple[dict[str, Any], list[Any]] | None:
        """Put the last whole checkpoint into `model`. Only weights are read, so no code runs."""
        paths = self.checkpoints()
        for path in paths:
            try:
                with zipfile.ZipFile(path) as archive:
                    if archive.testzip() is not None:
                        continue
                    state = json.loads(archive.read(_STATE))
                    names = sorted(name for name in archive.namelist() if name.startswith("pool/"))
                    pool = [read_agent(io.BytesIO(archive.read(name))) for name in names]
            except (zipfile.BadZipFile, KeyError, InputError):
                continue
            if state["format"] != FORMAT:
                raise InputError(f"{path} was written by a newer version of dicegym")
            if path != paths[0]:
                warn(f"{paths[0].name} is damaged, so the run resumed from {path.name}")
            model.set_parameters(path, device=model.device)
            return state, pool
        if paths:
            raise InputError(f"every checkpoint in {self._checkpoints} is damaged")
        return None


def _first_change(before: Config, now: Config, further: bool) -> str | None:
    old, new = (_flat(in_effect(config)) for config in (before, now))
    if before.game in GAMES:  # A rule that was added since the run began has its default.
        defaults = _flat({"rules": make_game(before.game).rules})
        old, new = defaults | old, defaults | new
    if further and now.steps > before.steps:
        del old["steps"], new["steps"]
    for key in old | new:
        if key not in ("device", "threads") and old.get(key) != new.get(key):
            return f"has {key}: {old.get(key)}, not {new.get(key)}"
    return None


def _flat(config: dict[str, Any]) -> dict[str, Any]:
    sections = {
        key: part for key, part in config.items() if type(part) is dict and key != "opponents"
    }
    nested = {f"{key}.{name}": value for key in sections for name, value in sections[key].items()}
    return {key: value for key, value in config.items() if key not in sections} | nested
