"""What Gymnasium, Minari and SuperSuit expect of an env, beyond what the checkers test."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

import dicegym
from dicegym import ResultWarning
from dicegym.envs import qwixx_v0
from tabletop import GYMNASIUM, PASS, SMALL, fixed_choice


@pytest.mark.parametrize("mode", ["rgb_array", "ansi"])
def test_a_list_render_mode_collects_the_frames(mode):
    listing, plain = (
        gymnasium.make(GYMNASIUM["qwixx"], render_mode=each) for each in (f"{mode}_list", mode)
    )
    listing.reset(seed=0)
    plain.reset(seed=0)
    first = plain.render()
    listing.step(PASS)
    plain.step(PASS)
    assert data_equivalence(listing.render(), [first, plain.render()])


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("limit", [1, 9, -1])
def test_the_vector_envs_step_limit_is_gymnasiums_time_limit(mode, limit):
    kwargs = {"num_envs": 4, "max_episode_steps": limit, "penalties_to_end": 1}
    native = gymnasium.make_vec(GYMNASIUM["qwixx"], autoreset_mode=mode, **kwargs)
    loop = gymnasium.make_vec(
        GYMNASIUM["qwixx"],
        vectorization_mode="sync",
        vector_kwargs={"autoreset_mode": mode},
        **kwargs,
    )
    truncations = 0
    for seeds in ([7, 8, 9, 10], [1, 2, 3, 4]):  # The second reset comes in mid-game.
        native.reset(seed=seeds)
        loop.reset(seed=seeds)
        for step in range(43):
            actions = np.array([fixed_choice(mask, step) for mask in native.action_masks()])
            ours, theirs = native.step(actions), loop.step(actions)
            assert data_equivalence(ours, theirs)
            truncations += ours[3].sum()
            if mode == AutoresetMode.DISABLED and (ended := ours[2] | ours[3]).any():
                native.reset(options={"reset_mask": ended})
                loop.reset(options={"reset_mask": ended})
    assert (truncations > 0) == (limit > 0)


def test_a_senseless_step_limit_is_refused():
    with pytest.raises(dicegym.InputError, match="max_episode_steps"):
        gymnasium.make_vec(GYMNASIUM["qwixx"], max_episode_steps=0)


def infos_of_a_game(game, **kwargs):
    """Its first action is illegal."""
    env = gymnasium.make(GYMNASIUM[game], **kwargs)
    infos = [env.reset(seed=0)[1]]
    action, over = infos[0]["action_mask"].argmin(), False
    while not over:
        _, _, terminated, truncated, info = env.step(action)
        infos.append(info)
        action, over = fixed_choice(info["action_mask"], len(infos)), terminated or truncated
    return infos


@pytest.mark.filterwarnings("ignore:.*illegal")
@pytest.mark.parametrize(("game", "rules"), [("qwixx", {}), ("snowman", SMALL)])
def test_the_info_has_the_same_keys_at_every_step_on_request(game, rules):
    usual = infos_of_a_game(game, **rules)
    constant = infos_of_a_game(game, constant_info_keys=True, **rules)
    assert ["score" in info for info in usual] == [False] * (len(usual) - 1) + [True]
    for few, every in zip(usual, constant, strict=True):
        assert list(every) == ["action_mask", "illegal", "score", "win_share"]
        assert data_equivalence(few, {key: every[key] for key in few})
        assert every["illegal"] == ("illegal" in few)


def pickled(env):
    return pickle.loads(pickle.dumps(env))


def next_dice(env, **kwargs):
    env.reset(**kwargs)
    return env.position()["dice"]


def test_pickled_copies_that_would_roll_the_same_dice_say_how_to_seed_them():
    env = qwixx_v0.parallel_env()
    env.reset(seed=0)
    with pytest.warns(ResultWarning, match=r"same dice.*reset\(seed="):
        assert next_dice(pickled(env)) == next_dice(env)


def test_other_copies_give_no_warning():
    env = qwixx_v0.parallel_env()
    assert len({str(next_dice(pickled(env))) for _ in range(4)}) > 1
    env.reset(seed=0)
    seeded, playing_on, deep = pickled(env), pickled(env), copy.deepcopy(env)
    assert next_dice(seeded, seed=1) != next_dice(seeded)
    playing_on.step(dict.fromkeys(env.agents, PASS))
    assert next_dice(playing_on) == next_dice(deep) == next_dice(env)
