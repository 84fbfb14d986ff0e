"""Noticing from an observation that it comes from other rules, or has been changed by a wrapper.

Envs and matches can compare the rules directly. When users call an agent in their own loop, the
agent gets only observations, so the rules must be checked from those.
"""

from functools import lru_cache

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.envs.core.game import Game
from dicegym.envs.core.words import narrator_of

_DEPEND_ON_THE_RULES = {"scores", "legal", "skips", "progress", "points", "threats", "rules"}
"""The fields of an observation in which one position may look different under other rules."""
_kept_narrator = lru_cache(maxsize=16)(narrator_of)


def _differing_fields(game: Game, observation: Array) -> list[str]:
    """Decode an observation, encode it again, and name the fields that come out differently."""
    if len(observation) not in (game.size("full"), game.size("raw")) or not game.narrator:
        return []
    encoded, _ = game.observe(_kept_narrator(game).decode(observation), len(observation))
    if encoded.tobytes() == observation.tobytes():  # The usual case is quicker to test.
        return []
    differs = np.abs(encoded[0] - observation) > 1e-5
    return [name for name, place in game.layout("full").items() if differs[place].any()]


def is_distorted(game: Game, observation: Array) -> bool:
    """Tell whether an observation has the right size, but is not valid under any rules."""
    return not _DEPEND_ON_THE_RULES.issuperset(_differing_fields(game, observation))


def check_observation(game: Game, observation: Array, mask: Array) -> None:
    """Refuse an observation that is valid, but was made under other rules than those of `game`.

    An observation that is not valid under any rules, such as one with added noise, is accepted,
    because the user probably changed it on purpose.
    """
    fields = _differing_fields(game, observation) if np.count_nonzero(mask) > 1 else []
    if fields and _DEPEND_ON_THE_RULES.issuperset(fields):
        raise InputError(
            f"this observation has the wrong `{fields[0]}` for its position by the agent's rules: "
            "load the agent with the env's rules, or with transfer=True if that is intended"
        )
