import copy
import pickle
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

import dicegym
from tabletop import ALL_GYMNASIUM, ALL_PLAYER_COUNTS, PASS, SMALL, fixed_choice, player, sheet

every_game = pytest.mark.parametrize(
    ("game", "rules"), [(game, SMALL if game == "snowman" else {}) for game in ALL_GYMNASIUM]
)
every_mode = pytest.mark.parametrize("mode", AutoresetMode)


def play_on(env, steps):
    shown = []
    for step in range(steps):
        shown.append(env.step(fixed_choice(env.unwrapped.action_masks(), step)))
        if shown[-1][2] or shown[-1][3]:
            shown.append(env.reset())
    return shown


@pytest.mark.filterwarnings("ignore:.*illegal")
@pytest.mark.parametrize(("game", "players"), ALL_PLAYER_COUNTS)
def test_gymnasiums_checker_passes(game, players):
    check_env(gymnasium.make(ALL_GYMNASIUM[game], num_players=players).unwrapped)


def test_solitaire_has_its_own_id_and_pays_the_score():
    env = gymnasium.make("dicegym:dicegym/QwixxSolo-v0")
    _, info = env.reset(seed=0)
    total, over = 0, False
    while not over:
        assert info["action_mask"].dtype == np.int8
        assert env.unwrapped.action_masks().tolist() == (info["action_mask"] == 1).tolist()
        _, reward, over, _, info = env.step(info["action_mask"].argmax())
        total += reward
    assert total == info["score"]


@every_game
def test_forced_steps_are_played_and_their_rewards_added_up(game, rules):
    skipping, plain = (
        gymnasium.make(ALL_GYMNASIUM[game], reward="margin", skip_forced=skip, **rules)
        for skip in (True, False)
    )
    forced = 0
    for seed in range(5):
        seen, info = skipping.reset(seed=seed)
        own, own_info = plain.reset(seed=seed)
        earned, over, plain_over = 0.0, False, False
        for step in range(1000):
            while not plain_over and own_info["action_mask"].sum() == 1:
                own, reward, plain_over, _, own_info = plain.step(own_info["action_mask"].argmax())
                earned, forced = earned + reward, forced + 1
            assert np.array_equal(seen, own)
            assert over == plain_over
            assert earned == 0 or step == 0
            if over:
                break
            action = fixed_choice(info["action_mask"], step)
            seen, paid, over, _, info = skipping.step(action)
            own, reward, plain_over, _, own_info = plain.step(action)
            earned += reward - paid
    assert forced > 0


def test_a_game_that_ends_during_reset_ends_with_the_first_step():
    env = gymnasium.make("dicegym/Qwixx-v0")
    stuck = sheet(3, red=[11], yellow=[11], green=[3], blue=[3])
    env.reset(options={"position": {"sheets": [stuck, sheet()], "dice": [3, 4, 3, 3, 3, 3]}})
    _, reward, terminated, _, info = env.step(PASS)
    assert (reward, terminated, info["score"]) == (-1, True, -16)
    with pytest.raises(RuntimeError, match="over"):
        env.step(PASS)


def test_a_refused_action_leaves_the_game_as_it_was():
    env = gymnasium.make("dicegym/Snowman-v0", illegal="raise").unwrapped
    env.reset(options={"position": {"players": [player(loose=["head"])] * 2}})
    before = env.position()
    for action in (34, 42, 0.5):
        with pytest.raises(ValueError, match="action"):
            env.step(action)
    assert env.position() == before


class Spy:
    def __init__(self):
        self.shapes, self.seeds = set(), []

    def seed(self, seed):
        self.seeds.append(seed)

    def act(self, observations, masks):
        self.shapes.add(observations.shape[1])
        return masks.argmax(1)


def test_built_in_opponents_get_their_own_features_and_others_the_learners():
    spy = Spy()
    env = gymnasium.make("dicegym/Qwixx-v0", num_players=3, opponents=["ppo", spy], features="raw")
    env.reset(seed=0)
    play_on(env, 10)
    assert spy.shapes == set(env.observation_space.shape)
    assert len(spy.seeds) == 1


def test_the_wrong_number_of_opponents_is_refused():
    with pytest.raises(ValueError, match="one for each other seat"):
        gymnasium.make("dicegym/Qwixx-v0", opponents=["random", "random"])


@every_game
def test_copies_and_snapshots_play_on_alike(game, rules):
    env = gymnasium.make(ALL_GYMNASIUM[game], opponents="random", **rules)
    env.reset(seed=1)
    play_on(env, 3)
    duplicates, snapshot = (
        [copy.deepcopy(env), pickle.loads(pickle.dumps(env))],
        env.unwrapped.snapshot(),
    )
    course = play_on(env, 60)
    env.unwrapped.restore(snapshot)
    for duplicate in (*duplicates, env):
        assert data_equivalence(play_on(duplicate, 60), course)


@every_game
@every_mode
def test_the_native_vector_env_matches_gymnasiums_own_loop(game, rules, mode):
    # One opponent object is handed to all the loop's envs.
    keywords = {"opponents": dicegym.load_agent("random", game), "num_envs": 4, **rules}
    keywords |= {"max_cycles": 25} if game == "snowman" else {}
    native = gymnasium.make_vec(ALL_GYMNASIUM[game], autoreset_mode=mode, **keywords)
    loop = gymnasium.make_vec(
        ALL_GYMNASIUM[game],
        vectorization_mode="sync",
        vector_kwargs={"autoreset_mode": mode},
        **keywords,
    )
    assert not isinstance(native, gymnasium.vector.SyncVectorEnv)
    assert native.metadata["autoreset_mode"] == mode
    ours, theirs = (envs.reset(seed=[7, 8, 9, 10]) for envs in (native, loop))
    ends = 0
    for step in range(70):
        assert data_equivalence(ours, theirs)
        actions = np.array([fixed_choice(mask, step) for mask in ours[-1]["action_mask"]])
        ours, theirs = native.step(actions), loop.step(actions)
        ended = ours[2] | ours[3]
        ends += ended.sum()
        if mode == AutoresetMode.DISABLED and ended.any():
            assert data_equivalence(ours, theirs)
            with pytest.raises(RuntimeError, match="reset_mask"):
                native.step(actions)
            ours, theirs = (envs.reset(options={"reset_mask": ended}) for envs in (native, loop))
            # Gymnasium's loop leaves out the masks of the games that go on. Ours has them all.
            theirs[1]["action_mask"][:] = loop.call("action_masks")
            theirs[1]["_action_mask"][:] = True
    assert ends >= 4


@every_game
def test_a_vector_envs_game_does_not_depend_on_its_size(game, rules):
    single = gymnasium.make(ALL_GYMNASIUM[game], opponents="random", **rules)
    envs = gymnasium.make_vec(
        ALL_GYMNASIUM[game], 9, opponents="random", autoreset_mode="SameStep", **rules
    )
    seen, _ = single.reset(seed=4, options={"slot": 6})
    all_seen, infos = envs.reset(seed=4)
    for step in range(80):
        assert np.array_equal(seen, all_seen[6])
        actions = np.array([fixed_choice(mask, step) for mask in infos["action_mask"]])
        all_seen, *_, infos = envs.step(actions)
        seen, _, terminated, truncated, _ = single.step(actions[6])
        if terminated or truncated:
            seen, _ = single.reset()


@pytest.mark.parametrize(
    "wrapper",
    [
        wrappers.RecordEpisodeStatistics,
        wrappers.NormalizeObservation,
        wrappers.NormalizeReward,
        wrappers.FlattenObservation,
        wrappers.DictInfoToList,
        lambda envs: wrappers.ClipReward(envs, -1, 1),
        lambda envs: wrappers.DtypeObservation(envs, np.float64),
    ],
)
def test_vector_wrappers_work(wrapper):
    envs = wrapper(gymnasium.make_vec("dicegym/QwixxSolo-v0", 5))
    envs.reset(seed=0)
    ends = 0
    for _ in range(30):
        seen, _, terminated, _, _ = envs.step(envs.unwrapped.action_masks().argmax(1))
        assert seen.shape == envs.observation_space.shape
        ends += terminated.sum()
    assert ends > 0


@pytest.mark.parametrize("context", ["fork", "spawn"] if sys.platform == "linux" else ["spawn"])
def test_subprocess_workers_play_the_same_games(context):
    name = "dicegym:dicegym/Qwixx-v0"
    workers = gymnasium.make_vec(name, 2, "async", {"context": context})
    try:
        assert data_equivalence(
            workers.reset(seed=3), gymnasium.make_vec(name, 2).reset(seed=[3, 4])
        )
    finally:
        workers.close()


@every_mode
def test_episode_statistics_are_right_in_every_mode(mode):
    envs = wrappers.RecordEpisodeStatistics(
        gymnasium.make_vec("dicegym/QwixxSolo-v0", 3, autoreset_mode=mode)
    )
    envs.reset(seed=0)
    ended = np.zeros(3, bool)
    while not ended.any():
        _, _, ended, _, infos = envs.step(envs.unwrapped.action_masks().argmax(1))
    scores = infos.get("final_info", infos)["score"]
    assert infos["episode"]["r"][ended].tolist() == scores[ended].tolist()
