import copy
import json
import pickle
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo import test as official
from pettingzoo.test.state_test import state_test as official_state_test

from dicegym.envs.core.registry import GAMES
from tabletop import ALL_MODULES, ALL_PLAYER_COUNTS, PASS, cross, fixed_choice, sheet

every_game = pytest.mark.parametrize("game", ALL_MODULES)


def with_players(game, players):
    module = ALL_MODULES[game]
    return SimpleNamespace(
        env=partial(module.env, num_players=players),
        parallel_env=partial(module.parallel_env, num_players=players),
    )


def play_on(env, turns):
    """What an AEC env shows over some turns of fixed choices."""
    shown = []
    for turn, agent in enumerate(env.agent_iter(turns)):
        shown.append((agent, *copy.deepcopy(env.last())))
        _, _, terminated, truncated, info = env.last()
        env.step(None if terminated or truncated else fixed_choice(info["action_mask"], turn))
    return shown


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("game", "players"), ALL_PLAYER_COUNTS)
def test_the_official_checkers_pass(game, players):
    table = with_players(game, players)
    official.api_test(table.env(), 300)
    official.api_test(table.env(mask_in="info", features="raw", reward="score"), 100)
    official.parallel_api_test(table.parallel_env(), 100)
    official.seed_test(table.env, 50)
    official.parallel_seed_test(table.parallel_env, 50)
    official_state_test(table.env(), table.parallel_env())
    official.render_test(table.env)
    if game == "snowman":
        official.max_cycles_test(table)


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="PettingZoo 1.26 has no registry.")
@every_game
def test_the_ids_are_registered(game):
    spec = GAMES[game]
    for kind, base in (("aec", pettingzoo.AECEnv), ("parallel", pettingzoo.ParallelEnv)):
        env = pettingzoo.make(kind, f"dicegym/{spec.name}-v{spec.version}", num_players=3)
        assert isinstance(env, base)
        assert (env.metadata["name"], env.max_num_agents) == (f"{spec.name}_v{spec.version}", 3)


@pytest.mark.parametrize(
    ("game", "players"), [table for table in ALL_PLAYER_COUNTS if table[1] > 1]
)
def test_no_observation_reveals_a_choice_made_at_the_same_moment(game, players):
    def everything(env):
        seen = [env.observe(agent) for agent in env.possible_agents]
        return seen, env.position(), env.state(), env.render(), env.infos

    env = ALL_MODULES[game].env(num_players=players, render_mode="ansi")
    env.reset(seed=3)
    hidden = 0
    for turn, _ in enumerate(env.agent_iter(120)):
        if any(env.terminations.values()):
            break
        before = copy.deepcopy(everything(env))
        last_to_choose = len(env.unwrapped._to_ask) == 1
        env.step(fixed_choice(env.last()[4]["action_mask"], turn))
        if not last_to_choose:
            hidden += 1
            assert data_equivalence(before, everything(env))
    assert hidden >= 5


def test_qwixx_asks_from_the_roller_on_and_then_the_roller_alone():
    env = ALL_MODULES["qwixx"].env(num_players=3)
    env.reset(options={"position": {"sheets": [sheet()] * 3, "active": 1}})
    assert [turn[0][-1] for turn in play_on(env, 8)] == list("12012012")
    assert not env.metadata["is_parallelizable"]


def test_final_rewards_stand_in_rewards_and_reach_everyone_through_last():
    env = ALL_MODULES["qwixx"].env()
    env.reset(options={"position": {"sheets": [sheet(3), sheet()], "phase": "color"}})
    env.step(PASS)
    assert env.rewards == {"player_0": -1, "player_1": 1}
    ends = [(reward, info["score"]) for _, _, reward, _, _, info in play_on(env, 9)]
    assert ends == [(-1, -20), (1, 0)]


@every_game
def test_results_are_plain_and_arrays_fresh(game):
    env = ALL_MODULES[game].parallel_env()
    seen, infos = env.reset(seed=2**63)
    assert [list(info) for info in infos.values()] == [["action_mask"]] * 2
    kept = copy.deepcopy((seen, infos))
    masks = [info["action_mask"] for info in infos.values()]
    assert masks[0].dtype == seen["player_0"]["action_mask"].dtype == np.int8
    actions = {
        "player_0": np.array(fixed_choice(masks[0], 0)),
        "player_1": np.int8(fixed_choice(masks[1], 0)),
    }
    _, rewards, terminated, truncated, _ = env.step(actions)
    assert [type(d["player_0"]) for d in (rewards, terminated, truncated)] == [float, bool, bool]
    assert data_equivalence(kept, (seen, infos))
    assert json.loads(json.dumps(env.position())) == env.position()


@every_game
def test_an_unseeded_env_draws_its_seed(game):
    envs = [ALL_MODULES[game].env() for _ in range(2)]
    for env in envs:
        env.reset()
    assert not data_equivalence(*(play_on(env, 12) for env in envs))


def illegal_start(api, **keywords):
    env = getattr(ALL_MODULES["qwixx"], api)(**keywords)
    env.reset(seed=0, options={"position": {"sheets": [sheet()] * 2, "dice": [3, 4, 1, 1, 1, 1]}})
    return env


def test_an_illegal_action_passes_warns_once_and_is_flagged():
    env, duplicate = illegal_start("parallel_env"), illegal_start("parallel_env")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            infos = env.step({"player_0": cross("red", 12), "player_1": PASS})[4]
            duplicate.step({"player_0": PASS, "player_1": PASS})
            assert [info.get("illegal") for info in infos.values()] == [True, None]
    assert len(caught) == 1
    assert env.position() == duplicate.position()


def test_in_aec_the_flag_stays_until_that_agent_acts_again():
    env = illegal_start("env")
    env.step(PASS)
    with pytest.warns(UserWarning, match="red 12.*player_1"):
        env.step(cross("red", 12))
    env.step(PASS)
    assert env.agent_selection == "player_1"
    assert env.last()[4]["illegal"]
    env.step(PASS)
    assert "illegal" not in env.infos["player_1"]


@pytest.mark.parametrize("action", [cross("red", 12), 45, -1, 1.0, None, "pass", [44], True, 2**70])
def test_a_refused_action_leaves_the_game_as_it_was(action):
    env, aec = illegal_start("parallel_env", illegal="raise"), illegal_start("env", illegal="raise")
    before = env.position()
    with pytest.raises(ValueError, match="player_1"):
        env.step({"player_0": cross("red", 7), "player_1": action})
    with pytest.raises(ValueError, match="player_0"):
        aec.step(action)
    assert env.position() == aec.position() == before
    assert aec.agent_selection == "player_0"


def test_a_missing_or_unknown_agent_is_named():
    env = illegal_start("parallel_env")
    with pytest.raises(ValueError, match="no action for player_1"):
        env.step({"player_0": PASS})
    with pytest.raises(ValueError, match="player_7"):
        env.step({"player_0": PASS, "player_1": PASS, "player_7": PASS})


@every_game
def test_stepping_before_reset_or_after_the_end_is_refused(game):
    with pytest.raises(RuntimeError, match="reset"):
        ALL_MODULES[game].raw_env().step(0)
    env = ALL_MODULES[game].parallel_env()
    with pytest.raises(RuntimeError, match="reset"):
        env.step({"player_0": 0, "player_1": 0})
    _, infos = env.reset(seed=0)
    while env.agents:
        infos = env.step(
            {agent: fixed_choice(infos[agent]["action_mask"], 0) for agent in env.agents}
        )[4]
    with pytest.raises(RuntimeError, match="over"):
        env.step({"player_0": 0, "player_1": 0})


@pytest.mark.parametrize(
    ("game", "keywords", "message"),
    [
        ("qwixx", {"num_player": 3}, "num_player.*did you mean 'num_players'.*sheet"),
        ("qwixx", {"max_cycles": 5}, "max_cycles"),
        ("qwixx", {"num_players": 6}, "num_players.*1 to 5"),
        ("qwixx", {"num_players": 2.0}, "num_players"),
        ("qwixx", {"num_players": 1, "reward": "win"}, "solitaire.*'score'"),
        ("qwixx", {"row_points": [0, 1]}, "row_points.*13"),
        ("qwixx", {"sheet": "mix-a"}, "mixx-a"),
        ("snowman", {"num_players": 1}, "2 to 4"),
        ("snowman", {"fumble": float("nan")}, "fumble.*0 to 1"),
        ("snowman", {"topple": (0, 2, 0)}, r"topple\[1\]"),
        ("snowman", {"render_mode": "svg"}, "render_mode.*ansi"),
    ],
)
def test_a_wrong_keyword_is_named_with_what_is_allowed(game, keywords, message):
    with pytest.raises(ValueError, match=message):
        ALL_MODULES[game].env(**keywords)


@every_game
@pytest.mark.parametrize("copy_of", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_in_mid_game_plays_on_alike(game, copy_of):
    env = ALL_MODULES[game].env(num_players=3, reward="score", render_mode="rgb_array")
    env.reset(seed=5)
    play_on(env, 5)
    env.render()
    duplicate = copy_of(env)
    assert data_equivalence(play_on(env, 80), play_on(duplicate, 80))


@every_game
def test_a_snapshot_restores_every_moment_of_an_aec_game(game):
    env, other = (
        ALL_MODULES[game].env(reward="score", **({"max_cycles": 9} if game == "snowman" else {}))
        for _ in range(2)
    )
    env.reset(seed=5)
    while env.agents:
        other.restore(env.snapshot())
        assert data_equivalence(play_on(other, 6), play_on(copy.deepcopy(env), 6))
        play_on(env, 1)


def test_restoring_with_a_seed_drops_hidden_choices_and_the_coming_dice():
    def after(first_choice, seed):
        env = illegal_start("env")
        env.step(first_choice)
        env.restore(env.snapshot(), seed=seed)
        return play_on(env, 12)

    assert after(PASS, 1)[0][0] == "player_0"
    assert data_equivalence(after(PASS, 1), after(cross("red", 7), 1))
    assert data_equivalence(after(PASS, 1)[0], after(PASS, 2)[0])
    assert not data_equivalence(after(PASS, 1), after(PASS, 2))


def test_a_snapshot_of_other_rules_is_refused():
    with pytest.raises(ValueError, match="other rules"):
        ALL_MODULES["qwixx"].env(sheet="mixx-a").restore(illegal_start("env").snapshot())


@pytest.mark.parametrize("rules", [{}, {"sheet": "mixx-a"}, {"sheet": "mixx-b"}, {"distance": 3}])
def test_actions_have_names_both_ways(rules):
    env = ALL_MODULES["snowman" if "distance" in rules else "qwixx"].parallel_env(**rules)
    actions = list(range(env.action_space("player_0").n))
    assert [env.action_from_name(env.action_name(a).upper()) for a in actions] == actions
    with pytest.raises(ValueError, match="no action named"):
        env.action_from_name("juggle")


@every_game
def test_the_observation_has_one_upper_bound_as_supersuits_agent_indicator_needs(game):
    space = ALL_MODULES[game].env(mask_in="info").observation_space("player_0")
    assert space.high.min() == space.high.max()
