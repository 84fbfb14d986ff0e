"""Agents whose choice is a compiled function, which an env can also run inside its own kernel."""

from collections.abc import Callable
from functools import cache
from typing import ClassVar, Self

import numpy as np

from dicegym.common.compiled.bitsets import mask_bits
from dicegym.common.compiled.jit import Array, as_int, kernel
from dicegym.envs.core.game import Game
from dicegym.envs.core.kernels import rules_of
from dicegym.envs.seating.scripted import SCRATCH, Choice, choose_at_random
from dicegym.envs.stepping.backend import Places
from .base import Agent, one_hot
from .fit import Needs, OtherRules


@cache
def _choice_kernel(
    choose: Choice, decode: Callable[..., None], legal_actions: Callable[..., int]
) -> Callable[..., None]:
    """Compile a loop that decodes each observation into a state, and lets a bot choose there."""

    @kernel
    def choose_all(
        observations: Array,
        masks: Array,
        rules_array: Array,
        env_ids: Array,
        scratch: Array,
        actions: Array,
    ) -> None:
        state, seat = scratch[SCRATCH], as_int(0)
        for i in range(len(masks)):
            rules = rules_of(rules_array, env_ids[i])
            decode(observations[i], rules, state)
            # Trying an action that the rules forbid could write past the end of an array.
            allowed = mask_bits(masks[i]) & legal_actions(state, rules, seat)
            actions[i] = choose(state, rules, seat, allowed, scratch)

    return choose_all


class Scripted(Agent):
    """A scripted bot.

    `decode` turns an observation into a game state, and `compiled_choice` picks the move there.
    """

    thread_safe = True
    greedy_choices = (True,)
    other_rules: ClassVar[OtherRules] = "plays"
    compiled_choice: ClassVar[Callable[..., int]]
    decode: ClassVar[Callable[..., None]]

    def __init__(self, game: Game) -> None:
        self._fit(game)

    def _adapted_to(self, game: Game | None) -> Self:
        return type(self)(game) if game and self._should_adapt_to(game) else self

    def act_in_games(self, observations: Array, masks: Array, places: Places) -> Array:
        return self._run_kernel(observations, masks, places.backend.rules_array, places.env_ids)

    def _run_kernel(
        self, observations: Array, masks: Array, rules_array: Array, env_ids: Array
    ) -> Array:
        kind, game, actions = type(self), self._game, np.empty(len(masks), np.int64)
        choose_all = _choice_kernel(kind.compiled_choice, kind.decode, game.kernels.legal_actions)
        scratch = np.zeros(SCRATCH + 1, game.state_dtype)
        choose_all(observations, masks, rules_array, env_ids, scratch, actions)
        # A user's mask may allow less than the rules do, and forbid the bot's fallback move.
        forbidden = np.flatnonzero(~masks[np.arange(len(masks)), actions])
        actions[forbidden] = masks[forbidden].argmax(1)
        return actions

    def _weights(self, observations: Array, masks: Array) -> Array:
        env_ids = np.arange(len(masks))
        return one_hot(
            self._run_kernel(observations, masks, self._game.rules_array, env_ids), masks
        )


class Random(Agent):
    """Plays every legal action with the same probability."""

    thread_safe = True
    greedy, greedy_choices = False, (False,)
    compiled_choice = staticmethod(choose_at_random)

    def __init__(self, game: Game | None) -> None:
        self.needs = Needs(num_actions=game.num_actions if game else None)

    def _weights(self, observations: Array, masks: Array) -> Array:
        return masks
