"""Regret in a solved solitaire game: the expected points that each decision gives away."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from dicegym.agents.text.counts import ReplyCounts
from dicegym.arena.intervals import Interval, mean_interval
from dicegym.arena.matches.observers import Observer
from dicegym.arena.matches.plan import MatchPlan
from dicegym.arena.matches.play import play_match
from dicegym.arena.matches.results import MatchResult, score_range
from dicegym.arena.matches.unchanged_game import RequireUnchangedGame
from dicegym.common.compiled.jit import Array
from dicegym.common.notices import warn
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.game import Game
from dicegym.envs.seating.bound_agent import BoundAgent
from dicegym.envs.stepping.engine import Engine
from dicegym.solvers.solve import solve
from .mistakes import Blunder, Mistakes


@dataclass(frozen=True)
class RegretGrade:
    """An agent's grade relative to perfect play, in points per game. Intervals are at 95%.

    Attributes:
        agent: The graded agent's name.
        num_players: The number of players.
        rules: The rules that it was graded under.
        games: The number of games that the agent played.
        optimum: The mean score of perfect play.
        regret: The expected points that its decisions gave away.
        regret_ci: Its interval.
        mean_score: The mean of the agent's final scores.
        mean_score_ci: Its interval.
        by_kind: The regret, split by the kind of mistake.
        blunders: The agent's costliest decisions, the worst first.
        warnings: The warnings of this grade.
        replies: For a `TextAgent`, the counts of its usable and unusable replies.
    """

    agent: str
    num_players: int
    rules: dict[str, Any]
    games: int
    optimum: float
    regret: float
    regret_ci: Interval
    mean_score: float
    mean_score_ci: Interval
    by_kind: dict[str, float]
    blunders: list[Blunder]
    warnings: list[str] = field(default_factory=list)
    replies: ReplyCounts | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class Solution(Protocol):
    """The exact solution of a solitaire game."""

    @property
    def value(self) -> float:
        """The mean score of perfect play."""

    def evaluate(self, game: Game, observations: Array, masks: Array) -> Array:
        """Return the mean final score after each action, with perfect play from there on."""


def solution_of(game: Game) -> Solution:
    solution: Solution = solve(game.spec.id, progress=True, **game.rules)
    return solution


class _RegretCounter(Observer):
    """Adds up, for each game, what its moves cost by the solution's values."""

    def __init__(self, game: Game, solution: Solution, sorted_slots: Array) -> None:
        self._solution, self._slots = solution, sorted_slots
        self.by_game, self.mistakes = np.zeros(len(sorted_slots)), Mistakes(game)

    def before_step(self, engine: Engine, env_ids: Array, actions: Array) -> None:
        seen = engine.out.observations[env_ids, 0], engine.out.masks[env_ids, 0]
        values = self._solution.evaluate(engine.game, *seen)
        costs = self.mistakes.add(engine, env_ids, np.zeros_like(env_ids), actions, values)
        self.by_game[np.searchsorted(self._slots, engine.states["slot"][env_ids])] += costs


class GradedMatch(NamedTuple):
    grade: RegretGrade
    match: MatchResult
    regrets: Array
    """The regret of each game."""


def play_and_grade(
    env: EnvDescription, solution: Solution, agent: BoundAgent, plan: MatchPlan
) -> GradedMatch:
    """Play the plan's games, whose slots must be sorted, and grade every move.

    Raises:
        GameChangedError: The env's wrappers make it another game than the solved one.
    """
    game, slots = env.own_config.game, np.arange(plan.games) if plan.slots is None else plan.slots
    counter = _RegretCounter(game, solution, slots)
    checks = [] if env.is_plain else [RequireUnchangedGame(plan.seed)]
    match = play_match(env, [agent], plan, [*checks, counter])
    result = match.agents[0]
    grade = RegretGrade(
        agent=agent.name,
        num_players=1,
        rules=game.rules,
        games=plan.games,
        optimum=solution.value,
        regret=float(counter.by_game.mean()),
        regret_ci=mean_interval(counter.by_game, (0, solution.value - game.score_range()[0])),
        mean_score=result.mean_score,
        mean_score_ci=result.mean_score_ci,
        by_kind=counter.mistakes.by_kind(plan.games),
        blunders=counter.mistakes.blunders,
        replies=result.replies,
    )
    return GradedMatch(grade, match, counter.by_game)


def regret_on_variations(
    env: EnvDescription, agent: BoundAgent, plan: MatchPlan
) -> tuple[float, dict[str, tuple[float, Interval]]]:
    """Grade the games that `play_match` would play, each against the optimum of its own rules.

    The sets of rules are played one after the other, so that one solution is in memory at a time.
    The intervals hold for these variations, and not for others.

    Returns:
        The mean optimum, and the mean and the interval of `regret` and of `share_of_optimum`.
        `share_of_optimum` is `(optimum - regret) / optimum`.
    """
    config = env.own_config
    slots_of: dict[str, list[int]] = {}
    for slot in range(plan.games):
        slots_of.setdefault(config.game.variation(slot).rules_key, []).append(slot)
    optima, regrets = np.zeros((2, plan.games))
    for slots in slots_of.values():
        game = config.game.variation(slots[0])
        one_set = EnvDescription.of_config(replace(config, game=game))
        part = replace(plan, games=len(slots), slots=np.array(slots))
        grade, _, regrets[slots] = play_and_grade(one_set, solution_of(game), agent, part)
        optima[slots] = grade.optimum
    lowest, _ = score_range(config.game)
    samples = {"regret": (regrets, (0, optima.max() - lowest))}
    if optima.min() > 0:
        samples["share_of_optimum"] = 1 - regrets / optima, (min(lowest / optima.min(), 0), 1)
    else:
        warn("there is no share_of_optimum, as the optimum of some variation is not above 0")
    return float(optima.mean()), {
        name: (float(values.mean()), mean_interval(values, possible))
        for name, (values, possible) in samples.items()
    }
