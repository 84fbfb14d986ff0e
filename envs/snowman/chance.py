"""Exposes the random events of Snowman Dice to the simulator and to OpenSpiel's chance nodes.

The `chance` array holds the random outcomes of one step, with one row for each seat. A row has five
faces, for the dice that the seat may throw, and then two uniform random numbers. The first number
decides the action's own random event, such as a hit or a fumble. The second number decides whether
a die falls off the table.
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from dicegym.common.compiled.jit import Array, Record
from dicegym.envs.core.game import Game
from dicegym.envs.search.chance import Chance, ChanceNode, Outcomes, refuse_outside
from dicegym.envs.search.simulator_kernels import SimulatorKernels
from . import rules as r
from .draws import CHANCE_COLUMNS, OFF_TABLE, SUCCESS, column_of
from .game import Snowman
from .observation import read_observation

_UNIFORM = {True: 0.0, False: np.nextafter(1, 0)}
"""The uniform numbers that make an event happen (`True`) or not happen (`False`).

They cannot override a probability of exactly 0 or 1.
"""


@cache
def throws(dice: int) -> dict[tuple[int, ...], float]:
    """Return the probability of each result of throwing this many dice.

    The dice are interchangeable, so a result is a sorted tuple of faces.
    """
    ways = Counter(tuple(sorted(roll)) for roll in itertools.product(range(6), repeat=dice))
    return {faces: ways[faces] / 6**dice for faces in sorted(ways)}


@cache
def _throw_node(seat: int, dice: int) -> ChanceNode:
    """Return the chance node of a throw. An outcome is the sorted faces as digits in base 6."""
    rolls = {int("".join(map(str, faces)), 6): faces for faces in throws(dice)}
    probs = [(outcome, throws(dice)[faces]) for outcome, faces in rolls.items()]
    names = {outcome: " ".join(r.FACES[f] for f in faces) for outcome, faces in rolls.items()}
    return ChanceNode(f"player_{seat} throws", probs, names)


def _thrown_places(action: int, drops_one: bool) -> list[int]:
    """List the indices of the loose dice that get a new face from this action.

    If `drops_one` is true, the first die that the action picks falls off the table and is left out.
    """
    picked = action if action <= r.REROLL_ALL else 0
    return [place for place in range(r.DICE) if (picked >> place) & 1][drops_one:]


def _either(prob: float) -> list[tuple[bool, float]]:
    """List the pairs (whether the event happens, probability), except any of probability 0."""
    return [(happens, p) for happens, p in ((False, 1 - prob), (True, prob)) if p > 0]


@cache
def _seats_outcomes(action: int, success: float, off_table: float) -> tuple[Array, Array]:
    """List the distinct rows of `chance` that one seat's action can get, with probabilities."""
    rows, probabilities = [], []
    for (succeeds, p), (drops, q) in itertools.product(_either(success), _either(off_table)):
        places = _thrown_places(action, drops)
        for faces, prob in throws(len(places)).items():
            rows.append(row := np.array([0] * r.DICE + [_UNIFORM[succeeds], _UNIFORM[drops]]))
            row[places] = faces
            probabilities.append(p * q * prob)
    return np.array(rows), np.array(probabilities)


class SnowmanChance(Chance):
    """Checks and enumerates the random events of a tick. `Chance` describes each method."""

    kernels = SimulatorKernels(Snowman.kernels, r.play_with, read_observation)
    decorations = ("events",)
    max_outcomes = 6**r.DICE

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self.blank = np.zeros((game.num_players, CHANCE_COLUMNS))
        self.max_steps = game.rules["max_cycles"]
        self.max_nodes = 2 * game.num_players * self.max_steps

    def check(self, chance: Array) -> None:
        is_face = np.arange(CHANCE_COLUMNS) < r.DICE
        is_whole = (chance <= 5) & (chance == np.floor(chance))
        refuse_outside(chance, ~is_face | ((chance >= 0) & is_whole), "a face from 0 to 5")
        refuse_outside(chance, is_face | ((chance >= 0) & (chance < 1)), "a number in [0, 1)")

    def _risks(self, actions: Sequence[int], seat: int, height: int) -> tuple[str, float, float]:
        """Describe the two random events of a seat's action.

        Returns:
            The name of the action's own event, that event's probability, and the probability that a
            die falls off the table.
        """
        rules, action = self.game.rules, actions[seat]
        if r.is_flick(action):
            moves = r.is_push(actions[r.flick_target(action, seat, len(actions))])
            return "hits", rules["hit_moving" if moves else "hit_standing"], rules["flick_off"]
        if r.is_push(action):
            return "topples", rules["topple"][action - r.PUSH], 0
        if action in (r.BUILD, r.BUILD_WILD):
            return "fumbles", rules["fumble"] if height else 0, 0
        if action == r.FETCH:
            return "fetches the die", rules["fetch"], 0
        return "", 0, rules["throw_off"] if r.WAIT < action <= r.REROLL_ALL else 0

    def kinds(self, before: Array, actions: Array, after: Array) -> Array:
        """Describe each step by every seat's action, and by whether each seat has a stack."""
        return np.hstack([actions, before["height"][:, : actions.shape[1]] > 0])

    def _by_seat(self, kind: list[int]) -> list[tuple[Array, Array]]:
        """For one row of `kinds`, list each seat's rows of `chance` and their probabilities."""
        actions, heights = kind[: len(kind) // 2], kind[len(kind) // 2 :]
        return [
            _seats_outcomes(action, *self._risks(actions, seat, heights[seat])[1:])
            for seat, action in enumerate(actions)
        ]

    def count_outcomes(self, kind: list[int]) -> int:
        return math.prod(len(rows) for rows, _ in self._by_seat(kind))

    def list_outcomes(self, kind: list[int]) -> tuple[Array, Array]:
        tables = self._by_seat(kind)
        picks = np.indices([len(rows) for rows, _ in tables]).reshape(len(tables), -1)
        chance = np.empty((picks.shape[1], *self.blank.shape))
        probabilities = np.ones(len(chance))
        for seat, (rows, probs) in enumerate(tables):
            chance[:, seat] = rows[picks[seat]]
            probabilities *= probs[picks[seat]]
        return chance, probabilities

    def start_by_nodes(self, outcomes: Outcomes) -> dict[str, Any]:
        return {"players": [{"loose": ["spent"] * r.DICE}] * self.game.num_players}

    def step_by_nodes(self, record: Record, actions: Sequence[int], outcomes: Outcomes) -> Array:
        """Build one tick's `chance` array from the outcomes of chance nodes.

        The nodes are visited in the order in which the rules resolve the actions: first the flicks,
        and then the other actions of the players who were not hit.
        """
        chance, was_hit = self.blank.copy(), set()

        def happens(seat: int, purpose: int, event: str, prob: float) -> bool:
            probs = [(0, 1 - prob), (1, prob)]
            node = ChanceNode(f"player_{seat} {event}", probs, {0: "no", 1: "yes"})
            happened = bool(outcomes.of(node) if 0 < prob < 1 else prob)
            chance[seat, column_of(purpose)] = _UNIFORM[happened]
            return happened

        for seat in sorted(range(len(actions)), key=lambda seat: not r.is_flick(actions[seat])):
            action = actions[seat]
            if seat in was_hit and not r.is_flick(action):
                continue
            event, success, off_table = self._risks(actions, seat, record["height"][seat])
            if happens(seat, SUCCESS, event, success) and r.is_flick(action):
                was_hit.add(r.flick_target(action, seat, len(actions)))
            drops_one = happens(seat, OFF_TABLE, "drops a die", off_table)
            if places := _thrown_places(action, drops_one):
                digits = outcomes.of(_throw_node(seat, len(places)))
                chance[seat, places] = [digits // 6**place % 6 for place in range(len(places))]
        return chance
