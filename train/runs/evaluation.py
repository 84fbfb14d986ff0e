"""How a learner does against a fixed opponent, on dice that no run trains on."""

from collections.abc import Mapping
from typing import Any

from dicegym.agents.loading import asks_a_model, bind, bind_opponents
from dicegym.agents.sources import find_agent, name_of
from dicegym.arena.estimate import judge_of, play_and_estimate
from dicegym.arena.exploitability import check_has_a_policy, grade_exploitability
from dicegym.arena.match import MAX_GAMES, MatchResult, allows_illegal, play_match
from dicegym.arena.other_games import warn_of_weak_intervals
from dicegym.arena.regret import GameChangedError, play_and_grade, regret_on_variations
from dicegym.common import checks
from dicegym.common.errors import InputError, NotConvergedError, located
from dicegym.common.imports import import_object, is_import_path
from dicegym.common.notices import warn
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.config import OPTIONS
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.variations import list_variations, overrides
from dicegym.envs.kwargs import RuleVariations
from dicegym.solvers.solve import check_solvable, solve
from .config import Config
from .measures import MEASURES, Figure
from .record import EvaluationResult
from .task import EVALUATION_SEED, describe_env, with_variations

_MOST_SOLVED_UNASKED = 16  # Each set of rules takes up to minutes to solve.
_TOLERANCE = 1e-4  # Runs and reports show three decimals of an exploitability.


class Evaluator:
    """Plays the evaluation of a complete config on its env.

    With `transfer`, the agent may have been trained under other rules. With `needs_regret`, an
    evaluation that cannot have a regret is refused, and does not go without it.
    """

    def __init__(
        self,
        config: Config,
        env: EnvDescription,
        transfer: bool = False,
        needs_regret: bool = False,
    ) -> None:
        self._config, self._env, self._transfer = config, env, transfer
        self._settings = config.evaluation
        self._seed = EVALUATION_SEED + self._settings.dice
        self._make_env = None if env.is_plain else env.make_env
        self.opponent = self._settings.opponent if env.num_players > 1 else None
        solver = env.game.spec.solver if env.game else None
        solved = solver and solver.num_players == env.num_players and not env.rules_vary
        if self._settings.exploitability:
            if env.game and env.game.variations:
                raise InputError("evaluation.exploitability needs one set of rules for all games")
            if not (solver and solved and self.opponent and env.is_plain):
                raise InputError(
                    "evaluation.exploitability needs a solved two-player game, unwrapped"
                )
            with located("evaluation.exploitability"):
                import_object(solver.check_best_response)(env.game)
        self._judge = None
        if self._settings.grade:
            with located("evaluation.grade"):
                self._judge = _judge_for(env)
        with located("evaluation.opponent"):
            self._opponents = bind_opponents(self._settings.opponent, env)
        self._solution, self._cut_off = None, 0.0
        self.has_regret, self._needs_regret = False, needs_regret
        if env.game and solved and not self.opponent and self._settings.regret:
            self._prepare_regret(env.game)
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
        if self._config.rule_variations is None:
            self._solution = _solve(game)

    def __call__(self, agent: Any) -> EvaluationResult:
        """Measure all that a match shows, and the regret if there is one."""
        env, games = self._env, self._settings.games
        agent = bind(agent, env, transfer=self._transfer or env.rules_vary)
        if self._settings.exploitability:  # Without this, it would be refused only at the end.
            check_has_a_policy(agent, name_of(agent))
        if env.game and (equal_shares := len(env.game.variations) * env.num_players):
            games += -games % equal_shares
        match, graded, optimum = self._grade(agent, games) if self.has_regret else (None, {}, None)
        match = match or self._play(agent, games)
        figures = {}
        for name, measure in MEASURES.items():
            if name in graded:
                figures[name] = graded[name]
            elif measure.of_match and (self.opponent or not measure.needs_opponent):
                figures[name] = measure.of_match(match)
        return EvaluationResult(opponent=self.opponent, figures=figures, optimum=optimum)

    def _grade(
        self, agent: Any, games: int
    ) -> tuple[MatchResult | None, dict[str, Figure], float | None]:
        """Return the match if it was one, the figures that need the solution, and the optimum."""
        config = self._env.config
        assert config
        if self.reads_solutions:
            optimum, means = regret_on_variations(config, _solve, agent, games, self._seed)
            return None, {name: Figure(*mean) for name, mean in means.items()}, optimum
        try:
            grade, match, _ = play_and_grade(
                config,
                self._solution,
                agent,
                "",
                range(games),
                self._seed,
                make_env=self._make_env,
                allow_illegal=allows_illegal(self._config.rules),
            )
        except GameChangedError as error:
            if self._needs_regret:
                raise
            warn(f"the run has no regret, as {error}")
            self.has_regret = False
            return None, {}, None
        return match, {"regret": Figure(grade.regret, grade.regret_ci)}, grade.optimum

    def _play(self, agent: Any, games: int) -> MatchResult:
        players = [agent, *self._opponents]
        match = play_match(
            self._env.config,
            players,
            [""] * len(players),
            games,
            self._seed,
            make_env=self._make_env,
            allow_illegal=allows_illegal(self._config.rules),
        )
        if match.distinct_seeds:
            warn_of_weak_intervals(match.scores, match.distinct_seeds)
        self._cut_off = match.truncated / match.games if self._env.config else 0
        return match

    def asks_a_model(self, agent: Any) -> bool:
        """Tell whether the agent or an opponent calls a language model."""
        return any(map(asks_a_model, [find_agent(agent, self._env.game), *self._opponents]))

    @property
    def reads_solutions(self) -> bool:
        """Whether each call reads the solutions from the cache again, which takes seconds."""
        return self.has_regret and self._solution is None

    def warn_of_cut_off_games(self) -> None:
        """Warn about the last call's. Early in training they are common, and say little."""
        if self._cut_off:
            fate = f", and counted as ties with {self.opponent}" if self.opponent else ""
            warn(f"{self._cut_off:.1%} of the evaluation's games were cut off{fate}")

    def share_lost(self, agent: Any) -> dict[str, Figure]:
        """Grade the agent in a match of its own, against the judge."""
        assert self._env.config
        player = bind(agent, self._env, transfer=self._transfer)
        grade = play_and_estimate(
            *(self._env.config, self._judge, player, "", self._settings.games, self._seed),
            allow_illegal=allows_illegal(self._config.rules),
        )
        return {"share_lost": Figure(grade.share_lost, grade.share_lost_ci)}

    def exploitability(self, agent: Any, threads: int | None = None) -> dict[str, Figure]:
        """Grade the agent. A figure that has not converged is too low, and is left out."""
        assert self._env.config
        player, name = bind(agent, self._env, transfer=self._transfer), name_of(agent)
        try:
            grade = grade_exploitability(
                self._env.config, player, name, tolerance=_TOLERANCE, threads=threads
            )
        except NotConvergedError as error:
            warn(f"an evaluation has no exploitability, as {error}")
            return {}
        return {"exploitability": Figure(grade.exploitability)}


def _judge_for(env: EnvDescription) -> Any:
    if not (env.game and env.is_plain):
        raise InputError("it needs one of dicegym's games, without wrappers")
    if env.num_players == 1:
        raise InputError("solitaire has an exact grade, which is evaluation.regret")
    return judge_of(env.game)


def _solve(game: Game) -> Any:
    return solve(game.spec.id, progress=True, **game.rules)


def _without_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keywords.items() if key not in OPTIONS}


def _for_an_evaluation(variations: RuleVariations, config: Config) -> list[dict[str, Any]]:
    """List the variations. The evaluation's games are rounded up to hold all of a list."""
    most = MAX_GAMES if checks.is_list(variations) else config.evaluation.games
    return list_variations(variations, most)


def _scored_on(config: Config) -> list[dict[str, Any]]:
    if config.evaluation.rule_variations is not None:
        return _for_an_evaluation(config.evaluation.rule_variations, config)
    if config.rule_variations is not None:
        return list_variations(config.rule_variations, config.num_envs)
    return []


def _under(game: Game, variation: Mapping[str, Any], rules: Mapping[str, Any]) -> dict[str, Any]:
    """Return what remains of a variation of `game`, once `rules` hold in all games."""
    kept = game.expand({name: value for name, value in variation.items() if name not in rules})
    replaced = overrides(game.with_rules(**kept), rules)
    return {name: value for name, value in kept.items() if name not in replaced}


def evaluator_of(config: Config, env: EnvDescription) -> Evaluator:
    """Make the evaluation that a run is scored by."""
    settings = config.evaluation
    if settings.rule_variations is None:
        return Evaluator(config, env)
    for key in ("exploitability", "grade"):
        if getattr(settings, key):
            raise InputError(f"evaluation.{key} cannot go with evaluation.rule_variations")
    with located("evaluation.rule_variations"):
        return evaluator_under(config, env, None, {}, settings.rule_variations)


def evaluator_under(
    config: Config,
    env: EnvDescription,
    opponent: str | None,
    rules: Mapping[str, Any],
    rule_variations: RuleVariations | None = None,
    regret: bool | None = None,
) -> Evaluator:
    """Make a run's evaluation against another opponent, or with some rules changed.

    It keeps the run's variations unless it has its own, but `rules` then hold in all of them.
    """
    game, changed_rules = env.game, rules
    if game and not is_import_path(config.game):
        game = make_game(config.game, **_without_options(config.rules))
        changed_rules = overrides(game, rules)
    if rule_variations is not None:
        variations = _for_an_evaluation(rule_variations, config)
    else:
        variations = [_under(game, each, rules) for each in _scored_on(config)] if game else []
    config = config.with_settings(
        {
            "rules": config.rules | dict(changed_rules),
            "rule_variations": variations if any(variations) else None,
            "num_envs": max(len(variations), 1),
            "evaluation.opponent": opponent or config.evaluation.opponent,
            "evaluation.regret": config.evaluation.regret if regret is None else regret,
            "evaluation.exploitability": False,
            "evaluation.grade": False,
        }
    )
    other = with_variations(describe_env(config), config)
    if other.observation_size != env.observation_size:
        sizes = f"{other.observation_size} features, and the agent takes {env.observation_size}"
        raise InputError(f"under these rules an observation has {sizes}")
    if env.game and other.game and other.game.layout("full") != env.game.layout("full"):
        raise InputError("under these rules an observation has other fields than in training")
    if opponent and other.num_players == 1:
        raise InputError("solitaire has no opponent")
    return Evaluator(config, other, transfer=True, needs_regret=bool(regret))
