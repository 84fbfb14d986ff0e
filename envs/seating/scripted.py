"""The fast path for scripted opponents: one kernel plays up to the learner's next decision.

The opponents read the state directly, so no observations are written for them. A scripted agent
qualifies if its class has `compiled_choice(state, rules, seat, allowed, scratch)`, which returns an
action. `allowed` is a bit set of the legal actions, and `scratch` holds `SCRATCH` spare states on
which the agent may try moves.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeGuard

import numpy as np

from dicegym.common.compiled.bitsets import has, lowest, without_lowest
from dicegym.common.compiled.jit import Array, Record, jit_function, kernel, unaliased_kernel
from dicegym.common.compiled.simd import write_bits
from dicegym.envs.core.kernels import (
    PLAYING,
    TERMINATED,
    TRUNCATED,
    WIN,
    GameKernels,
    StartPool,
    count_step,
    load_start_state,
    next_episode,
    rules_of,
    write_rewards,
    write_win_shares,
)
from dicegym.envs.core.rng import noise_of
from dicegym.envs.stepping.engine import Engine

Choice = Callable[[Record, Record, int, int, Array], int]
SCRATCH = 4
_MOST_CHOICES = 3
"""The most kinds of scripted opponent that one kernel plays."""
PLAY_ON, RESTART = -1, -2
"""Special values of the learner's action.

`PLAY_ON` plays only the learner's forced moves. `RESTART` does the same after starting a new game.
"""


@jit_function
def choose_at_random(state: Record, rules: Record, seat: int, allowed: int, scratch: Array) -> int:
    count, left = 0, allowed
    while left:
        count, left = count + 1, without_lowest(left)
    for _ in range(int(noise_of(state, seat) * count)):
        allowed = without_lowest(allowed)
    return lowest(allowed)


@kernel
def first_forbidden(
    env_ids: Array, seats: Array, actions: Array, masks: Array, found: Array
) -> int:
    """Mark in `found` where the learner's action is illegal. Return the first such env, or -1."""
    first = -1
    for i in env_ids[::-1]:
        found[i] = not masks[i, seats[i], actions[i]]
        first = i if found[i] else first
    return first


@cache
def _advance_kernel(game: GameKernels, choices: tuple[Choice, ...]) -> Callable[..., None]:
    kinds = len(choices)  # It is a constant in the kernel, so unused branches are not compiled.
    first, second, third = (choices * _MOST_CHOICES)[:_MOST_CHOICES]
    start, roll_if_due, legal_actions = game.start, game.roll_if_due, game.legal_actions
    play, observe, num_actions = game.play, game.observe, game.num_actions

    @unaliased_kernel
    def advance(
        states: Array,
        rules_array: Array,
        env_ids: Array,
        seats: Array,
        kind_in_seat: Array,
        actions: Array,
        reward_kind: int,
        skip_forced: bool,
        pool: StartPool | None,
        scratch: Array,
        played: Array,
        earned: Array,
        observations: Array,
        masks: Array,
        rewards: Array,
        scores: Array,
        win_shares: Array,
        terminated: Array,
        truncated: Array,
    ) -> None:
        """Play the learner's action and then its forced moves, and add its rewards to `earned`."""
        for i in env_ids:
            state, rules = states[i], rules_of(rules_array, i)
            learner, action = seats[i], actions[i]
            if action == RESTART:
                next_episode(state)
                if pool is None:
                    start(state, rules)
                else:
                    load_start_state(states, i, i, pool)
                    roll_if_due(state, rules)
                earned[i] = 0.0
            while True:
                legal = legal_actions(state, rules, learner)
                is_forced = skip_forced and not without_lowest(legal)
                if state.status != PLAYING or not (action >= 0 or is_forced):
                    break
                own = lowest(legal) if action < 0 else action
                for seat in range(rules.num_players):
                    scores[i, seat] = state.score[seat]
                    if seat == learner:
                        played[seat] = own if has(legal, own) else rules.idle_action
                        continue
                    allowed = legal_actions(state, rules, seat)
                    if not without_lowest(allowed):
                        played[seat] = lowest(allowed)
                    elif kinds == 1 or kind_in_seat[i, seat] == 0:
                        played[seat] = first(state, rules, seat, allowed, scratch)
                    elif kinds == 2 or kind_in_seat[i, seat] == 1:
                        played[seat] = second(state, rules, seat, allowed, scratch)
                    else:
                        played[seat] = third(state, rules, seat, allowed, scratch)
                play(state, rules, played)
                count_step(state, rules)
                if state.status != PLAYING or reward_kind != WIN:
                    write_win_shares(state, rules, win_shares[i])
                    write_rewards(state, rules, reward_kind, scores[i], win_shares[i], rewards[i])
                    earned[i] += rewards[i, learner]
                action = PLAY_ON
            if state.status == PLAYING:
                win_shares[i, learner] = 0.0
            scores[i, learner] = state.score[learner]
            terminated[i], truncated[i] = state.status == TERMINATED, state.status == TRUNCATED
            write_bits(masks[i, learner], 0, legal, num_actions)
            observe(state, rules, learner, observations[i, learner])

    return advance


def fit_one_kernel(choices: Sequence[Choice | None]) -> TypeGuard[Sequence[Choice]]:
    """Tell whether agents with these compiled functions can all play on the fast path."""
    return None not in choices and len(set(choices)) <= _MOST_CHOICES


class ScriptedOpponents:
    """Advances an engine's games on the fast path.

    `choices` has each agent's compiled function. Call `seat` to say where those agents play.
    In the engine's outputs, only the entries for the learner's seat are kept up to date.
    """

    def __init__(
        self,
        engine: Engine,
        choices: Sequence[Choice],
        skip_forced: bool,
        seats: Array,
        earned: Array,
    ) -> None:
        self._engine, self._seats, self._earned = engine, seats, earned
        # In a fixed order, the same bots always use the same kernel. Solitaire has no opponents,
        # but its kernel needs some function.
        distinct = set(choices) or {choose_at_random}
        self._choices = tuple(sorted(distinct, key=lambda choice: choice.__module__))
        # The last entry is for the learner's seat, whose agent has the index -1.
        self._kind_of_agent = np.array([*map(self._choices.index, choices), 0], np.int8)
        self._kind_in_seat = np.zeros((engine.num_games, engine.num_players), np.int8)
        self._skip_forced = skip_forced
        self._scratch = [np.zeros(SCRATCH, engine.states.dtype) for _ in range(engine.threads)]
        self.actions = np.zeros(engine.num_games, np.int64)
        """The learner's action in each game, which the caller sets before `advance`."""

    @property
    def can_play(self) -> bool:
        """Whether the fast path can be used. Scripted rolls and watchers need every single step."""
        return not (self._engine.script or self._engine.watcher)

    def seat(self, env_ids: Array, seating: Array) -> None:
        """Say who plays in these games. `seating` has an index into `choices` for each seat."""
        self._kind_in_seat[env_ids] = self._kind_of_agent[seating]

    def advance(self, env_ids: Array) -> None:
        engine = self._engine
        engine.run(_advance_kernel(engine.game.kernels, self._choices), self._arguments, env_ids)

    def _arguments(self, thread: int, env_ids: Array) -> tuple[object, ...]:
        engine = self._engine
        observations, masks, rewards, scores, shares, _, terminated, truncated, _ = engine.out
        return (
            engine.states,
            engine.rules_array,
            env_ids,
            self._seats,
            self._kind_in_seat,
            self.actions,
            engine.reward_kind,
            self._skip_forced,
            engine.start_pool,
            self._scratch[thread],
            engine.played[thread],
            self._earned,
            observations,
            masks,
            rewards,
            scores,
            shares,
            terminated,
            truncated,
        )
