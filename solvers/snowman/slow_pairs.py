"""Policy evaluation on the few pairs of states whose values rise slowly.

An agent often has states that it leaves only by a rare move, and the best response keeps it there
until it makes that move. Value iteration looks one tick further ahead in each sweep, so such a loop
needs hundreds or thousands of sweeps, although it holds only a few of the millions of pairs.

So this module takes the pairs that have lately risen most, fixes the responder's actions there, and
writes their transitions as a small sparse matrix P. If r is what one more backup would add to each
value, then the stored actions earn x = r + P x more than the values say. Leaving out entries of P
only makes x smaller, so the raised values stay lower bounds.

A loop multiplies any error in r by its length, which may be many thousands of ticks. So r is
computed in float64, and from differences between values.
"""

import numpy as np

from dicegym.common.compiled.jit import Array, Record, as_int, jit_function, jit_inline, kernel
from dicegym.common.compiled.vectors import SIMD_WIDTH
from .linear_system import System, solve_from_below
from .states import Moves
from .tiles import TiledPolicy

MAX_PAIRS = 12_000
_ENTRIES_PER_PAIR = 200  # The room in the matrix, on average. Further entries are left out.
_SMALLEST_ENTRY = 1e-7
_SMALLEST_SHARE = 1e-3
"""An entry is left out if it is below this share of the probability of leaving the chosen pairs."""
_DISCOUNT = 1 - 1e-6  # Keeps the sum of a row of P below 1, in spite of rounding.

PAIR = np.dtype(
    [
        ("mine", "i8"),  # The responder's state.
        ("theirs", "i8"),  # The agent's state.
        ("tile", "i8"),  # The tile and the lane of the responder's state.
        ("lane", "i8"),
        ("place", "i8"),  # The place of the agent's state.
        ("option", "i8"),  # The responder's option.
    ]
)


@jit_inline
def _add_afterstate(moves: Moves, after: int, weight: float, distribution: Array) -> None:
    for entry in range(np.uint64(moves.starts[after]), np.uint64(moves.starts[after + 1])):
        distribution[moves.targets[entry]] += np.float32(weight) * moves.probs[entry]


@jit_function
def _agents_next_states(
    moves: Moves, policy: TiledPolicy, pair: Record, next_probs: Array
) -> float:
    """Write the probabilities of the agent's next states, and return their sum.

    Row 0 of `next_probs` is for a responder who is not hit, and row 1 for one who is. As in a
    sweep, the tick in which both players wait is left out.
    """
    mine, total = moves.options[pair.mine, pair.option], 0.0
    for row in next_probs:
        for state in range(len(row)):
            row[state] = 0
    starts = policy.option_starts[pair.tile]
    for entry in range(starts[pair.place], starts[pair.place + 1]):
        theirs = moves.options[pair.theirs, policy.options[pair.tile, entry]]
        prob = policy.probs[pair.tile, entry * SIMD_WIDTH + pair.lane]
        if prob == 0 or (mine.waits and theirs.waits):
            continue
        total += prob
        my_risk, their_risk = theirs.flicks * mine.hit_prob, mine.flicks * theirs.hit_prob
        for is_hit in range(1 + theirs.flicks):
            weight = prob * (my_risk if is_hit else 1 - my_risk)
            _add_afterstate(moves, theirs.after, weight * (1 - their_risk), next_probs[is_hit])
            if mine.flicks:
                _add_afterstate(moves, theirs.after_hit, weight * their_risk, next_probs[is_hit])
    return total


@jit_function
def _mean_row(moves: Moves, after: int, values: Array, mean: Array) -> None:
    """Write the mean of the rows of `values` over one of the responder's afterstates."""
    entries, total = range(moves.starts[after], moves.starts[after + 1]), 0.0
    for entry in entries:
        total += moves.probs[entry]
    for state in range(len(mean)):
        mean[state] = 0
    for entry in entries:
        prob, row = moves.probs[entry] / total, values[moves.targets[entry]]
        for state in range(len(mean)):
            mean[state] += prob * row[state]


@jit_inline
def _mean_gain(probs: Array, next_values: Array, value: float) -> float:
    """Return the sum of `probs * (next_values - value)`. Both have an even length."""
    even = odd = 0.0  # Two sums keep the processor busier than one.
    for state in range(0, len(probs), 2):
        even += probs[np.uint64(state)] * (next_values[np.uint64(state)] - value)
        odd += probs[np.uint64(state + 1)] * (next_values[np.uint64(state + 1)] - value)
    return even + odd


@jit_inline
def _drop_small_entries(system: System, start: int, stop: int) -> int:
    """Keep the entries of a row of P that matter, and return where the row then ends."""
    leaving, kept = 1.0, start
    for entry in range(start, stop):
        leaving -= system.probs[entry]
    for entry in range(start, stop):
        system.columns[kept], system.probs[kept] = system.columns[entry], system.probs[entry]
        kept += system.probs[entry] > _SMALLEST_SHARE * leaving
    return kept


@kernel
def _write_system(
    pairs: Array,
    first_pair: Array,
    moves: Moves,
    policy: TiledPolicy,
    values: Array,
    next_probs: Array,
    next_values: Array,
    system: System,
) -> None:
    """Fill in `system`. The pairs of the responder's state s start at index `first_pair[s]`."""
    count, averaged, agents_states = 0, (-1, -1), pairs["theirs"]
    for row, pair in enumerate(pairs):
        mine, value = moves.options[pair.mine, pair.option], values[pair.mine, pair.theirs]
        afterstates, start = (as_int(mine.after), as_int(mine.after_hit)), count
        for is_hit in range(2):
            if afterstates[is_hit] != averaged[is_hit]:
                _mean_row(moves, afterstates[is_hit], values, next_values[is_hit])
        averaged, total = afterstates, _agents_next_states(moves, policy, pair, next_probs)
        for is_hit in range(1 + moves.can_be_hit[pair.mine] if total > 0 else 0):
            after, their_probs = afterstates[is_hit], next_probs[is_hit]
            system.constants[row] += _mean_gain(their_probs, next_values[is_hit], value) / total
            for entry in range(moves.starts[after], moves.starts[after + 1]):
                state, my_prob = moves.targets[entry], _DISCOUNT * moves.probs[entry] / total
                for column in range(first_pair[state], first_pair[state + 1]):
                    prob = my_prob * their_probs[agents_states[column]]
                    if prob > _SMALLEST_ENTRY and count < len(system.probs):
                        system.columns[count], system.probs[count] = column, prob
                        count += 1
        system.starts[row + 1] = count = _drop_small_entries(system, start, count)


def fastest_rising(rises: Array) -> tuple[Array, Array]:
    """Return the rows and columns of up to about `MAX_PAIRS` of the largest positive rises."""
    step = 61  # Finding the threshold in a sample is far quicker than in the whole array.
    least = max(np.sort(rises.ravel()[::step])[-MAX_PAIRS // step], 0)
    rows, columns = np.divmod(np.flatnonzero(rises > least)[: 2 * MAX_PAIRS], rises.shape[1])
    return rows, columns


def raise_values(pairs: Array, moves: Moves, policy: TiledPolicy, values: Array) -> float:
    """Raise the `values` of some pairs to what the responder's options there earn.

    `pairs` has `PAIR` records, sorted by the responder's state and option. Return the largest gain.
    """
    if not len(pairs):
        return 0.0
    room = MAX_PAIRS * _ENTRIES_PER_PAIR
    first_pair = np.searchsorted(pairs["mine"], np.arange(len(values) + 1))
    starts, columns = np.zeros(len(pairs) + 1, np.uint32), np.empty(room, np.uint32)
    system = System(np.zeros(len(pairs)), starts, columns, np.empty(room, np.float32))
    next_probs, next_values = np.empty((2, len(values)), np.float32), np.empty((2, len(values)))
    _write_system(pairs, first_pair, moves, policy, values, next_probs, next_values, system)
    gains = solve_from_below(system)
    values[pairs["mine"], pairs["theirs"]] += gains
    return float(gains.max())
