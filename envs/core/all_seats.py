"""Every seat of many games as a slot of its own, for learners that share one policy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dicegym.common import checks
from dicegym.common.jit import Array
from .dispatch import NOBODY, BatchBackend, Policy, PolicyDispatcher
from .single_agent import Outcome


class AllSeatsView:
    """Slot `game * num_players + seat`. One step of the view is one step of each game.

    A seat that an opponent holds, or that is not to move, has one legal action, which is ignored.
    A game's slots all end together.
    """

    skip_forced = False

    def __init__(self, backend: BatchBackend) -> None:
        self.backend = backend
        self.slots_per_game = backend.num_players
        self.seats = np.zeros(backend.num_games, np.int64)
        """For each game, the seat that is always the learner's."""
        self.started = False
        self.learns = np.ones(backend.num_games * backend.num_players, bool)
        """For each slot, whether the learner holds it."""
        self._idle = np.arange(backend.out.masks.shape[2]) == (backend.idle_action or 0)
        self._seed: int | None = None

    def set_opponents(self, agents: Sequence[Policy], lineup: Array) -> None:
        """`lineup[game]` indexes the agents after the learner's first seat, or holds `NOBODY`."""
        backend = self.backend
        from_learner = np.column_stack([np.full(backend.num_games, NOBODY), lineup])
        offsets = (np.arange(backend.num_players) - self.seats[:, None]) % self.slots_per_game
        policy_map = np.take_along_axis(from_learner, offsets, axis=1)
        self.learns = policy_map.ravel() == NOBODY
        self.dispatcher = PolicyDispatcher(backend, agents, policy_map)
        if self.started:
            if self._seed is not None:
                self.dispatcher.seed(self._seed)
            self.dispatcher.reset_states(backend.all_env_ids)

    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        env_ids: Array | None = None,
    ) -> None:
        self.backend.reset(seed, options, env_ids)
        self.started = True
        if seed is not None:
            self._seed = int(seed)
            self.dispatcher.seed(self._seed)
        self.dispatcher.reset_states(self.backend.all_env_ids if env_ids is None else env_ids)

    def step(self, actions: Any) -> Outcome:
        backend, out = self.backend, self.backend.out
        if not self.started:
            raise RuntimeError("call reset() before step()")
        checked = checks.action_array("actions", actions, self.learns.shape, len(self._idle))
        played = checked.reshape(backend.num_games, -1).astype(np.int64)
        live = np.flatnonzero(~(out.terminated | out.truncated))  # Some may end as they start.
        if not self.learns.all():
            self.dispatcher.compute_actions(played, live)
        backend.check_legal(played, live)
        backend.step(played, live)
        terminated, truncated = (
            np.repeat(ended, self.slots_per_game) for ended in (out.terminated, out.truncated)
        )
        return Outcome(
            out.rewards.flatten(), terminated, truncated, out.illegal.ravel() & self.learns
        )

    def places(self, slots: Array) -> tuple[Array, Array]:
        """The env ids and the seats of some slots."""
        return slots // self.slots_per_game, slots % self.slots_per_game

    def cut_short(self, slots: Array) -> Array:
        truncated: Array = self.backend.out.truncated[slots // self.slots_per_game]
        return truncated

    def infos(self) -> list[dict[str, Any]]:
        return [{} for _ in range(len(self.learns))]

    def observations(self) -> Array:
        return self.backend.observations.copy().reshape(len(self.learns), -1)

    def masks(self) -> Array:
        if not self.started:
            raise RuntimeError("call reset() before asking for masks")
        masks = self.backend.out.masks.reshape(len(self.learns), -1).copy()
        masks[~self.learns] = self._idle
        return masks
