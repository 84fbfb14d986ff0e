"""Runs of an algorithm that is a user's own function, with or without SB3."""

import contextlib
from collections.abc import Mapping
from typing import Any

from stable_baselines3.common.logger import configure

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.notices import note, warn
from dicegym.common.progress import Advance
from dicegym.common.text import interpret, normalize
from dicegym.train.config.algorithms import find_algorithm
from dicegym.train.results.checkpoints import RunState, Usage
from dicegym.train.results.metrics_file import read_metrics
from dicegym.train.results.record import RunRecord
from .custom_task import CustomTask, TaskEnvs
from .reporter import Agents, Reporter
from .run_folder import RunFolder
from .signals import exception_for, stop_requests
from .task import Task

_STEPS_TOLERANCE = 0.05


class CustomTrainer:
    """Calls `algorithm(task, seed, steps, report)`, which calls `report(agent, steps_so_far)`."""

    def __init__(self, task: Task, reporter: Reporter) -> None:
        self.config = task.config
        self._task, self._reporter = task, reporter
        self._envs = TaskEnvs(task)
        self._last_agents: Agents = {}
        self._earlier_usage = Usage(env_seconds=0.0, illegal_rate=None, games_played=0)

    def train(self, folder: RunFolder, advance: Advance) -> None:
        config, reporter = self.config, self._reporter
        algorithm: Any = find_algorithm(config.algorithm)
        self._folder = folder
        reporter.start(folder, advance)
        self._log = configure(str(folder.path / "tensorboard"), ["tensorboard"])
        task = CustomTask(self._envs, folder.path)
        with contextlib.closing(self._log), stop_requests(_stop_at_once):
            try:
                algorithm(task, config.seed, config.steps, self._report)
            except BaseException as error:
                status = "failed" if isinstance(error, Exception) else "interrupted"
                folder.set_status(
                    status, [*dict.fromkeys(folder.record().warnings + reporter.warnings())]
                )
                raise
        if not self._last_agents:
            if (
                folder.record().steps or 0
            ) >= config.steps:  # It was stopped after its last report.
                folder.set_status("finished", folder.record().warnings)
                return
            raise InputError(f"{config.algorithm} returned without calling report(agent, steps)")
        if reporter.state.steps < config.steps:
            warn(f"its last report was at step {reporter.state.steps:,} of {config.steps:,}")
        if config.shaping and self._envs.played_every_seat and not self._envs.potential_was_used:
            note("it trained on rewards without shaping, which only make_venv adds")
        reporter.grade_last_agents(self._last_agents)
        reporter.write("finished")

    def _report(
        self,
        agent: object,
        steps: int,
        extra_agents: Mapping[str, object] | None = None,
        **metrics: object,
    ) -> dict[str, Any]:
        """Evaluate and save the agent, and return the evaluation.

        This is the argument `report` of the user's function.
        """
        reporter, envs = self._reporter, self._envs
        steps = checks.integer("steps", normalize(interpret(steps)), reporter.state.steps)
        self._check_count(steps)
        agents = reporter.with_extra_agents(agent, {} if extra_agents is None else extra_agents)
        if not self._last_agents and (record := self._folder.record()).status:
            if steps == 0 and record.steps:
                # The function may yet load a checkpoint, so the stored curve stays for now.
                reporter.evaluate(agents, steps, envs.usage(steps), metrics)
                return reporter.last_result.as_json()
            self._continue_curve(record, steps)
        reporter.state.own_opponents |= envs.chose_own_opponents
        figures = reporter.evaluate(agents, steps, self._usage(steps), metrics)
        # Grade the final agents now, since the function may change them after this call.
        if steps >= self.config.steps:
            reporter.grade_last_agents(agents)
        for name, value in figures.items():
            self._log.record(name if name in metrics else f"eval/{name}", value)
        self._log.dump(steps)
        venv = envs.most_played_venv
        facts = self._task.agent_facts(venv if venv and venv.steps_taken else None)
        trained = {"steps": steps, "config": self.config.model_dump(mode="json")}
        reporter.save_agents(agents, facts | {"training": trained})
        reporter.write("running")
        self._last_agents = agents
        return reporter.last_result.as_json()

    def _continue_curve(self, record: RunRecord, first_step: int) -> None:
        """Keep the evaluations of a stopped run that lie before the first new report.

        A function with checkpoints of its own continues where it stopped. Any other function starts
        again, and then only the evaluation at step 0 is kept.
        """
        counted = self._envs.counter.steps
        # Without counted steps, a new report at step 0 is the only sign that it starts again.
        restored_at = first_step - counted if counted or not self._reporter.state.metrics else 0
        if restored_at <= _STEPS_TOLERANCE * first_step:
            restored_at = 0
            warn(
                f"the resumed run counts from step 0 again. If {self.config.algorithm} continues "
                "from a checkpoint of its own, it must add that checkpoint's steps to its count"
            )
        rows, end = (
            read_metrics(self._folder.path),
            first_step if restored_at else min(first_step, 1),
        )
        state = RunState(resumes=record.resumes)
        if kept := [row for row in rows if row["steps"] < end]:
            last = next((row for row in reversed(rows) if row["steps"] <= restored_at), kept[0])
            state.seconds = max(last["seconds"], kept[-1]["seconds"])
            state.metrics, state.own_metrics = kept, record.metrics
            games = [row.get("games_played") for row in (last, kept[-1])]
            games_played = None if None in games else max(count or 0 for count in games)
            self._earlier_usage = Usage(last.get("env_seconds"), None, games_played)
        if restored_at:
            state.own_opponents, state.warnings = record.own_opponents, record.warnings
        self._reporter.resume(state)

    def _usage(self, steps: int) -> Usage:
        """Add what the function has done in this process to what it did before it was resumed."""
        earlier, (seconds, illegal_rate, games) = self._earlier_usage, self._envs.usage(steps)
        return Usage(
            None if seconds is None else seconds + (earlier.env_seconds or 0.0),
            illegal_rate,
            None if games is None or earlier.games_played is None else games + earlier.games_played,
        )

    def _check_count(self, reported: int) -> None:
        """Fail the run if the function has taken clearly more steps than it reports."""
        counter = self._envs.counter
        if counter.steps > reported * (1 + _STEPS_TOLERANCE) + counter.steps_at_once:
            problem = (
                f"{self.config.algorithm} reported {reported:,} steps, but has taken "
                f"{counter.steps:,} on its task's envs. A step is one decision: "
                "task.steps_taken() counts them"
            )
            note(problem)
            raise InputError(problem)


def _stop_at_once(number: int) -> None:
    """Handle a stop signal. A user's function has no checkpoint that we could save first."""
    raise exception_for(number)
