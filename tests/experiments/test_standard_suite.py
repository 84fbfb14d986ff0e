import json
from pathlib import Path

import pytest

from dicegym import report
from harness import load, load_suite, read_runs

pytestmark = pytest.mark.filterwarnings("ignore:.*have no config", "ignore:.*is not ranked")

RUNS = load_suite("standard-v0").values()


def test_the_suite_has_the_settings_of_the_tuned_presets():
    for config in RUNS:
        tuned_on = "snowman-3p" if config.labels.task == "snowman-3p" else config.game
        preset = load(f"tuned-{tuned_on}-{config.algorithm}")
        assert preset.hyperparameters.items() <= config.hyperparameters.items()
        for key in ("network", "num_envs"):
            assert getattr(config, key) == getattr(preset, key)


def test_the_published_runs_are_the_suites_at_their_full_budget():
    runs, _ = read_runs([Path("standard-v0")])
    wanted = {(config.labels.task, config.labels.algorithm, config.seed) for config in RUNS}
    assert {(run.task, run.algorithm, run.seed) for run in runs} == wanted
    assert all(1_000_000 <= run.steps[-1] < 1_020_000 for run in runs)
    assert all(run.score is not None for run in runs)


def test_a_report_shows_ones_own_run_beside_the_published_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (mine := tmp_path / "mine").mkdir()
    labels, evaluation = {"task": "qwixx-4p", "algorithm": "mine"}, {"opponent": "heuristic"}
    summary = {"format": 1, "status": "finished", "labels": labels, "evaluation": evaluation}
    (mine / "run.json").write_text(json.dumps(summary))
    (mine / "metrics.csv").write_text("steps,seconds,win_share\n0,0,0\n2000000,9,0.3\n")
    result = report([mine, Path("Standard-v0")], tmp_path / "report")
    assert result.runs == len(read_runs([Path("standard-v0")])[0]) + 1
    rivals = {row[1] for row in result.table if row[0] == "qwixx-4p"}
    assert rivals == {"mine", "maskable-ppo", "maskable-a2c", "maskable-dqn", "ppo"}


def test_a_misspelt_suite_gets_a_suggestion(tmp_path):
    with pytest.raises(ValueError, match="did you mean 'standard-v0'"):
        report([Path("standart-v0")], tmp_path)
