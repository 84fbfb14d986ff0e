import numpy as np
import pytest

import dicegym
from dicegym.envs import qwixx_v0
from tabletop import PASS, cross, field, legal, play, qwixx_at, scores, sheet

FIVE = [2, 3, 4, 5, 6]
FIVE_DOWN = [12, 11, 10, 9, 8]
TWELVE = [6, 6, 1, 1, 1, 1]


def test_everyone_may_cross_the_white_sum_in_one_row_or_pass():
    env = qwixx_at([sheet()] * 2, [3, 4, 1, 1, 1, 1])
    sevens = {cross(color, 7) for color in ("red", "yellow", "green", "blue")}
    assert legal(env, 0) == legal(env, 1) == sevens | {PASS}


def test_the_roller_alone_may_add_a_white_die_to_a_colored_one():
    env = qwixx_at([sheet()] * 2, [1, 2, 3, 4, 5, 6], active=1, phase="color")
    made = {"red": (4, 5), "yellow": (5, 6), "green": (6, 7), "blue": (7, 8)}
    assert legal(env, 1) == {cross(c, n) for c, numbers in made.items() for n in numbers} | {PASS}
    assert legal(env, 0) == {PASS}


def test_a_cross_lies_to_the_right_of_earlier_ones():
    env = qwixx_at([sheet(red=[8], yellow=[7], green=[8], blue=[6])], [3, 4, 1, 1, 1, 1])
    assert legal(env) == {cross("green", 7), PASS}


def test_two_players_lock_the_same_row_on_one_white_sum():
    env = qwixx_at([sheet(red=FIVE)] * 2, TWELVE)
    play(env, cross("red", 12), cross("red", 12))
    assert scores(env) == [28, 28]
    assert field(env, "closed").tolist() == [1, 0, 0, 0]
    assert env.position()["phase"] == "color"


def test_two_players_lock_different_rows_and_end_the_game():
    env = qwixx_at([sheet(red=FIVE), sheet(yellow=FIVE)], TWELVE)
    rewards, infos = play(env, cross("red", 12), cross("yellow", 12))
    assert [(info["score"], info["win_share"]) for info in infos] == [(28, 0.5)] * 2
    assert rewards == [0, 0]
    assert env.position()["phase"] == "over"


def test_three_rows_can_be_closed_and_all_of_it_counts():
    env = qwixx_at([sheet(red=FIVE, green=[*FIVE_DOWN, 2]), sheet(yellow=FIVE)], TWELVE)
    rewards, _ = play(env, cross("red", 12), cross("yellow", 12))
    assert scores(env) == [56, 28]
    assert field(env, "closed").tolist() == [1, 1, 1, 0]
    assert rewards == [1, -1]


def test_four_crosses_do_not_open_the_last_cell_when_another_locks():
    env = qwixx_at([sheet(red=FIVE), sheet(red=FIVE[:4])], TWELVE)
    assert cross("red", 12) in legal(env, 0)
    assert cross("red", 12) not in legal(env, 1)


def test_five_crosses_in_other_rows_do_not_open_the_last_cell():
    assert cross("red", 12) not in legal(qwixx_at([sheet(yellow=FIVE, red=[2])], TWELVE))


def test_a_fifth_white_cross_opens_the_last_cell_in_the_same_turn():
    env = qwixx_at([sheet(red=FIVE[:4])], [6, 1, 6, 1, 1, 1])
    play(env, cross("red", 7))
    play(env, cross("red", 12))
    assert scores(env) == [28]


def test_a_row_locked_by_anyone_loses_its_die_for_that_turn():
    env = qwixx_at([sheet(), sheet(red=FIVE)], [6, 6, 2, 2, 2, 2])
    play(env, PASS, cross("red", 12))
    assert legal(env) == {cross("yellow", 8), cross("green", 8), cross("blue", 8), PASS}
    assert field(env, "dice")[2] == 0


def test_a_closed_row_takes_no_white_cross():
    env = qwixx_at([sheet(), sheet(red=[*FIVE, 12])], [3, 4, 1, 1, 1, 1])
    assert cross("red", 7) not in legal(env)


def test_a_second_lock_in_the_white_phase_spares_the_roller_a_penalty():
    env = qwixx_at([sheet(), sheet(red=FIVE, green=[*FIVE_DOWN, 2])], TWELVE)
    play(env, PASS, cross("red", 12))
    assert not env.agents
    assert scores(env) == [0, 56]


def test_a_second_lock_in_the_color_phase_ends_the_game():
    env = qwixx_at([sheet(red=FIVE, green=[*FIVE_DOWN, 2])], [6, 1, 6, 1, 1, 1], phase="color")
    play(env, cross("red", 12))
    assert not env.agents


def test_passing_twice_is_allowed_and_costs_the_roller_alone_a_penalty():
    env = qwixx_at([sheet()] * 2, [3, 4, 1, 1, 1, 1])
    play(env, PASS, PASS)
    play(env, PASS, PASS)
    assert scores(env) == [-5, 0]
    assert env.position()["active"] == 1


@pytest.mark.parametrize("moves", [(cross("red", 7), PASS), (PASS, cross("red", 4))])
def test_one_cross_in_either_phase_avoids_the_penalty(moves):
    env = qwixx_at([sheet()] * 2, [3, 4, 1, 1, 1, 1])
    play(env, moves[0], PASS)
    play(env, moves[1], PASS)
    assert scores(env) == [1, 0]


def test_another_players_cross_does_not_spare_the_roller():
    env = qwixx_at([sheet()] * 2, [3, 4, 1, 1, 1, 1])
    play(env, PASS, cross("red", 7))
    play(env, PASS, PASS)
    assert scores(env) == [-5, 1]


def test_the_color_cross_must_lie_right_of_the_white_one():
    env = qwixx_at([sheet()], [2, 5, 3, 1, 1, 1])
    play(env, cross("red", 7))
    assert cross("red", 5) not in legal(env)
    assert cross("red", 8) in legal(env)


def test_the_fourth_penalty_ends_the_game():
    env = qwixx_at([sheet(penalties=3), sheet(), sheet()], [3, 4, 1, 1, 1, 1], phase="color")
    rewards, infos = play(env, PASS, PASS, PASS)
    assert [info["score"] for info in infos] == [-20, 0, 0]
    assert rewards == [-0.5, 0.25, 0.25]


def test_a_full_row_scores_78():
    env = qwixx_at([sheet(red=range(2, 12))], TWELVE)
    assert play(env, cross("red", 12))[0] == [78 - 55]
    assert scores(env) == [78]


def test_margin_is_ones_gain_less_the_others_mean_gain():
    env = qwixx_at([sheet(red=[2, 3]), sheet(), sheet()], [3, 4, 1, 1, 1, 1], reward="margin")
    assert play(env, cross("red", 7), cross("red", 7), PASS)[0] == [2.5, -0.5, -2]


def test_the_roll_passes_round_the_table_and_scripted_rolls_follow_the_positions_dice():
    rolls = [[1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, 1]]
    env = qwixx_at([sheet()] * 3, [2] * 6, active=2, rolls=rolls)
    seen = []
    for _ in range(4):
        seen.append((env.position()["active"], env.position()["dice"]))
        play(env, PASS, PASS, PASS)
        assert env.position()["dice"] == seen[-1][1]
        play(env, PASS, PASS, PASS)
    assert seen[:3] == [(2, [2] * 6), (0, rolls[0]), (1, rolls[1])]
    assert seen[3][1] not in rolls


def test_rolls_alone_script_the_first_roll_and_last_one_game():
    env = qwixx_v0.parallel_env()
    env.reset(seed=0, options={"rolls": [[6] * 6] * 2})
    assert env.position()["dice"] == [6] * 6
    env.reset()
    assert env.position()["dice"] != [6] * 6


def test_the_dice_do_not_depend_on_the_play():
    locking, passing = (qwixx_at([sheet(red=FIVE)], TWELVE) for _ in range(2))
    play(locking, cross("red", 12))
    play(passing, PASS)
    for _ in range(4):
        play(locking, PASS)
        play(passing, PASS)
        assert locking.position()["dice"] == passing.position()["dice"]


def test_a_removed_die_shows_nowhere():
    locked = [sheet(red=[*FIVE, 12])]
    one, other = (qwixx_at(locked, [3, 4, red, 1, 1, 1], render_mode="ansi") for red in (1, 6))
    assert np.array_equal(
        one.observe("player_0")["observation"], other.observe("player_0")["observation"]
    )
    assert one.render() == other.render()


def test_every_seat_rolls_first_equally_often():
    batch = dicegym.make_batch("qwixx", 30_000, num_players=3)
    first = batch.reset(seed=0).observations[:, 0, batch.observation_layout["active"]]
    assert first.mean(0) == pytest.approx([1 / 3] * 3, abs=0.01)


def test_the_observation_starts_with_ones_own_sheet():
    env = qwixx_at([sheet(red=[2]), sheet(red=[2, 3]), sheet(1, red=[5])], TWELVE, active=2)
    assert (field(env, "used", 1)[::4] * 11).round().tolist() == [2, 4, 1]
    assert (field(env, "crosses", 1)[::4] * 12).round().tolist() == [2, 1, 1]
    assert field(env, "penalties", 1).tolist() == [0, 0.25, 0]
    assert field(env, "active", 1).tolist() == [0, 1, 0]


def test_the_roller_sees_color_candidates_in_the_white_phase():
    env = qwixx_at([sheet(red=[4])] * 2, [1, 5, 3, 1, 1, 1])
    assert field(env, "legal")[:3].tolist() == [1, 0, 1]  # Red 6, red 4, red 8.
    assert (field(env, "skips")[:3] * 4).tolist() == [1, 0, 3]
    assert field(env, "legal", 1)[:3].tolist() == [1, 0, 0]


def test_on_mixx_a_a_colored_die_fits_its_color_in_any_row():
    env = qwixx_at([sheet()], [2, 2, 6, 1, 6, 6], phase="color", sheet="mixx-a")
    names = {env.action_name(action) for action in legal(env)}
    assert names == {"row 4 red 8", "row 1 yellow 3", "row 1 green 8", "row 2 blue 8", "pass"}


def test_on_mixx_a_a_lock_removes_the_die_of_the_last_cells_color():
    env = qwixx_at([sheet(red=FIVE)], [6, 6, 2, 2, 2, 2], sheet="mixx-a")
    play(env, env.action_from_name("row 1 red 12"))
    assert field(env, "dice").nonzero()[0].tolist() == [0, 1, 3, 4, 5]
    assert not any("red" in env.action_name(action) for action in legal(env))


def test_on_mixx_b_the_last_cell_is_the_one_on_the_right():
    env = qwixx_at([sheet(red=[10, 6, 2, 8, 3])], [5, 6, 1, 1, 1, 1], sheet="mixx-b")
    play(env, env.action_from_name("red 11"))
    assert scores(env) == [28]


def test_house_rules_change_the_lock_the_end_and_the_points():
    rules = {"marks_to_lock": 1, "locks_to_end": 1, "row_points": range(1, 14), "penalty_points": 2}
    env = qwixx_at([sheet(1, red=[2])], TWELVE, **rules)
    assert play(env, cross("red", 12))[1][0]["score"] == 4 + 1 + 1 + 1 - 2
    env = qwixx_at([sheet()], TWELVE, phase="color", penalties_to_end=1)
    assert play(env, PASS)[1][0]["score"] == -5


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"sheets": [sheet(4)]}, "finished"),
        ({"sheets": [sheet(red=[*FIVE, 12], yellow=[*FIVE, 12])]}, "finished"),
        ({"phase": "over"}, "finished"),
        ({"sheets": [sheet(red=[2, 12])]}, "needs 5"),
        ({"sheets": [sheet(red=[3, 2])]}, "order"),
        ({"sheets": [sheet(red=[2, 2])]}, "once"),
        ({"sheets": [sheet(red=[13])]}, "2 to 12"),
        ({"sheets": [sheet()] * 2}, "one for each player"),
        ({"dice": [0] * 6}, "1 to 6"),
        ({"active": 1}, "active"),
        ({"active_marked": True}, "white phase"),
        ({"game": "snowman"}, "game"),
        ({"format": 2}, "format"),
        ({"dise": []}, "did you mean 'dice'"),
    ],
)
def test_a_finished_or_contradictory_position_is_refused_and_the_game_stays(change, why):
    env = qwixx_at([sheet(red=[5])], TWELVE)
    before = env.position()
    with pytest.raises(ValueError, match=why):
        env.reset(seed=9, options={"position": {**before, **change}})
    assert env.position() == before


@pytest.mark.parametrize(
    ("row", "why"),
    [("R2 R3", "eleven"), ("R2 " * 11, "twice"), ("X2 R3 R4 R5 R6 R7 R8 R9 R10 R11 R12", "X2")],
)
def test_a_senseless_sheet_is_refused(row, why):
    with pytest.raises(ValueError, match=why):
        qwixx_v0.env(sheet=[row] * 4)
