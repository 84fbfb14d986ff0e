"""Numbering the episodes of a batch.

Three numbers decide all random draws of an episode: the seed; the slot, which is the game's index
among all games of that seed; and the episode, which counts the games played in that slot.
"""

from collections.abc import Mapping

import numpy as np

from dicegym.common import checks
from dicegym.common.compiled.jit import Array

NUMBERING_OPTIONS = ("slot", "episode")
"""The options of `reset` that `number_episodes` reads."""
_MAX_INDEX = 2**62


def checked_index(name: str, value: object) -> int:
    """Check a user's slot or episode number."""
    return checks.integer(name, value, 0, _MAX_INDEX)


def number_episodes(
    records: Array,
    env_ids: Array,
    seed: int | Array | None,
    options: Mapping[str, object],
    slots: Array | None = None,
    episodes: Array | None = None,
) -> None:
    """Set the seed, slot and episode of games that are about to be reset.

    Starting a game adds 1 to its episode, so this stores the number before the wanted one.

    Args:
        records: The games' records, with the fields of `kernels.EPISODE`. They are changed in
            place. Pass a copy, since a wrong option raises after some fields have been written.
        env_ids: Each record's index in its batch.
        seed: A result of `seed_bits`, or one for each record. Env i then starts episode 0 of slot i
            of its seed. With `None`, each game keeps its seed and its slot, and moves on to the
            next episode.
        options: The user's options of `reset`. `slot` is the first record's slot, and the other
            records count up from it. `episode` applies to all records. Other keys are ignored.
        slots: A slot for each record, unless `options` has `slot`.
        episodes: An episode for each record, unless `options` has `episode`.
    """
    if seed is not None:
        records["seed"], records["slot"], records["episode"] = seed, env_ids, -1
    if slots is not None:
        records["slot"] = slots
    if episodes is not None:
        records["episode"] = episodes - 1
    if "slot" in options:
        first = checked_index("slot", options["slot"])
        records["slot"] = first + np.arange(len(records), dtype=np.int64)
    if "episode" in options:
        records["episode"] = checked_index("episode", options["episode"]) - 1
