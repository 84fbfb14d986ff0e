"""Ranking the legal moves of a position, by exact values if possible and else by estimates."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from dicegym.agents.sources import built_in_agent
from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, located
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.positions import read_position, rules_of_position
from dicegym.envs.core.registry import find_spec
from dicegym.envs.stepping.engine import Engine
from dicegym.solvers.solve import check_solvable, solve, solved_game
from .estimate import Judge

_TIE = 1e-4
"""Values this close are equal, as far as an iterative solver or a network can tell."""
_COPIES = 8
"""A position is loaded this many times, to detect omitted fields that are filled at random."""
Kind = Literal["exact", "estimate", "none"]


@dataclass(frozen=True)
class AdvisedMove:
    action: int
    name: str
    description: str
    value: float | None
    probability: float
    """The probability that the agent named in `Advice.agent` plays this move."""


@dataclass(frozen=True)
class Advice:
    game: str
    rules: dict[str, Any]
    position: dict[str, Any]
    seat: int
    kind: Kind
    meaning: str
    """What the values are, or why there are none."""
    agent: str
    moves: list[AdvisedMove]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class _Judgement(NamedTuple):
    kind: Kind
    meaning: str
    agent: str
    probabilities: Array
    values: Array | None = None


def open_position(name: str, file: str | os.PathLike[str], rules: Mapping[str, object]) -> Engine:
    """Load the position in a file. `rules` overrides the file's rules and number of players."""
    spec, position = find_spec(name), read_position(file)
    with located(file):
        checks.choice("the position's game", position.get("game", spec.id), [spec.id])
        game = make_game(spec.id, **rules_of_position(spec.id, position, rules))
        # What a position leaves out is drawn at random, and so differs between its copies.
        engine = Engine.at(game, position, _COPIES)
        first, *others = map(engine.position, range(_COPIES))
        if drawn := [key for key in first if any(other[key] != first[key] for other in others)]:
            raise InputError(f"advice needs a position with its {' and '.join(drawn)}")
    return engine


def advise(engine: Engine, seat: int | None = None) -> Advice:
    """Advise on the engine's first game.

    The default seat is the one that would move first in an AEC env.
    """
    game, state = engine.game, engine.states[0]
    seat = game.asked_seats(engine.states[:1])[0] if seat is None else seat
    seat = checks.integer("seat", seat, 0, game.num_players - 1)
    masks = engine.out.masks[0]
    judged = _judge(game, engine.out.observations[0], masks, seat)
    names = game.action_names_in(state)
    moves = [
        AdvisedMove(
            action,
            names[action],
            game.describe_action(state, seat, action),
            None if judged.values is None else float(judged.values[action]),
            float(judged.probabilities[action]),
        )
        for action in _best_first(judged, np.flatnonzero(masks[seat]))
    ]
    position = engine.position(0)
    return Advice(game.spec.id, game.rules, position, seat, *judged[:3], moves)


def _best_first(judged: _Judgement, legal: Array) -> list[int]:
    """Sort moves by value, and equal moves by how likely the advising agent is to play them.

    Waiting can have the same value as the best move, but a player who always waits never wins.
    """
    values = np.zeros(len(legal)) if judged.values is None else judged.values[legal]
    capped = np.minimum(values, values.max() - _TIE)
    order = np.lexsort((-values, -judged.probabilities[legal], -capped))  # By the last key first.
    return [int(action) for action in legal[order]]


def _judge(game: Game, observations: Array, masks: Array, seat: int) -> _Judgement:
    """Judge by the exact solution, or else by an estimate, or else by the default bot's move."""
    spec, seen = game.spec, (observations[seat], masks[seat])
    reasons = []
    try:
        check_solvable(solved_game(spec.id, game.rules))
    except InputError as error:
        reasons.append(str(error))
    else:
        return _solved(game, *seen)
    if spec.estimator:
        try:
            estimator = Judge(game).estimator
        except InputError as error:
            reasons.append(str(error))
        else:
            meaning = f"the win share that {spec.estimator} expects against itself"
            values = estimator.action_values(observations[[seat]], masks[[seat]])[0]
            probabilities = estimator.probabilities(*seen)
            return _Judgement("estimate", meaning, spec.estimator, probabilities, values)
    probabilities = built_in_agent(spec.default_opponent, game).probabilities(*seen)
    return _Judgement("none", "; ".join(reasons), spec.default_opponent, probabilities)


def _solved(game: Game, observation: Array, mask: Array) -> _Judgement:
    assert game.spec.solver is not None
    name = game.spec.solver.agent
    solution = solve(game.spec.id, progress=True, **game.rules)
    values = solution.q_values(observation[None], mask[None])[0]
    if game.num_players == 1:  # The solver's agent would load the solution a second time.
        best = np.eye(len(mask))[np.nanargmax(values)]
        return _Judgement("exact", "the mean final score, with perfect play", name, best, values)
    meaning = f"the expected result, from -1 to 1, against {name} and with perfect play"
    probabilities = built_in_agent(name, game).probabilities(observation, mask)
    return _Judgement("exact", meaning, name, probabilities, values)
