"""The compiled loop over a batch of games: all that is the same for every game.

A game is a record that starts with `header`'s fields, a table of its rules, and the four
functions in `Rulebook`. Numba picks a game's functions by its record's type while it compiles.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from dicegym.common.bitsets import has
from dicegym.common.jit import OPTIONS, Array, Record, jit_function, jit_inline, kernel
from dicegym.common.simd import write_bits

from .rng import game_key

PLAYING, TERMINATED, TRUNCATED = range(3)
REWARDS = ("win", "score", "margin")
WIN, SCORE, MARGIN = range(3)

EPISODE = [("seed", "u8"), ("slot", "i8"), ("episode", "i8"), ("steps", "i8")]


def header(seats: int) -> list[Any]:
    """The fields of every game's record. `legal` (for each seat) and `winners` are sets of bits."""
    outcome = [("score", "i4", seats), ("status", "i1"), ("winners", "u1")]
    return [*EPISODE, ("key", "u8"), ("legal", "i8", seats), *outcome]


class Rulebook(NamedTuple):
    start: Callable[..., None]
    """(game, rules): set up a new game, its scores too."""
    legal_actions: Callable[..., int]
    """(game, rules, seat): the legal actions, as bits."""
    play: Callable[..., None]
    """(game, rules, actions): play one step. A game that ends sets `status` and `winners`."""
    observe: Callable[..., None]
    """(game, rules, seat, out): write all of `out`, which may stop short of derived fields."""
    num_actions: int
    """63 at most."""


RULEBOOKS: dict[np.dtype[Any], Rulebook] = {}


def _from_rulebook(name: str) -> Callable[..., Any]:
    def stand_in(state: Record, *arguments: Any) -> Any:
        raise TypeError("only compiled code can call a rulebook")

    def select(game, *arguments):  # type: ignore[no-untyped-def]
        function = getattr(RULEBOOKS[game.dtype], name)
        return lambda game, *arguments: function(game, *arguments)

    overload(stand_in, jit_options={"forceinline": True, **OPTIONS}, strict=False)(select)
    return stand_in


_start, _legal_actions, _play, _observe = map(_from_rulebook, Rulebook._fields[:4])


def _write_mask(state: Record, seat: int, mask: Array) -> None:
    raise TypeError("only compiled code can write a mask")


@overload(_write_mask, jit_options={"forceinline": True, **OPTIONS}, strict=False)
def _with_the_games_width(game, seat, mask):  # type: ignore[no-untyped-def]
    width = RULEBOOKS[game.dtype].num_actions
    return lambda game, seat, mask: write_bits(mask, 0, game.legal[seat], width)


@jit_function
def _next_episode(state: Record, rules: Record) -> None:
    state.episode += 1
    state.key = game_key(state.seed, state.slot, state.episode)
    state.steps = 0
    state.status = PLAYING
    state.winners = 0
    _start(state, rules)


@jit_inline
def _show(state: Record, rules: Record, observations: Array, masks: Array) -> None:
    for seat in range(rules.num_players):
        state.legal[seat] = _legal_actions(state, rules, seat)
        _write_mask(state, seat, masks[seat])
        _observe(state, rules, seat, observations[seat])


@jit_inline
def _share_out(state: Record, shares: Array) -> None:
    winners = 0
    for seat in range(len(shares)):
        shares[seat] = has(state.winners, seat)
        winners += has(state.winners, seat)
    if winners > 1:
        for seat in range(len(shares)):
            shares[seat] /= winners


@jit_inline
def _reward(state: Record, kind: int, before: Array, shares: Array, rewards: Array) -> None:
    players = len(rewards)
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


@kernel
def reset(states: Array, rule_records: Array, env_ids: Array) -> None:
    """Start the next episode in each of `rows`."""
    for i in env_ids:
        _next_episode(states[i], rule_records[0])


@kernel
def rekey(states: Array) -> None:
    """Let the chance still to come follow each game's seed, slot and episode."""
    for state in states:
        state.key = game_key(state.seed, state.slot, state.episode)


@kernel
def write_observations(
    states: Array, rule_records: Array, env_ids: Array, observations: Array, masks: Array
) -> None:
    for i in env_ids:
        _show(states[i], rule_records[0], observations[i], masks[i])


@kernel
def first_illegal(states: Array, env_ids: Array, actions: Array) -> tuple[int, int]:
    """The row and seat of the first illegal action, or (-1, -1)."""
    for i in env_ids:
        for seat in range(actions.shape[1]):
            if not has(states[i].legal[seat], actions[i, seat]) and states[i].status == PLAYING:
                return i, seat
    return -1, -1


@kernel
def step(
    states: Array,
    rule_records: Array,
    env_ids: Array,
    actions: Array,
    reward_kind: int,
    max_cycles: int,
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
    """Play one step in each of `rows`, and fill their outputs."""
    rules = rule_records[0]
    for i in env_ids:
        state = states[i]
        playing = state.status == PLAYING
        for seat in range(rules.num_players):
            is_illegal = playing & (not has(state.legal[seat], actions[i, seat]))
            illegal[i, seat] = is_illegal
            played[seat] = rules.idle_action if is_illegal else actions[i, seat]
            scores[i, seat] = state.score[seat]
            rewards[i, seat] = 0.0
        if playing:
            _play(state, rules, played)
            state.steps += 1
            if state.status == PLAYING and state.steps >= max_cycles:
                state.status = TRUNCATED
        _share_out(state, win_shares[i])
        if playing:
            _reward(state, reward_kind, scores[i], win_shares[i], rewards[i])
        for seat in range(rules.num_players):
            scores[i, seat] = state.score[seat]
        terminated[i] = state.status == TERMINATED
        truncated[i] = state.status == TRUNCATED
        if autoreset and state.status != PLAYING:
            _show(state, rules, final_observations[i], masks[i])
            _next_episode(state, rules)
        _show(state, rules, observations[i], masks[i])
