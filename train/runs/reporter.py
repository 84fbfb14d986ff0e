"""Evaluating a learner as it goes, and writing down how it does."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Mapping
from importlib import metadata
from typing import Any

from dicegym.agents.neural.network import Network
from dicegym.agents.neural.onnx_agent import OnnxAgent
from dicegym.common.errors import InputError, MissingExtraError, invalid_value, located
from dicegym.common.notices import warn
from dicegym.common.progress import Advance
from dicegym.train.agent_files import as_file
from .checkpoints import RunState
from .code_digest import digests_of_a_run
from .evaluation import Evaluator, evaluator_of, evaluator_under
from .measures import MEASURES, ranking_measure
from .record import EvaluationResult, RunRecord
from .run_folder import RunFolder
from .task import Task
from .task_env import labels_of

Watch = Callable[[int, EvaluationResult], None]
"""Gets the steps and the result of each evaluation but the last."""

_PACKAGES = ("dicegym", "numpy", "numba", "gymnasium", "pettingzoo", "torch", "stable-baselines3")
_OUR_COLUMNS = {
    *("steps", "seconds", "env_seconds", "illegal_rate", "games_played", "optimum"),
    *(name + end for name in MEASURES for end in ("", "_low", "_high")),
}


def _checked_metrics(metrics: Mapping[str, Any]) -> dict[str, float]:
    checked = {}
    for name, value in metrics.items():
        if name.lower().rpartition("/")[2] in _OUR_COLUMNS:
            raise InputError(f"report(): {name} is one of the run's own columns")
        if not re.fullmatch(r"\w[\w ./+=-]{0,80}", name):  # So it is no spreadsheet formula.
            raise invalid_value("a metric's name", name, "letters, digits and _ . / + = -")
        try:
            checked[name] = float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, RuntimeError):
            raise invalid_value(f"the metric {name}", value, "one number") from None
    return checked


class Reporter:
    """Evaluates an agent for either trainer, and writes the run's results."""

    def __init__(self, task: Task, watch: Watch | None, warnings: list[str]) -> None:
        self._task, self._watch, self._collected = task, watch, warnings
        self._evaluate = evaluator_of(task.config, task.env)
        self._extra: dict[str, Evaluator] = {}
        for name, extra in task.config.evaluation.extra.items():
            with located(f"evaluation.extra.{name}"):
                self._extra[name] = evaluator_under(task.config, task.env, **dict(extra))
        self._note = ""
        self.state = RunState()
        self.last_result = EvaluationResult()

    def start(self, folder: RunFolder, advance: Advance, resumed: RunState | None) -> None:
        self._folder, self._advance = folder, advance
        self._digests = digests_of_a_run(self._task.config)
        if resumed is not None:
            self.state = resumed
            self.state.resumes += 1
            if self._evaluate.has_regret and "regret" not in resumed.metrics[-1]:
                self._evaluate.has_regret = False
                warn("the run began without regret, and goes on without it")
        self._started = time.perf_counter() - self.state.seconds

    def warnings(self) -> list[str]:
        """List the warnings of the whole run, also those from before it was resumed."""
        self.state.warnings = [*dict.fromkeys(self.state.warnings + self._collected)]
        return list(self.state.warnings)

    def is_due(self, steps: int) -> bool:
        config = self._task.config
        stretch = config.steps / config.evaluation.times
        return not self.state.metrics or bool(steps // stretch > self.state.steps // stretch)

    def show(self, steps: int) -> None:
        self._advance(steps, self._note)

    def evaluate(
        self,
        agent: Any,
        steps: int,
        env_seconds: float | None,
        illegal_rate: float | None,
        games_played: int | None,
        own_metrics: Mapping[str, Any] | None = None,
        hurry: bool = False,
    ) -> dict[str, float]:
        """Add a row to the metrics, and return its figures. In a `hurry`, nothing is graded."""
        state, config = self.state, self._task.config
        own = _checked_metrics(own_metrics or {})
        state.own_metrics = [*dict.fromkeys([*state.own_metrics, *own])]
        has_default_games = not config.evaluation.games_given
        evaluators = self._evaluate, *self._extra.values()
        if has_default_games and any(each.asks_a_model(agent) for each in evaluators):
            raise InputError("give evaluation.games, since each game calls a language model")
        result = self._result_of(self._evaluate, agent)
        if config.evaluation.exploitability == "every" and not hurry:
            with self._clock_stopped():
                # More threads would slow the runs beside this one, whose times count.
                result = result.with_figures(self._evaluate.exploitability(agent, config.threads))
        if config.evaluation.grade and not hurry:
            with self._clock_stopped():
                result = result.with_figures(self._evaluate.share_lost(agent))
        extra = {name: self._result_of(evaluate, agent) for name, evaluate in self._extra.items()}
        self.last_result = result.model_copy(update={"extra": extra})
        figures = self.last_result.columns() | own

        state.steps, state.seconds = steps, round(time.perf_counter() - self._started, 3)
        state.env_seconds = env_seconds and round(env_seconds, 3)
        state.illegal_rate, state.games_played = illegal_rate, games_played
        # The user's metrics that were reported at this very step stay.
        row = next((row for row in state.metrics if row["steps"] == steps), {})
        row = row | state.clock() | figures | {"games_played": games_played}
        state.metrics = [*(earlier for earlier in state.metrics if earlier["steps"] < steps), row]
        return figures

    def _result_of(self, evaluate: Evaluator, agent: Any) -> EvaluationResult:
        with self._clock_stopped() if evaluate.reads_solutions else contextlib.nullcontext():
            return evaluate(agent)

    @contextlib.contextmanager
    def _clock_stopped(self) -> Iterator[None]:
        before = time.perf_counter()
        yield
        self._started += time.perf_counter() - before

    def keep(self, agent: Any, facts: dict[str, Any]) -> None:
        """Write the agent that was just evaluated, or say why no file can hold it."""
        try:
            is_stored = isinstance(agent, Network | OnnxAgent)
            stored = agent if is_stored else as_file(agent, facts, lambda: self._task.probe)
        except (InputError, MissingExtraError) as error:
            kept = (
                "checkpoints/ has the model"
                if self._folder.checkpoints.paths()
                else "it keeps the figures"
            )
            self._folder.drop_agent()
            warn(f"the run writes no agent file ({error}): {kept}")
        else:
            self._folder.write_agent(stored, self.state.steps)

    def write(self, agent: Any, status: str, watch: bool = True) -> None:
        """Write run.json and metrics.csv. A finished run's agent is graded first, if it is due."""
        config, state, result = self._task.config, self.state, self.last_result
        if status == "finished":
            for evaluator in (self._evaluate, *self._extra.values()):
                evaluator.warn_of_cut_off_games()
            if config.evaluation.exploitability and "exploitability" not in result.figures:
                result = result.with_figures(self._evaluate.exploitability(agent))
        record = RunRecord(
            status=status,
            game=config.game,
            algorithm=config.algorithm,
            seed=config.seed,
            labels=labels_of(config, self._task.env),
            **state.clock(),
            resumes=state.resumes,
            evaluation=result,
            metrics=state.own_metrics,
            warnings=self.warnings(),
            config=config,
            digests=self._digests,
            versions={name: metadata.version(name) for name in _PACKAGES},
        )
        self._folder.write_results(record, state.metrics)
        measure = ranking_measure(result.figures)
        self._note = f"{measure.title} {result.figures[measure.name].value:z.3f}"
        self._note += f" against {result.opponent}" if measure.needs_opponent else ""
        self.show(state.steps)
        if self._watch and watch and status == "running":
            self._watch(state.steps, result)
