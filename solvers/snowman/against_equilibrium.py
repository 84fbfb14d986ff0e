"""Computes the value of each action in two-player Snowman against the equilibrium strategy.

This is the work behind `q_values`, and behind the explanation of an exploitability. The solution
stores only the values of states, so an action's value is a one-step expectation over the opponent's
actions and both players' next states.
"""

import numpy as np

from dicegym.common.compiled.jit import Array, Record, jit_function, jit_inline, kernel
from dicegym.solvers.cache import Arrays
from .states import MAX_OPTIONS, Moves, PlayerStates
from .strategy import MIXED

_REPLY = np.dtype([("row", "i8"), ("option", "i8"), ("prob", "f8")])
"""One option that the opponent plays in one row of the batch, with its probability."""
_MEMO = np.dtype([("after", "i8"), ("value", "f8")])
"""Caches the mean value of one of the player's states over the opponent's afterstate `after`."""


@jit_function
def _expected(moves: Moves, values: Array, memo: Array, mine: int, theirs: int) -> float:
    """Return the mean value over a pair of afterstates."""
    total = 0.0
    for entry in range(moves.starts[mine], moves.starts[mine + 1]):
        state = moves.targets[entry]
        if memo[state].after != theirs:
            mean = 0.0
            for other in range(moves.starts[theirs], moves.starts[theirs + 1]):
                mean += moves.probs[other] * values[state, moves.targets[other]]
            memo[state].after, memo[state].value = theirs, mean
        total += moves.probs[entry] * memo[state].value
    return total


@jit_inline
def _payoff(moves: Moves, values: Array, memo: Array, mine: Record, theirs: Record) -> float:
    """Return the expected value of a pair of options. The two players are hit independently."""
    my_risk, their_risk = theirs.flicks * mine.hit_prob, mine.flicks * theirs.hit_prob
    total = 0.0
    for they_are_hit in range(1 + mine.flicks):
        for i_am_hit in range(1 + theirs.flicks):
            prob = my_risk if i_am_hit else 1 - my_risk
            prob *= their_risk if they_are_hit else 1 - their_risk
            my_after = mine.after_hit if i_am_hit else mine.after
            their_after = theirs.after_hit if they_are_hit else theirs.after
            total += prob * _expected(moves, values, memo, my_after, their_after)
    return total


@kernel
def _add_payoffs(
    replies: Array, mine: Array, theirs: Array, moves: Moves, values: Array, memo: Array, out: Array
) -> None:
    """Add each reply's probability times its payoff against each option to `out[row, option]`."""
    for reply in replies:
        state, opponent = mine[reply.row], theirs[reply.row]
        their_option = moves.options[opponent, reply.option]
        for option in range(moves.counts[state, moves.can_be_hit[opponent]]):
            payoff = _payoff(moves, values, memo, moves.options[state, option], their_option)
            out[reply.row, option] += reply.prob * payoff


def played_options(
    states: PlayerStates, strategy: Arrays, score: tuple[int, int], own: Array, other: Array
) -> Array:
    """List the options that a strategy plays in every row, as `_REPLY` records.

    Its player has the states `own`, and the first number of `score`.
    """
    places = np.ravel_multi_index((*score, own, other), strategy["choices"].shape)
    choices = strategy["choices"].reshape(-1)[places]
    actions = np.repeat(choices[:, None], strategy["actions"].shape[1], axis=1)
    probs = np.zeros(actions.shape)
    probs[:, 0] = 1
    mixed = choices == MIXED
    found = np.searchsorted(strategy["mixed"], places[mixed])
    actions[mixed], probs[mixed] = strategy["actions"][found], strategy["odds"][found]
    probs /= probs.sum(1, keepdims=True)

    rows = np.nonzero(played := probs > 0)[0]
    replies = np.empty(len(rows), _REPLY)
    replies["row"], replies["prob"] = rows, probs[played]
    replies["option"] = states.option_of[own[rows], actions[played]]
    return replies


def sure_options(options: Array) -> Array:
    """Return the `_REPLY` records of a player who is sure to play one option in each row."""
    replies = np.empty(len(options), _REPLY)
    replies["row"], replies["option"], replies["prob"] = np.arange(len(options)), options, 1
    return replies


def option_values(
    states: PlayerStates, values: Array, mine: Array, theirs: Array, replies: Array
) -> Array:
    """Return the value of each of the first player's options against the opponent's `replies`."""
    # Most of the work is the mean over the opponent's afterstate. Sorting by that afterstate lets
    # consecutive replies reuse the memo.
    afterstates = states.moves.options["after"][theirs[replies["row"]], replies["option"]]
    replies = replies.take(np.argsort(afterstates))
    memo = np.zeros(len(values), _MEMO)
    memo["after"] = -1
    by_option = np.zeros((len(mine), MAX_OPTIONS))
    _add_payoffs(replies, mine, theirs, states.moves, values, memo, by_option)
    return by_option


def action_values(
    states: PlayerStates,
    strategy: Arrays,
    score: tuple[int, int],
    values: Array,
    mine: Array,
    theirs: Array,
) -> Array:
    """Return the value of each of the first player's actions, for pairs of states at one score.

    `mine` and `theirs` are the numbers of the two players' states, and `values` has the state
    values.
    """
    replies = played_options(states, strategy, score[::-1], theirs, mine)
    by_option = option_values(states, values, mine, theirs, replies)
    return np.take_along_axis(by_option, states.option_of[mine], axis=1)
