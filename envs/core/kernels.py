"""The compiled loops over a batch of states, and the logic that all games have in common."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dicegym.common.compiled.bitsets import has
from dicegym.common.compiled.jit import Array, Record, assume, jit_inline, kernel, unaliased_kernel
from dicegym.common.compiled.simd import prefetch, write_bits
from .rng import Bits, game_key, start_state_index

PLAYING, TERMINATED, TRUNCATED = range(3)
REWARDS = ("win", "score", "margin")
WIN, SCORE, MARGIN = range(3)

EPISODE = [("seed", "u8"), ("slot", "i8"), ("episode", "i8"), ("steps", "i8")]
SEED_FIELDS = ("seed", "slot", "episode", "key")
"""The fields of a state that decide its random numbers."""


class StartPool(NamedTuple):
    """Start states in the form that kernels read. `stepping/start_states.py` makes it."""

    records: Array
    """The start states of all sets of rules, one set after the other."""
    ranges: Array
    """For each rule variation, its first row in `records` and its number of start states."""


def header(seats: int) -> list[Any]:
    """List the fields that every game's state starts with.

    `winners` is a bit set of seats. `legal` holds a bit set of actions for each seat. The engine
    stores the legal actions there to check the next actions quickly. In a state that no engine
    holds, such as a simulator's state, `legal` may be out of date.
    """
    outcome = [("score", "i4", seats), ("status", "i1"), ("winners", "u1")]
    return [*EPISODE, ("key", "u8"), ("legal", "i8", seats), *outcome]


@jit_inline
def rules_of(rules_array: Array, env_id: int) -> Record:
    """Return the rules of one game of a batch: record number `env_id % len(rules_array)`."""
    if len(rules_array) == 1:
        return rules_array[0]
    return rules_array[np.uint32(env_id) % np.uint32(len(rules_array))]  # 32 bits divide fastest.


@jit_inline
def next_episode(state: Record) -> None:
    """Move the header on to the next episode. The caller then sets up the game itself."""
    state.episode += 1
    state.key = game_key(state.seed, state.slot, state.episode)
    state.steps = state.winners = 0
    state.status = PLAYING


@jit_inline
def _start_row(pool: StartPool, env_id: int, key: Bits) -> int:
    """Draw the row of `pool.records` from which the episode with this key starts."""
    variation = np.uint32(env_id) % np.uint32(len(pool.ranges))
    return int(pool.ranges[variation, 0] + start_state_index(key, pool.ranges[variation, 1]))


@jit_inline
def load_start_state(states: Array, row: int, env_id: int, pool: StartPool) -> None:
    """Overwrite `states[row]` with a start state, but keep its seed, slot, episode and key."""
    state = states[row]
    numbers = state.seed, state.slot, state.episode, state.key
    states[row] = pool.records[_start_row(pool, env_id, state.key)]
    state.seed, state.slot, state.episode, state.key = numbers


@jit_inline
def _never_roll(state: Record, rules: Record) -> None:
    """Do nothing. This is `roll_if_due` for a game whose states never wait for a roll."""


@jit_inline
def count_step(state: Record, rules: Record) -> None:
    """Count a step that was just played, and truncate the game at its time limit."""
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
    """Write each seat's reward for a step. `before` holds the scores before that step."""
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
    """Convert each game's bit set of `winners` to win shares: 1/k for each of k winners."""
    won = (winners[:, None] >> np.arange(players)) & 1
    shares: Array = won / np.maximum(won.sum(1, keepdims=True), 1)
    return shares


@kernel
def rekey(states: Array) -> None:
    """Compute each state's random key again, after its seed, slot or episode was changed."""
    for state in states:
        state.key = game_key(state.seed, state.slot, state.episode)


@kernel
def first_illegal(states: Array, env_ids: Array, actions: Array) -> tuple[int, int]:
    """Return the env id and seat of the first illegal action, or (-1, -1)."""
    for i in env_ids:
        for seat in range(actions.shape[1]):
            if not has(states[i].legal[seat], actions[i, seat]) and states[i].status == PLAYING:
                return i, seat
    return -1, -1


class GameKernels:
    """The loops `reset`, `write_observations` and `step`, compiled around one game's rules.

    Args:
        start: (state, rules): set up a new game, including its scores.
        legal_actions: (state, rules, seat): the legal actions, as a bit set.
        play: (state, rules, actions): play one step. If the game ends, set `status` to
            `TERMINATED` and set `winners`.
        observe: (state, rules, seat, out): write a seat's observation into all of `out`, which
            may end before the derived fields.
        num_actions: 63 at most.
        roll_if_due: (state, rules): roll the dice from the state's key, if they have not been
            rolled yet. Only a game that has such states needs it, for its start states.
    """

    def __init__(
        self,
        start: Callable[..., None],
        legal_actions: Callable[..., int],
        play: Callable[..., None],
        observe: Callable[..., None],
        num_actions: int,
        roll_if_due: Callable[..., None] = _never_roll,
    ) -> None:
        self.start, self.roll_if_due, self.legal_actions = start, roll_if_due, legal_actions
        self.play, self.observe, self.num_actions = play, observe, num_actions

        @kernel
        def reset(
            states: Array, rules_array: Array, env_ids: Array, pool: StartPool | None
        ) -> None:
            """Start the next episode in all `states`. Row i is the state of env `env_ids[i]`."""
            for i, state in enumerate(states):
                rules = rules_of(rules_array, env_ids[i])
                next_episode(state)
                if pool is None:
                    start(state, rules)
                else:
                    load_start_state(states, i, env_ids[i], pool)
                    roll_if_due(state, rules)

        @unaliased_kernel
        def write_observations(
            states: Array,
            rules_array: Array,
            env_ids: Array,
            observations: Array,
            masks: Array,
            store_legal: bool,
        ) -> None:
            """Fill the rows `env_ids`. Only with `store_legal` does this write to `states`."""
            for i in env_ids:
                state, rules = states[i], rules_of(rules_array, i)
                for seat in range(rules.num_players):
                    legal = legal_actions(state, rules, seat)
                    write_bits(masks[i, seat], 0, legal, num_actions)
                    observe(state, rules, seat, observations[i, seat])
                    if store_legal:
                        state.legal[seat] = legal

        self.reset, self.write_observations = reset, write_observations
        self._steps = {is_for_two: self._step_kernel(is_for_two) for is_for_two in (False, True)}

    def step_for(self, players: int) -> Callable[..., None]:
        """Return the `step` kernel. For two players, a version with unrolled seat loops is used."""
        return self._steps[players == 2]

    def _step_kernel(self, is_for_two: bool) -> Callable[..., None]:
        start, roll_if_due, legal_actions = self.start, self.roll_if_due, self.legal_actions
        play, observe, num_actions = self.play, self.observe, self.num_actions

        @unaliased_kernel
        def step(
            states: Array,
            rules_array: Array,
            env_ids: Array,
            actions: Array,
            reward_kind: int,
            autoreset: bool,
            pool: StartPool | None,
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
            """Play one step in each of `env_ids`, and fill their outputs.

            Numba compiles this once for `pool=None` and once for a pool, and drops the unused
            branches. `played` is a scratch array with an entry for each seat.
            """
            for index in env_ids:
                i = np.uintp(index)  # With an unsigned index, Numba omits its negative-index check.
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
                    if pool is None:
                        for seat in range(rules.num_players):
                            observe(state, rules, seat, final_observations[i, seat])
                        next_episode(state)
                        start(state, rules)
                    else:  # Only prefetch the memory here. The second loop below restarts the game.
                        next_key = game_key(state.seed, state.slot, state.episode + 1)
                        prefetch(pool.records, _start_row(pool, index, next_key))
                        prefetch(final_observations, index)
                # `state.legal` is written last. As long as the state is only read, the compiler
                # computes the values that all seats have in common only once.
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

            # Episodes from start states are short, and the pool seldom fits into the processor's
            # cache. Restarting them in the loop above would stall on cache misses, and take about
            # 10% longer.
            if pool is not None and autoreset:
                for index in env_ids:
                    i = np.uintp(index)
                    if not (terminated[i] | truncated[i]):
                        continue
                    state, rules = states[i], rules_of(rules_array, index)
                    if is_for_two:
                        assume(rules.num_players == 2)
                    for seat in range(rules.num_players):
                        for column in range(observations.shape[2]):
                            final_observations[i, seat, column] = observations[i, seat, column]
                    next_episode(state)
                    load_start_state(states, index, index, pool)
                    roll_if_due(state, rules)
                    for seat in range(rules.num_players):
                        legal = legal_actions(state, rules, seat)
                        write_bits(masks[i, seat], 0, legal, num_actions)
                        observe(state, rules, seat, observations[i, seat])
                        state.legal[seat] = legal

        return step
