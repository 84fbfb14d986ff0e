"""One game, a step at a time: for watching, for replaying, and for a person to play in."""

import contextlib
import os
from collections.abc import Iterator, Sequence

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.seating.bound_agent import BoundAgent
from dicegym.envs.seating.dispatch import NOBODY, PolicyDispatcher
from dicegym.envs.stepping.engine import Engine
from .record_file import Recorder
from .replaying import RecordedGame


class GameSession:
    """One game in play. A seat whose player is `None` gets its actions from the caller."""

    def __init__(
        self,
        config: EnvConfig,
        players: Sequence[BoundAgent | None],
        names: Sequence[str],
        seed: int,
        **options: int,
    ) -> None:
        self.engine = Engine(config, 1, all_features=True)
        self.engine.reset(seed, options)
        self.game = config.game
        self.seed = seed
        repeated = len(set(names)) < len(names)
        self.names = [f"{name} ({seat})" if repeated else name for seat, name in enumerate(names)]
        self._dispatcher = self._seat(players)
        self._recorder: Recorder | None = None

    @classmethod
    def of(cls, recorded: RecordedGame) -> "GameSession":
        config = EnvConfig.from_kwargs(recorded.game, recorded.rules)
        options = {"slot": recorded.slot, "episode": recorded.episode}
        return cls(
            config, [None] * len(recorded.players), recorded.players, recorded.seed, **options
        )

    def _seat(self, players: Sequence[BoundAgent | None]) -> PolicyDispatcher:
        agents = [player for player in players if player is not None]
        taken = np.array([player is not None for player in players])
        dispatcher = PolicyDispatcher(
            self.engine, agents, np.where(taken, taken.cumsum() - 1, NOBODY)[None]
        )
        dispatcher.seed(self.seed)
        dispatcher.restart(self.engine.all_env_ids)
        return dispatcher

    @property
    def over(self) -> bool:
        return bool(self.engine.out.terminated[0] or self.engine.out.truncated[0])

    def options(self, seat: int) -> dict[int, str]:
        """Describe each legal action in words."""
        legal = np.flatnonzero(self.engine.out.masks[0, seat]).tolist()
        return {a: self.game.describe_action(self.engine.states[0], seat, a) for a in legal}

    def advice(self, adviser: BoundAgent, seat: int) -> int:
        """Return the action that the adviser would now play in this seat."""
        actions = np.zeros((1, len(self.names)), np.int64)
        players = [adviser if other == seat else None for other in range(len(self.names))]
        self._seat(players).compute_actions(actions, self.engine.all_env_ids)
        return int(actions[0, seat])

    def step(self, given: int | Array = 0) -> list[str]:
        """Play a step with the caller's actions. Describe each move, except for forced passes."""
        engine = self.engine
        actions = np.full((1, len(self.names)), given, np.int64)
        self._dispatcher.compute_actions(actions, engine.all_env_ids)
        done = []
        for seat, action in enumerate(actions[0].tolist()):
            options = self.options(seat)
            if (
                len(options) > 1
                or options.get(action) != self.game.action_names[self.game.idle_action]
            ):
                illegal = f"{self.game.action_names[action]} (illegal)"
                done.append(f"{self.names[seat]}: {options.get(action, illegal)}")
        if self._recorder:
            self._recorder.before_step(engine, engine.all_env_ids, actions)
        engine.step(actions, engine.all_env_ids)
        return done

    def steps(self, script: Array | None = None) -> Iterator[list[str]]:
        """Yield at the start and after each step, until the game or the scripted actions end."""
        yield []
        if script is not None:
            yield from map(self.step, script)
        while script is None and not self.over:
            yield self.step()

    @contextlib.contextmanager
    def recording(self, path: str | os.PathLike[str] | None) -> Iterator[None]:
        """Record the game if a path is given. An interrupted game is saved up to its last step."""
        if path is None:
            yield
            return
        with Recorder(path, self.game, self.seed) as self._recorder:
            try:
                yield
            finally:
                self._recorder.write_games(self.engine, [self.names])

    def text(self) -> str:
        return self.game.text(self.engine.states[0], self.names)

    def picture(self) -> Array:
        return self.game.picture(self.engine.states[0], self.names)
