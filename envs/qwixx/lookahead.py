"""Helpers with which agents and solvers try out Qwixx moves inside a kernel.

Kernels cannot allocate memory, so the caller passes `scratch`, an array of three states. The caller
puts the current state into `scratch[NOW]`. Each helper overwrites its own entry and returns that
entry, so a result is valid only until the next call of the same helper.
"""

from dicegym.common.compiled.bitsets import mask_bits
from dicegym.common.compiled.jit import Array, Record, jit_inline
from .rules import PASS, cross, legal_actions, play_color

NOW, AFTER_WHITE, AFTER_COLOR = range(3)
"""Indices into the `scratch` array."""


@jit_inline
def choices(state: Record, rules: Record, mask: Array) -> int:
    """Return the bit set of seat 0's actions that both `mask` and the rules allow.

    A user's mask may allow an illegal cross, which could overfill a row and index out of bounds.
    """
    return mask_bits(mask) & legal_actions(state, rules, 0)


@jit_inline
def after_white(scratch: Array, rules: Record, seat: int, action: int) -> Record:
    """Return the state after one seat's white action, if all other players pass."""
    scratch[AFTER_WHITE] = scratch[NOW]
    if action != PASS:
        cross(scratch[AFTER_WHITE], rules, seat, action)
    return scratch[AFTER_WHITE]


@jit_inline
def after_color(scratch: Array, rules: Record, before: Record, action: int) -> Record:
    """Return the state that follows `before` when the roller plays this color action."""
    scratch[AFTER_COLOR] = before
    play_color(scratch[AFTER_COLOR], rules, action)
    return scratch[AFTER_COLOR]
