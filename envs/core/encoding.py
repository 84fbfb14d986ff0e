"""Arithmetic that the games' observations share."""

from dicegym.common.compiled.jit import jit_inline


@jit_inline
def seat_after(seat: int, offset: int, players: int) -> int:
    """Return `(seat + offset) % players`, without the slow division."""
    return seat + offset - players if seat + offset >= players else seat + offset


@jit_inline
def count_of(fraction: float, scale: int) -> int:
    """Recover a count from its observed value, `count / scale`.

    The result lies between 0 and `scale`, whatever the input is.
    """
    return int(min(fraction, 1.0) * scale + 0.5) if fraction > 0 else 0
