"""The variants of Qwixx, from positions and against the plain rules over whole games."""

import dataclasses
import re

import numpy as np
import pytest

import dicegym
from dicegym.common.compiled.jit import kernel
from dicegym.envs import qwixx_v0
from dicegym.envs.core.game import make_game
from dicegym.envs.qwixx.observation import decode_observation
from plain_rules import qwixx_after, qwixx_legal, qwixx_scores
from tabletop import PASS, ROOT, cross, field, play, qwixx_at, random_actions, scores, sheet

SHORTHAND = {
    "mixx-a": {"sheet": "mixx-a"},
    "mixx-b": {"sheet": "mixx-b"},
    "sprint": {"locks_to_end": 1},
    "marathon": {"locks_to_end": 4},
    "sudden-death": {"penalties_to_end": 1},
    "flat": {"row_points": [5 * crosses for crosses in range(13)]},
}
WITH_NEW_RULES = ["connected", "bonus-a", "bonus-b", "shuffled"]
EASY_LOCKS = {"marks_to_lock": 2, "locks_to_end": 4}
# Boxed cells and cells of pairs end its rows, and blue is on top.
ODD_SHEET = [
    "B12 B11 B10 B9 B8 B6 B4 B3 B2 B5 B7",
    "G12 G10 G8 G7 G6 G5 G3 G2 G11 G9 G4",
    "R2 R4 R5 R7 R10 R11 R12 R8 R3 R6 R9",
    "Y2 Y3 Y4 Y5 Y6 Y9 Y10 Y12 Y7 Y8 Y11",
]


def white(total):
    return [total // 2, total - total // 2, 1, 1, 1, 1]


def sheets_of(env):
    return env.position()["sheets"]


def with_track(track, **rows):
    return sheet(**rows) | {"track": track}


@pytest.mark.parametrize(
    "rules",
    [
        *({"variant": v, "num_players": n} for v in WITH_NEW_RULES for n in range(1, 6)),
        *({"variant": variant} for variant in SHORTHAND),
        *({"variant": variant, "num_players": 3, **EASY_LOCKS} for variant in WITH_NEW_RULES),
        {"variant": "bonus-a", "sheet": ODD_SHEET, **EASY_LOCKS},
        {"variant": "bonus-b", "sheet": ODD_SHEET, **EASY_LOCKS},
        {"variant": "connected", "sheet": "mixx-a", "row_points": range(2, 28, 2)},
    ],
    ids=str,
)
def test_whole_games_go_as_the_plain_rules_say(rules):
    games, rng = 8, np.random.default_rng(0)
    batch = dicegym.make_batch("qwixx", games, autoreset=False, reward="score", **rules)
    bot, step = dicegym.load_agent("heuristic", "qwixx", **rules), batch.reset(seed=3)
    expected, totals, full = [batch.position(i) for i in range(games)], step.scores, batch.rules
    while not step.terminated.all():
        actions = bot.act(*map(np.concatenate, (step.observations, step.masks))).reshape(games, -1)
        wild = rng.random(actions.shape) < 0.05
        actions, before = np.where(wild, random_actions(rng, step.masks), actions), step
        step = batch.step(actions)
        totals = totals + step.rewards
        for i in np.flatnonzero(~before.terminated):
            for seat, mask in enumerate(before.masks[i]):
                assert set(np.flatnonzero(mask)) == qwixx_legal(expected[i], seat, full)
            position = batch.position(i)
            expected[i] = qwixx_after(expected[i], actions[i].tolist(), full)
            expected[i]["dice"] = position["dice"]
            assert position == expected[i]
            assert step.scores[i].tolist() == totals[i].tolist() == qwixx_scores(position, full)


@kernel
def decode(observations, rules, states):
    for i in range(len(states)):
        decode_observation(observations[i], rules, states[i])


@pytest.mark.parametrize("variant", WITH_NEW_RULES)
def test_a_raw_observation_holds_all_that_the_rules_read(variant):
    batch = dicegym.make_batch("qwixx", 300, variant=variant, num_players=3, features="raw")
    step, rng = batch.reset(seed=0), np.random.default_rng(0)
    for _ in range(20):
        step = batch.step(random_actions(rng, step.masks))
    game, states = batch._engine.game, batch._engine.states
    tallies = {"connected": ["step_sheet", "steps_crossed"], "bonus-a": ["track"]}
    for seat in range(3):
        decoded = np.zeros_like(states)
        decode(step.observations[:, seat], game.rules_record, decoded)
        for name in ["score", "pairs", *tallies.get(variant, [])]:
            assert np.array_equal(decoded[name][:, :3], np.roll(states[name][:, :3], -seat, 1))
        for name in ("cells_of_number", "ways_left"):
            assert np.array_equal(decoded[name], states[name])


def test_a_step_scores_in_its_row_and_again_and_each_seat_has_its_own():
    env = qwixx_at([sheet(yellow=[2])] * 2, white(6), variant="connected")
    assert scores(env) == [1 + 1, 1]
    play(env, cross("yellow", 6), cross("blue", 6))
    assert scores(env) == [3 + 3, 1 + 1 + 1]
    assert [field(env, "seat", seat).tolist() for seat in (0, 1)] == [[1, 0], [0, 1]]
    assert field(env, "steps", 1) * 11 == pytest.approx([1, 2])


def test_a_box_gives_a_free_cross_in_the_row_of_the_tracks_next_field():
    env = qwixx_at([sheet()], white(5), variant="bonus-a")
    assert field(env, "next_field").tolist() == [1, 0, 0, 0]
    assert field(env, "special")[::3].tolist() == [0, 1, 0, 1]
    play(env, cross("yellow", 5))
    assert sheets_of(env) == [with_track(1, red=[2], yellow=[5])]
    assert field(env, "next_field").tolist() == [0, 1, 0, 0]
    assert field(env, "special_left") * 4 == pytest.approx([3, 2, 3, 3])


def test_free_crosses_on_boxes_chain():
    start = sheet(red=[2], yellow=[4], green=[12], blue=[11])
    env = qwixx_at([start], white(8), variant="bonus-a")
    play(env, cross("blue", 8))
    after = with_track(4, red=[2, 3], yellow=[4, 5], green=[12, 11], blue=[11, 8, 7])
    assert sheets_of(env) == [after]


def test_a_lock_inside_a_chain_earns_its_cross_and_removes_the_die():
    env = qwixx_at([sheet(red=[2], yellow=[2, 3, 4, 6, 7])], white(11), variant="bonus-a")
    play(env, cross("yellow", 11))  # It gives red 3, a box, which gives yellow 12.
    assert sheets_of(env) == [with_track(2, red=[2, 3], yellow=[2, 3, 4, 6, 7, 11, 12])]
    assert (scores(env), field(env, "closed").tolist()) == ([3 + 36], [0, 1, 0, 0])
    assert field(env, "dice")[3] == 0


def test_a_game_ends_inside_a_chain_but_only_after_all_its_free_crosses():
    start = sheet(red=[2, 3, 4, 5, 11], yellow=[7], green=[12, 11, 10, 8, 3])
    env = qwixx_at([start], white(7), variant="bonus-b")
    rewards, _ = play(env, cross("blue", 7))
    assert sheets_of(env)[0]["rows"] == [
        [2, 3, 4, 5, 11, 12],
        [7, 8],
        [12, 11, 10, 8, 3, 2],
        [7, 6],
    ]
    assert (env.agents, rewards) == ([], [28 + 3 + 28 + 3 - (15 + 1 + 15)])


def test_a_free_cross_on_a_last_cell_without_enough_crosses_is_lost():
    env = qwixx_at([sheet(red=[11])], white(5), variant="bonus-a")
    play(env, cross("yellow", 5))
    assert sheets_of(env) == [with_track(1, red=[11], yellow=[5])]


def test_the_field_of_a_closed_row_is_skipped():
    env = qwixx_at([sheet(), sheet(red=[2, 4, 5, 7, 8, 12])], white(5), variant="bonus-a")
    play(env, cross("blue", 5), PASS)
    assert sheets_of(env)[0] == with_track(2, yellow=[2], blue=[5])


@pytest.mark.parametrize("order", [1, -1])
def test_a_row_that_another_player_locks_in_the_same_phase_still_takes_a_free_cross(order):
    start = [sheet(red=[2, 4, 5, 7, 11]), sheet()][::order]
    env = qwixx_at(start, white(5), variant="bonus-a")
    play(env, cross("yellow", 5), cross("yellow", 5))
    reds = [each["rows"][0] for each in sheets_of(env)]
    assert reds[::order] == [[2, 4, 5, 7, 11, 12], [2]]


def test_two_free_crosses_go_to_the_topmost_of_the_shortest_open_rows():
    env = qwixx_at([sheet(red=[2, 3], yellow=[11], blue=[12])], white(9), variant="bonus-b")
    play(env, cross("green", 9))  # Yellow has one cross, and may not be locked yet.
    assert sheets_of(env)[0]["rows"] == [[2, 3], [11], [9], [12]]
    env = qwixx_at([sheet(red=[2], yellow=[2, 11], blue=[12])], white(9), variant="bonus-b")
    play(env, cross("green", 9))
    assert sheets_of(env)[0]["rows"] == [[2, 3, 4], [2, 11], [9], [12]]


def test_a_pair_that_a_free_cross_completes_pays_before_the_next_free_cross():
    start = sheet(red=[2], yellow=[2, 7, 10], green=[9])
    env = qwixx_at([start], white(7), variant="bonus-b")
    play(env, cross("blue", 7))  # At yellow 11, green and blue are tied with one cross each.
    assert sheets_of(env)[0]["rows"] == [[2, 3], [2, 7, 10, 11], [9, 8, 7, 6], [7, 6]]


def test_pairs_double_the_shortest_row_add_points_and_waive_penalties():
    def score(**rows):
        return scores(qwixx_at([sheet(**rows)], white(2), variant="bonus-b"))[0]

    assert score(red=[8], blue=[10]) == 2 + 0
    assert score(red=[2, 8], yellow=[2, 4], green=[12, 11, 10], blue=[12, 10]) == 15 + 3
    assert score(red=[6], blue=[4]) == 2 + 13
    assert (score(yellow=[3], penalties=2), score(yellow=[3], green=[5], penalties=2)) == (-9, 2)


def test_the_fourth_penalty_ends_the_game_even_if_it_is_free():
    env = qwixx_at([sheet(3, yellow=[3], green=[5])], white(2), phase="color", variant="bonus-b")
    assert (play(env, PASS)[0], env.agents) == ([0], [])


def test_afterstates_include_the_free_crosses():
    position = {"sheets": [sheet()], "dice": white(5)}
    after = dicegym.afterstates(position, variant="bonus-a")[cross("yellow", 5)]
    assert after["sheets"] == [with_track(1, red=[2], yellow=[5])]
    assert after["rules"] == {"variant": "bonus-a"}


def test_shuffled_deals_each_episode_a_sheet_that_all_observe_and_keeps_the_dice():
    env, classic = qwixx_v0.parallel_env(variant="shuffled"), qwixx_v0.parallel_env()
    env.reset(seed=7)
    classic.reset(seed=7)
    first = env.position()
    assert (first["sheet"], first["dice"]) == (dicegym.random_sheet(7), classic.position()["dice"])
    numbers = [int(cell[1:]) for row in first["sheet"] for cell in row.split()]
    for seat in (0, 1):
        assert field(env, "sheet_numbers", seat) * 12 == pytest.approx(numbers)
    env.reset()
    assert env.position()["sheet"] != first["sheet"]
    assert env.action_name(12) == "yellow cell 2"


def test_every_number_is_as_likely_in_every_cell_of_a_shuffled_sheet():
    batch = dicegym.make_batch("qwixx", 11_000, variant="shuffled", num_players=1)
    seen = batch.reset(seed=0).observations[:, 0, batch.observation_layout["sheet_numbers"]]
    numbers = np.rint(seen * 12).astype(int)
    assert (np.sort(numbers.reshape(-1, 11)) == np.arange(2, 13)).all()
    counts = (numbers[..., None] == np.arange(2, 13)).sum(0)
    assert np.abs(counts - 1000).max() < 4.5 * np.sqrt(1000)


def test_random_sheets_stay_what_they_were():
    assert dicegym.random_sheet(0)[0] == "R6 R5 R7 R4 R12 R8 R10 R11 R2 R9 R3"
    assert dicegym.random_sheet(2**70) != dicegym.random_sheet(2**63)
    for seed in (None, -1, 0.5):
        with pytest.raises(dicegym.InputError, match="seed"):
            dicegym.random_sheet(seed)


def test_a_dealt_sheet_is_observed_as_the_same_printed_one_is():
    dealt, printed = (
        qwixx_v0.parallel_env(sheet=given, observe_rules=True)
        for given in ("shuffled", dicegym.random_sheet(5))
    )
    seen, rng = [env.reset(seed=5)[0] for env in (dealt, printed)], np.random.default_rng(0)
    while dealt.agents:
        np.testing.assert_equal(*seen)
        actions = {agent: random_actions(rng, o["action_mask"]) for agent, o in seen[0].items()}
        seen = [env.step(actions)[0] for env in (dealt, printed)]


def test_observed_rules_end_the_raw_observation_and_change_nothing_else():
    rules = {"sheet": "mixx-a", "marks_to_lock": 3, "locks_to_end": 1, "penalty_points": 250}
    plain, env = (qwixx_at([sheet()], white(7), observe_rules=on, **rules) for on in (False, True))
    assert np.array_equal(env.state()[: len(plain.state())], plain.state())
    assert env.state()[-17:] == pytest.approx(
        [0.3, 0.25, 0.04, 2.5, *(n * (n + 1) / 200 for n in range(13))]
    )
    assert field(env, "sheet_colors")[:11] * 3 == pytest.approx(
        [1] * 3 + [3] * 3 + [2] * 3 + [0] * 2
    )
    assert np.array_equal(field(env, "skips"), field(plain, "skips"))
    assert env.observation_space("player_0").contains(env.observe("player_0"))


def test_the_ways_of_the_cells_that_are_left_skipped_and_used_are_observed():
    env = qwixx_at([sheet(red=[6])], [1, 2, 6, 6, 6, 6], sheet="mixx-b", observe_rules=True)
    # Red goes on 2 8 3 4 12 5 9 7 11, and the dice offer 3, then 7 and 8.
    assert field(env, "ways_left") * 36 == pytest.approx([28, 36, 36, 36])
    assert field(env, "ways_skipped")[:3] * 36 == pytest.approx([6, 20, 1])
    assert field(env, "ways_used")[:3] * 36 == pytest.approx([8, 26, 6])


@pytest.mark.parametrize("variant", SHORTHAND)
def test_shorthand_is_the_very_game_of_its_keywords(variant):
    named, spelled = make_game("qwixx", variant=variant), make_game("qwixx", **SHORTHAND[variant])
    assert named.provenance() == spelled.provenance()
    assert named.rules_array.tobytes() == spelled.rules_array.tobytes()
    assert make_game("qwixx").with_rules(variant=variant.upper()).rules == spelled.rules
    assert make_game("qwixx", variant=variant, **SHORTHAND[variant]).rules == spelled.rules


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"variant": "bonus_a"}, "did you mean 'bonus-a'"),
        ({"variant": 3}, "variant must be one of"),
        ({"variant": "sprint", "locks_to_end": 2}, "means locks_to_end=1, which locks_to_end=2"),
        ({"variant": "flat", "row_points": range(13)}, "means row_points="),
        ({"variant": "mixx-a", "sheet": "mixx-b"}, "sheet='mixx-b' contradicts"),
        ({"variant": "shuffled", "sheet": "classic"}, "sheet='classic' contradicts"),
        ({"variant": "bonus-a", "sheet": "mixx-a"}, "one row of each color"),
        ({"variant": "bonus-b", "sheet": "shuffled"}, "needs a fixed sheet"),
        ({"observe_rules": "sheet"}, "true or false"),
    ],
)
def test_unknown_variants_and_contradictions_are_refused(rules, cause):
    with pytest.raises(dicegym.InputError, match=cause):
        qwixx_v0.env(**rules)


RED_LOCKED = sheet(red=[2, 4, 5, 7, 8, 12])


@pytest.mark.parametrize(
    ("variant", "position", "cause"),
    [
        ("bonus-a", {"sheets": [sheet(yellow=[5])]}, "free crosses are not optional"),
        ("bonus-a", {"sheets": [sheet(red=[3, 5])]}, "cannot be reached in bonus-a"),
        ("bonus-a", {"sheets": [with_track(2, red=[2], yellow=[5])]}, "cannot be 2.* make it 1"),
        ("bonus-a", {"sheets": [with_track(13)]}, "track must be an integer from 0 to 12"),
        ("bonus-a", {"sheets": [sheet(red=[2], yellow=[5, 6]), RED_LOCKED]}, "could be 1 or 2"),
        ("bonus-b", {"sheets": [sheet(yellow=[7], blue=[7])]}, "cannot be reached in bonus-b"),
        ("bonus-b", {"sheets": [with_track(0)]}, "unknown key.*track"),
        ("shuffled", {"sheets": [sheet(red=[2])]}, "needs its sheet"),
        ("shuffled", {"sheets": [{}], "sheet": ODD_SHEET}, "never dealt"),
        ("shuffled", {"sheets": [{}], "sheet": ["R2"] * 4}, "eleven cells"),
        ("classic", {"sheets": [{}], "sheet": ODD_SHEET}, "unknown key.*sheet"),
        ("classic", {"sheets": [{}], "rules": {"variant": "connected"}}, "has the rules"),
    ],
)
def test_a_position_that_a_variant_cannot_reach_is_refused(variant, position, cause):
    env = qwixx_v0.env(variant=variant, num_players=len(position["sheets"]))
    with pytest.raises(dicegym.InputError, match=cause):
        env.reset(options={"position": position})


def test_a_snapshot_from_before_the_variants_is_one_of_the_classic_game():
    env = qwixx_at([sheet(red=[2])], white(2))
    taken, position = env.snapshot(), env.position()
    rules = {k: v for k, v in taken.rules.items() if k not in ("variant", "observe_rules")}
    env.reset()
    env.restore(dataclasses.replace(taken, rules=rules))
    assert env.position() == position
    with pytest.raises(dicegym.InputError, match="other rules"):
        qwixx_v0.env(variant="connected", num_players=1).restore(taken)


@pytest.mark.parametrize(
    ("variant", "rows", "words"),
    [
        ("connected", {"yellow": [2]}, ["[X]", "[11]", "steps 1, worth 1"]),
        ("bonus-a", {"red": [2], "yellow": [5]}, ["[X]", "[11]", "track . Y G B G R"]),
        ("bonus-b", {"red": [6], "blue": [4]}, ["Xd", "11a", "pair d: 13 points", "pairs d"]),
    ],
)
def test_text_and_pictures_show_the_special_cells_and_their_tally(variant, rows, words):
    def shown(mode, name, **crossed):
        return qwixx_at([sheet(**crossed)], white(2), variant=name, render_mode=mode).render()

    assert [word for word in words if word not in shown("ansi", variant, **rows)] == []
    classic, empty = shown("rgb_array", "classic"), shown("rgb_array", variant)
    cells, tally = np.s_[150:305, 40:400], np.s_[312:350, 40:460]
    assert not np.array_equal(empty[cells], classic[cells])
    assert not np.array_equal(empty[tally], shown("rgb_array", variant, **rows)[tally])
    assert empty.shape[0] % 16 == 0


def test_the_page_of_the_variants_has_each_with_its_fields():
    page, classic = (ROOT / "docs/games/variants.md").read_text("utf-8"), make_game("qwixx")
    assert sorted(classic.variants) == sorted([*SHORTHAND, *WITH_NEW_RULES])
    for variant in classic.variants:
        assert f"`{variant}`" in page
        for added in make_game("qwixx", variant=variant, observe_rules=True).fields:
            line = rf"\| `{added.name}`.*\| {added.size} \| {re.escape(added.meaning)} \|"
            assert added.name in classic.layout("full") or re.search(line, page)


def test_a_move_is_described_with_its_free_crosses():
    engine = qwixx_at([sheet(yellow=[7])], white(7), variant="bonus-b")._engine
    assert engine.game.describe_action(engine.states[0], 0, cross("blue", 7)) == (
        "blue 7, skips 5, completes pair b, also crosses red 2 and yellow 8 and green 12 and blue 6"
    )
    assert engine.position(0)["sheets"] == [sheet(yellow=[7])]
