"""Scoring finished runs again, under other rules or against other opponents."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from dicegym.agents.sources import AGENT_FILES
from dicegym.arena.intervals import Interval
from dicegym.common.errors import InputError, located
from dicegym.common.notices import collecting, warn
from dicegym.common.progress import progress_bar
from dicegym.train.config.resolved import ResolvedConfig
from dicegym.train.config.task_env import describe_env, with_variations
from dicegym.train.results.evaluation import evaluator_under
from dicegym.train.results.labels import labels_of
from dicegym.train.results.measures import MEASURES, ranking_measure
from dicegym.train.results.record import EvaluationResult, RunRecord
from .finding import find_runs, planned_runs
from .known_settings import KnownSettings
from .pooling import Experiment, RunName, interval_over_seeds, pool

FORMAT = 1


class Condition(NamedTuple):
    """The opponent and the changed rules of one evaluation, which is one column of the table."""

    name: str
    opponent: str | None
    rules: dict[str, object]


class Cell(TypedDict):
    """One experiment's mean over its seeds under one condition, whose name is `test`."""

    task: str
    algorithm: str
    test: str
    opponent: str | None
    measure: str
    seeds: int
    planned_seeds: int
    mean: float
    ci: Interval | None


class Reevaluation(TypedDict):
    """What `dicegym evaluate --json` prints."""

    format: int
    cells: list[Cell]
    runs: list[dict[str, object]]
    """Each seed's result under each condition."""
    warnings: list[str]


class _Run(NamedTuple):
    name: RunName
    folder: Path
    config: ResolvedConfig
    settings: KnownSettings
    digests: Mapping[str, str]
    accepted_digests: Mapping[str, str]


def conditions_of(
    opponents: Sequence[str], rules: Mapping[str, Sequence[object]]
) -> list[Condition]:
    """Make a condition for each opponent and each combination of the rules' values."""
    conditions = []
    for opponent, values in itertools.product(
        opponents or [""], itertools.product(*rules.values())
    ):
        changed = dict(zip(rules, values, strict=True))
        words = [f"{key}={value}" for key, value in changed.items()]
        words += [f"vs {opponent}"] if opponent else []
        conditions.append(Condition(" ".join(words) or "as trained", opponent or None, changed))
    return conditions


def evaluate(
    sources: Iterable[Path],
    conditions: Sequence[Condition],
    settings: Mapping[str, object],
    accept_changes: bool,
) -> Reevaluation:
    """Score every finished run under every condition.

    Args:
        sources: Folders with runs at any depth.
        conditions: What the runs are tested under.
        settings: Config keys that replace the runs' own, such as `evaluation.games`.
        accept_changes: Whether seeds are pooled even though the code changed between them.
    """
    with collecting() as warnings:
        experiments = pool(*_read_runs(sources, settings), accept_changes)
        tests = []
        # All evaluators are made first, so that a bad condition is refused before any game.
        for experiment, (name, opponent, rules) in itertools.product(experiments, conditions):
            for first in experiment.runs[:1]:
                with located(f"{experiment.algorithm} on {experiment.task}, {name}"):
                    env = with_variations(describe_env(first.config), first.config)
                    evaluator = evaluator_under(first.config, env, opponent, rules)
                tests.append((experiment, name, evaluator))
        cells: list[Cell] = []
        runs = []
        with progress_bar("evaluate", len(tests)) as advance:
            for experiment, name, evaluator in tests:
                labels = {"task": experiment.task, "algorithm": experiment.algorithm, "test": name}
                results = []
                for run in experiment.runs:
                    results.append(evaluator(run.folder))
                    runs.append({**labels, "seed": run.name.seed, **results[-1].as_json()})
                    evaluator.warn_of_cut_off_games()
                cells.append(_cell(experiment, name, results))
                advance(len(cells), "")
    return {"format": FORMAT, "cells": cells, "runs": runs, "warnings": warnings}


def _cell(experiment: Experiment[_Run], test: str, results: Sequence[EvaluationResult]) -> Cell:
    """Average the seeds' win shares, or their mean scores in solitaire.

    The regret is not used, since it can only be computed under rules that the solver can handle.
    """
    measure = ranking_measure(name for name in results[0].figures if MEASURES[name].of_match)
    values = np.array([result.figures[measure.name].value for result in results])
    return {
        "task": experiment.task,
        "algorithm": experiment.algorithm,
        "test": test,
        "opponent": results[0].opponent,
        "measure": measure.name,
        "seeds": len(results),
        "planned_seeds": experiment.planned,
        "mean": float(values.mean()),
        "ci": interval_over_seeds(values, measure.possible),
    }


def _read_runs(
    sources: Iterable[Path], settings: Mapping[str, object]
) -> tuple[list[_Run], list[RunName]]:
    """Return the runs that can be scored, and the names of all runs that were planned."""
    folders: dict[Path, Path] = {}  # By their resolved paths, so that each run counts once.
    listed: set[Path] = set()
    for source in sources:
        if not (source.is_dir() and (found := find_runs(source)).folders):
            raise InputError(f"there is no run in or below {source}")
        folders = folders | {folder.resolve(): folder for folder in found.folders}
        listed.update(found.listed)
    records = {folder: RunRecord.in_folder(folder) for folder in folders.values()}
    runs = []
    for folder, record in records.items():
        if not record.is_finished:
            warn(f"{folder} is left out, as it is not finished")
        elif not any((folder / name).is_file() for name in AGENT_FILES):
            warn(f"{folder} is left out, as it has no agent file")
        else:
            with located(folder):
                runs.append(_read_run(folder, record, settings))
    if not runs:
        raise InputError("none of the runs is finished and has an agent file")
    return runs, list(planned_runs(records, listed).values())


def _read_run(folder: Path, record: RunRecord, settings: Mapping[str, object]) -> _Run:
    if record.config is None:
        raise InputError("the run has no config, so its task is not known")
    stored, labels = record.config, record.labels
    if not isinstance(stored, ResolvedConfig):
        from dicegym.train.config.defaults import resolve  # It imports torch and the algorithm.

        stored = resolve(stored)
    config = stored.with_settings(settings)
    if not labels.task:
        labels = labels_of(config, with_variations(describe_env(config), config))
    name = RunName(str(labels.task), str(labels.algorithm), config.seed)
    return _Run(
        name, folder, config, KnownSettings.of(config), record.digests, record.accepted_digests
    )
