"""Every key says what it belongs to, and all that compares runs goes by that."""

import json
from typing import Annotated

import pytest

import dicegym
from dicegym.train.config import config as module
from dicegym.train.config.config import Config, keys_with
from dicegym.train.config.roles import Role
from harness import completed, load

DUEL = {"game": "qwixx", "steps": 1000}
OTHER_VALUES = {
    "game": "snowman",
    "rules": {"sheet": "mixx-a"},
    "rule_variations": [{}, {"sheet": "mixx-a"}],
    "evaluation.opponent": "random",
    "evaluation.tolerance": 0.01,
    "evaluation.rule_variations": [{"sheet": "mixx-a"}],
    "init_from": "ppo",
    "steps": 1001,
    "engine": "pettingzoo",
    "device": "auto",
    "threads": 2,
}


def write_run(folder, algorithm, seed=0, **settings):
    config = completed(DUEL).with_settings({"seed": seed, **settings}).stated()
    record = {"format": 1, "status": "finished", "seed": seed, "config": config}
    record |= {"labels": {"task": "duel", "algorithm": algorithm}, "evaluation": {"opponent": "x"}}
    (folder := folder / f"{algorithm}-{seed}").mkdir()
    (folder / "run.json").write_text(json.dumps(record))
    (folder / "metrics.csv").write_text("steps,seconds,win_share\n1000,1,0.5\n")


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("dicegym.experiments.report.figures.plots.draw_all", lambda *_: {})


@pytest.mark.parametrize("key", keys_with(Role.TASK))
def test_another_task_under_the_same_label_is_refused(tmp_path, key):
    write_run(tmp_path, "a")
    write_run(tmp_path, "odd", **{key: OTHER_VALUES[key]})
    with pytest.raises(dicegym.InputError, match=f"one label is one task.* differ in {key}"):
        dicegym.report(tmp_path)


@pytest.mark.parametrize("key", keys_with(Role.BUDGET))
def test_an_algorithm_with_another_budget_is_not_ranked(tmp_path, key):
    write_run(tmp_path, "a")
    write_run(tmp_path, "b")
    write_run(tmp_path, "odd", **{key: OTHER_VALUES[key]})
    with pytest.warns(dicegym.ResultWarning, match=f"odd is not ranked.* differ in {key}"):
        assert [row["algorithm"] for row in dicegym.report(tmp_path).overall] == ["a", "b"]


@pytest.mark.parametrize("key", keys_with(Role.MACHINE))
def test_seeds_from_other_machines_are_pooled(tmp_path, key):
    write_run(tmp_path, "a")
    write_run(tmp_path, "a", 1, **{key: OTHER_VALUES[key]})
    assert [row["seeds"] for row in dicegym.report(tmp_path).rows] == [2]


def test_a_key_that_a_stored_run_lacks_counts_as_its_default(tmp_path):
    """So a key that is added later cannot let a new run pass for an old one."""
    write_run(tmp_path, "a")
    write_run(tmp_path, "a", 1, num_envs=8)
    record = json.loads((file := tmp_path / "a-0/run.json").read_text())
    del record["config"]["num_envs"]
    file.write_text(json.dumps(record))
    with pytest.raises(dicegym.InputError, match=r"num_envs \(512 and 8\)"):
        dicegym.report(tmp_path)


def test_a_key_without_a_role_is_refused():
    class Longer(Config):
        labelled: Annotated[int, Role.TASK] = 0
        forgotten: int = 0

    with pytest.raises(TypeError, match="forgotten needs a Role"):
        module.roles_by_key(Longer)


def test_one_weight_of_the_opponents_can_be_set_and_a_whole_mapping_replaces_them():
    config = DUEL | {"opponents": {"self": 3, "random": 1}}
    assert load(config, ["opponents.random=2"]).opponents == {"self": 3, "random": 2}
    assert load(config, ["opponents={heuristic: 1}"]).opponents == {"heuristic": 1}
