"""A record's games as single-agent episodes, one for each seat."""

from collections.abc import Iterable, Iterator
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

_STEPS_AT_A_TIME = 8192
"""Games are converted together until they have this many steps, which bounds the memory."""


class Episode(NamedTuple):
    """Whose decisions an episode holds."""

    number: int
    """The index of its game in the record."""
    game: RecordedGame
    seat: int

    @property
    def player(self) -> str:
        return self.game.players[self.seat]


class Transitions(NamedTuple):
    """Whole episodes, one after the other, with a row for each decision.

    As in the Gymnasium env, a decision has the rewards up to the seat's next decision.
    """

    observations: Array
    masks: Array
    actions: Array
    rewards: Array
    next_observations: Array
    next_masks: Array
    terminated: Array
    truncated: Array


class Part(NamedTuple):
    """The episodes of some consecutive games."""

    episodes: list[Episode]
    lengths: Array
    """The number of rows that each episode has in `transitions`."""
    transitions: Transitions


class Episodes:
    """The episodes of a record, read one part at a time. It counts the episodes and their steps."""

    def __init__(self, record: Path, reward: str | None, features: str, progress: bool) -> None:
        self._record, self._progress = record, progress
        self.count = self.steps = 0
        features = checks.choice("features", features, FEATURES)
        first = next(read_record(record), None)
        if first is None:
            raise InputError(f"{record} holds no games")
        options = {"features": features} | ({} if reward is None else {"reward": reward})
        self.config = EnvConfig.of(make_game(first.game, **first.rules), **options)

    def __iter__(self) -> Iterator[Part]:
        illegal = 0
        with progress_bar("export", count_games(self._record), self._progress) as advance:
            for games in self._games_with_steps():
                part = _part(games, rewards_are_points=self.config.reward == "score")
                rows = part.transitions
                illegal += int((~rows.masks[np.arange(len(rows.masks)), rows.actions]).sum())
                self.count += len(part.episodes)
                self.steps += len(rows.actions)
                yield part
                advance(max(games) + 1, f"{self.steps:,} steps")
        if illegal:
            warn(f"actions that their masks forbid, which counted as a pass: {illegal:,}")

    def _games_with_steps(self) -> Iterator[dict[int, RecordedGame]]:
        """Yield groups of the games that have episodes, by their indices in the record."""
        games = read_record(self._record, reward=self.config.reward, features=self.config.features)
        group: dict[int, RecordedGame] = {}
        empty = repeats = steps = 0
        for index, (game, is_repeat) in enumerate(mark_repeats(games)):
            if is_repeat:
                repeats += 1
            elif not len(game.actions):
                empty += 1
            else:
                group[index] = game
                steps += len(game.actions)
            if steps >= _STEPS_AT_A_TIME:
                yield group
                group, steps = {}, 0
        if group:
            yield group
        if not self.count:
            raise InputError(f"{self._record} holds no steps")
        if empty:
            warn(f"games that were left before their first step have no episodes: {empty:,}")
        if repeats:
            warn(f"games that only repeat an earlier one have no episodes: {repeats:,}")


def _part(games: dict[int, RecordedGame], rewards_are_points: bool) -> Part:
    """Make an episode for each seat of each game, without the seat's forced moves."""
    episodes = [
        Episode(index, game, seat)
        for index, game in games.items()
        for seat in range(len(game.players))
    ]
    # These arrays have a row for each step of each episode, and then one for its final state.
    observations = _joined((g.observations[:, s], g.final_observations[s]) for _, g, s in episodes)
    masks = _joined((g.masks[:, s], g.final_masks[s]) for _, g, s in episodes)
    sizes = np.array([len(episode.game.actions) + 1 for episode in episodes])
    firsts = sizes.cumsum() - sizes
    is_step = np.ones(len(masks), bool)
    is_step[firsts + sizes - 1] = False
    actions, rewards = np.zeros(len(masks), np.int64), np.zeros(len(masks))
    actions[is_step] = np.concatenate([game.actions.T for game in games.values()], None)
    rewards[is_step] = np.concatenate([game.rewards.T for game in games.values()], None)

    is_illegal = ~masks[np.arange(len(masks)), actions]
    is_decision = is_step & ((np.count_nonzero(masks, axis=1) > 1) | is_illegal)
    # A seat that never had a choice needs a step for its result.
    is_decision[firsts] |= ~np.logical_or.reduceat(is_decision, firsts)
    kept = np.flatnonzero(is_decision | ~is_step)
    now, following = kept[is_step[kept]], kept[1:][is_step[kept[:-1]]]
    lengths = np.add.reduceat(is_decision, firsts, dtype=np.int64)

    # Rewards from before an episode's first decision are added to that of the first decision.
    first_rows, bounds = lengths.cumsum() - lengths, now.copy()
    bounds[first_rows] = firsts
    summed = np.add.reduceat(rewards, bounds)
    if rewards_are_points:  # Under house rules, a score may not start at 0.
        scores = np.array([game.scores[seat] for _, game, seat in episodes])
        summed[first_rows] += scores - np.add.reduceat(summed, first_rows)
    is_last = ~is_step[following]
    terminated = is_last & np.repeat([episode.game.terminated for episode in episodes], lengths)
    transitions = Transitions(
        observations=observations.take(now, 0),
        masks=masks.take(now, 0),
        actions=actions[now],
        rewards=summed,
        next_observations=observations.take(following, 0),
        next_masks=masks.take(following, 0),
        terminated=terminated,
        truncated=is_last & ~terminated,  # By a time limit, or by a player who quit.
    )
    return Part(episodes, lengths, transitions)


def _joined(episodes: Iterable[tuple[Array, Array]]) -> Array:
    """Stack each episode's rows and its one final row."""
    return np.concatenate([each for rows, final in episodes for each in (rows, final[None])])
