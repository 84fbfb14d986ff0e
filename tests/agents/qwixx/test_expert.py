import itertools
import os

import numpy as np
import pytest

import dicegym
from dicegym.agents.qwixx.expert.agent import SHIPPED, evaluate_outcomes, maximin_outcomes
from dicegym.agents.qwixx.expert.value_network import ValueNetwork, sigmoid
from dicegym.common.files import MAX_AGENT_BYTES, read_arrays
from dicegym.envs.core.game import make_game
from dicegym.train.expert.next_roll import expected_win_probs
from tabletop import PASS, cross, qwixx_at, run_python, sheet

FIVE = [2, 3, 4, 5, 6]
GREEN_LOCKED = [12, 11, 10, 9, 8, 2]


@pytest.fixture(scope="module")
def network():
    return ValueNetwork(read_arrays(SHIPPED, MAX_AGENT_BYTES)[1])


def experts_probs(*position, greedy=None, **keywords):
    seen = qwixx_at(*position, **keywords).observe("player_0")
    expert = dicegym.load_agent("expert", "qwixx", greedy=greedy)
    return expert.probabilities(seen["observation"], seen["action_mask"])


@pytest.mark.parametrize("active", [0, 1])
def test_expert_locks_the_second_row_only_if_that_wins(active):
    sixes = [6, 6, 1, 1, 1, 1]
    ahead = [sheet(red=FIVE), sheet(1, green=GREEN_LOCKED, yellow=[11])]
    behind = [sheet(red=FIVE), sheet(green=GREEN_LOCKED, yellow=[2, 11])]
    assert experts_probs(ahead, sixes, active)[cross("red", 12)] == 1
    assert experts_probs(behind, sixes, active)[cross("red", 12)] == 0


def test_expert_takes_the_last_penalty_only_if_that_wins():
    dice, mine = [3, 4, 1, 1, 1, 1], sheet(3, red=FIVE, green=[12, 11, 10, 9], blue=[12])
    assert experts_probs([mine, sheet(red=[2, 3])], dice, phase="color")[PASS] == 1
    assert experts_probs([mine, sheet(red=FIVE)], dice, phase="color")[PASS] == 0


@pytest.mark.parametrize("active", [0, 1])
@pytest.mark.parametrize("order", [1, -1])
def test_expert_tosses_a_coin_where_one_player_wants_to_lock_the_others_row(active, order):
    """Two different locks end the game, which only the leader wants."""
    rows = {"red": [2, 4, 6, 9, 11], "yellow": [2, 4, 6, 9, 11], "blue": [12, 9, 7]}
    sheets = [sheet(**rows, green=[12, 9, 7]), sheet(**rows, green=[9, 7])][::order]
    position, locks = (sheets, [6, 6, 1, 1, 1, 1], active), [cross("red", 12), cross("yellow", 12)]
    assert experts_probs(*position)[locks] == pytest.approx([0.5, 0.5], abs=0.01)
    assert sorted(experts_probs(*position, greedy=True)[locks]) == [0, 1]


def test_the_value_knows_which_rows_run_the_same_way(network):
    rng = np.random.default_rng(0)
    inputs = rng.integers([3137] * 4 + [16, 161], size=(101, 6), dtype=np.int32)
    values = network.log_odds(inputs)
    for rows, alike in ((1, 0, 2, 3), True), ((2, 3, 0, 1), True), ((0, 2, 1, 3), False):
        swapped = network.log_odds(inputs[:, [*rows, 4, 5]])
        assert np.allclose(swapped, values, 1e-3, 1e-3) == alike


@pytest.mark.parametrize(
    "sheets",
    [
        [sheet(1, red=[2, 5, 8], yellow=[9], green=[11, 6], blue=[7])] * 2,
        [
            sheet(red=[3, 4, 6, 8], yellow=[2, 4, 9], blue=[12, 10, 9, 7, 5]),
            sheet(2, red=[*FIVE, 9], yellow=[7], green=GREEN_LOCKED, blue=[8]),
        ],
        [
            sheet(3, red=[*FIVE, 10], yellow=[9], green=[12, 8, 5], blue=[9, 4]),
            sheet(1, red=[4, 8], yellow=[3, 5, 7], green=[9, 7], blue=[10, 8, 6]),
        ],
    ],
)
@pytest.mark.slow
def test_the_chance_before_a_roll_is_the_mean_over_playing_every_roll(network, sheets):
    game, before = make_game("qwixx"), qwixx_at(sheets, [1] * 6)._engine.states
    rolled = np.repeat(before, 6**6)
    rolled["dice"] = list(itertools.product(range(1, 7), repeat=6))
    played = []
    for games in np.split(rolled, 36):
        outcomes, ends, values = evaluate_outcomes(
            game, network, games, np.full((len(games), 3), -1)
        )
        played.append(sigmoid(values[maximin_outcomes(outcomes, ends, values)]))
    unpruned = expected_win_probs(game, network, before, slack=np.inf)
    assert 0.05 < np.mean(played) < 0.95
    assert unpruned == pytest.approx(np.mean(played), abs=2e-4)
    assert expected_win_probs(game, network, before) == pytest.approx(unpruned, abs=2e-3)


@pytest.mark.parametrize("name", ["expert", "ippo", "ppo"])
def test_of_two_rows_that_are_alike_a_shipped_agent_takes_the_first(name):
    agent, rng = dicegym.load_agent(name, "qwixx"), np.random.default_rng(0)
    for _ in range(100):
        mine, theirs = (
            sheet(green=[12, 11, 9][: rng.integers(4)], blue=[12, 10, 8][: rng.integers(4)])
            for _ in range(2)
        )
        theirs["rows"][:2] = [3], [3]  # Or their own choice would set the two rows apart.
        seen = qwixx_at([mine, theirs], [1, 1, 6, 6, *rng.integers(1, 7, 2)]).observe("player_0")
        assert agent.act(seen["observation"], seen["action_mask"]) != cross("yellow", 2)


@pytest.mark.slow
def test_a_seed_gives_the_shipped_agents_the_same_games_on_another_processor(tmp_path):
    code = """import dicegym, hashlib
for agents in (["expert", "expert"], ["ippo", "ppo"]):
    print(hashlib.sha256(dicegym.match("qwixx", agents, 4000).scores).hexdigest())"""
    older = {"OPENBLAS_CORETYPE": "Nehalem", "NUMBA_CPU_NAME": "generic"}
    older["NUMBA_CACHE_DIR"] = str(tmp_path)
    here, there = (run_python("-c", code, env=os.environ | each) for each in ({}, older))
    assert here.stdout == there.stdout != ""
