"""Noticing wrappers that turn an env into another game.

They may change how a game starts, end it early, or interfere with the opponents' moves.
"""

from collections import Counter

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.envs.core.rng import seed_bits
from dicegym.envs.stepping.backend import BatchBackend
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


class WatchForChangedOpponents(Observer):
    """Notes whether wrappers change the masks or the actions of any agent but agent 0.

    One env serves all seats, so a wrapper that is meant for the learner, such as one that explores
    or forbids actions, would also weaken its opponents. Each game must have its own engine.
    """

    def __init__(self) -> None:
        self.has_changed = False
        self._game_of: dict[int, int] = {}
        """The index of each game in play, by the `id` of its engine."""

    def after_start(self, batch: MatchBatch) -> None:
        self._engines = batch.engines[: len(batch.seating)]
        self._game_of = {id(engine): game for game, engine in enumerate(self._engines)}
        self._is_opponent = batch.seating != 0
        self._chosen = np.full(batch.seating.shape, -1)
        """Each opponent's action since its engine last stepped, or -1 if it was not asked."""

    def after_choices(self, backend: BatchBackend, env_ids: Array, actions: Array) -> None:
        for game in env_ids.tolist():
            masks, real_masks = backend.out.masks[game], self._engines[game].out.masks[0]
            asked = self._is_opponent[game] & (masks.sum(1) > 1)
            self._chosen[game, asked] = actions[game, asked]
            self.has_changed |= not np.array_equal(masks[asked], real_masks[asked])

    def before_step(self, engine: Engine, env_ids: Array, actions: Array) -> None:
        if (game := self._game_of.get(id(engine))) is None:  # A wrapper moves within `reset`.
            return
        has_a_choice = self._is_opponent[game] & (engine.out.masks[0].sum(1) > 1)
        self.has_changed |= bool((self._chosen[game] != actions[0])[has_a_choice].any())
        self._chosen[game] = -1

    def after_batch(self, batch: MatchBatch) -> None:
        self._game_of = {}
