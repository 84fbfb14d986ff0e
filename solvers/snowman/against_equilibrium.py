"""The value of each action in two-player Snowman, against the equilibrium's mix of replies."""

import numpy as np

from dicegym.common.jit import Array, Record, jit_function, jit_inline, kernel
from dicegym.solvers.cache import Arrays
from .states import MAX_OPTIONS, Moves, States
from .strategy import MIXED

_REPLY = np.dtype([("row", "i8"), ("option", "i8"), ("prob", "f8")])
_MEMO = np.dtype([("after", "i8"), ("value", "f8")])
"""For a state of the player: its mean value over the opponent's afterstate `after`."""


@jit_function
def _expected(moves: Moves, values: Array, memo: Array, mine: int, theirs: int) -> float:
    """The value of a pair of afterstates."""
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
    """The value of a pair of options. Each player is hit or spared, whatever befalls the other."""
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
    for reply in replies:
        state, opponent = mine[reply.row], theirs[reply.row]
        their_option = moves.options[opponent, reply.option]
        for option in range(moves.counts[state, moves.can_be_hit[opponent]]):
            payoff = _payoff(moves, values, memo, moves.options[state, option], their_option)
            out[reply.row, option] += reply.prob * payoff


def _replies(states: States, strategy: Arrays, places: Array, theirs: Array) -> Array:
    """Each option that the opponent plays in each row, with its probability."""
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
    replies["option"] = states.option_of[theirs[rows], actions[played]]
    # Most of the work is the mean over their afterstate, which neighbours in this order share.
    afterstates = states.moves.options["after"][theirs[rows], replies["option"]]
    return replies.take(np.argsort(afterstates))


def action_values(
    states: States,
    strategy: Arrays,
    score: tuple[int, int],
    values: Array,
    mine: Array,
    theirs: Array,
) -> Array:
    """For pairs of states at one score: the mean of `values` after each action of the first."""
    places = np.ravel_multi_index((*score[::-1], theirs, mine), strategy["choices"].shape)
    replies = _replies(states, strategy, places, theirs)
    memo = np.zeros(len(values), _MEMO)
    memo["after"] = -1
    by_option = np.zeros((len(mine), MAX_OPTIONS))
    _add_payoffs(replies, mine, theirs, states.moves, values, memo, by_option)
    return np.take_along_axis(by_option, states.option_of[mine], axis=1)
