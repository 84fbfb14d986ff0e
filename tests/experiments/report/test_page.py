"""The page leads with the results, then their differences, and then the settings."""

import re

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import dicegym
from dicegym.cli.main import app
from dicegym.experiments.report import aggregates

MINE, BASELINE = [0.02, 0.03, 0.05], [0.1, 0.16, 0.12]


@pytest.fixture
def two_algorithms(write_run):
    for name, values, own in [("baseline", BASELINE, {}), ("mine", MINE, {"pull": 0.1})]:
        for seed, value in enumerate(values):
            config = {"hyperparameters": {"gamma": 1} | own}
            evaluation = {"opponent": "heuristic", "exploitability": value}
            write_run("x", name, seed, 0.5, config, evaluation=evaluation)


def test_the_page_leads_with_the_answer(two_algorithms, tmp_path):
    result = dicegym.report(tmp_path / "runs")
    titles = re.findall("<h2>(.*?)</h2>", result.page.read_text("utf-8"))
    assert titles[:4] == ["Results", "Differences", "Settings that differ", "Curves"]
    lines = (result.out / "report.md").read_text("utf-8").splitlines()
    rows = [line for line in lines if line.startswith("|") and "---" not in line]
    assert rows[:7] == [
        "| algorithm | x exploitability, lower is better |",
        "| mine | **0.033** [0.000, 0.071], 3 seeds |",
        "| baseline | 0.127 [0.051, 0.203], 3 seeds |",
        "|  | \N{MINUS SIGN} baseline |",
        "| mine | **-0.093** [-0.157, -0.030] |",
        "| setting | baseline | mine |",
        "| hyperparameters.pull | \N{EN DASH} | 0.1 |",
    ]
    assert "gamma" not in "".join(rows)


def test_a_difference_is_in_the_measure_that_ranks_with_welchs_interval(two_algorithms, reported):
    low, high = stats.ttest_ind(MINE, BASELINE, equal_var=False).confidence_interval()
    names = {"task": "x", "algorithm": "mine", "against": "baseline"}
    figures = {"difference": np.mean(MINE) - np.mean(BASELINE), "low": low, "high": high}
    assert reported()["differences"] == [pytest.approx(names | figures)]


def test_a_difference_has_no_interval_with_one_seed_or_seeds_that_all_agree(write_run, reported):
    for name, shares in {"one": [0.9], "same": [0.5, 0.5], "same too": [0.4, 0.4]}.items():
        for seed, share in enumerate(shares):
            write_run("x", name, seed, share)
    assert [row["low"] for row in reported()["differences"]] == [None] * 3


def test_no_difference_is_taken_to_an_algorithm_that_is_not_comparable(
    two_algorithms, write_run, reported
):
    write_run("x", "erratic", 0, 0.9)
    write_run("x", "erratic", 1, 0.9, status="failed")
    write_run("x", "longer", 0, 0.9, steps=5000)
    assert [row["against"] for row in reported()["differences"]] == ["baseline"]


@pytest.mark.parametrize("seeds", [(2, 2), (3, 3), (2, 10), (3, 10)])
@pytest.mark.parametrize("deviation", [1, 3])
def test_the_interval_of_a_difference_covers_what_it_says_with_few_seeds(seeds, deviation):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(2000):
        estimate = aggregates.difference(
            rng.normal(1, deviation, seeds[0]), rng.normal(size=seeds[1])
        )
        covered += estimate.low <= 1 <= estimate.high
    assert 0.93 <= covered / 2000 <= 0.99


def test_a_probability_without_an_interval_is_shown_as_a_count(two_algorithms, no_plots, tmp_path):
    result = dicegym.report(tmp_path / "runs")
    for text in (result.page.read_text("utf-8"), (result.out / "report.md").read_text("utf-8")):
        assert "better in 9 of 9 pairs" in text and "1.000" not in text
        assert "The steps are the most that any of the seeds took." in text
    assert result.improvement[0]["probability"] == 1


def test_all_that_tie_for_the_best_are_bold(write_run, no_plots, tmp_path):
    for task in "xy":
        for name, share in {"a": 0.5, "b": 0.50001, "c": 0.499}.items():
            write_run(task, name, 0, share)
    lines = (dicegym.report(tmp_path / "runs").out / "report.md").read_text("utf-8").splitlines()
    assert {line[2]: line.count("**0.") for line in lines[4:7]} == {"a": 3, "b": 3, "c": 0}


def test_the_command_prints_the_differences(two_algorithms, no_plots, tmp_path):
    printed = CliRunner().invoke(app, ["report", str(tmp_path / "runs")]).stdout
    assert "x exploitability mine baseline -0.093 [-0.157, -0.030]" in " ".join(printed.split())
    assert "The steps are the most" in printed


def test_the_latex_table_leads_with_the_measure_that_ranks(two_algorithms, no_plots, tmp_path):
    table = (dicegym.report(tmp_path / "runs").out / "tasks.tex").read_text("utf-8")
    measures = re.findall(r"^{\\scriptsize (.*?)}", table, re.MULTILINE)
    assert measures == [r"exploitability $\downarrow$", "win share against heuristic"]
    assert "Lower is better." in table
