"""The interface of a batch of running games, shared by `Engine` and by lists of PettingZoo envs."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from dicegym.common.compiled.jit import Array
from dicegym.envs.core.game import Game
from .outputs import Step


class BatchBackend(Protocol):
    """A batch of running games: an `Engine`, or a list of PettingZoo envs.

    A seat whose action mask is all false does not act in this step.
    """

    num_games: int
    num_players: int
    idle_action: int | None
    all_env_ids: Array
    rules_array: Array
    out: Step

    @property
    def lock(self) -> AbstractContextManager[object]: ...
    @property
    def game(self) -> Game | None: ...
    @property
    def observations(self) -> Array: ...
    @property
    def episodes(self) -> Array: ...
    @property
    def slots(self) -> Array: ...
    def native_observations(self, features: str, env_ids: Array, seats: Array) -> Array: ...
    def noise(self, env_ids: Array, seats: Array) -> Array: ...
    def lots(self, env_ids: Array) -> Array: ...
    def was_truncated(self, env_ids: Array, seats: Array) -> Array: ...
    def infos_of(self, env_ids: Array, seats: Array) -> list[dict[str, object]]: ...
    def reset(
        self,
        seed: int | None = None,
        options: Mapping[str, object] | None = None,
        env_ids: Array | None = None,
    ) -> None: ...
    def step(self, actions: Array, env_ids: Array) -> None: ...
    def check_legal(self, actions: Array, env_ids: Array) -> None: ...


class Places(NamedTuple):
    """For each row of the observations given to an agent, the game and the seat that it is from."""

    backend: BatchBackend
    env_ids: Array
    seats: Array

    def noise(self) -> Array:
        """Draw a number in [0, 1) for each row, from its game's seed and step."""
        return self.backend.noise(self.env_ids, self.seats)

    def games(self) -> list[Game]:
        """List each row's game, with its own rules. The games must be dicegym's."""
        game = self.backend.game
        assert game is not None
        return [game.variation(i) for i in self.env_ids.tolist()]
