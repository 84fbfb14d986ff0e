"""A compiled stand-in for a small masked actor-critic, which torch can differentiate.

On these networks torch spends most of its time between its operations, and on moving each one's
result through memory. The weights stay the policy's own, so all else sees an ordinary SB3 model.
"""

import contextlib
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dicegym.agents.neural.compiled.forward import forward
from dicegym.agents.neural.compiled.registers import TILE
from dicegym.agents.neural.compiled.tracing import Program, Tracer
from dicegym.common.jit import Array, jit_function, kernel
from dicegym.common.vectors import aligned_zeros
from .backward import backward

LOG_PROB, ENTROPY, VALUE = range(3)
_SHARD = 512  # Rows. Gradients are summed by shards, so any number of threads gives the same.
MOST_THREADS = 8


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
            results[i, LOG_PROB] = values[outputs[actions[i]], i - start] - log_sum
            results[i, ENTROPY] = entropy
            results[i, VALUE] = values[outputs[-1], i - start]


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
                pull = result_grads[i, ENTROPY] * (surprise - entropy) - result_grads[i, LOG_PROB]
                grads[register, column] += probs[n] * pull
            grads[outputs[actions[i]], column] += result_grads[i, LOG_PROB]
            grads[outputs[-1], column] += result_grads[i, VALUE]
        backward(program, parameters, values, grads, sums)


class CompiledActorCritic:
    """Has the two methods of a masked policy that training calls, with the same results."""

    def __init__(self, tracer: Tracer, program: Program, layers: dict[str, nn.Linear]) -> None:
        self._program, self._registers = program, tracer.registers
        self._parameters = [p for name in tracer.layers for p in layers[name].parameters()]
        self._sizes = tracer.observations.size, len(program.outputs) - 1
        self._scratch = [self._new_scratch()]
        self._pool: ThreadPoolExecutor | None = None

    def _new_scratch(self) -> tuple[Array, ...]:
        values, grads = (aligned_zeros(self._registers, TILE) for _ in range(2))
        return values, grads, np.zeros(self._sizes[1] + 1, np.int64), np.zeros(self._sizes[1])

    @contextlib.contextmanager
    def on_torchs_threads(self) -> Iterator[None]:
        """Take as many threads as torch has, and leave it one: its own would spin between calls."""
        threads = torch.get_num_threads()
        self._scratch = [self._new_scratch() for _ in range(min(threads, MOST_THREADS))]
        torch.set_num_threads(1)
        try:
            with ThreadPoolExecutor(MOST_THREADS) as self._pool:
                yield
        finally:
            torch.set_num_threads(threads)
            self._scratch, self._pool = self._scratch[:1], None

    def __call__(self, observations: Tensor, action_masks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Sampled actions, values, and the actions' log-probabilities."""
        actions = torch.empty(len(observations), dtype=torch.int64)
        noise = torch.rand(len(observations), dtype=torch.float64).numpy()
        results = self.evaluate(self._inputs(observations, action_masks, actions), noise)
        return actions, results[:, VALUE], results[:, LOG_PROB]

    def evaluate_actions(
        self, observations: Tensor, actions: Tensor, action_masks: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Values, log-probabilities and entropies. The actions must be legal."""
        inputs = self._inputs(observations, action_masks, actions)
        results = _Evaluation.apply(self, inputs, *self._parameters).unbind(1)  # type: ignore[no-untyped-call]
        return results[VALUE], results[LOG_PROB], results[ENTROPY]

    def _inputs(self, observations: Tensor, masks: Tensor, actions: Tensor) -> list[Array]:
        """The parameters as one array, and then the arrays with a row for each observation."""
        shapes = observations.shape, masks.shape
        if shapes != tuple((len(actions), size) for size in self._sizes):  # Kernels check nothing.
            raise ValueError(f"observations and masks of shapes {shapes} do not fit the policy")
        flat = np.concatenate([parameter.detach().numpy() for parameter in self._parameters], None)
        return [flat, *(x.contiguous().numpy() for x in (observations.float(), masks, actions))]

    def evaluate(self, inputs: list[Array], noise: Array) -> Tensor:
        results = np.empty((len(inputs[-1]), 3), np.float32)
        self._run(_evaluate, inputs[0], [*inputs[1:], noise, results])
        return torch.from_numpy(results)

    def differentiate(self, inputs: list[Array], result_grads: Tensor) -> list[Tensor]:
        rows = [*inputs[1:], result_grads.contiguous().numpy()]
        sums = np.zeros((math.ceil(len(result_grads) / _SHARD), len(inputs[0])), np.float32)
        self._run(_differentiate, inputs[0], rows, sums)
        parts = torch.from_numpy(sums.sum(0)).split([p.numel() for p in self._parameters])  # type: ignore[no-untyped-call]
        return [part.view_as(p) for part, p in zip(parts, self._parameters, strict=True)]

    def _run(self, function: Any, parameters: Array, rows: list[Array], *per_shard: Array) -> None:
        shards = math.ceil(len(rows[0]) / _SHARD)
        threads = min(len(self._scratch), shards)

        def work(thread: int) -> None:
            for shard in range(thread, shards, threads):
                own = [array[shard * _SHARD : (shard + 1) * _SHARD] for array in rows]
                own += [array[shard] for array in per_shard]
                function(self._program, parameters, *own, self._scratch[thread])

        others = self._pool.map(work, range(1, threads)) if self._pool and threads > 1 else ()
        work(0)
        list(others)


class _Evaluation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, network: CompiledActorCritic, inputs: Any, *_: Tensor) -> Tensor:
        ctx.network, ctx.inputs = network, inputs
        return network.evaluate(inputs, np.empty(0))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.network.differentiate(ctx.inputs, grads[0])
