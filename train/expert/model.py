"""The torch twin of `ValueNetwork`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...agents.qwixx.plans import INPUTS
from ...agents.qwixx.value_network import FEATURES, HEAD, LEAK, pool, tables, unpool
from ...envs.jit import Array
from ...envs.qwixx.sheets import ROWS
from ..policies import TorchOps


class _Pool(torch.autograd.Function):
    """The first layer, compiled: torch's look-ups would take most of the training time."""

    @staticmethod
    def forward(ctx: Any, inputs: Array, *parts: Tensor) -> Tensor:
        ctx.inputs, ctx.parts = inputs, tuple(part.detach().numpy() for part in parts)
        pooled = torch.empty(len(inputs), FEATURES)
        pool(ctx.parts, inputs, pooled.numpy())
        return pooled

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        of_pooled, of_parts = (
            gradients[0].contiguous().numpy(),
            tuple(map(np.zeros_like, ctx.parts)),
        )
        unpool(ctx.parts, ctx.inputs, of_pooled, of_parts)
        return None, *map(torch.from_numpy, of_parts)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ops = TorchOps(nn.ReLU)
        self(np.zeros((1, INPUTS), np.int32))
        with torch.no_grad():  # Products of products start out too large otherwise.
            for weight in self.parameters():
                weight.mul_(0.6)

    def forward(self, inputs: Array) -> Tensor:
        """The log-odds of winning. Only the pairs of row states that occur are encoded."""
        occurs = np.bincount(inputs[:, :ROWS].ravel()) > 0
        inputs = inputs.copy()
        inputs[:, :ROWS] = (occurs.cumsum() - 1)[inputs[:, :ROWS]]
        parts = tables(self.ops, np.flatnonzero(occurs))
        x = _Pool.apply(inputs, *parts)  # type: ignore[no-untyped-call]
        for name, width in HEAD.items():
            gates, values = self.ops.linear(name, x, 2 * width).chunk(2, 1)
            x = nn.functional.leaky_relu(gates, LEAK) * values
        log_odds: Tensor = self.ops.linear("out", x, 1)[:, 0]
        return log_odds

    def weights(self) -> dict[str, Array]:
        return {name: w.detach().numpy().copy() for name, w in self.ops.layers.named_parameters()}
