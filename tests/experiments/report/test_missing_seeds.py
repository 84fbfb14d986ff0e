"""An algorithm that lacks a planned seed is not ranked, since its survivors would flatter it."""

import json
import shutil

import pytest
import yaml

import dicegym
from dicegym.cli.commands.evaluate import evaluate
from tabletop import ROOT, cli_json

pytestmark = pytest.mark.filterwarnings("ignore::dicegym.ResultWarning")


def mark_as_failed(folder):
    record = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(record | {"status": "failed"}))


def leave_only_the_config(folder):
    config = json.loads((folder / "run.json").read_text())["config"]
    shutil.rmtree(folder)
    (folder := folder.with_name(f"try {config['seed']}")).mkdir()
    (folder / "config.yaml").write_text(yaml.dump(config | {"labels": {}}))
    (folder / "error.txt").write_text("Traceback")


def leave_only_the_error(folder):
    shutil.rmtree(folder)
    folder.mkdir()
    (folder / "error.txt").write_text("Traceback")


def list_but_never_start(folder):
    shutil.rmtree(folder)
    runs = [f"duel/{name}/seed-{seed}" for name in ("erratic", "steady") for seed in range(5)]
    (folder.parents[2] / "suite.json").write_text(json.dumps({"format": 1, "runs": runs}))


@pytest.fixture
def erratic(write_run):
    """Five seeds of two algorithms. Returns the folders of the one that scores more."""
    for seed in range(5):
        write_run("duel", "steady", seed, 0.4 + seed / 100, {"algorithm": "ppo"})
    return [write_run("duel", "erratic", seed, 0.9 + seed / 100) for seed in range(5)]


@pytest.mark.parametrize(
    "lose", [mark_as_failed, leave_only_the_config, leave_only_the_error, list_but_never_start]
)
def test_two_surviving_seeds_of_five_are_shown_and_not_ranked(erratic, reported, tmp_path, lose):
    for folder in erratic[2:]:
        lose(folder)
    for source in ("runs", "report/runs.json", "report/runs.json"):
        result = reported(runs=tmp_path / source)
        assert (list(result["scores"]), result["improvement"]) == (["steady"], [])
        assert result["table"][1][:3] == ["duel", "erratic", "2 of 5"]
        assert (result["rows"][0]["seeds"], result["rows"][0]["planned_seeds"]) == (2, 5)
        assert "erratic is not ranked: on duel, only 2 of 5 seeds finished." in result["warnings"]
        for name in ("report.html", "report.md", "tasks.csv", "tasks.tex"):
            lines = (tmp_path / "report" / name).read_text("utf-8").splitlines()
            assert any("2 of 5" in line and "not ranked:" not in line for line in lines)


def test_an_algorithm_whose_seeds_all_failed_stays_in_the_table(erratic, reported):
    for folder in erratic:
        list_but_never_start(folder)
    assert reported()["table"][1] == ["duel", "erratic", "0 of 5", "", "", ""]


def test_the_suites_list_is_found_from_inside_its_folder(erratic, reported, monkeypatch):
    list_but_never_start(erratic[0])
    monkeypatch.chdir(erratic[0].parents[1])
    assert list(reported(runs=".")["scores"]) == ["steady"]


def test_a_second_try_in_another_folder_makes_up_for_a_failed_seed(erratic, reported):
    shutil.copytree(erratic[4], erratic[4].with_name("again"))
    mark_as_failed(erratic[4])
    assert list(reported()["scores"]) == ["erratic", "steady"]


def test_an_abandoned_try_of_other_settings_is_no_missing_seed(erratic, write_run, reported):
    write_run("duel", "erratic", 7, 0.1, {"steps": 50}, status="interrupted")
    assert list(reported()["scores"]) == ["erratic", "steady"]


@pytest.fixture
def stored_run(tmp_path):
    """Copies a stored run with its agent, and changes keys of its record and of its rules."""

    def copy(algorithm, seed, status="finished", **rules):
        folder = tmp_path / f"{algorithm}-{seed}"
        file = shutil.copytree(ROOT / "tests/data/format-2/run", folder) / "run.json"
        record = json.loads(file.read_text()) | {"seed": seed, "status": status}
        record["labels"] = {"task": "duel", "algorithm": algorithm}
        record["config"] |= {"seed": seed, "rules": record["config"]["rules"] | rules}
        file.write_text(json.dumps(record))

    return copy


def test_evaluate_counts_the_seeds_that_it_lacks(stored_run, tmp_path, capsys):
    stored_run("a", 0)
    stored_run("a", 1, "failed")
    (cell,) = cli_json("evaluate", tmp_path)["cells"]
    assert (cell["seeds"], cell["planned_seeds"]) == (1, 2)
    evaluate([tmp_path])
    assert "1 of 2" in capsys.readouterr().out


def test_evaluate_refuses_a_label_of_two_tasks(stored_run, tmp_path):
    stored_run("a", 0)
    stored_run("b", 0, penalty_points=3)
    with pytest.raises(dicegym.InputError, match=r"one label is one task.*penalty_points"):
        evaluate([tmp_path])
