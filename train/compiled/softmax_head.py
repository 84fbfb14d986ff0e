"""Kernels that run a traced actor-critic with its masked softmax, forward and backward.

A `Program`'s outputs are the logits of all actions, and then the value.
"""

import math
from typing import NamedTuple

import numpy as np

from dicegym.agents.neural.compiled.forward import forward
from dicegym.agents.neural.compiled.registers import TILE
from dicegym.agents.neural.compiled.tracing import Program
from dicegym.common.compiled.jit import Array, jit_function, kernel
from .backward import backward

LOG_PROB, ENTROPY, VALUE = range(3)
"""The columns of `results`. `LOG_PROB` is the log-probability of the action that was taken."""
ILLEGAL_LOG_PROB = -1e8
"""The log-probability of an illegal action. It is finite, because `0 * -inf` would be NaN."""


class Scratch(NamedTuple):
    """The memory that a kernel works in. Each thread needs its own."""

    values: Array
    """The registers of one tile."""
    grads: Array
    """The gradient of each of those registers."""
    strips: Array
    """Room for `backward` to transpose registers in."""
    legal: Array
    """The legal actions of one observation. Its length is the number of actions plus one."""
    probs: Array
    """The probabilities of those legal actions."""


@jit_function
def _softmax(
    outputs: Array, values: Array, column: int, mask: Array, legal: Array, probs: Array
) -> tuple[int, float, float]:
    """Write the legal actions of one column of a tile into `legal`, and their softmax into `probs`.

    Return the number of legal actions, the log-sum-exp of their logits, and the entropy.
    """
    count, top = 0, -math.inf
    for action in range(len(mask)):
        legal[count] = action
        count += mask[action]
    for n in range(count):
        top = max(top, values[outputs[legal[n]], column])
    mass = mean = 0.0
    for n in range(count):
        logit = values[outputs[legal[n]], column]
        probs[n] = math.exp(np.float32(logit - top))
        mass += probs[n]
        mean += probs[n] * logit
    for n in range(count):
        probs[n] *= 1 / mass
    log_sum = top + math.log(mass)
    return count, log_sum, log_sum - mean / mass


@kernel
def evaluate(
    program: Program,
    parameters: Array,
    scratch: Scratch,
    observations: Array,
    masks: Array,
    actions: Array,
    noise: Array,
    results: Array,
    all_log_probs: Array,
) -> None:
    """Run the actor-critic on a batch, and write `results` and `all_log_probs`.

    Each row of `results` gets the log-probability of that row's action, the entropy and the value.
    If `noise` has a uniform number in [0, 1) for each row, actions are first sampled with those
    numbers and written into `actions`. If `noise` is empty, the given `actions` are used. If
    `all_log_probs` is empty, it is not written.
    """
    values, _, _, legal, probs = scratch
    outputs = program.outputs
    for start in range(0, len(observations), TILE):
        forward(program, parameters, observations[start : start + TILE], values)
        for i in range(start, min(start + TILE, len(observations))):
            column = i - start
            count, log_sum, entropy = _softmax(outputs, values, column, masks[i], legal, probs)
            if len(noise):
                drawn, left = 0, noise[i]
                for n in range(count - 1):
                    left -= probs[n]
                    drawn += left >= 0
                actions[i] = legal[drawn]
            results[i, LOG_PROB] = values[outputs[actions[i]], column] - log_sum
            results[i, ENTROPY] = entropy
            results[i, VALUE] = values[outputs[-1], column]
            if len(all_log_probs):
                row = all_log_probs[i]
                for action in range(len(row)):
                    row[action] = ILLEGAL_LOG_PROB
                for n in range(count):
                    row[legal[n]] = values[outputs[legal[n]], column] - log_sum


@kernel
def differentiate(
    program: Program,
    parameters: Array,
    scratch: Scratch,
    observations: Array,
    masks: Array,
    actions: Array,
    result_grads: Array,
    log_prob_grads: Array,
    parameter_grads: Array,
) -> None:
    """Add to `parameter_grads`, given the gradients of the two outputs of `evaluate`.

    An empty `log_prob_grads` counts as zero. Each tile is run forward again, which is faster than
    storing its registers and fetching them from memory.
    """
    values, grads, strips, legal, probs = scratch
    outputs = program.outputs
    for start in range(0, len(observations), TILE):
        forward(program, parameters, observations[start : start + TILE], values)
        for register in range(len(grads)):
            for column in range(TILE):
                grads[register, column] = 0
        for i in range(start, min(start + TILE, len(observations))):
            column = i - start
            count, log_sum, entropy = _softmax(outputs, values, column, masks[i], legal, probs)
            # With respect to the logit of action b, the derivative of log p(a) is (a == b) - p(b),
            # and the derivative of the entropy is p(b) * (-log p(b) - entropy). `factor` is the sum
            # of all terms that are multiplied by p(b).
            total = result_grads[i, LOG_PROB]
            if len(log_prob_grads):
                for n in range(count):
                    total += log_prob_grads[i, legal[n]]
                    grads[outputs[legal[n]], column] += log_prob_grads[i, legal[n]]
            for n in range(count):
                register = outputs[legal[n]]
                surprise = log_sum - values[register, column]
                factor = result_grads[i, ENTROPY] * (surprise - entropy) - total
                grads[register, column] += probs[n] * factor
            grads[outputs[actions[i]], column] += result_grads[i, LOG_PROB]
            grads[outputs[-1], column] += result_grads[i, VALUE]
        backward(program, parameters, values, grads, strips, parameter_grads)
