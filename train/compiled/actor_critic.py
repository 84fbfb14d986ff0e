"""A small masked actor-critic as compiled code, which torch can differentiate.

On networks this small, torch spends most of its time on the overhead of each operation, and on
moving each operation's result through memory. The compiled code reads the weights from the policy's
own layers at every call, so all other code sees an ordinary SB3 model.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from dicegym.agents.neural.compiled.registers import PerThread
from dicegym.agents.neural.compiled.tracing import Program, Tracer
from dicegym.common.compiled.jit import Array
from dicegym.common.compiled.parallel import run_together
from dicegym.train.sb3.torch_threads import torch_threads
from .backward import STRIP
from .ppo_loss import ENTROPY, LOG_PROB, STATISTICS, VALUE, LossSettings, ppo_loss
from .softmax_head import differentiate, differentiate_ppo_loss, evaluate, new_scratch

MOST_THREADS = 8
_SHARD = 512
"""The number of rows in a *shard*, which is the part of a batch that one kernel call handles.

Gradients are summed shard by shard, in a fixed order, so that they do not depend on the number of
threads.
"""
_NO_NOISE = np.empty(0)
_threads = ContextVar("threads", default=1)
_scratch = PerThread(new_scratch)


@contextlib.contextmanager
def using_torchs_threads() -> Iterator[None]:
    """Run compiled networks on as many threads as torch has, and limit torch itself to one.

    torch's idle threads would otherwise spin, and take the processor from the compiled code.
    """
    token = _threads.set(min(torch.get_num_threads(), MOST_THREADS))
    try:
        with torch_threads(1):
            yield
    finally:
        _threads.reset(token)


class Evaluation(NamedTuple):
    """The outputs of an actor-critic for a minibatch. Every tensor is differentiable."""

    values: Tensor
    log_probs: Tensor
    """The log-probabilities of the actions that were taken."""
    entropies: Tensor
    all_log_probs: Tensor | None = None
    """The log-probabilities of all actions, or `None` if they were not computed."""

    def ppo_loss(self, settings: LossSettings, targets: Tensor) -> tuple[Tensor, Array]:
        """Return PPO's differentiable loss, and an array of its `STATISTICS`.

        The columns of `targets` are the old log-probabilities, the old values, the advantages and
        the returns.
        """
        results = torch.stack([self.log_probs, self.entropies, self.values], 1)
        grads, statistics = np.empty(results.shape, np.float32), np.zeros(len(STATISTICS))
        arrays = results.detach().float().cpu().numpy(), _target_array(targets, results)
        ppo_loss(settings, *arrays, grads, statistics)
        loss = _KnownGradients.apply(  # type: ignore[no-untyped-call]
            statistics[0], lambda scale: [results.new_tensor(scale * grads)], results
        )
        return loss, statistics


def _target_array(targets: Tensor, rows: Tensor) -> Array:
    """Convert the targets of these rows for the kernels, which check no shapes."""
    if targets.shape != (len(rows), 4):
        raise ValueError(f"targets of shape {targets.shape} do not fit {len(rows)} decisions")
    return targets.float().cpu().contiguous().numpy()


def _count_shards(rows: int) -> int:
    return math.ceil(rows / _SHARD)


class TracedActorCritic:
    """The program of an actor-critic, without weights. Policies of one shape can share it."""

    def __init__(self, tracer: Tracer, program: Program) -> None:
        self.program = program
        self.layer_shapes = tracer.layers
        self.sizes = tracer.observations.size, len(program.outputs) - 1
        """The size of an observation, and the number of actions."""
        self._registers = tracer.registers

    def run(
        self, function: Callable[..., None], weights: Array, rows: list[Array], *per_shard: Array
    ) -> None:
        """Split the arrays in `rows` into shards, and call the kernel `function` on each shard.

        Each array in `per_shard` has one entry for each shard, which is passed to that shard's
        call. Without such arrays, the shards affect no result, so each thread gets one large shard.
        """
        available = _threads.get()
        merged = 1 if per_shard else max(math.ceil(_count_shards(len(rows[0])) / available), 1)
        size = merged * _SHARD
        shards = math.ceil(len(rows[0]) / size)
        threads = max(min(available, shards), 1)

        def work(thread: int) -> None:
            scratch = _scratch.get(self._registers, self.sizes[1])
            for shard in range(thread, shards, threads):
                arrays = [array[shard * size : (shard + 1) * size] for array in rows]
                arrays += [array[shard] for array in per_shard]
                function(self.program, weights, scratch, *arrays)

        run_together([partial(work, thread) for thread in range(threads)], available)


class CompiledActorCritic:
    """A traced program together with one policy's parameters.

    `parameters` must list each layer's weight and then its bias, in the order of
    `traced.layer_shapes`.
    """

    def __init__(self, traced: TracedActorCritic, parameters: Sequence[Tensor]) -> None:
        self._traced, self._parameters = traced, parameters
        self._addresses: list[int] = []
        self._views: list[Array] = []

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

    def ppo_loss(
        self,
        settings: LossSettings,
        observations: Tensor,
        masks: Tensor,
        actions: Tensor,
        targets: Tensor,
    ) -> tuple[Tensor, Array]:
        """Return what `evaluate(...).ppo_loss(...)` does, with one forward pass in place of two."""
        rows = [*self._as_arrays((observations, masks, actions)), _target_array(targets, actions)]
        by_shard = np.zeros((_count_shards(len(actions)), len(STATISTICS)))
        function = partial(differentiate_ppo_loss, settings, 1 / len(actions))
        grads = self._sum_gradients(function, self._weights(), rows, by_shard)
        statistics = by_shard.sum(0)
        loss = _KnownGradients.apply(  # type: ignore[no-untyped-call]
            statistics[0], lambda scale: self._split(scale * grads), *self._parameters
        )
        return loss, statistics

    def all_log_probs(self, observations: Tensor, masks: Tensor) -> Tensor:
        """Return the log-probabilities of all actions, without gradients."""
        inputs = observations, masks, torch.zeros(len(observations), dtype=torch.int64)
        return self._forward(self._weights(), inputs, all_actions=True)[1]

    def _weights(self) -> Array:
        """Copy the current parameters into one flat array."""
        # Making NumPy views takes longer than copying, so they last until a parameter moves.
        if (addresses := [p.data_ptr() for p in self._parameters]) != self._addresses:
            self._addresses = addresses
            self._views = [parameter.detach().numpy() for parameter in self._parameters]
        return np.concatenate(self._views, None)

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
        noise: Array = _NO_NOISE,
    ) -> tuple[Tensor, Tensor]:
        count, actions = len(inputs[0]), self._traced.sizes[1]
        results = np.empty((count, 3), np.float32)
        all_log_probs = np.empty((count if all_actions else 0, actions), np.float32)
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
        return self._split(self._sum_gradients(differentiate, weights, rows))

    def _sum_gradients(
        self, function: Callable[..., None], weights: Array, rows: list[Array], *per_shard: Array
    ) -> Array:
        """Run a kernel whose last argument collects the gradients, and return their flat array."""
        sums = np.zeros((_count_shards(len(rows[0])), len(weights) + STRIP), np.float32)
        self._traced.run(function, weights, rows, *per_shard, sums)
        total: Array = sums.sum(0)
        return total

    def _split(self, flat: Array) -> list[Tensor]:
        """Cut a flat array into a tensor for each parameter."""
        start, parts = 0, []
        for view in self._views:
            parts.append(torch.from_numpy(flat[start : start + view.size].reshape(view.shape)))
            start += view.size
        return parts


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


class _KnownGradients(torch.autograd.Function):
    """Hands autograd a loss whose gradients with respect to `inputs` are already computed.

    `scaled(factor)` returns those gradients, multiplied by `factor`.
    """

    @staticmethod
    def forward(
        ctx: Any, loss: float, scaled: Callable[[float], list[Tensor]], *inputs: Tensor
    ) -> Tensor:
        ctx.scaled = scaled
        return inputs[0].new_full((), loss)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.scaled(grad.item())
