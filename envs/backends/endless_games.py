"""Cutting off the games of a PettingZoo env that has no time limit."""

from dicegym.common.notices import warn
from .pettingzoo_backend import PettingZooBackend

MOST_CYCLES = 10_000
"""The most cycles that a game may take. A cycle has one step for each seat."""
MOST_CYCLES_ONCE_OUT = 100
"""A shorter limit on cycles, which applies once any game has been cut off.

It limits how long a game may go on without a player who has left it or has not joined it.
"""


class EndlessGames:
    """Ends a game that has gone on for too long, with a warning."""

    def __init__(self, backend: PettingZooBackend, which_cycles: str = "") -> None:
        self._backend, self._which_cycles = backend, which_cycles
        self.has_cut_one_off = False

    def cut_off_if_overdue(self, i: int, steps: int, steps_while_out: int) -> None:
        """Cut off game `i` if it has passed either limit.

        `steps_while_out` is how long a player who has left, or has not joined, has been waiting.
        """
        players = self._backend.num_players
        waited_in_vain = self.has_cut_one_off and steps_while_out >= MOST_CYCLES_ONCE_OUT * players
        if waited_in_vain or steps >= MOST_CYCLES * players:
            warn(
                f"a game went on for {MOST_CYCLES:,} cycles{self._which_cycles}. Such games are "
                "cut off, and scored as they stand: give the env a time limit"
            )
            self.has_cut_one_off = True
            self._backend.cut_off(i)
