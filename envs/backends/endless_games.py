"""Cutting off the games of a PettingZoo env that has no time limit."""

from dicegym.common.notices import warn
from .pettingzoo_backend import PettingZooBackend

MOST_CYCLES = 10_000
"""How long a game may go on. A cycle has one step for each seat."""
MOST_CYCLES_ONCE_OUT = 100
"""After one game has been cut off, the limit for any game that a player has left or not joined."""


class EndlessGames:
    """Ends a game that has gone on for too long, with a warning."""

    def __init__(self, backend: PettingZooBackend, which_cycles: str = "") -> None:
        self._backend, self._which_cycles = backend, which_cycles
        self.has_cut_one_off = False

    def cut_off_if_overdue(self, i: int, steps: int, steps_while_out: int) -> None:
        """Check game `i`, in which a player who is out has waited for `steps_while_out` steps."""
        players = self._backend.num_players
        waited_in_vain = self.has_cut_one_off and steps_while_out >= MOST_CYCLES_ONCE_OUT * players
        if waited_in_vain or steps >= MOST_CYCLES * players:
            warn(
                f"a game went on for {MOST_CYCLES:,} cycles{self._which_cycles}. Such games are "
                "cut off, and scored as they stand: give the env a time limit"
            )
            self.has_cut_one_off = True
            self._backend.cut_off(i)
