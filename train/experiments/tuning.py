"""Hyperparameter search with Optuna."""

import errno
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.files import write_text
from dicegym.common.imports import as_paths, require
from dicegym.common.notices import keeps_warnings, warn
from dicegym.common.outputs import replace_outputs
from dicegym.common.progress import progress_bar
from dicegym.common.yaml import as_yaml, read_setting
from dicegym.train.runs.code_digest import check_code, note_code
from dicegym.train.runs.config import Config
from dicegym.train.runs.defaults import in_effect
from dicegym.train.runs.loading import load
from dicegym.train.runs.locks import locked
from dicegym.train.runs.measures import MEASURES, Measure, ranking_measure
from dicegym.train.runs.record import EvaluationResult
from dicegym.train.runs.runner import run_config
from dicegym.train.runs.settings import flattened
from dicegym.train.runs.task import Task
from dicegym.train.runs.upgrade import format_of_results
from dicegym.train.sb3.global_rngs import keeping_rngs
from .attempt import Failure
from .results import Row, results_folder, trial_rows
from .search_space import Space, is_whole, search_space
from .study import open_study, stored_space

# Trials get seeds and evaluation dice of their own, so that a later comparison is on fresh ones.
_FIRST_SEED, _EVALUATION_DICE = 2**31, 2**31
_ENDED = ("COMPLETE", "PRUNED")


class _TrialFailedError(Exception):
    """A trial has failed, and the study goes on without it."""


class WithSettings(NamedTuple):
    """A config with the command line's `--set` settings, which the default search leaves alone."""

    config: str
    settings: Sequence[str]


@dataclass(frozen=True)
class TuneResult:
    """A study so far, with the trials of earlier calls.

    Attributes:
        out: The study's folder.
        config: Its `best.yaml`, which `train.run` takes.
        trials: How many trials are complete, pruned or failed.
        pruned: How many of them were stopped early.
        failed: The error of each trial that failed, by its number.
        best_value: The best trial's win share; in solitaire, minus its regret, or else its score.
            With `evaluation.exploitability`, minus its exploitability.
        best_settings: That trial's values of the searched keys.
        rows: A flat dict for each trial, as `pandas.DataFrame` takes them: `trial`, `status`,
            `value`, the searched keys and `error`. Only a complete trial has a `value`.
        warnings: Those of this call.
    """

    out: Path
    config: Path
    trials: int
    pruned: int
    failed: dict[int, str]
    best_value: float
    best_settings: dict[str, Any]
    rows: list[Row] = field(repr=False)
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the folder and the rows, as plain JSON data."""
        summary = {k: v for k, v in vars(self).items() if k not in ("out", "rows")}
        failed = {str(number): error for number, error in self.failed.items()}
        return summary | {"config": str(self.config), "failed": failed}


@keeps_warnings
def tune(
    config: str | os.PathLike[str] | Mapping[str, Any] | Config | WithSettings,
    out: str | os.PathLike[str] | None = None,
    *,
    trials: int = 20,
    search: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> TuneResult:
    """Search hyperparameters with Optuna, one trial after another in this process.

    Args:
        config: A preset's name, a YAML file, or a mapping with the same keys.
        out: The study's folder. A study that is there is continued. The default is
            `runs/tune-NAME` for a name or a file, and a new folder in `runs/` for a mapping.
        trials: How many the study should have in the end.
        search: For keys such as `"hyperparameters.gamma"`, a list of choices, or a mapping with
            `low`, `high` and optionally `log`. The default is the built-in algorithm's search.
        progress: Show a progress bar on stderr.

    Returns:
        The best trial's settings and config file, the warnings, and a row for each trial.

    Raises:
        InputError: The config or the search is wrong, `out` is in use or holds another study, or
            every trial has failed.
        KeyboardInterrupt: After Ctrl-C. The study keeps the trials that had ended.
    """
    require("tune", "optuna")
    require("train", "tensorboard")  # Or every trial would fail for the want of it.
    trials, progress = checks.integer("trials", trials, 1), checks.flag("progress", progress)
    source, settings = config if isinstance(config, WithSettings) else (config, ())
    out = results_folder(out, source, "tune-", "tune")
    base = load(source, settings, format_of_results(out))
    held = flattened(dict(read_setting(text, "--set") for text in settings))
    with keeping_rngs():
        space = search_space(base, _given(search), held, stored_space(out))
    with locked(out), keeping_rngs():
        return _search(base, out, trials, space, progress)


def _given(search: Mapping[str, Any] | None) -> Space:
    """Convert a search to what study.json will hold. The default search is empty."""
    if search is None:
        return {}
    if not (given := checks.mapping("search", search)):
        raise InputError("search is empty: give keys to search, or None for the default search")
    for key, values in given.items():
        if isinstance(values, tuple):  # Other libraries read a pair as a range.
            raise invalid_value(f"the search of {key}", values, "a list, or have low and high")
        if checks.is_list(values):
            given[key] = [
                os.fspath(value) if isinstance(value, Path) else value for value in values
            ]
    return dict(as_paths(given))


def _search(config: Config, out: Path, trials: int, space: Space, progress: bool) -> TuneResult:
    study = open_study(out, config, space)

    def in_state(*states: str) -> list[Any]:
        return [trial for trial in study.trials if trial.state.name in states]

    check_code(out, config, has_results=bool(in_state("COMPLETE")))
    note_code(out, config)
    if not in_state("COMPLETE"):  # If all failed, the fault was hardly in their settings.
        study.set_user_attr("first_counted", len(study.trials))

    def failed() -> dict[int, str]:
        """Trials that were interrupted have no error, and do not count."""
        since = study.trials[study.user_attrs.get("first_counted", 0) :]
        return {t.number: t.user_attrs["error"] for t in since if "error" in t.user_attrs}

    def count() -> int:
        return len(in_state(*_ENDED)) + len(failed())

    def best_trial() -> Any:
        """Settings that have also failed in other trials rank below those that never have."""
        errors, trials = failed(), study.trials

        def merit(trial: Any) -> tuple[float, float]:
            same = [t for t in trials if t.params == trial.params]
            failures = sum(t.number in errors for t in same)
            return -failures / (failures + sum(t.state.name in _ENDED for t in same)), trial.value

        return max(in_state("COMPLETE"), key=merit)

    def write_best() -> None:
        best = Task(config.with_settings(best_trial().params)).config
        replace_outputs(out, {"best.yaml": as_yaml(in_effect(best).stated()).encode()})

    with progress_bar("tune", trials, progress) as advance:
        while count() < trials:
            study.optimize(partial(_objective, config, space, out), 1, catch=(_TrialFailedError,))
            if in_state("COMPLETE"):
                write_best()
                advance(count(), f"best {best_trial().value:z.3f}")
    if not (complete := in_state("COMPLETE")):
        raise InputError(f"every trial has failed: the tracebacks are in {out}")
    write_best()
    if len(complete) > 1 and len({trial.value for trial in complete}) == 1:
        warn(f"every complete trial scored {complete[0].value:z.3f}: the best is merely the first")
    errors = failed()
    counted = [t for t in study.trials if t.state.name in _ENDED or t.number in errors]
    return TuneResult(
        out=out,
        config=out / "best.yaml",
        trials=count(),
        pruned=len(in_state("PRUNED")),
        failed=errors,
        best_value=best_trial().value,
        best_settings=best_trial().params,
        rows=trial_rows(counted),
    )


def _objective(config: Config, space: Space, out: Path, trial: Any) -> float:
    from optuna import TrialPruned

    settings = {key: _suggest(trial, key, values) for key, values in space.items()}
    own = {"seed": _FIRST_SEED + trial.number, "evaluation.dice": _EVALUATION_DICE}
    reported = set()
    if config.evaluation.exploitability == "every" and config.evaluation.times == 1:
        own["evaluation.exploitability"] = True  # Grading the untrained agent would be wasted.

    def prune_if_hopeless(budget: int, steps: int, result: EvaluationResult) -> None:
        # The pruner compares only at the very same step, and rollouts end at different ones.
        times = config.evaluation.times
        step = steps * times // budget * config.steps // times
        if _objective_measure(result, config).name in result.figures and step not in reported:
            reported.add(step)
            trial.report(_value(result, config), step)
            if trial.should_prune():
                raise TrialPruned

    try:
        tried = config.with_settings(settings | own)
        with tempfile.TemporaryDirectory() as folder:
            result = run_config(tried, folder, watch=partial(prune_if_hopeless, tried.steps))
        return _value(EvaluationResult(**result["evaluation"]), config)
    except Exception as error:
        if isinstance(error, TrialPruned) or getattr(error, "errno", None) == errno.ENOSPC:
            raise  # A full disk says nothing of the settings, and would use up the trials.
        failure, path = Failure.of(error), out / f"trial-{trial.number}-error.txt"
        write_text(path, failure.traceback)
        trial.set_user_attr("error", failure.message)
        warn(f"trial {trial.number} has failed, with {settings}: {error}. See {path}")
        raise _TrialFailedError from error


def _objective_measure(result: EvaluationResult, config: Config) -> Measure:
    """Pick among the result's measures and those that the config asks for, which may come later."""
    on_request = (name for name, measure in MEASURES.items() if measure.on_request)
    return ranking_measure(
        [*result.figures, *(n for n in on_request if getattr(config.evaluation, n))]
    )


def _value(result: EvaluationResult, config: Config) -> float:
    measure = _objective_measure(result, config)
    if measure.name not in result.figures:
        raise InputError(f"the agent's {measure.title} could not be computed")
    return measure.merit(result.figures[measure.name].value)


def _suggest(trial: Any, key: str, values: Any) -> Any:
    if isinstance(values, list):
        return trial.suggest_categorical(key, values)
    return (trial.suggest_int if is_whole(values) else trial.suggest_float)(key, **values)
