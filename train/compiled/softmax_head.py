"""Kernels that run a traced actor-critic with its masked softmax, forward and backward.

A `Program`'s outputs are the logits of all actions, and then the value. Like the network, the
softmax is computed for a whole tile at once, with an observation in each SIMD lane.
"""

import math
from typing import NamedTuple

import numpy as np

from dicegym.agents.neural.compiled.forward import forward
from dicegym.agents.neural.compiled.registers import TILE, broadcast, exp, load, store, transpose
from dicegym.agents.neural.compiled.tracing import Program
from dicegym.common.compiled.jit import Array, jit_function, kernel
from dicegym.common.compiled.vectors import aligned_zeros, if_positive, maximum
from .backward import STRIP, Strip, add_to, backward
from .ppo_loss import ENTROPY, LOG_PROB, VALUE, LossSettings, add_ppo_loss

_MASS, _NOISE, _DRAWN = range(3, 6)
ILLEGAL_LOG_PROB = -1e8
"""The log-probability of an illegal action. It is finite, because `0 * -inf` would be NaN."""


class Scratch(NamedTuple):
    """The memory that a kernel works in. Each thread needs its own."""

    values: Array
    """The registers of one tile."""
    grads: Array
    """The gradient of each of those registers."""
    strip: Strip
    legal: Array
    """A register for each action, which is 1 where the action is legal and 0 elsewhere."""
    probs: Array
    log_probs: Array
    log_prob_grads: Array
    numbers: Array
    """A register for each column of `results`, and for `_MASS`, `_NOISE` and `_DRAWN`."""
    results: Array
    """The results of one tile, with a row for each observation."""
    result_grads: Array


def new_scratch(registers: int, actions: int) -> Scratch:
    values, grads = aligned_zeros(2, registers, TILE)
    strip = Strip(aligned_zeros(STRIP, TILE), aligned_zeros(TILE, STRIP))
    legal, probs, log_probs, log_prob_grads = aligned_zeros(4, actions, TILE)
    numbers = aligned_zeros(_DRAWN + 1, TILE)
    results = np.zeros((2, TILE, 3), np.float32)
    return Scratch(values, grads, strip, legal, probs, log_probs, log_prob_grads, numbers, *results)


@jit_function
def _softmax(outputs: Array, masks: Array, scratch: Scratch) -> None:
    """Write a tile's `legal`, `probs` and `log_probs`, and its entropies into `numbers`."""
    values, legal, probs, log_probs = (
        scratch.values,
        scratch.legal,
        scratch.probs,
        scratch.log_probs,
    )
    numbers, actions, zero = scratch.numbers, masks.shape[1], broadcast(0)
    for column in range(TILE):
        mask = masks[min(column, len(masks) - 1)]
        for action in range(actions):
            legal[action, column] = mask[action]
    top = broadcast(-math.inf)
    for action in range(actions):
        top = if_positive(load(legal, action), maximum(load(values, outputs[action]), top), top)
    mass = zero
    for action in range(actions):
        weight = if_positive(load(legal, action), exp(load(values, outputs[action]) - top), zero)
        store(probs, action, weight)
        mass = mass + weight
    store(numbers, _MASS, mass)
    for column in range(TILE):
        numbers[_MASS, column] = math.log(numbers[_MASS, column])
    log_mass, scale, entropy = load(numbers, _MASS), broadcast(1) / mass, zero
    for action in range(actions):
        log_prob = load(values, outputs[action]) - top - log_mass
        log_prob = if_positive(load(legal, action), log_prob, broadcast(ILLEGAL_LOG_PROB))
        prob = load(probs, action) * scale
        store(log_probs, action, log_prob)
        store(probs, action, prob)
        entropy = entropy - prob * log_prob
    store(numbers, ENTROPY, entropy)


@jit_function
def _draw(noise: Array, scratch: Scratch, actions: Array) -> None:
    """Sample a tile's actions. They are legal even if the probabilities are NaN."""
    numbers = scratch.numbers
    for column in range(len(noise)):
        numbers[_NOISE, column] = noise[column]
    excess, drawn = broadcast(0) - load(numbers, _NOISE), broadcast(0)
    for action in range(len(scratch.probs)):
        # Take the last legal action whose predecessors' probabilities do not exceed the noise.
        candidate = if_positive(load(scratch.legal, action), broadcast(action), drawn)
        drawn = if_positive(excess, drawn, candidate)
        excess = excess + load(scratch.probs, action)
    store(numbers, _DRAWN, drawn)
    for column in range(len(actions)):
        actions[column] = int(numbers[_DRAWN, column])


@jit_function
def _write_results(outputs: Array, actions: Array, scratch: Scratch, results: Array) -> None:
    for column, action in enumerate(actions):
        results[column, LOG_PROB] = scratch.log_probs[action, column]
        results[column, ENTROPY] = scratch.numbers[ENTROPY, column]
        results[column, VALUE] = scratch.values[outputs[-1], column]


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
    for start in range(0, len(observations), TILE):
        end = start + TILE
        forward(program, parameters, observations[start:end], scratch.values)
        _softmax(program.outputs, masks[start:end], scratch)
        if len(noise):
            _draw(noise[start:end], scratch, actions[start:end])
        _write_results(program.outputs, actions[start:end], scratch, results[start:end])
        for column, row in enumerate(all_log_probs[start:end]):
            for action in range(len(row)):
                row[action] = scratch.log_probs[action, column]


@jit_function
def _differentiate_softmax(
    outputs: Array, actions: Array, result_grads: Array, log_prob_grads: Array, scratch: Scratch
) -> None:
    """Add to the gradients of a tile's outputs, after `_softmax` has run on that tile."""
    grads, numbers, given = scratch.grads, scratch.numbers, scratch.log_prob_grads
    zero, entropy = broadcast(0), load(numbers, ENTROPY)
    for result in (LOG_PROB, ENTROPY, VALUE):
        store(numbers, result, zero)  # The columns that only fill up the tile get no gradient.
    transpose(result_grads, numbers)
    # With respect to the logit of action b, the derivative of log p(a) is (a == b) - p(b), and the
    # derivative of the entropy is p(b) * (-log p(b) - entropy). `factor` is the sum of all terms
    # that are multiplied by p(b).
    total, entropy_grad = load(numbers, LOG_PROB), load(numbers, ENTROPY)
    if len(log_prob_grads):
        for action in range(len(given)):
            store(given, action, zero)
        transpose(log_prob_grads, given)
        for action in range(len(given)):
            grad = if_positive(load(scratch.legal, action), load(given, action), zero)
            add_to(grads, outputs[action], grad)
            total = total + grad
    for action in range(len(given)):
        factor = zero - entropy_grad * (load(scratch.log_probs, action) + entropy) - total
        add_to(grads, outputs[action], load(scratch.probs, action) * factor)
    for column, action in enumerate(actions):
        grads[outputs[action], column] += result_grads[column, LOG_PROB]
    add_to(grads, outputs[-1], load(numbers, VALUE))


@jit_function
def _clear(grads: Array) -> None:
    for register in range(len(grads)):
        store(grads, register, broadcast(0))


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

    An empty `log_prob_grads` counts as zero. Each tile is run forward again, which takes little
    longer than storing its registers and fetching them from memory.
    """
    values, grads, outputs = scratch.values, scratch.grads, program.outputs
    _clear(grads)
    for start in range(0, len(observations), TILE):
        end = start + TILE
        forward(program, parameters, observations[start:end], values)
        _softmax(outputs, masks[start:end], scratch)
        _differentiate_softmax(
            outputs, actions[start:end], result_grads[start:end], log_prob_grads[start:end], scratch
        )
        backward(program, parameters, values, grads, scratch.strip, parameter_grads)


@kernel
def differentiate_ppo_loss(
    settings: LossSettings,
    share: float,
    program: Program,
    parameters: Array,
    scratch: Scratch,
    observations: Array,
    masks: Array,
    actions: Array,
    targets: Array,
    statistics: Array,
    parameter_grads: Array,
) -> None:
    """Add to PPO's `statistics` and to the gradients of its loss, with one forward pass."""
    values, grads, outputs = scratch.values, scratch.grads, program.outputs
    _clear(grads)
    for start in range(0, len(observations), TILE):
        end = min(start + TILE, len(observations))
        taken, result_grads = actions[start:end], scratch.result_grads[: end - start]
        forward(program, parameters, observations[start:end], values)
        _softmax(outputs, masks[start:end], scratch)
        _write_results(outputs, taken, scratch, scratch.results)
        add_ppo_loss(settings, share, scratch.results, targets[start:end], result_grads, statistics)
        _differentiate_softmax(outputs, taken, result_grads, result_grads[:0], scratch)
        backward(program, parameters, values, grads, scratch.strip, parameter_grads)
