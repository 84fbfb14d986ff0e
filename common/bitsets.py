"""Sets of small numbers, held as the bits of an integer."""

from numba.cpython.unsafe.numbers import trailing_zeros

from .jit import Array, helper


@helper
def lowest(members: int) -> int:
    """The lowest member of a set of small numbers, held as the bits of an integer."""
    index: int = trailing_zeros(members)
    return index


@helper
def has(members: int, member: int) -> bool:
    return members >> member & 1 == 1


@helper
def without_lowest(members: int) -> int:
    return members & members - 1


@helper
def mask_bits(mask: Array) -> int:
    bits = 0
    for action in range(len(mask)):
        bits |= mask[action] << action
    return bits
