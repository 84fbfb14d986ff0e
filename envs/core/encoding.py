"""Arithmetic that the games' observations share."""

from dicegym.common.jit import jit_inline


@jit_inline
def seat_after(seat: int, offset: int, players: int) -> int:
    """`(seat + offset) % players`, without the slow division."""
    return seat + offset - players if seat + offset >= players else seat + offset


@jit_inline
def count_of(fraction: float, scale: int) -> int:
    """The count that is observed as `count / scale`. Nonsense gives a count in range too."""
    return int(min(fraction, 1.0) * scale + 0.5) if fraction > 0 else 0
