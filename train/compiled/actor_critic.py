"""A compiled stand-in for a small masked actor-critic, which torch can differentiate.

On these networks torch spends most of its time between its operations, and on moving each one's
result through memory. The weights stay the policy's own, so all else sees an ordinary SB3 model.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dicegym.common.jit import Array, jit_function, kernel
from .interpreter import backward, forward
from .tracing import Program, Tracer
from .vectors import TILE

LOG_PROB, ENTROPY, VALUE = range(3)
_CACHE_LINE = 64


@jit_function
def _softmax(
    outputs: Array, values: Array, column: int, mask: Array, legal: Array, probs: Array
) -> tuple[int, float, float]:
    """Fill `legal` and `probs`, and return their count, the log of the sum, and the entropy."""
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
def _evaluate(
    program: Program,
    parameters: Array,
    observations: Array,
    masks: Array,
    actions: Array,
    noise: Array,
    results: Array,
    scratch: tuple[Array, Array, Array, Array],
) -> None:
    """With `noise`, a number in [0, 1) for each row, the actions are drawn first."""
    values, _, legal, probs = scratch
    outputs = program.outputs
    for start in range(0, len(observations), TILE):
        forward(program, parameters, observations[start : start + TILE], values)
        for i in range(start, min(start + TILE, len(observations))):
            count, log_sum, entropy = _softmax(outputs, values, i - start, masks[i], legal, probs)
            if len(noise):
                drawn, left = 0, noise[i]
                for n in range(count - 1):
                    left -= probs[n]
                    drawn += left >= 0
                actions[i] = legal[drawn]
            results[LOG_PROB, i] = values[outputs[actions[i]], i - start] - log_sum
            results[ENTROPY, i] = entropy
            results[VALUE, i] = values[outputs[-1], i - start]


@kernel
def _differentiate(
    program: Program,
    parameters: Array,
    observations: Array,
    masks: Array,
    actions: Array,
    result_grads: Array,
    sums: Array,
    scratch: tuple[Array, Array, Array, Array],
) -> None:
    """Each tile is run forward again, which is quicker than fetching its registers from memory."""
    values, grads, legal, probs = scratch
    outputs = program.outputs
    for start in range(0, len(observations), TILE):
        forward(program, parameters, observations[start : start + TILE], values)
        for register in range(len(grads)):
            for column in range(TILE):
                grads[register, column] = 0
        for i in range(start, min(start + TILE, len(observations))):
            column = i - start
            count, log_sum, entropy = _softmax(outputs, values, column, masks[i], legal, probs)
            for n in range(count):
                register = outputs[legal[n]]
                surprise = log_sum - values[register, column]
                pull = result_grads[ENTROPY, i] * (surprise - entropy) - result_grads[LOG_PROB, i]
                grads[register, column] += probs[n] * pull
            grads[outputs[actions[i]], column] += result_grads[LOG_PROB, i]
            grads[outputs[-1], column] += result_grads[VALUE, i]
        backward(program, parameters, values, grads, sums)


def _registers(count: int) -> Array:
    """Aligned, or each load of a vector would touch two cache lines."""
    memory = np.zeros(count * TILE + _CACHE_LINE, np.float32)
    start = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[start : start + count * TILE].reshape(count, TILE)


class CompiledActorCritic:
    """Has the two methods of a masked policy that training calls, with the same results."""

    def __init__(self, tracer: Tracer, program: Program, layers: dict[str, nn.Linear]) -> None:
        self._program = program
        self._parameters = [p for name in tracer.layers for p in layers[name].parameters()]
        self._sizes = tracer.observations.size, len(program.outputs) - 1
        actions = np.zeros(len(program.outputs), np.int64), np.zeros(len(program.outputs))
        self._scratch = _registers(tracer.registers), _registers(tracer.registers), *actions

    def __call__(self, observations: Tensor, action_masks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Sampled actions, values, and the actions' log-probabilities."""
        actions = torch.empty(len(observations), dtype=torch.int64)
        noise = torch.rand(len(observations), dtype=torch.float64).numpy()
        results = self.evaluate(self._arguments(observations, action_masks, actions), noise)
        return actions, results[VALUE], results[LOG_PROB]

    def evaluate_actions(
        self, observations: Tensor, actions: Tensor, action_masks: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Values, log-probabilities and entropies. The actions must be legal."""
        arguments = self._arguments(observations, action_masks, actions)
        results = _Evaluation.apply(self, arguments, *self._parameters).unbind()  # type: ignore[no-untyped-call]
        return results[VALUE], results[LOG_PROB], results[ENTROPY]

    def _arguments(self, observations: Tensor, masks: Tensor, actions: Tensor) -> tuple[Any, ...]:
        shapes = observations.shape, masks.shape
        if shapes != tuple((len(actions), size) for size in self._sizes):  # Kernels check nothing.
            raise ValueError(f"observations and masks of shapes {shapes} do not fit the policy")
        flat = np.concatenate([parameter.detach().numpy() for parameter in self._parameters], None)
        arrays = observations.float(), masks, actions
        return self._program, flat, *(array.contiguous().numpy() for array in arrays)

    def evaluate(self, arguments: tuple[Any, ...], noise: Array) -> Tensor:
        results = torch.empty(3, len(arguments[-1]), dtype=torch.float32)
        _evaluate(*arguments, noise, results.numpy(), self._scratch)  # type: ignore[call-arg]
        return results

    def differentiate(self, arguments: tuple[Any, ...], result_grads: Tensor) -> list[Tensor]:
        sums = np.zeros_like(arguments[1])
        _differentiate(*arguments, result_grads.contiguous().numpy(), sums, self._scratch)  # type: ignore[call-arg]
        parts = torch.from_numpy(sums).split([p.numel() for p in self._parameters])  # type: ignore[no-untyped-call]
        return [part.view_as(p) for part, p in zip(parts, self._parameters, strict=True)]


class _Evaluation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, network: CompiledActorCritic, arguments: Any, *_: Tensor) -> Tensor:
        ctx.network, ctx.arguments = network, arguments
        return network.evaluate(arguments, np.empty(0))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.network.differentiate(ctx.arguments, grads[0])
