"""The two-player `ValueNetwork` as a torch module, for training."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dicegym.agents.qwixx.expert import value_network as net
from dicegym.agents.qwixx.expert.outcomes import INPUTS
from dicegym.common.compiled.jit import Array, jit_inline, kernel
from dicegym.common.compiled.vectors import SIMD_WIDTH, Vector, load, store
from dicegym.envs.qwixx.sheets import ROWS
from dicegym.train.sb3.policies import TorchOps

DIFFERENCES = 4
"""The weight of the loss term for the difference in value between a pair's two positions.

`self_play` generates such pairs. The agent chooses between similar outcomes, so errors in the
differences between their values matter most.
"""


@jit_inline
def _add(row: Array, k: int, more: Vector) -> None:
    store(row, k, load(row, k) + more)


@jit_inline
def _add_to_partners(
    parts: net.Parts, inputs: Array, row: int, k: int, first: Vector, second: Vector
) -> None:
    """Do the backward pass of `first_layer`, given the gradients of its two results."""
    own, partner, others, penalties, leads = parts
    _add(own[inputs[row]], k, first)
    _add(partner[inputs[row + 1]], k, first)
    _add(own[inputs[row + 1]], k, second)
    _add(partner[inputs[row]], k, second)
    _add(others[inputs[2 - row]], k, first + second)
    _add(others[inputs[3 - row]], k, first + second)
    _add(penalties[inputs[4]], k, first + second)
    _add(leads[inputs[5]], k, first + second)


@kernel
def unpool(parts: net.Parts, inputs: Array, pooled_grad: Array, parts_grad: net.Parts) -> None:
    """Do the backward pass of `pool`: add the embeddings' gradients to `parts_grad`."""
    for i in range(len(inputs)):
        for k in range(0, net.FEATURES, SIMD_WIDTH):
            for row in (0, 2):
                gates = net.first_layer(parts, inputs[i], row, k)
                values = net.first_layer(parts, inputs[i], row, net.FEATURES + k)
                a = net.leaky_gate(gates[0], load(pooled_grad[i], k))
                b = net.leaky_gate(gates[1], load(pooled_grad[i], k))
                _add_to_partners(parts_grad, inputs[i], row, k, a * values[0], b * values[1])
                _add_to_partners(
                    parts_grad, inputs[i], row, net.FEATURES + k, a * gates[0], b * gates[1]
                )


class _Pool(torch.autograd.Function):
    """The first layer as compiled kernels. In plain torch, its look-ups would dominate training."""

    @staticmethod
    def forward(ctx: Any, inputs: Array, *parts: Tensor) -> Tensor:
        ctx.inputs, ctx.parts = inputs, tuple(part.detach().numpy() for part in parts)
        pooled = torch.empty(len(inputs), net.FEATURES)
        net.pool(ctx.parts, inputs, pooled.numpy())
        return pooled

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        pooled_grad, parts_grad = (
            gradients[0].contiguous().numpy(),
            tuple(map(np.zeros_like, ctx.parts)),
        )
        unpool(ctx.parts, ctx.inputs, pooled_grad, parts_grad)
        return None, *map(torch.from_numpy, parts_grad)


class Model(nn.Module):
    """The trainable network. Its parameters have the names that `ValueNetwork` reads."""

    def __init__(self) -> None:
        super().__init__()
        self.ops = TorchOps(nn.ReLU)
        # `TorchOps` creates each layer on its first use.
        self(np.zeros((1, INPUTS), np.int32))
        # Gated layers multiply their inputs, so the default initialization is too large.
        with torch.no_grad():
            for weight in self.parameters():
                weight.mul_(0.6)

    def forward(self, inputs: Array) -> Tensor:
        """Return the log-odds that the next roller wins.

        A row's input is an index for both players' states of that row. To save time, embeddings are
        computed only for the indices that occur in the batch.
        """
        occurs = np.bincount(inputs[:, :ROWS].ravel()) > 0
        inputs = inputs.copy()
        inputs[:, :ROWS] = (occurs.cumsum() - 1)[inputs[:, :ROWS]]
        parts = net.embeddings(self.ops, np.flatnonzero(occurs))
        x = _Pool.apply(inputs, *parts)  # type: ignore[no-untyped-call]
        for name, width in net.HEAD.items():
            gates, values = self.ops.linear(name, x, 2 * width).chunk(2, 1)
            x = nn.functional.leaky_relu(gates, net.LEAK) * values
        log_odds: Tensor = self.ops.linear("out", x, 1)[:, 0]
        return log_odds

    def loss(self, inputs: Array, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss on a batch of position pairs, and the errors of the win probabilities."""
        log_odds = self(inputs.reshape(-1, INPUTS)).view(-1, 2)
        errors = log_odds.sigmoid() - targets
        loss = nn.functional.binary_cross_entropy_with_logits(log_odds, targets)
        return loss + DIFFERENCES * errors.diff().square().mean(), errors
