"""Hyperparameter search with Optuna."""

import errno
import tempfile
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from dicegym.common.errors import InputError
from dicegym.common.files import write_text
from dicegym.common.imports import require
from dicegym.common.notices import collecting, warn
from dicegym.common.progress import progress_bar
from dicegym.train.runs.config import Config
from dicegym.train.runs.folder_lock import locked
from dicegym.train.runs.runner import run_config
from .attempt import Failure
from .search_space import Space, is_whole, search_space
from .study import open_study, stored_space

# Trials get seeds and evaluation dice of their own, so that a later comparison is on fresh ones.
_FIRST_SEED, _EVALUATION_DICE = 2**31, 2**31


class _TrialFailedError(Exception):
    """The study goes on."""


def tune(
    config: Config,
    out: Path,
    trials: int,
    space: Mapping[str, Any],
    progress: bool,
    held: Collection[str] = (),
) -> dict[str, Any]:
    """Search until the study in `out` has `trials` trials, and write `best.yaml` there.

    The default search leaves out the keys that are `held`.
    """
    require("tune", "optuna")
    require("train", "tensorboard")  # Or every trial would fail for the want of it.
    with collecting() as warnings:
        space = search_space(config, space, held, stored_space(out))
        if config.evaluation.exploitability:
            warn("trials are ranked by their win share: evaluation.exploitability plays no part")
        with locked(out):
            result = _search(config, out, trials, space, progress)
    return result | {"warnings": warnings}


def _search(config: Config, out: Path, trials: int, space: Space, progress: bool) -> dict[str, Any]:
    study = open_study(out, config, space)

    def in_state(*states: str) -> list[Any]:
        return [trial for trial in study.trials if trial.state.name in states]

    if not in_state("COMPLETE"):  # Then the fault was hardly in the settings, and may be mended.
        study.set_user_attr("first_counted", len(study.trials))

    def failed() -> dict[str, str]:
        """Trials that were interrupted have no error, and do not count."""
        since = study.trials[study.user_attrs.get("first_counted", 0) :]
        return {str(t.number): t.user_attrs["error"] for t in since if "error" in t.user_attrs}

    def count() -> int:
        return len(in_state("COMPLETE", "PRUNED")) + len(failed())

    def write_best() -> None:
        write_text(out / "best.yaml", config.with_settings(study.best_params).to_yaml())

    with progress_bar("tune", trials, progress) as advance:
        while count() < trials:
            study.optimize(partial(_objective, config, space, out), 1, catch=(_TrialFailedError,))
            if in_state("COMPLETE"):
                write_best()
                advance(count(), f"best {study.best_value:z.3f}")
    if not (complete := in_state("COMPLETE")):
        raise InputError(f"every trial has failed: the tracebacks are in {out}")
    write_best()
    if len(complete) > 1 and len({trial.value for trial in complete}) == 1:
        warn(f"every complete trial scored {study.best_value:z.3f}: the best is merely the first")
    return {
        "config": str(out / "best.yaml"),
        "trials": count(),
        "pruned": len(in_state("PRUNED")),
        "failed": failed(),
        "best_value": study.best_value,
        "best_settings": study.best_params,
    }


def _objective(config: Config, space: Space, out: Path, trial: Any) -> float:
    from optuna import TrialPruned

    settings = {key: _suggest(trial, key, values) for key, values in space.items()}
    own = {"seed": _FIRST_SEED + trial.number, "evaluation.dice": _EVALUATION_DICE}
    reported = set()

    def prune_if_hopeless(budget: int, row: Mapping[str, Any]) -> None:
        # The pruner compares only at the very same step, and rollouts end at different ones.
        times = config.evaluation.times
        step = row["steps"] * times // budget * config.steps // times
        if step not in reported:
            reported.add(step)
            trial.report(_value(row), step)
            if trial.should_prune():
                raise TrialPruned

    try:
        tried = config.with_settings(settings | own)
        with tempfile.TemporaryDirectory() as folder:
            result = run_config(tried, folder, watch=partial(prune_if_hopeless, tried.steps))
        return _value(result["evaluation"])
    except Exception as error:
        if isinstance(error, TrialPruned) or getattr(error, "errno", None) == errno.ENOSPC:
            raise  # A full disk says nothing of the settings, and would use up the trials.
        failure, path = Failure.of(error), out / f"trial-{trial.number}-error.txt"
        write_text(path, failure.traceback)
        trial.set_user_attr("error", failure.message)
        warn(f"trial {trial.number} has failed, with {settings}: {error}. See {path}")
        raise _TrialFailedError from error


def _value(figures: Mapping[str, Any]) -> float:
    if "regret" in figures:
        return -float(figures["regret"])
    return float(figures["win_share" if figures["opponent"] else "mean_score"])


def _suggest(trial: Any, key: str, values: Any) -> Any:
    if isinstance(values, list):
        return trial.suggest_categorical(key, values)
    return (trial.suggest_int if is_whole(values) else trial.suggest_float)(key, **values)
