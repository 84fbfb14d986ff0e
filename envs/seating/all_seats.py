"""A view with one row for each seat of each game, for learners that share one policy."""

import numpy as np

from dicegym.common import checks
from dicegym.common.compiled.jit import Array, kernel
from dicegym.envs.stepping.backend import BatchBackend
from .dispatch import count_options
from .learner_view import LearnerView, Outcome


@kernel
def _count_choices(masks: Array, learns: Array) -> int:
    count = 0
    for row in range(len(masks)):
        if learns[row] and count_options(masks[row])[0] > 1:
            count += 1
    return count


class AllSeatsView(LearnerView):
    """Gives each seat the row `game * num_players + seat`. A step of the view steps every game.

    A seat that an opponent holds, or that is not to move, has one legal action, which is ignored.
    A game's rows all end together.
    """

    skip_forced = False

    def __init__(self, backend: BatchBackend) -> None:
        super().__init__(backend)
        self.rows_per_game = backend.num_players
        self._rows = backend.num_games * backend.num_players
        self._only_no_op = np.arange(backend.out.masks.shape[2]) == (backend.idle_action or 0)

    @property
    def learns(self) -> Array:
        learns: Array = self.dispatcher.callers_seats.ravel()
        return learns

    def count_decisions(self) -> int:
        """Count the rows in which the learner now has more than one legal action."""
        masks = self.backend.out.masks.reshape(self._rows, -1)
        return _count_choices(masks, self.learns)

    def step(self, actions: object) -> Outcome:
        backend, out = self.backend, self.backend.out
        self._check_started("step()")
        learns = self.learns
        checked = checks.action_array("actions", actions, learns.shape, len(self._only_no_op))
        played = checked.reshape(backend.num_games, -1).astype(np.int64)
        with backend.lock:
            live = np.flatnonzero(~(out.terminated | out.truncated))  # A game may end in `reset`.
            if not learns.all():
                self.dispatcher.compute_actions(played, live)
            backend.check_legal(played, live)
            backend.step(played, live)
        terminated, truncated = (
            np.repeat(ended, self.rows_per_game) for ended in (out.terminated, out.truncated)
        )
        return Outcome(out.rewards.flatten(), terminated, truncated, out.illegal.ravel() & learns)

    def places(self, rows: Array) -> tuple[Array, Array]:
        return rows // self.rows_per_game, rows % self.rows_per_game

    def observations(self) -> Array:
        return self.backend.observations.copy().reshape(self._rows, -1)

    def masks(self) -> Array:
        self._check_started("asking for masks")
        masks = self.backend.out.masks.reshape(self._rows, -1).copy()
        masks[~self.learns] = self._only_no_op
        return masks
