"""The result of a match, and the warnings that go with it."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from dicegym.agents.text.counts import ReplyCounts
from dicegym.arena.intervals import Interval, mean_interval, rate_interval
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.backends.match_games import MatchGames
from dicegym.envs.core.game import Game
from dicegym.envs.seating.bound_agent import BoundAgent


@dataclass(frozen=True)
class AgentResult:
    """One agent's results in a match. Intervals are at 95%, over the episode seeds.

    Attributes:
        name: The agent's name.
        wins: Games that it won alone.
        ties: Games whose win it shared.
        losses: The other games.
        win_rate: `wins` as a share of the games.
        win_rate_ci: Its interval.
        win_share: `win_rate`, plus 1/k for each win that k agents shared.
        win_share_ci: Its interval.
        mean_score: The mean of the agent's final scores.
        mean_score_ci: Its interval.
        illegal: How many of the agent's actions the mask forbade.
        replies: For a `TextAgent`, the counts of its usable and unusable replies.
    """

    name: str
    wins: int
    ties: int
    losses: int
    win_rate: float
    win_rate_ci: Interval
    win_share: float
    win_share_ci: Interval
    mean_score: float
    mean_score_ci: Interval
    illegal: int
    replies: ReplyCounts | None = None


@dataclass(frozen=True)
class MatchResult:
    """The result of a match.

    Arrays are shaped (games, agents). With n agents, row i has the episode seed i // n.

    Attributes:
        game: The game's name.
        rules: The rules that it was played by.
        seed: The seed of the dice.
        games: The number of games.
        truncated: How many games were cut off. In dicegym's games, each is a tie for all.
        agents: Each agent's results, in the order given.
        scores: The final scores. NaN where an agent took no part in a third-party game.
        win_shares: 1 for a sole win, and 1/k for each of k joint winners. NaN as in `scores`.
        seats: Where each agent sat.
        warnings: The warnings of this match.
        distinct_seeds: In a third-party game, how many episode seeds gave distinct games.
    """

    game: str
    rules: dict[str, Any]
    seed: int
    games: int
    truncated: int
    agents: list[AgentResult]
    scores: Array = field(repr=False)
    win_shares: Array = field(repr=False)
    seats: Array = field(repr=False)
    warnings: list[str] = field(default_factory=list)
    distinct_seeds: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return everything but the arrays, as plain JSON data."""
        summary = {k: v for k, v in vars(self).items() if not isinstance(v, np.ndarray)}
        return {**summary, "agents": [asdict(agent) for agent in self.agents]}


class Outcomes(NamedTuple):
    """A row for each game. All but `truncated` have a column for each seat."""

    scores: Array
    win_shares: Array
    illegal: Array
    truncated: Array

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def summarize(
    env: EnvDescription,
    games: MatchGames,
    agents: Sequence[BoundAgent],
    seed: int,
    seating: Array,
    outcomes: Outcomes,
) -> MatchResult:
    """Regroup the outcomes from seats to agents, and add each agent's means and intervals."""
    seats = np.argsort(seating, axis=1)
    by_seat = outcomes.scores, outcomes.win_shares, outcomes.illegal
    scores, shares, illegal = (np.take_along_axis(values, seats, 1) for values in by_seat)
    distinct, results = games.distinct_seeds(), []
    for column, agent in enumerate(agents):
        share, score = shares[:, column], scores[:, column]
        played = _GamesPlayed(agent.name, share, len(agents))
        if count := int(illegal[:, column].sum()):
            games.report_illegal_actions(agent.name)
        rivals = [rival.name for other, rival in enumerate(agents) if other != column]
        results.append(
            AgentResult(
                name=agent.name,
                wins=int((share == 1).sum()),
                ties=int(((share > 0) & (share < 1)).sum()),
                losses=int((share == 0).sum()),
                win_rate=played.mean(share == 1),
                win_rate_ci=rate_interval(played.by_seed(share == 1), distinct),
                win_share=played.mean(share),
                win_share_ci=rate_interval(played.by_seed(share), distinct),
                mean_score=played.mean(score),
                mean_score_ci=_score_interval(played.by_seed(score), games.game, scores, distinct),
                illegal=count,
                replies=cast(ReplyCounts | None, agent.tally(rivals)),
            )
        )
    return MatchResult(
        game=env.name,
        rules=games.game.shared_rules() if games.game else env.rules or {},
        seed=seed,
        games=len(scores),
        truncated=int(outcomes.truncated.sum()),
        agents=results,
        scores=scores,
        win_shares=shares,
        seats=seats,
        distinct_seeds=distinct,
    )


class _GamesPlayed:
    """Averages over the games in which one agent took part, which are those with a win share."""

    def __init__(self, name: str, win_shares: Array, rotations: int) -> None:
        self._played = ~np.isnan(win_shares).reshape(-1, rotations)
        if not self._played.any():
            raise InputError(f"{name} took part in no game")

    def by_seed(self, values: Array) -> Array:
        """Average over each seed's rotations, which share their dice and are not independent."""
        played = self._played
        totals = np.where(played, values.reshape(played.shape), 0).sum(1)
        means: Array = totals[played.any(1)] / played.sum(1)[played.any(1)]
        return means

    def mean(self, values: Array) -> float:
        return float((values if self._played.all() else self.by_seed(values)).mean())


def score_range(game: Game) -> tuple[int, int]:
    """Return the lowest and the highest score under any of the game's variations."""
    lows, highs = zip(*(each.score_range() for each in game.rule_sets), strict=True)
    return min(lows), max(highs)


def _are_equal(values: Array) -> bool:
    return math.isclose(values.min(), values.max(), abs_tol=1e-12)


def _score_interval(
    by_seed: Array, game: Game | None, all_scores: Array, distinct: int | None
) -> Interval:
    """Return the interval of a mean score. Without a `game`, the range of scores is unknown."""
    if game:
        return mean_interval(by_seed, score_range(game))
    if not _are_equal(by_seed):
        return mean_interval(by_seed, (-math.inf, math.inf), distinct)
    seen = float(np.nanmin(all_scores)), float(np.nanmax(all_scores))
    return mean_interval(np.full(len(by_seed), by_seed.mean()), seen, distinct)


def share_tied_by_cut_off(result: MatchResult) -> float:
    """Return the share of the games that count as ties because they were cut off.

    A third-party env's games are scored as they stand instead. Only they have `distinct_seeds`.
    """
    is_third_party = result.distinct_seeds is not None
    return 0.0 if is_third_party else result.truncated / result.games


def warn_of_cut_off_games(result: MatchResult) -> None:
    """Warn if truncated games counted as ties, for callers whose result does not report them."""
    if share := share_tied_by_cut_off(result):
        names = " v ".join(agent.name for agent in result.agents)
        warn(f"games that were cut off count as ties: {share:.1%} of {names}")


def warn_of_repeats(distinct_share: float, where: str = "") -> None:
    if distinct_share <= 0.5:
        warn(
            f"the games repeat{where}: half of the seeds or more gave no new games, as happens "
            "when greedy agents play a game without chance. Intervals count only distinct games"
        )


def warn_of_weak_intervals(result: MatchResult) -> None:
    """Warn if few seeds gave distinct games, or if a score of unknown range never varied."""
    if result.distinct_seeds is None:
        return
    seats = len(result.agents)
    by_seed = np.ma.masked_invalid(result.scores).reshape(-1, seats, seats).mean(1)
    warn_of_repeats(result.distinct_seeds / len(by_seed))
    if any(_are_equal(column.compressed()) for column in by_seed.T):
        warn(
            "an agent's mean score is the same on every seed, and the game's range of scores is "
            "unknown: its interval assumes that no score lies beyond those seen in this match"
        )
