"""Exposes the random events of Qwixx to the simulator and to OpenSpiel's chance nodes.

The only random event of a step is the next roll. So the `chance` array, which holds a step's random
outcome, consists of six dice. A state whose dice have not been rolled yet has 0 for every die.
"""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from dicegym.common.compiled.jit import Array, Record, jit_inline
from dicegym.common.errors import InputError
from dicegym.envs.core.game import Game
from dicegym.envs.core.kernels import PLAYING
from dicegym.envs.search.chance import NO_CHANCE, Chance, ChanceNode, Outcomes, refuse_outside
from dicegym.envs.search.simulator_kernels import SimulatorKernels
from .game import Qwixx
from .position import NEEDS_SHEET
from .possible import read_observation
from .rules import PASS, WHITE, play
from .sheets import COLORS, COLUMNS, SHUFFLED, spell_rows

_PIPS = range(1, 7)
_DICE = [
    ChanceNode.uniform(f"{die} die", _PIPS) for die in ("first white", "second white", *COLORS)
]
_WHITE_PAIRS = list(itertools.combinations_with_replacement(_PIPS, 2))
_NUMBERS = range(2, 13)


@jit_inline
def _play_with(state: Record, rules: Record, actions: Array, dice: Array) -> None:
    """Play one phase. If that starts a new turn, use `dice` in place of the random roll."""
    play(state, rules, actions)
    if state.phase == WHITE and state.status == PLAYING:
        for die in range(6):
            state.dice[die] = dice[die]


@cache
def _rolls(removed: int) -> tuple[Array, Array]:
    """List the distinct rolls and their probabilities, given the bit set of `removed` colors.

    A removed die always shows 1. Rolls that differ only in the order of the white dice count as
    the same roll.
    """
    colored = [[1] if (removed >> color) & 1 else _PIPS for color in range(len(COLORS))]
    rolls = np.array(
        [(*white, *rest) for white in _WHITE_PAIRS for rest in itertools.product(*colored)], np.int8
    )
    ways = np.where(rolls[:, 0] == rolls[:, 1], 1, 2)
    return rolls, ways / ways.sum()


class QwixxChance(Chance):
    """Checks, applies and enumerates the rolls of Qwixx. `Chance` describes each method."""

    kernels = SimulatorKernels(Qwixx.kernels, _play_with, read_observation)
    rolls_first = True
    blank = np.zeros(len(_DICE), np.int8)
    max_outcomes = _NUMBERS.stop

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        # The roller crosses a cell or takes a penalty in every turn, which bounds the game's
        # length.
        turns = game.num_players * (PASS + game.rules["penalties_to_end"])
        self.max_steps, self.max_nodes = 2 * turns, 1 + PASS + len(_DICE) * turns

    def check(self, chance: Array) -> None:
        fits = (chance >= 1) & (chance <= 6) & (chance == np.floor(chance))
        refuse_outside(chance, fits, "a die from 1 to 6")

    def unrolled(self, records: Array) -> Array:
        unrolled: Array = records["dice"][:, 0] == 0
        return unrolled

    def roll(self, records: Array, rows: Array, chance: Array | np.random.Generator) -> None:
        if isinstance(chance, np.ndarray):
            records["dice"][rows] = chance[rows]
        else:
            records["dice"][rows] = chance.integers(1, 7, (len(rows), 6))

    def settle_position(self, record: Record, position: dict[str, Any]) -> None:
        if self.game.rules["sheet"] == SHUFFLED and position.get("sheet") is None:
            raise InputError(NEEDS_SHEET)
        if "dice" not in position and record["phase"] != WHITE:
            raise InputError("a position in the color phase needs its dice")
        if "dice" not in position:
            record["dice"] = 0

    def kinds(self, before: Array, actions: Array, after: Array) -> Array:
        """Return the bit set of removed dice after each step, or `NO_CHANCE` if no roll follows."""
        removed = self.game.rules_record["removed_dice"][after["closed"]].astype(np.int64)
        return np.where(self.unrolled(after), removed, NO_CHANCE)[:, None]

    def count_outcomes(self, kind: list[int]) -> int:
        return int(len(_WHITE_PAIRS) * 6 ** (len(COLORS) - kind[0].bit_count()))

    def list_outcomes(self, kind: list[int]) -> tuple[Array, Array]:
        return _rolls(kind[0])

    def start_by_nodes(self, outcomes: Outcomes) -> dict[str, Any]:
        players = self.game.num_players
        position: dict[str, Any] = {"sheets": [{}] * players}
        if players > 1:
            position["active"] = outcomes.of(ChanceNode.uniform("first roller", range(players)))
        if self.game.rules["sheet"] == SHUFFLED:
            numbers: list[int] = []
            for color in COLORS:
                unused = list(_NUMBERS)
                for column in range(1, COLUMNS):  # The last cell gets the number that remains.
                    numbers.append(
                        outcomes.of(ChanceNode.uniform(f"{color} cell {column}", unused))
                    )
                    unused.remove(numbers[-1])
                numbers += unused
            position["sheet"] = spell_rows(numbers)
        return position | {"dice": [outcomes.of(die) for die in _DICE]}

    def step_by_nodes(self, record: Record, actions: Sequence[int], outcomes: Outcomes) -> Array:
        return np.array([outcomes.of(die) for die in _DICE], np.int8)
