"""Episodes as one `.npz` file with a row for each step, as in docs/reference/files.md."""

import contextlib
import json
import os
import shutil
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import IO

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.common.files import atomically
from .episodes import Episodes, Part

FORMAT = 1
KIND = "transitions"


def write_npz(episodes: Episodes, path: Path) -> Path:
    """Write the file. Each array grows in a temporary file, since they may not fit in memory."""
    path = path.expanduser()
    _refuse_to_overwrite(path)
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    players: dict[str, int] = {}
    with atomically(path) as temporary, contextlib.ExitStack() as stack:
        files: dict[str, IO[bytes]] = defaultdict(
            lambda: stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
        )
        for part in episodes:
            for name, rows in (columns := _columns(part, players)).items():
                files[name].write(rows.data)

        with zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            with archive.open("metadata.npy", "w") as member:
                np.save(member, _metadata(episodes, list(players)))
            for name, rows in columns.items():
                header = np.lib.format.header_data_from_array_1_0(rows)
                header["shape"] = episodes.steps, *rows.shape[1:]
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, header)
                    files[name].seek(0)
                    shutil.copyfileobj(files[name], member)
        _refuse_to_overwrite(path)  # It may have been made in the meantime.
    return path


def _refuse_to_overwrite(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists already: export to a new file")


def _columns(part: Part, players: dict[str, int]) -> dict[str, Array]:
    """Return the file's arrays for these episodes. A new player gets a number in `players`."""
    of_episodes = {
        "games": [episode.number for episode in part.episodes],
        "seats": [episode.seat for episode in part.episodes],
        "players": [players.setdefault(episode.player, len(players)) for episode in part.episodes],
    }
    return part.transitions._asdict() | {
        name: np.array(values, np.int64).repeat(part.lengths)
        for name, values in of_episodes.items()
    }


def _metadata(episodes: Episodes, players: list[str]) -> Array:
    config, game = episodes.config, episodes.config.game
    env = {"game": game.name, "env": game.spec.env_name, "rules": game.rules}
    options = {"reward": config.reward, "features": config.features}
    metadata = {"format": FORMAT, "kind": KIND, **env, **options, "players": players}
    return np.array(json.dumps(metadata))
