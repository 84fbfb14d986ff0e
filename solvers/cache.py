"""The on-disk cache of solutions, and the checks that all solvers make before they start."""

import hashlib
import json
import os
import warnings
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TypeVar, cast

import platformdirs

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.common.files import read_arrays, write_arrays
from dicegym.common.waiting import WaitNotice
from dicegym.envs.core.game import Game

FORMAT = 1
MAX_BYTES = 2 * 2**30
"""The most memory that a solver may use, and the largest solution that the cache reads."""
Arrays = dict[str, Array]
_Ready = TypeVar("_Ready")
_in_memory: dict[tuple[Path, int | None], object] = {}
"""The last solution, by the `_identity` of its file."""


def cache_folder() -> Path:
    return Path(
        os.environ.get("DICEGYM_CACHE") or platformdirs.user_cache_dir("dicegym")
    ).expanduser()


def as_solved(game: Game) -> Game:
    """Return the game without `observe_rules`, which has no effect on the solution."""
    return game.with_rules(observe_rules=False) if game.rules.get("observe_rules") else game


def refuse_other_rules(game: Game, followed: Collection[str]) -> None:
    """Raise an error if the game changes a rule that is not among the `followed` rules.

    `followed` names the rule keywords that the solver implements. A solver has its own
    implementation of the rules, so it would otherwise silently ignore a newly added keyword.
    """
    if unknown := [name for name in as_solved(game).changed_rules() if name not in followed]:
        raise InputError(f"{game.name}'s solver does not follow the rule {unknown[0]}")


def refuse_if_large(game: Game, size: int) -> None:
    """Raise an error if solving would take `size` bytes, and that is above the limit."""
    if size > MAX_BYTES:
        raise InputError(
            f"{game.name} with {game.changed_rules()} is too large to solve: it needs "
            f"{size / 2**30:,.1f} GiB of memory, and the limit is {MAX_BYTES / 2**30:.0f} GiB"
        )


def cached(game: Game, solve: Callable[[], Arrays], unpack: Callable[[Arrays], _Ready]) -> _Ready:
    """Return the game's solution, from memory, from the cache on disk, or else from `solve`.

    `unpack` turns the stored arrays into the form that is returned. Only the solution that was
    asked for last stays in memory, so that a series of grades reads it once.
    """
    game = as_solved(game)
    # Rules with default values are left out of the key, so that adding a rule keyword to the game
    # does not invalidate the cached solutions.
    rules = {"num_players": game.num_players, **game.changed_rules()}
    key = {"format": FORMAT, "game": game.spec.env_name, "rules": rules}
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:16]
    path = cache_folder() / f"{game.name}-{digest}.npz"
    if (solution := _in_memory.get(_identity(path))) is None:
        _in_memory.clear()  # This comes first, so that two solutions do not take memory at once.
        solution = unpack(_read_or_solve(game, path, key, solve))
        _in_memory[_identity(path)] = solution
    return cast(_Ready, solution)


def _identity(path: Path) -> tuple[Path, int | None]:
    """Return a value that changes when the file is replaced or deleted."""
    return path, path.stat().st_mtime_ns if os.access(path, os.F_OK) else None


def _read_or_solve(
    game: Game, path: Path, key: Mapping[str, object], solve: Callable[[], Arrays]
) -> Arrays:
    """Read a solution's file. If it is missing or damaged, solve the game and write the file."""
    try:
        return read_arrays(path, MAX_BYTES)[1]
    except (InputError, OSError):
        again = " again, since its stored solution is damaged" if os.access(path, os.F_OK) else ""
    notice = WaitNotice(
        f"dicegym is solving {game.name}{again}, which can take minutes. "
        f"Later runs load the solution from {path}"
    )
    with notice.timing():
        arrays = solve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_arrays(path, key, arrays)
    except OSError as error:
        message = (
            f"the solution could not be saved ({error}): set DICEGYM_CACHE to a writable folder"
        )
        warnings.warn(message, stacklevel=2)
    return arrays
