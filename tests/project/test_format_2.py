"""Files that version 0.3.0 stored, with configs and suites of format 2, keep opening.

A failure here calls for a migration, never for new files in tests/data.
"""

import json
import shutil
import sys

import numpy as np
import pytest
import yaml

import dicegym
from harness import completed
from tabletop import DATA

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*resumed at step", "ignore:.*was trained further", "ignore:.*merely the first"
)

STORED = DATA / "format-2"


@pytest.fixture
def suite(tmp_path, monkeypatch):
    """A copy of the stored suite's folder, from which its own module can be imported."""
    folder = shutil.copytree(STORED / "finished-suite", tmp_path / "suite")
    monkeypatch.syspath_prepend(folder)
    yield folder
    sys.modules.pop("stored_methods", None)


def test_a_stored_onnx_agent_plays_its_recorded_games(tmp_path):
    pytest.importorskip("onnxruntime")
    dicegym.match("qwixx", [STORED / "agent.onnx", "heuristic"], 4, 0, record=tmp_path / "new")
    stored = dicegym.read_record(STORED / "agent-onnx.jsonl")
    for old, new in zip(stored, dicegym.read_record(tmp_path / "new"), strict=True):
        assert np.array_equal(old.actions, new.actions)


def test_a_stored_run_plays_and_trains_further_with_its_settings(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    assert dicegym.match("qwixx", [run, "random"], 10, illegal="raise").games == 10
    stored = yaml.safe_load((run / "config.yaml").read_text())
    result = dicegym.train.run(stored | {"steps": 400}, run, resume=True)
    assert (result["status"], result["resumes"]) == ("finished", 1)
    assert result["config"]["hyperparameters"] == stored["hyperparameters"]


def test_configs_of_format_2_keep_every_effective_setting(suite):
    for name, case in json.loads((STORED / "effective-settings.json").read_text()).items():
        now = completed(case["given"]).model_dump(mode="json")
        stored = case["effective"]
        stored["evaluation"]["tolerance"] = 1e-4  # Runs used it before it became a key.
        assert {key: now[key] for key in stored} == stored, name


@pytest.mark.filterwarnings("ignore:.*writes no agent file", "ignore:.*is not ranked")
def test_a_stored_suite_gets_further_seeds_with_the_settings_of_its_first(suite):
    file = suite / "suite.yaml"
    file.write_text(file.read_text().replace("seeds: 2", "seeds: 3"))
    assert dicegym.benchmark(file, suite / "out").ran == 3
    assert [row["seeds"] for row in dicegym.report(suite / "out").rows] == [3, 3, 3]
    third = json.loads((suite / "out/duel/subclass/seed-2/run.json").read_text())["config"]
    assert (third["shaping"], third["learning_rate_schedule"]) == (0, "constant")


def test_a_stored_suite_notices_that_the_users_code_has_changed(suite):
    module = suite / "stored_methods.py"
    module.write_text(module.read_text().replace('"heuristic"', '"random"'))
    with pytest.raises(dicegym.InputError, match="stored_methods:"):
        dicegym.benchmark(suite / "suite.yaml", suite / "out")
