"""How a learner does against a fixed opponent, on dice that no run trains on."""

from collections.abc import Mapping
from typing import Any

from dicegym.agents.base import Agent
from dicegym.agents.fit import check_keywords
from dicegym.agents.loading import as_it_is_scored, asks_a_model, load_opponents, name_of, resolve
from dicegym.agents.table import Table
from dicegym.arena.exploitability import check_has_a_policy, grade_exploitability
from dicegym.arena.match import MAX_GAMES, allows_illegal, play_match
from dicegym.arena.other_games import warn_of_weak_intervals
from dicegym.arena.regret import GameChangedError, grade_regret, regret_on_variations
from dicegym.common import checks
from dicegym.common.errors import InputError, NotConvergedError, located
from dicegym.common.imports import IMPORT_PATH, import_object
from dicegym.common.notices import warn
from dicegym.envs.core.config import OPTIONS
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.variations import list_variations, overrides
from dicegym.envs.kwargs import RuleVariations
from dicegym.solvers.solve import check_solvable, solve
from .config import Config
from .task import EVALUATION_SEED, Task

_MOST_SOLVED_UNASKED = 16  # Each set of rules takes up to minutes to solve.
_TOLERANCE = 1e-4  # Runs and reports show three decimals of an exploitability.


class Evaluator:
    """With `transfer`, the agent may have been trained under other rules than the task's.

    With `needs_regret`, regret is refused where it cannot be had, and not left out with a warning.
    """

    def __init__(self, task: Task, transfer: bool = False, needs_regret: bool = False) -> None:
        self._task, self._transfer = task, transfer
        self._settings = task.config.evaluation
        self._seed = EVALUATION_SEED + self._settings.dice
        solver = task.game.spec.solver if task.game else None
        solved = solver and solver.num_players == task.num_players and not task.varies
        if self._settings.exploitability:
            if task.game and task.game.variations:
                raise InputError("evaluation.exploitability needs one set of rules for all games")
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
                check_keywords(self._opponents[0], str(opponent), table)
        self._solution, self._optimum, self._cut_off = None, 0.0, 0.0
        self.has_regret, self._needs_regret = False, needs_regret
        if task.game and solved and not seats and self._settings.regret:
            self._prepare_regret(task.game)
        elif needs_regret:
            raise InputError("regret needs a solved solitaire game")

    def _prepare_regret(self, game: Game) -> None:
        count = len(game.rule_sets)
        try:
            for each in game.rule_sets:
                check_solvable(each)
            if count > _MOST_SOLVED_UNASKED and not self._needs_regret:
                raise InputError(
                    f"it would take solving {count:,} sets of rules. To have that, add an "
                    "evaluation with `regret: true` to evaluation.extra"
                )
        except InputError as error:
            if self._needs_regret:
                raise
            warn(f"the evaluation has no regret, as {error}")
            return
        self.has_regret = True
        if self._task.config.rule_variations is None:
            self._solution = _solve(game)
            self._optimum = self._solution.value

    def __call__(self, agent: Any) -> dict[str, Any]:
        """`mean_score`, and `win_rate` and `win_share` or else `regret`, each with its `_ci`."""
        env_config, games = self._task.env_config, self._settings.games
        agent = as_it_is_scored(agent, self._task.game)
        agent = resolve(agent, self._task.game, None, self._transfer, self._task.provenance)
        players, seed = [agent, *self._opponents], self._seed
        is_default = "games" not in self._task.given.evaluation.model_fields_set
        if is_default and any(map(asks_a_model, players)):
            raise InputError("give evaluation.games, since each game calls a language model")
        make_env = self._task.make_env if self._task.wrapped or not env_config else None
        if self._settings.exploitability:  # Or it would be refused only at the end.
            check_has_a_policy(agent, name_of(agent))
        if env_config and (shares := len(env_config.game.variations) * len(players)):
            games += -games % shares
        if env_config and self.reads_solutions:
            figures = regret_on_variations(env_config, _solve, agent, games, seed)
            self._optimum = figures["optimum"]
        elif env_config and self.has_regret:
            try:
                figures = vars(
                    grade_regret(
                        env_config, self._solution, agent, "", games, seed, False, make_env
                    )
                )
            except GameChangedError as error:
                if self._needs_regret:
                    raise
                warn(f"the run has no regret, as {error}")
                self.has_regret = False
        if not self.has_regret:
            result = play_match(
                env_config,
                players,
                [""] * len(players),
                games,
                seed,
                make_env=make_env,
                allow_illegal=allows_illegal(self._task.config.rules),
            )
            if result.distinct_seeds:
                warn_of_weak_intervals(result.scores, result.distinct_seeds)
            self._cut_off = result.truncated / result.games if env_config else 0
            figures = vars(result.agents[0])
        wanted = ("win_rate", "win_share") if self._opponents else ("regret", "share_of_optimum")
        return {k: v for k, v in figures.items() if k.startswith((*wanted, "mean_score"))}

    @property
    def reads_solutions(self) -> bool:
        """Whether each call reads them from the cache again, which takes seconds."""
        return self.has_regret and self._solution is None

    def warn_of_cut_off_games(self) -> None:
        """Of the last call. Early in training they are common, and say little."""
        if self._cut_off:
            fate = f", and counted as ties with {self.opponent}" if self.opponent else ""
            warn(f"{self._cut_off:.1%} of the evaluation's games were cut off{fate}")

    @property
    def opponent(self) -> str | None:
        return self._settings.opponent if self._task.num_players > 1 else None

    @property
    def optimum(self) -> dict[str, float]:
        """As run.json has it, where it is known."""
        return {"optimum": self._optimum} if self.has_regret else {}

    def exploitability(self, agent: Any, threads: int | None = None) -> dict[str, float]:
        """As run.json has it. A figure that has not converged is too low, and is left out."""
        env_config = self._task.env_config
        assert env_config
        player, name = resolve(agent, env_config.game), name_of(agent)
        try:
            grade = grade_exploitability(
                env_config, player, name, tolerance=_TOLERANCE, threads=threads
            )
        except NotConvergedError as error:
            warn(f"an evaluation has no exploitability, as {error}")
            return {}
        return {"exploitability": grade.exploitability}


def _solve(game: Game) -> Any:
    return solve(game.spec.id, progress=True, **game.rules)


def _without_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keywords.items() if key not in OPTIONS}


def _for_an_evaluation(variations: RuleVariations, config: Config) -> list[dict[str, Any]]:
    """Its games are rounded up to hold the whole of a list."""
    most = MAX_GAMES if checks.is_list(variations) else config.evaluation.games
    return list_variations(variations, most)


def _scored_on(config: Config) -> list[dict[str, Any]]:
    if config.evaluation.rule_variations is not None:
        return _for_an_evaluation(config.evaluation.rule_variations, config)
    if config.rule_variations is not None:
        return list_variations(config.rule_variations, config.num_envs)
    return []


def _under(game: Game, variation: Mapping[str, Any], rules: Mapping[str, Any]) -> dict[str, Any]:
    """What remains of a variation of `game`, once `rules` hold in all games."""
    kept = game.expand({name: value for name, value in variation.items() if name not in rules})
    replaced = overrides(game.with_rules(**kept), rules)
    return {name: value for name, value in kept.items() if name not in replaced}


def evaluator_of(task: Task) -> Evaluator:
    """The evaluation that a run is scored by."""
    settings = task.config.evaluation
    if settings.rule_variations is None:
        return Evaluator(task)
    if settings.exploitability:
        raise InputError("evaluation.exploitability cannot go with evaluation.rule_variations")
    with located("evaluation.rule_variations"):
        return evaluator_under(task, None, {}, settings.rule_variations)


def evaluator_under(
    task: Task,
    opponent: str | None,
    rules: Mapping[str, Any],
    rule_variations: RuleVariations | None = None,
    regret: bool | None = None,
) -> Evaluator:
    """The task's evaluation, against another opponent or with some rules changed.

    It keeps the variations unless it has its own, but `rules` then hold in all of them.
    """
    config, asked, base = task.config, rules, None
    if task.game and not IMPORT_PATH.fullmatch(config.game):
        base = make_game(config.game, **_without_options(config.rules))
        rules = overrides(base, asked)
    settings = {"rules": config.rules | dict(rules), "evaluation.exploitability": False}
    settings |= {"evaluation.opponent": opponent or config.evaluation.opponent, "init_from": None}
    settings |= {} if regret is None else {"evaluation.regret": regret}
    if rule_variations is not None:
        variations = _for_an_evaluation(rule_variations, config)
    else:
        game = base or task.game
        variations = [_under(game, each, asked) for each in _scored_on(config)] if game else []
    settings["evaluation.rule_variations"] = None
    settings["rule_variations"] = variations if any(variations) else None
    settings["num_envs"] = max(len(variations), 1)
    other = Task(config.with_settings(settings))
    if other.observation_size != task.observation_size:
        sizes = f"{other.observation_size} features, and the agent takes {task.observation_size}"
        raise InputError(f"under these rules an observation has {sizes}")
    if task.game and other.game and other.game.layout("full") != task.game.layout("full"):
        raise InputError("under these rules an observation has other fields than in training")
    if opponent and other.num_players == 1:
        raise InputError("solitaire has no opponent")
    return Evaluator(other, transfer=True, needs_regret=bool(regret))
