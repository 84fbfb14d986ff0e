"""A batch of games as a learner sees it: the seating, and each row's observations and rewards."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from operator import getitem
from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.envs.stepping.backend import BatchBackend
from .bound_agent import BoundAgent, BoundMixture
from .dispatch import NOBODY, PolicyDispatcher


class Outcome(NamedTuple):
    """What a step gave each row."""

    rewards: Array
    terminated: Array
    truncated: Array
    illegal: Array


class LearnerView(ABC):
    """Seats the learner and its opponents anew in each game that starts.

    Each row of the learner's arrays is a seat of a game in which the learner may act.
    The learner's seat and a mixture's members are drawn from the game's own seed, like its dice.
    """

    rows_per_game: int
    skip_forced: bool
    """Whether the view plays the learner's move for it where only one move is legal."""

    def __init__(self, backend: BatchBackend) -> None:
        self.backend = backend
        self.seats = np.zeros(backend.num_games, np.int64)
        """The learner's seat in each game. Where all seats learn, this is its first seat."""
        self.started = False
        self._seed: int | None = None
        self._draws_its_seat = bool(backend.game and backend.game.seats_differ())

    @property
    @abstractmethod
    def learns(self) -> Array:
        """For each row, whether the learner holds it."""

    @abstractmethod
    def places(self, rows: Array) -> tuple[Array, Array]:
        """Return the env ids and the seats of some rows."""

    @abstractmethod
    def step(self, actions: object) -> Outcome: ...

    @abstractmethod
    def observations(self) -> Array: ...

    @abstractmethod
    def masks(self) -> Array: ...

    @abstractmethod
    def count_decisions(self) -> int:
        """Count the learner's decisions in the coming step."""

    def learner_took_part(self, rows: Array) -> Array:
        """Tell for each row of a finished game whether the learner played in it."""
        took_part: Array = self.learns[rows]
        return took_part

    def was_truncated(self, rows: Array) -> Array:
        """Tell for each row of a finished game whether its episode was truncated."""
        return self.backend.was_truncated(*self.places(rows))

    def infos(self) -> list[dict[str, object]]:
        """Copy each row's info dict, without the keys that the backend's arrays hold."""
        rows = np.arange(self.backend.num_games * self.rows_per_game)
        return self.backend.infos_of(*self.places(rows))

    def reset_infos(self, rows: Array) -> dict[int, dict[str, object]]:
        """Return the first info of each of these new rows whose env gives one."""
        return {}

    def _check_started(self, call: str) -> None:
        if not self.started:
            raise RuntimeError(f"call reset() before {call}")

    def set_opponents(self, agents: Sequence[BoundAgent | None]) -> None:
        """Set the agents in the other seats, in order from the learner's. `None` is the learner."""
        is_opponent = np.array([agent is not None for agent in agents], bool)
        # Indexed by how far a seat is after the learner's.
        self._agent_at_offset = np.array(
            [NOBODY, *np.where(is_opponent, is_opponent.cumsum() - 1, NOBODY)]
        )
        self.names = [_names_of_members(agent) for agent in agents]
        """For each seat after the learner's, the names of the agents that may sit there."""
        self.dispatcher = PolicyDispatcher(
            self.backend,
            [agent for agent in agents if agent is not None],
            self._seating_of(self.backend.all_env_ids),
            first_seats=self.seats,
        )
        if self.started:
            if self._seed is not None:
                self.dispatcher.seed(self._seed)
            self.dispatcher.restart(self.backend.all_env_ids)

    def drawn_opponents(self, env_ids: Array) -> Array | None:
        """Return which member was drawn for each other seat, as an index into that seat's `names`.

        The seats are in order from the learner's. The result is `None` if no mixture is seated.
        """
        if not self.dispatcher.table.draws_agents:
            return None
        players = self.backend.num_players
        if not self.dispatcher.has_draws:
            return np.zeros((len(env_ids), players - 1), np.int64)
        seats = (self.seats[env_ids, None] + np.arange(1, players)) % players
        return np.take_along_axis(self.dispatcher.drawn_members(env_ids), seats, axis=1)

    def opponent_names(self, env_ids: Array) -> list[tuple[str, ...]] | None:
        """Return the opponents' names in each of these games, or `None` if no mixture is seated."""
        if (drawn := self.drawn_opponents(env_ids)) is None:
            return None
        return [tuple(map(getitem, self.names, members)) for members in drawn.tolist()]

    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, object] | None = None,
        env_ids: Array | None = None,
    ) -> None:
        with self.backend.lock:
            self.backend.reset(seed, options, env_ids)
            self.after_reset(
                seed, options, self.backend.all_env_ids if env_ids is None else env_ids
            )

    def after_reset(
        self, seed: int | None, options: Mapping[str, object] | None, env_ids: Array
    ) -> None:
        """Seat everybody in games that the backend has just reset, and seed the opponents."""
        self.started = True
        self._take_seats(env_ids, from_a_position=(options or {}).get("position") is not None)
        if seed is not None:
            self._seed = int(seed)
            self.dispatcher.seed(self._seed)
        self.dispatcher.restart(env_ids)
        self._begin(env_ids)

    def restart(self, env_ids: Array) -> None:
        """Move these games on to their next episode."""
        self.reset(env_ids=env_ids)

    def _begin(self, env_ids: Array) -> None:  # noqa: B027
        """Prepare the first step of these new games, once everybody is seated."""

    def _take_seats(self, env_ids: Array, from_a_position: bool) -> None:
        """Seat everybody in these new games. In a game from a position, the learner has seat 0."""
        if self._draws_its_seat:
            uniforms = self.backend.lots(env_ids)[:, 0]
            self.seats[env_ids] = 0 if from_a_position else uniforms * self.backend.num_players
        if self._seats_anew:
            self._seat_opponents(env_ids)

    @property
    def _seats_anew(self) -> bool:
        """Whether the seating can change from one episode to the next."""
        return self._draws_its_seat or self.dispatcher.has_draws

    def _seat_opponents(self, env_ids: Array) -> None:
        self.dispatcher.reseat(env_ids, self._seating_of(env_ids), self.seats[env_ids])

    def _seating_of(self, env_ids: Array) -> Array:
        players = self.backend.num_players
        offsets = (np.arange(players) - self.seats[env_ids, None]) % players
        seating: Array = self._agent_at_offset[offsets]
        return seating


def _names_of_members(agent: BoundAgent | None) -> list[str]:
    if isinstance(agent, BoundMixture):
        return agent.names
    return [agent.name if agent else "self"]
