"""One finished run, from its record and its `metrics.csv`."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

from dicegym.common.errors import InputError
from dicegym.common.schema import validate
from dicegym.experiments.finding import name_of_run
from dicegym.train.results.measures import MEASURES
from dicegym.train.results.record import EvaluationResult, RunRecord
from .metrics_csv import MetricsFile
from .reported_run import EXPECTED_SCORE, FURTHER_MEASURES, ReportedRun, Series

Data = dict[str, object]


def read_run(record: RunRecord, folder: Path) -> tuple[ReportedRun, list[str]]:
    """Return the run, and the warnings about it."""
    if not (name := name_of_run(record)):
        raise InputError("run.json needs labels with a task and an algorithm")
    reader, final = _Reader(record, folder), record.evaluation
    steps, curve = reader.main_curve()
    run = {
        **name._asdict(),
        "measure": _title(final),
        "steps": steps,
        "curve": [_as_stored(value, final) for value in curve],
        "seconds": reader.seconds(steps),
        "games": reader.games(steps),
        "optimum": final.optimum,
        "illegal_rate": record.illegal_rate,
        "finals": {n: final.figures[n].value for n in FURTHER_MEASURES if n in final.figures},
        "curves": reader.other_measures(final),
        "metrics": reader.own_metrics(),
        "extra": reader.extras(steps[-1]),
        "sweep": record.config and record.config.labels.sweep,
        "config": record.config,
        "digests": record.digests,
        "accepted_digests": record.accepted_digests,
        "own_opponents": record.own_opponents,
    }
    return validate(ReportedRun, run), reader.caveats


def _title(result: EvaluationResult) -> str:
    """Name an evaluation's main measure as a report does."""
    if result.optimum is not None:
        return EXPECTED_SCORE.title
    title = result.main_measure.title
    return f"{title} against {result.opponent}" if result.opponent else title


def _as_stored(value: float, result: EvaluationResult) -> float:
    """Turn a regret into an expected score, and leave any other measure as it is."""
    return round(value if result.optimum is None else result.optimum - value, 6)


def _unless_all_missing(values: list[float | None]) -> list[float | None] | None:
    return values if any(value is not None for value in values) else None


class _Reader:
    """Reads a run's metrics.csv. A faulty main curve is an error, and other faulty columns are
    left out with a warning.
    """

    def __init__(self, record: RunRecord, folder: Path) -> None:
        self.caveats = list(record.warnings)
        self._record, self._main = record, record.evaluation.main_measure.name
        self._file = MetricsFile(folder / "metrics.csv", self._main)
        self._steps, self._evaluations = self._file.steps(), self._file.column(self._main)

    def main_curve(self) -> tuple[list[float], list[float]]:
        """Return the steps and the values of the rows that have the main measure."""
        record, values = self._record, self._evaluations
        if values.empty:
            raise InputError(f"the column {self._main} of metrics.csv is empty")
        for name, column in {"steps": self._steps, self._main: values}.items():
            for line in values.index:
                if not math.isfinite(column.get(line, math.nan)):
                    raise InputError(f"{name} in line {line} of metrics.csv must be a number")
        steps, curve = self._steps[values.index].tolist(), values.tolist()
        if record.steps and record.steps > steps[-1]:
            # metrics.csv can end early: a run cannot write to it while a spreadsheet has it open.
            caveat = f"metrics.csv ends at step {steps[-1]:,.0f} of {record.steps:,}"
            if last := record.evaluation.figures.get(self._main):
                self.caveats.append(f"{caveat}, so the last evaluation is taken from run.json.")
                return [*steps, record.steps], [*curve, last.value]
            self.caveats.append(f"{caveat}, so its last row may not be the run's result.")
        return steps, curve

    def seconds(self, steps: list[float]) -> list[float | None] | None:
        """Return the time of each evaluation, counted from the one at step 0 if there is one."""
        times = self._at_evaluations("seconds")
        if len(times) < len(steps):  # The last evaluation is from run.json.
            last = self._record.seconds
            times.append(last and max(filter(None, [*times, last])))
        # The time before the first evaluation goes to compiling and loading, and varies by run.
        start = (steps[0] == 0 and times[0]) or 0
        return _unless_all_missing([None if time is None else time - start for time in times])

    def games(self, steps: list[float]) -> list[float | None] | None:
        games: list[float | None] = []
        with self._or_left_out("the column games_played"):
            games = self._at_evaluations("games_played")
        return _unless_all_missing(games + [None] * (len(steps) - len(games)))

    def _at_evaluations(self, name: str) -> list[float | None]:
        cells = self._file.column(name).to_dict() if self._file.has(name) else {}
        values = (cells.get(line, math.nan) for line in self._evaluations.index)
        return [value if math.isfinite(value) else None for value in values]

    def other_measures(self, result: EvaluationResult, prefix: str = "") -> dict[str, Series]:
        """Read the columns of an evaluation's measures other than its main one."""
        found = {}
        for name in MEASURES:
            if name != result.main_measure.name and self._file.has(prefix + name):
                with self._or_left_out(f"the column {prefix}{name}"):
                    if series := self._series(prefix + name, keep_gaps=False):
                        found[name] = series
        return found

    def own_metrics(self) -> dict[str, Series]:
        found = {}
        for name in self._record.metrics:
            with self._or_left_out(f"the metric {name}"):
                series = self._series(name, keep_gaps=True)
                if not series or all(value is None for value in series.values):
                    raise InputError("it has no finite value")
                if series.values[-1] is None:
                    self.caveats.append(f"the metric {name} ends as NaN or infinite.")
                found[name] = series
        return found

    def extras(self, end: float) -> dict[str, Data]:
        """Read the extra agents and the extra evaluations. `end` is the run's last step."""
        found: dict[str, Data] = {}
        for name, result in self._record.evaluation.extra.items():
            with self._or_left_out(f"the evaluation {name}"):
                column, curves = result.main_measure.name, self.other_measures(result, f"{name}/")
                if series := self._series(f"{name}/{column}", keep_gaps=False):
                    curves[column] = series
                for measure, figure in result.figures.items():
                    curves[measure] = Series.ending_in(curves.get(measure), end, figure.value)
                if not (main := curves.pop(column, None)) or end not in main.steps:
                    raise InputError("it has no result at the run's last step")
                found[name] = {
                    "column": column if result.optimum is None else EXPECTED_SCORE.name,
                    "measure": _title(result),
                    "optimum": result.optimum,
                    "steps": main.steps,
                    "values": [None if v is None else _as_stored(v, result) for v in main.values],
                    "is_agent": name in self._record.extra_agents,
                    "curves": curves,
                }
        return found

    def _series(self, name: str, keep_gaps: bool) -> Series | None:
        """Read a column's filled cells.

        NaN and infinity become `None` if `keep_gaps` is true, and are skipped otherwise.
        """
        cells = self._file.column(name).items()
        values = {line: x if math.isfinite(x) else None for line, x in cells}
        values = {line: x for line, x in values.items() if keep_gaps or x is not None}
        if not (steps := self._steps.reindex(values)).notna().all():
            raise InputError("it has a value in a row without steps")
        data = {"steps": steps.tolist(), "values": list(values.values())}
        return validate(Series, data) if values else None

    @contextlib.contextmanager
    def _or_left_out(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.caveats.append(f"{what} is left out: {error}.")
