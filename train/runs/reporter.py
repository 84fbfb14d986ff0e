"""Evaluating a learner as it goes, and writing down how it does."""

import contextlib
import copy
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from dicegym.agents.neural.network import Network
from dicegym.agents.neural.onnx_agent import OnnxAgent
from dicegym.common.errors import InputError, MissingExtraError, invalid_value, located
from dicegym.common.notices import warn
from dicegym.common.progress import Advance
from dicegym.train.agent_files import as_file
from .code_digest import digests_of_a_run
from .defaults import in_effect
from .evaluation import Evaluator, evaluator_of, evaluator_under
from .run_folder import RunFolder
from .task import Task

Watch = Callable[[Mapping[str, Any]], None]
"""Gets each evaluation but the last, with its `steps`."""

_MEASURES: tuple[str, ...] = (
    "win_rate",
    "win_share",
    "mean_score",
    "regret",
    "exploitability",
    "optimum",
)
_MEASURES += ("share_of_optimum",)
_OUR_COLUMNS = {"steps", "seconds", "env_seconds", "illegal_rate", "games_played"}
_OUR_COLUMNS |= {name + end for name in _MEASURES for end in ("", "_low", "_high")}


def _columns(evaluation: Mapping[str, Any]) -> dict[str, float]:
    columns = {}
    for name, value in evaluation.items():
        if (stem := name.removesuffix("_ci")) != name:
            columns[f"{stem}_low"], columns[f"{stem}_high"] = value
        else:
            columns[name] = value
    return columns


def _checked_metrics(metrics: Mapping[str, Any]) -> dict[str, float]:
    checked = {}
    for name, value in metrics.items():
        if name.lower().rpartition("/")[2] in _OUR_COLUMNS:
            raise InputError(f"report(): {name} is one of the run's own columns")
        if not re.fullmatch(r"\w[\w ./+=-]{0,80}", name):  # Nor can it be a spreadsheet's formula.
            raise invalid_value("a metric's name", name, "letters, digits and _ . / + = -")
        try:
            checked[name] = float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, RuntimeError):
            raise invalid_value(f"the metric {name}", value, "one number") from None
    return checked


class Reporter:
    """`state` is all that it needs to resume from a checkpoint."""

    def __init__(self, task: Task, watch: Watch | None, warnings: list[str]) -> None:
        self._collected = warnings
        self._watch = watch
        self._task = task
        self._evaluate = evaluator_of(task)
        self._extra: dict[str, Evaluator] = {}
        for name, extra in task.config.evaluation.extra.items():
            with located(f"evaluation.extra.{name}"):
                self._extra[name] = evaluator_under(task, **dict(extra))
        self._extra_evaluations: dict[str, dict[str, Any]] = {}
        self._evaluation: dict[str, Any] = {}
        self._note = ""
        self.state: dict[str, Any] = {"steps": 0, "seconds": 0.0, "resumes": 0, "metrics": []}

    def start(self, folder: RunFolder, advance: Advance, state: dict[str, Any] | None) -> None:
        self._folder, self._advance = folder, advance
        self._digests = digests_of_a_run(self._task.config)
        if state is not None:
            self.state = {**state, "resumes": state["resumes"] + 1}
            if self._evaluate.has_regret and "regret" not in state["metrics"][-1]:
                self._evaluate.has_regret = False
                warn("the run began without regret, and goes on without it")
        self._started = time.perf_counter() - self.state["seconds"]

    def warnings(self) -> list[str]:
        """Those of the whole run, also from before it was resumed."""
        self.state["warnings"] = [*dict.fromkeys(self.state.get("warnings", []) + self._collected)]
        return list(self.state["warnings"])

    def is_due(self, steps: int) -> bool:
        config = self._task.config
        stretch = config.steps / config.evaluation.times
        return not self.state["metrics"] or bool(steps // stretch > self.state["steps"] // stretch)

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
        """Adds a row to the metrics, and returns its figures. In a `hurry`, nothing is graded."""
        figures = _checked_metrics(own_metrics or {})
        self.state["own_metrics"] = [*dict.fromkeys([*self.state.get("own_metrics", []), *figures])]
        self._evaluation = self._figures_of(self._evaluate, agent)
        if self._task.config.evaluation.exploitability == "every" and not hurry:
            with self._clock_stopped():
                # More threads would slow the runs beside this one, whose times count.
                self._evaluation |= self._evaluate.exploitability(agent, self._task.config.threads)
        figures = _columns(self._evaluation) | figures
        for name, evaluate in self._extra.items():
            result = self._figures_of(evaluate, agent)
            figures |= {f"{name}/{column}": value for column, value in _columns(result).items()}
            known = {"opponent": evaluate.opponent, **evaluate.optimum}
            self._extra_evaluations[name] = known | result
        self._clock = {
            "steps": steps,
            "seconds": round(time.perf_counter() - self._started, 3),
            "env_seconds": env_seconds and round(env_seconds, 3),
            "illegal_rate": illegal_rate,
        }
        earlier = [row for row in self.state["metrics"] if row["steps"] < steps]
        # Metrics of the user's that were reported at this very step stay.
        same: Any = next((row for row in self.state["metrics"] if row["steps"] == steps), {})
        row = same | self._clock | figures | {"games_played": games_played}
        self.state |= {**self._clock, "games_played": games_played, "metrics": [*earlier, row]}
        return figures

    def _figures_of(self, evaluate: Evaluator, agent: Any) -> dict[str, Any]:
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
                if self._folder.checkpoints()
                else "it keeps the figures"
            )
            self._folder.drop_agent()
            warn(f"the run writes no agent file ({error}): {kept}")
        else:
            self._folder.write_agent(stored, self.state["steps"])

    def evaluation(self) -> dict[str, Any]:
        """The last one, as run.json has it."""
        extra = {"extra": self._extra_evaluations} if self._extra else {}
        return copy.deepcopy({"opponent": self._evaluate.opponent, **self._evaluation, **extra})

    def write(self, agent: Any, status: str, watch: bool = True) -> None:
        config, figures = self._task.config, self._evaluation
        opponent = self._evaluate.opponent
        for evaluator in (self._evaluate, *self._extra.values()) if status == "finished" else ():
            evaluator.warn_of_cut_off_games()
        final = self._evaluate.optimum
        is_ungraded = config.evaluation.exploitability and "exploitability" not in figures
        if status == "finished" and is_ungraded:
            final = self._evaluate.exploitability(agent)
        summary = {
            "status": status,
            **{key: getattr(config, key) for key in ("game", "algorithm", "seed")},
            "labels": self._task.labels(),
            **self._clock,
            "resumes": self.state["resumes"],
            "evaluation": self.evaluation() | final,
            **({"metrics": own} if (own := self.state["own_metrics"]) else {}),
            "warnings": self.warnings(),
            "config": in_effect(config),
            **({"digests": self._digests} if self._digests else {}),
        }
        self._folder.write_results(summary, self.state["metrics"])
        self._note = f"mean score {figures['mean_score']:z.1f}"
        if opponent:
            self._note = f"wins {figures['win_rate']:.1%} against {opponent}"
        if "exploitability" in figures:
            self._note = f"exploitability {figures['exploitability']:z.3f}"
        self.show(self.state["steps"])
        if self._watch and watch and status == "running":
            self._watch({**figures, "opponent": opponent, "steps": self.state["steps"]})
