"""The SIMD data layout for computing a best response in Snowman.

The *agent* is the player with the fixed policy, and the *responder* plays against it. A *tile* is a
group of 16 responder states that are backed up together, one in each SIMD lane. The options of a
tile's states are lined up in *slots*, so that one vector operation tries one option in every lane.
"""

from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array, kernel
from dicegym.common.compiled.vectors import SIMD_WIDTH
from dicegym.envs.snowman import rules as r
from .states import MAX_OPTIONS, OPTION, Moves, PlayerStates

FLICK, PLAIN = 0, 1
"""Indices of a tile's slots. Slot 0 is flicking, and the last slot is waiting. The slots from
`PLAIN` up to the last hold all other options."""
NEGLIGIBLE = 1e-9
"""Action probabilities below this count as 0."""
_BARRED = -4  # Added to the value of an option that a state lacks, so that it is never the best.


class Tiles(NamedTuple):
    """The responder's states and their options, arranged in tiles.

    The arrays from `after` on are indexed by tile, slot and lane. The first four of them hold the
    `OPTION` fields of the same names.
    """

    states: Array
    """The state in each tile and lane. A group's last tile is padded by repeating a state."""
    slots: Array
    """The number of slots that each tile uses."""
    after: Array
    after_hit: Array
    hit_prob: Array
    action: Array
    barred: Array
    """0 if the lane's state has the slot's option, and otherwise `_BARRED`."""


def in_sweep_order(states: PlayerStates) -> list[Array]:
    """Return groups of states, ordered so that most moves lead to an earlier group.

    A Gauss-Seidel sweep converges faster in that order. The stages run from the Pole backwards.
    Within a stage, the states that can build or push come first, because a good reroll leads to
    them. The states that must fetch a die come last.
    """
    actions = states.moves.options["action"]
    advances = ((actions >= r.BUILD) & (actions < r.FLICK)).any(1)
    kinds = np.where([player.fetching for player in states.players], 2, ~advances)
    groups = (stage[kinds[stage] == kind] for stage, _ in states.stages() for kind in range(3))
    return [group for group in groups if len(group)]


def make_tiles(moves: Moves, groups: list[Array]) -> tuple[Tiles, list[tuple[Array, Array]]]:
    """Arrange each group of states in tiles.

    Return the tiles, and for each group the indices of its tiles and the afterstates that they use.
    """
    lanes: list[Array] = []
    numbers = []
    for group in groups:
        # Sort by the number of options, so that the states of a tile need about as many slots.
        alike = group[np.argsort(-moves.counts[group, 0], kind="stable")]
        rows = np.pad(alike, (0, -len(alike) % SIMD_WIDTH), "edge").reshape(-1, SIMD_WIDTH)
        numbers.append(np.arange(len(lanes), len(lanes) + len(rows)))
        lanes += list(rows)
    states = np.array(lanes)
    options = np.zeros((len(states), MAX_OPTIONS + 2, SIMD_WIDTH), OPTION)
    barred, slots = np.zeros(options.shape, np.float32), []
    for tile, own in enumerate(states):
        waits, (without_flick, with_flick) = moves.options["waits"][own, 0], moves.counts[own].T
        # A state with fewer plain options than the tile has slots repeats its last one.
        plain = np.minimum(
            np.arange((without_flick - waits).max())[:, None] + waits, without_flick - 1
        )
        picks = np.vstack([with_flick - 1, plain, np.zeros_like(with_flick)])
        options[tile, : len(picks)] = moves.options[own, picks]
        barred[tile, [FLICK, len(picks) - 1]] = np.where(
            [with_flick > without_flick, waits], 0, _BARRED
        )
        slots.append(len(picks))
    after, after_hit, hit_prob, action = (options[name].copy() for name in OPTION.names[:4])  # type: ignore[index]
    tiles = Tiles(states, np.array(slots), after, after_hit, hit_prob, action.astype("f4"), barred)
    moving = np.where(options["waits"], after_hit, after)
    return tiles, [(each, np.union1d(moving[each], after_hit[each])) for each in numbers]


class TiledPolicy(NamedTuple):
    """The agent's policy against each tile, as lists that run through the agent's states.

    The lists hold only the options that the agent plays against at least one state of the tile. So
    a deterministic agent costs far less time and memory than an agent that mixes. All arrays but
    `order` are indexed by tile first.
    """

    order: Array
    """The agent's states in sweep order. An index into this array is called a *place*."""
    options: Array
    """The options that the agent plays, place after place."""
    probs: Array
    """For each entry of `options`, a vector of its probability against each lane's state."""
    option_starts: Array
    """Where the entries of each place start in `options`."""
    afterstates: Array
    """The afterstates that the options lead to, each listed at the first place that needs it."""
    afterstate_starts: Array
    """Where the entries of each place start in `afterstates`."""
    is_listed: Array
    """For each afterstate, whether it is in `afterstates` already."""

    @classmethod
    def empty(cls, moves: Moves, tiles: Tiles, order: Array) -> "TiledPolicy":
        """Allocate enough room for an agent that plays every option."""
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
    """Normalize each row of action weights, and add the probabilities into `probs[option, row]`.

    The weight of an illegal action goes to option 0. That is waiting wherever there is a choice,
    which is what the env does with an illegal action.
    """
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
    """Append the agent's policy in its state `policy.order[place]` to the lists of every tile.

    `probs` has a row for each option, and a column for each lane of each tile.
    """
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
