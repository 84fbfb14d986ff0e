"""A round robin of matches with common random numbers, with Bradley-Terry ratings."""

import itertools
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from dicegym.agents.text.counts import ReplyCounts
from dicegym.arena.intervals import Interval
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.common.notices import keeps_warnings, warn
from dicegym.common.progress import progress_bar
from dicegym.envs.adapters.description import EnvDescription, GameSource, is_a_function
from dicegym.envs.seating.bound_agent import BoundAgent
from .entrants import Agents, Entrant, Wrappers, bind_entrants, describe_game, named, with_histories
from .plan import MatchKwargs, MatchPlan
from .play import play_match
from .ratings import CrossTable, cycles
from .results import warn_of_cut_off_games, warn_of_repeats

MAX_TABLES = 1000
"""The limit on line-ups of three or more players, whose number grows much faster than pairs."""
_BLOCKS = 500
"""The bootstrap resamples the episode seeds in this many blocks, or singly if there are fewer."""


@dataclass(frozen=True)
class Rating:
    """An agent's rating on the Elo scale, with its 95% interval."""

    name: str
    rating: float
    rating_ci: Interval
    replies: ReplyCounts | None = None
    """For a `TextAgent`, the counts of its usable and unusable replies in all its matches."""


@dataclass(frozen=True)
class TournamentResult:
    """The result of a tournament. Agents are in the order given.

    Attributes:
        game: The game's name.
        rules: The rules that it was played by.
        seed: The seed of the dice.
        games: The number of games in each match.
        agents: Each agent's rating.
        win_shares: `[i][j]` is agent i's win share against agent j. With three or more players, it
            is i's fraction of the two agents' wins in the matches that both played, or `None` if
            neither won.
        win_shares_ci: Their 95% intervals.
        warnings: The warnings of this tournament.
        num_players: The number of players in each game.
        cycles: Triples of names: each agent significantly beats the next, and the last beats the
            first.
        regressions: Pairs of names: an agent of a run's history, and an earlier agent that
            significantly beats it. `None` if no history was given.
    """

    game: str
    rules: dict[str, Any]
    seed: int
    games: int
    agents: list[Rating]
    win_shares: list[list[float | None]]
    win_shares_ci: list[list[Interval | None]]
    warnings: list[str] = field(default_factory=list)
    num_players: int = 2
    cycles: list[list[str]] = field(default_factory=list)
    regressions: list[list[str]] | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def _warn_of_clean_sweeps(won: Array, names: Sequence[str]) -> None:
    """Warn if some agents won nothing from the others, since the gap in Elo then has no bound."""
    reaches = np.linalg.matrix_power((won > 0) | np.eye(len(won), dtype=bool), len(won))
    if not reaches.all():
        weakest = itertools.compress(names, reaches[reaches.sum(1).argmin()])
        warn(
            f"{', '.join(weakest)} lost every game against the other agents, so the gap in Elo "
            "may be any amount wider than the ratings and their intervals show."
        )


@keeps_warnings
def tournament(
    game: GameSource,
    agents: Agents | os.PathLike[str],
    games: int | None = None,
    seed: int = 0,
    *,
    transfer: bool = False,
    progress: bool = False,
    wrappers: Wrappers | None = None,
    **kwargs: Unpack[MatchKwargs],
) -> TournamentResult:
    """Play a match for each line-up of agents, all with the same seeds, and rate the agents.

    Args:
        game: As for `match`.
        agents: In any form that `load_agent` takes: a list, or a mapping from names to agents. A
            run's `history` folder stands for all the agents in it, and may also be given alone.
        games: For each line-up, as for `match`.
        seed: Decides the dice, and the choices of built-in agents.
        transfer: Accept agents that were trained with other rules.
        progress: Show a progress bar on stderr.
        wrappers: Maps the name of an agent or a history to the wrappers that it plays behind.
        **kwargs: As for `match`. Our games have two players unless you give `num_players`.

    Returns:
        Each pair's win shares, Bradley-Terry ratings on the Elo scale, and the cycles. The
        ratings' 95% intervals come from resampling the episode seeds, for all matches at once.

    Raises:
        InputError: An agent does not fit the game, or there are too few or too many agents.
    """
    listed = [agents] if isinstance(agents, str | os.PathLike) else agents
    entrants = with_histories(named(listed, wrappers))
    env = _env_for(game, len(entrants), kwargs)
    bound = bind_entrants(entrants, env, kwargs, transfer)
    plan = MatchPlan.of(bound, games, seed, progress, kwargs)
    names, seats = [agent.name for agent in bound], env.num_players
    cross, of_matches, replies = _play_all(env, bound, plan)
    (lows, highs), share_bounds = cross.intervals(plan.seed)
    wins, parts = cross.won.sum(2), cross.shares()
    _warn_of_clean_sweeps(wins, names)
    repeating = (
        f" for {(cross.distinct_share <= 0.5).sum() // 2} of {math.comb(len(names), 2)} pairs"
    )
    warn_of_repeats(cross.distinct_share.min(), repeating)
    rated = [
        Rating(name, float(rating), _around(rating, low, high), counts)
        for name, rating, low, high, counts in zip(
            names, cross.ratings(), lows, highs, replies, strict=True
        )
    ]
    shares: list[list[float | None]] = [[None] * len(names) for _ in names]
    intervals: list[list[Interval | None]] = [[None] * len(names) for _ in names]
    for i, j in itertools.permutations(range(len(names)), 2):
        if seats == 2:
            shares[i][j], intervals[i][j] = of_matches[i, j]
        elif wins[i, j] + wins[j, i]:
            shares[i][j] = float(parts[i, j])
            intervals[i][j] = _around(parts[i, j], *share_bounds[:, i, j])
    beats = cross.beats()
    return TournamentResult(
        *(env.name, env.rules or {}, plan.seed, plan.games_played(seats), rated, shares, intervals),
        num_players=seats,
        cycles=[[names[i] for i in triple] for triple in cycles(beats)],
        regressions=_regressions(entrants, beats),
    )


def _env_for(game: GameSource, count: int, kwargs: Mapping[str, object]) -> EnvDescription:
    """Describe the env, and check that `count` agents can play a tournament in it."""
    if count < 2:
        raise InputError(f"a tournament needs two agents or more, not {count}")
    env = describe_game(game, kwargs if is_a_function(game) else {"num_players": 2, **kwargs})
    seats = env.num_players
    if seats < 2:
        raise InputError("a tournament needs rivals in each game: num_players must be 2 or more")
    if count < seats:
        raise InputError(f"num_players is {seats}, so {count} agents cannot fill the seats")
    if seats > 2 and (tables := math.comb(count, seats)) > MAX_TABLES:
        raise InputError(
            f"{count} agents make {tables:,} line-ups of {seats}, and the limit is {MAX_TABLES:,}: "
            "enter fewer agents"
        )
    return env


class _Played(NamedTuple):
    cross: CrossTable
    of_matches: dict[tuple[int, int], tuple[float, Interval]]
    """For agents i and j, the win share of i in their last match, with its interval."""
    replies: list[ReplyCounts | None]


def _play_all(env: EnvDescription, agents: Sequence[BoundAgent], plan: MatchPlan) -> _Played:
    """Play a match for each line-up of different agents."""
    count, seats, games = len(agents), env.num_players, plan.games_played(env.num_players)
    lineups = list(itertools.combinations(range(count), seats))
    block_of = np.arange(games) // seats % _BLOCKS
    sizes = np.bincount(block_of)
    won, distinct_share = np.zeros((count, count, len(sizes))), np.ones((count, count))
    of_matches = {}
    replies: list[ReplyCounts | None] = [None] * count
    with progress_bar("tournament", len(lineups), plan.progress) as advance:
        for done, lineup in enumerate(lineups, 1):
            result = play_match(env, [agents[i] for i in lineup], replace(plan, progress=False))
            warn_of_cut_off_games(result)
            distinct = result.distinct_seeds * seats / games if result.distinct_seeds else 1
            for (side, i), (_, j) in itertools.permutations(enumerate(lineup), 2):
                won[i, j] += np.bincount(block_of, np.nan_to_num(result.win_shares[:, side]))
                of_matches[i, j] = result.agents[side].win_share, result.agents[side].win_share_ci
                distinct_share[i, j] = min(distinct_share[i, j], distinct)
            for i, agent in zip(lineup, result.agents, strict=True):
                before = replies[i]
                replies[i] = before + agent.replies if before and agent.replies else agent.replies
            advance(done)
    return _Played(CrossTable(won, sizes, distinct_share, seats), of_matches, replies)


def _around(value: float, low: float, high: float) -> Interval:
    """Widen an interval, if necessary, to contain its estimate."""
    return [float(min(low, value)), float(max(high, value))]


def _regressions(entrants: Sequence[Entrant], beats: Array) -> list[list[str]] | None:
    if all(entrant.history is None for entrant in entrants):
        return None
    return [
        [later.name, earlier.name]
        for (i, earlier), (j, later) in itertools.combinations(enumerate(entrants), 2)
        if earlier.history is not None and earlier.history == later.history and beats[i, j]
    ]
