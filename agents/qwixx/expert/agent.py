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


class Expert(Agent):
    greedy = False
    other_rules = "refuses"

    def __init__(self, game: Game | None, weights: Mapping[str, Array] | None = None) -> None:
        if (
            not game
            or KIND not in game.spec.agent_kinds
            or game.num_players != 2
            or game.with_rules(observe_rules=False).changed_rules()
        ):
            here = ", and this is solitaire" if game and game.num_players == 1 else ""
            raise InputError(f"expert plays two-player qwixx with the default rules only{here}")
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

    def estimate(self, observations: Array, masks: Array, seat: int) -> Array:
        """The win share after each action of a seat, if the other plays as this agent does.

        `observations` and `masks` are both seats', in one game. Illegal actions get NaN.
        """
        legal = np.flatnonzero(masks[seat])
        seen = np.repeat(observations[seat][None], len(legal), axis=0)
        states, allowed, _ = self._decode(seen, one_hot(legal, masks))
        outcomes, ends, log_odds = evaluate_outcomes(self._game, self._network, states, allowed)
        rolls = states["active"][0] == 0
        # The roller's best color action follows each pair of white ones.
        best = np.zeros((len(legal), masks.shape[1]))
        own = np.repeat(np.arange(len(legal)), np.diff(ends, prepend=0))
        others = outcomes["others_white" if rolls else "white"]
        np.maximum.at(best, (own, others), sigmoid(log_odds.astype(float)))
        if states["phase"][0] == COLOR:
            rollers_share = best[:, PASS]
        else:
            rollers_share = best @ self.probabilities(observations[1 - seat], masks[1 - seat])
        shares = np.full(masks.shape[1], np.nan)
        shares[legal] = rollers_share if rolls else 1 - rollers_share
        return shares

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
