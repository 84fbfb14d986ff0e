"""A population of agents as one agent."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.seating.bound_agent import BoundAgent, BoundMixture
from dicegym.envs.seating.population import Population
from .base import Bindable, Observation
from .binding import bind, loaded
from .sources import AgentSource, is_actor, name_of

_ROUNDING_NOISE = 1e-7
"""A negative weight counts as 0 if its size is at most this share of the largest weight.

Solvers often return such weights through rounding.
"""


class Mixture(Bindable, Population[Any]):
    """A weighted set of agents. One member is sampled for each seat, and plays the whole game.

    Envs and matches draw the member from each game's own seed. In a loop of your own, get the
    mixture from `load_agent`, keep each game in its row, and call `reset` when games start.

    A weight that is negative only by a rounding error, as the output of alpha-Rank can be, counts
    as 0. A `TextAgent` cannot be a member.

    Args:
        members: Agents in any form that `load_agent` takes, each with its weight.

    Raises:
        InputError: A weight is negative or not a number, or all weights are 0.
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

    def _display_name(self) -> str:
        return repr(self)

    def _with_members(self, convert: Callable[[AgentSource, str], AgentSource]) -> Self:
        """Return a copy in which `convert(member, name)` takes the place of each member."""
        converted = copy.copy(self)
        members = map(convert, self.members, self.names)
        converted._fill(zip(members, self.names, self.weights, strict=True))
        return converted

    def _bind_members(
        self, name: str, bind_member: Callable[[AgentSource, str], BoundAgent | None]
    ) -> BoundMixture:
        members = map(bind_member, self.members, self.names)
        entries = zip(members, self.names, self.weights, strict=True)
        return BoundMixture(name, self, entries, self._own_seed)

    def _bind(self, name: str, env: EnvDescription, transfer: bool) -> BoundMixture:
        return self._bind_members(name, lambda m, name: bind(m, env, transfer=transfer, name=name))

    def _loaded(self, name: str, env: EnvDescription, greedy: bool | None, transfer: bool) -> Self:
        return self._with_members(partial(loaded, env=env, greedy=greedy, transfer=transfer))

    def seed(self, seed: int | None) -> None:
        """Seed the draws of members, and the members' own choices."""
        self._rng, self._own_seed = np.random.default_rng(seed), seed
        for member in self.members:
            if callable(getattr(member, "seed", None)):
                member.seed(int(self._rng.integers(2**32)))

    def reset(self, where: ArrayLike = True) -> None:
        """Draw new members, for a loop of your own.

        Args:
            where: A boolean for each row of the coming calls: whether its game starts anew. The
                default suits a single game.
        """
        where = np.atleast_1d(np.asarray(where, bool))
        starts = where if len(where) == len(self._playing) else np.ones(len(where), bool)
        drawn = self._draw(self._rng.random(len(where)))
        self._playing = np.where(starts, drawn, np.resize(self._playing, len(where)))
        for member in self.members:
            if hasattr(member, "reset"):
                member.reset(starts)

    def act(self, observation: Observation, mask: ArrayLike) -> Any:
        """Let each row's member choose.

        Args:
            observation: One observation, or a batch along the first axis.
            mask: The legal actions, in the same form.

        Returns:
            An action, or an array of actions.

        Raises:
            InputError: The mixture was not loaded, or the rows are not those of the last `reset`.
        """
        if not all(map(is_actor, self.members)):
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
            asked = own | hasattr(member, "reset")  # A member with memory needs every row.
            if asked.any():
                actions[own] = np.asarray(member.act(observations[asked], masks[asked]))[own[asked]]
        return int(actions[0]) if np.ndim(mask) == 1 else actions
