"""The strongest two-player Qwixx agent: a one-turn search on a value network."""

from collections.abc import Mapping

import numpy as np

from dicegym.agents.base import Agent, one_hot
from dicegym.common.bitsets import mask_bits
from dicegym.common.errors import InputError
from dicegym.common.files import MAX_AGENT_BYTES, packaged, read_arrays
from dicegym.common.jit import Array, Record, kernel
from dicegym.envs.core.game import Game
from dicegym.envs.qwixx.observation import decode_observation
from dicegym.envs.qwixx.rules import COLOR, PASS, white_crosses
from .outcomes import (
    COLOR_PART,
    INPUTS,
    LOCKS,
    MAX_OUTCOMES,
    OTHERS_PART,
    OUTCOME,
    WHITE_PART,
    list_outcomes,
    roller_may_end,
)
from .value_network import ValueNetwork, sigmoid
from .white_choices import WORK, maximin, merge_near_ties, mix

KIND = "qwixx-value"
SHIPPED = packaged("agents/qwixx/weights/*.npz")["expert"]
_GAMES_AT_A_TIME = 1024


@kernel
def _decode_all(
    observations: Array, masks: Array, rules: Record, states: Array, allowed: Array, calm: Array
) -> None:
    """`calm`: the white choices hardly depend on each other, as no lock or end is in sight."""
    for i, state in enumerate(states):
        decode_observation(observations[i], rules, state)
        own = COLOR_PART if state.phase == COLOR else WHITE_PART
        allowed[i, own if state.active == 0 else OTHERS_PART] = mask_bits(masks[i])
        locks = (white_crosses(state, rules, 0) | white_crosses(state, rules, 1)) & LOCKS
        calm[i] = not (state.phase == COLOR or locks or roller_may_end(state, rules))


def evaluate_outcomes(
    game: Game, network: ValueNetwork, states: Array, allowed: Array
) -> tuple[Array, Array, Array]:
    """All turn outcomes, the index at which each game's end, and the roller's log-odds."""
    outcomes = np.empty(len(states) * MAX_OUTCOMES, OUTCOME)
    ends = np.empty(len(states), np.int64)
    list_outcomes(states, allowed, game.rules_record, np.zeros(3, game.state_dtype), outcomes, ends)
    return outcomes[: ends[-1]], ends, network.evaluate(outcomes[: ends[-1]])


def maximin_outcomes(outcomes: Array, ends: Array, values: Array) -> Array:
    chosen = np.empty(len(ends), np.int64)
    maximin(outcomes, ends, values, np.empty(1, WORK), chosen)
    return chosen


def _only(actions: Array) -> Array:
    """Each action as a bit set. NumPy 1 would shift bytes as bytes, even with `np.int64(1)`."""
    return 1 << actions.astype(np.int64)


def check_rules(game: Game | None) -> Game:
    """Refuse a game whose values `expert` has not learnt."""
    if not game or KIND not in game.spec.agent_kinds:
        raise InputError("expert plays qwixx only")
    if game.num_players == 1:
        raise InputError("expert plays with two to five players, and this is solitaire")
    if changed := game.with_rules(observe_rules=False).changed_rules():
        raise InputError(f"expert knows the default rules only, not {changed}")
    return game


class Expert(Agent):
    greedy = False
    other_rules = "refuses"

    def __init__(self, game: Game | None, weights: Mapping[str, Array] | None = None) -> None:
        game = check_rules(game)
        if game.num_players != 2:
            raise InputError(f"these weights are for two players, not {game.num_players}")
        self._fit(game)
        # Observed rules only lengthen the observation, which is not worth compiling it again.
        self._game = self._game.with_rules(observe_rules=False)
        if weights is None:
            weights = read_arrays(SHIPPED, MAX_AGENT_BYTES)[1]
        self._network = ValueNetwork(weights)
        # Weights that do not fit fail here.
        self._network.log_odds(np.zeros((1, INPUTS), np.int32))

    def _weights(self, observations: Array, masks: Array) -> Array:
        probs = np.zeros(masks.shape)
        for start in range(0, len(masks), _GAMES_AT_A_TIME):
            rows = slice(start, start + _GAMES_AT_A_TIME)
            states, allowed, calm = self._decode(observations[rows], masks[rows])
            if calm.any():
                allowed[calm] = self._settle_the_roller(states[calm], allowed[calm])
            outcomes, ends, values = self._evaluate(states, allowed)
            mix(
                states,
                outcomes,
                ends,
                sigmoid(values.astype(float)),
                np.empty(1, WORK),
                probs[rows],
            )
        probs *= masks
        # A mask may be narrower than the rules', and forbid the pass that the search falls back on.
        probs = np.where(probs.any(1, keepdims=True), probs, masks)
        return one_hot(probs.argmax(1), masks) if self.greedy else probs

    def action_values(self, observations: Array, masks: Array) -> Array:
        """Give the observer's win share after each action, or NaN, if all play as this agent."""
        values = np.full(masks.shape, np.nan)
        for start in range(0, len(masks), _GAMES_AT_A_TIME):
            rows = slice(start, start + _GAMES_AT_A_TIME)
            values[rows][masks[rows]] = self._legal_values(observations[rows], masks[rows])
        return values

    def _legal_values(self, observations: Array, masks: Array) -> Array:
        games, actions = np.nonzero(masks)
        states, allowed, _ = self._decode(observations[games], one_hot(actions, masks))
        outcomes, ends, log_odds = evaluate_outcomes(self._game, self._network, states, allowed)
        rolls = states["active"] == 0
        # The roller's best color action follows each pair of white ones.
        best = np.zeros((len(games), masks.shape[1]))
        own = np.repeat(np.arange(len(games)), np.diff(ends, prepend=0))
        others = np.where(rolls[own], outcomes["others_white"], outcomes["white"])
        np.maximum.at(best, (own, others), sigmoid(log_odds.astype(float)))
        firsts = states.take(np.searchsorted(games, np.arange(len(masks))))
        seen = self._game.observe(firsts, self._game.size("raw"), seat=1)
        replies = self._weights(*map(np.ascontiguousarray, seen))[games]
        rollers_share = np.where(states["phase"] == COLOR, best[:, PASS], (best * replies).sum(1))
        return np.where(rolls, rollers_share, 1 - rollers_share)

    def _decode(self, observations: Array, masks: Array) -> tuple[Array, Array, Array]:
        states = np.zeros(len(masks), self._game.state_dtype)
        allowed = np.full((len(states), 3), -1, np.int64)
        calm = np.empty(len(states), bool)
        _decode_all(observations, masks, self._game.rules_record, states, allowed, calm)
        return states, allowed, calm

    def _evaluate(self, states: Array, allowed: Array) -> tuple[Array, Array, Array]:
        outcomes, ends, values = evaluate_outcomes(self._game, self._network, states, allowed)
        merge_near_ties(ends, values)
        return outcomes, ends, values

    def _best_outcomes(self, states: Array, allowed: Array) -> Array:
        outcomes, ends, values = self._evaluate(states, allowed)
        return outcomes.take(maximin_outcomes(outcomes, ends, values))

    def _settle_the_roller(self, states: Array, allowed: Array) -> Array:
        """Narrow the roller to the best outcome against the other's likely choice. That leaves a
        third of the outcomes to be evaluated."""
        guess = allowed.copy()
        guess[:, [WHITE_PART, COLOR_PART]] = 1 << PASS
        reply = self._best_outcomes(states, guess)["others_white"]
        guess = allowed.copy()
        guess[:, OTHERS_PART] = _only(reply)
        outcome = self._best_outcomes(states, guess)
        allowed[:, WHITE_PART] = _only(outcome["white"])
        allowed[:, COLOR_PART] = _only(outcome["color"])
        return allowed
