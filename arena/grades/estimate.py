"""Grading an agent in an unsolved game, by the action values of a strong agent (the judge).

The grade is the win share that the agent's moves lose, compared with the judge's best moves.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, Protocol, cast

import numpy as np

from dicegym.agents.binding import bind
from dicegym.agents.text.counts import ReplyCounts
from dicegym.arena.intervals import Interval, mean_interval
from dicegym.arena.matches.observers import Observer
from dicegym.arena.matches.plan import MatchPlan
from dicegym.arena.matches.play import play_match, seat_assignments
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, located
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.game import Game
from dicegym.envs.seating.bound_agent import BoundAgent
from dicegym.envs.stepping.engine import Engine
from .mistakes import Blunder, Mistakes

ESTIMATED_GAMES = 1000
"""The default number of games. The luck of the dice hardly enters a grade, so few are needed."""


@dataclass(frozen=True)
class EstimatedGrade:
    """An agent's grade from games with the judge in all other seats. Intervals are at 95%.

    Attributes:
        agent: The graded agent's name.
        estimated_by: The name of the judge, a strong agent whose action values are estimates.
        num_players: The number of players.
        rules: The rules that it was graded under.
        games: The number of games that the agent played.
        share_lost: The win share that its decisions gave away in a game, from 0 to 1.
        share_lost_ci: Its interval, which covers sampling error but not the judge's errors.
        win_share: The agent's win share in these games. It is near `1 / num_players - share_lost`.
        win_share_ci: Its interval.
        by_kind: `share_lost`, split by the kind of mistake.
        blunders: The agent's costliest decisions, the worst first.
        warnings: The warnings of this grade.
        replies: For a `TextAgent`, the counts of its usable and unusable replies.
    """

    agent: str
    estimated_by: str
    num_players: int
    rules: dict[str, Any]
    games: int
    share_lost: float
    share_lost_ci: Interval
    win_share: float
    win_share_ci: Interval
    by_kind: dict[str, float]
    blunders: list[Blunder]
    warnings: list[str] = field(default_factory=list)
    replies: ReplyCounts | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class _Estimator(Protocol):
    """What the agent that a game names as its `estimator` must have."""

    def action_values(self, observations: Array, masks: Array) -> Array: ...
    def probabilities(self, observation: Array, mask: Array) -> Array: ...


class Judge:
    """The agent by whose action values the moves of an unsolved game are graded."""

    def __init__(self, game: Game) -> None:
        if not game.spec.estimator:
            raise InputError(f"{game.spec.id} has no agent that could judge its moves")
        self.agent = bind(game.spec.estimator, EnvDescription.of_game(game))
        self.estimator = cast(_Estimator, self.agent.source)

    def judge_choices(self, engine: Engine, env_ids: Array, seats: Array) -> tuple[Array, ...]:
        """Keep the seats that have a choice. Return their env ids, seats and action values."""
        masks = engine.out.masks[env_ids, seats]
        env_ids, seats, masks = (array[masks.sum(1) > 1] for array in (env_ids, seats, masks))
        observations = engine.native_observations("raw", env_ids, seats)
        return env_ids, seats, self.estimator.action_values(observations, masks)


def judge_of(game: Game) -> Judge:
    """Load the game's judge, or refuse with the cause."""
    with located("there is no estimate"):
        return Judge(game)


class _LossCounter(Observer):
    """Adds up, for each episode seed, the win share that the match's first agent gives away."""

    def __init__(self, game: Game, judge: Judge, episodes: int) -> None:
        self._judge = judge
        self._seat = seat_assignments(episodes, game.num_players).argmin(2)
        """The agent's seat, for each episode seed and rotation."""
        self.by_seed, self.mistakes = np.zeros(episodes), Mistakes(game)

    def before_step(self, engine: Engine, env_ids: Array, actions: Array) -> None:
        slots = engine.states["slot"]
        seats = self._seat[slots[env_ids], env_ids % engine.num_players]
        env_ids, seats, values = self._judge.judge_choices(engine, env_ids, seats)
        costs = self.mistakes.add(engine, env_ids, seats, actions, values)
        np.add.at(self.by_seed, slots[env_ids], costs)


def play_and_estimate(
    env: EnvDescription, judge: Judge, agent: BoundAgent, plan: MatchPlan
) -> EstimatedGrade:
    """Play the agent against the judge in all other seats, and grade each of the agent's moves."""
    game, players = env.own_config.game, env.num_players
    counter = _LossCounter(game, judge, plan.episodes(players))
    match = play_match(env, [agent, *[judge.agent] * (players - 1)], plan, [counter])
    result = match.agents[0]
    return EstimatedGrade(
        agent=agent.name,
        estimated_by=judge.agent.name,
        num_players=players,
        rules=game.rules,
        games=match.games,
        share_lost=float(counter.by_seed.mean() / players),
        share_lost_ci=mean_interval(counter.by_seed / players, (0, 1)),
        win_share=result.win_share,
        win_share_ci=result.win_share_ci,
        by_kind=counter.mistakes.by_kind(match.games),
        blunders=counter.mistakes.blunders,
        replies=result.replies,
    )
