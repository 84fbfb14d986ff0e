"""A rollout as a list of decisions, each linked to the next decision in the same slot.

A slot is one seat of one game in the `VecEnv`. A decision is a step at which the slot has more
than one legal action.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dicegym.common.compiled.jit import Array, kernel
from dicegym.envs.seating.dispatch import count_options

OPEN, ENDED = -1, -2
"""Stand in for the index of the next decision, if it has not come yet or the episode is over."""


class Decisions(NamedTuple):
    """Tensors with a row for each decision, on the model's device."""

    observations: Tensor
    masks: Tensor
    actions: Tensor
    log_probs: Tensor
    values: Tensor

    def take(self, rows: Tensor) -> "Decisions":
        return Decisions(*(column.index_select(0, rows) for column in self))


def find_choices(masks: Array) -> tuple[Array, Array]:
    """Return an action for each slot, and the slots that have a choice.

    A slot without a choice gets its only legal action. The caller fills in the other actions.
    """
    actions, slots = np.empty((2, len(masks)), np.int64)
    return actions, slots[: _find_choices(masks, actions, slots)]


@kernel
def _find_choices(masks: Array, actions: Array, slots: Array) -> int:
    count = 0
    for slot in range(len(masks)):
        options, actions[slot] = count_options(masks[slot])
        slots[count] = slot
        count += options > 1
    return count


@kernel
def _estimate_advantages(
    rewards: Array, values: Array, following: Array, gamma: float, lam: float, out: Array
) -> None:
    """Generalized advantage estimation. Decision `i` is followed by `following[i]`, a later row."""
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
    """A rollout buffer in which a decision earns all rewards up to its slot's next decision.

    The discount applies once between two decisions, however many steps lie between them.

    The outcome of a slot's last decision is not known at the end of a rollout. Its value bootstraps
    the decisions before it, and it is carried into the next rollout. So every decision is trained
    on in exactly one rollout.
    """

    def __init__(self, slots: int, gamma: float, gae_lambda: float) -> None:
        self.gamma, self.gae_lambda = gamma, gae_lambda
        self._latest = np.full(slots, OPEN)
        """For each slot, the row of the decision that is earning its rewards now."""
        self._parts: list[Decisions] = []
        self._size = 0
        self._rewards, self._following = np.zeros(0), np.zeros(0, np.int64)

    def add(self, slots: Array, decisions: Decisions) -> None:
        """Append a decision for each of `slots`, and link the slot's previous decision to it."""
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
        """Add each slot's reward to its latest decision, and close that if the episode is done."""
        shaped = rewards.reshape(self._latest.shape), dones.reshape(self._latest.shape)
        _credit(*shaped, self._latest, self._rewards, self._following)

    def finish(self) -> tuple[Decisions, Tensor, Tensor] | None:
        """End the rollout, and keep only the decisions whose outcome is still unknown.

        Return all decisions, their advantages, and the rows whose outcome is known. If there are
        no such rows, return `None`.
        """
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
