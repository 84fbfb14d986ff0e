"""Evaluating a learner as it goes, and writing down how it does."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from dicegym.agents.loading import AGENT_FILE, name_of
from dicegym.agents.neural.network import Network
from dicegym.common import checks
from dicegym.common.notices import warn
from dicegym.common.progress import Advance
from dicegym.common.text import interpret, normalize
from .defaults import in_effect
from .evaluation import Evaluator
from .run_folder import RunFolder
from .task import Task

Watch = Callable[[Mapping[str, Any]], None]
"""Gets each evaluation but the last, with its `steps`."""


class Reporter:
    """`state` is all that it needs to resume from a checkpoint."""

    def __init__(self, task: Task, watch: Watch | None, warnings: list[str]) -> None:
        self._collected = warnings
        self._watch = watch
        self._task = task
        self._evaluate = Evaluator(task)
        self._evaluation: dict[str, Any] = {}
        self._note = ""
        self.state: dict[str, Any] = {"steps": 0, "seconds": 0.0, "resumes": 0, "metrics": []}

    def start(self, folder: RunFolder, advance: Advance, state: dict[str, Any] | None) -> None:
        self._folder, self._advance = folder, advance
        if state is not None:
            self.state = {**state, "resumes": state["resumes"] + 1}
            if self._evaluate.solution and "regret" not in state["metrics"][-1]:
                self._evaluate.solution = None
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
        self, agent: Any, steps: int, env_seconds: float | None, illegal_rate: float | None
    ) -> dict[str, float]:
        """Adds a row to the metrics, and returns the evaluation's part of it."""
        steps = checks.integer("steps", normalize(interpret(steps)), self.state["steps"])
        self._evaluation = self._evaluate(agent)
        figures = {}
        for name, value in self._evaluation.items():
            if name.endswith("_ci"):
                stem = name.removesuffix("_ci")
                figures[f"{stem}_low"], figures[f"{stem}_high"] = value
            else:
                figures[name] = value
        self._clock = {
            "steps": steps,
            "seconds": round(time.perf_counter() - self._started, 3),
            "env_seconds": env_seconds and round(env_seconds, 3),
            "illegal_rate": illegal_rate,
        }
        earlier = [row for row in self.state["metrics"] if row["steps"] < steps]
        self.state |= {**self._clock, "metrics": [*earlier, self._clock | figures]}
        return figures

    def write(self, agent: Any, status: str, watch: bool = True) -> None:
        config, figures = self._task.config, self._evaluation
        if isinstance(agent, Network):
            agent.save(self._folder.path / AGENT_FILE)
        else:
            kept = (
                "checkpoints/ has the model"
                if self._folder.checkpoints()
                else "it keeps the figures"
            )
            warn(f"the run writes no {AGENT_FILE}, which cannot hold a {name_of(agent)}: {kept}")
        opponent = config.evaluation.opponent if self._task.num_players > 1 else None
        final = self._evaluate.ground_truth(agent, status == "finished")
        summary = {
            "status": status,
            **{key: getattr(config, key) for key in ("game", "algorithm", "seed")},
            "labels": self._task.labels(),
            **self._clock,
            "resumes": self.state["resumes"],
            "evaluation": {"opponent": opponent, **figures, **final},
            "warnings": self.warnings(),
            "config": in_effect(config),
        }
        self._folder.write_results(summary, self.state["metrics"])
        self._note = f"mean score {figures['mean_score']:z.1f}"
        if opponent:
            self._note = f"wins {figures['win_rate']:.1%} against {opponent}"
        self.show(self.state["steps"])
        if self._watch and watch and status == "running":
            self._watch({**figures, "opponent": opponent, "steps": self.state["steps"]})
