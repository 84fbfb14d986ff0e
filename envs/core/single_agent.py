"""One learner in each of many games, with opponents in the other seats.

The Gymnasium, Gymnasium vector and SB3 adapters all use this.
"""

from typing import Any

import numpy as np

from dicegym.common import checks
from dicegym.common.jit import Array, kernel
from .dispatch import BatchBackend, count_options
from .learner_view import LearnerView, Outcome


@kernel
def _collect(env_ids: Array, seats: Array, rewards: Array, earned: Array) -> None:
    for i in env_ids:
        earned[i] += rewards[i, seats[i]]


@kernel
def _without_a_choice(
    env_ids: Array,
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
    for i in env_ids:
        options, last = count_options(masks[i, seats[i]])
        if options <= most and not (terminated[i] or truncated[i]):
            actions[i, seats[i]] = last
            found[count] = i
            count += 1
    return count


class SingleAgentView(LearnerView):
    """Plays each game on to the learner's next decision, and adds up what it earns on the way."""

    slots_per_game = 1

    def __init__(self, backend: BatchBackend, skip_forced: bool) -> None:
        super().__init__(backend)
        self.learns = np.ones(backend.num_games, bool)
        self.skip_forced = checks.flag("skip_forced", skip_forced)
        self._actions = np.zeros((backend.num_games, backend.num_players), np.int64)
        self._earned = np.zeros(backend.num_games)

    def _begin(self, env_ids: Array) -> None:
        self._earned[env_ids] = 0
        self._play_on(env_ids)

    def step(self, actions: Any, env_ids: Array | None = None) -> Outcome:
        """Take the learner's decision in `env_ids`. A game that ended during `reset` ignores it."""
        backend = self.backend
        self._check_started("step()")
        everywhere = backend.all_env_ids
        env_ids = everywhere if env_ids is None else env_ids
        checked = checks.action_array(
            "actions", actions, everywhere.shape, backend.out.masks.shape[2]
        )
        illegal, rewards = np.zeros(backend.num_games, bool), np.zeros(backend.num_games)
        with backend.lock:
            live = env_ids[~self.ended()[env_ids]]
            self._actions[everywhere, self.seats] = checked
            illegal[live] = ~backend.out.masks[live, self.seats[live], checked[live]]
            self._play(live)
            self._play_on(live)
            rewards[env_ids], self._earned[env_ids] = self._earned[env_ids], 0
            return Outcome(
                rewards, backend.out.terminated.copy(), backend.out.truncated.copy(), illegal
            )

    def ended(self) -> Array:
        ended: Array = self.backend.out.terminated | self.backend.out.truncated
        return ended

    def places(self, slots: Array) -> tuple[Array, Array]:
        return slots, self.seats[slots]

    def own(self, values: Array) -> Array:
        """The learner's part of an array that has a column for each seat, as a copy."""
        part: Array = values[self.backend.all_env_ids, self.seats]
        return part

    def observations(self) -> Array:
        return self.own(self.backend.observations)

    def masks(self) -> Array:
        self._check_started("asking for masks")
        return self.own(self.backend.out.masks)

    def snapshot(self) -> Array:
        return self._earned.copy()

    def restore(self, earned: Array | None, seat: int) -> None:
        """Continue after the backend was restored from a snapshot."""
        self.started = True
        self._earned[:] = 0 if earned is None else earned
        if self._draws_its_seat:
            self.seats[:] = seat
            self._seat_opponents(self.backend.all_env_ids)
        self.dispatcher.reset_states(self.backend.all_env_ids)
        self._play_on(self.backend.all_env_ids)

    def _play(self, env_ids: Array) -> None:
        self.dispatcher.compute_actions(self._actions, env_ids)
        self.backend.check_legal(self._actions, env_ids)
        self.backend.step(self._actions, env_ids)
        _collect(env_ids, self.seats, self.backend.out.rewards, self._earned)

    def _play_on(self, env_ids: Array) -> None:
        out = self.backend.out
        found = np.empty_like(env_ids)
        while count := _without_a_choice(
            env_ids,
            self.seats,
            out.masks,
            out.terminated,
            out.truncated,
            int(self.skip_forced),
            self._actions,
            found,
        ):
            env_ids = found[:count]
            self._play(env_ids)
