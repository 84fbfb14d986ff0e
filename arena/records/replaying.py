"""Playing recorded games again from their seeds and actions, many at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, located
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.rng import seed_bits
from dicegym.envs.stepping.engine import Engine


class ListedGame(NamedTuple):
    """A game as a line of a record lists it."""

    where: str
    """The file and the line, for error messages."""
    seed: int
    slot: int
    episode: int
    players: list[str]
    scores: object
    """What the line gives as the final scores, or `None`."""
    actions: Array


@dataclass(frozen=True)
class RecordedGame:
    """A recorded game, replayed from its seed and actions. Arrays are shaped (steps, players, ...).

    Attributes:
        game: The game's name.
        rules: The rules that it was played by.
        seed: The seed. Together with `slot` and `episode`, it determines the dice rolls.
        slot: Which of the seed's independent streams of games this game belongs to.
        episode: How many games that slot had before it.
        players: The name in each seat.
        terminated: Whether the game ended by its rules.
        truncated: Whether it was cut off.
        scores: Each seat's last score.
        observations: Row t is what was seen before `actions[t]`.
        masks: The legal actions at each step.
        actions: The actions as they were chosen, illegal ones too.
        rewards: The rewards of each step.
        final_observations: What was seen after the last step, shaped (players, features).
        final_masks: The masks after the last step.
    """

    game: str
    rules: dict[str, Any]
    seed: int
    slot: int
    episode: int
    players: list[str]
    terminated: bool
    truncated: bool
    scores: list[int]
    observations: Array = field(repr=False)
    masks: Array = field(repr=False)
    actions: Array = field(repr=False)
    rewards: Array = field(repr=False)
    final_observations: Array = field(repr=False)
    final_masks: Array = field(repr=False)


def replay(config: EnvConfig, games: Sequence[ListedGame]) -> Iterator[RecordedGame]:
    """Play the games as one batch, and yield each one whose actions lead to its listed scores."""
    engine = _started(config, games)
    out, lengths = engine.out, np.array([len(game.actions) for game in games])
    # These arrays have a row for each step: first all steps of the first game, and so on.
    starts, actions = lengths.cumsum() - lengths, np.concatenate([game.actions for game in games])
    observations, masks, rewards = (
        np.empty((len(actions), *array.shape[1:]), array.dtype)
        for array in (out.observations, out.masks, out.rewards)
    )
    chosen, played = np.zeros(out.rewards.shape, np.int64), np.zeros(len(games), np.int64)
    while len(live := np.flatnonzero((played < lengths) & ~(out.terminated | out.truncated))):
        rows = starts[live] + played[live]
        observations[rows], masks[rows] = out.observations[live], out.masks[live]
        chosen[live] = actions[rows]
        engine.step(chosen, live)
        rewards[rows] = out.rewards[live]
        played[live] += 1

    for i, (game, start, steps) in enumerate(
        zip(games, starts.tolist(), played.tolist(), strict=True)
    ):
        scores, own = out.scores[i].tolist(), slice(start, start + steps)
        if steps < len(game.actions) or game.scores not in (None, scores):
            with located(game.where):
                raise _mismatch(game, steps, scores)
        yield RecordedGame(
            game=config.game.spec.id,
            rules=config.game.rules,
            seed=game.seed,
            slot=game.slot,
            episode=game.episode,
            players=game.players,
            terminated=out.terminated.item(i),
            truncated=out.truncated.item(i),
            scores=scores,
            # These are copies, so that a game which the caller keeps does not keep the whole batch.
            observations=observations[own].copy(),
            masks=masks[own].copy(),
            actions=game.actions,
            rewards=rewards[own].copy(),
            final_observations=out.observations[i].copy(),
            final_masks=out.masks[i].copy(),
        )


def _started(config: EnvConfig, games: Sequence[ListedGame]) -> Engine:
    engine = Engine(config, len(games))
    seeds = np.array([seed_bits(game.seed) for game in games], np.uint64)
    slots, episodes = np.array([(game.slot, game.episode) for game in games], np.int64).T
    engine.reset(slots=slots, episodes=episodes, seeds=seeds)
    return engine


def _mismatch(game: ListedGame, steps: int, scores: list[int]) -> InputError:
    if steps < (listed := len(game.actions)):
        return InputError(f"the game is over after {steps} steps, but {listed} are listed")
    return InputError(f"its actions lead to the scores {scores}, not {game.scores}")
