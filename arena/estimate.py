"""A grade where no solution is known: the win share given away, by a strong agent's values."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from dicegym.agents.loading import bind
from dicegym.agents.text_agent import ReplyCounts
from dicegym.common.errors import InputError, located
from dicegym.common.jit import Array
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.engine import Engine
from dicegym.envs.core.game import Game
from .intervals import Interval, mean_interval
from .match import play_match, seat_assignments
from .mistakes import Blunder, Mistakes

ESTIMATED_GAMES = 1000
"""The default. The luck of the dice hardly enters a grade, so it needs few games."""


@dataclass(frozen=True)
class EstimatedGrade:
    """An agent against its judge in all other seats. Intervals are at 95%.

    Attributes:
        agent: Its name.
        estimated_by: The judge, whose values are not exact.
        num_players: The number of players.
        rules: The rules that it was graded under.
        games: How many it played.
        share_lost: The win share that its decisions gave away in a game, from 0 to 1.
        share_lost_ci: Its interval, which covers the dice and not the judge's errors.
        win_share: What it won in these games. That is near an even share less `share_lost`.
        win_share_ci: Its interval.
        by_kind: `share_lost`, split by the kind of mistake.
        blunders: Its costliest decisions, the worst first.
        warnings: Those of this grade.
        replies: A `TextAgent`'s counts.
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


def judge_of(game: Game) -> Any:
    """Load the agent whose `action_values` judge this game's moves, or refuse with the cause."""
    if not game.spec.estimator:
        raise InputError(f"{game.spec.id} has no agent that could judge its moves")
    with located("there is no estimate"):
        return bind(game.spec.estimator, EnvDescription.of_game(game))


def judged_choices(judge: Any, engine: Engine, env_ids: Array, seats: Array) -> tuple[Array, ...]:
    """Keep the places that have a choice, and give the judge's values of their actions too."""
    masks = engine.out.masks[env_ids, seats]
    env_ids, seats, masks = (array[masks.sum(1) > 1] for array in (env_ids, seats, masks))
    values = judge.action_values(engine.native_observations("raw", env_ids, seats), masks)
    return env_ids, seats, values


def play_and_estimate(
    config: EnvConfig,
    judge: Any,
    agent: Any,
    name: str,
    games: int,
    seed: int,
    progress: bool = False,
    allow_illegal: bool = False,
) -> EstimatedGrade:
    game, players = config.game, config.game.num_players
    seeds = -(-games // players)
    seat_of = seat_assignments(seeds, players).argmin(2)
    by_seed, mistakes = np.zeros(seeds), Mistakes(game)

    def add_up(engine: Engine, env_ids: Array, actions: Array) -> None:
        slots = engine.states["slot"]
        seats = seat_of[slots[env_ids], env_ids % players]
        env_ids, seats, values = judged_choices(judge, engine, env_ids, seats)
        np.add.at(by_seed, slots[env_ids], mistakes.add(engine, env_ids, seats, actions, values))

    others = players - 1
    seated = [agent, *[judge] * others], [name, *[game.spec.estimator] * others]
    match = play_match(config, *seated, games, seed, progress, add_up, allow_illegal=allow_illegal)
    result = match.agents[0]
    return EstimatedGrade(
        agent=name,
        estimated_by=game.spec.estimator,
        num_players=players,
        rules=game.rules,
        games=match.games,
        share_lost=float(by_seed.mean() / players),
        share_lost_ci=mean_interval(by_seed / players, (0, 1)),
        win_share=result.win_share,
        win_share_ci=result.win_share_ci,
        by_kind=mistakes.by_kind(match.games),
        blunders=mistakes.blunders,
        replies=result.replies,
    )
