"""Perfect play of solitaire Qwixx."""

import numpy as np

from dicegym.agents.base import Agent, one_hot
from dicegym.common.jit import Array
from dicegym.envs.core.game import Game
from dicegym.solvers.qwixx.solution import QwixxSolution


class Optimal(Agent):
    """With more players it plays for its own score as if alone, which is not optimal there."""

    greedy_choices = (True,)

    def __init__(self, game: Game) -> None:
        self._fit(game)
        self.solution = QwixxSolution(game, progress=True)

    def _weights(self, observations: Array, masks: Array) -> Array:
        # A mask may allow more than the rules do. Such an action is played only if no other is.
        values = np.nan_to_num(self.solution.evaluate(self._game, observations, masks))
        return one_hot(np.where(masks, values, -np.inf).argmax(1), masks)
