import numpy as np
import pytest

import dicegym
from dicegym.envs import snowman_v0
from tabletop import (
    BUILD,
    BUILD_WILD,
    FETCH,
    FLICK_1,
    FLICK_2,
    FLICK_3,
    PUSH_1,
    PUSH_2,
    PUSH_3,
    REROLL_ALL,
    SURE,
    UNSTACK,
    WAIT,
    WHOLE,
    field,
    legal,
    play,
    player,
    snowman_at,
)

IDLE = player(loose=["head"])
RUINED = player()
PUSHER = player(WHOLE, ["arrow"], progress=3)
THROWER = player(loose=["snowball"])
HITS = {**SURE, "hit_standing": 1, "hit_moving": 1}


def players(env):
    return env.position()["players"]


def test_a_game_starts_with_the_snow_roll():
    env = snowman_v0.parallel_env(num_players=3)
    env.reset(seed=0)
    assert players(env) == [RUINED] * 3
    assert legal(env) == {REROLL_ALL}


def test_a_fetching_player_can_only_fetch_even_with_five_spent_dice():
    env = snowman_at(player(fetching=True), player(WHOLE, ["arrow"], fetching=True))
    assert legal(env, 0) == legal(env, 1) == {FETCH}


def test_rerolls_pick_loose_dice_by_their_sorted_place():
    kept = set()
    for seed in range(20):
        env = snowman_at(player(WHOLE, ["arrow", "bottom"]), IDLE, seed=seed, **SURE)
        assert legal(env) & set(range(32)) == {WAIT, 1, 2, 3}
        play(env, 0b10, WAIT)
        assert "bottom" in players(env)[0]["loose"]
        kept.add("arrow" in players(env)[0]["loose"])
    assert kept == {True, False}


def test_a_throw_off_the_table_spends_one_of_the_picked_dice():
    env = snowman_at(player(loose=["bottom"] * 5), IDLE, throw_off=1)
    play(env, 0b00011, WAIT)
    assert players(env)[0]["fetching"]
    assert players(env)[0]["loose"].count("spent") == 1
    assert players(env)[0]["loose"].count("bottom") >= 3


def test_building_takes_the_next_piece_or_a_wild():
    env = snowman_at(player(loose=["bottom", "head", "wild", "wild"]), IDLE, **SURE)
    play(env, BUILD, WAIT)
    assert BUILD not in legal(env)
    play(env, BUILD_WILD, WAIT)
    play(env, BUILD, WAIT)
    assert players(env)[0] == player(["bottom", "wild", "head"], ["wild"])
    assert not legal(env) & {BUILD, BUILD_WILD}


def test_only_a_second_or_third_die_can_be_fumbled():
    env = snowman_at(player(loose=["bottom", "middle"], points=1), IDLE, fumble=1)
    play(env, BUILD, WAIT)
    assert players(env)[0]["stack"] == ["bottom"]
    play(env, BUILD, WAIT)
    assert players(env)[0] == player(points=1)


def test_pushing_needs_a_whole_snowman_and_an_arrow_which_stays():
    env = snowman_at(player(WHOLE, ["arrow"]), player(WHOLE[:2], ["arrow"]), player(WHOLE), **SURE)
    assert [PUSH_1 in legal(env, seat) for seat in range(3)] == [True, False, False]
    play(env, PUSH_2, WAIT, WAIT)
    assert players(env)[0] == player(WHOLE, ["arrow"], progress=2)


def test_a_topple_ruins_and_loses_the_distance():
    env = snowman_at(PUSHER, PUSHER, topple=[0, 1, 0])
    play(env, PUSH_2, PUSH_1)
    assert players(env) == [RUINED, {**PUSHER, "progress": 4}]


def test_flicks_go_round_the_table_at_stacks_of_two_or_more():
    two = player(WHOLE[:2], ["snowball"])
    env = snowman_at(two, player(WHOLE[:1]), two, PUSHER, **HITS)
    flicks = {FLICK_1, FLICK_2, FLICK_3}
    assert [legal(env, seat) & flicks for seat in (0, 2, 3)] == [
        {FLICK_2, FLICK_3},
        {FLICK_1, FLICK_2},
        set(),
    ]
    play(env, WAIT, WAIT, FLICK_2, WAIT)
    assert players(env)[0] == RUINED
    assert players(env)[2] == player(WHOLE[:2])


def test_nobody_flicks_past_the_last_player():
    env = snowman_at(player(WHOLE[:2], ["snowball"]), PUSHER)
    assert legal(env) & {FLICK_1, FLICK_2, FLICK_3} == {FLICK_1}


@pytest.mark.parametrize(("action", "ruined"), [(PUSH_1, False), (WAIT, True)])
def test_the_chance_of_a_hit_depends_on_whether_the_target_pushes(action, ruined):
    env = snowman_at(THROWER, PUSHER, **SURE, hit_standing=1, hit_moving=0)
    play(env, FLICK_1, action)
    assert (players(env)[1] == RUINED) == ruined


def test_a_hit_voids_the_push_that_would_have_arrived():
    env = snowman_at(THROWER, PUSHER, **HITS)
    play(env, FLICK_1, PUSH_3)
    assert players(env) == [RUINED, RUINED]


def test_a_hit_voids_a_fetch():
    env = snowman_at(THROWER, player(WHOLE, fetching=True), **HITS, fetch=1)
    play(env, FLICK_1, FETCH)
    assert players(env)[1] == player(fetching=True)


def test_flicks_cross_in_the_air_and_may_leave_the_table():
    armed = player(WHOLE[:2], ["snowball"])
    env = snowman_at(armed, armed, **{**HITS, "flick_off": 1})
    play(env, FLICK_1, FLICK_1)
    assert players(env) == [player(fetching=True)] * 2


def test_a_fetched_die_stays_spent():
    env = snowman_at(player(loose=["head"], fetching=True), IDLE, fetch=1)
    play(env, FETCH, WAIT)
    assert players(env)[0] == IDLE


def test_unstacking_spends_the_top_die_and_loses_the_distance():
    env = snowman_at(player(["bottom", "middle", "wild"], ["head"], progress=4), IDLE, **SURE)
    assert UNSTACK not in legal(env, 1)
    play(env, UNSTACK, WAIT)
    assert players(env)[0] == player(WHOLE[:2], ["head"])
    play(env, BUILD, WAIT)
    assert players(env)[0]["stack"] == WHOLE


def test_all_who_arrive_score_and_a_new_round_starts():
    wild = player(["wild", "middle", "wild"], ["arrow"], progress=5)
    env = snowman_at(PUSHER, wild, player(fetching=True), tick=40, **SURE, fetch=0, reward="score")
    assert play(env, PUSH_3, PUSH_3, FETCH)[0] == [2, 1, 0]
    assert players(env) == [player(points=2), player(points=1), RUINED]
    assert env.position()["tick"] == 41


def test_four_points_tie_with_three():
    env = snowman_at({**PUSHER, "points": 2}, {**PUSHER, "points": 1}, IDLE, **SURE)
    rewards, infos = play(env, PUSH_3, PUSH_3, WAIT)
    assert [(info["score"], info["win_share"]) for info in infos] == [(4, 0.5), (3, 0.5), (0, 0)]
    assert rewards == [0.25, 0.25, -0.5]
    assert players(env)[0] == player(points=4)


def test_at_max_cycles_nobody_has_won():
    env = snowman_at({**IDLE, "points": 2}, IDLE, tick=999)
    _, rewards, terminated, truncated, infos = env.step({"player_0": WAIT, "player_1": WAIT})
    assert (rewards["player_0"], infos["player_0"]["win_share"]) == (0, 0)
    assert (terminated["player_0"], truncated["player_0"]) == (False, True)


def test_a_win_on_the_last_tick_is_no_truncation():
    env = snowman_at({**PUSHER, "points": 2}, IDLE, tick=999, **SURE)
    _, _, terminated, truncated, _ = env.step({"player_0": PUSH_3, "player_1": WAIT})
    assert (terminated["player_0"], truncated["player_0"]) == (True, False)


def test_an_illegal_push_waits_and_is_hit_as_one_who_stands():
    env = snowman_at(THROWER, player(WHOLE), **SURE, hit_standing=1, hit_moving=0, illegal="warn")
    with pytest.warns(UserWarning, match="illegal"):
        play(env, FLICK_1, PUSH_1)
    assert players(env)[1] == RUINED


def test_an_illegal_action_is_not_replaced_by_the_forced_one():
    env = snowman_at(RUINED, RUINED, illegal="warn")
    with pytest.warns(UserWarning, match="illegal"):
        play(env, BUILD, REROLL_ALL)
    assert players(env)[0] == RUINED


def test_a_seats_draws_do_not_depend_on_what_others_draw():
    busy, quiet = snowman_at(IDLE, IDLE), snowman_at(IDLE, IDLE)
    play(busy, REROLL_ALL, REROLL_ALL)
    play(quiet, WAIT, REROLL_ALL)
    assert players(busy)[1] == players(quiet)[1]


def test_the_observation_has_no_clock_and_only_the_lowest_wild():
    one = snowman_at(player(["bottom", "wild", "head"], ["arrow", "middle"]), IDLE)
    other = snowman_at(player(["bottom", "wild", "wild"], ["middle", "arrow"]), IDLE, tick=500)
    assert np.array_equal(one.state(), other.state())
    assert field(one, "lowest_wild").tolist() == [0, 1, 0, 0, 0, 0]
    assert field(one, "lowest_wild", 1).tolist() == [0, 0, 0, 0, 1, 0]
    assert np.argwhere(field(one, "own_dice").reshape(5, 7)).tolist() == [[0, 1], [1, 5]]


def after_one_tick(position, actions, name):
    batch = dicegym.make_batch("snowman", 100_000, num_players=len(actions), illegal="raise")
    batch.reset(seed=0)
    batch.restore(snowman_at(*position).snapshot(), seed=1)
    step = batch.step(np.tile(actions, (batch.num_games, 1)))
    return step.observations[:, 0, batch.observation_layout[name]].mean(0, np.float64)


@pytest.mark.parametrize(
    ("position", "actions", "name", "chance"),
    [
        ([player(WHOLE, ["arrow"]), IDLE], [PUSH_1, WAIT], "height", 1 - 0.01),
        ([player(WHOLE, ["arrow"]), IDLE], [PUSH_2, WAIT], "height", 1 - 0.12),
        ([player(WHOLE, ["arrow"]), IDLE], [PUSH_3, WAIT], "height", 1 - 0.35),
        ([player(WHOLE[:1], ["middle"]), IDLE], [BUILD, WAIT], "height", 1 - 0.02),
        ([PUSHER, THROWER], [WAIT, FLICK_1], "height", 1 - 0.35),
        ([PUSHER, THROWER], [PUSH_2, FLICK_1], "height", 0.75 * 0.88),
        ([PUSHER, THROWER, THROWER], [WAIT, FLICK_2, FLICK_1], "height", 0.65**2),
        ([THROWER, PUSHER], [FLICK_1, WAIT], "fetching", 0.25),
        ([IDLE, IDLE], [1, WAIT], "fetching", 0.02),
        ([IDLE, IDLE], [REROLL_ALL, WAIT], "fetching", 0.02),
        ([player(fetching=True), IDLE], [FETCH, WAIT], "fetching", 0.5),
    ],
)
def test_chances_come_up_as_often_as_the_rules_say(position, actions, name, chance):
    error = np.sqrt(chance * (1 - chance) / 100_000)
    assert after_one_tick(position, actions, name)[0] == pytest.approx(chance, abs=4 * error)


def test_a_throw_gives_each_face_the_same_chance():
    shares = after_one_tick([RUINED, RUINED], [REROLL_ALL] * 2, "loose")[:7]
    assert shares == pytest.approx([0.996 / 6] * 6 + [0.004], abs=0.002)


@pytest.mark.parametrize(
    ("first", "why"),
    [
        ({**IDLE, "loose": ["head"]}, "a player has 5"),
        (player(["middle"]), "'bottom', 'wild'"),
        (player([*WHOLE, "wild"]), "a snowman has 3"),
        (player(loose=["carrot"]), "carrot"),
        (player(WHOLE[:2], progress=1), "no whole snowman"),
        (player(WHOLE, progress=6), "0 to 5"),
        (player(loose=["head"] * 5, fetching=True), "no spent die"),
        (player(points=3), "finished"),
    ],
)
def test_a_finished_or_contradictory_position_is_refused(first, why):
    with pytest.raises(ValueError, match=why):
        snowman_at(first, IDLE)


def test_a_position_at_the_time_limit_is_finished():
    with pytest.raises(ValueError, match="finished"):
        snowman_at(IDLE, IDLE, tick=1000)
