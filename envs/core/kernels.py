"""The compiled loops over a batch of states: all that is the same for every game."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dicegym.common.bitsets import has
from dicegym.common.jit import Array, Record, assume, jit_inline, kernel, unaliased_kernel
from dicegym.common.simd import write_bits
from .rng import game_key

PLAYING, TERMINATED, TRUNCATED = range(3)
REWARDS = ("win", "score", "margin")
WIN, SCORE, MARGIN = range(3)

EPISODE = [("seed", "u8"), ("slot", "i8"), ("episode", "i8"), ("steps", "i8")]


def header(seats: int) -> list[Any]:
    """The fields that start every state. `legal` (for each seat) and `winners` are bit sets."""
    outcome = [("score", "i4", seats), ("status", "i1"), ("winners", "u1")]
    return [*EPISODE, ("key", "u8"), ("legal", "i8", seats), *outcome]


@jit_inline
def rules_of(rules_array: Array, env_id: int) -> Record:
    """The rules of one game in a batch. Games take turns at the records, if there are several."""
    if len(rules_array) == 1:
        return rules_array[0]
    return rules_array[np.uint32(env_id) % np.uint32(len(rules_array))]  # The quickest division.


@jit_inline
def next_episode(state: Record) -> None:
    state.episode += 1
    state.key = game_key(state.seed, state.slot, state.episode)
    state.steps = state.winners = 0
    state.status = PLAYING


@jit_inline
def count_step(state: Record, rules: Record) -> None:
    """Count a step that was just played, and cut the game off at its time limit."""
    state.steps += 1
    if state.status == PLAYING and state.steps >= rules.max_cycles:
        state.status = TRUNCATED


@jit_inline
def write_win_shares(state: Record, rules: Record, shares: Array) -> None:
    winners = 0
    for seat in range(rules.num_players):
        shares[seat] = 0.0
        winners += has(state.winners, seat)
    for seat in range(rules.num_players if state.winners else 0):
        shares[seat] = has(state.winners, seat) / winners


@jit_inline
def write_rewards(
    state: Record, rules: Record, kind: int, before: Array, shares: Array, rewards: Array
) -> None:
    players = rules.num_players
    if kind == WIN:
        ended = state.status == TERMINATED
        for seat in range(players):
            rewards[seat] = (players * shares[seat] - 1) / (players - 1) if ended else 0.0
        return
    total = 0.0
    for seat in range(players):
        rewards[seat] = state.score[seat] - before[seat]
        total += rewards[seat]
    if kind == MARGIN:
        for seat in range(players):
            rewards[seat] -= (total - rewards[seat]) / (players - 1)


def win_shares_of(winners: Array, players: int) -> Array:
    """Give each of a game's k `winners`, which are a bit set, a share of 1/k."""
    won = (winners[:, None] >> np.arange(players)) & 1
    shares: Array = won / np.maximum(won.sum(1, keepdims=True), 1)
    return shares


@kernel
def rekey(states: Array) -> None:
    """Let the random numbers still to come follow each game's seed, slot and episode."""
    for state in states:
        state.key = game_key(state.seed, state.slot, state.episode)


@kernel
def first_illegal(states: Array, env_ids: Array, actions: Array) -> tuple[int, int]:
    """The env id and seat of the first illegal action, or (-1, -1)."""
    for i in env_ids:
        for seat in range(actions.shape[1]):
            if not has(states[i].legal[seat], actions[i, seat]) and states[i].status == PLAYING:
                return i, seat
    return -1, -1


class GameKernels:
    """The loops `reset`, `write_observations` and `step`, compiled around one game's rules.

    Args:
        start: (state, rules): set up a new game, its scores too.
        legal_actions: (state, rules, seat): the legal actions, as a bit set.
        play: (state, rules, actions): play one step. A game that ends sets `status` to
            `TERMINATED`, and its `winners`.
        observe: (state, rules, seat, out): write all of `out`, which may stop short of the
            derived fields.
        num_actions: 63 at most.
    """

    def __init__(
        self,
        start: Callable[..., None],
        legal_actions: Callable[..., int],
        play: Callable[..., None],
        observe: Callable[..., None],
        num_actions: int,
    ) -> None:
        self.start, self.legal_actions = start, legal_actions
        self.play, self.observe, self.num_actions = play, observe, num_actions

        @kernel
        def reset(states: Array, rules_array: Array, env_ids: Array) -> None:
            """Start the next episode in all `states`, which are those of `env_ids`."""
            for i, state in enumerate(states):
                next_episode(state)
                start(state, rules_of(rules_array, env_ids[i]))

        @unaliased_kernel
        def write_observations(
            states: Array, rules_array: Array, env_ids: Array, observations: Array, masks: Array
        ) -> None:
            for i in env_ids:
                state, rules = states[i], rules_of(rules_array, i)
                for seat in range(rules.num_players):
                    legal = legal_actions(state, rules, seat)
                    write_bits(masks[i, seat], 0, legal, num_actions)
                    observe(state, rules, seat, observations[i, seat])
                    state.legal[seat] = legal

        self.reset, self.write_observations = reset, write_observations
        self._steps = {is_for_two: self._step_kernel(is_for_two) for is_for_two in (False, True)}

    def step_for(self, players: int) -> Callable[..., None]:
        """Two players have a kernel of their own, in which the loops over seats are unrolled."""
        return self._steps[players == 2]

    def _step_kernel(self, is_for_two: bool) -> Callable[..., None]:
        start, legal_actions, play, observe = (
            self.start,
            self.legal_actions,
            self.play,
            self.observe,
        )
        num_actions = self.num_actions

        @unaliased_kernel
        def step(
            states: Array,
            rules_array: Array,
            env_ids: Array,
            actions: Array,
            reward_kind: int,
            autoreset: bool,
            played: Array,
            observations: Array,
            masks: Array,
            rewards: Array,
            scores: Array,
            win_shares: Array,
            illegal: Array,
            terminated: Array,
            truncated: Array,
            final_observations: Array,
        ) -> None:
            """Play one step in each of `env_ids`, and fill their outputs."""
            for index in env_ids:
                i = np.uintp(index)  # An unsigned index needs no check for a negative one.
                state, rules = states[i], rules_of(rules_array, index)
                if is_for_two:
                    assume(rules.num_players == 2)
                playing = state.status == PLAYING
                for seat in range(rules.num_players):
                    is_illegal = playing & (not has(state.legal[seat], actions[i, seat]))
                    illegal[i, seat] = is_illegal
                    played[seat] = rules.idle_action if is_illegal else actions[i, seat]
                    scores[i, seat] = state.score[seat]
                    rewards[i, seat] = 0.0
                if playing:
                    play(state, rules, played)
                    count_step(state, rules)
                write_win_shares(state, rules, win_shares[i])
                if playing:
                    write_rewards(state, rules, reward_kind, scores[i], win_shares[i], rewards[i])
                for seat in range(rules.num_players):
                    scores[i, seat] = state.score[seat]
                terminated[i] = state.status == TERMINATED
                truncated[i] = state.status == TRUNCATED
                if autoreset and state.status != PLAYING:
                    for seat in range(rules.num_players):
                        observe(state, rules, seat, final_observations[i, seat])
                    next_episode(state)
                    start(state, rules)
                # While the state is only read, what the seats have in common is computed once.
                if is_for_two:  # LLVM does not unroll so long a loop by itself.
                    first, second = legal_actions(state, rules, 0), legal_actions(state, rules, 1)
                    observe(state, rules, 0, observations[i, 0])
                    observe(state, rules, 1, observations[i, 1])
                    write_bits(masks[i, 0], 0, first, num_actions)
                    write_bits(masks[i, 1], 0, second, num_actions)
                    state.legal[0], state.legal[1] = first, second
                    continue
                for seat in range(rules.num_players):
                    played[seat] = legal_actions(state, rules, seat)
                    write_bits(masks[i, seat], 0, played[seat], num_actions)
                    observe(state, rules, seat, observations[i, seat])
                for seat in range(rules.num_players):
                    state.legal[seat] = played[seat]

        return step
