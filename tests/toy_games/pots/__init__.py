"""Pots: a die is rolled twelve times, and each player may add three of the rolls to their pot.

In version 1 a six is worth nothing. Both versions have the same state and rules records.
"""

from dicegym.envs.core.registry import GameSpec
from dicegym.registration import register

register(
    GameSpec("pots", 0, f"{__name__}.game:Pots", f"{__name__}.v0", {"dicegym/Pots-v0": {}}),
    GameSpec("pots", 1, f"{__name__}.game:PotsV1", f"{__name__}.v1", {"dicegym/Pots-v1": {}}),
)
