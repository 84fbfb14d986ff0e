"""A keyword, an attribute or an option takes effect, or is refused. Few only get a warning."""

import gymnasium
import numpy as np
import pettingzoo
import pytest

import dicegym
from dicegym import ResultWarning
from dicegym.envs import qwixx_v0, snowman_v0
from tabletop import GYMNASIUM, MODULES, WAIT

pytestmark = pytest.mark.filterwarnings("ignore:.*illegal")
every_env = pytest.mark.parametrize("kind", ["env", "raw_env", "parallel_env", "single", "vector"])


def make(kind, game, **kwargs):
    if kind == "single":
        return gymnasium.make(GYMNASIUM[game], **kwargs).unwrapped
    if kind == "vector":
        return gymnasium.make_vec(GYMNASIUM[game], 2, **kwargs)
    if kind == "batch":
        return dicegym.make_batch(game, 2, **kwargs)
    return getattr(MODULES[game], kind)(**kwargs)


def ticks_until_truncated(env):
    env.reset(seed=0)
    while env.agents:
        if isinstance(env, pettingzoo.ParallelEnv):
            env.step(dict.fromkeys(env.agents, WAIT))
        else:
            env.step(None if env.last()[3] else WAIT)
    return env.position()["tick"]


@pytest.mark.parametrize("kind", ["env", "raw_env", "parallel_env"])
def test_a_time_limit_that_is_set_on_an_env_truncates_its_games(kind):
    env = make(kind, "snowman")
    env.max_cycles = 3
    assert ticks_until_truncated(env) == env.rules["max_cycles"] == 3
    with pytest.raises(dicegym.InputError, match="max_cycles"):
        env.max_cycles = 0


def test_a_time_limit_that_is_set_on_a_gymnasium_env_or_a_batch_truncates_its_games():
    env, batch = gymnasium.make(GYMNASIUM["snowman"]), make("batch", "snowman")
    env.set_wrapper_attr("max_cycles", 1)
    batch.max_cycles = 1
    env.reset(seed=0)
    batch.reset(seed=0)
    assert env.step(WAIT)[3]
    assert batch.step(np.full((2, 2), WAIT)).truncated.all()


@every_env
def test_qwixx_says_that_it_has_no_time_limit(kind):
    env = make(kind, "qwixx")
    with pytest.warns(ResultWarning, match="max_cycles has no effect on qwixx"):
        env.max_cycles = 3
    assert env.max_cycles is None


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="PettingZoo 1.26 has no registry.")
@pytest.mark.parametrize("kind", ["aec", "parallel"])
def test_pettingzoos_make_sets_the_time_limit_or_is_refused(kind):
    assert ticks_until_truncated(pettingzoo.make(kind, "dicegym/snowman-v0", max_cycles=3)) == 3
    with pytest.raises(dicegym.InputError, match="max_cycles"):
        pettingzoo.make(kind, "dicegym/qwixx-v0", max_cycles=3)


@every_env
def test_a_render_mode_that_is_set_on_an_env_is_checked_and_used(kind):
    env = make(kind, "qwixx")
    env.render_mode = "ansi"
    env.reset(seed=0)
    assert "player_0" in str(env.render())
    with pytest.raises(dicegym.InputError, match=r"render_mode.*'svg'"):
        env.render_mode = "svg"


@every_env
def test_rules_cannot_be_set_on_an_env(kind):
    with pytest.raises(dicegym.InputError, match="rules cannot be set"):
        make(kind, "snowman").rules = {"distance": 2}


@pytest.mark.parametrize("kind", ["env", "parallel_env", "single", "vector", "batch"])
def test_a_reset_option_that_is_misspelt_or_a_rule_is_refused(kind):
    env = make(kind, "qwixx")
    for option, said in [
        ("positon", "did you mean 'position'"),
        ("sheet", "'sheet' has no effect"),
    ]:
        with pytest.raises(dicegym.InputError, match=said):
            env.reset(seed=0, options={option: 3})
    env.reset(seed=0, options={"options": 1})  # As PettingZoo's checkers call it.


@pytest.mark.parametrize("kind", ["env", "raw_env", "parallel_env", "single", "vector", "batch"])
def test_a_keyword_reads_as_it_is_played_and_cannot_be_set(kind):
    env = make(kind, "snowman", distance=3)
    for name, value in {"distance": 2, "reward": "margin", "num_players": 3, "sheet": "x"}.items():
        with pytest.raises(dicegym.InputError, match=f"{name} cannot be set"):
            setattr(env, name, value)
    assert (env.distance, env.reward, hasattr(env, "sheet")) == (3, "win", False)


def test_a_rule_cannot_be_set_through_gymnasiums_wrappers():
    with pytest.raises(dicegym.InputError, match="distance cannot be set"):
        gymnasium.make(GYMNASIUM["snowman"]).set_wrapper_attr("distance", 2)


def test_only_qwixx_takes_scripted_rolls():
    options = {"rolls": [[1, 2, 3, 4, 5, 6]], "slot": 1, "episode": 2}
    qwixx_v0.env().reset(options=options)
    with pytest.warns(ResultWarning, match="'rolls' has no effect on snowman"):
        snowman_v0.env().reset(options=options)


@pytest.mark.parametrize(
    ("kind", "keyword", "value"),
    [
        ("batch", "mask_in", "both"),
        ("batch", "render_mode", "ansi"),
        ("single", "mask_in", "both"),
        ("vector", "mask_in", "both"),
        ("single", "opponents", "random"),
        ("vector", "opponents", "random"),
    ],
)
def test_a_keyword_that_means_nothing_there_is_refused(kind, keyword, value):
    with pytest.raises(dicegym.InputError, match=keyword):
        make(kind, "qwixx", num_players=1, **{keyword: value})


def test_a_keyword_that_asks_for_what_is_so_gives_no_warning():
    make("single", "qwixx", num_players=1, mask_in="info", opponents=[])
    make("batch", "qwixx", render_mode=None)
