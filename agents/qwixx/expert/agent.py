"""The strongest two-player Qwixx agent: it plays the turn that its value network likes best."""

from collections.abc import Mapping

import numpy as np

from dicegym.agents.base import Agent
from dicegym.common.bitsets import mask_bits
from dicegym.common.files import MAX_AGENT_BYTES, read_arrays
from dicegym.common.jit import Array, kernel
from dicegym.common.resources import packaged
from dicegym.envs.core.game import Game
from dicegym.envs.qwixx.observation import recall
from dicegym.envs.qwixx.rules import COLOR, PASS, white_crosses

from .outcomes import (
    COLOR_PART,
    INPUTS,
    LOCKS,
    MOST_PLANS,
    OTHERS_PART,
    PLAN,
    WHITE_PART,
    list_plans,
    roller_may_end,
)
from .value_network import ValueNetwork, chance
from .white_choices import WORK, choose_safely, mix

KIND = "qwixx-value"
SHIPPED = packaged("agents/qwixx/weights/*.npz")["expert"]
_GAMES_AT_A_TIME = 1024


@kernel
def _recall_all(
    observations: Array, masks: Array, table: Array, games: Array, allowed: Array, calm: Array
) -> None:
    """`calm`: the white choices hardly depend on each other, as no lock or end is in sight."""
    rules = table[0]
    for i, game in enumerate(games):
        recall(observations[i], rules, game)
        own = COLOR_PART if game.phase == COLOR else WHITE_PART
        allowed[i, own if game.active == 0 else OTHERS_PART] = mask_bits(masks[i])
        locks = (white_crosses(game, rules, 0) | white_crosses(game, rules, 1)) & LOCKS
        calm[i] = not (game.phase == COLOR or locks or roller_may_end(game, rules))


def judge_plans(
    game: Game, network: ValueNetwork, games: Array, allowed: Array
) -> tuple[Array, Array, Array]:
    """All plans, where each game's stop, and their log-odds for the roller."""
    plans = np.empty(len(games) * MOST_PLANS, PLAN)
    ends = np.empty(len(games), np.int64)
    list_plans(games, allowed, game.rule_table, np.zeros(3, game.record), plans, ends)
    return plans[: ends[-1]], ends, network.judge(plans[: ends[-1]])


def best_plans(plans: Array, ends: Array, values: Array) -> Array:
    chosen = np.empty(len(ends), np.int64)
    choose_safely(plans, ends, values, np.empty(1, WORK), chosen)
    return chosen


class Expert(Agent):
    greedy = False

    def __init__(self, game: Game | None, weights: Mapping[str, Array] | None = None) -> None:
        if not game or game.name != "qwixx" or game.num_players != 2 or game.changed_rules():
            raise ValueError("expert plays two-player qwixx with the default rules only")
        self._fit(game)
        if weights is None:
            weights = read_arrays(SHIPPED, MAX_AGENT_BYTES)[1]
        self._network = ValueNetwork(weights)
        # Weights that do not fit fail here.
        self._network.log_odds(np.zeros((1, INPUTS), np.int32))

    def _weights(self, observations: Array, masks: Array) -> Array:
        odds = np.zeros(masks.shape)
        for start in range(0, len(masks), _GAMES_AT_A_TIME):
            rows = slice(start, start + _GAMES_AT_A_TIME)
            games = np.zeros(len(masks[rows]), self._game.record)
            allowed = np.full((len(games), 3), -1)
            calm = np.empty(len(games), bool)
            table = self._game.rule_table
            _recall_all(observations[rows], masks[rows], table, games, allowed, calm)
            if calm.any():
                allowed[calm] = self._settle_the_roller(games[calm], allowed[calm])
            plans, ends, values = judge_plans(self._game, self._network, games, allowed)
            mix(games, plans, ends, chance(values.astype(float)), np.empty(1, WORK), odds[rows])
        odds *= masks
        # A mask may be narrower than the rules', and forbid the pass that a plan falls back on.
        odds = np.where(odds.any(1, keepdims=True), odds, masks)
        return np.eye(masks.shape[1])[odds.argmax(1)] if self.greedy else odds

    def _plans(self, games: Array, allowed: Array) -> Array:
        plans, ends, values = judge_plans(self._game, self._network, games, allowed)
        return plans.take(best_plans(plans, ends, values))

    def _settle_the_roller(self, games: Array, allowed: Array) -> Array:
        """Narrow the roller to the best plan against the other's likely choice. That leaves a
        third of the plans to be judged."""
        guess = allowed.copy()
        guess[:, [WHITE_PART, COLOR_PART]] = 1 << PASS
        reply = self._plans(games, guess)["others_white"]
        guess = allowed.copy()
        guess[:, OTHERS_PART] = np.int64(1) << reply
        plan = self._plans(games, guess)
        allowed[:, WHITE_PART] = np.int64(1) << plan["white"]
        allowed[:, COLOR_PART] = np.int64(1) << plan["color"]
        return allowed
