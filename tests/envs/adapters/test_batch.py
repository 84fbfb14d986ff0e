import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import dicegym
from tabletop import ALL_GYMNASIUM, ALL_MODULES, ALL_PLAYER_COUNTS, PASS, fixed_choice

every_game = pytest.mark.parametrize("game", ALL_MODULES)


def fixed_actions(step, number):
    return np.array(
        [[fixed_choice(mask, number, s) for s, mask in enumerate(ms)] for ms in step.masks]
    )


def play_on(batch, step, steps):
    course = []
    for number in range(steps):
        step = batch.step(fixed_actions(step, number))
        course.append(copy.deepcopy(step[:8]))
    return step, course


class FixedChoice:
    """Plays one seat of the Gymnasium env as the other adapters are played."""

    def __init__(self, seat, clock):
        self.seat, self.clock = seat, clock

    def act(self, observations, masks):
        return np.array([fixed_choice(masks[0], self.clock[0], self.seat)])


@pytest.mark.parametrize(("game", "players"), ALL_PLAYER_COUNTS)
def test_all_adapters_play_the_same_game_from_one_seed(game, players):
    rules = {"num_players": players, "reward": "score"} | (
        {"max_cycles": 150} if game == "snowman" else {}
    )
    clock, options = [0], {"slot": 2, "episode": 1}
    batch = dicegym.make_batch(game, 3, autoreset=False, **rules)
    parallel, aec = ALL_MODULES[game].parallel_env(**rules), ALL_MODULES[game].env(**rules)
    opponents = [FixedChoice(seat, clock) for seat in range(1, players)]
    single = gymnasium.make(ALL_GYMNASIUM[game], opponents=opponents, skip_forced=False, **rules)
    batch.reset(seed=11)
    step = batch.reset()
    for env in (parallel, aec, single):
        env.reset(seed=11, options=options)
    while parallel.agents:
        actions = fixed_actions(step, clock[0])
        step = batch.step(actions)
        named = dict(zip(parallel.agents, actions[2], strict=True))
        seen, rewards, *_ = parallel.step(named)
        for _ in list(aec.unwrapped._to_ask):
            aec.step(named[aec.agent_selection])
        own, reward, *_ = single.step(actions[2, 0])
        assert (
            batch.position(2)
            == parallel.position()
            == aec.position()
            == single.unwrapped.position()
        )
        assert list(rewards.values()) == list(aec.rewards.values()) == step.rewards[2].tolist()
        assert reward == step.rewards[2, 0]
        assert np.array_equal([s["observation"] for s in seen.values()], step.observations[2])
        assert np.array_equal(own, step.observations[2, 0])
        assert np.array_equal(batch.state()[2], aec.state())
        clock[0] += 1


def test_an_ended_game_restarts_in_the_same_step_or_waits():
    restarting, waiting = (
        dicegym.make_batch("qwixx", 2, num_players=1, autoreset=a) for a in (True, False)
    )
    passes = np.full((2, 1), PASS)
    for batch in (restarting, waiting):
        batch.reset(seed=0)
    for _ in range(8):
        new, last = restarting.step(passes), waiting.step(passes)
    assert new.terminated.all()
    assert new.scores.tolist() == last.scores.tolist() == [[-20], [-20]]
    assert np.array_equal(new.final_observations, last.observations)
    still = waiting.step(passes)
    assert (still.terminated.all(), still.rewards.any()) == (True, False)
    half = waiting.reset(where=[False, True])
    assert half.terminated.tolist() == [True, False]
    assert np.array_equal(half.observations, [last.observations[0], new.observations[1]])


@pytest.mark.parametrize("copies", [True, False])
def test_arrays_are_reused_only_if_asked(copies):
    batch = dicegym.make_batch("qwixx", 4, copy=copies)
    first = batch.reset(seed=0)
    second = batch.step(np.full((4, 2), PASS))
    assert [np.shares_memory(a, b) for a, b in zip(first, second, strict=True)] == [not copies] * 9


@every_game
def test_raw_features_are_the_start_of_the_full_ones(game):
    full, raw = (dicegym.make_batch(game, 5, features=f) for f in ("full", "raw"))
    long, short = (play_on(b, b.reset(seed=0), 9)[0].observations for b in (full, raw))
    assert short.shape[2] < long.shape[2]
    assert np.array_equal(long[..., : short.shape[2]], short)
    assert raw.observation_layout.items() <= full.observation_layout.items()


@pytest.mark.parametrize(
    "actions",
    [
        np.full(3, PASS),
        np.full((3, 2), 44.0),
        np.full((3, 2), 45),
        np.full((3, 2), -1),
        None,
        "x",
        np.full((3, 2), 2**64 - 1, np.uint64),
        np.full((3, 2), True),
        [[1], [1, 2]],
        np.full((3, 2), 10),
    ],
)
def test_wrong_actions_are_refused_and_no_game_moves(actions):
    batch = dicegym.make_batch("qwixx", 3, illegal="raise")
    batch.reset(seed=0)
    before = batch.state()
    with pytest.raises(ValueError, match="action"):
        batch.step(actions)
    assert np.array_equal(batch.state(), before)


def test_illegal_actions_are_marked():
    batch = dicegym.make_batch("qwixx", 2)
    batch.reset(seed=0)
    with pytest.warns(UserWarning, match="seat 0 of game 1"):
        step = batch.step([[PASS, PASS], [10, PASS]])
    assert step.illegal.tolist() == [[False, False], [True, False]]


@every_game
def test_copies_and_snapshots_play_on_alike_and_a_seed_gives_new_dice(game):
    batch = dicegym.make_batch(game, 6, copy=False)
    step = copy.deepcopy(play_on(batch, batch.reset(seed=0), 5)[0])
    duplicates, snapshot = (
        [copy.deepcopy(batch), pickle.loads(pickle.dumps(batch))],
        batch.snapshot(),
    )
    _, course = play_on(batch, step, 40)
    assert np.array_equal(batch.restore(snapshot).observations, step.observations)
    for duplicate in (*duplicates, batch):
        assert data_equivalence(play_on(duplicate, step, 40)[1], course)
    assert np.array_equal(batch.restore(snapshot, seed=1).observations, step.observations)
    assert not data_equivalence(play_on(batch, step, 40)[1], course)


@pytest.mark.parametrize("size", [0, -1, 1.5, 10**9])
def test_a_senseless_size_is_refused(size):
    with pytest.raises(ValueError, match="num_games"):
        dicegym.make_batch("qwixx", size)
