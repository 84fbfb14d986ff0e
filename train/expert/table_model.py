"""The `TableNetwork` for three to five players as a torch module, for training."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dicegym.agents.qwixx.expert import table_network as net
from dicegym.agents.qwixx.expert.table_network import broadcast, load, start_of
from dicegym.agents.qwixx.expert.value_network import LEAK
from dicegym.common.compiled.jit import Array, jit_inline, kernel
from dicegym.common.compiled.vectors import Vector, aligned_zeros, store
from dicegym.envs.qwixx.rules import MAX_PLAYERS
from dicegym.envs.qwixx.sheets import ROWS
from dicegym.train.sb3.policies import TorchOps

ABSENT = -1
"""The value that pads the inputs of games with fewer than five players."""
DIFFERENCES = 10
"""The weight of the loss term for the difference in value between a pair's two positions.

`table_self_play` generates such pairs. The agent chooses between similar outcomes, so errors in the
differences between their values matter most.
"""


@jit_inline
def _players(inputs: Array) -> int:
    """Count the players in one position's padded inputs."""
    count = 0
    for place in range(MAX_PLAYERS):
        count += inputs[place, 0] != ABSENT
    return count


@jit_inline
def _add(table: Array, role: int, index: int, half: int, more: Vector) -> None:
    start = start_of(role, index, half)
    store(table, start, load(table, start) + more)


@kernel
def _pool(table: Array, inputs: Array, sums: Array, pooled: Array) -> None:
    """Apply the first layer to each position, and write each player's sum over the four rows."""
    for i in range(len(inputs)):
        players = _players(inputs[i])
        net.first_layer(table, inputs[i], players, sums)
        for place in range(MAX_PLAYERS):
            features = net.pooled_rows(sums, place) if place < players else broadcast(0)
            store(pooled[i], place * net.FEATURES, features)


@jit_inline
def _spread(inputs: Array, players: int, half: int, sums_grad: Array, table_grad: Array) -> None:
    """Do the backward pass of `first_layer`.

    The gradient of each sum is added to the gradient of every embedding in that sum.
    """
    everyone = broadcast(0)
    for row in range(ROWS):
        color = broadcast(0)
        for place in range(players):
            color = color + load(sums_grad, start_of(ROWS * place, row, half))
        for place in range(players):
            _add(table_grad, net.COLOR, inputs[place, row], half, color)
        everyone = everyone + color
    for place in range(players):
        player = broadcast(0)
        for row in range(ROWS):
            own = load(sums_grad, start_of(ROWS * place, row, half))
            _add(table_grad, net.OWN, inputs[place, row], half, own)
            _add(table_grad, net.PARTNER, inputs[place, row ^ 1], half, own)
            player = player + own
        for row in range(ROWS):
            _add(table_grad, net.PLAYER, inputs[place, row], half, player)
            _add(table_grad, net.TABLE, inputs[place, row], half, everyone)
        _add(table_grad, net.TABLE_SEAT, inputs[place, net.SEAT], half, everyone)
        _add(table_grad, net.OWN_SEAT, inputs[place, net.SEAT], half, player)
        _add(table_grad, net.LEADS, inputs[place, net.LEAD], half, player)
        _add(table_grad, net.ABOVE_MEANS, inputs[place, net.ABOVE_MEAN], half, player)


@kernel
def _unpool(
    table: Array, inputs: Array, sums: Array, pooled_grad: Array, table_grad: Array
) -> None:
    """Do the backward pass of `_pool`: add the embeddings' gradients to `table_grad`."""
    for i in range(len(inputs)):
        players = _players(inputs[i])
        net.first_layer(table, inputs[i], players, sums)
        for place in range(players):
            for row in range(ROWS):  # Overwrite each sum with its gradient.
                start = start_of(ROWS * place, row, 0)
                gates, values = load(sums, start), load(sums, start + net.FEATURES)
                gradient = net.leaky(gates, load(pooled_grad[i], place * net.FEATURES))
                store(sums, start, gradient * values)
                store(sums, start + net.FEATURES, gradient * gates)
        for half in (0, net.FEATURES):
            _spread(inputs[i], players, half, sums, table_grad)


class _Pool(torch.autograd.Function):
    """The first layer as compiled kernels. In plain torch, its look-ups would dominate training."""

    @staticmethod
    def forward(ctx: Any, inputs: Array, table: Tensor) -> Tensor:
        sums = aligned_zeros(MAX_PLAYERS, ROWS, net.WIDTH)
        embeddings = table.detach().contiguous().numpy()
        ctx.arrays = embeddings, inputs, sums
        pooled = torch.empty(len(inputs), MAX_PLAYERS, net.FEATURES)
        _pool(embeddings, inputs, sums, pooled.numpy())
        return pooled

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        embeddings, inputs, sums = ctx.arrays
        table_grad = aligned_zeros(*embeddings.shape)
        _unpool(embeddings, inputs, sums, gradients[0].contiguous().numpy(), table_grad)
        return None, torch.from_numpy(table_grad)


class TableModel(nn.Module):
    """The trainable network. Its parameters have the names that `TableNetwork.of` reads."""

    def __init__(self) -> None:
        super().__init__()
        self.ops = TorchOps(nn.ReLU)
        # `TorchOps` creates each layer on its first use.
        self(np.zeros((1, MAX_PLAYERS, net.INPUTS), np.int32))
        # Gated layers multiply their inputs, so the default initialization is too large.
        with torch.no_grad():
            for weight in self.parameters():
                weight.mul_(0.6)

    def forward(self, inputs: Array) -> Tensor:
        """Return the log of each player's win share, in turn order from the next roller.

        A win share is the probability of winning, with a tie split equally among the winners.
        """
        present = torch.from_numpy(inputs[:, :, 0] != ABSENT)
        weights = (present / present.sum(1, keepdim=True))[:, :, None]
        x = _Pool.apply(inputs, net.embeddings(self.ops))  # type: ignore[no-untyped-call]
        for name in net.HEAD:
            shared = self.ops.linear(
                f"{name}_mean", (weights * x).sum(1, keepdim=True), 2 * net.HIDDEN
            )
            gates, values = (self.ops.linear(name, x, 2 * net.HIDDEN) + shared).chunk(2, 2)
            x = nn.functional.leaky_relu(gates, LEAK) * values
        logits = self.ops.linear("out", x, 1)[:, :, 0]
        return torch.where(present, logits, -1e4).log_softmax(1)

    def loss(self, inputs: Array, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss on a batch of position pairs, and the errors of the win shares."""
        log_shares = self(inputs.reshape(-1, MAX_PLAYERS, net.INPUTS)).view_as(targets)
        errors = log_shares.exp() - targets
        differences = errors.diff(dim=1).square().sum(2).mean()
        return DIFFERENCES * differences - (targets * log_shares).sum(2).mean(), errors
