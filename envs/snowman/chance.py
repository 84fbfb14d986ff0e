"""The chance nodes of Snowman Dice: the draws that the rules ask for, in their order."""

import copy
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from dicegym.common.jit import Array
from dicegym.envs.core.chance import Chance, ChanceNode
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.engine import Engine
from . import rules as r
from .draws import EVENTS_PER_SEAT, OFF_TABLE, THROW, script_fields

_SCRIPTED_STATE = np.dtype(
    [*((name, r.STATE[name]) for name in r.STATE.names or ()), *script_fields(r.MAX_PLAYERS)],
    align=True,
)


@cache
def _throw(seat: int, dice: int) -> ChanceNode:
    """Thrown dice are all alike. An outcome is their sorted faces, as digits in base 6."""
    ways = Counter(tuple(sorted(roll)) for roll in itertools.product(range(6), repeat=dice))
    rolls = {int("".join(map(str, faces)), 6): faces for faces in sorted(ways)}
    probs = [(outcome, ways[faces] / 6**dice) for outcome, faces in rolls.items()]
    names = {outcome: " ".join(r.FACES[f] for f in faces) for outcome, faces in rolls.items()}
    return ChanceNode(f"player_{seat} throws", probs, names)


def _event(action: int, purpose: int) -> str:
    if purpose == OFF_TABLE:
        return "drops a die"
    if r.is_push(action):
        return "topples"
    if r.is_flick(action):
        return "hits"
    return "fetches the die" if action == r.FETCH else "fumbles"


class SnowmanChance(Chance):
    max_outcomes = 6**r.DICE

    def __init__(self, config: EnvConfig) -> None:
        game = copy.copy(config.game)
        game.state_dtype = _SCRIPTED_STATE
        self.engine = Engine(replace(config, game=game), 1)
        self.max_steps = game.rules["max_cycles"]
        self.max_nodes = EVENTS_PER_SEAT * game.num_players * self.max_steps

    def start(self, outcomes: Sequence[int]) -> None:
        self.engine.reset(0)

    def step(self, actions: Array, outcomes: Sequence[int]) -> ChanceNode | None:
        state = self.engine.states[0]
        state["outcomes"][: len(outcomes)] = outcomes
        state["given"], state["asked"] = len(outcomes), 0
        self.engine.step(actions, self.engine.all_env_ids)
        if state["asked"] == len(outcomes):
            return None
        seat, purpose = int(state["open_seat"]), int(state["open_purpose"])
        if purpose == THROW:
            return _throw(seat, int(state["open_detail"]))
        event, prob = _event(int(actions[0, seat]), purpose), float(state["open_detail"])
        return ChanceNode(f"player_{seat} {event}", [(0, 1 - prob), (1, prob)], {0: "no", 1: "yes"})
