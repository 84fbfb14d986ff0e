"""A two-player Snowman policy as a table over scores and pairs of states."""

import numpy as np

from ...envs.jit import Array, kernel
from ...envs.snowman.observation import recall
from ..base import Agent
from ..tables import Tables
from .states import States, state_key
from .sweeps import Score

SUPPORT = 4
"""The most actions that one state mixes."""
MIXED = 255


class PolicyBuilder:
    """Few states mix, so they are listed apart, and the rest take a byte each."""

    def __init__(self, points: int, states: int) -> None:
        self.choices = np.zeros((points, points, states, states), np.uint8)
        self._mixed = [
            (np.zeros(0, np.int64), np.zeros((0, SUPPORT), "u1"), np.zeros((0, SUPPORT), "f4"))
        ]

    def add(self, score: Score, actions: Array, odds: Array) -> None:
        mixed = odds[..., 1] > 0
        self.choices[score] = np.where(mixed, MIXED, actions[..., 0])
        first = np.ravel_multi_index((*score, 0, 0), self.choices.shape)
        self._mixed.append((first + np.flatnonzero(mixed), actions[mixed], odds[mixed]))

    def tables(self) -> Tables:
        places, actions, odds = map(np.concatenate, zip(*self._mixed, strict=True))
        order = np.argsort(places)
        mixed = {"mixed": places[order], "actions": actions[order], "odds": odds[order]}
        return {"choices": self.choices, **mixed}


@kernel
def _read(observations: Array, table: Array, scratch: Array, keys: Array, points: Array) -> None:
    for i in range(len(observations)):
        recall(observations[i], table[0], scratch[0])
        for seat in range(2):
            keys[seat, i] = state_key(scratch[0], seat)
            points[seat, i] = min(scratch[0].score[seat], table[0].points_to_win - 1)


class TablePlayer(Agent):
    def __init__(self, states: States, tables: Tables) -> None:
        self._fit(states.game)
        self._tables = {name: tables[name] for name in ("choices", "mixed", "actions", "odds")}
        keys = self._keys(states.observations)[0][0]
        self._order = np.argsort(keys)
        self._sorted_keys = keys[self._order]

    def _keys(self, observations: Array) -> tuple[Array, Array]:
        keys, points = np.empty((2, 2, len(observations)), np.int64)
        _read(observations, self._game.rule_table, np.zeros(1, self._game.record), keys, points)
        return keys, points

    def _weights(self, observations: Array, masks: Array) -> Array:
        keys, points = self._keys(observations)
        states = self._order[np.searchsorted(self._sorted_keys, keys)]
        tables = self._tables
        places = np.ravel_multi_index((*points, *states), tables["choices"].shape)
        choices = tables["choices"].reshape(-1)[places]
        weights: Array = (choices[:, None] == np.arange(masks.shape[1])).astype(np.float32)
        rows = np.flatnonzero(choices == MIXED)
        found = np.searchsorted(tables["mixed"], places[rows])
        np.add.at(weights, (rows[:, None], tables["actions"][found]), tables["odds"][found])
        weights *= masks
        # A mask may be narrower than the rules'. Then any action that it allows will do.
        return np.where(weights.any(1, keepdims=True), weights, masks)
