"""Games that all end alike do not make an interval of no width."""

import numpy as np
import pytest
from scipy import stats

import dicegym
from dicegym.arena.intervals import mean_interval
from dicegym.common.notices import ResultWarning, collecting


def test_equal_scores_leave_room_for_what_has_not_come_up():
    exact = stats.binomtest(0, 20).proportion_ci()
    assert mean_interval(np.zeros(20), (0, 1)) == pytest.approx([exact.low, exact.high])


def test_a_clean_sweep_has_a_wide_rating_and_a_warning():
    with pytest.warns(ResultWarning, match="^random lost every game"):
        strong, _ = dicegym.tournament("qwixx", ["heuristic", "random"], 200).agents
    share = stats.beta.ppf(0.025, 100.5, 0.5)  # Jeffreys's bound after 100 seeds, all won.
    assert strong.rating_ci[0] == pytest.approx(200 * np.log10(share / (1 - share)), abs=15)
    assert strong.rating_ci[1] > strong.rating + 300


@pytest.mark.filterwarnings("ignore:.*lost every game")
def test_one_seed_cannot_show_which_agent_is_better():
    low, high = dicegym.tournament("qwixx", ["heuristic", "random"], 2).agents[0].rating_ci
    assert low < 0 < high


def test_agents_that_all_win_some_games_get_no_warning():
    with collecting() as warnings:
        dicegym.tournament("qwixx", ["heuristic", "genetic"], 40)
    assert warnings == []
