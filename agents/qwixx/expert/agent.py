"""The `expert` agent for two-player Qwixx.

It lists the outcomes of the current turn, and rates each with a value network. The two players
choose their white actions at the same time, so a turn is a small zero-sum matrix game. The agent
plays an equilibrium strategy of that game.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from dicegym.agents.base import Agent, one_hot
from dicegym.common.compiled.jit import Array, Record, kernel
from dicegym.common.errors import InputError
from dicegym.common.files import MAX_AGENT_BYTES, packaged, read_arrays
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
from .turn_search import TIE
from .value_network import ValueNetwork, sigmoid
from .white_choices import WORK, maximin, merge_near_ties, solve_turns

KIND = "qwixx-value"
"""The `kind` in the metadata of this agent's weight files."""
SHIPPED = packaged("agents/qwixx/weights/*.npz")["expert"]
_GAMES_AT_A_TIME = 1024


@kernel
def _decode_all(observations: Array, rules: Record, states: Array, try_shortcut: Array) -> None:
    """Decode the observations into `states`, and mark the turns that are worth a shortcut.

    `Expert._find_saddle_points` saves work only if the other player has a white cross to choose.
    It is not used if a lock or the end of the game is in reach. Many outcomes are then certain
    wins or losses, and only the full payoff matrix can break those ties well.
    """
    for i, state in enumerate(states):
        decode_observation(observations[i], rules, state)
        others = white_crosses(state, rules, 1 - state.active)
        locks = (white_crosses(state, rules, state.active) | others) & LOCKS
        try_shortcut[i] = others and not (
            state.phase == COLOR or locks or roller_may_end(state, rules)
        )


def evaluate_outcomes(
    game: Game, network: ValueNetwork, states: Array, allowed: Array
) -> tuple[Array, Array, Array]:
    """List and evaluate the turn outcomes of each state.

    Returns:
        The outcomes of all states in one array, the index at which each state's outcomes end, and
        the roller's log-odds of winning after each outcome.
    """
    outcomes = np.empty(len(states) * MAX_OUTCOMES, OUTCOME)
    ends = np.empty(len(states), np.int64)
    list_outcomes(states, allowed, game.rules_record, np.zeros(3, game.state_dtype), outcomes, ends)
    return outcomes[: ends[-1]], ends, network.evaluate(outcomes[: ends[-1]])


def maximin_outcomes(outcomes: Array, ends: Array, values: Array) -> Array:
    """Return, for each state, the index of the outcome in which both players play maximin."""
    chosen = np.empty(len(ends), np.int64)
    maximin(outcomes, ends, values, np.empty(1, WORK), chosen)
    return chosen


def _only(actions: Array) -> Array:
    """Return each action as a bit set with one member.

    The cast is needed because NumPy 1 would do the shift in the actions' own type, which is a byte.
    """
    return 1 << actions.astype(np.int64)


def all_actions(games: int) -> Array:
    """Return an `allowed` array for `list_outcomes` that restricts no action."""
    return np.full((games, 3), -1, np.int64)


def _chunks(games: int) -> Iterator[slice]:
    return (slice(start, start + _GAMES_AT_A_TIME) for start in range(0, games, _GAMES_AT_A_TIME))


def best_actions(values: Array, masks: Array) -> Array:
    """Return one-hot weights for the lowest allowed action whose value ties with the best."""
    values = np.nan_to_num(values, nan=-1)
    is_best = masks & (values >= values.max(1, keepdims=True) - TIE)
    return one_hot(is_best.argmax(1), masks)


def check_rules(game: Game | None) -> Game:
    """Return `game`, or raise an error if `expert` was not trained for its rules."""
    if not game or KIND not in game.spec.agent_kinds:
        raise InputError("expert plays qwixx only")
    if game.num_players == 1:
        raise InputError("expert plays with two to five players, and this is solitaire")
    if changed := game.with_rules(observe_rules=False).changed_rules():
        raise InputError(f"expert knows the default rules only, not {changed}")
    return game


class Expert(Agent):
    """The two-player `expert`. It uses the shipped weights unless others are given."""

    greedy = False
    other_rules = "refuses"

    def __init__(self, game: Game | None, weights: Mapping[str, Array] | None = None) -> None:
        game = check_rules(game)
        if game.num_players != 2:
            raise InputError(f"these weights are for two players, not {game.num_players}")
        self._fit(game)
        # `observe_rules` only appends fields to the observation. Ignoring them avoids compiling the
        # search a second time, for the larger state.
        self._game = self._game.with_rules(observe_rules=False)
        if weights is None:
            weights = read_arrays(SHIPPED, MAX_AGENT_BYTES)[1]
        self._network = ValueNetwork(weights)
        # Run the network once, so that weights of the wrong shape fail now and not during a game.
        self._network.log_odds(np.zeros((1, INPUTS), np.int32))

    def action_values(self, observations: Array, masks: Array) -> Array:
        """Return the observer's expected win share after each action, or NaN if it is illegal.

        The other player's white choice in this turn is drawn from the equilibrium.
        """
        values = np.empty(masks.shape)
        for rows in _chunks(len(masks)):
            values[rows] = self._solve(self._decode(observations[rows])[0])[1]
        return np.where(masks, values, np.nan)

    def _weights(self, observations: Array, masks: Array) -> Array:
        probs = np.zeros(masks.shape)
        for rows in _chunks(len(masks)):
            self._write_equilibrium(observations[rows], probs[rows])
        probs *= masks
        # A user's mask may forbid all equilibrium actions. Then play the best one that it allows.
        if (rest := ~probs.any(1)).any():
            values = self.action_values(observations[rest], masks[rest])
            probs[rest] = best_actions(values, masks[rest])
        # Rounding makes an even mix an exact tie, so that greedy play takes its lowest action.
        return one_hot(probs.round(9).argmax(1), masks) if self.greedy else probs

    def _decode(self, observations: Array) -> tuple[Array, Array]:
        states = np.zeros(len(observations), self._game.state_dtype)
        try_shortcut = np.empty(len(states), bool)
        _decode_all(observations, self._game.rules_record, states, try_shortcut)
        return states, try_shortcut

    def _write_equilibrium(self, observations: Array, probs: Array) -> None:
        """Write the observer's equilibrium strategy for each turn into the zeroed `probs`."""
        states, solved = self._decode(observations)
        if len(tried := np.flatnonzero(solved)):
            actions, solved[tried] = self._find_saddle_points(states.take(tried))
            probs[tried, actions] = 1
        if len(unsolved := np.flatnonzero(~solved)):
            probs[unsolved] = self._solve(states.take(unsolved))[0]

    def _solve(self, states: Array) -> tuple[Array, Array]:
        """Solve each turn's full matrix game. Return the observer's strategy and action values."""
        outcomes, ends, log_odds = self._evaluate(states, all_actions(len(states)))
        probs, values = np.zeros((len(states), PASS + 1)), np.full((len(states), PASS + 1), np.nan)
        win_probs, work = sigmoid(log_odds.astype(float)), np.empty(1, WORK)
        solve_turns(states, outcomes, ends, win_probs, work, probs, values)
        return probs, values

    def _find_saddle_points(self, states: Array) -> tuple[Array, Array]:
        """Look for a pure equilibrium of each turn, evaluating about a third of its outcomes.

        Guess the other player's white action: the best one if the roller passes. Find the roller's
        best two actions against that guess. If the guess is also the best reply to those actions,
        neither player gains by deviating, so the actions form an equilibrium of the full game.

        Returns:
            The observer's white action in each turn, and whether it is part of such an equilibrium.
        """
        allowed = all_actions(len(states))
        allowed[:, WHITE_PART] = allowed[:, COLOR_PART] = 1 << PASS
        guess = self._best_outcomes(states, allowed)["others_white"]

        allowed = all_actions(len(states))
        allowed[:, OTHERS_PART] = _only(guess)
        plan = self._best_outcomes(states, allowed)

        allowed = all_actions(len(states))
        allowed[:, WHITE_PART], allowed[:, COLOR_PART] = _only(plan["white"]), _only(plan["color"])
        reply = self._best_outcomes(states, allowed)["others_white"]
        return np.where(states["active"] == 0, plan["white"], guess), reply == guess

    def _evaluate(self, states: Array, allowed: Array) -> tuple[Array, Array, Array]:
        outcomes, ends, values = evaluate_outcomes(self._game, self._network, states, allowed)
        merge_near_ties(ends, values)
        return outcomes, ends, values

    def _best_outcomes(self, states: Array, allowed: Array) -> Array:
        """Return each state's maximin outcome among the `allowed` actions."""
        outcomes, ends, values = self._evaluate(states, allowed)
        return outcomes.take(maximin_outcomes(outcomes, ends, values))
