"""Pooling runs as the seeds of experiments. `report` and `evaluate` both group their runs here.

An experiment is one algorithm on one task. Runs are grouped by their labels, and a label that
stands for two different things is refused.
"""

import itertools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from dicegym.arena.intervals import Interval, mean_interval
from dicegym.common.errors import InputError
from dicegym.common.imports import is_import_path
from dicegym.common.jit import Array
from .differences import Difference, differences
from .roles import OF_AN_EXPERIMENT, Role


class RunName(NamedTuple):
    """What tells a run from all others in a report."""

    task: str
    algorithm: str
    seed: int


class Poolable(Protocol):
    """What `pool` needs to know of a finished run."""

    @property
    def name(self) -> RunName: ...

    @property
    def settings(self) -> Mapping[str, object]:
        """Its config by dotted keys. It is empty for a run that has no config."""

    @property
    def digests(self) -> Mapping[str, str]: ...


_Run = TypeVar("_Run", bound=Poolable)


@dataclass(frozen=True)
class Experiment(Generic[_Run]):
    """The seeds of one algorithm on one task."""

    task: str
    algorithm: str
    runs: list[_Run]
    """The finished runs, in the order of their seeds. It is empty if none has finished."""
    missing_seeds: list[int]
    """The seeds that were planned, but have failed or have not finished."""

    @property
    def planned(self) -> int:
        return len(self.runs) + len(self.missing_seeds)

    def seeds_text(self, count: int | None = None) -> str:
        """Write "5", or "2 of 5" if a figure comes from fewer seeds than were planned."""
        return seeds_text(len(self.runs) if count is None else count, self.planned)


def seeds_text(count: int, planned: int) -> str:
    return str(count) if count == planned else f"{count} of {planned}"


def pool(finished: Iterable[_Run], planned: Iterable[RunName]) -> list[Experiment[_Run]]:
    """Group runs into experiments, in the order in which their labels first appear.

    Args:
        finished: The runs that have results.
        planned: Further runs that were meant to have results. A planned run is not missing if a
            finished run has its name, as after a second try in another folder.
    """
    seeds: dict[tuple[str, str], dict[int, _Run]] = {}
    by_task: dict[str, list[_Run]] = {}
    for run in finished:
        task, algorithm, seed = run.name
        by_task.setdefault(task, []).append(run)
        if seeds.setdefault((task, algorithm), {}).setdefault(seed, run) is not run:
            raise InputError(
                f"there is a second run of {algorithm} on {task} with seed {seed}: give only one "
                "of the two, or tell them apart by the labels in run.json"
            )
    missing: dict[tuple[str, str], set[int]] = {}
    for task, algorithm, seed in planned:
        if seed not in seeds.setdefault((task, algorithm), {}):
            missing.setdefault((task, algorithm), set()).add(seed)
    experiments = [
        Experiment(*labels, [runs[seed] for seed in sorted(runs)], sorted(missing.get(labels, ())))
        for labels, runs in seeds.items()
    ]
    for experiment in experiments:
        _check_one_experiment(experiment.runs)
    for runs in by_task.values():
        _check_one_task(runs)
    return experiments


def interval_over_seeds(values: Array, possible: tuple[float, float]) -> Interval | None:
    """Return Student's interval for the seeds' mean, cut to the values that are `possible`.

    A single seed, or seeds that all agree, say nothing of how far the next seed may differ, so
    they give no interval.
    """
    return mean_interval(values, possible) if np.ptp(values) > 1e-12 else None


def first_difference(one: Poolable, other: Poolable, roles: Collection[Role]) -> Difference | None:
    """Find the first key with one of these roles in which two runs are known to differ."""
    if not (one.settings and other.settings):
        return None
    return next(iter(differences(one.settings, other.settings, roles)), None)


def _changed_between(one: Poolable, other: Poolable) -> list[str]:
    """List the agent files and modules that both runs name, and that changed between them."""
    return [name for name, ours in one.digests.items() if other.digests.get(name, ours) != ours]


def _check_one_experiment(runs: Iterable[Poolable]) -> None:
    for one, other in itertools.combinations(runs, 2):
        task, algorithm, seed = one.name
        seeds = f"seeds {seed} and {other.name.seed} of {algorithm} on {task}"
        if difference := first_difference(one, other, OF_AN_EXPERIMENT):
            raise InputError(
                f"{seeds} differ in {difference}, so they are not one experiment: give only one "
                "kind, or tell them apart by the labels in run.json"
            )
        if changed := _changed_between(one, other):
            raise InputError(
                f"{changed[0]} changed between {seeds}, so they are not one experiment: give only "
                "one kind or, if the change cannot matter, delete `digests` from their run.json"
            )


def _check_one_task(runs: Iterable[Poolable]) -> None:
    """Refuse runs that share a task's label, but play other games or meet other opponents."""
    # Seeds mostly have equal settings and digests, so one run of each kind is enough to compare.
    kinds: dict[str, Poolable] = {}
    for run in runs:
        kinds.setdefault(repr(({**run.settings, "seed": 0}, run.digests)), run)
    for one, other in itertools.combinations(kinds.values(), 2):
        task, first, second = one.name.task, one.name.algorithm, other.name.algorithm
        if difference := first_difference(one, other, [Role.TASK]):
            raise InputError(
                f"one label is one task, but on {task} the runs of {first} and of {second} differ "
                f"in {difference}: give only one kind, or change labels.task in run.json"
            )
        # Only an opponent's file counts. Its module may also hold algorithms, and grow with them.
        opponent = str(one.settings.get("evaluation.opponent"))
        if opponent in _changed_between(one, other) and not is_import_path(opponent):
            raise InputError(
                f"runs of {task} measure different things: {opponent} was another agent for seed "
                f"{one.name.seed} of {first} than for seed {other.name.seed} of {second}"
            )
