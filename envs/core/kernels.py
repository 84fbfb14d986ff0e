"""The compiled loop over a batch of games: all that is the same for every game.

A game is a record that starts with `header`'s fields, a table of its rules, and the four
functions in `Rulebook`. Numba picks a game's functions by its record's type while it compiles.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from dicegym.common.bitsets import has
from dicegym.common.jit import OPTIONS, Array, Record, helper, kernel, subroutine
from dicegym.common.simd import write_bits

from .rng import game_key

PLAYING, TERMINATED, TRUNCATED = range(3)
REWARDS = ("win", "score", "margin")
WIN, SCORE, MARGIN = range(3)

DEAL = [("seed", "u8"), ("slot", "i8"), ("episode", "i8"), ("steps", "i8")]


def header(seats: int) -> list[Any]:
    """The fields of every game's record. `legal` (for each seat) and `winners` are sets of bits."""
    outcome = [("score", "i4", seats), ("status", "i1"), ("winners", "u1")]
    return [*DEAL, ("key", "u8"), ("legal", "i8", seats), *outcome]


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
    def stand_in(game: Record, *arguments: Any) -> Any:
        raise TypeError("only compiled code can call a rulebook")

    def select(game, *arguments):  # type: ignore[no-untyped-def]
        function = getattr(RULEBOOKS[game.dtype], name)
        return lambda game, *arguments: function(game, *arguments)

    overload(stand_in, jit_options={"forceinline": True, **OPTIONS}, strict=False)(select)
    return stand_in


_start, _legal_actions, _play, _observe = map(_from_rulebook, Rulebook._fields[:4])


def _write_mask(game: Record, seat: int, mask: Array) -> None:
    raise TypeError("only compiled code can write a mask")


@overload(_write_mask, jit_options={"forceinline": True, **OPTIONS}, strict=False)
def _with_the_games_width(game, seat, mask):  # type: ignore[no-untyped-def]
    width = RULEBOOKS[game.dtype].num_actions
    return lambda game, seat, mask: write_bits(mask, 0, game.legal[seat], width)


@subroutine
def _next_episode(game: Record, rules: Record) -> None:
    game.episode += 1
    game.key = game_key(game.seed, game.slot, game.episode)
    game.steps = 0
    game.status = PLAYING
    game.winners = 0
    _start(game, rules)


@helper
def _show(game: Record, rules: Record, observations: Array, masks: Array) -> None:
    for seat in range(rules.num_players):
        game.legal[seat] = _legal_actions(game, rules, seat)
        _write_mask(game, seat, masks[seat])
        _observe(game, rules, seat, observations[seat])


@helper
def _share_out(game: Record, shares: Array) -> None:
    winners = 0
    for seat in range(len(shares)):
        shares[seat] = has(game.winners, seat)
        winners += has(game.winners, seat)
    if winners > 1:
        for seat in range(len(shares)):
            shares[seat] /= winners


@helper
def _reward(game: Record, kind: int, before: Array, shares: Array, rewards: Array) -> None:
    players = len(rewards)
    if kind == WIN:
        ended = game.status == TERMINATED
        for seat in range(players):
            rewards[seat] = (players * shares[seat] - 1) / (players - 1) if ended else 0.0
        return
    total = 0.0
    for seat in range(players):
        rewards[seat] = game.score[seat] - before[seat]
        total += rewards[seat]
    if kind == MARGIN:
        for seat in range(players):
            rewards[seat] -= (total - rewards[seat]) / (players - 1)


@kernel
def deal(games: Array, rule_table: Array, rows: Array) -> None:
    """Start the next episode in each of `rows`."""
    for row in rows:
        _next_episode(games[row], rule_table[0])


@kernel
def rekey(games: Array) -> None:
    """Let the chance still to come follow each game's seed, slot and episode."""
    for game in games:
        game.key = game_key(game.seed, game.slot, game.episode)


@kernel
def show(games: Array, rule_table: Array, rows: Array, observations: Array, masks: Array) -> None:
    for row in rows:
        _show(games[row], rule_table[0], observations[row], masks[row])


@kernel
def first_illegal(games: Array, rows: Array, actions: Array) -> tuple[int, int]:
    """The row and seat of the first illegal action, or (-1, -1)."""
    for row in rows:
        for seat in range(actions.shape[1]):
            if not has(games[row].legal[seat], actions[row, seat]) and games[row].status == PLAYING:
                return row, seat
    return -1, -1


@kernel
def step(
    games: Array,
    rule_table: Array,
    rows: Array,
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
    rules = rule_table[0]
    for row in rows:
        game = games[row]
        playing = game.status == PLAYING
        for seat in range(rules.num_players):
            slip = playing & (not has(game.legal[seat], actions[row, seat]))
            illegal[row, seat] = slip
            played[seat] = rules.idle_action if slip else actions[row, seat]
            scores[row, seat] = game.score[seat]
            rewards[row, seat] = 0.0
        if playing:
            _play(game, rules, played)
            game.steps += 1
            if game.status == PLAYING and game.steps >= max_cycles:
                game.status = TRUNCATED
        _share_out(game, win_shares[row])
        if playing:
            _reward(game, reward_kind, scores[row], win_shares[row], rewards[row])
        for seat in range(rules.num_players):
            scores[row, seat] = game.score[seat]
        terminated[row] = game.status == TERMINATED
        truncated[row] = game.status == TRUNCATED
        if autoreset and game.status != PLAYING:
            _show(game, rules, final_observations[row], masks[row])
            _next_episode(game, rules)
        _show(game, rules, observations[row], masks[row])
