"""dicegym's own PettingZoo envs, stepped one by one, as they must be behind wrappers."""

from functools import cached_property

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.envs.adapters.pettingzoo_envs import DiceParallelEnv
from dicegym.envs.adapters.pettingzoo_inspect import PettingZooEnv, provenance_of_env
from dicegym.envs.core.game import Game
from dicegym.envs.core.provenance import WrapperEffect, set_wrapper_effect, wrapper_effect
from dicegym.envs.stepping.engine import Engine
from dicegym.envs.stepping.numbering import NUMBERING_OPTIONS
from .pettingzoo_backend import PettingZooBackend


class DiceEnvsBackend(PettingZooBackend):
    """Takes the scores from each env's engine, and notes whether wrappers change what is seen."""

    game: Game
    _every_seat_plays = True
    _numbering_options = NUMBERING_OPTIONS
    _keys_in_arrays = frozenset({"action_mask", "illegal", "score", "win_share"})

    def __init__(self, envs: list[PettingZooEnv], engines: list[Engine]) -> None:
        self.engines = engines
        self.game = Game.in_turn([engine.game for engine in engines])
        self.idle_action = self.game.idle_action
        provenance = self.game.provenance()
        provenance["wrappers"] = provenance_of_env(envs[0])["wrappers"]
        self._awaits_observation = bool(provenance["wrappers"])
        if self._awaits_observation:  # Only an observation can show what the wrappers do.
            set_wrapper_effect(provenance, WrapperEffect.UNKNOWN)
        super().__init__(envs, provenance)
        self._drops_options = self._changes_observations = False
        self._parallel = [
            e if type(e := env.unwrapped) is DiceParallelEnv else None for env in envs
        ]
        self.read_rules()

    def read_rules(self) -> None:
        self.rules_array = np.concatenate([engine.rules_array for engine in self.engines])

    def native_observations(self, features: str, env_ids: Array, seats: Array) -> Array:
        size = self.game.size(features)
        observations = np.empty((len(env_ids), size), np.float32)
        for row, (i, seat) in enumerate(zip(env_ids.tolist(), seats.tolist(), strict=True)):
            at_hand = self.engines[i].out.observations
            if at_hand.shape[2] < size:  # The env computes only the raw features.
                at_hand = self.engines[i].observe(features)
            observations[row] = at_hand[0, seat, :size]
        return observations

    def _start_episode(self, i: int, options: dict[str, object]) -> None:
        self._start(i, options)
        if not self._drops_options and not self._has_its_numbers(i):
            self._drops_options = True
            warn(
                "a wrapper does not pass on reset's options, so the dice rolls differ from those "
                "that the same seed gives without the wrapper"
            )
            self._start(i, options)

    def _start(self, i: int, options: dict[str, object]) -> None:
        """Reset game `i` with its seed, slot and episode.

        If a wrapper drops the options of `reset`, derive a single seed from those three numbers.
        """
        seed, slot, episode, _ = self._episodes[i].item()
        if self._drops_options and (slot or episode):
            seed = self._episode_seed(i)
        numbers: dict[str, object] = {"slot": slot, "episode": episode}
        self.reset_arguments[i] = {"seed": seed, "options": numbers | options}
        self.replay(i)

    def _has_its_numbers(self, i: int) -> bool:
        state, wanted = self.engines[i].states[0], self._episodes[i]
        return bool(state["slot"] == wanted["slot"] and state["episode"] == wanted["episode"])

    def noise(self, env_ids: Array, seats: Array) -> Array:
        """Draw by each game's own count of steps, which an AEC env does not raise at each move."""
        engines = self.engines
        self._episodes["steps"][env_ids] = [engines[i].states["steps"][0] for i in env_ids.tolist()]
        return super().noise(env_ids, seats)

    def _update_scores(self, i: int) -> None:
        self.out.scores[i] = self.engines[i].out.scores

    def _end_game(self, i: int) -> None:
        self.out.win_shares[i] = self.engines[i].out.win_shares
        super()._end_game(i)

    def _default_mask(self, i: int, seat: int) -> Array:
        """Return the game's own mask, for a wrapper that has dropped it."""
        mask: Array = self.engines[i].out.masks[0, seat]
        if len(mask) != self.num_actions:
            raise InputError(
                f'a wrapper gives the game {self.num_actions} actions, but no "action_mask" for '
                "them: put one into the observation or the info"
            )
        return mask

    def _after_parallel_step(self, i: int, actions: list[int]) -> None:
        inner = self._parallel[i]
        if inner is not None and inner._actions.tolist() != [actions]:
            self._note_changed_mask_or_action()

    def _after_observing(self, i: int) -> None:
        if self._changes_observations:
            return
        if self._awaits_observation:
            self._awaits_observation = False
            set_wrapper_effect(self.provenance, WrapperEffect.UNCHANGED)
        seats, unwrapped = self._seats[i], self._unwrapped_rows[i]
        for agent in self._to_move[i]:
            seat = seats[agent]
            seen, (observation, mask) = seat.observation, unwrapped[seat.number]
            # Comparing bytes is much faster, and nearly always shows that the arrays are equal.
            if seen.tobytes() != observation.tobytes() and not np.array_equal(seen, observation):
                self._changes_observations = True
                set_wrapper_effect(self.provenance, WrapperEffect.CHANGED)
            elif seat.mask.tobytes() != mask.tobytes():
                self._note_changed_mask_or_action()

    @cached_property
    def _unwrapped_rows(self) -> list[list[tuple[Array, Array]]]:
        """For each game and seat, views of the observation and the mask in the env's engine."""
        outputs = [engine.out for engine in self.engines]
        return [[*zip(out.observations[0], out.masks[0], strict=True)] for out in outputs]

    def _note_changed_mask_or_action(self) -> None:
        """Record that an agent which trains here may come to rely on the wrappers."""
        if wrapper_effect(self.provenance) is WrapperEffect.UNCHANGED:
            set_wrapper_effect(self.provenance, WrapperEffect.UNKNOWN)
