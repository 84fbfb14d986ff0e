"""A study's folder: what is searched in `study.json`, and Optuna's journal in `study.log`."""

import os
from pathlib import Path
from typing import Any

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.files import is_unused, read_json, write_json
from dicegym.train.runs.config import Config
from dicegym.train.runs.loading import load
from dicegym.train.runs.settings import flattened, overlap
from dicegym.train.runs.upgrade import upgrade_study
from .search_space import Space

FORMAT = 1
_RANDOM_TRIALS = 10
_UNPRUNED_TRIALS = 5


class _NoLock:
    """We hold the folder's lock. Optuna's own outlives a kill, and can then block for ever."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def stored_space(out: Path) -> Space | None:
    """Read the search of the study in `out`, unless the folder is new."""
    if is_unused(out):
        return None
    if not (path := out / "study.json").is_file():
        raise InputError(f"{out} is not empty, and holds no study: choose a new --out")
    return checks.mapping(f"space in {path}", read_json(path, FORMAT).get("space"))


def open_study(out: Path, config: Config, space: Space) -> Any:
    """Start or continue an Optuna study. The caller must hold the folder's lock."""
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    _claim(out, config, space)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    lock: Any = _NoLock()
    study = optuna.create_study(
        study_name="dicegym",
        storage=JournalStorage(JournalFileBackend(str(out / "study.log"), lock)),
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(
            n_startup_trials=_UNPRUNED_TRIALS, n_warmup_steps=config.steps // 3
        ),
        load_if_exists=True,
    )
    for trial in study.trials:
        if trial.state.name == "RUNNING":  # It was killed. The sampler would avoid its settings.
            study.tell(trial.number, state=optuna.trial.TrialState.FAIL)
    seed = (config.seed + len(study.trials)) % 2**32
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
    return study


def _claim(out: Path, config: Config, space: Space) -> None:
    """Start a study in a new folder, or make sure that the one there is the same."""
    path, journal = out / "study.json", out / "study.log"
    if not path.is_file():
        write_json(
            path, {"format": FORMAT, "config": config.model_dump(mode="json"), "space": space}
        )
        return
    stored = upgrade_study(read_json(path, FORMAT))
    same_config = _fixed_settings(load(stored.get("config")), space) == _fixed_settings(
        config, space
    )
    if not same_config or stored.get("space") != space:
        raise InputError(f"{out} holds a study of another config or search: choose a new --out")
    if journal.is_file():  # Optuna would add to half a line, which a full disk can leave.
        os.truncate(journal, journal.read_bytes().rfind(b"\n") + 1)


def _fixed_settings(config: Config, space: Space) -> dict[str, object]:
    """List the settings that all trials share, which are those that the search does not replace."""
    settings = flattened(config.model_dump(mode="json"))
    return {k: v for k, v in settings.items() if not any(overlap(k, key) for key in space)}
