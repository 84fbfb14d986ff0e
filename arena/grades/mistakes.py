"""What an agent's decisions cost, by exact or estimated action values."""

import heapq
from dataclasses import dataclass
from typing import Any

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.envs.core.game import Game
from dicegym.envs.stepping.engine import Engine
from dicegym.solvers.grading import BLUNDERS_KEPT


@dataclass(frozen=True)
class Blunder:
    """A costly decision.

    Attributes:
        cost: What it gave away: expected points in solitaire, and otherwise win share.
        played: The move, in words.
        best: The best move, in words.
        position: Where it was made.
        seat: Who made it.
    """

    cost: float
    played: str
    best: str
    position: dict[str, Any]
    seat: int = 0


class Mistakes:
    """Adds up the costs by the kind of mistake, and keeps the worst decisions."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._totals = np.zeros(len(game.mistakes))
        self.blunders: list[Blunder] = []

    def add(
        self, engine: Engine, env_ids: Array, seats: Array, actions: Array, values: Array
    ) -> Array:
        """Add decisions that are about to be played, and return their costs by `values`."""
        masks, each = engine.out.masks[env_ids, seats], np.arange(len(env_ids))
        chosen, best = actions[env_ids, seats], np.where(masks, values, -np.inf).argmax(1)
        played = np.where(masks[each, chosen], chosen, self._game.idle_action)
        costs: Array = values[each, best] - values[each, played]
        kinds = self._game.classify_mistakes(engine.states.take(env_ids), played, best)
        np.add.at(self._totals, kinds, costs)
        names = self._game.action_names
        worst = [
            Blunder(
                float(costs[i]),
                names[played[i]],
                names[best[i]],
                engine.position(env_ids[i]),
                int(seats[i]),
            )
            for i in np.argsort(costs)[-BLUNDERS_KEPT:]
            if costs[i] > 0
        ]
        self.blunders = heapq.nlargest(BLUNDERS_KEPT, self.blunders + worst, key=lambda b: b.cost)
        return costs

    def by_kind(self, games: int) -> dict[str, float]:
        return dict(zip(self._game.mistakes, (self._totals / games).tolist(), strict=True))
