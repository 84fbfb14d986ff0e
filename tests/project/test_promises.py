"""What users rely on from release to release. A failure here calls for a new version or a
migration, never for new files in tests/data."""

import json
import shutil

import numpy as np
import pytest
import yaml

import dicegym
from dicegym import tune
from dicegym.train.config.config import ALGORITHM_SUMMARIES
from harness import completed, load, load_suite, presets, restricted
from tabletop import DATA, MODULES, PLAYER_COUNTS, digest

pytestmark = pytest.mark.filterwarnings("ignore:.*merely the first", "ignore:.*resumed at step")

STORED = DATA / "format-1"


def golden_digest(game, players):
    records = dicegym.read_record(STORED / f"{game}-{players}.jsonl", reward="score")
    return digest(*(a for r in records for a in (r.observations, r.masks, r.rewards)))


@pytest.mark.parametrize(("game", "players"), PLAYER_COUNTS)
def test_golden_games_replay_with_the_same_observations(game, players):
    expected = json.loads((STORED / "digests.json").read_text())
    assert golden_digest(game, players) == expected[f"{game}-{players}"]


@pytest.mark.parametrize(("game", "players"), PLAYER_COUNTS)
def test_the_scripted_agents_still_play_the_golden_games(tmp_path, game, players):
    golden = list(dicegym.read_record(STORED / f"{game}-{players}.jsonl"))
    dicegym.match(game, golden[0].players, len(golden), golden[0].seed, record=tmp_path / "new")
    for old, new in zip(golden, dicegym.read_record(tmp_path / "new"), strict=True):
        assert np.array_equal(old.actions, new.actions)


@pytest.mark.parametrize("game", MODULES)
def test_a_stored_position_opens_whole(game):
    position, env = json.loads((STORED / f"{game}-position.json").read_text()), MODULES[game].env()
    env.reset(options={"position": position})
    assert env.position() == position


def test_a_stored_run_plays_and_resumes(tmp_path):
    shutil.copytree(STORED / "run", tmp_path / "run")
    assert dicegym.match("qwixx", [tmp_path / "run", "random"], 10, illegal="raise").games == 10
    result = dicegym.train.run(tmp_path / "run" / "config.yaml", tmp_path / "run", resume=True)
    assert (result["status"], result["resumes"]) == ("finished", 1)
    assert (result["config"]["shaping"], result["config"]["hyperparameters"]["ent_coef"]) == (0, 0)


def test_a_stored_suite_spells_out_the_same_runs():
    runs = load_suite(STORED / "suite.yaml")
    assert [
        (folder.as_posix(), c.hyperparameters["gamma"], c.steps) for folder, c in runs.items()
    ] == [
        ("solitaire/mine/seed-0", 0.9, 1000),
        ("small/mine/seed-0", 0.5, 2000),
    ]


def test_stored_results_are_read_whole(tmp_path):
    (stored,) = json.loads((STORED / "runs.json").read_text())["runs"]
    out = dicegym.report(STORED / "runs.json", tmp_path).out
    (passed_on,) = json.loads((out / "runs.json").read_text())["runs"]
    assert restricted(passed_on, stored) == stored


def test_a_stored_study_carries_on(tmp_path):
    study = shutil.copytree(STORED / "study", tmp_path / "study")
    stored = json.loads((study / "study.json").read_text())
    assert tune(load(stored["config"]), study, trials=2, search=stored["space"]).trials == 2
    assert (study / "study.log").read_text().startswith((STORED / "study/study.log").read_text())
    best = load(study / "best.yaml")
    assert (best.shaping, best.hyperparameters["n_epochs"], best.hyperparameters["ent_coef"]) == (
        0,
        2,
        0,
    )


def test_no_default_changes_under_the_standard_suite():
    stored = json.loads((STORED / "standard-v0-configs.json").read_text())
    complete = {
        folder.parent.as_posix(): completed(config).model_dump(mode="json") | {"format": 1}
        for folder, config in load_suite("standard-v0").items()
        if config.seed == 0
    }
    assert complete.keys() == stored.keys()
    assert restricted(complete, stored) == stored


def test_presets_suites_and_configs_of_format_1_keep_every_effective_setting():
    """The file has what 0.1.0 ran them with, SB3's own defaults included."""
    stored = json.loads((STORED / "effective-settings.json").read_text())
    configs = {name: load(name) for name in presets()}
    for suite in ("quick", "standard-v0", "standard-v1"):
        runs = load_suite(suite).items()
        configs |= {f"{suite}/{folder.parent.as_posix()}": c for folder, c in runs if c.seed == 0}
    for name in ALGORITHM_SUMMARIES:
        configs[f"format 1/{name}"] = load({"format": 1, "game": "snowman", "algorithm": name})
    for name, settings in stored.items():
        complete = completed(configs[name]).model_dump(mode="json", exclude={"format", "labels"})
        evaluation = settings["evaluation"] | {"grade": False, "tolerance": 1e-4}
        later_keys = {"critic_warmup": 0, "evaluation": evaluation}
        later_keys |= {"inherit_defaults": True, "start_states": None}
        assert complete == settings | later_keys, name


def test_the_standard_suites_keep_their_seeds():
    assert [len(load_suite(name)) for name in ("standard-v0", "standard-v1")] == [100, 300]


def test_a_stored_run_goes_on_with_its_own_defaults_from_a_config_that_states_no_format(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    config = yaml.safe_load((run / "config.yaml").read_text())
    del config["format"], config["hyperparameters"]["learning_rate"]
    ran = dicegym.train.run(config, run, resume=True)["config"]
    assert (ran["shaping"], ran["hyperparameters"]["learning_rate"]) == (0, 0.002)


def test_a_stored_study_goes_on_from_a_config_that_states_no_format(tmp_path):
    study = shutil.copytree(STORED / "study", tmp_path / "study")
    stored = json.loads((study / "study.json").read_text())
    del stored["config"]["format"]
    assert dicegym.tune(stored["config"], study, trials=2, search=stored["space"]).trials == 2


def test_a_stored_pool_that_grew_more_often_than_it_was_refreshed_keeps_its_effect():
    periods = {"refresh_every": 100, "snapshot_every": 10}
    assert (
        load({"format": 1, "game": "qwixx", "self_play": periods}).self_play.snapshot_every == 100
    )


def test_a_stored_suite_gets_further_seeds_with_the_defaults_of_its_first(tmp_path):
    folder = shutil.copytree(STORED / "finished-suite", tmp_path / "suite")
    suite = (folder / "suite.yaml").read_text()
    (folder / "suite.yaml").write_text(suite.replace("seeds: 2", "seeds: 3"))
    assert dicegym.benchmark(folder / "suite.yaml", folder / "out").ran == 1
    assert [row["seeds"] for row in dicegym.report(folder / "out").rows] == [3]
