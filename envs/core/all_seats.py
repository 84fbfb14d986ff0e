"""Every seat of many games as a slot of its own, for learners that share one policy."""

from typing import Any

import numpy as np

from dicegym.common import checks
from dicegym.common.jit import Array, kernel
from .dispatch import BatchBackend, count_options
from .learner_view import LearnerView, Outcome


@kernel
def _count_choices(masks: Array, learns: Array) -> int:
    count = 0
    for slot in range(len(masks)):
        if learns[slot] and count_options(masks[slot])[0] > 1:
            count += 1
    return count


class AllSeatsView(LearnerView):
    """Slot `game * num_players + seat`. One step of the view is one step of each game.

    A seat that an opponent holds, or that is not to move, has one legal action, which is ignored.
    A game's slots all end together.
    """

    skip_forced = False

    def __init__(self, backend: BatchBackend) -> None:
        super().__init__(backend)
        self.slots_per_game = backend.num_players
        self._slots = backend.num_games * backend.num_players
        self._idle = np.arange(backend.out.masks.shape[2]) == (backend.idle_action or 0)

    @property
    def learns(self) -> Array:
        """For each slot, whether the learner holds it."""
        learns: Array = self.dispatcher.is_callers.ravel()
        return learns

    def count_choices(self) -> int:
        """Count the slots in which the learner now has more than one legal action."""
        masks = self.backend.out.masks.reshape(self._slots, -1)
        return _count_choices(masks, self.learns)

    def step(self, actions: Any) -> Outcome:
        backend, out = self.backend, self.backend.out
        self._check_started("step()")
        learns = self.learns
        checked = checks.action_array("actions", actions, learns.shape, len(self._idle))
        played = checked.reshape(backend.num_games, -1).astype(np.int64)
        with backend.lock:
            live = np.flatnonzero(~(out.terminated | out.truncated))  # Some may end as they start.
            if not learns.all():
                self.dispatcher.compute_actions(played, live)
            backend.check_legal(played, live)
            backend.step(played, live)
        terminated, truncated = (
            np.repeat(ended, self.slots_per_game) for ended in (out.terminated, out.truncated)
        )
        return Outcome(out.rewards.flatten(), terminated, truncated, out.illegal.ravel() & learns)

    def places(self, slots: Array) -> tuple[Array, Array]:
        return slots // self.slots_per_game, slots % self.slots_per_game

    def observations(self) -> Array:
        return self.backend.observations.copy().reshape(self._slots, -1)

    def masks(self) -> Array:
        self._check_started("asking for masks")
        masks = self.backend.out.masks.reshape(self._slots, -1).copy()
        masks[~self.learns] = self._idle
        return masks
