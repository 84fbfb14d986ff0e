"""Which tasks and algorithms a report shows, and in which order."""

from collections.abc import Collection, Iterable
from typing import TypeGuard

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from .reported_run import ReportedRun, Seeds


class _Names:
    """The names of tasks, or of algorithms: those the user picked, and those in the sources."""

    def __init__(self, kind: str, picked: object) -> None:
        self.kind = kind
        self.known: dict[str, None] = {}
        self.picked: list[str] = []
        if picked is not None:
            names = list(picked) if _is_several(picked) else [picked]
            if not names or not all(isinstance(name, str) for name in names):
                raise invalid_value(f"{kind}s", picked, "a name, or a list of one or more names")
            self.picked = [str(name) for name in names]

    def check_known(self) -> None:
        """Refuse a picked name that no source has.

        Letter case is ignored, unless two of the sources' names differ only in case.
        """
        for place, name in enumerate(self.picked):
            alike = [known for known in self.known if known.lower() == name.lower()]
            self.picked[place] = alike[0] if len(alike) == 1 else name
        checks.known_keys(self.kind, self.picked, self.known)

    def wants(self, name: str) -> bool:
        return not self.picked or name in self.picked

    def in_order(self, names: Collection[str]) -> list[str]:
        return [name for name in dict.fromkeys(self.picked or self.known) if name in names]


def _is_several(names: object) -> TypeGuard[Iterable[object]]:
    return isinstance(names, Iterable) and not isinstance(names, str)


class Selection:
    """The tasks and algorithms that the user has picked for a report.

    If the user has picked none, all are shown, in the order in which they were passed to `meet`.
    """

    def __init__(self, tasks: object = None, algorithms: object = None) -> None:
        self._tasks, self._algorithms = _Names("task", tasks), _Names("algorithm", algorithms)

    def meet(self, task: str, algorithm: str) -> None:
        self._tasks.known[task] = self._algorithms.known[algorithm] = None

    def wants(self, task: str, algorithm: str) -> bool:
        return self._tasks.wants(task) and self._algorithms.wants(algorithm)

    def check_known(self) -> None:
        # With no finished run at all, `check_finished` gives a clearer error.
        if self._tasks.known:
            self._tasks.check_known()
            self._algorithms.check_known()

    def check_finished(self, runs: Collection[ReportedRun], reasons: list[str]) -> None:
        """Refuse a report without any finished run, or without one for a picked name."""
        tasks, algorithms = {run.task for run in runs}, {run.algorithm for run in runs}
        for names, present in ((self._tasks, tasks), (self._algorithms, algorithms)):
            if lacking := [name for name in names.picked if name not in present]:
                fault = f"none of the picked runs of the {names.kind} {lacking[0]} is finished"
                raise InputError(". ".join([fault, *reasons]))
        if not runs:
            raise InputError(". ".join(["none of the runs is finished", *reasons]))

    def algorithms(self, experiments: Iterable[Seeds]) -> list[str]:
        return self._algorithms.in_order({each.algorithm for each in experiments})

    def in_order(self, experiments: Collection[Seeds]) -> list[Seeds]:
        tasks = self._tasks.in_order({each.task for each in experiments})
        algorithms = self.algorithms(experiments)
        return sorted(
            experiments, key=lambda each: (tasks.index(each.task), algorithms.index(each.algorithm))
        )

    def notes(self) -> list[str]:
        return [
            f"The sources' other {names.kind}s were not asked for: {', '.join(others)}."
            for names in (self._tasks, self._algorithms)
            if (others := [name for name in names.known if not names.wants(name)])
        ]
