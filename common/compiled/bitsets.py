"""Sets of small numbers, held as the bits of an integer."""

from numba.cpython.unsafe.numbers import trailing_zeros

from .jit import Array, jit_inline


@jit_inline
def lowest(members: int) -> int:
    """Return the lowest member of a set that is not empty."""
    index: int = trailing_zeros(members)
    return index


@jit_inline
def has(members: int, member: int) -> bool:
    return ((members >> member) & 1) == 1


@jit_inline
def only_if(condition: bool, members: int) -> int:
    """Return `members` if `condition` holds, and otherwise the empty set.

    This avoids a branch, which the processor could not predict when it depends on the dice.
    """
    return members & -int(condition)


@jit_inline
def without_lowest(members: int) -> int:
    return members & (members - 1)


@jit_inline
def mask_bits(mask: Array) -> int:
    """Convert an action mask to the set of its legal actions."""
    bits = 0
    for action in range(len(mask)):
        bits |= mask[action] << action
    return bits
