"""A game, and a second version of it, that no code outside their folder knows of."""

import os

import numpy as np
import pytest

import dicegym
from tabletop import ROOT, run_python


class TakesSixes:
    def act(self, observations, masks):
        return (observations[:, 0] == 1).astype(int)


def test_two_versions_with_one_state_record_each_play_by_their_own_rule():
    old, new, again = (
        dicegym.match(game, [TakesSixes(), "random"], 200)
        for game in ("pots", "pots_v1", "pots_v0")
    )
    assert set(old.scores[:, 0]) == {0, 6, 12, 18}
    assert set(new.scores[:, 0]) == {0}
    assert np.array_equal(old.scores, again.scores)
    assert (old.game, new.game) == ("pots", "pots_v1")


@pytest.mark.slow
def test_versions_that_were_compiled_in_separate_processes_stay_apart_in_one(tmp_path):
    code = """
import sys, dicegym, toy_games
for game in sys.argv[1:]:
    print(dicegym.match(game, ["random"] * 2, 100).scores.sum())
"""
    own = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(ROOT / "tests")}
    old, new, both = (
        run_python("-c", code, *games, env=own).stdout.split()
        for games in (["pots"], ["pots_v1"], ["pots", "pots_v1"])
    )
    assert int(new[0]) < int(old[0])
    assert both == old + new


def test_a_record_and_a_run_remember_the_version(tmp_path):
    result = dicegym.match("pots_v1", ["random"] * 2, 20, record=tmp_path / "games.jsonl")
    played = list(dicegym.read_record(tmp_path / "games.jsonl"))
    assert (played[0].game, played[0].scores) == ("pots_v1", result.scores[0].tolist())
    config = {"game": "pots_v1", "steps": 64, "num_envs": 2, "evaluation": {"games": 2, "times": 1}}
    dicegym.train.run(config, tmp_path / "run")
    assert dicegym.match("pots_v1", [tmp_path / "run", "random"], 2).games == 2
    with pytest.raises(dicegym.InputError, match="trained on pots_v1, not pots_v0"):
        dicegym.load_agent(tmp_path / "run", "pots")


@pytest.mark.parametrize("call", [dicegym.solve, lambda game: dicegym.grade(game, "random")])
def test_a_game_without_a_solver_says_so(call):
    with pytest.raises(dicegym.InputError, match=r"pots has no solver.*qwixx, snowman"):
        call("pots")
