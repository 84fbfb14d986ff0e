"""Turning an env's `opponents` argument into one bound agent for each other seat."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from dicegym.common import checks
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.seating.bound_agent import BoundAgent
from .binding import bind
from .mixture import Mixture
from .sources import AgentSource, find_agent, name_of

Seated = TypeVar("Seated")


def bind_opponent(
    source: AgentSource, env: EnvDescription, transfer: bool = False, name: str | None = None
) -> BoundAgent:
    """Bind an opponent. Unlike with `bind`, an SB3 model in a third-party env samples actions."""
    if isinstance(source, BoundAgent):
        return source
    found, name = find_agent(source, env.game, as_opponent=True), name or name_of(source)
    if isinstance(found, Mixture):
        return found._bind_members(name, lambda m, name: bind_opponent(m, env, transfer, name))
    return bind(found, env, transfer=transfer, name=name)


def for_each_seat(
    opponents: object, seats: int, convert: Callable[[AgentSource], Seated]
) -> list[Seated]:
    """Convert an env's `opponents`: a list, a mapping of weights, or one agent for all seats."""
    if isinstance(opponents, list | tuple):
        listed = checks.items("opponents, one for each other seat,", opponents, seats)
        return [convert(opponent) for opponent in listed]
    return [convert(Mixture(opponents) if isinstance(opponents, Mapping) else opponents)] * seats


def bind_opponents(
    opponents: object, env: EnvDescription, transfer: bool = False
) -> list[BoundAgent]:
    """Bind an agent for each seat after the learner's."""
    seats = env.num_players - 1
    return for_each_seat(opponents, seats, lambda source: bind_opponent(source, env, transfer))
