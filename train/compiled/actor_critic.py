"""A small masked actor-critic as compiled code, which torch can differentiate.

On networks this small, torch spends most of its time on the overhead of each operation, and on
moving each operation's result through memory. The compiled code reads the weights from the policy's
own layers at every call, so all other code sees an ordinary SB3 model.
"""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from dicegym.agents.neural.compiled.registers import TILE
from dicegym.agents.neural.compiled.tracing import Program, Tracer
from dicegym.common.compiled.jit import Array
from dicegym.common.compiled.parallel import run_together
from dicegym.common.compiled.vectors import aligned_zeros
from .backward import STRIP
from .softmax_head import ENTROPY, LOG_PROB, VALUE, Scratch, differentiate, evaluate

MOST_THREADS = 8
_SHARD = 512
"""The number of rows in a *shard*, which is the part of a batch that one kernel call handles.

Gradients are summed shard by shard, in a fixed order, so that they do not depend on the number of
threads.
"""
_threads = ContextVar("threads", default=1)


@contextlib.contextmanager
def using_torchs_threads() -> Iterator[None]:
    """Run compiled networks on as many threads as torch has, and limit torch itself to one.

    torch's idle threads would otherwise spin, and take the processor from the compiled code.
    """
    count = torch.get_num_threads()
    token = _threads.set(min(count, MOST_THREADS))
    try:
        torch.set_num_threads(1)
        yield
    finally:
        torch.set_num_threads(count)
        _threads.reset(token)


class Evaluation(NamedTuple):
    """The outputs of an actor-critic for a minibatch. Every tensor is differentiable."""

    values: Tensor
    log_probs: Tensor
    """The log-probabilities of the actions that were taken."""
    entropies: Tensor
    all_log_probs: Tensor | None = None
    """The log-probabilities of all actions, or `None` if they were not computed."""


class TracedActorCritic:
    """The program of an actor-critic, without weights. Policies of one shape can share it."""

    def __init__(self, tracer: Tracer, program: Program) -> None:
        self.program = program
        self.layer_shapes = tracer.layers
        self.sizes = tracer.observations.size, len(program.outputs) - 1
        """The size of an observation, and the number of actions."""
        self._registers = tracer.registers
        self._per_thread = threading.local()

    def run(
        self, function: Callable[..., None], weights: Array, rows: list[Array], *per_shard: Array
    ) -> None:
        """Split the arrays in `rows` into shards, and call the kernel `function` on each shard.

        Each array in `per_shard` has one entry for each shard, which is passed to that shard's
        call.
        """
        shards = math.ceil(len(rows[0]) / _SHARD)
        available = _threads.get()
        threads = max(min(available, shards), 1)

        def work(thread: int) -> None:
            for shard in range(thread, shards, threads):
                arrays = [array[shard * _SHARD : (shard + 1) * _SHARD] for array in rows]
                arrays += [array[shard] for array in per_shard]
                function(self.program, weights, self._scratch(), *arrays)

        run_together([partial(work, thread) for thread in range(threads)], available)

    def _scratch(self) -> Scratch:
        """Return the calling thread's scratch memory."""
        kept: dict[str, Scratch] = vars(self._per_thread)
        if not kept:
            values, grads = (aligned_zeros(self._registers, TILE) for _ in range(2))
            actions = self.sizes[1]
            legal, probs = np.zeros(actions + 1, np.int64), np.zeros(actions)
            kept["scratch"] = Scratch(values, grads, aligned_zeros(2, STRIP, TILE), legal, probs)
        return kept["scratch"]


class CompiledActorCritic:
    """A traced program together with one policy's parameters.

    `parameters` must list each layer's weight and then its bias, in the order of
    `traced.layer_shapes`.
    """

    def __init__(self, traced: TracedActorCritic, parameters: Sequence[Tensor]) -> None:
        self._traced, self._parameters = traced, parameters

    def sample(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Sample actions. Return them with the values and the actions' log-probabilities."""
        actions = torch.empty(len(observations), dtype=torch.int64)
        noise = torch.rand(len(observations), dtype=torch.float64).numpy()
        results, _ = self._forward(self._weights(), (observations, masks, actions), noise=noise)
        return actions, results[:, VALUE], results[:, LOG_PROB]

    def evaluate(
        self, observations: Tensor, masks: Tensor, actions: Tensor, all_actions: bool
    ) -> Evaluation:
        """Evaluate legal `actions`. With `all_actions`, also give the whole distribution."""
        inputs = observations, masks, actions
        results, all_log_probs = _Differentiable.apply(  # type: ignore[no-untyped-call]
            self, all_actions, *inputs, *self._parameters
        )
        columns = results.unbind(1)
        distribution = all_log_probs if all_actions else None
        return Evaluation(columns[VALUE], columns[LOG_PROB], columns[ENTROPY], distribution)

    def all_log_probs(self, observations: Tensor, masks: Tensor) -> Tensor:
        """Return the log-probabilities of all actions, without gradients."""
        inputs = observations, masks, torch.zeros(len(observations), dtype=torch.int64)
        return self._forward(self._weights(), inputs, all_actions=True)[1]

    def _weights(self) -> Array:
        """Copy the current parameters into one flat array."""
        return np.concatenate([parameter.detach().numpy() for parameter in self._parameters], None)

    def _as_arrays(self, inputs: Sequence[Tensor]) -> list[Array]:
        """Convert observations, masks and actions for the kernels, which check no shapes."""
        observations, masks, actions = inputs
        shapes = observations.shape, masks.shape
        if shapes != tuple((len(actions), size) for size in self._traced.sizes):
            raise ValueError(f"observations and masks of shapes {shapes} do not fit the policy")
        return [x.contiguous().numpy() for x in (observations.float(), masks.bool(), actions)]

    def _forward(
        self,
        weights: Array,
        inputs: Sequence[Tensor],
        all_actions: bool = False,
        noise: Array | None = None,
    ) -> tuple[Tensor, Tensor]:
        count, actions = len(inputs[0]), self._traced.sizes[1]
        results = np.empty((count, 3), np.float32)
        all_log_probs = np.empty((count if all_actions else 0, actions), np.float32)
        noise = np.empty(0) if noise is None else noise
        rows = [*self._as_arrays(inputs), noise, results, all_log_probs]
        self._traced.run(evaluate, weights, rows)
        return torch.from_numpy(results), torch.from_numpy(all_log_probs)

    def _backward(
        self,
        weights: Array,
        inputs: Sequence[Tensor],
        result_grads: Tensor | None,
        log_prob_grads: Tensor | None,
    ) -> list[Tensor]:
        """Return the parameters' gradients, given the gradients of the two outputs of `_forward`.

        The gradient of an output that the loss did not use is `None`.
        """
        count, actions = len(inputs[0]), self._traced.sizes[1]
        output_grads = (
            torch.zeros(count, 3, dtype=torch.float32) if result_grads is None else result_grads,
            torch.zeros(0, actions, dtype=torch.float32)
            if log_prob_grads is None
            else log_prob_grads,
        )
        rows = [*self._as_arrays(inputs), *(grads.contiguous().numpy() for grads in output_grads)]
        sums = np.zeros((math.ceil(count / _SHARD), len(weights) + STRIP), np.float32)
        self._traced.run(differentiate, weights, rows, sums)
        grads = torch.from_numpy(sums.sum(0)[: len(weights)])
        parts = grads.split([p.numel() for p in self._parameters])  # type: ignore[no-untyped-call]
        return [part.view_as(p) for part, p in zip(parts, self._parameters, strict=True)]


class _Differentiable(torch.autograd.Function):
    """Connects the kernels to autograd.

    `tensors` holds the observations, the masks and the actions, followed by the parameters.
    """

    @staticmethod
    def forward(
        ctx: Any, network: CompiledActorCritic, all_actions: bool, *tensors: Tensor
    ) -> tuple[Tensor, Tensor]:
        ctx.network, ctx.weights = network, network._weights()
        # Saving the inputs lets torch detect if a loss function modifies them in place.
        ctx.save_for_backward(*tensors[:3])
        ctx.set_materialize_grads(False)
        return network._forward(ctx.weights, tensors[:3], all_actions)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        parameter_grads = ctx.network._backward(ctx.weights, ctx.saved_tensors, *grads)
        return None, None, None, None, None, *parameter_grads
