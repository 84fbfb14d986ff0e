"""Potential-based reward shaping (Ng, Harada and Russell): the best policy stays the same."""

import numpy as np

from dicegym.common.jit import Array
from dicegym.envs.core.dispatch import BatchBackend
from dicegym.envs.core.game import Game


class Shaping:
    """Pays each decision `gamma` times the potential at the slot's next one, less that at itself.

    A seat's potential is its lead over the others' mean, in the fields that its game names.
    """

    def __init__(
        self,
        backend: BatchBackend,
        game: Game,
        places: tuple[Array, Array],
        scale: float,
        gamma: float,
    ) -> None:
        self._backend, self._places, self._gamma = backend, places, gamma
        others = game.num_players - 1
        lead = np.array([1.0, *[-1 / max(others, 1)] * others])
        self._weights = np.zeros(game.size("raw"), np.float32)
        for name, weight in game.spec.potential.items():
            place = game.layout("raw")[name]
            self._weights[place] = (
                scale * weight * lead.repeat((place.stop - place.start) // len(lead))
            )
        self._potentials = np.zeros(len(places[0]), np.float32)

    def start(self, slots: Array) -> None:
        self._potentials[slots] = self._now(slots)

    def rewards(self, terminated: Array, decides: Array) -> Array:
        """After a step. Only a slot that `decides` next, or is cut off, is discounted."""
        before = self._potentials
        self._potentials = np.where(terminated, 0, self._now(slice(None)))
        rewards: Array = np.where(decides, self._gamma, 1) * self._potentials - before
        return rewards

    def _now(self, slots: Array | slice) -> Array:
        env_ids, seats = self._places
        seen = self._backend.native_observations("raw", env_ids[slots], seats[slots])
        potentials: Array = seen @ self._weights
        return potentials
