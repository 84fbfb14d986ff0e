"""A run's checkpoints: SB3's own archives, with what else it needs to resume added to them."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dicegym.agents.neural.network import read_agent
from dicegym.common.errors import InputError
from dicegym.common.files import atomically
from dicegym.common.notices import warn

FORMAT = 1
_STATE = "dicegym.json"
_KEPT = 2


class RunState(BaseModel):
    """How far a run has come. A checkpoint that lacks a key has its default."""

    format: int = FORMAT
    steps: int = 0
    seconds: float = 0.0
    env_seconds: float | None = None
    illegal_rate: float | None = None
    games_played: int | None = None
    resumes: int = 0
    metrics: list[dict[str, Any]] = []
    """The rows of metrics.csv."""
    own_metrics: list[str] = []
    warnings: list[str] = []
    normalization: dict[str, dict[str, Any]] = {}
    """The running statistics of a `VecNormalize`, which SB3 leaves out of its archive."""

    def clock(self) -> dict[str, Any]:
        """Return the figures that both run.json and a row of metrics.csv start with."""
        names = "steps", "seconds", "env_seconds", "illegal_rate"
        return {name: getattr(self, name) for name in names}


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def paths(self) -> list[Path]:
        """List the checkpoints, the newest first."""
        return sorted(self.folder.glob("step-*.zip"), reverse=True)

    def save(self, model: Any, state: RunState, pool: list[Any]) -> None:
        self.folder.mkdir(exist_ok=True)
        with atomically(self.folder / f"step-{model.num_timesteps:012}.zip") as temporary:
            with temporary.open("wb") as file:
                model.save(file)
            with zipfile.ZipFile(temporary, "a") as archive:
                archive.writestr(_STATE, json.dumps(state.model_dump()))
                for index, past_self in enumerate(pool):
                    past_self.save(packed := io.BytesIO())
                    archive.writestr(f"pool/{index:06}.npz", packed.getvalue())
        for old in self.paths()[_KEPT:]:
            old.unlink()

    def load(self, model: Any) -> tuple[RunState, list[Any]] | None:
        """Put the last whole checkpoint into `model`. Only weights are read, so no code runs."""
        paths = self.paths()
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
            return RunState(**state), pool
        if paths:
            raise InputError(f"every checkpoint in {self.folder} is damaged")
        return None
