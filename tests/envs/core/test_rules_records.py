"""Rules belong to a game, not to a batch, and a new rule leaves stored files usable."""

import shutil
from types import MappingProxyType

import numpy as np
import pytest

import dicegym
from dicegym.agents.binding import bind
from dicegym.envs import qwixx_v0
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.game import make_game
from dicegym.envs.qwixx.game import Qwixx
from dicegym.envs.seating.dispatch import PolicyDispatcher
from dicegym.envs.stepping.engine import Engine
from dicegym.solvers.cache import cached
from harness import load
from tabletop import DATA, SHORT, qwixx_at, sheet

pytestmark = pytest.mark.filterwarnings("ignore:.*resumed at step")


def heuristic_play(game, *rule_sets):
    """Each step's outputs of six games, which take turns at the rule sets."""
    engine = Engine(EnvConfig.of(make_game(game), reward="score"), 6)
    engine.rules_array = np.concatenate([make_game(game, **r).rules_array for r in rule_sets])
    bots = PolicyDispatcher(
        engine, [bind("heuristic", EnvDescription.of_config(engine.config))], np.zeros((6, 2), int)
    )
    engine.reset(seed=0)
    actions, course = np.zeros((6, 2), np.int64), []
    for _ in range(150):
        bots.compute_actions(actions, engine.all_env_ids)
        engine.step(actions, engine.all_env_ids, autoreset=True)
        course.append(np.hstack([part.reshape(6, -1) for part in engine.out[:8]]))
    return np.array(course)


@pytest.mark.parametrize(
    ("game", "other"),
    [
        ("qwixx", {"sheet": "mixx-b", "row_points": range(1, 14), "marks_to_lock": 2}),
        ("snowman", {"distance": 2, "max_cycles": 30}),
    ],
)
def test_games_of_one_batch_and_their_bots_each_follow_their_own_rules(game, other):
    mixed, default, changed = (heuristic_play(game, *r) for r in ([{}, other], [{}], [other]))
    assert not np.array_equal(default[:, 1::2], changed[:, 1::2])
    assert np.array_equal(mixed[:, 0::2], default[:, 0::2])
    assert np.array_equal(mixed[:, 1::2], changed[:, 1::2])


def test_a_loaded_bot_plays_by_the_rules_of_the_game_that_it_is_in():
    loaded = dicegym.load_agent("heuristic", "qwixx", num_players=1)
    by_object, by_name = (
        dicegym.match("qwixx", [agent], 200, sheet="mixx-b") for agent in (loaded, "heuristic")
    )
    assert np.array_equal(by_object.scores, by_name.scores)


def test_a_position_names_its_sheet_and_opens_under_no_other():
    position = qwixx_at([sheet(red=[6, 8])], [1] * 6, sheet="mixx-b").position()
    assert position["rules"] == {"sheet": "mixx-b"}
    assert "rules" not in qwixx_at([sheet()], [1] * 6, marks_to_lock=1).position()
    with pytest.raises(dicegym.InputError, match=r"mixx-b.*classic"):
        qwixx_v0.env(num_players=1).reset(options={"position": position})
    bare = {key: value for key, value in position.items() if key != "rules"}
    assert dicegym.afterstates(position) == dicegym.afterstates(bare, sheet="mixx-b")


def add_a_rule(monkeypatch):
    monkeypatch.setattr(Qwixx, "defaults", MappingProxyType({**Qwixx.defaults, "jokers": 0}))


def test_a_new_rule_leaves_stored_agents_and_runs_usable_at_its_default_only(tmp_path, monkeypatch):
    add_a_rule(monkeypatch)
    run = shutil.copytree(DATA / "format-1" / "run", tmp_path / "run")
    assert dicegym.match("qwixx", [run, "ppo"], 2).games == 2
    assert dicegym.match("qwixx", ["expert", "genetic"], 2).games == 2
    with pytest.raises(dicegym.InputError, match="jokers=0, not 1"):
        dicegym.load_agent(run, "qwixx", jokers=1)
    changed = load(run, ["rules.jokers=1"])
    with pytest.raises(dicegym.InputError, match="jokers"):
        dicegym.train.run(changed, run, resume=True)
    assert dicegym.train.run(run, run, resume=True)["status"] == "finished"


def test_a_new_rule_leaves_cached_solutions_usable_at_its_default_only(tmp_path, monkeypatch):
    def solved(number, **rules):
        return cached(make_game("qwixx", **rules), lambda: {"values": np.array(number)}, dict)[
            "values"
        ]

    monkeypatch.setenv("DICEGYM_CACHE", str(tmp_path))
    assert solved(1, num_players=1) == 1
    add_a_rule(monkeypatch)
    assert solved(2, num_players=1) == 1
    assert solved(3, num_players=1, jokers=1) == 3
    assert solved(4, num_players=1, **SHORT) == 4


def test_a_solver_refuses_a_new_rule_until_it_follows_it(monkeypatch):
    add_a_rule(monkeypatch)
    with pytest.raises(dicegym.InputError, match="does not follow the rule jokers"):
        dicegym.solve("qwixx", jokers=1)
