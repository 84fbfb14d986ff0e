"""Encodes a Snowman Dice state as one player's observation vector, and decodes that vector again.

Players are listed in seat order, starting with the observer. `rules.at` holds the index at which
each field starts. In a field's description, "over 5" means divided by 5.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dicegym.common.compiled.jit import Array, Record, jit_inline
from dicegym.common.compiled.simd import write_bits, write_scaled
from dicegym.envs.core.encoding import count_of, seat_after
from dicegym.envs.core.game import Field
from dicegym.envs.core.kernels import PLAYING, TERMINATED
from .rules import (
    ARROW,
    DICE,
    NUM_FACES,
    NUM_OBSERVED,
    PROBABILITIES,
    SNOWBALL,
    SPENT,
    WHOLE,
    WILD,
    face_at,
    loose_faces,
    points_at_stake,
)

OWN_DICE, THREATS = DICE * NUM_FACES, 4


def fields(players: int = 2, observe_rules: bool = True) -> list[Field]:
    """List the fields of the observation, in order."""
    meaning = f"1 over `distance` and over `points_to_win`, `topple`, {', '.join(PROBABILITIES)}"
    return [
        Field("own_dice", OWN_DICE, "for each own loose die, in order: its face, one-hot"),
        Field("height", WHOLE * players, "for each player and level: 1 if a die stands there"),
        Field("lowest_wild", WHOLE * players, "for each player and level: 1 for the lowest wild"),
        Field("loose", NUM_FACES * players, "for each player and face: loose dice, over 5"),
        Field("progress", players, "for each player: progress, over `distance`"),
        Field("points", players, "for each player: points, over `points_to_win` + 1"),
        Field("fetching", players, "for each player: 1 while a die is on the floor"),
        *([Field("rules", NUM_OBSERVED, meaning)] if observe_rules else []),
        Field(
            "threats",
            THREATS * players,
            "for each player, 1 or 0: holds the next piece or a wild, an arrow, a snowball; "
            "would win with this snowman",
            derived=True,
        ),
    ]


def observed_rules(rules: Mapping[str, Any]) -> list[float]:
    """Return the values of the field `rules`.

    `distance` and `points_to_win` are given as reciprocals. That keeps every value within [0, 1],
    so that the observation space is the same whatever values the rules have.
    """
    counts = [1 / rules["distance"], 1 / rules["points_to_win"]]
    return [*counts, *rules["topple"], *(rules[name] for name in PROBABILITIES)]


@jit_inline
def observe(state: Record, rules: Record, seat: int, out: Array) -> None:
    """Write the observation of `seat` into `out`, including `threats` if `out` has room for it."""
    at = rules.at
    faces, one_hot = loose_faces(state, seat), 0
    for place in range(DICE):
        one_hot |= 1 << (NUM_FACES * place + face_at(faces, place))
    one_hot &= (1 << (NUM_FACES * (DICE - state.height[seat]))) - 1  # Stacked dice are left out.
    write_bits(out, at.own_dice, one_hot, OWN_DICE)
    per_progress, per_point = 1 / rules.distance, 1 / (rules.points_to_win + 1)
    for offset in range(rules.num_players):
        player = seat_after(seat, offset, rules.num_players)
        wilds = int(np.int64(state.wilds[player]))
        write_bits(out, at.height + WHOLE * offset, (1 << state.height[player]) - 1, WHOLE)
        write_bits(out, at.lowest_wild + WHOLE * offset, wilds & -wilds, WHOLE)
        write_scaled(out, at.loose + NUM_FACES * offset, state.loose[player], DICE, NUM_FACES)
        out[at.progress + offset] = state.progress[player] * per_progress
        out[at.points + offset] = state.score[player] * per_point
        out[at.fetching + offset] = state.fetching[player]
        if len(out) > rules.raw_size:
            write_bits(out, at.threats + THREATS * offset, _threats(state, rules, player), THREATS)
    if rules.observe_rules:
        for index in range(NUM_OBSERVED):
            out[at.rules + index] = rules.observed_rules[index]


@jit_inline
def _threats(state: Record, rules: Record, player: int) -> int:
    """Return the four flags of a player's `threats` field, as bits."""
    height = state.height[player]
    builds = (height < WHOLE) & (state.loose[player, height] + state.loose[player, WILD] > 0)
    arrow, snowball = state.loose[player, ARROW] > 0, state.loose[player, SNOWBALL] > 0
    wins = state.score[player] + points_at_stake(state, player) >= rules.points_to_win
    return int(builds | (arrow << 1) | (snowball << 2) | (wins << 3))


@jit_inline
def decode_observation(observation: Array, rules: Record, state: Record) -> None:
    """Fill in `state` from an observation, with the observer in seat 0.

    Invalid numbers are clamped, so that every player always ends up with exactly five dice.
    """
    at = rules.at
    state.status = PLAYING
    for seat in range(rules.num_players):
        height = wilds = 0
        for level in range(WHOLE):
            height += observation[at.height + WHOLE * seat + level] > 0.5
            wilds |= (observation[at.lowest_wild + WHOLE * seat + level] > 0.5) << level
        state.height[seat] = height
        state.wilds[seat] = wilds & ((1 << height) - 1)
        left = DICE - height
        for face in range(SPENT):
            count = count_of(observation[at.loose + NUM_FACES * seat + face], DICE)
            state.loose[seat, face] = min(count, left)
            left -= state.loose[seat, face]
        state.loose[seat, SPENT] = left
        progress = count_of(observation[at.progress + seat], rules.distance)
        state.progress[seat] = min(progress, rules.distance - 1) if height == WHOLE else 0
        state.score[seat] = count_of(observation[at.points + seat], rules.points_to_win + 1)
        state.fetching[seat] = left > 0 and observation[at.fetching + seat] > 0.5


@jit_inline
def read_observation(observation: Array, rules: Record, state: Record) -> bool:
    """Decode an observation into `state`, and return whether that state can occur.

    Unlike `decode_observation`, this also recognizes a finished game. Scoring starts a new round,
    so all players in a finished game must have five spent dice.
    """
    decode_observation(observation, rules, state)
    starts_a_round = True
    for seat in range(rules.num_players):
        state.last_action[seat] = -1
        state.winners |= (state.score[seat] >= rules.points_to_win) << seat
        starts_a_round &= state.loose[seat, SPENT] == DICE and not state.fetching[seat]
    if state.winners:
        state.status = TERMINATED
    return starts_a_round or not state.winners
