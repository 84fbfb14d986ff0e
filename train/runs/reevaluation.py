"""Finished runs, scored again on other rules or opponents: a table of training by test."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dicegym.agents.loading import AGENT_FILES, load_unchecked
from dicegym.arena.intervals import mean_interval
from dicegym.arena.reporting.configs import settings_of
from dicegym.arena.reporting.folders import run_folders
from dicegym.common.errors import InputError, located
from dicegym.common.notices import collecting, warn
from dicegym.common.progress import progress_bar
from .config import Config, load
from .evaluation import Evaluator, evaluator_under
from .run_folder import RunFolder
from .task import Task

FORMAT = 1
_OF_THE_TASK = {"game", "rules", "rule_variations", "wrappers", "engine", "num_envs", "evaluation"}
_POSSIBLE = {"win_share": (0.0, 1.0), "mean_score": (-np.inf, np.inf)}


class Test(NamedTuple):
    name: str
    opponent: str | None
    rules: dict[str, Any]


class Experiment(NamedTuple):
    task: Task
    config: Config
    """The first seed's. The others differ from it only in the seed."""
    folders: dict[int, Path]


def tests_of(opponents: Sequence[str], rules: Mapping[str, Sequence[Any]]) -> list[Test]:
    """One for each opponent and each combination of the rules' values."""
    tests = []
    for opponent, *values in itertools.product([*opponents] or [""], *rules.values()):
        changed = dict(zip(rules, values, strict=True))
        words = [f"{key}={value}" for key, value in changed.items()]
        words += [f"vs {opponent}"] if opponent else []
        tests.append(Test(" ".join(words) or "as trained", opponent or None, changed))
    return tests


def evaluate(
    sources: Iterable[Path], tests: Sequence[Test], settings: Mapping[str, Any], progress: bool
) -> dict[str, Any]:
    """`cells` has each experiment's mean on each test, and `runs` each seed's own figures."""
    with collecting() as warnings:
        experiments = _experiments(sources, settings)
        evaluators: dict[tuple[str, str, str], Evaluator] = {}
        for ((task, algorithm), experiment), test in itertools.product(experiments.items(), tests):
            with located(f"{algorithm} on {task}, {test.name}"):  # Refused before any is played.
                evaluator = evaluator_under(experiment.task, test.opponent, test.rules)
            evaluators[task, algorithm, test.name] = evaluator
        cells, runs = [], []
        with progress_bar("evaluate", len(evaluators), progress) as advance:
            for (task, algorithm, name), evaluator in evaluators.items():
                labels: dict[str, Any] = {"task": task, "algorithm": algorithm, "test": name}
                labels["opponent"] = evaluator.opponent
                experiment = experiments[task, algorithm]
                seeds = []
                for seed, path in sorted(experiment.folders.items()):
                    figures = evaluator(load_unchecked(path, experiment.task.game))
                    seeds.append({**labels, "seed": seed, **figures})
                    evaluator.warn_of_cut_off_games()
                runs += seeds
                cells.append(labels | _over_seeds(seeds))
                advance(len(cells), "")
    return {"format": FORMAT, "cells": cells, "runs": runs, "warnings": warnings}


def _over_seeds(seeds: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    measure = "win_share" if seeds[0]["opponent"] else "mean_score"
    values = np.array([seed[measure] for seed in seeds])
    # One seed, or seeds that all agree, say nothing of how the next one may differ.
    interval = mean_interval(values, _POSSIBLE[measure]) if np.ptp(values) else None
    return {"measure": measure, "seeds": len(seeds), "mean": float(values.mean()), "ci": interval}


def _experiments(
    sources: Iterable[Path], settings: Mapping[str, Any]
) -> dict[tuple[str, str], Experiment]:
    experiments: dict[tuple[str, str], Experiment] = {}
    for folder in _finished_runs(sources):
        with located(str(folder)):
            ran = RunFolder(folder).config_that_ran() or load(folder / "config.yaml")
            config = ran.with_settings(settings)
            # Only the env is needed, and the algorithm may be one that cannot be imported here.
            task = Task(load(config.model_dump(include=_OF_THE_TASK)))
        labels = task.labels() | {"algorithm": config.algorithm}
        labels |= RunFolder(folder).summary().get("labels", {})
        key = labels["task"], labels["algorithm"]
        _, first, folders = experiments.setdefault(key, Experiment(task, config, {}))
        if config.seed in folders or (differing := _difference(first, config)):
            why = "have the same seed" if config.seed in folders else f"differ in {differing}"
            raise InputError(
                f"{folder} and {folders.get(config.seed, next(iter(folders.values())))} {why}, so "
                f"they are not seeds of {key[1]} on {key[0]}: evaluate them apart"
            )
        folders[config.seed] = folder
    if not experiments:
        raise InputError("none of the runs is finished and has an agent file")
    return experiments


def _difference(one: Config, other: Config) -> str | None:
    first, second = (settings_of(config.model_dump(mode="json")) for config in (one, other))
    return next((key for key in first | second if first.get(key) != second.get(key)), None)


def _finished_runs(sources: Iterable[Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for source in sources:
        if not (source.is_dir() and (folders := run_folders(source))):
            raise InputError(f"there is no run in or below {source}")
        for folder in folders:
            if not RunFolder(folder).is_finished():
                warn(f"{folder} is left out, as it is not finished")
            elif not any((folder / name).is_file() for name in AGENT_FILES):
                warn(f"{folder} is left out, as it has no agent file")
            else:
                found.setdefault(folder.resolve(), folder)
    return list(found.values())
