"""Hyperparameter search with Optuna."""

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.files import is_unused, read_json, write_text
from dicegym.common.imports import require
from dicegym.common.progress import progress_bar
from dicegym.train.runs.config import Config, load
from dicegym.train.runs.folder_lock import locked
from dicegym.train.runs.runner import check_config, run_config

FORMAT = 1
_DISCOUNT = {"hyperparameters.gamma": [0.95, 0.98, 1.0]}
_ON_POLICY = {
    **_DISCOUNT,
    "hyperparameters.learning_rate": {"low": 7e-4, "high": 1e-2, "log": True},
    "hyperparameters.gae_lambda": {"low": 0.5, "high": 1.0},
    "hyperparameters.ent_coef": {"low": 3e-3, "high": 0.3, "log": True},
}
_PPO = {
    **_ON_POLICY,
    "hyperparameters.n_steps": [4, 8, 16, 32],
    "hyperparameters.n_epochs": [1, 2, 4],
}
SPACES: dict[str, dict[str, Any]] = {
    "maskable-ppo": _PPO,
    "ppo": _PPO,
    # A2C learns once from each rollout, and with no clipping only entropy keeps it exploring.
    "maskable-a2c": {
        **_ON_POLICY,
        "hyperparameters.ent_coef": {"low": 0.01, "high": 0.3, "log": True},
        "hyperparameters.n_steps": [2, 4, 8],
    },
    "maskable-dqn": {
        **_DISCOUNT,
        "hyperparameters.learning_rate": {"low": 3e-4, "high": 5e-3, "log": True},
        "hyperparameters.gradient_steps": [1, 2, 4],
        "hyperparameters.target_update_interval": [1000, 4000, 16_000],
        "hyperparameters.exploration_fraction": {"low": 0.05, "high": 0.8},
    },
}
# Trials get seeds and evaluation dice of their own, so that a later comparison is on fresh ones.
_FIRST_SEED, _EVALUATION_DICE = 2**31, 2**31


def tune(
    config: Config, out: Path, trials: int, space: Mapping[str, Any], progress: bool
) -> dict[str, Any]:
    """Search until the study in `out` has `trials` trials, and write `best.yaml` there."""
    require("tune", "optuna")
    space = _checked_space(space or SPACES.get(config.algorithm.lower()), config)
    if not is_unused(out) and not (out / "study.json").is_file():
        raise InputError(f"{out} is not empty, and holds no study: choose a new --out")
    with locked(out):
        _claim(out, {"format": FORMAT, "config": config.model_dump(mode="json"), "space": space})
        return _search(config, out, trials, space, progress)


def _search(
    config: Config, out: Path, trials: int, space: Mapping[str, Any], progress: bool
) -> dict[str, Any]:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        study_name="dicegym",
        storage=JournalStorage(JournalFileBackend(str(out / "study.log"))),
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(n_warmup_steps=config.steps // 3),
        load_if_exists=True,
    )
    study.sampler = optuna.samplers.TPESampler(seed=(config.seed + len(study.trials)) % 2**32)

    def objective(trial: Any) -> float:
        def prune_if_hopeless(row: Mapping[str, Any]) -> None:
            trial.report(_objective_value(row), row["steps"])
            if trial.should_prune():
                raise optuna.TrialPruned

        settings = {key: _suggest(trial, key, values) for key, values in space.items()}
        settings |= {"seed": _FIRST_SEED + trial.number, "evaluation.dice": _EVALUATION_DICE}
        with tempfile.TemporaryDirectory() as folder:
            return _objective_value(
                run_config(config.with_settings(settings), folder, watch=prune_if_hopeless)[
                    "evaluation"
                ]
            )

    def counted() -> list[Any]:
        return [trial for trial in study.trials if trial.state.name in ("COMPLETE", "PRUNED")]

    with progress_bar("tune", trials, progress) as advance:
        while len(counted()) < trials:
            study.optimize(objective, n_trials=1)
            advance(len(counted()), f"best {study.best_value:z.3f}")
    write_text(out / "best.yaml", config.with_settings(study.best_params).to_yaml())
    return {
        "config": str(out / "best.yaml"),
        "trials": len(counted()),
        "pruned": sum(trial.state.name == "PRUNED" for trial in counted()),
        "best_value": study.best_value,
        "best_settings": study.best_params,
    }


def _objective_value(figures: Mapping[str, Any]) -> float:
    if "regret" in figures:
        return -float(figures["regret"])
    return float(figures["win_share" if figures["opponent"] else "mean_score"])


def _suggest(trial: Any, key: str, values: Any) -> Any:
    if isinstance(values, list):
        return trial.suggest_categorical(key, values)
    whole = all(isinstance(values[end], int) for end in ("low", "high"))
    return (trial.suggest_int if whole else trial.suggest_float)(key, **values)


def _checked_space(space: Mapping[str, Any] | None, config: Config) -> dict[str, Any]:
    if not space:
        raise InputError(f"there is no default search for {config.algorithm}: give --search")
    checked = {}
    for key, values in space.items():
        if isinstance(values, list) and values:
            ends = values
        else:
            name = f"the search of {key} (unless it is a list of choices)"
            values = checks.fields(name, values, {"low": None, "high": None, "log": False})
            ends = [values["low"], values["high"]]
            if not all(isinstance(end, int | float) for end in ends) or ends[0] > ends[1]:
                raise invalid_value(f"low and high of {key}", ends, "numbers, in that order")
        for end in ends:
            check_config(config.with_settings({key: end}))
        checked[key] = values
    return checked


def _claim(out: Path, study: dict[str, Any]) -> None:
    """Start a study in a new folder, or make sure that the one there is the same."""
    path, journal = out / "study.json", out / "study.log"
    if not path.is_file():
        write_text(path, json.dumps(study, indent=2) + "\n")
        return
    stored = read_json(path, FORMAT)
    if {**stored, "config": load(stored.get("config")).model_dump(mode="json")} != study:
        raise InputError(f"{out} holds a study of another config or search: choose a new --out")
    if journal.is_file():  # Optuna would add to half a line, which a full disk can leave.
        os.truncate(journal, journal.read_bytes().rfind(b"\n") + 1)
