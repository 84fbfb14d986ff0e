"""Perfect play of solitaire Qwixx."""

from dicegym.agents.base import Deterministic
from dicegym.common.jit import Array
from dicegym.envs.core.game import Game
from dicegym.solvers.qwixx.solution import QwixxSolution


class Optimal(Deterministic):
    """At a larger table it plays for its own score as if alone, which is not optimal there."""

    def __init__(self, game: Game) -> None:
        self._fit(game)
        self.solution = QwixxSolution(game, progress=True)

    def action_values(self, observations: Array, masks: Array) -> Array:
        return self.solution._rate(self._game, observations, masks)

    def _best(self, observations: Array, masks: Array) -> Array:
        best: Array = self.action_values(observations, masks).argmax(1)
        return best
