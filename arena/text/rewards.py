"""The reward of a move, which is minus its regret."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dicegym.arena.grades.estimate import Judge
from dicegym.arena.grades.regret import solution_of
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, located
from dicegym.envs.core.game import Game


def refuse_mixed_play(game: Game) -> None:
    if game.needs_mixed_play:
        raise InputError(
            f"{game.name} has no rewards for single moves: its good play is a mixed strategy, "
            "which such rewards cannot teach. `prompt`, `read` and TextAgent do work with it"
        )


def no_move_cost(game: Game) -> float:
    """Return how much more than the worst legal move a reply without a legal move costs.

    That is one point in solitaire, and otherwise one percentage point of win share.
    """
    return 1.0 if game.num_players == 1 else 0.01


class MoveRewards:
    """Rewards by the solver's exact values in solitaire, and otherwise by the judge's estimates."""

    def __init__(self, game: Game) -> None:
        refuse_mixed_play(game)
        self._game = game
        self._values: Callable[[Array, Array], Array]
        with located("there are no rewards under these rules"):
            if game.num_players == 1:
                self._values = partial(solution_of(game).evaluate, game)
            else:
                self._values = Judge(game).estimator.action_values

    def __reduce__(self) -> tuple[type["MoveRewards"], tuple[Game]]:
        """Let a copy of an env take the solution from the cache, since it has hundreds of MB."""
        return MoveRewards, (self._game,)

    def __call__(self, observations: Array, masks: Array) -> Array:
        """Return each action's reward, or NaN if the action is illegal."""
        values = np.where(masks, self._values(observations, masks), np.nan)
        rewards: Array = values - np.nanmax(values, axis=1, keepdims=True)
        return rewards
