"""Encodes a Qwixx state as one player's observation vector, and decodes that vector again.

The *raw* fields describe the state. The *derived* fields are features computed from the state. They
come after the raw fields, and are written only if the output array is long enough. Players are
listed in turn order, starting with the observer. `rules.at` holds the index at which each field
starts. In a field's description, "over 11" means divided by 11, and a "candidate" is a cell that
the dice offer (see `candidates`).
"""

import numpy as np

from dicegym.common.compiled.bitsets import has, only_if
from dicegym.common.compiled.jit import Array, Record, jit_inline
from dicegym.common.compiled.simd import write_bits, write_scaled
from dicegym.envs.core.encoding import count_of, seat_after
from dicegym.envs.core.game import Field, make_rules_dtype
from dicegym.envs.core.kernels import PLAYING
from dicegym.envs.qwixx.variants.variant_observation import (
    decode,
    observe_candidates,
    observe_raw,
    observe_rows,
)
from dicegym.envs.qwixx.variants.variant_rules import in_variants
from .candidates import ALL_CANDIDATES, SKIP_SCALE, Sets, write_skips
from .rules import COLOR, RULES, WHITE, color_cells, open_cells, white_cells
from .sheets import COLUMNS, ROWS
from .variants import variant_observation

MOST_CROSSES = COLUMNS + 1
SCORE_SCALE = 100


def fields(players: int = 1, scores: tuple[int, int] = (0, 0)) -> list[Field]:
    """List the classic game's fields. `scores` is the lowest and the highest possible score."""
    low, high = (float(np.float32(score * (1 / SCORE_SCALE))) for score in scores)
    return [
        Field("used", ROWS * players, "for each player and row: columns used up, over 11"),
        Field("crosses", ROWS * players, "for each player and row: crosses and lock, over 12"),
        Field("penalties", players, "for each player: penalties, over `penalties_to_end`"),
        Field("scores", players, "for each player: score, over 100", low=low, high=high),
        Field("active", players, "for each player: 1 for the roller"),
        Field("closed", ROWS, "for each row: 1 if it is closed"),
        Field("dice", 6, "white, white, red, yellow, green, blue: pips over 6, or 0 if removed"),
        Field("color_phase", 1, "1 in the color phase"),
        Field("active_marked", 1, "1 if the roller has crossed in this turn"),
        Field("legal", ALL_CANDIDATES, "for each row and candidate: 1 if legal", derived=True),
        Field(
            "skips",
            ALL_CANDIDATES,
            "for each row and candidate: cells it would skip, over 4",
            derived=True,
            high=(COLUMNS - 1) / SKIP_SCALE,
        ),
    ]


RULES_DTYPE = make_rules_dtype(
    [*(field.name for field in fields()), *variant_observation.field_names()],
    [*RULES, *variant_observation.RULES],
)


@jit_inline
def _observe_classic(state: Record, rules: Record, seat: int, out: Array) -> None:
    """Write the observation of `seat` in the classic game."""
    if len(out) > rules.raw_size:
        sets = _candidates(state, rules, seat)
        write_skips(out, sets, open_cells(state, rules, seat), rules.at.legal, rules.at.skips)
    _observe_classic_raw(state, rules, seat, out)


@jit_inline
def _observe_classic_raw(state: Record, rules: Record, seat: int, out: Array) -> None:
    """Write the raw fields that all variants share."""
    at = rules.at
    most_penalties = np.float32(rules.penalties_to_end)
    for offset in range(rules.num_players):
        player = seat_after(seat, offset, rules.num_players)
        write_scaled(out, at.used + ROWS * offset, state.free[player], COLUMNS, ROWS)
        write_scaled(out, at.crosses + ROWS * offset, state.crosses[player], MOST_CROSSES, ROWS)
        out[at.penalties + offset] = np.float32(state.penalties[player]) / most_penalties
        out[at.scores + offset] = np.float32(state.score[player]) / np.float32(SCORE_SCALE)
        out[at.active + offset] = player == state.active
    write_bits(out, at.closed, state.closed, ROWS)
    write_scaled(out, at.dice, state.dice, 6, 6)
    for color in range(4 if state.closed else 0):
        out[at.dice + 2 + color] *= np.float32(not has(rules.removed_dice[state.closed], color))
    out[at.color_phase] = state.phase == COLOR
    out[at.active_marked] = state.active_marked


@in_variants(_observe_classic)
def observe(state: Record, rules: Record, seat: int, out: Array) -> None:
    """Write the observation of `seat` into `out`."""
    if len(out) > rules.raw_size:
        sets = _candidates(state, rules, seat)
        write_skips(out, sets, open_cells(state, rules, seat), rules.at.legal, rules.at.skips)
        observe_candidates(state, rules, seat, sets, out)
        observe_rows(state, rules, seat, out)
    _observe_classic_raw(state, rules, seat, out)
    observe_raw(state, rules, seat, out)


@jit_inline
def _candidates(state: Record, rules: Record, seat: int) -> Sets:
    """Return the three sets of cells that the dice offer `seat` in this turn.

    The first set is for the white sum. The others are for each white die plus a colored die.
    """
    reachable = only_if(state.status == PLAYING, open_cells(state, rules, seat))
    as_roller = only_if(seat == state.active, reachable)
    return (
        only_if(state.phase == WHITE, reachable & white_cells(state, rules)),
        as_roller & color_cells(state, rules, 0),
        as_roller & color_cells(state, rules, 1),
    )


@jit_inline
def _decode_classic(observation: Array, rules: Record, state: Record) -> None:
    """Decode the fields that all variants share, clamping invalid numbers to a safe range."""
    at = rules.at
    state.status = PLAYING
    state.winners = state.active = state.closed = 0
    for seat in range(rules.num_players):
        penalties = count_of(observation[at.penalties + seat], rules.penalties_to_end)
        state.penalties[seat] = penalties
        state.score[seat] = -rules.penalty_points * penalties
        for row in range(ROWS):
            crosses = count_of(observation[at.crosses + ROWS * seat + row], MOST_CROSSES)
            free = count_of(observation[at.used + ROWS * seat + row], COLUMNS)
            state.free[seat, row] = free
            state.crosses[seat, row] = min(crosses, free + (free == COLUMNS))
            state.score[seat] += rules.row_points[crosses]
        if observation[at.active + seat] > 0.5:
            state.active = seat
    for row in range(ROWS):
        state.closed |= (observation[at.closed + row] > 0.5) << row
    for die in range(6):
        state.dice[die] = max(count_of(observation[at.dice + die], 6), 1)
    state.phase = COLOR if observation[at.color_phase] > 0.5 else WHITE
    state.active_marked = observation[at.active_marked] > 0.5


@in_variants(_decode_classic)
def decode_observation(observation: Array, rules: Record, state: Record) -> None:
    """Fill in `state` from an observation, with the observer in seat 0.

    An observation does not show which cells were crossed, so `state.crossed` is left as it is.
    """
    _decode_classic(observation, rules, state)
    decode(observation, rules, state)
