"""A population of agents as one agent."""

import copy
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from dicegym.common.errors import InputError, invalid_value
from dicegym.common.jit import Array
from dicegym.envs.core.lottery import Lottery
from .sources import name_of

_ROUNDING_NOISE = 1e-7
"""A negative weight counts as 0 up to this share of the largest, since solvers leave such noise."""


class Mixture(Lottery):
    """An agent for which one member plays each whole game, drawn for each seat on its own.

    Envs and matches draw the member from each game's own seed. In a loop of your own, get it from
    `load_agent`, keep each game in its row, and call `reset` when games start.

    Args:
        members: Agents in any form that `load_agent` takes, each with its weight.

    Raises:
        InputError: A weight is negative or no number, or all are 0.
    """

    def __init__(self, members: Mapping[Any, float]) -> None:
        if not isinstance(members, Mapping):
            raise invalid_value("a mixture's members", members, "a mapping from agents to weights")
        weights = list(members.values())
        are_numbers = all(isinstance(w, Real) and abs(w) < np.inf for w in weights)
        largest = max(weights, default=0) if are_numbers else 0
        if largest <= 0 or min(weights) < -_ROUNDING_NOISE * largest:
            raise invalid_value("the agents' weights", weights, "numbers of 0 or more, not all 0")
        self.members, self.weights = list(members), [max(weight, 0) for weight in weights]
        self.names = [name_of(member) for member in members]
        self._rng, self._playing = np.random.default_rng(), np.zeros(0, np.int64)

    def __repr__(self) -> str:
        entries = (f"{name}: {w:g}" for name, w in zip(self.names, self.weights, strict=True))
        return f"Mixture({', '.join(entries)})"

    def _loaded(self, load: Callable[[Any], Any]) -> "Mixture":
        """Return a copy with loaded members, without those of weight 0 or any inner mixture."""
        entries: list[tuple[Any, str, float]] = []
        for given, name, weight in zip(self.members, self.names, self.weights, strict=True):
            if isinstance(member := load(given), Mixture):
                shares = weight * np.array(member.weights) / sum(member.weights)
                entries += zip(member.members, member.names, shares.tolist(), strict=True)
            else:
                entries.append((member, name, weight))
        loaded = copy.copy(self)
        loaded.members, loaded.names, loaded.weights = zip(
            *(e for e in entries if e[2]), strict=True
        )
        return loaded

    def seed(self, seed: int | None) -> None:
        """Seed the draws and the members' choices, for a loop of your own."""
        self._rng, self.own_seed = np.random.default_rng(seed), seed
        for member in self.members:
            if callable(getattr(member, "seed", None)):
                member.seed(int(self._rng.integers(2**32)))

    def reset(self, where: Any = True) -> None:
        """Draw new members, for a loop of your own.

        Args:
            where: A boolean for each row of the coming calls: whether its game starts anew. The
                default suits a single game.
        """
        where = np.atleast_1d(np.asarray(where, bool))
        starts = where if len(where) == len(self._playing) else np.ones(len(where), bool)
        self._playing = np.where(
            starts, self.draw(self._rng.random(len(where))), np.resize(self._playing, len(where))
        )
        for member in self.members:
            if hasattr(member, "reset"):
                member.reset(starts)

    def act(self, observation: Any, mask: Any) -> Any:
        """Let each row's member choose.

        Args:
            observation: One, or a batch along the first axis.
            mask: The legal actions, likewise.

        Returns:
            An action, or an array of them.

        Raises:
            InputError: It was not loaded, or the rows are not those of the last `reset`.
        """
        if not all(hasattr(member, "act") for member in self.members):
            raise InputError("a mixture acts only once its members are loaded: use load_agent")
        if isinstance(observation, Mapping):
            observation = observation["observation"]
        observations, masks = np.atleast_2d(observation, mask)
        if len(masks) != len(self._playing):
            raise InputError(
                f"a mixture keeps one member for each game, so call its reset(where) whenever "
                f"games start, with a boolean for each of the {len(masks)} rows"
            )
        actions: Array = np.zeros(len(masks), np.int64)
        for index, member in enumerate(self.members):
            own = self._playing == index
            asked = own | hasattr(member, "reset")  # One with memory needs all rows at each call.
            if asked.any():
                actions[own] = np.asarray(member.act(observations[asked], masks[asked]))[own[asked]]
        return int(actions[0]) if np.ndim(mask) == 1 else actions
