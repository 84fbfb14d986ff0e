"""Snowman over several rounds, as the default game is: solved values against the real env."""

import numpy as np
import pytest

import dicegym
from dicegym.envs import snowman_v0

TWO_POINTS = {"distance": 1, "points_to_win": 2}
GAMES = 10_000
NOISE = 3.5 / GAMES**0.5
"""Three and a half standard errors of a mean of wins and losses."""


@pytest.fixture(scope="module")
def solution():
    return dicegym.solve("snowman", **TWO_POINTS)


def start_of_round(points):
    env = snowman_v0.parallel_env(**TWO_POINTS)
    env.reset(seed=0)
    players = env.position()["players"]
    return {"players": [p | {"points": n} for p, n in zip(players, points, strict=True)]}


def mean_outcome(agents, position):
    """Seat 0's wins less its losses, over games that start from the position."""
    batch = dicegym.make_batch("snowman", GAMES, autoreset=False, reward="win", **TWO_POINTS)
    step = batch.reset(seed=0, options={"position": position})
    actions, total = np.zeros((GAMES, 2), int), 0.0
    while (live := ~(step.terminated | step.truncated)).any():
        for seat, agent in enumerate(agents):
            actions[live, seat] = agent.act(step.observations[live, seat], step.masks[live, seat])
        step = batch.step(actions)
        total += step.rewards[live, 0].sum()
    return total / GAMES


@pytest.mark.parametrize("points", [(0, 0), (1, 0), (0, 1), (1, 1)])
@pytest.mark.slow
def test_a_round_is_worth_what_the_equilibrium_earns_from_it(solution, points):
    agent = dicegym.load_agent("equilibrium", "snowman", seed=0, **TWO_POINTS)
    position, value = start_of_round(points), solution.round_values["{}-{}".format(*points)]
    assert solution.position_value(position) == pytest.approx(value, abs=1e-3)
    assert mean_outcome([agent, agent], position) == pytest.approx(value, abs=NOISE)


@pytest.mark.slow
def test_a_best_response_earns_its_value_over_several_rounds():
    grade = dicegym.grade("snowman", "heuristic", **TWO_POINTS)
    earned, names = {}, []
    for agent in (grade.best_response, "equilibrium"):
        result = dicegym.match("snowman", [agent, "heuristic"], 4 * GAMES, **TWO_POINTS)
        earned[agent] = 2 * result.agents[0].win_share - 1
        names.append(result.agents[0].name)
    assert names == ["TabularPolicy", "equilibrium"]
    assert earned[grade.best_response] == pytest.approx(grade.exploitability, abs=NOISE / 2)
    assert NOISE / 2 < earned["equilibrium"] < grade.exploitability + NOISE / 2
