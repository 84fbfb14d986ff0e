"""Observers follow a match without changing it: to record it, to grade it, or to check it."""

from collections.abc import Sequence
from typing import NamedTuple

from dicegym.common.compiled.jit import Array
from dicegym.envs.stepping.backend import BatchBackend
from dicegym.envs.stepping.engine import Engine


class MatchBatch(NamedTuple):
    """The games that a match plays at the same time. They are the first games of the engines."""

    engines: Sequence[Engine]
    """One engine for all games, or one for each game if the games are separate envs."""
    slots: Array
    """The slot of each game, which is the index of its stream of dice rolls within the seed."""
    seating: Array
    """For each game and seat, an index into `names`."""
    names: Sequence[str]


class Observer:
    """A subclass overrides the methods that it needs."""

    def after_start(self, batch: MatchBatch) -> None:
        """Look at games that have just been reset."""

    def after_choices(self, backend: BatchBackend, env_ids: Array, actions: Array) -> None:
        """Look at the actions that the agents have chosen, before any wrapper can change them."""

    def before_step(self, engine: Engine, env_ids: Array, actions: Array) -> None:
        """Look at the actions that an engine is about to play in its games `env_ids`."""

    def after_batch(self, batch: MatchBatch) -> None:
        """Look at games that have all ended."""

    def after_error(self, batch: MatchBatch) -> None:
        """Look at games that an exception or Ctrl-C has broken off."""
