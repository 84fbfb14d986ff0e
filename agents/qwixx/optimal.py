"""The `optimal` agent, which plays solitaire Qwixx perfectly by the solver's values."""

import numpy as np

from dicegym.agents.base import Agent, one_hot
from dicegym.common.compiled.jit import Array
from dicegym.envs.core.game import Game
from dicegym.solvers.qwixx.solution import QwixxSolution


class Optimal(Agent):
    """Plays the action with the highest expected final score in solitaire.

    In a multiplayer game it maximizes its own score as if it were alone, which is not optimal
    there.
    """

    greedy_choices = (True,)

    def __init__(self, game: Game) -> None:
        self._fit(game)
        self.solution = QwixxSolution(game, progress=True)

    def _weights(self, observations: Array, masks: Array) -> Array:
        # A user's mask may allow an illegal action, whose value is -inf. Making that value finite
        # ranks it below the legal actions, but above those that the mask forbids.
        values = np.nan_to_num(self.solution.evaluate(self._game, observations, masks))
        return one_hot(np.where(masks, values, -np.inf).argmax(1), masks)
