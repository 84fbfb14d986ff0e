"""A run's checkpoints. Each is SB3's own archive, plus the run's state and its opponent pool."""

import contextlib
import io
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel
from stable_baselines3.common.base_class import BaseAlgorithm

from dicegym.agents.neural.network import Network, read_agent
from dicegym.common.errors import InputError
from dicegym.common.files import atomically
from dicegym.common.notices import warn
from .metrics_file import Row

FORMAT = 1
_STATE = "dicegym.json"
_KEPT = 2


class Usage(NamedTuple):
    """Statistics of the training envs. `None` means that the run could not measure the value."""

    env_seconds: float | None
    illegal_rate: float | None
    """The share of the learner's actions that were illegal, since the last evaluation."""
    games_played: int | None


class RunState(BaseModel):
    """How far a run has come. A key that a stored checkpoint lacks gets its default."""

    format: int = FORMAT
    steps: int = 0
    seconds: float = 0.0
    env_seconds: float | None = None
    illegal_rate: float | None = None
    games_played: int | None = None
    resumes: int = 0
    metrics: list[Row] = []
    """The rows of metrics.csv."""
    own_metrics: list[str] = []
    """The columns that the algorithm itself logged."""
    own_opponents: bool = False
    game_changed: bool = False
    """Whether an evaluation has shown that the wrappers make the env another game."""
    warnings: list[str] = []
    normalization: dict[str, dict[str, Any]] = {}
    """The running statistics of a `VecNormalize`, which SB3 leaves out of its archive."""

    def clock(self) -> dict[str, Any]:
        """Return the progress values that both run.json and each row of metrics.csv hold."""
        names = "steps", "seconds", "env_seconds", "illegal_rate"
        return {name: getattr(self, name) for name in names}


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def paths(self) -> list[Path]:
        """List the checkpoints, the newest first."""
        return sorted(self.folder.glob(f"step-{'[0-9]' * 12}.zip"), reverse=True)

    def undamaged(self) -> Iterator[Path]:
        """Yield the checkpoints whose checksums are right, the newest first."""
        for path in self.paths():
            with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
                if archive.testzip() is None:
                    yield path

    def save(self, model: BaseAlgorithm, state: RunState, pool: list[Network]) -> None:
        """Write a checkpoint, and delete all but the newest two."""
        self.folder.mkdir(exist_ok=True)
        with atomically(self.folder / f"step-{model.num_timesteps:012}.zip") as temporary:
            with temporary.open("wb") as file:
                model.save(file)
            with zipfile.ZipFile(temporary, "a") as archive:
                archive.writestr(_STATE, json.dumps(state.model_dump()))
                for index, snapshot in enumerate(pool):
                    snapshot.save(packed := io.BytesIO())
                    archive.writestr(f"pool/{index:06}.npz", packed.getvalue())
        for old in self.paths()[_KEPT:]:
            old.unlink()

    def load(self, model: BaseAlgorithm) -> tuple[RunState, list[Network]] | None:
        """Load the newest undamaged checkpoint into `model`, and return its state and its pool.

        Only weights are read, so no pickled code runs.
        """
        paths = self.paths()
        for path in self.undamaged():
            try:
                with zipfile.ZipFile(path) as archive:
                    state = json.loads(archive.read(_STATE))
                    names = sorted(name for name in archive.namelist() if name.startswith("pool/"))
                    pool = [read_agent(io.BytesIO(archive.read(name))) for name in names]
            except (KeyError, InputError):
                continue
            if state["format"] != FORMAT:
                raise InputError(f"{path} was written by a newer version of dicegym")
            if path != paths[0]:
                warn(f"{paths[0].name} is damaged, so the run resumed from {path.name}")
            model.set_parameters(str(path), device=model.device)
            return RunState(**state), [each for each in pool if isinstance(each, Network)]
        if paths:
            raise InputError(f"every checkpoint in {self.folder} is damaged")
        return None
