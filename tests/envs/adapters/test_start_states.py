"""Episodes that start from given states, in place of the game's opening."""

import copy
import json
import pickle
from collections import Counter

import gymnasium
import numpy as np
import pytest

import dicegym
from tabletop import (
    ALL_MODULES,
    GYMNASIUM,
    PASS,
    PUSH_2,
    SURE,
    WAIT,
    WHOLE,
    cross,
    digest,
    player,
    random_actions,
    sheet,
)

DICE = [3, 4, 1, 6, 2, 5]
LATE = {"sheets": [sheet(3, red=[2, 3, 4]), sheet(blue=[12])], "dice": DICE}
UNROLLED = {"sheets": LATE["sheets"]}
NEARLY_THERE = {"players": [player(WHOLE, ["arrow"], progress=4, points=1), player(points=2)]}


def tagged(count):
    """Positions of Snowman that their tick tells apart."""
    return [{"players": [player(), player()], "tick": tick} for tick in range(count)]


def ticks(batch):
    return [batch.position(i)["tick"] for i in range(batch.num_games)]


def mid_game(game, count=50, steps=12, **rules):
    simulator, rng = dicegym.make_simulator(game, **rules), np.random.default_rng(0)
    states = simulator.initial(count, rng=rng)
    for _ in range(steps):
        states, _ = simulator.step(
            states, random_actions(rng, simulator.observe(states)[1]), rng=rng
        )
    return simulator, states[~(states.terminated | states.truncated)]


def course(batch, steps=60, first=None):
    """Random play from seed 3, or else from the step `first`."""
    rng, seen = np.random.default_rng(1), [first or batch.reset(seed=3)]
    for _ in range(steps):
        seen.append(batch.step(random_actions(rng, seen[-1].masks)))
    assert sum(step.terminated.sum() + step.truncated.sum() for step in seen) > 0
    return digest(*(array for step in seen for array in step[:8]))


@pytest.mark.parametrize(
    ("game", "rules"),
    [
        ("qwixx", {}),
        ("qwixx", {"variant": "shuffled", "num_players": 3}),
        ("snowman", {"max_cycles": 30}),
    ],
)
def test_every_episode_starts_from_one_of_the_states(game, rules):
    simulator, states = mid_game(game, **rules)
    batch = dicegym.make_batch(game, 40, start_states=states, **rules)
    rng, step = np.random.default_rng(0), batch.reset(seed=0)
    starts = list(simulator.from_env(batch))
    for _ in range(80):
        step = batch.step(random_actions(rng, step.masks))
        ended = step.terminated | step.truncated
        new = simulator.from_env(batch)[ended]
        assert all(map(np.array_equal, simulator.observe(new), (a[ended] for a in step[:2])))
        starts += new
    assert len(starts) > 100
    assert len(states) // 2 < len(set(starts)) and set(starts) <= set(states)


@pytest.mark.parametrize(
    ("game", "position"),
    [
        ("qwixx", LATE),
        ("qwixx", UNROLLED),
        ("snowman", NEARLY_THERE | {"tick": 990}),
        ("pots", {"die": 4, "steps": 9, "taken": [1, 2], "score": [6, 7]}),
    ],
)
def test_an_episode_is_the_one_that_a_single_env_plays_from_that_position(game, position):
    batch = dicegym.make_batch(game, 3, start_states=[position], reward="score")
    env = ALL_MODULES[game].parallel_env(reward="score")
    rng, step = np.random.default_rng(0), batch.reset(seed=5)
    for episode in range(3):
        env.reset(seed=5, options={"position": position, "slot": 2, "episode": episode})
        while env.agents:
            assert env.position() == batch.position(2)
            actions = random_actions(rng, step.masks)
            step = batch.step(actions)
            seen, rewards, terminated, truncated, _ = env.step(
                dict(zip(env.agents, actions[2], strict=True))
            )
            assert list(rewards.values()) == step.rewards[2].tolist()
            assert terminated["player_0"] == step.terminated[2]
            assert truncated["player_0"] == step.truncated[2]
        assert np.array_equal(
            [each["observation"] for each in seen.values()], step.final_observations[2]
        )


def test_states_are_drawn_evenly_and_the_draw_depends_on_seed_slot_and_episode_alone():
    large, small = (dicegym.make_batch("snowman", n, start_states=tagged(4)) for n in (2000, 20))
    large.reset(seed=1)
    small.reset(seed=1)
    first = ticks(large)
    assert all(430 < count < 570 for count in Counter(first).values())
    assert ticks(small) == first[:20]
    large.reset()
    small.reset(seed=1, options={"slot": 100, "episode": 1})
    assert ticks(small) == ticks(large)[100:120] != first[100:120]


def test_a_pool_may_hold_more_states_than_sixteen_bits_count():
    simulator = dicegym.make_simulator("snowman")
    states = simulator.from_positions(tagged(2))[np.repeat([0, 1], 70_000)]
    batch = dicegym.make_batch("snowman", 400, start_states=states)
    batch.reset(seed=0)
    assert 160 < sum(ticks(batch)) < 240


def test_episodes_from_one_state_get_different_dice():
    batch = dicegym.make_batch("qwixx", 100, start_states=[{"sheets": [{}, {}], "dice": DICE}])
    rolls = []
    for seed in (0, None):
        batch.reset(seed=seed)
        assert batch.position(99)["dice"] == DICE
        for _ in range(2):
            batch.step(np.full((100, 2), PASS))
        rolls += [tuple(batch.position(i)["dice"]) for i in range(100)]
    assert len(set(rolls)) > 195


def test_a_state_before_the_roll_is_rolled_anew_for_each_episode():
    simulator = dicegym.make_simulator("qwixx")
    before = simulator.from_positions([LATE | {"phase": "color", "active": 1}])
    batch = dicegym.make_batch("qwixx", 100, start_states=simulator.afterstates(before, 1)[2])
    batch.reset(seed=0)
    rolls = {tuple(batch.position(i)["dice"]) for i in range(100)}
    assert len(rolls) > 95


@pytest.mark.parametrize(
    ("reward", "paid"), [("score", [2, 0]), ("margin", [2, -2]), ("win", [1, -1])]
)
def test_rewards_count_only_what_happens_after_the_start(reward, paid):
    batch = dicegym.make_batch("snowman", 2, start_states=[NEARLY_THERE], reward=reward, **SURE)
    first = batch.reset(seed=0)
    assert (first.scores[0].tolist(), first.rewards.any()) == ([1, 2], False)
    for _ in range(2):
        step = batch.step([[PUSH_2, 31]] * 2)
        assert step.terminated.all()
        assert (step.rewards[1].tolist(), step.scores[1].tolist()) == (paid, [3, 2])
        assert np.array_equal(step.observations, first.observations)


def test_the_time_limit_counts_from_the_tick_of_the_start_state():
    idle = {"players": [player(loose=["head"])] * 2, "tick": 7}
    batch = dicegym.make_batch("snowman", 1, start_states=[idle], max_cycles=10)
    batch.reset(seed=0)
    assert [batch.step([[WAIT, WAIT]]).truncated[0] for _ in range(6)] == [0, 0, 1] * 2


@pytest.mark.parametrize(("game", "rules"), [("qwixx", {}), ("snowman", {"max_cycles": 30})])
def test_states_and_their_positions_give_the_same_games_on_any_number_of_threads(game, rules):
    simulator, states = mid_game(game, **rules)
    positions = [simulator.position(states, i) for i in range(len(states))]
    courses = {
        course(dicegym.make_batch(game, 1100, start_states=given, threads=threads, **rules), 25)
        for given, threads in ((states, 1), (positions, 1), ([states[:9], *positions[9:]], 3))
    }
    assert len(courses) == 1


def test_new_start_states_apply_from_each_games_next_episode():
    batch = dicegym.make_batch("snowman", 2, start_states=tagged(6)[5:], autoreset=False)
    batch.reset(seed=0)
    batch.set_start_states(tagged(9)[8:])
    assert ticks(batch) == [5, 5]
    batch.reset(where=[False, True])
    assert ticks(batch) == [5, 8]
    batch.reset(options={"position": tagged(4)[3]})
    assert ticks(batch) == [3, 3]


def test_none_goes_back_to_the_games_opening():
    batch = dicegym.make_batch("qwixx", 8, start_states=[LATE])
    batch.set_start_states(None)
    assert course(batch) == course(dicegym.make_batch("qwixx", 8))


def test_scripted_rolls_end_with_their_episode():
    simulator, states = mid_game("qwixx", steps=4, num_players=1)
    batch = dicegym.make_batch("qwixx", 1, start_states=states, num_players=1)
    step = batch.reset(seed=0, options={"rolls": [[6] * 6] * 9})
    while not step.terminated[0]:
        assert batch.position(0)["dice"] == [6] * 6
        step = batch.step([[PASS]])
    assert simulator.from_env(batch) in set(states)


def test_copies_and_snapshots_go_on_with_the_same_start_states():
    given = copy.deepcopy([LATE, UNROLLED])
    batch = dicegym.make_batch("qwixx", 6, start_states=given)
    given[0]["sheets"].clear()  # The batch shares nothing with the caller.
    first, snapshot = batch.reset(seed=0), batch.snapshot()
    copies = [copy.deepcopy(batch), pickle.loads(pickle.dumps(batch))]
    expected = course(batch, first=first)
    batch.restore(snapshot)
    assert {course(each, first=first) for each in (batch, *copies)} == {expected}


def test_a_position_may_be_a_file(tmp_path):
    (file := tmp_path / "late.json").write_text(json.dumps(LATE))
    from_file, from_data = (dicegym.make_batch("qwixx", 4, start_states=[p]) for p in (file, LATE))
    assert course(from_file) == course(from_data)


def test_under_variations_a_position_is_scored_by_each_games_own_rules():
    variations = [{"penalty_points": points} for points in (5, 1, 5)]
    batch = dicegym.make_batch("qwixx", 6, start_states=[LATE], rule_variations=variations)
    first = batch.reset(seed=0)
    assert first.scores[:, 0].tolist() == [-9, 3, -9] * 2
    batch.step(np.full((6, 2), PASS))
    restarted = batch.step(np.full((6, 2), PASS))
    assert restarted.terminated.all()
    assert np.array_equal(restarted.observations, first.observations)


def test_under_variations_states_serve_the_games_that_have_their_rules():
    near, far = (dicegym.make_simulator("snowman", distance=d) for d in (2, 9))
    given = [far.from_positions(tagged(5)[3:]), near.from_positions(tagged(2))]
    variations = [{"distance": 2}, {"distance": 9}]
    batch = dicegym.make_batch("snowman", 60, start_states=given, rule_variations=variations)
    batch.reset(seed=0)
    assert ({*ticks(batch)[::2]}, {*ticks(batch)[1::2]}) == ({0, 1}, {3, 4})
    with pytest.raises(dicegym.InputError, match=r"no state for the games with .*'distance': 2"):
        batch.set_start_states(given[0])
    with pytest.raises(
        dicegym.InputError, match=r"\[0\]: under the rules {'distance': 2}: .*progress"
    ):
        batch.set_start_states([NEARLY_THERE])


def test_wrong_start_states_are_refused_and_the_old_ones_stay():
    simulator, rng = dicegym.make_simulator("snowman", **SURE), np.random.default_rng(0)
    nearly = simulator.from_positions([NEARLY_THERE] * 2)
    one_finished, _ = simulator.step(nearly, [[WAIT, 31], [PUSH_2, 31]], rng=rng)
    batch = dicegym.make_batch("snowman", 2, start_states=tagged(4)[3:], max_cycles=20, **SURE)
    for given, message in [
        ([], "start_states is empty"),
        (nearly[:0], "start_states is empty"),
        (NEARLY_THERE, "must be a simulator's states or a list of positions"),
        ("late.json", "must be a simulator's states or a list of positions"),
        ([NEARLY_THERE, 7], r"start_states\[1\]: a position must be a mapping"),
        (np.zeros((2, 58)), r"start_states\[0\]: a position must be a mapping"),
        ([LATE], r"start_states\[0\]: unknown key in the position: 'sheets'"),
        ([{"players": [player(points=3), player()]}], r"start_states\[0\]: .* finished game"),
        (tagged(21), r"start_states\[20\]: .* max_cycles"),
        (simulator.from_positions(tagged(21)), "state 20 .* max_cycles"),
        (one_finished, "state 1 is of a finished game"),
        (mid_game("qwixx", 1, 0)[1], "states of qwixx, not of snowman"),
        (mid_game("snowman", 1, 0, num_players=3, **SURE)[1], "other rules .*'num_players': 3"),
    ]:
        with pytest.raises(dicegym.InputError, match=message):
            batch.set_start_states(given)
    batch.reset(seed=0)
    assert ticks(batch) == [3, 3]


class Asked:
    """Plays as the agent that it is given, but from observations, outside the kernel."""

    def __init__(self, agent):
        self.act = agent.act


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_env_plays_the_same_episodes_with_its_bot_inside_the_kernel_or_outside(mode):
    _, states = mid_game("qwixx", steps=16)
    stuck = sheet(3, red=[11], yellow=[11], green=[3], blue=[3])  # It must take its last penalty.
    ends_at_once = {"sheets": [stuck, sheet()], "dice": DICE}
    courses = []
    for bot in ("heuristic", Asked(dicegym.load_agent("heuristic", "qwixx"))):
        envs = gymnasium.make_vec(
            GYMNASIUM["qwixx"],
            16,
            opponents=bot,
            autoreset_mode=mode,
            reward="score",
            start_states=[states[:3], UNROLLED, ends_at_once],
        )
        rng, seen = np.random.default_rng(0), [envs.reset(seed=2)[0]]
        for _ in range(40):
            seen += envs.step(random_actions(rng, envs.action_masks()))[:4]
        assert sum(terminated.sum() for terminated in seen[3::4]) > 60
        courses.append(digest(*seen))
    assert courses[0] == courses[1]


def test_a_vector_envs_return_is_the_points_gained_since_the_start():
    envs = gymnasium.make_vec("dicegym/QwixxSolo-v0", 2)
    envs.set_start_states([{"sheets": [LATE["sheets"][0]], "dice": DICE}])
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)
    rng, (_, infos) = np.random.default_rng(0), envs.reset(seed=0)
    *_, infos = envs.step(np.full(2, cross("red", 7)))
    episodes = 0
    for _ in range(200):
        *_, ended, _, infos = envs.step(random_actions(rng, infos["action_mask"]))
        if ended.any():
            assert np.array_equal(infos["episode"]["r"][ended], infos["score"][ended] + 9)
            episodes += ended.sum()
    assert episodes > 10
