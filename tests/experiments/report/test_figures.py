"""A report's figures, against values that are worked out by hand."""

import csv
import json

import numpy as np
import pytest

from tabletop import cli_json

pytestmark = pytest.mark.filterwarnings("ignore:.*have no config")


def write_run(root, task, algorithm, seed, evaluation, **column):
    ((name, values),) = column.items()
    folder = root / task / algorithm / str(seed)
    folder.mkdir(parents=True)
    labels = {"task": task, "algorithm": algorithm}
    summary = {"format": 1, "status": "finished", "seed": seed, "labels": labels}
    (folder / "run.json").write_text(json.dumps(summary | {"evaluation": evaluation}))
    rows = [f"{100 * n},{n},{value}" for n, value in enumerate(values)]
    (folder / "metrics.csv").write_text("\n".join([f"steps,seconds,{name}", *rows]))


def estimates(path):
    """A table's rows: from the words in front to the value, its low and its high."""
    _, *rows = csv.reader(path.read_text("utf-8").splitlines())
    return {tuple(row[:-3]): [float(cell or "nan") for cell in row[-3:]] for row in rows}


@pytest.fixture(scope="module")
def three_tasks(tmp_path_factory):
    """Every run was better halfway than at its end."""
    root = tmp_path_factory.mktemp("runs")
    for seed, regret in enumerate([24, 20, 16]):
        write_run(root, "solitaire", "mine", seed, {"optimum": 80}, regret=[70, 8, regret])
    for seed, share in enumerate([0.4, 0.5, 0.6]):
        write_run(root, "duel", "mine", seed, {"opponent": "random"}, win_share=[0, 0.9, share])
    for seed, exploitability in enumerate([0.25, 0.3, 0.35]):
        evaluation = {"opponent": "random", "exploitability": exploitability}
        write_run(root, "self-play", "mine", seed, evaluation, win_share=[0, 1, 0.9])
    cli_json("report", root)
    return root / "report"


@pytest.fixture(scope="module")
def coin_tosses(tmp_path_factory):
    """Of 40 seeds, half score 0.1 and half 0.9.

    So the good seeds in a resample are the heads of 40 tosses: 14 to 26, 95 times in 100.
    """
    root = tmp_path_factory.mktemp("runs")
    for algorithm, shares in {"erratic": [0.1, 0.9] * 20, "steady": [0.4] * 5}.items():
        for seed, share in enumerate(shares):
            write_run(root, "duel", algorithm, seed, {"opponent": "random"}, win_share=[0, share])
    cli_json("report", root)
    return root / "report"


@pytest.mark.parametrize(
    ("task", "scores"),
    [
        ("solitaire", [56 / 80, 60 / 80, 64 / 80]),
        ("duel", [0.4, 0.5, 0.6]),
        ("self-play", [0.75, 0.7, 0.65]),
    ],
)
def test_a_score_is_a_share_of_the_optimum_or_of_wins_or_1_minus_the_exploitability(
    three_tasks, task, scores
):
    exported = json.loads((three_tasks / "scores.json").read_text())
    column = exported["tasks"].index(task)
    assert [seed[column] for seed in exported["scores"]["mine"]] == pytest.approx(scores)


def test_the_expected_score_is_the_optimum_minus_the_regret(three_tasks):
    runs = json.loads((three_tasks / "runs.json").read_text())["runs"]
    curves = [run["curve"] for run in runs if run["task"] == "solitaire"]
    assert curves == [[10, 72, 56], [10, 72, 60], [10, 72, 64]]


@pytest.mark.parametrize(
    ("task", "measure", "mean", "deviation"),
    [
        ("solitaire", "expected score", 60, 4),
        ("duel", "win share against random", 0.5, 0.1),
        ("self-play", "exploitability", 0.3, 0.05),
    ],
)
def test_a_task_has_its_last_evaluations_mean_and_students_95_percent_interval(
    three_tasks, task, measure, mean, deviation
):
    margin = 4.302653 * deviation / np.sqrt(3)
    estimate = estimates(three_tasks / "tasks.csv")[task, "mine", "3", "200", measure]
    assert estimate == pytest.approx([mean, mean - margin, mean + margin], rel=1e-4)


def test_the_interquartile_mean_has_a_95_percent_interval(coin_tosses):
    by_hand = [0.1 + 0.8 * (heads - 10) / 20 for heads in (20, 14, 26)]
    assert estimates(coin_tosses / "overall.csv")["erratic",] == pytest.approx(by_hand, abs=0.02)


def test_the_probability_of_improvement_has_a_95_percent_interval(coin_tosses):
    estimate = estimates(coin_tosses / "improvement.csv")["erratic", "steady"]
    assert estimate == pytest.approx([20 / 40, 14 / 40, 26 / 40], abs=0.0125)
