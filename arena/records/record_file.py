"""Recorded games: JSON Lines with each game's seed and actions, as in docs/reference/files.md."""

import io
import itertools
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import TracebackType
from typing import Self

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
from dicegym.envs.stepping.numbering import checked_index
from .replaying import ListedGame, RecordedGame, replay

FORMAT = 1
MAX_LINE = 64 * 2**20
_STEPS_IN_A_BATCH = 8192
"""Games are replayed together until they have this many steps, which bounds the memory."""
_READ_APART = ("players", "actions")
"""The keys of a line whose values `_parse` leaves as they are written."""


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
    game, lines = _open_record(path)
    options = {"features": features} | ({} if reward is None else {"reward": reward})
    config = EnvConfig.of(game, **options)
    for batch in _in_batches(_read_game(game, *line) for line in lines):
        yield from replay(config, batch)


def read_one_game(path: str | os.PathLike[str], index: int) -> RecordedGame | None:
    """Play the game with this index again, and skip the others. Return `None` if there is none."""
    game, lines = _open_record(path)
    line = next(itertools.islice(lines, index, None), None)
    return None if line is None else next(replay(EnvConfig.of(game), [_read_game(game, *line)]))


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


def _open_record(path: str | os.PathLike[str]) -> tuple[Game, Iterator[tuple[str, str]]]:
    """Return the game that a record's header names, and the other lines, each after its place."""
    lines = ((f"{path}, line {number}", text) for number, text in _lines(Path(path).expanduser()))
    if (header := next(lines, None)) is None:
        raise InputError(f"{path} is empty, and a record starts with a header line")
    with located(header[0]):
        return _read_header(_parse(header[1])), lines


def _in_batches(games: Iterator[ListedGame]) -> Iterator[list[ListedGame]]:
    """Group the games. If a line is damaged, the games before it are yielded before the error."""
    batch: list[ListedGame] = []
    steps = 0
    try:
        for game in games:
            batch.append(game)
            steps += len(game.actions) + 1
            if steps >= _STEPS_IN_A_BATCH:
                yield batch
                batch, steps = [], 0
    except InputError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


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
    return {key: value if key in _READ_APART else normalize(value) for key, value in line.items()}


def _read_header(line: dict[str, object]) -> Game:
    if "format" not in line:
        raise InputError("it has no `format`, so this is not a record: --record makes one")
    if line["format"] != FORMAT:
        raise invalid_value("the record's format", line["format"], f"{FORMAT}, in this version")
    header = checks.fields("the header", line, {"format": 0, "game": "", "env": "", "rules": {}})
    spec = find_spec(header["env"], "env")
    checks.choice("game", header["game"], [spec.name])
    return make_game(spec.id, **checks.mapping("rules", header["rules"]))


def _read_game(game: Game, where: str, text: str) -> ListedGame:
    seats = [f"player_{seat}" for seat in range(game.num_players)]
    defaults = {"slot": 0, "episode": 0, "players": seats, "scores": None, "actions": None}
    with located(where):
        line = checks.fields("a game", _parse(text), {"seed": None, **defaults})
        actions = _read_actions(game, checks.items("actions", line["actions"]))
        return ListedGame(
            where,
            players=[str(name) for name in checks.items("players", line["players"], len(seats))],
            seed=checks.integer("seed", line["seed"], 0),
            slot=checked_index("slot", line["slot"]),
            episode=checked_index("episode", line["episode"]),
            scores=line["scores"],
            actions=actions,
        )


def _read_actions(game: Game, steps: list[object]) -> Array:
    shape = len(steps), game.num_players
    try:
        return checks.action_array(
            "actions", steps or np.zeros(shape, int), shape, game.num_actions
        )
    except InputError:  # Reading spellings such as "2" and 2.0 is slow, so it is tried second.
        return checks.action_array("actions", normalize(steps), shape, game.num_actions)
