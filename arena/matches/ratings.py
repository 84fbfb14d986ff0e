"""Bradley-Terry ratings, their bootstrap intervals, and significance tests between agents."""

import itertools
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dicegym.common.compiled.jit import Array

_ELO = 400 / np.log(10)
_RESAMPLES = 1000


def elo_ratings(shares: Array, games: float | Array, weights: float | Array = 1) -> Array:
    """Fit ratings with a mean of 0 to a cross table of win shares, over `games` games per pair.

    Each pair is given one more game, tied, so that an agent that never wins has a rating too.
    """
    count = len(shares)
    others = ~np.eye(count, dtype=bool)
    won = ((shares * games + 0.5) / (games + 1) * others * weights).sum(1)
    strengths = np.zeros(count)
    for _ in range(200):  # Newton's method, with its steps kept short.
        chances = others / (1 + np.exp(strengths - strengths[:, None]))
        slopes = chances * chances.T * weights
        excess = won - (chances * weights).sum(1)
        step = np.linalg.solve(np.diag(slopes.sum(1)) - slopes + 1, excess)
        strengths += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    ratings: Array = _ELO * (strengths - strengths.mean())
    return ratings


@dataclass(frozen=True)
class CrossTable:
    """The wins of a tournament, split into blocks of whole episode seeds.

    `won[i, j, block]` is what agent i won in its matches with agent j, each of which has
    `sizes[block]` games in that block. `distinct_share[i, j]` is the share of the seeds that
    gave the pair distinct games.
    """

    won: Array
    sizes: Array
    distinct_share: Array
    seats: int

    def shares(self) -> Array:
        """Return, for each pair (i, j), i's fraction of the pair's wins, or 0.5 if neither won."""
        wins = self.won.sum(2)
        both = self.sizes.sum() if self.seats == 2 else wins + wins.T
        shares: Array = np.divide(wins, both, out=np.full_like(wins, 0.5), where=both > 0)
        return shares

    def ratings(self) -> Array:
        wins = self.won.sum(2)
        games = self.distinct_share * (self.sizes.sum() if self.seats == 2 else wins + wins.T)
        return elo_ratings(self.shares(), games, self._weights(games + 1))

    def _weights(self, games: Array) -> float | Array:
        """Weight each pair. With three or more players, a pair that won little counts less."""
        return 1 if self.seats == 2 else games / games.max()

    def intervals(self, seed: int) -> tuple[Array, Array]:
        """Bootstrap the lower and upper bounds of the ratings, and those of the shares.

        Resampling alone never shows a result that did not come up, so an agent that won every game
        would seem certain to win the next. Each side therefore also gets a random number of wins,
        from Jeffreys's prior.
        """
        random, blocks = np.random.default_rng(seed), len(self.sizes)
        total, ratings, shares = self.won.sum(2), [], []
        for drawn in random.multinomial(blocks, [1 / blocks] * blocks, _RESAMPLES):
            wins = self.won @ drawn
            if ((share := self.distinct_share) < 1).any():
                # Repeated games add no information, so scale the wins to the mean and the
                # variance that the distinct seeds alone would have.
                wins = np.maximum(share * total + share**0.5 * (wins - total), 0)
            # The prior counts seeds, and a seed has one game for each seat.
            wins = wins + self.seats * random.gamma(0.5, size=total.shape)
            shares.append(wins / (wins + wins.T))
            # The prior is in the shares already, so 1e9 games make the added tie negligible.
            ratings.append(elo_ratings(shares[-1], 1e9, self._weights(wins + wins.T)))
        return np.percentile(ratings, [2.5, 97.5], 0), np.percentile(shares, [2.5, 97.5], 0)

    def beats(self) -> Array:
        """Tell for each pair (i, j) whether i beats j, at 95% with a Bonferroni correction."""
        leads = self.won - self.won.transpose(1, 0, 2)
        lead, seeds = leads.sum(2), self.sizes.sum() / self.seats
        scatter = ((leads - lead[..., None] * self.sizes / self.sizes.sum()) ** 2).sum(2)
        # Use the variance under the hypothesis of equal strength. The sample variance would be
        # near 0 after a few one-sided seeds.
        variance = (scatter + lead**2 / seeds) / self.distinct_share
        pairs = len(lead) * (len(lead) - 1) / 2
        beats: Array = lead > NormalDist().inv_cdf(1 - 0.025 / pairs) * np.sqrt(variance) + 1e-9
        return beats


def cycles(beats: Array) -> list[tuple[int, int, int]]:
    """List the triples of agents in which each beats the next, and the last beats the first."""
    return [
        (a, b, c)
        for a in range(len(beats))
        for b, c in itertools.permutations(range(a + 1, len(beats)), 2)
        if beats[a, b] and beats[b, c] and beats[c, a]
    ]
