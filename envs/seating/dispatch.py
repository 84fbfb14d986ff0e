"""Asking agents for their actions, across many games at once."""

from collections.abc import Sequence

import numpy as np

from dicegym.common.compiled.jit import Array, jit_inline, kernel
from dicegym.envs.stepping.backend import BatchBackend
from .bound_agent import BoundAgent, BoundMixture, Table

NOBODY = -1
"""In a seating, marks a seat in which the caller plays."""


@jit_inline
def count_options(mask: Array) -> tuple[int, int]:
    """Return the number of legal actions, and the last legal action, or 0 if there is none."""
    count = last = 0
    for action in range(len(mask)):
        count += mask[action]
        last = max(last, action * mask[action])
    return count, last


@kernel
def _find_choices(
    masks: Array, env_ids: Array, seating: Array, actions: Array, counts: Array, choices: Array
) -> None:
    """Write the agents' forced actions, and list for each agent the seats where it has a choice."""
    for agent in range(len(counts)):
        counts[agent] = 0
    for i in env_ids:
        for seat in range(seating.shape[1]):
            agent = seating[i, seat]
            if agent == NOBODY:
                continue
            options, actions[i, seat] = count_options(masks[i, seat])
            if options > 1:
                choices[agent, 0, counts[agent]] = i
                choices[agent, 1, counts[agent]] = seat
                counts[agent] += 1


class PolicyDispatcher:
    """Asks each agent once a step, about all the seats that it holds in a batch of games.

    `seating[env_id, seat]` is an index into `agents`, or `NOBODY`. Where that agent is a mixture,
    one of its members is drawn from the game's own seed.
    """

    def __init__(
        self,
        backend: BatchBackend,
        agents: Sequence[BoundAgent],
        seating: Array,
        *,
        first_seats: Array | None = None,
    ) -> None:
        self._backend = backend
        self._mixtures = {i: a for i, a in enumerate(agents) if isinstance(a, BoundMixture)}
        members = [a.members if isinstance(a, BoundMixture) else [a] for a in agents]
        # An object that holds several seats is one agent, with a row for each seat.
        distinct: dict[int, BoundAgent] = {}
        for member in (member for each in members for member in each if member):
            distinct.setdefault(id(member.source), member)
        index_of = {source: index for index, source in enumerate(distinct)}
        # Maps (index into `agents`, member) to a distinct agent. The last row is for `NOBODY`.
        self._index = np.full((len(agents) + 1, max(map(len, members), default=1)), NOBODY)
        for row, each in zip(self._index, members, strict=False):
            row[: len(each)] = [index_of[id(a.source)] if a else NOBODY for a in each]
        self.table = table = Table(
            backend, [*distinct.values()], np.zeros(seating.shape, np.int64), bool(self._mixtures)
        )
        table.players = [agent.join(table, index) for index, agent in enumerate(table.agents)]
        self._followers = [player for player in table.players if player.follows_every_step]
        self.has_draws = any(len(each) > 1 for each in members)
        """Whether a mixture with several members is seated, so that a draw can matter."""
        self._drawn = np.zeros(seating.shape if self._mixtures else 0, np.int64)
        self.reseat(backend.all_env_ids, seating, first_seats)
        self._counts = np.zeros(len(distinct), np.int64)
        self._choices = np.empty((len(distinct), 2, seating.size), np.int64)

    def reseat(self, env_ids: Array, seating: Array, first_seats: Array | None = None) -> None:
        """Seat the agents in games that have just started.

        Each game has a random number for each seat, which draws a mixture's member. The numbers are
        assigned starting at `first_seats`, so that the same members are drawn for the seats after
        the learner's, wherever the learner sits.
        """
        drawn = np.zeros_like(seating)
        if self.has_draws:
            uniforms = self._backend.lots(env_ids)
            if first_seats is not None:
                offsets = (np.arange(seating.shape[1]) - first_seats[:, None]) % seating.shape[1]
                uniforms = np.take_along_axis(uniforms, offsets, axis=1)
            for index, mixture in self._mixtures.items():
                drawn[seating == index] = mixture.draw(uniforms[seating == index])
            self._drawn[env_ids] = drawn
        self.table.seating[env_ids] = self._index[seating, drawn]

    @property
    def callers_seats(self) -> Array:
        """For each game and seat, whether the caller plays there and no agent does."""
        seats: Array = self.table.seating == NOBODY
        return seats

    def drawn_members(self, env_ids: Array) -> Array:
        """Return the index of each seat's member within its mixture, or 0 for other seats."""
        drawn: Array = self._drawn[env_ids]
        return drawn

    def seed(self, seed: int) -> None:
        for index, agent in enumerate(self.table.agents):
            agent.seed(seed, index)

    def restart(self, env_ids: Array) -> None:
        """Tell the agents that the games in `env_ids` have started anew."""
        for player in self._followers:
            player.restart(env_ids)

    def compute_actions(self, actions: Array, env_ids: Array) -> None:
        """Write the agents' actions for the games in `env_ids`, which must then be stepped.

        The caller's own actions must be in `actions` already, since a `Player` may read them.
        """
        table = self.table
        masks = self._backend.out.masks
        _find_choices(masks, env_ids, table.seating, actions, self._counts, self._choices)
        for player, count in zip(table.players, self._counts.tolist(), strict=True):
            if count or player.follows_every_step:
                player.choose(actions, env_ids, self._choices[player.index, :, :count])
        for player in self._followers:
            player.before_step(actions, env_ids)
