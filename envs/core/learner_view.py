"""What every learner's view of a batch shares: who sits where, and what a slot is told."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from dicegym.common.jit import Array
from .dispatch import NOBODY, BatchBackend, PolicyDispatcher
from .lottery import Lottery


class Outcome(NamedTuple):
    """What a step gave each slot."""

    rewards: Array
    terminated: Array
    truncated: Array
    illegal: Array


class LearnerView(ABC):
    """Seats the learner and its opponents anew in each game that starts.

    A slot is one seat of one game, in which the learner acts. Whatever is left to chance is drawn
    from the game's own seed, as its dice are.
    """

    slots_per_game: int

    def __init__(self, backend: BatchBackend) -> None:
        self.backend = backend
        self.seats = np.zeros(backend.num_games, np.int64)
        """The learner's seat in each game. It may have others too."""
        self.started = False
        self._seed: int | None = None
        self._draws_its_seat = bool(backend.game and backend.game.seats_differ())

    @abstractmethod
    def places(self, slots: Array) -> tuple[Array, Array]:
        """Return the env ids and the seats of some slots."""

    def cut_short(self, slots: Array) -> Array:
        """Tell whether each slot's episode was truncated, in games that have ended."""
        return self.backend.was_truncated(*self.places(slots))

    def infos(self) -> list[dict[str, Any]]:
        """Copy what each slot's env has told it, beyond the backend's arrays."""
        slots = np.arange(self.backend.num_games * self.slots_per_game)
        return self.backend.infos_of(*self.places(slots))

    def _check_started(self, call: str) -> None:
        if not self.started:
            raise RuntimeError(f"call reset() before {call}")

    def set_opponents(self, agents: Sequence[Any], names: Sequence[str]) -> None:
        """Give each seat after the learner's its agent. `None` stands for the learner itself."""
        is_opponent = np.array([agent is not None for agent in agents], bool)
        self._from_learner = np.array(
            [NOBODY, *np.where(is_opponent, is_opponent.cumsum() - 1, NOBODY)]
        )
        self.names = [
            agent.names if isinstance(agent, Lottery) else [name]
            for agent, name in zip(agents, names, strict=True)
        ]
        self.dispatcher = PolicyDispatcher(
            self.backend,
            [agent for agent in agents if agent is not None],
            self._policy_map_of(self.backend.all_env_ids),
            first_seats=self.seats,
        )
        if self.started:
            if self._seed is not None:
                self.dispatcher.seed(self._seed)
            self.dispatcher.reset_states(self.backend.all_env_ids)

    def drawn_opponents(self, env_ids: Array) -> Array | None:
        """Give each seat after the learner's an index into its `names`, if they are drawn."""
        if not self.dispatcher.draws_agents:
            return None
        players = self.backend.num_players
        seats = (self.seats[env_ids, None] + np.arange(1, players)) % players
        return np.take_along_axis(self.dispatcher.drawn_members(env_ids), seats, axis=1)

    def opponent_names(self, env_ids: Array) -> list[tuple[str, ...]] | None:
        """Name who sits after the learner in each of these games, if that is left to chance."""
        if (drawn := self.drawn_opponents(env_ids)) is None:
            return None
        return [tuple(map(getitem, self.names, members)) for members in drawn.tolist()]

    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        env_ids: Array | None = None,
    ) -> None:
        with self.backend.lock:
            self.backend.reset(seed, options, env_ids)
            self.started = True
            env_ids = self.backend.all_env_ids if env_ids is None else env_ids
            self._take_seats(env_ids, from_a_position=(options or {}).get("position") is not None)
            if seed is not None:
                self._seed = int(seed)
                self.dispatcher.seed(self._seed)
            self.dispatcher.reset_states(env_ids)
            self._begin(env_ids)

    def restart(self, env_ids: Array) -> None:
        """Move these games on to their next episode."""
        self.reset(env_ids=env_ids)

    def _begin(self, env_ids: Array) -> None:  # noqa: B027
        """Prepare the first step of these new games, once everybody is seated."""

    def _take_seats(self, env_ids: Array, from_a_position: bool) -> None:
        """A position is written for a learner in seat 0."""
        if self._draws_its_seat:
            lots = self.backend.lots(env_ids)[:, 0]
            self.seats[env_ids] = 0 if from_a_position else lots * self.backend.num_players
        if self._draws_its_seat or self.dispatcher.draws_agents:
            self._seat_opponents(env_ids)

    def _seat_opponents(self, env_ids: Array) -> None:
        self.dispatcher.reseat(env_ids, self._policy_map_of(env_ids), self.seats[env_ids])

    def _policy_map_of(self, env_ids: Array) -> Array:
        players = self.backend.num_players
        offsets = (np.arange(players) - self.seats[env_ids, None]) % players
        policy_map: Array = self._from_learner[offsets]
        return policy_map
