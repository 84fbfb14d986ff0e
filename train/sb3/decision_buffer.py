"""A rollout as a list of decisions, each linked to the next one of its own slot."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dicegym.common.jit import Array, kernel

OPEN, ENDED = -1, -2
"""In the place of a next decision: it has not come yet, or the episode is over."""


class Decisions(NamedTuple):
    """A row for each decision, on the model's device."""

    observations: Tensor
    masks: Tensor
    actions: Tensor
    log_probs: Tensor
    values: Tensor

    def take(self, rows: Tensor) -> "Decisions":
        return Decisions(*(column.index_select(0, rows) for column in self))


@kernel
def _estimate_advantages(
    rewards: Array, values: Array, following: Array, gamma: float, lam: float, out: Array
) -> None:
    """Generalised advantage estimation. A decision comes before the one that follows it."""
    for i in range(len(rewards) - 1, -1, -1):
        j = following[i]
        if j == OPEN:
            out[i] = 0
        elif j == ENDED:
            out[i] = rewards[i] - values[i]
        else:
            out[i] = rewards[i] + gamma * (values[j] + lam * out[j]) - values[i]


@kernel
def _credit(rewards: Array, dones: Array, latest: Array, earned: Array, following: Array) -> None:
    for slot in range(len(latest)):
        if latest[slot] >= 0:
            earned[latest[slot]] += rewards[slot]
            if dones[slot]:
                following[latest[slot]] = ENDED
                latest[slot] = OPEN


class DecisionBuffer:
    """A decision earns all rewards up to its slot's next one, and is discounted once.

    A slot's last decision of a rollout lacks its outcome. Its value bootstraps those before it,
    and it is carried into the next rollout, so that every decision is learnt from once.
    """

    def __init__(self, slots: int, gamma: float, gae_lambda: float) -> None:
        self.gamma, self.gae_lambda = gamma, gae_lambda
        self._latest = np.full(slots, OPEN)
        self._parts: list[Decisions] = []
        self._size = 0
        self._rewards, self._following = np.zeros(0), np.zeros(0, np.int64)

    def add(self, slots: Array, decisions: Decisions) -> None:
        rows = np.arange(self._size, self._size + len(slots))
        self._size += len(slots)
        if self._size > len(self._rewards):
            self._rewards = np.resize(self._rewards, 2 * self._size)
            self._following = np.resize(self._following, 2 * self._size)
        self._rewards[rows], self._following[rows] = 0, OPEN
        before = self._latest[slots]
        self._following[before[before >= 0]] = rows[before >= 0]
        self._latest[slots] = rows
        self._parts.append(decisions)

    def credit(self, rewards: Array, dones: Array) -> None:
        """Take in one env step, with an entry for each slot."""
        shaped = rewards.reshape(self._latest.shape), dones.reshape(self._latest.shape)
        _credit(*shaped, self._latest, self._rewards, self._following)

    def finish(self) -> tuple[Decisions, Tensor, Tensor] | None:
        """All decisions, their advantages, and the rows to learn from, if there are any."""
        following, rewards = self._following[: self._size], self._rewards[: self._size]
        closed = np.flatnonzero(following != OPEN)
        if not len(closed):
            return None
        decisions = Decisions(*map(torch.cat, zip(*self._parts, strict=True)))
        values, advantages = decisions.values.cpu().numpy(), np.empty(self._size, np.float32)
        discounts = float(self.gamma), float(self.gae_lambda)
        _estimate_advantages(rewards, values, following, *discounts, advantages)

        def on_device(array: Array) -> Tensor:
            return torch.as_tensor(array, device=decisions.values.device)

        slots = np.flatnonzero(self._latest >= 0)
        rows = self._latest[slots]
        earned = rewards[rows]
        self._latest[:], self._parts, self._size = OPEN, [], 0
        self.add(slots, decisions.take(on_device(rows)))
        self._rewards[: len(rows)] = earned
        return decisions, on_device(advantages), on_device(closed)
