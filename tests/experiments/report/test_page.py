"""The page leads with the results, then their differences, and then the settings."""

import re

import numpy as np
import pytest
from scipy import stats

import dicegym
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
