"""One trial of a study: sampling its settings, training, pruning and scoring."""

import errno
import tempfile
from functools import partial

from optuna import Trial, TrialPruned
from optuna.trial import FrozenTrial, TrialState

from dicegym.common.errors import InputError
from dicegym.common.files import write_text
from dicegym.common.notices import warn
from dicegym.experiments.suites.results import Row, as_cells
from dicegym.experiments.workers.attempt import Failure
from dicegym.train.config.config import Config
from dicegym.train.config.defaults import resolve
from dicegym.train.results.measures import MEASURES, Measure, ranking_measure
from dicegym.train.results.record import EvaluationResult
from dicegym.train.runs.runner import run_config
from .search_space import Values, is_whole
from .study import Study

# Trials have training and evaluation seeds of their own, so later comparisons use held-out seeds.
_FIRST_SEED, _EVALUATION_DICE = 2**31, 2**31
_STATUS = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


class _TrialFailedError(Exception):
    """A trial has failed, and the study goes on without it."""


def run_trial(study: Study) -> None:
    """Add one trial to the study."""
    study.optuna.optimize(partial(_objective, study), 1, catch=(_TrialFailedError,))


def trial_row(trial: FrozenTrial) -> Row:
    """Make a trial's row. A pruned trial shows no value, since it used only part of its budget."""
    return {
        "trial": trial.number,
        "status": _STATUS[trial.state],
        "value": trial.value if trial.state == TrialState.COMPLETE else None,
        **as_cells(trial.params),
        "error": trial.user_attrs.get("error"),
    }


def _objective(study: Study, trial: Trial) -> float:
    config = study.config
    settings = {key: _suggest(trial, key, values) for key, values in study.space.items()}
    own = {"seed": _FIRST_SEED + trial.number, "evaluation.dice": _EVALUATION_DICE}
    if config.evaluation.exploitability == "every" and config.evaluation.times == 1:
        # Compute the exploitability only at the end: it is of no use for the untrained agent.
        own["evaluation.exploitability"] = True
    reported = set()

    def prune_if_hopeless(budget: int, steps: int, result: EvaluationResult) -> None:
        # The pruner compares trials only at equal steps, but different trials are evaluated at
        # slightly different steps, where their rollouts end. So each evaluation is reported at the
        # step for which it was scheduled, scaled to the budget of the base config.
        times = config.evaluation.times
        step = steps * times // budget * config.steps // times
        if _objective_measure(result, config).name in result.figures and step not in reported:
            reported.add(step)
            trial.report(_value(result, config), step)
            if trial.should_prune():
                raise TrialPruned

    try:
        tried = resolve(config.with_settings(settings | own))
        with tempfile.TemporaryDirectory() as folder:
            result = run_config(tried, folder, watch=partial(prune_if_hopeless, tried.steps))
        return _value(EvaluationResult(**result["evaluation"]), config)
    except TrialPruned:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise  # A full disk says nothing about the settings, and would use up the trials.
        failure, path = Failure.of(error), study.out / f"trial-{trial.number}-error.txt"
        write_text(path, failure.traceback)
        trial.set_user_attr("error", failure.message)
        warn(f"trial {trial.number} has failed, with {settings}: {error}. See {path}")
        raise _TrialFailedError from error


def _objective_measure(result: EvaluationResult, config: Config) -> Measure:
    """Choose the measure to optimize. It may be one that only the last evaluation has."""
    settings = config.evaluation.model_dump()
    requested = [
        name for name, measure in MEASURES.items() if measure.on_request and settings[name]
    ]
    return ranking_measure([*result.figures, *requested])


def _value(result: EvaluationResult, config: Config) -> float:
    """Return the objective's value in an evaluation, with the sign that makes higher better."""
    measure = _objective_measure(result, config)
    if measure.name not in result.figures:
        raise InputError(f"the agent's {measure.title} could not be computed")
    return measure.merit(result.figures[measure.name].value)


def _suggest(trial: Trial, key: str, values: Values) -> object:
    if isinstance(values, list):
        # Optuna's types allow only scalars, but its journal also stores lists and mappings.
        return trial.suggest_categorical(key, values)  # type: ignore[arg-type]
    low, high, log = values["low"], values["high"], values.get("log", False)
    if is_whole(values):
        return trial.suggest_int(key, int(low), int(high), log=log)
    return trial.suggest_float(key, low, high, log=log)
