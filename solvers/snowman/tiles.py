"""The responder's states in tiles of one state to a SIMD lane, and the policy that they face."""

from typing import NamedTuple

import numpy as np

from dicegym.common.jit import Array, kernel
from dicegym.common.vectors import SIMD_WIDTH
from dicegym.envs.snowman import rules as r
from .states import MAX_OPTIONS, OPTION, Moves, States

FLICK, PLAIN = 0, 1
"""A tile's slots: flicking, then the plain options. Waiting is the last one."""
NEGLIGIBLE = 1e-9
_BARRED = -4  # Added to an option's value, it is below any other.


class Tiles(NamedTuple):
    """The arrays of options are indexed by tile, slot and lane."""

    states: Array
    """By tile and lane. The last tile of a group repeats a state."""
    slots: Array
    after: Array
    after_hit: Array
    hit_prob: Array
    action: Array
    barred: Array
    """0 where the state has the option."""


def in_sweep_order(states: States) -> list[Array]:
    """Groups of states, so that most moves lead to an earlier group.

    Stages run from the Pole backwards. In each, those who can advance go first, since a good
    reroll leads to them, and those who have to fetch a die go last.
    """
    actions = states.moves.options["action"]
    advances = ((actions >= r.BUILD) & (actions < r.FLICK)).any(1)
    kinds = np.where([player.fetching for player in states.players], 2, ~advances)
    groups = (stage[kinds[stage] == kind] for stage, _ in states.stages() for kind in range(3))
    return [group for group in groups if len(group)]


def make_tiles(moves: Moves, groups: list[Array]) -> tuple[Tiles, list[tuple[Array, Array]]]:
    """The tiles, and for each group its tiles' numbers and the afterstates that they need."""
    lanes: list[Array] = []
    numbers = []
    for group in groups:
        alike = group[np.argsort(-moves.counts[group, 0], kind="stable")]
        rows = np.pad(alike, (0, -len(alike) % SIMD_WIDTH), "edge").reshape(-1, SIMD_WIDTH)
        numbers.append(np.arange(len(lanes), len(lanes) + len(rows)))
        lanes += list(rows)
    states = np.array(lanes)
    options = np.zeros((len(states), MAX_OPTIONS + 2, SIMD_WIDTH), OPTION)
    barred, slots = np.zeros(options.shape, np.float32), []
    for tile, own in enumerate(states):
        waits, (unarmed, armed) = moves.options["waits"][own, 0], moves.counts[own].T
        plain = np.minimum(np.arange((unarmed - waits).max())[:, None] + waits, unarmed - 1)
        picks = np.vstack([armed - 1, plain, np.zeros_like(armed)])
        options[tile, : len(picks)] = moves.options[own, picks]
        barred[tile, [FLICK, len(picks) - 1]] = np.where([armed > unarmed, waits], 0, _BARRED)
        slots.append(len(picks))
    after, after_hit, hit_prob, action = (options[name].copy() for name in OPTION.names[:4])  # type: ignore[index]
    tiles = Tiles(states, np.array(slots), after, after_hit, hit_prob, action.astype("f4"), barred)
    moving = np.where(options["waits"], after_hit, after)
    return tiles, [(each, np.union1d(moving[each], after_hit[each])) for each in numbers]


class TiledPolicy(NamedTuple):
    """For each tile, lists that run through the agent's states in `order`.

    They hold only the options that the agent ever plays against a state of the tile, so a
    deterministic agent costs far less than one that mixes.
    """

    order: Array
    options: Array
    probs: Array
    """`SIMD_WIDTH` numbers for each entry of `options`."""
    option_starts: Array
    afterstates: Array
    """Those that the options lead to, each listed for the first state that needs it."""
    afterstate_starts: Array
    is_listed: Array

    @classmethod
    def empty(cls, moves: Moves, tiles: Tiles, order: Array) -> "TiledPolicy":
        count, options = len(tiles.states), moves.counts[:, 1].sum()
        return cls(
            order,
            np.empty((count, options), np.uint8),
            np.empty((count, options * SIMD_WIDTH), np.float32),
            np.zeros((count, len(order) + 1), np.uint32),
            np.empty((count, len(moves.starts)), np.uint32),
            np.zeros((count, len(order) + 1), np.uint32),
            np.zeros((count, len(moves.starts)), bool),
        )


@kernel
def sum_by_option(weights: Array, masks: Array, option_of: Array, probs: Array) -> None:
    """From the actions' weights to `probs[option, row]`. An illegal action counts as option 0."""
    for row in range(len(masks)):
        total = np.float32(0)
        for action in range(masks.shape[1]):
            total += weights[row, action]
        least, scale = NEGLIGIBLE * total, 1 / total
        for action in range(masks.shape[1]):
            if weights[row, action] > least:
                probs[option_of[action] * masks[row, action], row] += weights[row, action] * scale


@kernel
def append_state(policy: TiledPolicy, moves: Moves, place: int, probs: Array) -> None:
    """Add the agent's state `order[place]`. `probs` has a column for each lane of each tile."""
    for tile in range(len(policy.options)):
        entry, listed = policy.option_starts[tile, place], policy.afterstate_starts[tile, place]
        for option in range(len(probs)):
            lanes, is_played = probs[option, tile * SIMD_WIDTH :], False
            for lane in range(SIMD_WIDTH):
                is_played |= lanes[lane] > 0
            if not is_played:
                continue
            policy.options[tile, entry], kept = option, policy.probs[tile, entry * SIMD_WIDTH :]
            for lane in range(SIMD_WIDTH):
                kept[lane] = lanes[lane]
            entry += 1
            effect = moves.options[policy.order[place], option]
            for after in (effect.after, effect.after_hit):
                if not policy.is_listed[tile, after]:
                    policy.is_listed[tile, after], policy.afterstates[tile, listed] = True, after
                    listed += 1
        policy.option_starts[tile, place + 1] = entry
        policy.afterstate_starts[tile, place + 1] = listed
