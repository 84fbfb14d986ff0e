"""The batch of games in which a match is played, with how those games are started and scored."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from dicegym.common.compiled.jit import Array
from dicegym.common.notices import note
from dicegym.envs.core.game import Game
from dicegym.envs.stepping.backend import BatchBackend
from dicegym.envs.stepping.engine import Engine
from .pettingzoo_backend import PettingZooBackend


class MatchGames(ABC):
    """A match plays its games in this batch, as many at a time as the batch holds."""

    def __init__(self, backend: BatchBackend, engines: Sequence[Engine]) -> None:
        self.backend = backend
        self.engines = engines
        """One engine for the whole batch, or one for each env, or none."""
        self.game = backend.game
        """The game, with every rule variation of the match. `None` for a third-party env."""

    @abstractmethod
    def start(self, seed: int, slots: Array, episodes: Array | None) -> None:
        """Start a game in each env, from the seed, its slot and its episode (0 by default)."""

    def step(self, actions: Array, env_ids: Array) -> None:
        self.backend.check_legal(actions, env_ids)
        self.backend.step(actions, env_ids)

    def finish(self, env_ids: Array, seating: Array) -> tuple[Array, Array]:
        """Return each seat's score and win share. A game that was cut off is a tie for all."""
        out = self.backend.out
        shares = out.win_shares[env_ids]
        shares[out.truncated[env_ids]] = 1 / self.backend.num_players
        return out.scores[env_ids], shares

    def distinct_seeds(self) -> int | None:
        """Count the episode seeds that gave distinct games. Only third-party envs have a count."""
        return None

    def report_illegal_actions(self, name: str) -> None:
        note(f"{name} chose illegal actions, which were played as passing or waiting")

    def close(self) -> None:  # noqa: B027
        pass


class GamesInAnEngine(MatchGames):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine, [engine])
        self._engine, self._config = engine, engine.config

    def start(self, seed: int, slots: Array, episodes: Array | None) -> None:
        """If the rules vary, slot `i` has variation `i` in every rotation of the seats."""
        game = self._config.game
        if game.variations:
            in_play = Game.in_turn([game.variation(slot) for slot in slots.tolist()])
            self._engine.configure(replace(self._config, game=in_play))
        self._engine.reset(seed, slots=slots, episodes=episodes)


class GamesInEnvs(MatchGames):
    backend: PettingZooBackend

    def __init__(self, backend: PettingZooBackend) -> None:
        super().__init__(backend, backend.engines)

    def start(self, seed: int, slots: Array, episodes: Array | None) -> None:
        assert episodes is None, "only a recorded match numbers its episodes, and needs an engine"
        self.backend.reset(seed, slots=slots)

    def close(self) -> None:
        for env in self.backend.envs:
            env.close()
