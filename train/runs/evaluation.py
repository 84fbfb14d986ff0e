"""How a learner does against a fixed opponent, on dice that no run trains on."""

from collections.abc import Mapping
from typing import Any

from dicegym.agents.base import Agent
from dicegym.agents.fit import check_same_game
from dicegym.agents.loading import as_it_is_scored, load_opponents, name_of, resolve
from dicegym.agents.table import Table
from dicegym.arena.exploitability import check_has_a_policy, grade_exploitability
from dicegym.arena.match import play_match
from dicegym.arena.other_games import warn_of_doubts
from dicegym.arena.regret import GameChangedError, grade_regret
from dicegym.common.errors import InputError, located
from dicegym.common.imports import import_object
from dicegym.common.notices import warn
from dicegym.solvers.solve import solve
from .task import EVALUATION_SEED, Task


class Evaluator:
    """With `transfer`, the agent may have been trained under other rules than the task's."""

    def __init__(self, task: Task, transfer: bool = False) -> None:
        self._task, self._transfer = task, transfer
        self._settings = task.config.evaluation
        self._seed = EVALUATION_SEED + self._settings.dice
        solver = task.game.spec.solver if task.game else None
        solved = solver and solver.num_players == task.num_players and not task.varies
        if self._settings.exploitability:
            if not (solver and solved and task.num_players > 1) or task.wrapped:
                raise InputError(
                    "evaluation.exploitability needs a solved two-player game, unwrapped"
                )
            with located("evaluation.exploitability"):
                import_object(solver.check_best_response)(task.game)
        seats = task.num_players - 1
        with located("evaluation.opponent"):
            opponent = self._settings.opponent
            self._opponents = load_opponents(opponent, task.game, seats, task.provenance)
            if task.game is None and seats and isinstance(self._opponents[0], Agent):
                table = Table.of_function(task.config.game, task.config.rules)
                check_same_game(self._opponents[0], str(opponent), table, task.provenance)
        self.solution, self._cut_off = None, 0.0
        if task.game and solved and not seats and self._settings.regret:
            self.solution = solve(task.game.spec.id, progress=True, **task.game.rules)

    def __call__(self, agent: Any) -> dict[str, Any]:
        """`mean_score`, and `win_rate` and `win_share` or else `regret`, each with its `_ci`."""
        env_config, games = self._task.env_config, self._settings.games
        agent = as_it_is_scored(agent, self._task.game)
        agent = resolve(agent, self._task.game, None, self._transfer, self._task.provenance)
        players, seed = [agent, *self._opponents], self._seed
        make_env = self._task.make_env if self._task.wrapped or not env_config else None
        if self._settings.exploitability:  # Or it would be refused only at the end.
            check_has_a_policy(agent, name_of(agent))
        if env_config and self.solution:
            try:
                figures = vars(
                    grade_regret(env_config, self.solution, agent, "", games, seed, False, make_env)
                )
            except GameChangedError as error:
                warn(f"the run has no regret, as {error}")
                self.solution = None
        if not self.solution:
            result = play_match(
                env_config, players, [""] * len(players), games, seed, make_env=make_env
            )
            if result.distinct_seeds:
                warn_of_doubts(result.scores, result.distinct_seeds)
            self._cut_off = result.truncated / result.games if env_config else 0
            figures = vars(result.agents[0])
        wanted = ("win_rate", "win_share") if self._opponents else ("regret",)
        return {k: v for k, v in figures.items() if k.startswith((*wanted, "mean_score"))}

    def warn_of_cut_off_games(self) -> None:
        """Of the last call. Early in training they are common, and say little."""
        if self._cut_off:
            fate = f", and counted as ties with {self.opponent}" if self.opponent else ""
            warn(f"{self._cut_off:.1%} of the evaluation's games were cut off{fate}")

    @property
    def opponent(self) -> str | None:
        return self._settings.opponent if self._task.num_players > 1 else None

    def ground_truth(self, agent: Any, finished: bool) -> dict[str, float]:
        """The optimum where it is known, and the final agent's exploitability if it is wanted."""
        env_config = self._task.env_config
        if env_config and finished and self._settings.exploitability:
            player = resolve(agent, env_config.game)
            graded = grade_exploitability(env_config, player, name_of(agent), False)
            return {"exploitability": graded.exploitability}
        return {"optimum": self.solution.value} if self.solution else {}


def evaluator_under(task: Task, opponent: str | None, rules: Mapping[str, Any]) -> Evaluator:
    """The task's evaluation, against another opponent or with some rules changed."""
    config = task.config
    settings = {"rules": config.rules | dict(rules), "evaluation.exploitability": False}
    settings |= {"evaluation.opponent": opponent or config.evaluation.opponent, "init_from": None}
    other = Task(config.with_settings(settings))
    if other.observation_size != task.observation_size:
        sizes = f"{other.observation_size} features, and the agent takes {task.observation_size}"
        raise InputError(f"under these rules an observation has {sizes}")
    if opponent and other.num_players == 1:
        raise InputError("solitaire has no opponent")
    return Evaluator(other, transfer=True)
