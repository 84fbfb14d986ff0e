"""A batch stands in for single envs only where it does as they do."""

import itertools
from functools import partial

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo.utils import BaseParallelWrapper
from stable_baselines3.common.vec_env import VecCheckNan

import dicegym
from dicegym import InputError
from dicegym.envs import qwixx_v0, snowman_v0
from dicegym.envs.adapters.pettingzoo_inspect import provenance_of_env, unwrapped_config
from dicegym.envs.stepping.engine import Engine

ENGINES = ("auto", "pettingzoo")
either_engine = pytest.mark.parametrize("engine", ENGINES)
either_api = pytest.mark.parametrize("make_env", [snowman_v0.env, snowman_v0.parallel_env])


def play(venv, steps):
    course = []
    for _ in range(steps):
        seen, rewards, dones, infos = venv.step(venv.action_masks().argmax(1))
        for info in infos:
            info.get("episode", {}).pop("t", None)
        course.append((seen, rewards, dones, tuple(infos), tuple(venv.reset_infos)))
    return tuple(course)


def each_in_turn(*changes):
    remaining = iter(changes)
    return lambda: qwixx_v0.parallel_env(**next(remaining))


def patched():
    env = qwixx_v0.env(reward="score")
    env.step = lambda action: env.env.step(44)
    return env


@pytest.mark.parametrize(
    "factory",
    [
        partial(each_in_turn, {}, {}, {}, {"sheet": "mixx-b"}),
        partial(each_in_turn, {}, {}, {"reward": "score"}, {}),
        lambda: patched,
    ],
    ids=["rules", "options", "method"],
)
def test_envs_that_a_batch_cannot_stand_in_for_are_played_singly(factory):
    auto, single = (dicegym.to_sb3(factory(), 4, seed=0, engine=e) for e in ENGINES)
    assert not isinstance(auto.backend, Engine)
    assert data_equivalence((auto.reset(), play(auto, 40)), (single.reset(), play(single, 40)))


def test_a_patched_env_counts_as_wrapped():
    assert unwrapped_config(patched()) is None
    assert provenance_of_env(patched())["wrappers"]


def test_only_envs_that_are_alike_and_let_go_are_batched():
    kept, numbers, one = [], itertools.count(), qwixx_v0.env()

    def keeping():
        kept.append(qwixx_v0.env())
        return kept[-1]

    def tagging():
        env = qwixx_v0.parallel_env()
        env.tag = next(numbers)
        return env

    def batched(make_env):
        return isinstance(dicegym.to_sb3(make_env, 3).backend, Engine)

    assert batched(lambda: qwixx_v0.env(render_mode="ansi"))
    assert batched(lambda: one)
    assert not batched(partial(qwixx_v0.env, render_mode="human"))
    assert dicegym.to_sb3(keeping, 3).backend.envs == kept
    assert dicegym.to_sb3(tagging, 3).get_attr("tag") == [0, 1, 2]


def test_an_opponent_that_does_not_fit_a_later_slot_is_refused():
    with pytest.raises(dicegym.InputError, match="several sets of rules"):
        dicegym.to_sb3(each_in_turn({}, {"sheet": "mixx-b"}), 2, "ppo")


@either_api
@pytest.mark.parametrize(
    "options", [{"slot": 7, "episode": 3}, [{"slot": 7}, {}, {"episode": 2}]], ids=["one", "each"]
)
def test_options_attributes_and_pictures_are_the_same_in_a_batch(make_env, options):
    courses = []
    for engine in ENGINES:
        venv = dicegym.to_sb3(partial(make_env, render_mode="ansi"), 3, seed=1, engine=engine)
        venv.set_options(options)
        course = [venv.reset(), play(venv, 2)]
        venv.set_attr("max_cycles", 9, indices=[0, 2])
        course += [play(venv, 20), VecCheckNan(venv).render(), tuple(venv.get_images())]
        names = ("max_cycles", "rules", "observation_layout", "agents")
        course += [repr([venv.get_attr(name) for name in names]), repr(venv.env_method("position"))]
        courses.append(tuple(course))
    assert data_equivalence(*courses, exact=True)
    cut = [[info.get("TimeLimit.truncated", False) for info in step[3]] for step in courses[0][2]]
    assert np.any(cut, 0).tolist() == [True, False, True]
    assert "player_1" in courses[0][3]


@either_engine
def test_what_cannot_take_effect_is_refused(engine):
    venv = dicegym.to_sb3(qwixx_v0.env, 2, engine=engine)
    venv.reset()
    for name, value in {"max_cycles": 3, "sheet": "mixx-b", "opponents": "random"}.items():
        with pytest.raises(InputError, match=name):
            venv.set_attr(name, value)
    with pytest.raises(InputError, match="step"):
        venv.env_method("step", 44)
    with pytest.raises(AttributeError):
        venv.get_attr("nothing")
    assert [venv.has_attr(name) for name in ("action_masks", "agents", "nothing")] == [1, 1, 0]


@either_engine
def test_reset_infos_keep_the_first_mask_of_a_game(engine):
    venv = dicegym.to_sb3(qwixx_v0.env, 3, seed=0, engine=engine)
    venv.reset()
    first = venv.action_masks()
    venv.step(first.argmax(1))
    assert np.array_equal([info["action_mask"] for info in venv.reset_infos], first)


@either_engine
def test_pictures_are_tiled(engine):
    venv = dicegym.to_sb3(partial(qwixx_v0.env, render_mode="rgb_array"), 2, engine=engine)
    venv.reset()
    assert venv.render().size == 2 * venv.get_images()[0].size


@either_engine
def test_seeding_with_none_starts_a_new_stream_that_can_be_repeated(engine):
    venv, twin = (dicegym.to_sb3(qwixx_v0.env, 4, seed=0, engine=engine) for _ in range(2))
    drawn = venv.seed(None)[0]
    seen = venv.reset()
    assert not np.array_equal(seen, twin.reset())
    twin.seed(drawn)
    assert np.array_equal(seen, twin.reset())


@pytest.mark.filterwarnings("ignore:.*illegal")
def test_a_match_counts_illegal_actions_behind_a_wrapper_too():
    class Stubborn:
        masked = False

        def act(self, observations, masks):
            return np.zeros(len(masks), int)

    bare, wrapped = (
        dicegym.match(game, [Stubborn(), Stubborn()], 4).agents[0].illegal
        for game in ("qwixx", lambda: BaseParallelWrapper(qwixx_v0.parallel_env()))
    )
    assert bare == wrapped > 0


@pytest.mark.parametrize("make_env", [qwixx_v0.env, qwixx_v0.parallel_env])
def test_a_match_lets_a_batch_stand_in_for_envs_that_are_alike(make_env, monkeypatch):
    kept, agents = [], ["ppo", "random"]

    def keeping():
        kept.append(make_env())
        return kept[-1]

    singly = dicegym.match(keeping, agents, 6)
    assert all(env.unwrapped.position() for env in kept[1:])  # Each of them was played.
    monkeypatch.setattr(type(make_env().unwrapped), "step", None)  # No env is stepped now.
    assert dicegym.match(lambda: make_env(), agents, 6).agents == singly.agents
