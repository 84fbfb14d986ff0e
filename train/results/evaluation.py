"""A run's evaluation: how its agent does against a fixed opponent, on held-out seeds."""

from collections.abc import Mapping
from dataclasses import replace

from dicegym.agents.binding import bind
from dicegym.agents.neural.network import Network
from dicegym.agents.opponents import bind_opponents
from dicegym.agents.sources import AgentSource
from dicegym.arena.grades.estimate import Judge, judge_of, play_and_estimate
from dicegym.arena.grades.exploitability import grade_exploitability
from dicegym.arena.grades.regret import Solution, play_and_grade, regret_on_variations, solution_of
from dicegym.arena.matches.plan import MAX_GAMES, MatchPlan
from dicegym.arena.matches.play import play_match
from dicegym.arena.matches.results import MatchResult, share_tied_by_cut_off, warn_of_weak_intervals
from dicegym.arena.matches.unchanged_game import (
    GameChangedError,
    WatchForChangedGame,
    WatchForChangedOpponents,
)
from dicegym.common import checks
from dicegym.common.errors import InputError, NotConvergedError, located
from dicegym.common.imports import import_object, is_import_path
from dicegym.common.notices import warn
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.config import OPTIONS
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.variations import list_variations, overrides
from dicegym.envs.kwargs import RuleVariations
from dicegym.envs.seating.bound_agent import BoundAgent
from dicegym.solvers.solve import check_solvable
from dicegym.train.config.resolved import ResolvedConfig
from dicegym.train.config.task_env import describe_env, with_variations
from .measures import MEASURES, Figure
from .record import EvaluationResult

EVALUATION_SEED = 2**61
"""Added to `evaluation.dice`. It is far above the seeds that people pass to a match."""
_MOST_SOLVED_UNASKED = 16
"""How many sets of rules an evaluation solves for its regret, unless `needs_regret` asks for more.

Each set may take minutes to solve.
"""


class Evaluator:
    """Evaluates agents as a config says, on its env.

    With `transfer`, the agent may have been trained under other rules. With `needs_regret`, an
    evaluation that cannot measure regret is refused. Otherwise it goes on without regret.
    """

    def __init__(
        self,
        config: ResolvedConfig,
        env: EnvDescription,
        transfer: bool = False,
        needs_regret: bool = False,
    ) -> None:
        self._config, self._settings = config, config.evaluation
        self._env = replace(env, make_env=None) if env.is_plain else env
        # If the env's function varies the rules, the agent has trained on a sample of them.
        self._transfer = transfer or env.rules_vary
        self.opponent = self._settings.opponent if env.num_players > 1 else None
        self.game_changed = False
        """Whether the wrappers were ever seen to change a game's start, end or opponents."""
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
        with located("evaluation.grade"):
            self._judge = _judge_for(env) if self._settings.grade else None
        with located("evaluation.opponent"):
            self._opponents = bind_opponents(self._settings.opponent, self._env)
        self._solution: Solution | None = None
        self._cut_off = 0.0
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
                    f"it would take solving {count:,} sets of rules. To solve them anyway, add an "
                    "evaluation with `regret: true` to evaluation.extra"
                )
        except InputError as error:
            if self._needs_regret:
                raise
            warn(f"the evaluation has no regret, as {error}")
            return
        self.has_regret = True
        if self._config.rule_variations is None:
            self._solution = solution_of(game)

    def _bind(self, agent: AgentSource) -> BoundAgent:
        name = "the trained agent" if isinstance(agent, Network) else None
        return bind(agent, self._env, transfer=self._transfer, name=name)

    def _plan(self, agent: BoundAgent) -> MatchPlan:
        """Decide the number of games, the seed and the options of the evaluation's match.

        The options come from the config's `evaluation` section, or else from its `rules`.
        """
        settings, game = self._settings, self._env.game
        if not settings.games_given:
            for each in (agent, *self._opponents):
                if each.expense:
                    raise InputError(f"give evaluation.games, since {each.name} {each.expense}")
        games = settings.games
        if game and game.variations:  # Play every variation equally often.
            games += -games % (len(game.variations) * game.num_players)
        options = self._config.rules | dict(settings)
        return MatchPlan.of([agent], games, EVALUATION_SEED + settings.dice, False, options)

    def __call__(self, agent: AgentSource) -> EvaluationResult:
        """Play a match, and return its measures, such as the win share or the regret."""
        bound = self._bind(agent)
        plan = self._plan(bound)
        if self._settings.exploitability:  # Refuse an unsuitable agent now, not after training.
            bound.exact_policy()
        match, graded, optimum = self._grade(bound, plan) if self.has_regret else (None, {}, None)
        match = match or self._play(bound, plan)
        figures = {}
        for name, measure in MEASURES.items():
            if name in graded:
                figures[name] = graded[name]
            elif measure.of_match and (self.opponent or not measure.needs_opponent):
                figures[name] = measure.of_match(match)
        return EvaluationResult(opponent=self.opponent, figures=figures, optimum=optimum)

    def _grade(
        self, agent: BoundAgent, plan: MatchPlan
    ) -> tuple[MatchResult | None, dict[str, Figure], float | None]:
        """Measure the regret. Return the match that was played, the figures, and the optimum.

        Under rule variations each set of rules has a match of its own, so no match is returned. If
        the wrappers turn out to change the game, there are no figures and no optimum either.
        """
        if self._solution is None:
            optimum, means = regret_on_variations(self._env, agent, plan)
            return None, {name: Figure(*mean) for name, mean in means.items()}, optimum
        try:
            grade, match, _ = play_and_grade(self._env, self._solution, agent, plan)
        except GameChangedError as error:
            if self._needs_regret:
                raise
            warn(f"the run has no regret, as {error}")
            self.has_regret = False
            return None, {}, None
        return match, {"regret": Figure(grade.regret, grade.regret_ci)}, grade.optimum

    def _play(self, agent: BoundAgent, plan: MatchPlan) -> MatchResult:
        env, watch, opponents = self._env, WatchForChangedGame(), WatchForChangedOpponents()
        observers = [watch, opponents] if env.game and env.provenance["wrappers"] else []
        match = play_match(env, [agent, *self._opponents], plan, observers)
        warn_of_weak_intervals(match)
        self.game_changed |= watch.change is not None or opponents.has_changed
        self._cut_off = share_tied_by_cut_off(match)
        return match

    @property
    def reads_solutions(self) -> bool:
        """Whether each call reads the solutions from the cache again, which takes seconds."""
        return self.has_regret and self._solution is None

    def warn_of_cut_off_games(self) -> None:
        """Warn of the last call's cut-off games. Early in training they are common and harmless."""
        if self._cut_off:
            fate = f", and counted as ties with {self.opponent}" if self.opponent else ""
            warn(f"{self._cut_off:.1%} of the evaluation's games were cut off{fate}")

    def share_lost(self, agent: AgentSource) -> dict[str, Figure]:
        """Estimate the win share that the agent gives away, in a match of its own.

        The rivals are the game's strongest agent, whose action values also judge the moves.
        """
        assert self._judge
        bound = self._bind(agent)
        grade = play_and_estimate(self._env, self._judge, bound, self._plan(bound))
        return {"share_lost": Figure(grade.share_lost, grade.share_lost_ci)}

    def exploitability(self, agent: AgentSource, threads: int | None = None) -> dict[str, Figure]:
        """Grade the agent. A figure that has not converged is too low, and is left out."""
        bound, tolerance = self._bind(agent), self._settings.tolerance
        try:
            grade = grade_exploitability(self._env, bound, tolerance=tolerance, threads=threads)
        except NotConvergedError as error:
            warn(f"an evaluation has no exploitability, as {error}")
            return {}
        return {"exploitability": Figure(grade.exploitability)}


def _judge_for(env: EnvDescription) -> Judge:
    if not (env.game and env.is_plain):
        raise InputError("it needs one of dicegym's games, without wrappers")
    if env.num_players == 1:
        raise InputError("solitaire has an exact grade, which is evaluation.regret")
    return judge_of(env.game)


def evaluator_of(config: ResolvedConfig, env: EnvDescription) -> Evaluator:
    """Make the evaluation that a run is scored by."""
    settings = config.evaluation
    if settings.rule_variations is None:
        return Evaluator(config, env)
    for key, is_set in (("exploitability", settings.exploitability), ("grade", settings.grade)):
        if is_set:
            raise InputError(f"evaluation.{key} cannot go with evaluation.rule_variations")
    with located("evaluation.rule_variations"):
        return evaluator_under(config, env, None, {}, settings.rule_variations)


def evaluator_under(
    config: ResolvedConfig,
    env: EnvDescription,
    opponent: str | None,
    rules: Mapping[str, object],
    rule_variations: RuleVariations | None = None,
    regret: bool | None = None,
) -> Evaluator:
    """Make a run's evaluation against another opponent, or with some rules changed.

    Without `rule_variations`, the evaluation plays the run's own variations. A rule that is given
    in `rules` then overrides that rule in every variation.
    """
    game, changed_rules = env.game, rules
    if game and not is_import_path(config.game):
        own_rules = {key: value for key, value in config.rules.items() if key not in OPTIONS}
        game = make_game(config.game, **own_rules)
        changed_rules = overrides(game, rules)
    if rule_variations is not None:
        variations = _listed(rule_variations, config)
    else:
        variations = [_without(game, each, rules) for each in _scored_on(config)] if game else []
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


def _listed(variations: RuleVariations, config: ResolvedConfig) -> list[dict[str, object]]:
    """List an evaluation's variations. A list may be longer than `games`, which is rounded up."""
    most = MAX_GAMES if checks.is_list(variations) else config.evaluation.games
    return list_variations(variations, most)


def _scored_on(config: ResolvedConfig) -> list[dict[str, object]]:
    """List the variations that a run's own evaluation plays."""
    if config.evaluation.rule_variations is not None:
        return _listed(config.evaluation.rule_variations, config)
    if config.rule_variations is not None:
        return list_variations(config.rule_variations, config.num_envs)
    return []


def _without(
    game: Game, variation: Mapping[str, object], rules: Mapping[str, object]
) -> dict[str, object]:
    """Remove from a variation of `game` whatever `rules` sets or replaces."""
    kept = game.expand({name: value for name, value in variation.items() if name not in rules})
    replaced = overrides(game.with_rules(**kept), rules)
    return {name: value for name, value in kept.items() if name not in replaced}
