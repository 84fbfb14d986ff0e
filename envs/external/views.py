"""A learner's views of third-party envs, whose seats may differ and whose agents come and go."""

from collections.abc import Mapping

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.envs.backends.pettingzoo_view import PettingZooAllSeatsView, PettingZooView
from .backend import ExternalBackend


class ExternalView(PettingZooView):
    """One learner in each env. Its seat advances by one from env to env, and with each episode."""

    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, object] | None = None,
        env_ids: Array | None = None,
    ) -> None:
        super().reset(seed, options, env_ids)
        backend = self.backend
        env_ids = backend.all_env_ids if env_ids is None else env_ids
        missed = env_ids[~backend.joined[env_ids, self.seats[env_ids]]]
        if not len(missed):
            return
        # These games were played to their end, and the learner's agent never joined. Play the same
        # seeds again with the learner among the agents that start. With new seeds, the learner
        # would meet too few of the games that have few agents.
        for i in missed.tolist():
            backend.replay(i)
            starters = np.flatnonzero(backend.joined[i])
            rotations = (i + backend.episodes[i]) // backend.num_players
            self.seats[i] = starters[rotations % len(starters)]
        self._sit_down(missed)
        self.dispatcher.restart(missed)
        self._begin(missed)

    def masks(self) -> Array:
        masks = super().masks()
        masks[~masks.any(1)] = True  # An env may leave the mask of a finished agent empty.
        return masks

    def _take_seats(self, env_ids: Array, from_a_position: bool) -> None:
        backend = self.backend
        self.seats[env_ids] = (env_ids + backend.episodes[env_ids]) % backend.num_players
        self._sit_down(env_ids)


class ExternalAllSeatsView(PettingZooAllSeatsView):
    """Every seat is a row. The learner's first seat moves on by one from env to env."""

    def __init__(self, backend: ExternalBackend) -> None:
        super().__init__(backend)
        self.seats[:] = backend.all_env_ids % backend.num_players
