"""The arrays that one step of a batch of games fills."""

from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.compiled.recycling import Recycler


class Step(NamedTuple):
    """What a batch returns. After a restart, `observations` and `masks` are of the new game."""

    observations: Array
    """float32 (games, players, features)."""
    masks: Array
    """bool (games, players, actions): the legal actions."""
    rewards: Array
    """float64 (games, players)."""
    scores: Array
    """int64 (games, players): the points so far."""
    win_shares: Array
    """float64 (games, players): 1/k for each of the k winners of a game that ended, else 0."""
    illegal: Array
    """bool (games, players): whether the seat's action was illegal."""
    terminated: Array
    """bool (games,): the game ended by its rules."""
    truncated: Array
    """bool (games,): the game reached `max_cycles`."""
    final_observations: Array
    """float32 (games, players, features): an ended game's last observations, else undefined."""

    @classmethod
    def empty(
        cls, games: int, players: int, features: int, actions: int, memory: Recycler | None = None
    ) -> "Step":
        """Allocate the arrays. They hold zeros, or with `memory` possibly an earlier step."""
        memory, seats = memory or Recycler(0), (games, players)
        return cls(
            observations=memory.array("observations", (*seats, features), np.float32),
            masks=memory.array("masks", (*seats, actions), bool),
            rewards=memory.array("rewards", seats, np.float64),
            scores=memory.array("scores", seats, np.int64),
            win_shares=memory.array("win_shares", seats, np.float64),
            illegal=np.zeros(seats, bool),
            terminated=np.zeros(games, bool),
            truncated=np.zeros(games, bool),
            final_observations=memory.array("final", (*seats, features), np.float32),
        )
