"""Finished runs, scored again on other rules or opponents: a table of training by test."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dicegym.agents.sources import AGENT_FILES
from dicegym.arena.intervals import mean_interval
from dicegym.common.errors import InputError, located
from dicegym.common.notices import collecting, warn
from dicegym.common.progress import progress_bar
from dicegym.envs.adapters.description import EnvDescription
from .config import Config
from .differences import comparable, differences
from .evaluation import Evaluator, evaluator_under
from .finding import find_runs
from .measures import MEASURES, ranking_measure
from .record import EvaluationResult, RunRecord
from .roles import OF_AN_EXPERIMENT
from .run_folder import RunFolder
from .task import describe_env, labels_of, with_variations

FORMAT = 1


class Condition(NamedTuple):
    """What the runs are tested under: one column of the table."""

    name: str
    opponent: str | None
    rules: dict[str, Any]


class Experiment(NamedTuple):
    config: Config
    """That of the first seed. The others differ from it only in the seed and the machine."""
    env: EnvDescription
    folders: dict[int, Path]


def conditions_of(opponents: Sequence[str], rules: Mapping[str, Sequence[Any]]) -> list[Condition]:
    """Make a condition for each opponent and each combination of the rules' values."""
    conditions = []
    for opponent, *values in itertools.product([*opponents] or [""], *rules.values()):
        changed = dict(zip(rules, values, strict=True))
        words = [f"{key}={value}" for key, value in changed.items()]
        words += [f"vs {opponent}"] if opponent else []
        conditions.append(Condition(" ".join(words) or "as trained", opponent or None, changed))
    return conditions


def evaluate(
    sources: Iterable[Path], conditions: Sequence[Condition], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `cells`, with each experiment's mean under each condition, and each seed's `runs`."""
    with collecting() as warnings:
        experiments = _experiments(sources, settings)
        evaluators: dict[tuple[str, str, str], Evaluator] = {}
        for (task, algorithm), (config, env, _) in experiments.items():
            for name, opponent, rules in conditions:  # A fault is refused before any is played.
                with located(f"{algorithm} on {task}, {name}"):
                    evaluators[task, algorithm, name] = evaluator_under(
                        config, env, opponent, rules
                    )
        cells, runs = [], []
        with progress_bar("evaluate", len(evaluators)) as advance:
            for (task, algorithm, name), evaluator in evaluators.items():
                labels = {"task": task, "algorithm": algorithm, "test": name}
                results = []
                for seed, folder in sorted(experiments[task, algorithm].folders.items()):
                    results.append(evaluator(folder))
                    runs.append({**labels, "seed": seed, **results[-1].as_json()})
                    evaluator.warn_of_cut_off_games()
                cells.append({**labels, "opponent": evaluator.opponent, **_over_seeds(results)})
                advance(len(cells), "")
    return {"format": FORMAT, "cells": cells, "runs": runs, "warnings": warnings}


def _over_seeds(results: Sequence[EvaluationResult]) -> dict[str, Any]:
    """Average a measure of the match itself, since not every set of rules can be solved."""
    measure = ranking_measure(name for name in results[0].figures if MEASURES[name].of_match)
    values = np.array([result.figures[measure.name].value for result in results])
    # One seed, or seeds that all agree, say nothing of how the next one may differ.
    interval = mean_interval(values, measure.possible) if np.ptp(values) else None
    mean = float(values.mean())
    return {"measure": measure.name, "seeds": len(results), "mean": mean, "ci": interval}


def _experiments(
    sources: Iterable[Path], settings: Mapping[str, Any]
) -> dict[tuple[str, str], Experiment]:
    experiments: dict[tuple[str, str], Experiment] = {}
    for folder, record in _finished_runs(sources):
        with located(folder):
            if record.config is None:
                raise InputError("the run has no config, so its task is not known")
            config = record.config.with_settings(settings)
            env = with_variations(describe_env(config), config)
        labels = record.labels if record.labels.task else labels_of(config, env)
        task, algorithm = str(labels.task), str(labels.algorithm)
        first, _, folders = experiments.setdefault((task, algorithm), Experiment(config, env, {}))
        unlike = differences(comparable(first), comparable(config), OF_AN_EXPERIMENT)
        if unlike or config.seed in folders:
            why = f"differ in {unlike[0]}" if unlike else "have the same seed"
            raise InputError(
                f"{folders.get(config.seed, next(iter(folders.values())))} and {folder} {why}, so "
                f"they are not seeds of {algorithm} on {task}: evaluate them apart"
            )
        folders[config.seed] = folder
    if not experiments:
        raise InputError("none of the runs is finished and has an agent file")
    return experiments


def _finished_runs(sources: Iterable[Path]) -> list[tuple[Path, RunRecord]]:
    found: dict[Path, tuple[Path, RunRecord]] = {}
    for source in sources:
        if not (source.is_dir() and (folders := find_runs(source).folders)):
            raise InputError(f"there is no run in or below {source}")
        for folder in folders:
            if not (record := RunFolder(folder).record()).is_finished:
                warn(f"{folder} is left out, as it is not finished")
            elif not any((folder / name).is_file() for name in AGENT_FILES):
                warn(f"{folder} is left out, as it has no agent file")
            else:
                found.setdefault(folder.resolve(), (folder, record))
    return list(found.values())
