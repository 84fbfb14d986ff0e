"""Noticing wrappers that make an env another game, by changing its start or ending it early."""

from collections import Counter

from dicegym.common.errors import InputError
from dicegym.envs.core.rng import seed_bits
from dicegym.envs.stepping.engine import Engine
from .observers import MatchBatch, Observer

_START = "the wrappers change how a game starts"


class GameChangedError(InputError):
    """The games that were played are not those of the game that was solved."""


def _numbers_of(engine: Engine) -> tuple[int, int, int]:
    """Return the seed, the slot and the episode of an engine's only game."""
    state = engine.states[0]
    return int(state["seed"]), int(state["slot"]), int(state["episode"])


class WatchForChangedGame(Observer):
    """Notes whether wrappers change how games start or end. Each game must have its own engine."""

    def __init__(self) -> None:
        self.change: str | None = None
        """What the wrappers were seen to change, if anything."""
        self._unwrapped: dict[str, Engine] = {}
        self._numbers: list[tuple[int, int, int]] = []

    def after_start(self, batch: MatchBatch) -> None:
        engines = batch.engines[: len(batch.seating)]
        self._numbers = [_numbers_of(engine) for engine in engines]
        # Only the rotations of one episode seed may share their dice.
        reuses_dice = max(Counter(self._numbers).values()) > len(batch.names)
        if reuses_dice or not all(map(self._is_at_the_opening, engines)):
            self._notice(_START)

    def after_batch(self, batch: MatchBatch) -> None:
        engines = batch.engines[: len(batch.seating)]
        if [_numbers_of(engine) for engine in engines] != self._numbers:
            self._notice(_START)
        elif not all(engine.out.terminated[0] or engine.out.truncated[0] for engine in engines):
            self._notice("the wrappers end games early")

    def _is_at_the_opening(self, engine: Engine) -> bool:
        key, (seed, slot, episode) = engine.game.rules_key, _numbers_of(engine)
        if key not in self._unwrapped:
            self._unwrapped[key] = Engine(engine.config, 1)
        self._unwrapped[key].reset(seed, {"slot": slot, "episode": episode})
        has_not_moved = engine.states["steps"][0] == 0
        return bool(has_not_moved) and self._unwrapped[key].position(0) == engine.position(0)

    def _notice(self, change: str) -> None:
        self.change = change


class RequireUnchangedGame(WatchForChangedGame):
    """Stops the match at the first change. Each game must also be the slot that was asked for."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed = seed_bits(seed)

    def after_start(self, batch: MatchBatch) -> None:
        super().after_start(batch)
        if self._numbers != [(self._seed, slot, 0) for slot in batch.slots.tolist()]:
            self._notice(_START)

    def _notice(self, change: str) -> None:
        raise GameChangedError(change)
