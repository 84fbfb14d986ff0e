"""A learner's views of PettingZoo envs that are stepped one by one."""

from collections.abc import Mapping

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.envs.seating.all_seats import AllSeatsView
from dicegym.envs.seating.learner_view import Outcome
from dicegym.envs.seating.single_agent import SingleAgentView
from .endless_games import MOST_CYCLES_ONCE_OUT, EndlessGames
from .pettingzoo_backend import Info, PettingZooBackend


class PettingZooView(SingleAgentView):
    """One learner in each env. It passes on the envs' infos, and cuts off endless games."""

    backend: PettingZooBackend

    def __init__(self, backend: PettingZooBackend, skip_forced: bool) -> None:
        super().__init__(backend, skip_forced)
        self._waited = np.zeros(backend.num_games, np.int64)
        """For each game, the steps since the learner's last decision."""
        self._endless = EndlessGames(backend, " without a move for the learner")
        self._first_infos: list[Info] = [{} for _ in backend.envs]

    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, object] | None = None,
        env_ids: Array | None = None,
    ) -> None:
        if seed is not None:  # A seed must give the same games, whatever was played before.
            self._endless.has_cut_one_off = False
        super().reset(seed, options, env_ids)

    def step(self, actions: object, env_ids: Array | None = None) -> Outcome:
        self._waited[:] = 0
        return super().step(actions, env_ids)

    def reset_infos(self, rows: Array) -> dict[int, Info]:
        """Return the info of `reset`, updated with the info at the learner's first decision."""
        infos = self.backend.infos
        return {i: self._first_infos[i] | infos[i][int(self.seats[i])] for i in rows.tolist()}

    def _take_seats(self, env_ids: Array, from_a_position: bool) -> None:
        super()._take_seats(env_ids, from_a_position)
        self._sit_down(env_ids)

    def _sit_down(self, env_ids: Array) -> None:
        """Seat the opponents around the learner, whose seat in each game is already chosen."""
        self._seat_opponents(env_ids)
        self._waited[env_ids] = 0
        for i in env_ids.tolist():
            self._first_infos[i] = self.backend.infos[i][self.seats[i]]

    def _play_one_step(self, env_ids: Array) -> None:
        super()._play_one_step(env_ids)
        backend = self.backend
        self._waited[env_ids] += 1
        may_be_overdue = self._waited[env_ids] >= MOST_CYCLES_ONCE_OUT * backend.num_players
        if not np.count_nonzero(may_be_overdue):
            return
        for i in env_ids[may_be_overdue & ~self.ended()[env_ids]].tolist():
            seat, waited = self.seats[i], int(self._waited[i])
            is_in_play = backend.joined[i, seat] and not backend.left[i, seat]
            self._endless.cut_off_if_overdue(i, waited, 0 if is_in_play else waited)


class PettingZooAllSeatsView(AllSeatsView):
    """Every seat is a row, also while its agent waits for its turn, is absent or has left."""

    backend: PettingZooBackend

    def masks(self) -> Array:
        masks = super().masks()
        masks[~masks.any(1) | self.backend.left.ravel()] = self._only_no_op
        return masks

    def learner_took_part(self, rows: Array) -> Array:
        took_part: Array = self.learns[rows] & self.backend.joined.ravel()[rows]
        return took_part

    def reset_infos(self, rows: Array) -> dict[int, Info]:
        infos = self.backend.infos_of(*self.places(rows))
        return dict(zip(rows.tolist(), infos, strict=True))
