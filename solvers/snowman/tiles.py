"""The SIMD data layout for computing a best response in Snowman.

The *agent* is the player with the fixed policy, and the *responder* plays against it. A *tile* is a
group of 16 responder states that are backed up together, one in each SIMD lane. The options of a
tile's states are lined up in *slots*, so that one vector operation tries one option in every lane.
"""

from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.bitsets import has
from dicegym.common.compiled.jit import Array, kernel
from dicegym.common.compiled.vectors import SIMD_WIDTH, aligned_zeros
from dicegym.envs.snowman import rules as r
from .states import MAX_OPTIONS, Moves, PlayerStates

WAIT, FLICK, PLAIN = range(3)
"""Indices of a tile's slots. The slots from `PLAIN` on hold all other options."""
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
    """0 if the lane's state may take the slot's option, and otherwise `_BARRED`."""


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


def arrange_in_tiles(moves: Moves, groups: list[Array]) -> tuple[Array, list[Array]]:
    """Return the state in each tile and lane, and the indices of each group's tiles."""
    lanes: list[Array] = []
    numbers = []
    for group in groups:
        # Sort by the number of options, so that the states of a tile need about as many slots.
        alike = group[np.argsort(-moves.counts[group, 0], kind="stable")]
        rows = np.pad(alike, (0, -len(alike) % SIMD_WIDTH), "edge").reshape(-1, SIMD_WIDTH)
        numbers.append(np.arange(len(lanes), len(lanes) + len(rows)))
        lanes += list(rows)
    return np.array(lanes), numbers


def make_tiles(moves: Moves, states: Array, allowed: Array | bool = True) -> Tiles:
    """Line up the options of each tile's `states` in slots.

    `allowed[state, option]` leaves options out. Every state keeps at least one plain option.
    """
    is_legal = np.arange(MAX_OPTIONS) < moves.counts[:, 1:]
    waits, flicks = moves.options["waits"], moves.options["flicks"]
    is_plain, is_allowed = is_legal & ~waits & ~flicks, is_legal & allowed
    counts = np.maximum((is_plain & is_allowed).sum(1), 1)
    allowed_first = np.lexsort((~is_allowed, ~is_plain), axis=1)
    # A state with fewer plain options than the tile has slots repeats its last one.
    repeated = np.minimum(np.arange(counts.max()), counts[:, None] - 1)
    plain = np.take_along_axis(allowed_first, repeated, 1)
    picks = np.column_stack([waits.argmax(1), flicks.argmax(1), plain])
    barred = np.zeros(picks.shape, np.float32)
    barred[~(waits & is_allowed).any(1), WAIT] = _BARRED
    barred[~(flicks & is_allowed).any(1), FLICK] = _BARRED

    def by_lane(table: Array) -> Array:
        return np.ascontiguousarray(table[states].transpose(0, 2, 1))

    after, after_hit, hit_prob, action = (
        by_lane(np.take_along_axis(moves.options[field], picks, 1))
        for field in ("after", "after_hit", "hit_prob", "action")
    )
    slots = PLAIN + counts[states].max(1)
    return Tiles(states, slots, after, after_hit, hit_prob, action.astype("f4"), by_lane(barred))


def afterstates_of(tiles: Tiles, numbers: Array) -> Array:
    """Return the responder's afterstates whose values a backup of some tiles needs."""
    return np.union1d(tiles.after[numbers, FLICK:], tiles.after_hit[numbers, FLICK : PLAIN + 1])


@kernel
def mark_played(states: Array, actions: Array, option_of: Array, is_played: Array) -> None:
    """Mark the options that each of the responder's states takes against any state of the agent.

    `states` is `Tiles.states`, and `actions[tile, agent's state, lane]` is the responder's action.
    """
    for tile, own in enumerate(states):
        for lane, state in enumerate(own):
            bits = 0
            for action in actions[tile, :, lane]:
                bits |= 1 << int(action)
            for action, option in enumerate(option_of[state]):
                is_played[state, option] |= has(bits, action)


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
            aligned_zeros(count, options * SIMD_WIDTH),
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
