"""The cache of solved games."""

import contextlib
import hashlib
import json
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import platformdirs

from dicegym.common.files import read_arrays, write_arrays
from dicegym.common.jit import Array
from dicegym.envs.core.game import Game

FORMAT = 1
MAX_BYTES = 2 * 2**30
Arrays = dict[str, Array]


def cache_folder() -> Path:
    return Path(
        os.environ.get("DICEGYM_CACHE") or platformdirs.user_cache_dir("dicegym")
    ).expanduser()


def refuse_if_large(game: Game, size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"{game.name} with {game.changed_rules()} is too large to solve: it needs "
            f"{size / 2**30:,.1f} GiB of memory, and the limit is {MAX_BYTES / 2**30:.0f} GiB"
        )


def cached(game: Game, solve: Callable[[], Arrays]) -> Arrays:
    """The game's tables from the cache. If they are missing or damaged, says so and solves it."""
    rules = {name: value for name, value in game.rules.items() if name != "max_cycles"}
    key = {"format": FORMAT, "game": game.env_name, "rules": rules}
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:16]
    path = cache_folder() / f"{game.name}-{digest}.npz"
    reason = "not solved yet"
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises in a folder that is shut.)
        with contextlib.suppress(ValueError, OSError):
            stored_key, arrays = read_arrays(path, MAX_BYTES)
            if stored_key == key:
                return arrays
        reason = "its table is damaged"
    print(f"Solving {game.name} ({reason}), for {path}", file=sys.stderr, flush=True)
    arrays = solve()
    _store(path, key, arrays)
    return arrays


def _store(path: Path, key: Mapping[str, Any], arrays: Arrays) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_arrays(path, key, arrays)
    except OSError as error:
        warnings.warn(
            f"the solution could not be kept ({error}): set DICEGYM_CACHE to a writable folder",
            stacklevel=2,
        )
