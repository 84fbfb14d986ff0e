import pytest

import dicegym
from tabletop import PASS, PUSH_1, SHORT, SMALL, WAIT, WHOLE, cross, sheet


@pytest.fixture(scope="module")
def qwixx():
    return dicegym.solve("qwixx", **SHORT)


@pytest.mark.parametrize("phase", ["white", "color"])
def test_an_afterstate_that_ends_the_game_is_worth_its_score(qwixx, phase):
    position = {"sheets": [sheet(red=[2, 3, 4])], "dice": [6] * 6, "phase": phase}
    values, afterstates = qwixx.action_values(position), dicegym.afterstates(position, **SHORT)
    for action, after in afterstates.items():
        assert qwixx.position_value(after) == pytest.approx(values[action])
    assert qwixx.position_value(afterstates[cross("red", 12)]) == 15
    if phase == "color":
        assert qwixx.position_value(afterstates[PASS]) == 6 - 5


@pytest.mark.parametrize(
    "position", [{"sheets": [sheet()], "phase": "over"}, {"sheets": [sheet(penalties=2)]}]
)
def test_an_end_that_the_solved_rules_cannot_reach_has_no_value(qwixx, position):
    with pytest.raises(dicegym.InputError, match="finished game"):
        qwixx.position_value(position)


def test_a_finished_game_has_no_actions(qwixx):
    with pytest.raises(dicegym.InputError, match="finished game"):
        qwixx.action_values({"sheets": [sheet(penalties=1)], "dice": [1] * 6})


@pytest.mark.parametrize("actions", [(PUSH_1, WAIT), (WAIT, PUSH_1), (PUSH_1, PUSH_1)])
def test_the_outcomes_of_a_last_push_average_to_its_value(actions):
    solution = dicegym.solve("snowman", **SMALL)
    pusher = {"stack": WHOLE, "loose": ["arrow", "wild"], "progress": 1}
    position = {"players": [pusher, pusher]}
    outcomes = dicegym.transitions(position, actions, **SMALL)
    mean = sum(probability * solution.position_value(after) for probability, after in outcomes)
    assert mean == pytest.approx(solution.action_values(position)[actions], abs=1e-5)


def test_exact_values_refuse_a_time_limit():
    with pytest.raises(dicegym.InputError, match="leave out max_cycles"):
        dicegym.solve("snowman", max_cycles=5, **SMALL)
    with pytest.raises(dicegym.InputError, match="leave out max_cycles"):
        dicegym.grade("snowman", "random", max_cycles=5, **SMALL)
