"""Pooling runs as the seeds of experiments. `report` and `evaluate` both group their runs here.

An experiment is one algorithm on one task. Runs are grouped by their task and algorithm labels.
It is an error if runs with the same label differ in their task or their settings.
"""

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from dicegym.arena.intervals import Interval, mean_interval
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.common.imports import is_import_path
from dicegym.common.notices import warn
from dicegym.train.config.roles import OF_AN_EXPERIMENT, Role
from dicegym.train.digests.code_digest import changed_between
from .known_settings import KnownSettings

SEEDS_AGREE = 1e-12
"""Results that differ by no more than this count as equal."""
_GIVE_ONE_KIND = "leave out one of the two groups of runs, or relabel it in its run.json files"
_ACCEPT = (
    "Leave out the runs of one version. Or, if the change does not matter, add --accept-changes to "
    "this command or to the benchmark (in Python, accept_changes=True)"
)


class RunName(NamedTuple):
    """The task, algorithm and seed, which identify a run within a report."""

    task: str
    algorithm: str
    seed: int


class Poolable(Protocol):
    """What `pool` needs to know of a finished run."""

    @property
    def name(self) -> RunName: ...

    @property
    def settings(self) -> KnownSettings: ...

    @property
    def digests(self) -> Mapping[str, str]:
        """The digests of the code and the agent files in the run's config, when the run began."""

    @property
    def accepted_digests(self) -> Mapping[str, str]:
        """The digests of the later versions that the user accepted in their place."""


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

    @cached_property
    def settings(self) -> list[KnownSettings]:
        """The distinct settings among the seeds. Only partial configs can give several."""
        return list({run.settings.experiment_key: run.settings for run in self.runs}.values())

    def seeds_text(self, count: int | None = None) -> str:
        """Write "5", or "2 of 5" if a figure comes from fewer seeds than were planned."""
        return seeds_text(len(self.runs) if count is None else count, self.planned)


def seeds_text(count: int, planned: int) -> str:
    return str(count) if count == planned else f"{count} of {planned}"


def pool(
    finished: Iterable[_Run], planned: Iterable[RunName], accept_changes: bool
) -> list[Experiment[_Run]]:
    """Group runs into experiments, in the order in which their labels first appear.

    Args:
        finished: The runs that have results.
        planned: Further runs that were meant to have results. A planned run is not missing if a
            finished run has its name, as after a second try in another folder.
        accept_changes: Whether runs may differ in the versions of the user's code.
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
        _check_one_version(experiment.runs, accept_changes)
    for runs in by_task.values():
        _check_one_task(runs)
        _check_one_opponent(runs, accept_changes)
    return experiments


def interval_over_seeds(values: Array, possible: tuple[float, float]) -> Interval | None:
    """Return Student's interval for the seeds' mean, cut to the values that are `possible`.

    A single seed, or seeds that all agree, say nothing of how far the next seed may differ, so
    they give no interval.
    """
    return mean_interval(values, possible) if np.ptp(values) > SEEDS_AGREE else None


def _pairs(kinds: Iterable[tuple[Hashable, Poolable]]) -> Iterable[tuple[Poolable, Poolable]]:
    """Group the runs by the key that comes with each, and pair up the groups' first runs.

    Runs with equal keys are known to agree, so one run can stand for its group.
    """
    firsts: dict[Hashable, Poolable] = {}
    for kind, run in kinds:
        firsts.setdefault(kind, run)
    return itertools.combinations(firsts.values(), 2)


def _check_one_experiment(runs: Sequence[Poolable]) -> None:
    for one, other in _pairs((run.settings.experiment_key, run) for run in runs):
        if difference := one.settings.difference(other.settings, OF_AN_EXPERIMENT):
            raise InputError(
                f"{_seeds_named([one, other])} differ in {difference}, so they are not one "
                f"experiment: {_GIVE_ONE_KIND}"
            )


def _check_one_task(runs: Sequence[Poolable]) -> None:
    """Refuse runs that share a task's label, but play other games or meet other opponents."""
    for one, other in _pairs((run.settings.task_key, run) for run in runs):
        # Runs whose task keys differ may differ only in their step budgets, as a short trial run
        # does. They still have the same task, so only the keys with the role `TASK` are compared.
        if difference := one.settings.difference(other.settings, [Role.TASK]):
            raise InputError(
                f"one label is one task, but on {one.name.task} the runs of {one.name.algorithm} "
                f"and of {other.name.algorithm} differ in {difference}: {_GIVE_ONE_KIND}"
            )


def _check_one_version(runs: Sequence[Poolable], accept_changes: bool) -> None:
    """Refuse seeds of different code unless that was accepted, and say which seeds ran which."""
    for one, other in _pairs((repr(_latest_digests(run)), run) for run in runs):
        for name in changed_between(_latest_digests(one), _latest_digests(other)):
            if not accept_changes:
                raise InputError(
                    f"{name} changed between {_seeds_named([one, other])}, so they are not one "
                    f"experiment. {_ACCEPT}"
                )
            alike = [run for run in runs if run.digests.get(name) == one.digests.get(name)]
            warn(f"One version of {name} ran in {_seeds_named(alike)}, and another in other seeds.")
    for name in sorted({name for run in runs for name in run.accepted_digests}):
        earlier = _seeds_named([run for run in runs if name in run.accepted_digests])
        warn(f"{earlier[0].upper()}{earlier[1:]} came before a change to {name}.")


def _check_one_opponent(runs: Sequence[Poolable], accept_changes: bool) -> None:
    """Refuse runs whose evaluation opponents have one name, but were different agents."""
    for one, other in _pairs((repr((run.digests, run.accepted_digests)), run) for run in runs):
        opponent = str(one.settings.values.get("evaluation.opponent"))
        # An edit to an opponent's code may leave its play unchanged, so the user can accept the
        # edit. A changed agent file is always a different opponent.
        is_code = is_import_path(opponent)
        ours, theirs = (_latest_digests(run) if is_code else run.digests for run in (one, other))
        if opponent not in changed_between(ours, theirs):
            continue
        runs_named = f"for {_seeds_named([one])} than for {_seeds_named([other])}"
        if is_code and accept_changes:
            warn(f"The opponent {opponent} had other code {runs_named}.")
            continue
        fault = f"{opponent} was another agent {runs_named}"
        advice = _ACCEPT if is_code else "Leave out the runs against one of the two agents"
        raise InputError(f"runs of {one.name.task} measure different things: {fault}. {advice}")


def _latest_digests(run: Poolable) -> dict[str, str]:
    return {**run.digests, **run.accepted_digests}


def _seeds_named(runs: Sequence[Poolable]) -> str:
    """Write "seed 0 of mine on duel", or "seeds 0, 1 and 2 of mine on duel"."""
    *others, last = (str(run.name.seed) for run in runs)
    seeds = f"seeds {', '.join(others)} and {last}" if others else f"seed {last}"
    return f"{seeds} of {runs[0].name.algorithm} on {runs[0].name.task}"
