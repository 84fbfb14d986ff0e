"""One learner in each of many games, with opponents in the other seats.

The Gymnasium, Gymnasium vector and SB3 faces all stand on this.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dicegym.common import checks
from dicegym.common.jit import Array, kernel

from .dispatch import NOBODY, Player, Seating, Tables


class Outcome(NamedTuple):
    rewards: Array
    terminated: Array
    truncated: Array
    illegal: Array


@kernel
def _collect(rows: Array, seats: Array, rewards: Array, earned: Array) -> None:
    for row in rows:
        earned[row] += rewards[row, seats[row]]


@kernel
def _without_a_choice(
    rows: Array,
    seats: Array,
    masks: Array,
    terminated: Array,
    truncated: Array,
    most: int,
    actions: Array,
    found: Array,
) -> int:
    """List the games in which the learner has `most` legal actions or fewer, and pick for it."""
    count = 0
    for row in rows:
        options = last = 0
        for action in range(masks.shape[2]):
            options += masks[row, seats[row], action]
            last = action if masks[row, seats[row], action] else last
        if options <= most and not (terminated[row] or truncated[row]):
            actions[row, seats[row]] = last
            found[count] = row
            count += 1
    return count


class Learner:
    """Plays each game on to the learner's next decision, and adds up what it earns on the way.

    With `rotate`, the learner moves on by one seat with each slot and each episode.
    """

    def __init__(self, tables: Tables, skip_forced: bool, rotate: bool = False) -> None:
        self.tables = tables
        self.seats = np.zeros(tables.num_games, np.int64)
        self.started = False
        self._most_forced = int(checks.flag("skip_forced", skip_forced))
        self._rotate = rotate
        self._actions = np.zeros((tables.num_games, tables.num_players), np.int64)
        self._earned = np.zeros(tables.num_games)
        self._seed: int | None = None

    def set_opponents(self, agents: Sequence[Player], lineup: Array | None = None) -> None:
        """`lineup[game]` indexes the agents in the seats after the learner's: by default, all."""
        shape = (self.tables.num_games, self.tables.num_players - 1)
        self._lineup = np.broadcast_to(np.arange(len(agents)) if lineup is None else lineup, shape)
        self.seating = Seating(self.tables, agents, self._chart(self.tables.all_rows))
        if self.started:
            if self._seed is not None:
                self.seating.seed(self._seed)
            self.seating.forget(self.tables.all_rows)

    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        rows: Array | None = None,
    ) -> None:
        self.tables.reset(seed, options, rows)
        self.started = True
        rows = self.tables.all_rows if rows is None else rows
        if self._rotate:
            self.seats[rows] = (rows + self.tables.episodes[rows]) % self.tables.num_players
            self.seating.reseat(rows, self._chart(rows))
        if seed is not None:
            self._seed = int(seed)
            self.seating.seed(self._seed)
        self.seating.forget(rows)
        self._earned[rows] = 0
        self._play_on(rows)

    def step(self, actions: Any, rows: Array | None = None) -> Outcome:
        """Take the learner's decision in `rows`. A game that ended during `reset` ignores it."""
        tables = self.tables
        if not self.started:
            raise RuntimeError("call reset() before step()")
        everywhere = tables.all_rows
        rows = everywhere if rows is None else rows
        checked = checks.action_array(
            "actions", actions, everywhere.shape, tables.out.masks.shape[2]
        )
        live = rows[~self.ended()[rows]]
        self._actions[everywhere, self.seats] = checked
        illegal = np.zeros(tables.num_games, bool)
        illegal[live] = ~tables.out.masks[live, self.seats[live], checked[live]]
        self._play(live)
        self._play_on(live)
        rewards = np.zeros(tables.num_games)
        rewards[rows], self._earned[rows] = self._earned[rows], 0
        return Outcome(rewards, tables.out.terminated.copy(), tables.out.truncated.copy(), illegal)

    def ended(self) -> Array:
        ended: Array = self.tables.out.terminated | self.tables.out.truncated
        return ended

    def own(self, values: Array) -> Array:
        """The learner's part of an array that has a column for each seat, as a copy."""
        return values[self.tables.all_rows, self.seats] if self._rotate else values[:, 0].copy()

    def observations(self) -> Array:
        return self.own(self.tables.observations)

    def masks(self) -> Array:
        if not self.started:
            raise RuntimeError("call reset() before asking for masks")
        masks = self.own(self.tables.out.masks)
        if self._rotate:  # Other people's envs may leave a finished agent's mask empty.
            masks[~masks.any(1)] = True
        return masks

    def snapshot(self) -> Array:
        return self._earned.copy()

    def restore(self, earned: Array | None) -> None:
        """Carry on after the tables were put back to a snapshot."""
        self.started = True
        self._earned[:] = 0 if earned is None else earned
        self.seating.forget(self.tables.all_rows)
        self._play_on(self.tables.all_rows)

    def _chart(self, rows: Array) -> Array:
        players = self.tables.num_players
        from_learner = np.column_stack([np.full(len(rows), NOBODY), self._lineup[rows]])
        offsets = (np.arange(players) - self.seats[rows, None]) % players
        return np.take_along_axis(from_learner, offsets, axis=1)

    def _play(self, rows: Array) -> None:
        self.seating.fill(self._actions, rows)
        self.tables.check_legal(self._actions, rows)
        self.tables.step(self._actions, rows)
        _collect(rows, self.seats, self.tables.out.rewards, self._earned)

    def _play_on(self, rows: Array) -> None:
        out = self.tables.out
        found = np.empty_like(rows)
        while count := _without_a_choice(
            rows,
            self.seats,
            out.masks,
            out.terminated,
            out.truncated,
            self._most_forced,
            self._actions,
            found,
        ):
            rows = found[:count]
            self._play(rows)
