"""Potential-based reward shaping (Ng, Harada and Russell), which keeps the best policy the same."""

from typing import TypeVar

import numpy as np
from torch import Tensor

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.envs.core.game import Game
from dicegym.envs.stepping.backend import BatchBackend

ArrayOrTensor = TypeVar("ArrayOrTensor", Array, Tensor)


class Potential:
    """The shaping potential of a game, times `weight`, as a function of observations.

    A seat's potential is its lead over the mean of the other seats, in the fields of the
    observation that `GameSpec.potential` lists. The observations have the given `features`.
    """

    def __init__(self, game: Game, features: str, weight: float) -> None:
        others = game.num_players - 1
        lead = np.array([1.0, *[-1 / max(others, 1)] * others])
        self._coefficients = np.zeros(game.size(features), np.float32)
        for name, worth in game.spec.potential.items():
            place = game.layout(features)[name]
            entries_per_seat = (place.stop - place.start) // len(lead)
            self._coefficients[place] = weight * worth * lead.repeat(entries_per_seat)

    def __call__(self, observations: ArrayOrTensor) -> ArrayOrTensor:
        """Map an array or a tensor of shape (..., size) to one of shape (...)."""
        if (shape := tuple(np.shape(observations)))[-1:] != self._coefficients.shape:
            size = len(self._coefficients)
            raise InputError(f"the potential needs observations of {size} numbers, not {shape}")
        if isinstance(observations, Tensor):
            return observations @ observations.new_tensor(self._coefficients)
        potentials: Array = observations @ self._coefficients
        return potentials


class Shaping:
    """The shaping rewards of a `VecEnv`, each of whose slots is one seat of one game.

    A decision earns `gamma` times the potential at the seat's next decision, minus the potential
    at the decision itself. `places` holds the game and the seat of each slot.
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
        self._potential = Potential(game, "raw", scale)
        self._potentials = np.zeros(len(places[0]), np.float32)

    def start(self, slots: Array) -> None:
        """Record the first potentials of the slots whose games have just started."""
        self._potentials[slots] = self._current_potentials(slots)

    def rewards(self, terminated: Array, decides: Array) -> Array:
        """Return the shaping rewards of the step that was just taken.

        `decides` marks the slots that have a choice next, or whose game was truncated. Only their
        new potential is discounted, since `gamma` applies once between two decisions.
        """
        before = self._potentials
        self._potentials = np.where(terminated, 0, self._current_potentials(slice(None)))
        rewards: Array = np.where(decides, self._gamma, 1) * self._potentials - before
        return rewards

    def _current_potentials(self, slots: Array | slice) -> Array:
        env_ids, seats = self._places
        observations = self._backend.native_observations("raw", env_ids[slots], seats[slots])
        return self._potential(observations)
