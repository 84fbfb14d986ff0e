"""Recorded games: JSON Lines with each game's seed and actions, as in docs/playing.md."""

import io
import itertools
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from dicegym.arena.matches.observers import MatchBatch, Observer
from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.text import lower_keys, normalize
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.registry import find_spec
from dicegym.envs.stepping.engine import Engine

FORMAT = 1
MAX_LINE = 64 * 2**20


class Recorder(Observer):
    """Follows the steps of one engine, and writes a line for each game."""

    def __init__(self, path: str | os.PathLike[str], game: Game, seed: int) -> None:
        self._seed = seed
        self._steps: list[tuple[Array, Array]] = []
        try:
            self._file = Path(path).expanduser().open("x", encoding="utf-8", newline="\n")
        except FileExistsError:
            raise InputError(f"{path} exists already: record to a new file") from None
        self._write(
            {"format": FORMAT, "game": game.name, "env": game.spec.env_name, "rules": game.rules}
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._file.close()

    def before_step(self, engine: Engine, env_ids: Array, actions: Array) -> None:
        self._steps.append((env_ids, actions[env_ids].astype(np.int8)))

    def after_batch(self, batch: MatchBatch) -> None:
        self.write_games(batch.engines[0], np.array(batch.names)[batch.seating].tolist())

    def after_error(self, batch: MatchBatch) -> None:
        """Record the steps that the unfinished games have taken so far."""
        self.after_batch(batch)

    def write_games(self, engine: Engine, players: Sequence[Sequence[str]]) -> None:
        """Write the steps so far of the engine's first `len(players)` games.

        `players` lists the names of each game's players.
        """
        empty = np.zeros(0, int), np.zeros((0, engine.num_players), int)
        env_ids, actions = map(np.concatenate, zip(empty, *self._steps, strict=True))
        ends = np.cumsum(np.bincount(env_ids, minlength=len(players)))
        by_game = np.split(actions[np.argsort(env_ids, kind="stable")], ends[:-1])
        for i, (names, played) in enumerate(zip(players, by_game, strict=True)):
            options = {key: engine.states[key].item(i) for key in ("slot", "episode")}
            steps = played[: engine.states["steps"][i]]  # Ctrl-C may have stopped the last step.
            outcome = {"scores": engine.out.scores[i].tolist(), "actions": steps.tolist()}
            self._write({"seed": self._seed, **options, "players": list(names), **outcome})
        self._file.flush()
        self._steps = []

    def _write(self, line: dict[str, object]) -> None:
        self._file.write(json.dumps(line, separators=(",", ":")) + "\n")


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


def read_record(
    path: str | os.PathLike[str], *, reward: str | None = None, features: str = "full"
) -> Iterator[RecordedGame]:
    """Play a record's games again.

    Args:
        path: A file that `match`, `play` or `watch` recorded.
        reward: As for the envs. A record holds no rewards, so any kind of reward can be chosen.
        features: As for the envs.

    Yields:
        Each game, with what its players saw, did and earned.

    Raises:
        InputError: A line is damaged, or its actions lead to other scores than it states.
    """
    engine = None
    for number, text in _lines(Path(path).expanduser()):
        with located(f"{path}, line {number}"):
            line = _parse(text)
            if engine is None:
                options = {"features": features} | ({} if reward is None else {"reward": reward})
                engine = Engine(EnvConfig.of(_read_header(line), **options), 1)
                continue
            recorded = _replay(engine, line)
        yield recorded
    if engine is None:
        raise InputError(f"{path} is empty, and a record starts with a header line")


def count_games(path: str | os.PathLike[str]) -> int:
    """Count the games of a record, without playing them."""
    return max(sum(1 for _ in _lines(Path(path).expanduser())) - 1, 0)


def mark_repeats(games: Iterable[RecordedGame]) -> Iterator[tuple[RecordedGame, bool]]:
    """Tell for each game whether it only repeats an earlier one.

    In earlier versions of dicegym, a match recorded a game once for each rotation of the seats,
    even where the rotations seated the same agents. Such games follow each other, and have the same
    dice rolls.
    """
    for _, same_dice in itertools.groupby(games, lambda game: (game.seed, game.slot, game.episode)):
        seen: set[tuple[tuple[str, ...], bytes]] = set()
        for game in same_dice:
            key = tuple(game.players), game.actions.tobytes()
            yield game, key in seen
            seen.add(key)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, except for blank lines and comments."""
    with path.open("rb") as file:
        text = io.TextIOWrapper(file, json.detect_encoding(file.peek()), errors="replace")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise InputError(f"{path}, line {number}: longer than {MAX_LINE:,} characters")
            line = line.strip("\ufeff\x1a \t\r\n")
            if line and not line.startswith("//"):
                yield number, line


def _parse(text: str) -> dict[str, object]:
    try:
        line = json.loads(text, object_pairs_hook=lower_keys)
    except json.JSONDecodeError as error:
        raise InputError(f"not JSON, at column {error.colno}: {error.msg}") from None
    except RecursionError:
        raise InputError("it nests too deeply") from None
    if not isinstance(line, dict):
        raise invalid_value("a line", line, "a JSON object")
    return {key: value if key == "players" else normalize(value) for key, value in line.items()}


def _read_header(line: dict[str, object]) -> Game:
    if "format" not in line:
        raise InputError("it has no `format`, so this is not a record: --record makes one")
    if line["format"] != FORMAT:
        raise invalid_value("the record's format", line["format"], f"{FORMAT}, in this version")
    header = checks.fields("the header", line, {"format": 0, "game": "", "env": "", "rules": {}})
    spec = find_spec(header["env"], "env")
    checks.choice("game", header["game"], [spec.name])
    return make_game(spec.id, **checks.mapping("rules", header["rules"]))


def _replay(engine: Engine, line: dict[str, object]) -> RecordedGame:
    """Play a line's actions from its seed, and check that they lead to its scores."""
    game, out = engine.game, engine.out
    seats = [f"player_{seat}" for seat in range(game.num_players)]
    defaults = {"slot": 0, "episode": 0, "players": seats}
    entry = checks.fields(
        "a game", line, {"seed": None, **defaults, "scores": None, "actions": None}
    )
    steps = checks.items("actions", entry["actions"])
    shape = len(steps), game.num_players
    actions = checks.action_array("actions", steps or np.zeros(shape, int), shape, game.num_actions)
    names = [str(name) for name in checks.items("players", entry["players"], game.num_players)]
    options = {key: entry[key] for key in ("slot", "episode")}
    engine.reset(checks.integer("seed", entry["seed"], 0), options)
    observations, masks, rewards = [], [], []
    for step in range(len(actions)):
        if out.terminated[0] or out.truncated[0]:
            raise InputError(f"the game is over after {step} steps, but {len(actions)} are listed")
        observations.append(out.observations.copy())
        masks.append(out.masks.copy())
        engine.step(actions[step : step + 1], engine.all_env_ids)
        rewards.append(out.rewards.copy())
    scores = out.scores[0].tolist()
    if entry["scores"] not in (None, scores):
        raise InputError(f"its actions lead to the scores {scores}, not {entry['scores']}")
    return RecordedGame(
        game=game.spec.id,
        rules=game.rules,
        seed=entry["seed"],
        **options,
        players=names,
        terminated=bool(out.terminated[0]),
        truncated=bool(out.truncated[0]),
        scores=scores,
        observations=np.concatenate([out.observations[:0], *observations]),
        masks=np.concatenate([out.masks[:0], *masks]),
        actions=actions,
        rewards=np.concatenate([out.rewards[:0], *rewards]),
        final_observations=out.observations[0].copy(),
        final_masks=out.masks[0].copy(),
    )
