"""A run's folder. Every file in it is replaced whole, so a crash leaves the last good one."""

import contextlib
import csv
import io
import itertools
import json
import os
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from dicegym.agents.neural.network import read_agent
from dicegym.common.errors import InputError
from dicegym.common.files import atomically, is_unused, read_json, write_text
from dicegym.envs.core.game import make_game
from dicegym.envs.core.registry import GAMES
from .config import Config, find, load
from .folder_lock import locked

FORMAT = 1
_STATE = "dicegym.json"
_CHECKPOINTS_KEPT = 2
_PACKAGES = ("dicegym", "numpy", "numba", "gymnasium", "pettingzoo", "torch", "stable-baselines3")


def default_path(source: Any, config: Config, resume: bool) -> Path:
    """`runs/NAME-seedN`, numbered on if that is taken. To resume, the last that is."""
    name = config.game.split(":")[0].split(".")[-1].lower()
    if isinstance(source, str | os.PathLike):
        file = find(source)
        if resume and (file.parent / "checkpoints").is_dir():
            return file.parent
        name = name if file.stem == "config" else file.stem
    stem = f"{name}-seed{config.seed}"
    last = Path("runs", stem)
    for number in itertools.count(2):
        if not last.exists():
            break
        following = Path("runs", f"{stem}-{number}")
        if resume and not following.exists():
            break
        last = following
    return last


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._checkpoints = self.path / "checkpoints"

    @contextlib.contextmanager
    def claimed(self, config: Config, resume: bool) -> Iterator[None]:
        """Hold the folder for a new run, or for the same one if it is resumed."""
        self._check_free(config, resume)  # Or a folder that is refused would get a lock file.
        with locked(self.path):
            self._check_free(config, resume)
            if is_unused(self.path):
                write_text(self.path / "config.yaml", config.to_yaml())
            yield

    def _check_free(self, config: Config, resume: bool) -> None:
        if is_unused(self.path):
            return
        if not resume:
            raise InputError(
                f"{self.path} is not empty: choose another folder, or resume the run in it"
            )
        self.check_same(config)

    def is_finished(self) -> bool:
        return self.summary().get("status") == "finished"

    def check_same(self, config: Config) -> None:
        if not (self.path / "config.yaml").is_file():
            raise InputError(f"{self.path} holds no run to resume: it has no config.yaml")
        before, now = (c.model_dump(mode="json") for c in (load(self.path), config))
        if config.game in GAMES:  # A rule that was added since the run began has its default.
            before["rules"] = make_game(config.game).rules | before["rules"]
        for key in now.keys() - {"device", "threads"}:
            if now[key] != before[key]:
                raise InputError(
                    f"the run in {self.path} has {key}: {before[key]}, not {now[key]}. "
                    f"To resume it as it is, give {self.path / 'config.yaml'} as the config"
                )

    def summary(self) -> dict[str, Any]:
        path = self.path / "run.json"
        return read_json(path, FORMAT) if path.exists() else {}

    def write_results(self, summary: dict[str, Any], metrics: list[dict[str, Any]]) -> None:
        """`run.json` comes last, so that a finished run has all its files."""
        table = io.StringIO()
        writer = csv.DictWriter(table, list(metrics[-1]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(metrics)
        write_text(self.path / "metrics.csv", table.getvalue())
        versions = {name: metadata.version(name) for name in _PACKAGES}
        whole = {"format": FORMAT, **summary, "versions": versions}
        write_text(self.path / "run.json", json.dumps(whole, indent=2) + "\n")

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
        for old in sorted(self._checkpoints.glob("step-*.zip"))[:-_CHECKPOINTS_KEPT]:
            old.unlink()

    def load_checkpoint(self, model: Any) -> tuple[dict[str, Any], list[Any]] | None:
        """Put the last whole checkpoint into `model`. Only weights are read, so no code runs."""
        paths = sorted(self._checkpoints.glob("step-*.zip"), reverse=True)
        for path in paths:
            try:
                with zipfile.ZipFile(path) as archive:
                    if archive.testzip() is not None:
                        continue
                    state = json.loads(archive.read(_STATE))
                    names = sorted(name for name in archive.namelist() if name.startswith("pool/"))
                    pool = [read_agent(io.BytesIO(archive.read(name))) for name in names]
            except (zipfile.BadZipFile, KeyError):
                continue
            if state["format"] != FORMAT:
                raise InputError(f"{path} was written by a newer version of dicegym")
            model.set_parameters(path, device=model.device)
            return state, pool
        if paths:
            raise InputError(f"every checkpoint in {self._checkpoints} is damaged")
        return None
