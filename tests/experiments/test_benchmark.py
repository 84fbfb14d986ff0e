import json

import pytest

from dicegym import benchmark, tune
from harness import load, load_suite

pytestmark = pytest.mark.filterwarnings("ignore:.*cut off")

SUITE = """
seeds: 1
common: {steps: 256, num_envs: 32, evaluation: {games: 10, times: 1}}
tasks:
  Small: {game: snowman, rules: {distance: 2, max_cycles: 20}, evaluation: {opponent: random}}
algorithms:
  crashes: {algorithm: "crashing:train"}
  A2C (mine): {algorithm: maskable-a2c}
"""
TINY = {"game": "qwixx", "steps": 3072, "num_envs": 32, "evaluation": {"games": 40, "times": 3}}


def test_a_suite_is_spelt_out_with_the_task_on_top(tmp_path):
    (tmp_path / "suite.yaml").write_text(SUITE.replace("seeds: 1", "seeds: 3"))
    runs = load_suite(tmp_path / "suite.yaml")
    folder, config = list(runs.items())[-1]
    assert (len(runs), folder.as_posix(), config.seed) == (6, "Small/A2C (mine)/seed-2", 2)
    assert (config.evaluation.games, config.evaluation.opponent) == (10, "random")
    assert len(load_suite("quick")) == 24


def test_borrowed_tasks_keep_their_budgets_and_settings_may_differ_by_game(tmp_path):
    (tmp_path / "mine.yaml").write_text("""
    Tasks: Standard-V0
    algorithms:
      maskable-ppo:
        hyperparameters: {gamma: 0.5, n_steps: 3}
        per_game: {Snowman: {hyperparameters: {gamma: 0.9}}}
        per_task: {snowman-3p: {hyperparameters: {gamma: 0.7}}}
    """)
    mine, standard = load_suite(tmp_path / "mine.yaml"), load_suite("standard-v0")
    assert len(mine) == 25
    for folder, config in mine.items():
        duplicate = standard[folder.parent.with_name("ppo") / folder.name]
        for key in ("game", "rules", "opponents", "steps", "evaluation", "seed"):
            assert getattr(config, key) == getattr(duplicate, key)
        gamma = {"snowman-3p": 0.7, "snowman-self-play": 0.9}.get(config.labels.task, 0.5)
        assert config.hyperparameters == {"gamma": gamma, "n_steps": 3}


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("Small", "../up", "folder"),
        ("steps", "stpes", "crashes on Small.*steps"),
        ("tasks", "task", "tasks"),
        ("a2c}", "a2c, per_game: {snowmen: {}}}", "did you mean 'snowman'"),
    ],
)
def test_a_wrong_suite_is_refused_before_anything_runs(tmp_path, old, new, why):
    (tmp_path / "suite.yaml").write_text(SUITE.replace(old, new))
    with pytest.raises(ValueError, match=why):
        benchmark(tmp_path / "suite.yaml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_crash_stops_no_other_run_and_finished_ones_are_not_repeated(tmp_path, monkeypatch):
    (tmp_path / "crashing.py").write_text("import os\ndef train(*_): os._exit(1)\n")
    (suite := tmp_path / "suite.yaml").write_text(SUITE)
    monkeypatch.syspath_prepend(tmp_path)
    first = benchmark(suite, tmp_path / "out")
    assert (first.finished, first.ran) == (1, 2)
    assert "crashes" in next(iter(first.failed))
    summary = json.loads((tmp_path / "out/Small/A2C (mine)/seed-0/run.json").read_text())
    assert summary["labels"] == {"task": "Small", "algorithm": "A2C (mine)"}
    assert benchmark(suite, tmp_path / "out").ran == 1
    suite.write_text(SUITE.replace("256", "512"))
    with pytest.raises(ValueError, match="steps: 256, not 512"):
        benchmark(suite, tmp_path / "out")


@pytest.mark.slow
def test_a_study_is_resumed_prunes_and_writes_a_config(tmp_path):
    space = {"hyperparameters.learning_rate": [0.0, 0.01], "hyperparameters.n_steps": [8]}
    config = load(
        TINY | {"rules": {"num_players": 1}},
        ["evaluation.regret=false", "hyperparameters.batch_size=128"],
    )
    assert tune(config, tmp_path, trials=2, search=space).trials == 2
    with (tmp_path / "study.log").open("a") as journal:
        journal.write('{"op_code": 4, "wor')  # As a full disk leaves it.
    (tmp_path / "best.yaml").write_text("steps: 1e7")
    result = tune(config, tmp_path, trials=10, search=space)
    assert [path.read_text() for path in tmp_path.glob("backup-*/*")] == ["steps: 1e7"]
    assert (result.trials, result.pruned > 0) == (10, True)
    best = load(result.config)
    assert (best.hyperparameters["learning_rate"], best.seed, best.evaluation.dice) == (0.01, 0, 0)
    with pytest.raises(ValueError, match="another config"):
        tune(load(TINY), tmp_path, trials=2, search=space)


def test_a_wrong_search_is_refused_before_a_study_is_begun(tmp_path):
    with pytest.raises(ValueError, match="gamma"):
        tune(
            load(TINY),
            tmp_path / "study",
            trials=1,
            search={"hyperparameters.gamma": {"low": 0.5, "high": 2}},
        )
    assert not (tmp_path / "study").exists()


def test_an_algorithms_part_is_on_top_of_the_common_part(tmp_path):
    (tmp_path / "suite.yaml").write_text(SUITE.replace("a2c}", "a2c, num_envs: 8}"))
    assert [config.num_envs for config in load_suite(tmp_path / "suite.yaml").values()] == [32, 8]
