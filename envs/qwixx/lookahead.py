"""Trying out moves of Qwixx on scratch games."""

from dicegym.common.bitsets import mask_bits
from dicegym.common.jit import Array, Record, jit_inline
from .rules import PASS, cross, legal_actions, play_color

NOW, AFTER_WHITE, AFTER_COLOR = range(3)
"""Places in the scratch array."""


@jit_inline
def choices(state: Record, rules: Record, mask: Array) -> int:
    """What both the mask and the rules allow seat 0. Any other cross could overfill a row."""
    return mask_bits(mask) & legal_actions(state, rules, 0)


@jit_inline
def after_white(scratch: Array, rules: Record, seat: int, action: int) -> Record:
    """The game after one seat's white choice, with everyone else passing."""
    scratch[AFTER_WHITE] = scratch[NOW]
    if action != PASS:
        cross(scratch[AFTER_WHITE], rules, seat, action)
    return scratch[AFTER_WHITE]


@jit_inline
def after_color(scratch: Array, rules: Record, before: Record, action: int) -> Record:
    scratch[AFTER_COLOR] = before
    play_color(scratch[AFTER_COLOR], rules, action)
    return scratch[AFTER_COLOR]
