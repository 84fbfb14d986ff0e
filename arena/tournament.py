"""A round robin of two-player matches over the same dice, with Bradley-Terry ratings."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Unpack

import numpy as np

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.jit import Array
from dicegym.common.notices import keeps_warnings, warn
from dicegym.common.progress import progress_bar
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.kwargs import AnyKwargs
from .intervals import Interval
from .match import load_players, play_match

_ELO = 400 / np.log(10)
_RESAMPLES = 1000
_BLOCKS = 500  # Episode seeds are resampled in this many blocks, or singly if there are fewer.


@dataclass(frozen=True)
class Rating:
    """An agent's rating on the Elo scale, with its 95% interval."""

    name: str
    rating: float
    rating_ci: Interval


@dataclass(frozen=True)
class TournamentResult:
    """`win_shares[i][j]` is agent i's against agent j. Agents are in the order given."""

    game: str
    rules: dict[str, Any]
    seed: int
    games: int
    agents: list[Rating]
    win_shares: list[list[float | None]]
    win_shares_ci: list[list[Interval | None]]
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def elo_ratings(shares: Array, games: float) -> Array:
    """Ratings with a mean of 0, from a cross table of win shares over `games` games a pair.

    Each pair is given one more game, tied, so that an agent that never wins has a rating too.
    """
    count = len(shares)
    others = ~np.eye(count, dtype=bool)
    won = ((shares * games + 0.5) / (games + 1) * others).sum(1)
    strengths = np.zeros(count)
    for _ in range(200):  # Newton's method, with its steps kept short.
        chances = others / (1 + np.exp(strengths - strengths[:, None]))
        weights = chances * chances.T
        step = np.linalg.solve(np.diag(weights.sum(1)) - weights + 1, won - chances.sum(1))
        strengths += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    ratings: Array = _ELO * (strengths - strengths.mean())
    return ratings


def _rating_intervals(won: Array, sizes: Array, seed: int) -> Array:
    """The lows and the highs. `won[i, j, block]` is i's wins against j in `sizes[block]` games.

    Resampling alone never shows a result that did not come up, so it would call an agent that won
    every game certain to. Each side also gets a random number of wins, from Jeffreys's prior.
    """
    random = np.random.default_rng(seed)
    again = []
    for drawn in random.multinomial(len(sizes), [1 / len(sizes)] * len(sizes), _RESAMPLES):
        wins = won @ drawn + 2 * random.gamma(0.5, size=won.shape[:2])  # Two games a seed.
        again.append(elo_ratings(wins / (wins + wins.T), 1e9))  # No further tie is added.
    bounds: Array = np.percentile(again, [2.5, 97.5], axis=0)
    return bounds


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
    game: str,
    agents: Sequence[Any],
    games: int = 10_000,
    seed: int = 0,
    *,
    transfer: bool = False,
    progress: bool = False,
    **kwargs: Unpack[AnyKwargs],
) -> TournamentResult:
    """Play a round robin of two-player matches on the same dice, and rate the agents.

    Args:
        game: `"qwixx"` or `"snowman"`.
        agents: Two or more, in any form that `load_agent` takes.
        games: For each pair.
        seed: Decides the dice, and the choices of built-in agents.
        transfer: Accept agents that were trained with other rules.
        progress: Show a progress bar on stderr.
        **kwargs: As for `match`.

    Returns:
        Each pair's win shares, and Bradley-Terry ratings on the Elo scale. The ratings' 95%
        intervals come from resampling the episode seeds, the same ones for all pairs.
    """
    count = len(checks.items("agents", agents))
    if count < 2:
        raise InputError(f"a tournament needs two agents or more, not {count}")
    config = EnvConfig.from_kwargs(game, {"num_players": 2, **kwargs})
    if config.game.num_players != 2:
        raise InputError("a tournament is played in pairs: num_players must be 2")
    players, names = load_players(agents, config, kwargs, transfer)
    pairs = list(itertools.combinations(range(count), 2))
    episodes = -(-checks.integer("games", games, 1) // 2)
    block_of = np.arange(2 * episodes) // 2 % _BLOCKS
    sizes = np.bincount(block_of)
    won = np.zeros((count, count, len(sizes)))
    shares: list[list[Any]] = [[None] * count for _ in agents]
    intervals: list[list[Any]] = [[None] * count for _ in agents]
    with progress_bar("tournament", len(pairs), progress) as advance:
        for done, (a, b) in enumerate(pairs, 1):
            result = play_match(config, [players[a], players[b]], [names[a], names[b]], games, seed)
            for side, (one, other) in enumerate([(a, b), (b, a)]):
                won[one, other] = np.bincount(block_of, result.win_shares[:, side])
                shares[one][other] = result.agents[side].win_share
                intervals[one][other] = result.agents[side].win_share_ci
            advance(done)
    ratings = elo_ratings(won.sum(2) / sizes.sum(), 2 * episodes)
    lows, highs = _rating_intervals(won, sizes, seed)
    _warn_of_clean_sweeps(won.sum(2), names)
    rated = [
        Rating(name, float(rating), [float(min(low, rating)), float(max(high, rating))])
        for name, rating, low, high in zip(names, ratings, lows, highs, strict=True)
    ]
    return TournamentResult(
        config.game.spec.id, config.game.rules, seed, 2 * episodes, rated, shares, intervals
    )
