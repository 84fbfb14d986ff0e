"""Adds up the charges for an agent's mistakes, except those that the best response hands back.

A best response may decline to profit from a mistake, because it is waiting for a worse one. In a
long loop the agent then makes the small mistake again and again, and its sum could exceed the whole
exploitability, although the response keeps none of it.

So a game is cut into *spells*, during which the score and the response's height and progress stay
the same. What the response gives up first cancels the earlier charges of its spell, in proportion.
Only the rest counts as the price of a trap.
"""

from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array
from .mistakes import KINDS, TRAP, Decisions


class _Tick(NamedTuple):
    """What one tick changed in some games."""

    games: Array
    starts_a_spell: Array
    kept: Array
    """The share of the spell's earlier charges that this tick leaves standing."""
    charged: tuple[Array, Array, Array]
    """The game, the kind and the amount of each new charge."""


class Ledger:
    """The charges of one batch of games."""

    def __init__(self, games: int) -> None:
        self._spells, self._standing = np.full(games, -1), np.zeros(games)
        self._ticks: list[_Tick] = []
        self._traps = 0.0

    def add(self, games: Array, spells: Array, decisions: Decisions) -> None:
        """Enter one tick of some games. A game starts a spell when its `spells` number changes."""
        starts_a_spell = spells != self._spells[games]
        standing = np.where(starts_a_spell, 0, self._standing[games])
        given_up = -decisions.mean_costs.clip(max=0)
        cancelled = np.minimum(standing, given_up)
        kept = 1 - np.divide(cancelled, standing, out=np.zeros(len(games)), where=standing > 0)
        self._traps -= (given_up - cancelled).sum()
        self._spells[games] = spells
        self._standing[games] = standing - cancelled + decisions.mean_costs.clip(0)

        cells = np.arange(len(games))[:, None] * len(KINDS) + decisions.kinds
        amounts = np.bincount(cells.ravel(), decisions.charges.ravel())
        rows, kinds = np.divmod(filled := np.flatnonzero(amounts), len(KINDS))
        charged = games[rows].astype("i4"), kinds.astype("u1"), amounts[filled]
        self._ticks.append(_Tick(games, starts_a_spell, kept, charged))

    def close(self) -> tuple[Array, list[Array]]:
        """Return the total of each kind, and the shares of the charges that stand in the end.

        The shares are an array for each call of `add`, with a number for each of its games.
        """
        totals, shares, by_tick = np.zeros(len(KINDS)), np.ones(len(self._spells)), []
        totals[TRAP] = self._traps
        for tick in reversed(self._ticks):
            games, kinds, amounts = tick.charged
            totals += np.bincount(kinds, amounts * shares[games], len(KINDS))
            by_tick.append(shares[tick.games])
            shares[tick.games] = np.where(tick.starts_a_spell, 1, by_tick[-1] * tick.kept)
        return totals, by_tick[::-1]
