"""The `expert` agent for Qwixx with three to five players.

It plans the current turn for all players with `turn_search`, and plays its best action.
"""

from collections.abc import Mapping

import numpy as np

from dicegym.agents.base import Agent
from dicegym.common.compiled.jit import Array, Record, kernel
from dicegym.common.errors import InputError
from dicegym.common.files import MAX_AGENT_BYTES, packaged, read_arrays
from dicegym.envs.core.game import Game
from dicegym.envs.qwixx.observation import decode_observation
from .agent import Expert, best_actions, check_rules
from .table_network import FEWEST_PLAYERS, TableNetwork
from .turn_search import plan_turns

TABLE_KIND = "qwixx-table-value"
"""The `kind` in the metadata of this agent's weight files."""


@kernel
def _decode_all(observations: Array, rules: Record, states: Array) -> None:
    for i, state in enumerate(states):
        decode_observation(observations[i], rules, state)


class TableExpert(Agent):
    """The `expert` for three to five players. By default, it uses the shipped weights."""

    other_rules = "refuses"
    greedy_choices = (True,)
    thread_safe = True

    def __init__(self, game: Game | None, weights: Mapping[str, Array] | None = None) -> None:
        game = check_rules(game)
        if game.num_players < FEWEST_PLAYERS:
            raise InputError(f"these weights are for three to five players, not {game.num_players}")
        self._fit(game)
        # `observe_rules` only appends fields to the observation. Ignoring them avoids compiling the
        # search a second time, for the larger state.
        self._game = self._game.with_rules(observe_rules=False)
        if weights is None:
            file = packaged("agents/qwixx/weights/*.npz")["expert-tables"]
            weights = read_arrays(file, MAX_AGENT_BYTES)[1]
        self._network = TableNetwork.of(weights)

    def action_values(self, observations: Array, masks: Array) -> Array:
        """Return the observer's expected win share after each action, or NaN if it is illegal.

        The other players are assumed to choose as the search predicts.
        """
        game, states = self._game, self._decoded(observations)
        rollers = states["active"].astype(np.int64)
        # All seats of one game need the same plan. So convert each observation to the roller's
        # view, and plan each distinct view once.
        views = game.observe(states, game.size("raw"), rollers)[0]
        as_bytes = views.view(np.dtype((np.void, views.itemsize * views.shape[1]))).ravel()
        _, firsts, plan_of = np.unique(as_bytes, return_index=True, return_inverse=True)
        values = plan_turns(game, self._network, self._decoded(views[firsts]))["values"]
        return np.where(masks, values[plan_of, -rollers % game.num_players].astype(float), np.nan)

    def _weights(self, observations: Array, masks: Array) -> Array:
        return best_actions(self.action_values(observations, masks), masks)

    def _decoded(self, observations: Array) -> Array:
        states = np.zeros(len(observations), self._game.state_dtype)
        _decode_all(observations, self._game.rules_record, states)
        return states


def shipped_expert(game: Game | None) -> Expert | TableExpert:
    """Return the shipped `expert` for the game's number of players."""
    return (Expert if check_rules(game).num_players == 2 else TableExpert)(game)
