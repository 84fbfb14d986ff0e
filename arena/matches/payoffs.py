"""The empirical game among a population: every line-up's win shares."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from dicegym.arena.intervals import rate_interval
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.common.notices import keeps_warnings
from dicegym.common.progress import progress_bar
from .entrants import Agents, bind_entrants, describe_own_game, named, with_histories
from .plan import MatchKwargs, MatchPlan
from .play import play_match
from .results import warn_of_cut_off_games

MAX_LINEUPS = 1000


@dataclass(frozen=True)
class PayoffTable:
    """The win shares of every line-up, which is an assignment of agents to the players.

    `payoffs[p, a, b, ...]` is the win share of player p when the players are agents a, b, ...

    Attributes:
        game: The game's name.
        rules: The rules that it was played by.
        seed: The seed of the dice.
        games: The number of games that each line-up played.
        agents: The agents' names, in the order of the axes.
        payoffs: Shaped (players, agents, agents, ...), with an axis for each player.
        payoffs_ci: The payoffs' 95% intervals, along one more axis at the end.
        warnings: The warnings of this table.
    """

    game: str
    rules: dict[str, Any]
    seed: int
    games: int
    agents: list[str]
    payoffs: Array = field(repr=False)
    payoffs_ci: Array = field(repr=False)
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}


@keeps_warnings
def payoff_table(
    game: str,
    agents: Agents,
    games: int | None = None,
    seed: int = 0,
    *,
    transfer: bool = False,
    progress: bool = False,
    **kwargs: Unpack[MatchKwargs],
) -> PayoffTable:
    """Play every line-up of the agents, repeats included, all with the same seeds.

    A match varies the order of the seats, so line-ups that differ only in their order are played
    once. A line-up of copies of one agent is not played, since each copy has an equal win share.

    Args:
        game: `"qwixx"` or `"snowman"`.
        agents: As for `tournament`.
        games: For each line-up, as for `match`.
        seed: Decides the dice, and the choices of built-in agents.
        transfer: Accept agents that were trained with other rules.
        progress: Show a progress bar on stderr.
        **kwargs: As for `match`. There are two players unless you give `num_players`.

    Returns:
        Each player's win share in each line-up, as OpenSpiel's alpha-Rank takes them.

    Raises:
        InputError: An agent does not fit the game, or there are over 1,000 line-ups.
    """
    env, entrants = describe_own_game(game, kwargs), with_histories(named(agents, None))
    count, seats = len(entrants), env.num_players
    if seats < 2 or not count:
        raise InputError("a payoff table needs one agent or more, and num_players of 2 or more")
    if (size := math.comb(count + seats - 1, seats)) > MAX_LINEUPS:
        raise InputError(
            f"{count} agents make {size:,} line-ups of {seats}, and the limit is {MAX_LINEUPS:,}"
        )
    bound = bind_entrants(entrants, env, kwargs, transfer)
    plan = MatchPlan.of(bound, games, seed, False, kwargs)
    figures = np.full((seats, *[count] * seats, 3), 1 / seats)  # The mean, and its interval.
    lineups = itertools.combinations_with_replacement(range(count), seats)
    with progress_bar("payoffs", size, progress) as advance:
        for done, lineup in enumerate(lineups, 1):
            if len(set(lineup)) == 1:
                continue
            result = play_match(env, [bound[i] for i in lineup], plan)
            warn_of_cut_off_games(result)
            of_agent = {
                i: _figures(result.win_shares[:, np.equal(lineup, i)], seats) for i in lineup
            }
            for order in set(itertools.permutations(lineup)):
                for player, i in enumerate(order):
                    figures[player][order] = of_agent[i]
            advance(done)
    payoffs, intervals = figures[..., 0].copy(), figures[..., 1:].copy()
    rules, names = env.own_config.game.rules, [agent.name for agent in bound]
    return PayoffTable(
        env.name, rules, plan.seed, plan.games_played(seats), names, payoffs, intervals
    )


def _figures(shares: Array, seats: int) -> list[float]:
    """Return an agent's mean win share and its interval. `shares` has a column for each copy."""
    # The win shares of the copies add up to at most 1, so `rate_interval` applies to their sum.
    copies, by_seed = shares.shape[1], shares.sum(1).reshape(-1, seats).mean(1)
    return [value / copies for value in (by_seed.mean(), *rate_interval(by_seed))]
