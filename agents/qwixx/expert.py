"""The strongest two-player Qwixx agent: it plays the turn that its value network likes best."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...envs.game import Game
from ...envs.jit import Array, kernel
from ...envs.qwixx.observation import recall
from ...envs.qwixx.rules import COLOR
from ..base import Deterministic, mask_bits
from ..files import MAX_AGENT_BYTES, read_arrays
from .plans import (
    COLOR_PART,
    INPUTS,
    MOST_PLANS,
    OTHERS_PART,
    PLAN,
    WHITE_PART,
    choose_plans,
    list_plans,
)
from .value_network import ValueNetwork

KIND = "qwixx-value"
SHIPPED = Path(__file__).with_name("expert.npz")
_CERTAIN = 30.0  # The log-odds that stand for a game that is won.
_GAMES_AT_A_TIME = 1024


@kernel
def _recall_all(
    observations: Array, masks: Array, table: Array, games: Array, allowed: Array
) -> None:
    for i in range(len(masks)):
        recall(observations[i], table[0], games[i])
        own = COLOR_PART if games[i].phase == COLOR else WHITE_PART
        allowed[i, own if games[i].active == 0 else OTHERS_PART] = mask_bits(masks[i])


def judge_plans(
    game: Game, network: ValueNetwork, games: Array, allowed: Array
) -> tuple[Array, Array, Array]:
    """All plans, where each game's stop, and their log-odds for the roller."""
    plans = np.empty(len(games) * MOST_PLANS, PLAN)
    ends = np.empty(len(games), np.int64)
    list_plans(games, allowed, game.rule_table, np.zeros(3, game.record), plans, ends)
    plans = plans[: ends[-1]]
    results = plans["result"]
    unsettled = -network.log_odds(plans["inputs"]).clip(1 - _CERTAIN, _CERTAIN - 1)
    return plans, ends, np.where(np.isnan(results), unsettled, (2 * results - 1) * _CERTAIN)


def best_plans(plans: Array, ends: Array, values: Array) -> Array:
    chosen = np.empty(len(ends), np.int64)
    choose_plans(plans, ends, values, np.empty((5, 5), np.int64), chosen)
    return chosen


class Expert(Deterministic):
    def __init__(self, game: Game | None, weights: Mapping[str, Array] | None = None) -> None:
        if not game or game.name != "qwixx" or game.num_players != 2 or game.changed_rules():
            raise ValueError("expert plays two-player qwixx with the default rules only")
        self._fit(game)
        if weights is None:
            weights = read_arrays(SHIPPED, MAX_AGENT_BYTES)[1]
        self._network = ValueNetwork(weights)
        # Weights that do not fit fail here.
        self._network.log_odds(np.zeros((1, INPUTS), np.int32))

    def _best(self, observations: Array, masks: Array) -> Array:
        actions = np.empty(len(masks), np.int64)
        for start in range(0, len(masks), _GAMES_AT_A_TIME):
            rows = slice(start, start + _GAMES_AT_A_TIME)
            games = np.zeros(len(masks[rows]), self._game.record)
            allowed = np.full((len(games), 3), -1)
            _recall_all(observations[rows], masks[rows], self._game.rule_table, games, allowed)
            plans, ends, values = judge_plans(self._game, self._network, games, allowed)
            plan = plans[best_plans(plans, ends, values)]
            as_roller = np.where(games["phase"] == COLOR, plan["color"], plan["white"])
            actions[rows] = np.where(games["active"] == 0, as_roller, plan["others_white"])
        return actions
