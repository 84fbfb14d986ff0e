"""The cache of solved games."""

import contextlib
import glob
import hashlib
import json
import logging
import os
import warnings
from collections.abc import Callable, Collection
from pathlib import Path

import platformdirs

from dicegym.common.errors import InputError
from dicegym.common.files import read_arrays, write_arrays
from dicegym.common.jit import Array
from dicegym.envs.core.game import Game

FORMAT = 1
MAX_BYTES = 2 * 2**30
Arrays = dict[str, Array]
_LATER_RULES = ("variant", "observe_rules")
"""Version 0.1.0 did not have them, so at their defaults they are left out of a key."""


def cache_folder() -> Path:
    return Path(
        os.environ.get("DICEGYM_CACHE") or platformdirs.user_cache_dir("dicegym")
    ).expanduser()


def as_solved(game: Game) -> Game:
    """The game without what changes its observations alone, so that it shares one solution."""
    return game.with_rules(observe_rules=False) if game.rules.get("observe_rules") else game


def refuse_other_rules(game: Game, followed: Collection[str]) -> None:
    """A solver has its own copy of the rules, and would ignore one that was added to the game."""
    if unknown := [name for name in as_solved(game).changed_rules() if name not in followed]:
        raise InputError(f"{game.name}'s solver does not follow the rule {unknown[0]}")


def refuse_if_large(game: Game, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{game.name} with {game.changed_rules()} is too large to solve: it needs "
            f"{size / 2**30:,.1f} GiB of memory, and the limit is {MAX_BYTES / 2**30:.0f} GiB"
        )


def cached(game: Game, solve: Callable[[], Arrays]) -> Arrays:
    """The game's solution from the cache. If it is missing or damaged, says so and solves it."""
    game = as_solved(game)
    unkeyed = {"max_cycles", *(name for name in _LATER_RULES if name not in game.changed_rules())}
    rules = {name: value for name, value in game.rules.items() if name not in unkeyed}
    key = {"format": FORMAT, "game": game.spec.env_name, "rules": rules}
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:16]
    path = cache_folder() / f"{game.name}-{digest}.npz"
    # One from before a rule was added has another digest, so each file is asked what it holds.
    files = glob.glob(f"{game.name}-*.npz", root_dir=path.parent)  # noqa: PTH207 (It never raises.)
    for name in sorted(files, key=lambda name: name != path.name):
        with contextlib.suppress(ValueError, OSError, KeyError, TypeError):
            stored = read_arrays(path.parent / name, MAX_BYTES, metadata_only=True)[0]
            if (stored | {"rules": rules}) == key and not game.rules_unlike(stored["rules"]):
                return read_arrays(path.parent / name, MAX_BYTES)[1]
    reason = "its solution is damaged" if path.name in files else "not solved yet"
    logging.getLogger(__name__).warning("Solving %s (%s), for %s", game.name, reason, path)
    arrays = solve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_arrays(path, key, arrays)
    except OSError as error:
        message = (
            f"the solution could not be kept ({error}): set DICEGYM_CACHE to a writable folder"
        )
        warnings.warn(message, stacklevel=2)
    return arrays
