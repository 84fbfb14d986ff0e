"""A record's games as single-agent episodes, one for each seat."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dicegym.arena.records import RecordedGame, count_games, read_record
from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.jit import Array
from dicegym.common.notices import warn
from dicegym.common.progress import progress_bar
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.game import FEATURES, make_game


class Episode(NamedTuple):
    """What the Gymnasium env would give a seat: its decisions, and what it earns up to the next.

    `observations` and `masks` have one more row than the steps, for the end.
    """

    number: int
    """Of its game in the record."""
    game: RecordedGame
    seat: int
    observations: Array
    masks: Array
    actions: Array
    rewards: Array
    terminated: Array
    truncated: Array

    @property
    def player(self) -> str:
        return self.game.players[self.seat]


class Episodes:
    """Reads a game at a time, and counts what it has given."""

    def __init__(self, record: Path, reward: str | None, features: str, progress: bool) -> None:
        self._record, self._progress = record, progress
        self.count = self.steps = 0
        features = checks.choice("features", features, FEATURES)
        first = next(read_record(record), None)
        if first is None:
            raise InputError(f"{record} holds no games")
        options = {"features": features} | ({} if reward is None else {"reward": reward})
        self.config = EnvConfig.of(make_game(first.game, **first.rules), **options)

    def __iter__(self) -> Iterator[Episode]:
        games = read_record(self._record, reward=self.config.reward, features=self.config.features)
        empty = illegal = repeats = 0
        same_dice: list[RecordedGame] = []
        with progress_bar("export", count_games(self._record), self._progress) as advance:
            for index, game in enumerate(games):
                same_dice = [other for other in same_dice if _dice(other) == _dice(game)]
                if any(_is_played_alike(other, game) for other in same_dice):
                    repeats += 1
                    continue
                same_dice.append(game)
                empty += not len(game.actions)
                for seat in range(len(game.players) if len(game.actions) else 0):
                    is_legal = game.masks[np.arange(len(game.actions)), seat, game.actions[:, seat]]
                    illegal += int(np.count_nonzero(~is_legal))
                    episode = _episode(index, game, seat, is_legal)
                    if self.config.reward == "score":  # House rules may not start it at 0.
                        episode.rewards[0] += game.scores[seat] - episode.rewards.sum()
                    self.count, self.steps = self.count + 1, self.steps + len(episode.actions)
                    yield episode
                advance(index + 1, f"{self.steps:,} steps")
        if not self.count:
            raise InputError(f"{self._record} holds no steps")
        if empty:
            warn(f"games that were left before their first step have no episodes: {empty:,}")
        if repeats:
            warn(f"games that only repeat an earlier one have no episodes: {repeats:,}")
        if illegal:
            warn(f"actions that their masks forbid, and that counted as the idle one: {illegal:,}")


def _dice(game: RecordedGame) -> tuple[int, int, int]:
    return game.seed, game.slot, game.episode


def _is_played_alike(one: RecordedGame, other: RecordedGame) -> bool:
    return one.players == other.players and np.array_equal(one.actions, other.actions)


def _episode(index: int, game: RecordedGame, seat: int, is_legal: Array) -> Episode:
    steps = np.flatnonzero((game.masks[:, seat].sum(1) > 1) | ~is_legal)
    if not len(steps):  # A seat that never had a choice needs a step for its result.
        steps = np.zeros(1, np.int64)
    last = np.arange(len(steps)) == len(steps) - 1
    return Episode(
        index,
        game,
        seat,
        observations=np.vstack([game.observations[steps, seat], game.final_observations[seat]]),
        masks=np.vstack([game.masks[steps, seat], game.final_masks[seat]]),
        actions=game.actions[steps, seat],
        # What comes before the first decision is paid with it.
        rewards=np.add.reduceat(game.rewards[:, seat], [0, *steps[1:]]),
        terminated=last & game.terminated,
        truncated=last & (not game.terminated),  # By the time limit, or since it was left.
    )
