"""The chance nodes of Qwixx: the first roller, a shuffled sheet's numbers, and each die."""

from collections.abc import Sequence

from dicegym.common.jit import Array
from dicegym.envs.core.chance import Chance, ChanceNode
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.engine import Engine
from .rules import PASS, WHITE
from .sheets import COLORS, COLUMNS, SHUFFLED, spell_rows

_DICE = [
    ChanceNode.uniform(f"{die} die", range(1, 7))
    for die in ("first white", "second white", *COLORS)
]
_NUMBERS = range(2, 13)


class QwixxChance(Chance):
    max_outcomes = _NUMBERS.stop

    def __init__(self, config: EnvConfig) -> None:
        self.engine = Engine(config, 1)
        self._rules = config.game.rules
        # In each turn the roller crosses a cell or takes a penalty.
        turns = self.engine.num_players * (PASS + self._rules["penalties_to_end"])
        self.max_steps, self.max_nodes = 2 * turns, 1 + PASS + len(_DICE) * turns

    def start(self, outcomes: Sequence[int]) -> ChanceNode | None:
        players, left = self.engine.num_players, list(outcomes)
        if players > 1 and not left:
            return ChanceNode.uniform("first roller", range(players))
        position = {"sheets": [{}] * players, "active": left.pop(0) if players > 1 else 0}
        if self._rules["sheet"] == SHUFFLED:
            numbers: list[int] = []
            for color in COLORS:
                unused = list(_NUMBERS)
                for column in range(1, COLUMNS):  # The last cell gets the number that remains.
                    if not left:
                        return ChanceNode.uniform(f"{color} cell {column}", unused)
                    numbers.append(left.pop(0))
                    unused.remove(numbers[-1])
                numbers += unused
            position["sheet"] = spell_rows(numbers)
        if len(left) < len(_DICE):
            return _DICE[len(left)]
        self.engine.reset(0, {"position": {**position, "dice": left}})
        return None

    def step(self, actions: Array, outcomes: Sequence[int]) -> ChanceNode | None:
        engine = self.engine
        engine.step(actions, engine.all_env_ids)
        if engine.out.terminated[0] or engine.states["phase"][0] != WHITE:
            return None
        if len(outcomes) < len(_DICE):
            return _DICE[len(outcomes)]
        engine.states["dice"][0] = outcomes
        engine.write_observations(engine.all_env_ids)
        return None
