"""`dicegym.report`: its arguments, its rows, and the order in which it shows things."""

import dataclasses
import json
import math

import pandas
import pytest

import dicegym
from dicegym import InputError
from tabletop import cli_json

pytestmark = [
    pytest.mark.usefixtures("no_plots"),
    pytest.mark.filterwarnings("ignore:.*is not ranked", "ignore:.*left out"),
]


def names(result):
    return [f"{row['task']}/{row['algorithm']}" for row in result.rows]


def list_in_suite(folder, *runs):
    (folder / "suite.json").write_text(json.dumps({"format": 1, "runs": runs}))


@pytest.fixture
def two_by_two(write_run, tmp_path):
    for task, algorithm, share in [
        ("x", "a", 0.2),
        ("x", "b", 0.5),
        ("y", "a", 0.3),
        ("y", "b", 0.6),
    ]:
        write_run(task, algorithm, 0, share)
        write_run(task, algorithm, 1, share + 0.02)
    return tmp_path / "runs"


def test_the_rows_make_data_frames(two_by_two):
    result = dicegym.report(str(two_by_two))
    margin = 12.706205 * 0.01
    assert pandas.DataFrame(result.rows).iloc[0].to_dict() == pytest.approx(
        {
            "task": "x",
            "algorithm": "a",
            "seeds": 2,
            "planned_seeds": 2,
            "steps": 1000,
            "score": 0.21,
        }
        | {"measure": "win share against heuristic", "ranked_by": "win_share"}
        | {"mean": 0.21, "low": 0.21 - margin, "high": 0.21 + margin}
    )
    seeds = pandas.DataFrame(result.seed_rows)
    assert seeds.groupby("algorithm")["value"].mean().tolist() == pytest.approx([0.26, 0.56])
    assert [row["interquartile_mean"] for row in result.overall] == pytest.approx([0.56, 0.26])
    assert [(row["against"], row["probability"]) for row in result.improvement] == [("a", 1)]
    assert json.dumps([result.rows, result.seed_rows, result.overall, result.improvement])
    assert json.dumps([result.differences, result.curves])
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.runs = 0


def test_a_run_that_is_not_ranked_has_no_score(two_by_two, write_run):
    write_run("x", "partial", 0, 0.9)
    with pytest.warns(UserWarning, match="partial is not ranked"):
        result = dicegym.report(two_by_two)
    assert [row["algorithm"] for row in result.rows if math.isnan(row["score"])] == ["partial"]
    assert len(result.warnings) == 1


def test_the_report_goes_into_the_first_folder_or_else_the_current_one(
    two_by_two, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    result = dicegym.report(["standard-v0", two_by_two], tasks="x")
    assert result.page == two_by_two / "report" / "report.html"
    assert dicegym.report(result.out / "runs.json").out.resolve() == tmp_path / "report"


def test_the_command_prints_the_result_and_takes_tasks_and_algorithms(two_by_two):
    printed = cli_json("report", two_by_two, "--task", "y", "--task", "X", "--algorithm", "b")
    figures = ["rows", "seed_rows", "overall", "improvement", "differences", "curves"]
    assert list(printed) == ["page", "runs", *figures, "table", "warnings"]
    assert [row[:2] for row in printed["table"][1:]] == [["y", "b"], ["x", "b"]]


def test_picking_a_task_ranks_an_algorithm_that_ran_no_other(two_by_two, write_run):
    write_run("x", "mine", 0, 0.9)
    list_in_suite(two_by_two / "y", "a/seed-0", "a/seed-1", "b/seed-0", "b/seed-1", "b/seed-2")
    result = dicegym.report(two_by_two, tasks=["x"])
    assert (result.overall[0]["algorithm"], result.warnings) == ("mine", [])
    assert "other tasks were not asked for: y." in result.page.read_text("utf-8")


def test_a_picked_tasks_missing_runs_are_still_named(write_run, tmp_path):
    write_run("x", "a", 0, 0.5)
    list_in_suite(runs := tmp_path / "runs", "x/a/seed-0", "x/a/seed-1", "y/a/seed-0")
    with pytest.warns(UserWarning, match="seed-1: left out"):
        dicegym.report(runs, tasks="x")
    with pytest.raises(InputError, match=r"of the task y is finished.*has not started"):
        dicegym.report(runs, tasks="y")


def test_a_missing_seed_is_named_where_labels_and_folders_differ(write_run, tmp_path):
    write_run("x", "arm-1", 0, 0.5, labels={"task": "x", "algorithm": "a rate=1"})
    list_in_suite(tmp_path / "runs", "x/arm-1/seed-0", "x/arm-1/seed-1")
    with pytest.warns(UserWarning, match="seed-1: left out"):
        dicegym.report(tmp_path / "runs", algorithms="a rate=1")


def test_no_illegal_moves_are_0_in_the_rows_and_no_line_in_the_table(write_run, tmp_path):
    write_run("x", "a", 0, 0.5, illegal_rate=0)
    result = dicegym.report(tmp_path / "runs")
    assert (result.rows[0]["illegal_rate"], len(result.table)) == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({"tasks": ["x", "z"]}, "unknown task: 'z'. Allowed: x, y"),
        ({"algorithms": "c"}, "unknown algorithm: 'c'. Allowed: a, b"),
        ({"tasks": []}, "tasks must be a name"),
        ({"tasks": 3}, "tasks must be a name"),
        ({"sources": []}, "at least one folder"),
        ({"sources": None}, "a source must be a path"),
        ({"out": 3}, "out must be a path"),
    ],
)
def test_a_wrong_argument_is_named_before_anything_is_written(two_by_two, arguments, why):
    with pytest.raises(InputError, match=why):
        dicegym.report(**{"sources": two_by_two} | arguments)
    assert not (two_by_two / "report").exists()


def test_the_order_is_that_of_the_picked_names_or_else_of_the_sources(two_by_two, tmp_path):
    picked = dicegym.report(two_by_two, tasks=["y", "x"], algorithms=["b", "a"])
    assert names(picked) == ["y/b", "y/a", "x/b", "x/a"]
    assert names(dicegym.report(picked.out / "runs.json", tmp_path / "again")) == names(picked)
    by_source = dicegym.report([two_by_two / "x/b", two_by_two], tmp_path / "again")
    assert names(by_source) == ["x/b", "x/a", "y/b", "y/a"]


def test_a_suites_order_holds_even_where_its_first_run_is_missing(write_run, tmp_path):
    for task, algorithm in [("y", "a"), ("x", "b"), ("x", "a")]:
        write_run(task, algorithm, 0, 0.5)
    list_in_suite(tmp_path / "runs", "y/b/seed-0", "y/a/seed-0", "x/b/seed-0", "x/a/seed-0")
    result = dicegym.report(tmp_path / "runs")
    assert names(result) == ["y/a", "x/b", "x/a"]
    assert [row[:2] for row in result.table[1:]] == [["y", "b"], ["y", "a"], ["x", "b"], ["x", "a"]]


def test_published_runs_come_in_their_suites_order(tmp_path):
    first, second, *_ = names(dicegym.report("standard-v0", tmp_path))
    assert (first, second) == ("qwixx-solitaire/maskable-ppo", "qwixx-solitaire/maskable-a2c")


def test_json_has_the_figures_as_numbers_and_null_for_what_is_not_known(write_run, tmp_path):
    write_run("x", "a", 0, 0.5)
    (row,) = cli_json("report", tmp_path / "runs")["rows"]
    assert (row["mean"], row["low"]) == (0.5, None)  # One seed has no interval.
