"""One learner in each of many games, with opponents in the other seats.

The Gymnasium, Gymnasium vector and SB3 adapters all use this.
"""

from collections.abc import Sequence

import numpy as np

from dicegym.common import checks
from dicegym.common.compiled.jit import Array, kernel
from dicegym.common.compiled.recycling import Recycler
from dicegym.envs.stepping.backend import BatchBackend
from dicegym.envs.stepping.engine import Engine
from .bound_agent import BoundAgent
from .dispatch import count_options
from .learner_view import LearnerView, Outcome
from .scripted import PLAY_ON, RESTART, ScriptedOpponents, first_forbidden, fit_one_kernel


@kernel
def _find_forced_moves(
    env_ids: Array,
    seats: Array,
    masks: Array,
    rewards: Array,
    terminated: Array,
    truncated: Array,
    have_stepped: bool,
    skip_forced: bool,
    earned: Array,
    actions: Array,
    found: Array,
) -> int:
    """Find the unfinished games where the learner has no move, or a forced move to be skipped.

    Write the learner's forced action into `actions` and the env ids into `found`. Return the number
    of such games. If the games `have_stepped`, also add the learner's rewards to `earned`.
    """
    count = 0
    for i in env_ids:
        if have_stepped:
            earned[i] += rewards[i, seats[i]]
        options, last = count_options(masks[i, seats[i]])
        if options <= skip_forced and not (terminated[i] or truncated[i]):
            actions[i, seats[i]] = last
            found[count] = i
            count += 1
    return count


class SingleAgentView(LearnerView):
    """Plays each game on to the learner's next decision, and sums its rewards on the way.

    If all opponents are scripted bots, or mixtures of them, one kernel plays all their moves.
    Otherwise the dispatcher asks the opponents at each step.
    """

    rows_per_game = 1

    def __init__(self, backend: BatchBackend, skip_forced: bool) -> None:
        super().__init__(backend)
        self._everywhere = np.ones(backend.num_games, bool)
        self.skip_forced = checks.flag("skip_forced", skip_forced)
        self._actions = np.zeros((backend.num_games, backend.num_players), np.int64)
        self._earned = np.zeros(backend.num_games)
        self._forced = np.zeros(backend.num_games, np.int64)
        self._scripted: ScriptedOpponents | None = None
        self._memory = Recycler()

    @property
    def learns(self) -> Array:
        return self._everywhere

    def count_decisions(self) -> int:
        return self.backend.num_games

    def set_opponents(self, agents: Sequence[BoundAgent | None]) -> None:
        super().set_opponents(agents)
        engine = self.backend
        if not isinstance(engine, Engine):
            return
        if self._scripted and self.started:  # The kernel wrote only the learner's observations.
            engine.write_observations(engine.all_env_ids)
        self._scripted = None
        table = self.dispatcher.table
        choices = [agent.compiled_choice for agent in table.agents]
        if fit_one_kernel(choices):
            arrays = self.seats, self._earned
            self._scripted = ScriptedOpponents(engine, choices, self.skip_forced, *arrays)
            self._scripted.seat(engine.all_env_ids, table.seating)

    def _seat_opponents(self, env_ids: Array) -> None:
        super()._seat_opponents(env_ids)
        if self._scripted:
            self._scripted.seat(env_ids, self.dispatcher.table.seating[env_ids])

    def _in_a_kernel(self) -> ScriptedOpponents | None:
        """Return the kernel that plays the opponents, or `None` if the dispatcher must ask them."""
        return self._scripted if self._scripted and self._scripted.can_play else None

    def _begin(self, env_ids: Array) -> None:
        self._earned[env_ids] = 0
        self._play_on(env_ids)

    def restart(self, env_ids: Array) -> None:
        if not (scripted := self._in_a_kernel()) or self._seats_anew:
            return super().restart(env_ids)
        with self.backend.lock:
            scripted.actions[env_ids] = RESTART
            return scripted.advance(env_ids)

    def restart_all(self) -> None:
        """Do what `reset()` does, but faster."""
        engine = self.backend
        if isinstance(engine, Engine) and self.started and self._in_a_kernel():
            engine.renew_seed()
            self.restart(engine.all_env_ids)
        else:
            self.reset()

    def step(self, actions: object, env_ids: Array | None = None) -> Outcome:
        """Play the learner's actions in `env_ids`. A game that ended in `reset` ignores them."""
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
            first = first_forbidden(live, self.seats, checked, backend.out.masks, illegal)
            if scripted := self._in_a_kernel():
                if first >= 0:
                    self._report_illegal(first, checked[first])
                scripted.actions[:] = checked
                scripted.advance(live)
            else:
                self._actions[everywhere, self.seats] = checked
                self._play(live)
            rewards[env_ids], self._earned[env_ids] = self._earned[env_ids], 0
            return Outcome(
                rewards, backend.out.terminated.copy(), backend.out.truncated.copy(), illegal
            )

    def step_only_game(self, action: int) -> tuple[float, bool, bool, bool]:
        """Do what `step` does for a single game and a checked action, without making arrays."""
        backend, out = self.backend, self.backend.out
        self._check_started("step()")
        with backend.lock:
            seat, is_live = self.seats.item(), not (out.terminated.item() or out.truncated.item())
            is_illegal = is_live and not out.masks.item(0, seat, action)
            if scripted := self._in_a_kernel():
                if is_illegal:
                    self._report_illegal(0, action)
                scripted.actions[0] = action
                scripted.advance(backend.all_env_ids)
            elif is_live:
                self._actions[0, seat] = action
                self._play(backend.all_env_ids)
            earned, self._earned[0] = self._earned.item(), 0
            return earned, out.terminated.item(), out.truncated.item(), is_illegal

    def _report_illegal(self, env_id: int, action: int) -> None:
        engine, seat = self.backend, self.seats[env_id]
        assert isinstance(engine, Engine)
        mask = engine.out.masks[env_id, seat]
        engine.report_illegal(engine.name_of_seat(env_id, seat), action, mask, env_id)

    def ended(self) -> Array:
        ended: Array = self.backend.out.terminated | self.backend.out.truncated
        return ended

    def places(self, rows: Array) -> tuple[Array, Array]:
        return rows, self.seats[rows]

    def own(self, values: Array, name: str = "") -> Array:
        """Copy the learner's part of an array that has a column for each seat."""
        part: Array
        if self.seats.any():
            part = values[self.backend.all_env_ids, self.seats]
        else:
            part = self._memory.array(name, values[:, 0].shape, values.dtype)
            part[...] = values[:, 0]
        return part

    def observations(self) -> Array:
        return self.own(self.backend.observations, "observations")

    def masks(self) -> Array:
        self._check_started("asking for masks")
        return self.own(self.backend.out.masks, "masks")

    def snapshot(self) -> Array:
        """Copy the rewards that the learner has earned and not yet been given."""
        return self._earned.copy()

    def restore(self, earned: Array | None, seat: int) -> None:
        """Continue after the backend was restored from a snapshot."""
        self.started = True
        self._earned[:] = 0 if earned is None else earned
        if self._draws_its_seat:
            self.seats[:] = seat
        self._seat_opponents(self.backend.all_env_ids)
        self.dispatcher.restart(self.backend.all_env_ids)
        self._play_on(self.backend.all_env_ids)

    def _play(self, env_ids: Array) -> None:
        """Play the learner's moves in `_actions`, and go on to its next decision in these games."""
        while len(env_ids):
            self._play_one_step(env_ids)
            env_ids = self._forced[: self._find_forced(env_ids, True)]

    def _play_one_step(self, env_ids: Array) -> None:
        self.dispatcher.compute_actions(self._actions, env_ids)
        self.backend.check_legal(self._actions, env_ids)
        self.backend.step(self._actions, env_ids)

    def _play_on(self, env_ids: Array) -> None:
        """Play these games until the learner has a decision to make, or they end."""
        if scripted := self._in_a_kernel():
            scripted.actions[env_ids] = PLAY_ON
            with self.backend.lock:
                scripted.advance(env_ids)
        elif count := self._find_forced(env_ids, False):
            self._play(self._forced[:count])

    def _find_forced(self, env_ids: Array, have_stepped: bool) -> int:
        """List in `_forced` the games that go on without the learner, and return their number."""
        out = self.backend.out
        return _find_forced_moves(
            env_ids,
            self.seats,
            out.masks,
            out.rewards,
            out.terminated,
            out.truncated,
            have_stepped,
            self.skip_forced,
            self._earned,
            self._actions,
            self._forced,
        )
