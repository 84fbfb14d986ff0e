"""Noticing that an agent is shown a game under other rules than it was loaded for.

Envs and matches compare the rules themselves. A user's own loop hands over only observations.
"""

import numpy as np

from dicegym.common.errors import InputError
from dicegym.common.jit import Array
from dicegym.envs.core.game import Game
from dicegym.envs.core.words import narrator_of

_FOLLOW_FROM_THE_RULES = ("scores", "legal", "skips", "progress", "points", "threats", "rules")


def check_observation(game: Game, observation: Array, mask: Array) -> None:
    """Refuse a true position that has other scores or moves than the game's rules give it.

    An observation that is no position at all, such as one with noise, is the user's own choice.
    """
    sizes = game.size("full"), game.size("raw")
    if mask.sum() < 2 or len(observation) not in sizes or not game.narrator:
        return
    seen, _ = game.observe(narrator_of(game).decode(observation), len(observation))
    if not (differs := np.abs(seen[0] - observation) > 1e-5).any():
        return
    fields = [name for name, place in game.layout("full").items() if differs[place].any()]
    if all(name in _FOLLOW_FROM_THE_RULES for name in fields):
        raise InputError(
            f"this observation has other `{fields[0]}` than the agent's rules give its position: "
            "load the agent with the env's rules, or with transfer=True if that is intended"
        )
