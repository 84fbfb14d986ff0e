"""A look back at one multiplayer game: what each move cost, and how much was luck."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.envs.stepping.engine import Engine
from .estimate import judge_of


class ReviewedMove(NamedTuple):
    clock: Mapping[str, object]
    played: str
    best: str
    cost: float


class Review:
    """Rates the moves of one game as it is played, for the player in `seat`, in win shares."""

    def __init__(self, engine: Engine, seat: int) -> None:
        self._engine, self._seat, self._judge = engine, seat, judge_of(engine.game)
        self.moves: list[ReviewedMove] = []
        self.gifts = 0.0
        """The player's gain from rivals' mistakes. Each loss is split evenly among the others."""
        engine.watch(self._judge_step)

    def _judge_step(self, engine: Engine, env_ids: Array, actions: Array) -> None:
        game, seats = engine.game, np.arange(engine.num_players)
        _, seats, values = self._judge.judge_choices(engine, np.zeros_like(seats), seats)
        for seat, own in zip(seats.tolist(), values, strict=True):
            chosen, best = int(actions[0, seat]), int(np.nanargmax(own))
            played = game.idle_action if np.isnan(own[chosen]) else chosen
            cost = float(own[best] - own[played])
            if seat == self._seat:
                names = game.action_names
                self.moves.append(
                    ReviewedMove(game.clock(engine.states[0]), names[played], names[best], cost)
                )
            else:
                self.gifts += cost / (engine.num_players - 1)

    @property
    def lost(self) -> float:
        return sum(move.cost for move in self.moves)

    @property
    def result(self) -> float:
        return float(self._engine.out.win_shares[0, self._seat])

    @property
    def luck(self) -> float:
        """The part of the result, beyond an even share, that nobody's moves explain."""
        return self.result - 1 / self._engine.num_players + self.lost - self.gifts
