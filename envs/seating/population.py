"""A weighted set of agents, from which one member is drawn for each game and seat."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import numpy as np

from dicegym.common.compiled.jit import Array

Member = TypeVar("Member")


def mixed_with_seed(uniforms: Array, seed: int | None) -> Array:
    """Turn uniform numbers in [0, 1) into new ones that also depend on an agent's own seed."""
    if seed is None:
        return uniforms
    offset, first, second = np.random.SeedSequence(seed).generate_state(3, np.uint64) | np.uint64(1)
    bits = ((uniforms * 2.0**53).astype(np.uint64) + offset) * first
    bits = (bits ^ (bits >> np.uint64(32))) * second
    mixed: Array = (bits >> np.uint64(11)) / 2.0**53
    return mixed


class Population(Generic[Member]):
    """Members with their names and weights. The member that is drawn plays a whole game."""

    members: list[Member]
    names: list[str]
    weights: list[float]
    _own_seed: int | None = None

    def _fill(self, entries: Iterable[tuple[Member, str, float]]) -> None:
        """Set the members, flattening nested populations and dropping members of weight 0."""
        flat: list[tuple[Member, str, float]] = []
        for member, name, weight in entries:
            if isinstance(member, Population):
                shares = weight * np.array(member.weights) / sum(member.weights)
                flat += zip(member.members, member.names, shares.tolist(), strict=True)
            else:
                flat.append((member, name, weight))
        flat = [entry for entry in flat if entry[2]]
        self.members = [member for member, _, _ in flat]
        self.names = [name for _, name, _ in flat]
        self.weights = [weight for _, _, weight in flat]

    def _draw(self, uniforms: Array) -> Array:
        """Return the index of a member for each uniform number in [0, 1)."""
        bounds = np.cumsum(self.weights)[:-1] / sum(self.weights)
        return np.searchsorted(bounds, uniforms, "right")
