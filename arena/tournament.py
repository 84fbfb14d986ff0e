"""A round robin of matches over the same dice, with Bradley-Terry ratings."""

import itertools
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Unpack

import numpy as np

from dicegym.agents.text_agent import ReplyCounts
from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.jit import Array
from dicegym.common.notices import keeps_warnings, warn
from dicegym.common.progress import progress_bar
from dicegym.envs.adapters.description import EnvDescription, GameSource, is_a_function
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.dispatch import Policy
from dicegym.envs.kwargs import AnyKwargs
from .entrants import (
    Agents,
    Entrant,
    Wrappers,
    games_or_default,
    load_players,
    named,
    with_histories,
)
from .intervals import Interval
from .match import MAX_GAMES, allows_illegal, play_match, warn_of_cut_off_games
from .other_games import warn_of_repeats
from .ratings import CrossTable, cycles

MAX_TABLES = 1000
"""Of three or more players, whose number grows much faster than that of pairs."""
_BLOCKS = 500  # Episode seeds are resampled in this many blocks, or singly if there are fewer.


@dataclass(frozen=True)
class Rating:
    """An agent's rating on the Elo scale, with its 95% interval."""

    name: str
    rating: float
    rating_ci: Interval
    replies: ReplyCounts | None = None
    """A `TextAgent`'s, over all its tables."""


@dataclass(frozen=True)
class TournamentResult:
    """A tournament. Agents are in the order given.

    Attributes:
        game: The game's name.
        rules: The rules that it was played by.
        seed: The seed of the dice.
        games: How many each table played.
        agents: Their ratings.
        win_shares: `[i][j]` is agent i's against agent j. With three or more players it is i's part
            of what the two won at the tables that they shared, and `None` if that is nothing.
        win_shares_ci: Their 95% intervals.
        warnings: Those of this tournament.
        num_players: The seats at a table.
        cycles: Triples of names: each beats the next beyond chance, and the last the first.
        regressions: Pairs of names: an agent of a run's history, and an earlier one that beats it
            beyond chance. `None` if no history was given.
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
    """Where some agents took nothing from the others, the games put no limit on the gap."""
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
    **kwargs: Unpack[AnyKwargs],
) -> TournamentResult:
    """Play a match for each way to fill a table, all on the same dice, and rate the agents.

    Args:
        game: As for `match`.
        agents: In any form that `load_agent` takes: a list, or a mapping from names. A run's
            `history` folder, among them or alone, stands for all its agents.
        games: For each table, as for `match`.
        seed: Decides the dice, and the choices of built-in agents.
        transfer: Accept agents that were trained with other rules.
        progress: Show a progress bar on stderr.
        wrappers: By the name of an agent or a history, those that it plays behind.
        **kwargs: As for `match`. In our games, a table has two seats unless `num_players` says so.

    Returns:
        Each pair's win shares, Bradley-Terry ratings on the Elo scale, and the cycles. The
        ratings' 95% intervals come from resampling the episode seeds, the same for all tables.

    Raises:
        InputError: An agent does not fit the game, or there are too few agents or too many tables.
    """
    listed = [agents] if isinstance(agents, str | os.PathLike) else agents
    entrants = with_histories(named(listed, wrappers))
    env = _env_for(game, len(entrants), kwargs)
    players, names = load_players(entrants, env, kwargs, transfer)
    seats = env.num_players
    games = (
        -(-checks.integer("games", games_or_default(games, players), 1, MAX_GAMES) // seats) * seats
    )
    cross, of_matches, replies = _play(
        env, players, names, games, seed, progress, allows_illegal(kwargs)
    )
    (lows, highs), share_bounds = cross.intervals(seed)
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
    shares: list[list[Any]] = [[None] * len(names) for _ in names]
    intervals: list[list[Any]] = [[None] * len(names) for _ in names]
    for i, j in itertools.permutations(range(len(names)), 2):
        if seats == 2:
            shares[i][j], intervals[i][j] = of_matches[i, j]
        elif wins[i, j] + wins[j, i]:
            shares[i][j] = float(parts[i, j])
            intervals[i][j] = _around(parts[i, j], *share_bounds[:, i, j])
    beats = cross.beats()
    return TournamentResult(
        *(env.name, env.rules or {}, seed, games, rated, shares, intervals),
        num_players=seats,
        cycles=[[names[i] for i in triple] for triple in cycles(beats)],
        regressions=_regressions(entrants, beats),
    )


def _env_for(game: Any, count: int, kwargs: Mapping[str, Any]) -> EnvDescription:
    if count < 2:
        raise InputError(f"a tournament needs two agents or more, not {count}")
    if is_a_function(game):
        env = EnvDescription.of_function(game, kwargs)
    else:
        env = EnvDescription.of_config(EnvConfig.from_kwargs(game, {"num_players": 2, **kwargs}))
    seats = env.num_players
    if seats < 2:
        raise InputError("a tournament needs rivals at each table: num_players must be 2 or more")
    if count < seats:
        raise InputError(f"num_players is {seats}, so {count} agents cannot fill a table")
    if seats > 2 and (tables := math.comb(count, seats)) > MAX_TABLES:
        raise InputError(
            f"{count} agents make {tables:,} tables of {seats}, and the limit is {MAX_TABLES:,}: "
            "enter fewer agents"
        )
    return env


def _play(
    env: EnvDescription,
    players: Sequence[Policy],
    names: Sequence[str],
    games: int,
    seed: int,
    progress: bool,
    allow_illegal: bool,
) -> tuple[CrossTable, dict[tuple[int, int], tuple[float, Interval]], list[ReplyCounts | None]]:
    """Also gives each agent's win share in its last match with each other, and its replies."""
    count, seats = len(players), env.num_players
    lineups = list(itertools.combinations(range(count), seats))
    block_of = np.arange(games) // seats % _BLOCKS
    sizes = np.bincount(block_of)
    won, distinct_share = np.zeros((count, count, len(sizes))), np.ones((count, count))
    of_matches = {}
    replies: list[list[ReplyCounts]] = [[] for _ in players]
    with progress_bar("tournament", len(lineups), progress) as advance:
        for done, lineup in enumerate(lineups, 1):
            seated = [players[i] for i in lineup], [names[i] for i in lineup]
            result = play_match(
                env.config,
                *seated,
                games,
                seed,
                make_env=env.make_env,
                allow_illegal=allow_illegal,
            )
            if env.config:  # Other games are scored as they stand.
                warn_of_cut_off_games(result)
            for (side, i), (_, j) in itertools.permutations(enumerate(lineup), 2):
                won[i, j] += np.bincount(block_of, np.nan_to_num(result.win_shares[:, side]))
                of_matches[i, j] = result.agents[side].win_share, result.agents[side].win_share_ci
                if result.distinct_seeds:
                    distinct_share[i, j] = min(
                        distinct_share[i, j], result.distinct_seeds * seats / games
                    )
            for i, agent in zip(lineup, result.agents, strict=True):
                replies[i] += [agent.replies] if agent.replies else []
            advance(done)
    totals = [ReplyCounts.sum(each) if each else None for each in replies]
    return CrossTable(won, sizes, distinct_share, seats), of_matches, totals


def _around(value: float, low: float, high: float) -> Interval:
    return [float(min(low, value)), float(max(high, value))]


def _regressions(entrants: Sequence[Entrant], beats: Array) -> list[list[str]] | None:
    if all(entrant.history is None for entrant in entrants):
        return None
    return [
        [later.name, earlier.name]
        for (i, earlier), (j, later) in itertools.combinations(enumerate(entrants), 2)
        if earlier.history is not None and earlier.history == later.history and beats[i, j]
    ]
