"""The learners' views of many PettingZoo envs, whose agents may come and go."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dicegym.common.jit import Array
from dicegym.common.notices import warn
from dicegym.envs.core.all_seats import AllSeatsView
from dicegym.envs.core.learner_view import Outcome
from dicegym.envs.core.single_agent import SingleAgentView
from .pettingzoo_backend import PettingZooBackend

MOST_CYCLES = 10_000
"""How long a game may go on without a move for the learner. A cycle has a step for each seat."""
MOST_CYCLES_IF_ENDLESS = 100
"""The same for a game that the learner is not in, once the env has shown that it does not end."""


class PettingZooView(SingleAgentView):
    """In other people's games, the learner moves on by one seat with each slot and each episode."""

    backend: PettingZooBackend

    def __init__(self, backend: PettingZooBackend, skip_forced: bool) -> None:
        super().__init__(backend, skip_forced)
        self._waited = np.zeros(backend.num_games, np.int64)
        self._endless = False
        self._first_infos: list[dict[str, Any]] = [{} for _ in backend.envs]

    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        env_ids: Array | None = None,
    ) -> None:
        self._endless &= seed is None  # A seed must give the same games whatever came before.
        super().reset(seed, options, env_ids)
        backend = self.backend
        env_ids = backend.all_env_ids if env_ids is None else env_ids
        missed = env_ids[~backend.joined[env_ids, self.seats[env_ids]]]
        if backend.game or not len(missed):
            return
        # Only playing tells a late agent from an absent one. The same seed is played again,
        # or the learner would meet too few of the games that have few agents.
        for i in missed.tolist():
            backend.replay(i)
            starters = np.flatnonzero(backend.joined[i])
            lap = (i + backend.episodes[i]) // backend.num_players
            self.seats[i] = starters[lap % len(starters)]
        self._sit_down(missed)
        self.dispatcher.reset_states(missed)
        self._begin(missed)

    def step(self, actions: Any, env_ids: Array | None = None) -> Outcome:
        self._waited[:] = 0
        return super().step(actions, env_ids)

    def masks(self) -> Array:
        masks = super().masks()
        if not self.backend.game:  # Other people's envs may leave a finished agent's mask empty.
            masks[~masks.any(1)] = True
        return masks

    def reset_info(self, i: int) -> dict[str, Any]:
        """What `reset` said, and over it what the env says at the learner's first decision."""
        return self._first_infos[i] | self.backend.infos[i][int(self.seats[i])]

    def _take_seats(self, env_ids: Array, from_a_position: bool) -> None:
        backend = self.backend
        if backend.game:
            super()._take_seats(env_ids, from_a_position)
        else:
            self.seats[env_ids] = (env_ids + backend.episodes[env_ids]) % backend.num_players
        self._sit_down(env_ids)

    def _sit_down(self, env_ids: Array) -> None:
        self._seat_opponents(env_ids)
        self._waited[env_ids] = 0
        for i in env_ids.tolist():
            self._first_infos[i] = self.backend.infos[i][self.seats[i]]

    def _play(self, env_ids: Array) -> None:
        super()._play(env_ids)
        backend = self.backend
        self._waited[env_ids] += 1
        overdue = self._waited[env_ids] >= MOST_CYCLES_IF_ENDLESS * backend.num_players
        for i in env_ids[overdue & ~self.ended()[env_ids]].tolist():
            seat = self.seats[i]
            is_in = backend.joined[i, seat] and not backend.left[i, seat]
            if self._waited[i] >= MOST_CYCLES * backend.num_players or (
                self._endless and not is_in
            ):
                warn(
                    f"a game went on for {MOST_CYCLES:,} cycles without a move for the learner. "
                    "Such games are cut off, and scored as they stand: give the env a time limit"
                )
                self._endless = True
                backend.cut_off(i)


class PettingZooAllSeatsView(AllSeatsView):
    """Every seat is a slot, also while its agent waits for its turn, is absent or has left."""

    backend: PettingZooBackend

    def __init__(self, backend: PettingZooBackend) -> None:
        super().__init__(backend)
        if not backend.game:  # In other people's games the seats may differ.
            self.seats[:] = backend.all_env_ids % backend.num_players

    def masks(self) -> Array:
        masks = super().masks()
        masks[~masks.any(1) | self.backend.left.ravel()] = self._idle
        return masks

    def reset_info(self, slot: int) -> dict[str, Any]:
        return dict(self.backend.infos[slot // self.slots_per_game][slot % self.slots_per_game])
