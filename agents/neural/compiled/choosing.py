"""Kernels that turn a network's logits into action weights and actions.

They hold a mask as the bits of one integer, so they serve games with up to `MOST_ACTIONS` actions.
"""

import math

import numpy as np

from dicegym.agents.base import sample_action
from dicegym.common.compiled.bitsets import lowest, mask_bits, without_lowest
from dicegym.common.compiled.jit import Array, jit_inline, kernel
from dicegym.envs.core.rng import noise_of
from .forward import forward_one
from .tracing import Program

MOST_ACTIONS = 63
CLOSE_CALL = 1e-3
"""Logits this close are compared again in float64. Rounding in float32 moves them by far less."""


@jit_inline
def _exponentiate_row(logits: Array, mask: Array, weights: Array) -> bool:
    """Write the legal actions' unnormalized softmax. Tell whether their logits are finite."""
    legal, top, total = mask_bits(mask), np.float32(-np.inf), 0.0
    left = legal
    while left:
        logit, left = logits[lowest(left)], without_lowest(left)
        top, total = max(top, logit), total + logit
    while legal:
        action, legal = lowest(legal), without_lowest(legal)
        weights[action] = math.exp(logits[action] - top)
    return math.isfinite(total)


@jit_inline
def _best_in_row(logits: Array, mask: Array) -> tuple[int, bool, bool]:
    """Find the best legal action.

    Also tell whether the second best nearly ties, and whether the legal logits are finite.
    """
    legal, best, top, second, total = mask_bits(mask), 0, -np.inf, -np.inf, 0.0
    while legal:
        action, legal = lowest(legal), without_lowest(legal)
        logit = float(logits[action])
        best = action if logit > top else best
        top, second, total = max(top, logit), max(second, min(top, logit)), total + logit
    return best, second >= top - CLOSE_CALL, math.isfinite(total)


@kernel
def exponentiate(logits: Array, masks: Array, weights: Array) -> bool:
    """Write each row's unnormalized softmax into the zeroed `weights`.

    Tell whether all legal logits are finite.
    """
    are_finite = True
    for i in range(len(logits)):
        are_finite &= _exponentiate_row(logits[i], masks[i], weights[i])
    return are_finite


@kernel
def mark_best(logits: Array, masks: Array, is_best: Array, close_rows: Array) -> tuple[int, bool]:
    """Mark each row's best legal action, and list the rows in which the second best nearly ties.

    Return the number of those rows, and whether all legal logits are finite.
    """
    count, are_finite = 0, True
    for i in range(len(logits)):
        best, is_close, is_finite = _best_in_row(logits[i], masks[i])
        is_best[i, best], close_rows[count] = True, i
        count += is_close
        are_finite &= is_finite
    return count, are_finite


@kernel
def play_in_place(
    program: Program,
    by_input: Array,
    values: Array,
    rows: Array,
    size: int,
    greedy: bool,
    states: Array,
    observations: Array,
    masks: Array,
    choices: Array,
    actions: Array,
) -> bool:
    """Write a network's actions for some seats of an engine, straight from the engine's arrays.

    `choices` holds the env ids and the seats. The network reads the first `size` numbers of an
    observation. `rows` is scratch memory for two rows of logits. The result is `False` if the
    caller must choose the actions instead, because of a close call or a logit that is not finite.
    """
    logits, weights = rows[0], rows[1]
    for n in range(choices.shape[1]):
        i, seat = choices[0, n], choices[1, n]
        forward_one(program, by_input, observations[i, seat, :size], values, logits)
        if greedy:
            actions[i, seat], is_close, is_finite = _best_in_row(logits, masks[i, seat])
            if is_close or not is_finite:
                return False
        else:
            for action in range(len(weights)):
                weights[action] = 0
            if not _exponentiate_row(logits, masks[i, seat], weights):
                return False
            actions[i, seat] = sample_action(weights, noise_of(states[i], seat))
    return True
