"""The `options` of `reset`: checking their names, and applying a position or scripted rolls."""

import contextlib
import os
from collections.abc import Mapping

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value, located, suggestion
from dicegym.common.notices import warn
from dicegym.envs.core.config import OPTIONS
from dicegym.envs.core.game import Game, Script
from dicegym.envs.core.kernels import SEED_FIELDS
from dicegym.envs.core.positions import read_position
from .numbering import NUMBERING_OPTIONS

_API_TEST_OPTION = "options"  # PettingZoo's API tests pass an option of this name to `reset`.
_MISSPELLING_SIMILARITY = 0.75
"""An unknown option that is at least this similar to a known one counts as a misspelling."""


def checked_options(game: Game, options: object) -> Mapping[str, object]:
    """Return a user's `options` as a mapping, after checking the names in it.

    An unknown name is an error if it was clearly meant for the game: a misspelled option, or one of
    the env's keywords. Any other name may be meant for a wrapper, and gets only a warning.
    """
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise invalid_value("options", options, "a mapping")
    known = *NUMBERING_OPTIONS, *game.reset_options
    for key in options:
        if key in known or key == _API_TEST_OPTION:
            continue
        hint = suggestion(key, known, _MISSPELLING_SIMILARITY)
        problem = (
            f"the reset option {key!r}{hint} has no effect on {game.name}, "
            f"which takes {', '.join(known)}"
        )
        if hint or key in (*game.rules, *OPTIONS, "seed", "start_states"):
            raise InputError(problem)
        warn(problem)
    return options


def apply_options(
    game: Game, states: Array, env_ids: Array, options: Mapping[str, object]
) -> Script:
    """Apply the game's own options to the new `states` of `env_ids`. Returns the scripted rolls.

    The options are read once for each rule variation, into the first game that has those rules. A
    position is then copied into the other games.
    """
    script: Script = ()
    if options.keys().isdisjoint(game.reset_options):
        return script
    given = options.get("position")
    position = None if given is None else read_position(given)
    options = {**options, "position": position}
    variations = env_ids % max(len(game.variations), 1)
    _, firsts, inverse = np.unique(variations, return_index=True, return_inverse=True)
    with located(given) if isinstance(given, str | os.PathLike) else contextlib.nullcontext():
        for row in sorted(firsts.tolist()):
            with located(f"game {env_ids[row]}") if game.variations else contextlib.nullcontext():
                script = game.variation(env_ids[row]).set_up(states[row], options)
    if position is not None and len(firsts) < len(states):
        fields = *SEED_FIELDS, *game.fields_left_open_by(position)
        kept = {field: states[field].copy() for field in fields}
        as_bytes = states.view(np.uint8).reshape(len(states), -1)
        as_bytes[:] = as_bytes[firsts[inverse]]
        for field, values in kept.items():
            states[field] = values
    return script
