"""Evaluating a learner during its run, and writing the results into the run's folder."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Mapping
from importlib import metadata
from typing import Any

from dicegym.agents.neural.network import Network
from dicegym.agents.neural.onnx_agent import OnnxAgent
from dicegym.common import checks
from dicegym.common.errors import InputError, MissingExtraError, invalid_value, located
from dicegym.common.notices import warn
from dicegym.common.progress import Advance
from dicegym.train.config.config import EXTRA_NAME
from dicegym.train.digests.code_digest import run_digests
from dicegym.train.export.agent_files import as_file
from dicegym.train.results.checkpoints import RunState, Usage
from dicegym.train.results.evaluation import Evaluator, evaluator_of, evaluator_under
from dicegym.train.results.labels import labels_of
from dicegym.train.results.measures import MEASURES, ranking_measure
from dicegym.train.results.metrics_file import MetricsWriter, Row, read_metrics
from dicegym.train.results.record import RECORD_FILE, EvaluationResult, RunRecord
from dicegym.train.results.saved_agents import MAIN, AgentFile, SavedAgents
from .run_folder import RunFolder
from .task import Task

Watch = Callable[[int, EvaluationResult], None]
"""A callback that gets the step count and the result of each evaluation except the last."""
Agents = Mapping[str, object]
"""The agents of one evaluation: the run's own under the name `MAIN`, and any extra agents."""

_PACKAGES = ("dicegym", "numpy", "numba", "gymnasium", "pettingzoo", "torch", "stable-baselines3")
_OUR_COLUMNS = {
    *("steps", "seconds", "env_seconds", "illegal_rate", "games_played", "optimum"),
    *(name + end for name in MEASURES for end in ("", "_low", "_high")),
}


def checked_metrics(metrics: Mapping[str, object]) -> dict[str, float]:
    """Check the names of an algorithm's own metrics, and turn each value into a float."""
    checked = {}
    for name, value in metrics.items():
        if name.lower().rpartition("/")[2] in _OUR_COLUMNS:
            raise InputError(f"the metric {name} is one of the run's own columns: rename it")
        # A name must start with a letter, a digit or _, so that no spreadsheet reads it as a
        # formula.
        if not re.fullmatch(r"\w[\w ./+=-]{0,80}", name):
            raise invalid_value("a metric's name", name, "letters, digits and _ . / + = -")
        number: Any = value  # It may be an array or a tensor with one element.
        try:
            checked[name] = float(number.item() if hasattr(number, "item") else number)
        except (TypeError, ValueError, RuntimeError):
            raise invalid_value(f"the metric {name}", value, "one number") from None
    return checked


class Reporter:
    """Evaluates the agents of either kind of trainer, and writes the run's results.

    A trainer calls `start`, and then `evaluate`, `save_agents` and `write` for each evaluation.
    """

    def __init__(self, task: Task, watch: Watch | None, warnings: list[str]) -> None:
        self._task, self._watch, self._collected = task, watch, warnings
        self._evaluator = evaluator_of(task.config, task.env)
        self._extra_evaluators: dict[str, Evaluator] = {}
        for name, extra in task.config.evaluation.extra.items():
            with located(f"evaluation.extra.{name}"):
                self._extra_evaluators[name] = evaluator_under(task.config, task.env, **dict(extra))
        self._progress_note = ""
        self._results: dict[str, EvaluationResult] = {}
        self.state = RunState()

    def start(self, folder: RunFolder, advance: Advance) -> None:
        self._folder, self._advance = folder, advance
        config, record = self._task.config, folder.record()
        self._digests = run_digests(config)
        self._digests_if_continued = run_digests(config, record if record.status else None)
        self._metrics_file = MetricsWriter(folder.path)
        self._saved_agents = SavedAgents(folder.path)
        self._started = time.perf_counter()

    def resume(self, state: RunState) -> None:
        """Continue the curve and the clock from `state`.

        If the folder holds evaluations that `state` lacks, their rows and agents move to a backup.
        """
        self.state = state.model_copy(update={"resumes": state.resumes + 1})
        self._started -= state.seconds
        # If the run has already trained, keep the record of the code that it began with.
        if any(row["steps"] for row in state.metrics):
            self._digests = self._digests_if_continued
        stored = read_metrics(self._folder.path)
        self._metrics_file.expect(state.metrics)
        self._saved_agents.resume(_steps_of(stored + state.metrics), _steps_of(state.metrics))
        if self._evaluator.has_regret and state.metrics and "regret" not in state.metrics[-1]:
            self._evaluator.has_regret = False
            warn("the run began without regret, and goes on without it")

    def warnings(self) -> list[str]:
        """List the warnings of the whole run, also those from before it was resumed."""
        return [*dict.fromkeys(self.state.warnings + self._collected)]

    def is_due(self, steps: int) -> bool:
        """Tell whether the next evaluation is due after this many steps."""
        config = self._task.config
        period = config.steps / config.evaluation.times
        return not self.state.metrics or bool(steps // period > self.state.steps // period)

    def show_progress(self, steps: int) -> None:
        self._advance(steps, self._progress_note)

    def _show_grading(self, steps: int) -> None:
        """Say why the run's progress stands still. An exploitability can take a minute."""
        self._advance(steps, "computing the exploitability")

    @property
    def last_result(self) -> EvaluationResult:
        """The last evaluation. Its `extra` has the extra evaluations and the extra agents."""
        main = self._results[MAIN]
        others = {name: result for name, result in self._results.items() if name != MAIN}
        return main.model_copy(update={"extra": main.extra | others})

    def with_extra_agents(self, agent: object, extra_agents: object) -> Agents:
        """Return the main agent and the extra agents by name, after checking the names.

        An extra agent's name is used in a file name and in the columns of metrics.csv.
        """
        extra = checks.mapping("extra_agents", extra_agents)
        taken = {name.lower() for name in self._extra_evaluators}
        for name in extra:
            if not (isinstance(name, str) and re.fullmatch(EXTRA_NAME, name)):
                raise invalid_value("an extra agent's name", name, "letters, digits and _ . + = -")
            if name.lower() in taken:
                raise InputError(f"{name} is already the name of an extra agent or evaluation")
            taken.add(name.lower())
        return {MAIN: agent, **extra}

    def evaluate(
        self,
        agents: Agents,
        steps: int,
        usage: Usage,
        own_metrics: Mapping[str, object],
        skip_grades: bool = False,
    ) -> dict[str, float]:
        """Add a row to the metrics, and return its figures.

        `skip_grades` leaves out the slow measures, for a run that has been asked to stop.
        """
        state, own = self.state, checked_metrics(own_metrics)
        state.own_metrics = [*dict.fromkeys([*state.own_metrics, *own])]
        self._results = {MAIN: self._measure(agents[MAIN], steps, skip_grades)}
        # Evaluating extra agents does not count as training time, so that such a run does not seem
        # to learn more slowly.
        with self._clock_stopped():
            for name in _extra_names(agents):
                with located(f"the extra agent {name}"):
                    self._results[name] = self._measure(agents[name], steps, skip_grades)
        figures = self.last_result.columns() | own
        state.game_changed |= self._evaluator.game_changed

        state.steps, state.seconds = steps, round(time.perf_counter() - self._started, 3)
        state.env_seconds = usage.env_seconds and round(usage.env_seconds, 3)
        state.illegal_rate, state.games_played = usage.illegal_rate, usage.games_played
        # If this step was reported before, the algorithm's own metrics from then stay in the row.
        row = next((row for row in state.metrics if row["steps"] == steps), {})
        row = row | state.clock() | figures | {"games_played": usage.games_played}
        state.metrics = [*(earlier for earlier in state.metrics if earlier["steps"] < steps), row]
        return figures

    def _measure(self, agent: object, steps: int, skip_grades: bool) -> EvaluationResult:
        config, evaluator = self._task.config, self._evaluator
        result = self._play(evaluator, agent)
        if config.evaluation.exploitability == "every" and not skip_grades:
            self._show_grading(steps)
            with self._clock_stopped():
                # Use only the run's own threads. More would slow down other runs on this machine,
                # and distort their measured times.
                result = result.with_figures(evaluator.exploitability(agent, config.threads))
        if config.evaluation.grade and not skip_grades:
            with self._clock_stopped():
                result = result.with_figures(evaluator.share_lost(agent))
        extra = {name: self._play(each, agent) for name, each in self._extra_evaluators.items()}
        return result.model_copy(update={"extra": extra})

    def _play(self, evaluator: Evaluator, agent: object) -> EvaluationResult:
        with self._clock_stopped() if evaluator.reads_solutions else contextlib.nullcontext():
            return evaluator(agent)

    def grade_last_agents(self, agents: Agents) -> None:
        """Add the exploitability to the last evaluation, if the config asks for it."""
        is_asked = self._task.config.evaluation.exploitability
        for name, result in self._results.items():
            if is_asked and "exploitability" not in result.figures:
                self._show_grading(self.state.steps)
                with self._clock_stopped():
                    grade = self._evaluator.exploitability(agents[name])
                self._results[name] = result.with_figures(grade)

    @contextlib.contextmanager
    def _clock_stopped(self) -> Iterator[None]:
        """Keep the time of this block out of the run's `seconds`."""
        elapsed = time.perf_counter() - self._started
        yield
        self._started = time.perf_counter() - elapsed

    def save_agents(self, agents: Agents, facts: dict[str, Any]) -> None:
        """Write the agents that were just evaluated. `facts` goes into each file's metadata."""
        files = {name: self._as_file(name, agent, facts) for name, agent in agents.items()}
        self._saved_agents.write(files, self.state.steps)

    def _as_file(self, name: str, agent: object, facts: dict[str, Any]) -> AgentFile | None:
        if isinstance(agent, Network | OnnxAgent):
            return agent
        try:
            return as_file(agent, facts, lambda: self._task.probe)
        except (InputError, MissingExtraError) as error:
            has_checkpoints = bool(self._folder.checkpoints.paths())
            kept = "checkpoints/ has the model" if has_checkpoints else "only metrics are kept"
            whose = "" if name == MAIN else f" for {name}"
            warn(f"the run writes no agent file{whose} ({error}): {kept}")
            return None

    def write(self, status: str, watch: bool = True) -> None:
        """Write metrics.csv, and then run.json, so that a finished run has all of its files."""
        config, state, result = self._task.config, self.state, self.last_result
        if status == "finished":
            for evaluator in (self._evaluator, *self._extra_evaluators.values()):
                evaluator.warn_of_cut_off_games()
        notice = self._metrics_file.write(state.metrics)
        record = RunRecord(
            status=status,
            game=config.game,
            algorithm=config.algorithm,
            seed=config.seed,
            labels=labels_of(config, self._task.env, state.game_changed),
            **state.clock(),
            resumes=state.resumes,
            evaluation=result,
            metrics=state.own_metrics,
            extra_agents=_extra_names(self._results),
            warnings=self.warnings() + ([notice] if notice else []),
            own_opponents=state.own_opponents,
            config=config,
            digests=self._digests.own,
            accepted_digests=self._digests.accepted,
            versions={name: metadata.version(name) for name in _PACKAGES},
        )
        record.write(self._folder.path / RECORD_FILE)
        self._progress_note = _progress_note(state.steps, result)
        self.show_progress(state.steps)
        if self._watch and watch and status == "running":
            self._watch(state.steps, result)


def _progress_note(steps: int, result: EvaluationResult) -> str:
    """Describe the latest evaluation, unless it was that of the untrained agent."""
    if not steps:
        return ""
    measure = ranking_measure(result.figures)
    opponent = f" against {result.opponent}" if measure.needs_opponent else ""
    return f"at step {steps:,}: {measure.title} {result.figures[measure.name].value:z.3f}{opponent}"


def _extra_names(by_agent: Mapping[str, object]) -> list[str]:
    return [name for name in by_agent if name != MAIN]


def _steps_of(rows: list[Row]) -> set[int]:
    return {row["steps"] for row in rows}
