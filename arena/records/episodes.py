"""A record's games as single-agent episodes, one for each seat."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.common.progress import progress_bar
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.game import FEATURES, make_game
from .record_file import count_games, mark_repeats, read_record
from .replaying import RecordedGame


class Episode(NamedTuple):
    """One seat's decisions, each with the rewards up to the next, as in the Gymnasium env.

    `observations` and `masks` have one more row than there are steps, for the final state.
    """

    number: int
    """The index of its game in the record."""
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
    """The episodes of a record, read one game at a time. It counts the episodes and their steps."""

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
        with progress_bar("export", count_games(self._record), self._progress) as advance:
            for index, (game, is_repeat) in enumerate(mark_repeats(games)):
                if is_repeat:
                    repeats += 1
                    continue
                empty += not len(game.actions)
                for seat in range(len(game.players) if len(game.actions) else 0):
                    is_legal = game.masks[np.arange(len(game.actions)), seat, game.actions[:, seat]]
                    illegal += int(np.count_nonzero(~is_legal))
                    episode = _episode(index, game, seat, is_legal)
                    if (
                        self.config.reward == "score"
                    ):  # Under house rules, a score may not start at 0.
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
            warn(f"actions that their masks forbid, which counted as a pass: {illegal:,}")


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
        # Rewards from before the first decision are added to that of the first decision.
        rewards=np.add.reduceat(game.rewards[:, seat], [0, *steps[1:]]),
        terminated=last & game.terminated,
        truncated=last & (not game.terminated),  # By a time limit, or by a player who quit.
    )
