"""The shortcuts of the best response must not change what it finds, or claim more than it earns."""

import numpy as np
import pytest
from scipy import sparse

import dicegym
from dicegym.envs.core.game import make_game
from dicegym.solvers.grading import Request
from dicegym.solvers.snowman.best_response import solve_best_response
from dicegym.solvers.snowman.linear_system import System, solve_from_below
from tabletop import SMALL


def loops(size, leaving):
    """A random system whose every row leaves with this probability, and its exact solution."""
    rng = np.random.default_rng(0)
    matrix = rng.random((size, size)) * (rng.random((size, size)) < 0.05) + np.eye(size)
    matrix = (matrix * (1 - leaving) / matrix.sum(1, keepdims=True)).astype(np.float32)
    constants, rows = rng.random(size) * leaving, sparse.csr_array(matrix)
    system = System(constants, rows.indptr.astype("u4"), rows.indices.astype("u4"), rows.data)
    return system, np.linalg.solve(np.eye(size) - matrix, constants)


@pytest.mark.parametrize("leaving", [0.5, 1e-2, 1e-4])
def test_a_loop_is_solved_however_long_it_is(leaving):
    system, exact = loops(200, leaving)
    np.testing.assert_allclose(solve_from_below(system), exact, atol=2e-5)


def test_a_loop_that_is_not_solved_in_time_gets_a_lower_bound(monkeypatch):
    monkeypatch.setattr("dicegym.solvers.snowman.linear_system._MAX_STEPS", 1)
    system, exact = loops(200, 1e-4)
    found = solve_from_below(system)
    assert (found > 0).all()
    assert (found < exact).all()


@pytest.mark.slow
def test_the_result_does_not_depend_on_the_number_of_threads():
    agent = dicegym.load_agent("ippo", "snowman", transfer=True, **SMALL)
    game = make_game("snowman", **SMALL)
    one, three = (
        solve_best_response(
            game, Request(agent.action_weights, "full", True, 1e-5, False, n, False)
        )
        for n in (1, 3)
    )
    assert (one.value, one.residual) == (three.value, three.residual)
    np.testing.assert_array_equal(one.strategy[1]["choices"], three.strategy[1]["choices"])
    # Plain sweeps stop at 0.34446, since they overlook the slow gains of this agent's long loops.
    assert one.value == pytest.approx(0.34448, abs=1e-5)


@pytest.mark.slow
def test_a_response_to_a_greedy_network_does_not_lose_its_gains_in_a_loop():
    agent = dicegym.load_agent("ippo", "snowman", greedy=True, transfer=True, **SMALL)
    grade = dicegym.grade("snowman", agent, **SMALL)
    assert grade.exploitability == pytest.approx(0.35069, abs=1e-5)  # By plain sweeps.
    result = dicegym.match("snowman", [grade.best_response, agent], 40_000, **SMALL)
    noise = 3.5 / 40_000**0.5  # Three and a half standard errors of a mean of wins and losses.
    assert 2 * result.agents[0].win_share - 1 == pytest.approx(grade.exploitability, abs=noise)
