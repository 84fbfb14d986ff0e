"""`expert` with three to five players."""

import numpy as np
import pytest

import dicegym
from tabletop import PASS, ROOT, cross, qwixx_at, random_actions, sheet

FIVE = [2, 3, 4, 5, 6]
GREEN_LOCKED = [12, 11, 10, 9, 8, 2]


def experts_move(sheets, *position, **keywords):
    seen = qwixx_at(sheets, *position, **keywords).observe("player_0")
    expert = dicegym.load_agent("expert", "qwixx", num_players=len(sheets))
    return expert.act(seen["observation"], seen["action_mask"])


@pytest.mark.parametrize("active", [0, 1, 2])
def test_it_locks_the_second_row_only_if_that_wins(active):
    sixes = [6, 6, 1, 1, 1, 1]
    ahead = [sheet(red=FIVE), sheet(), sheet(1, green=GREEN_LOCKED, yellow=[11])]
    behind = [sheet(red=FIVE), sheet(), sheet(green=GREEN_LOCKED, yellow=[2, 11])]
    assert experts_move(ahead, sixes, active) == cross("red", 12)
    assert experts_move(behind, sixes, active) != cross("red", 12)


def test_it_takes_the_last_penalty_only_if_that_wins():
    dice, mine = [3, 4, 1, 1, 1, 1], sheet(3, red=FIVE, green=[12, 11, 10, 9], blue=[12])
    assert experts_move([mine, sheet(), sheet(red=[2, 3])], dice, phase="color") == PASS
    assert experts_move([mine, sheet(), sheet(red=FIVE)], dice, phase="color") != PASS


@pytest.mark.parametrize(("players", "steps"), [(2, 6), (3, 6), (5, 7)])
def test_the_shares_that_the_seats_expect_add_up_to_one(players, steps):
    expert, rng = (
        dicegym.load_agent("expert", "qwixx", num_players=players),
        np.random.default_rng(0),
    )
    batch = dicegym.make_batch("qwixx", 50, num_players=players)
    step = batch.reset(seed=0)
    for _ in range(steps):
        step = batch.step(random_actions(rng, step.masks))
    values = [
        expert.action_values(step.observations[:, s], step.masks[:, s]) for s in range(players)
    ]
    assert np.array_equal(np.isnan(values), ~step.masks.swapaxes(0, 1))
    assert np.nanmax(values, 2).sum(0) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("rules", "cause"),
    [({"num_players": 1}, "solitaire"), ({"num_players": 4, "sheet": "mixx-a"}, "mixx-a")],
)
def test_rules_that_it_does_not_know_are_refused_with_the_cause(rules, cause):
    with pytest.raises(dicegym.InputError, match=cause):
        dicegym.load_agent("expert", "qwixx", transfer=True, **rules)


def test_all_its_weights_take_under_two_megabytes():
    assert 0 < sum(f.stat().st_size for f in ROOT.glob("agents/qwixx/weights/expert*")) < 2e6


@pytest.mark.slow
def test_it_beats_ippo_by_more_than_the_interval():
    result = dicegym.match("qwixx", ["expert", "ippo", "ippo"], 9000, seed=1).agents[0]
    assert result.win_share_ci[0] > 1 / 3
