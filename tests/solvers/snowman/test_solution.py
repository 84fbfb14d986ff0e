import json
from collections import Counter

import numpy as np
import pytest
from scipy import optimize, stats

import dicegym
from dicegym.envs import snowman_v0
from dicegym.envs.core.game import make_game
from dicegym.solvers.grading import Request
from dicegym.solvers.matrix_games import MATRIX_GAME, solve_matrix
from dicegym.solvers.snowman.best_response import solve_best_response
from dicegym.solvers.snowman.states import PlayerStates, count_states
from dicegym.solvers.snowman.sweeps import fill_arrivals
from tabletop import (
    BUILD,
    BUILD_WILD,
    FETCH,
    FLICK_1,
    FLICK_2,
    PUSH_2,
    PUSH_3,
    SMALL,
    UNSTACK,
    WAIT,
    WHOLE,
    player,
    snowman_at,
)

ARMED = player(WHOLE[:2], ["head", "snowball", "snowball"])
STAND_OFF = [player(WHOLE, ["arrow"], progress=1), player(loose=["snowball"] * 2)]


@pytest.fixture(scope="module")
def solution():
    return dicegym.solve("snowman", **SMALL)


@pytest.fixture(scope="module")
def equilibrium(solution):
    return dicegym.load_agent("equilibrium", "snowman", **SMALL)


def value_by_linear_program(matrix):
    rows, columns = matrix.shape
    bounds = [(0, None)] * rows + [(None, None)]
    limits = np.hstack([-matrix.T, np.ones((columns, 1))])
    cost, total = [0] * rows + [-1], [[1] * rows + [0]]
    return -optimize.linprog(cost, limits, np.zeros(columns), total, [1], bounds).fun


def test_matrix_games_agree_with_scipy():
    rng, game = np.random.default_rng(0), np.rec.array(np.zeros(1, MATRIX_GAME))[0]
    for _ in range(60):
        rows, columns = rng.integers(1, 7, 2)
        matrix = game.payoffs[:rows, :columns] = rng.integers(-3, 4, (rows, columns)) / 3
        value = solve_matrix(game, rows, columns)
        assert value == pytest.approx(value_by_linear_program(matrix), abs=1e-9)
        assert (game.row_probs[:rows] @ matrix).min() == pytest.approx(value, abs=1e-9)
        assert (matrix @ game.column_probs[:columns]).max() == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize(("distance", "count"), [(6, 2436), (2, 1876)])
def test_a_player_has_the_known_number_of_states(distance, count):
    assert (
        PlayerStates(make_game("snowman", distance=distance)).count
        == count_states(distance)
        == count
    )


@pytest.mark.parametrize(
    ("players", "actions"),
    [
        ([ARMED, ARMED], [FLICK_1, FLICK_1]),
        ([ARMED, ARMED], [BUILD, 0b101]),
        ([ARMED, player(WHOLE, fetching=True)], [FLICK_1, FETCH]),
        ([ARMED, player(["wild", "wild", "head"], ["arrow"], 4, 2)], [FLICK_1, PUSH_2]),
        ([player(WHOLE, ["arrow"], 1), player(WHOLE, ["arrow"], 3)], [PUSH_2, PUSH_3]),
        ([player(["wild"], ["wild"]), player(["bottom", "wild"])], [BUILD_WILD, UNSTACK]),
        ([ARMED, ARMED, ARMED], [FLICK_2, FLICK_1, 0b111]),
    ],
)
def test_sampled_ticks_match_the_exact_transitions(players, actions):
    rules = {"num_players": len(players), "throw_off": 0.2, "fumble": 0.1}
    env = snowman_at(*players, **rules)
    exact = {
        json.dumps(after): p for p, after in dicegym.transitions(env.position(), actions, **rules)
    }
    assert sum(exact.values()) == pytest.approx(1)
    batch = dicegym.make_batch("snowman", 8000, autoreset=False, **rules)
    batch.restore(env.snapshot(), seed=0)
    batch.step(np.tile(actions, (8000, 1)))
    seen = Counter(json.dumps(batch.position(i)) for i in range(8000))
    assert seen.keys() <= exact.keys()
    counts, probs = np.array([(seen[after], p) for after, p in exact.items()]).T
    assert stats.binom.cdf(counts, 8000, probs).min() > 1e-5
    assert stats.binom.sf(counts - 1, 8000, probs).min() > 1e-5


def test_arrivals_end_the_game_or_lead_to_the_next_round():
    values = np.full((3, 3), np.nan)
    fill_arrivals(values, (1, 2), 3, {(2, 2): 0.25})
    np.testing.assert_array_equal(values, [[np.nan, -1, -1], [0.25, -1, -1], [1, 0, 0]])


def test_the_small_game_is_fair_and_solved_closely(solution):
    start = snowman_v0.parallel_env(**SMALL)
    start.reset(seed=0)
    assert solution.position_value(start.position()) == pytest.approx(0, abs=1e-3)
    for players in (STAND_OFF, [ARMED, player(["bottom"], ["wild"])]):
        value, swapped = (solution.position_value({"players": p}) for p in (players, players[::-1]))
        assert value > 0.05
        assert swapped == pytest.approx(-value, abs=1e-3)
    assert solution.residual < 2e-5


def test_each_value_is_that_of_its_matrix_game_and_the_agent_plays_it(solution, equilibrium):
    batch = dicegym.make_batch("snowman", 400, **SMALL)
    step = batch.reset(seed=0)
    for _ in range(7):
        seen, masks = step.observations.reshape(800, -1), step.masks.reshape(800, -1)
        step = batch.step(equilibrium.act(seen, masks).reshape(400, 2))
    outcomes = equilibrium.probabilities(
        step.observations.reshape(800, -1), step.masks.reshape(800, -1)
    )
    mixed = np.flatnonzero(outcomes.max(1) < 1)[:6] // 2
    assert len(mixed) > 0
    for game in (*mixed, *range(6)):
        position, (rows, columns) = batch.position(game), step.masks[game]
        matrix, value = (
            solution.action_values(position)[rows][:, columns],
            solution.position_value(position),
        )
        assert value == pytest.approx(value_by_linear_program(matrix), abs=1e-3)
        assert (outcomes[2 * game, rows] @ matrix).min() > value - 1e-3
        assert (matrix @ outcomes[2 * game + 1, columns]).max() < value + 1e-3


class Staller:
    """Waits for ever, once it has rolled."""

    def act(self, observations, masks):
        return masks.argmax(1)

    def probabilities(self, observations, masks):
        return np.eye(42)[masks.argmax(1)]


def test_the_leader_breaks_a_stand_off(solution, equilibrium):
    seen = snowman_at(*STAND_OFF, **SMALL).observe("player_0")
    assert solution.position_value({"players": STAND_OFF}) > 0
    assert equilibrium.probabilities(seen["observation"], seen["action_mask"])[WAIT] < 0.99
    assert dicegym.match("snowman", [equilibrium, Staller()], 4000, **SMALL).truncated == 0


def test_the_equilibrium_cannot_be_exploited(equilibrium):
    grade = dicegym.grade("snowman", equilibrium, **SMALL)
    assert abs(grade.exploitability) < 0.005
    result = dicegym.match("snowman", [grade.best_response, equilibrium], 6000, **SMALL)
    low, high = result.agents[0].win_share_ci
    assert low < 0.5 < high


@pytest.mark.slow
def test_a_best_response_earns_its_value_in_the_real_env_and_none_against_equilibrium(equilibrium):
    grade = dicegym.grade("snowman", "heuristic", **SMALL)
    result = dicegym.match(
        "snowman", [grade.best_response, "heuristic"], 40_000, max_cycles=100_000, **SMALL
    )
    low, high = result.agents[0].win_share_ci
    assert 0 < 2 * low - 1 < grade.exploitability < 2 * high - 1
    for rival in (grade.best_response, "heuristic", "random"):
        assert (
            dicegym.match("snowman", [equilibrium, rival], 6000, **SMALL).agents[0].win_share_ci[1]
            > 0.5
        )


def test_an_agent_without_sound_probabilities_is_refused():
    class Mute:
        act = Staller.act

    class Liar(Staller):
        def probabilities(self, observations, masks):
            return masks * 1.0

    for agent, why in ((Mute(), "no probabilities"), (Liar(), "add up to 1")):
        with pytest.raises(ValueError, match=why):
            dicegym.grade("snowman", agent, **SMALL)


@pytest.mark.parametrize("tolerance", [0.03, 1e-3, 1e-5])
@pytest.mark.slow
def test_the_bounds_hold_the_converged_value_within_the_tolerance(tolerance):
    converged = 0.171451  # By modified policy iteration, with separate code for the backups.
    grade = dicegym.grade("snowman", "heuristic", tolerance=tolerance, upper_bound=True, **SMALL)
    rounding = 2e-5
    assert converged - tolerance - rounding < grade.exploitability < converged + rounding
    assert converged - rounding < grade.upper_bound < converged + tolerance + rounding
    assert grade.residual < tolerance
    assert tolerance < 0.01 or grade.upper_bound - grade.exploitability > 1e-3


@pytest.mark.slow
def test_a_responder_earns_0_in_a_game_that_cannot_end():
    game = make_game("snowman", **SMALL, fumble=1)  # No snowman ever stands.
    request = Request(lambda _, masks: masks, "raw", False, 1e-3, False, None, False)
    assert solve_best_response(game, request).value == 0


@pytest.mark.parametrize("tolerance", [0, 1, "0.01", float("nan")])
def test_a_tolerance_out_of_range_is_refused(tolerance):
    with pytest.raises(dicegym.InputError, match="tolerance"):
        dicegym.grade("snowman", "heuristic", tolerance=tolerance, **SMALL)


@pytest.mark.slow
def test_the_default_grade_is_right_to_the_digits_that_are_shown():
    assert dicegym.grade("snowman", "heuristic", **SMALL).exploitability == pytest.approx(
        0.17145, abs=2e-5
    )


def test_a_best_response_that_has_not_converged_is_no_grade(monkeypatch):
    monkeypatch.setattr("dicegym.solvers.snowman.best_response.MAX_SWEEPS", 3)
    with pytest.raises(dicegym.InputError, match="did not converge"):
        dicegym.grade("snowman", "heuristic", distance=1, points_to_win=1)
