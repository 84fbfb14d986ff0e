"""Metrics of one's own, extra evaluations and sweeps, from their files to what is drawn."""

import json

import numpy as np
import pytest

import dicegym
from dicegym import InputError
from dicegym.experiments.report.figures.sweeps import scale_of
from harness import read_runs
from tabletop import ROOT

HARD = {"opponent": "heuristic", "extra": {"Hard": {"opponent": "expert"}}}


@pytest.fixture
def write_columns(write_run):
    """A run with rows at steps 0, 500 and 1000, whose run.json lists the columns as `metrics`."""

    def write(columns, algorithm="a", seed=0, config=(), **summary):
        columns = {
            "steps": [0, 500, 1000],
            "seconds": [0, 1, 2],
            "win_share": [0, 0, 0.5],
        } | columns
        rows = [columns, *zip(*columns.values(), strict=True)]
        text = "\n".join(",".join(map(str, row)) for row in rows)
        folder = write_run("x", algorithm, seed, 0, config, metrics=text, **summary)
        own = {"metrics": [name for name in list(columns)[3:] if "/" not in name]}
        stored = json.loads((folder / "run.json").read_text())
        (folder / "run.json").write_text(json.dumps(stored | own))

    return write


def height_at(line, steps):
    return np.interp(steps, *line.get_data())


def test_a_metric_is_the_mean_of_the_seeds_filled_cells(write_columns, drawn):
    write_columns({"loss": ["", 4, 2], "Loss": [7, "", 9]})
    write_columns({"loss": ["", 6, 4], "Loss": [7, "", 9]}, seed=1)
    result, figures = drawn()
    lower, upper = figures["metrics"].axes
    assert (lower.get_ylabel(), upper.get_ylabel()) == ("loss", "Loss")
    assert lower.lines[0].get_xydata()[[0, -1]].tolist() == [[500, 5], [1000, 3]]
    assert height_at(upper.lines[0], 500) == 8
    assert [row["metrics/loss"] for row in result.seed_rows] == [2, 4]
    assert result.warnings == []


def test_nan_is_a_gap_with_a_marker_on_each_side(write_columns, drawn):
    write_columns({"loss": [1, "nan", 3]})
    (line,) = drawn()[1]["metrics"].axes[0].lines
    known = np.isfinite(line.get_ydata())
    assert line.get_xydata()[known & line.get_markevery()].tolist() == [[0, 1], [1000, 3]]
    assert known.sum() == 2


def test_seeds_that_share_no_steps_are_shown_as_points(write_columns, drawn):
    write_columns({"loss": [1, "", ""]})
    write_columns({"loss": ["", "", 3]}, seed=1)
    lines = drawn()[1]["metrics"].axes[0].lines
    assert [line.get_xydata().tolist() for line in lines] == [[[0, 1], [1000, 3]]]
    assert lines[0].get_linestyle() == "None"


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        ([1, 2, "inf"], "loss ends as NaN or infinite"),
        (["nan", "", "nan"], "loss is left out: it has no finite value"),
        ([1, "high", 3], "loss is left out: loss in line 3"),
    ],
)
def test_a_faulty_metric_is_named(write_columns, reported, cells, warning):
    write_columns({"loss": cells})
    assert warning in reported()["warnings"][0]


def test_a_metric_that_some_seeds_lack_is_named(write_columns, reported):
    write_columns({"loss": [1, 2, 3]})
    write_columns({}, seed=1)
    assert "Only 1 of the 2 seeds of a on x have loss" in reported()["warnings"][0]


def test_a_reports_runs_keep_their_series(write_columns, reported, tmp_path):
    write_columns({"loss": [1, "nan", 3], "Hard/win_share": [0, 0.1, 0.2]}, evaluation=HARD)
    reported()
    (before,), (after,) = (read_runs([tmp_path / each])[0] for each in ("runs", "report/runs.json"))
    assert (after.metrics, after.extra) == (before.metrics, before.extra)
    assert after.metrics["loss"].values == [1, None, 3]


def test_an_extra_evaluation_is_plotted_and_tabled(write_columns, drawn):
    for seed, share in enumerate((0.2, 0.3)):
        write_columns({"Hard/win_share": [0, 0.1, share]}, seed=seed, evaluation=HARD)
    result, figures = drawn()
    (axes,) = figures["extra"].axes
    assert (axes.get_title(), axes.get_ylabel()) == ("x: Hard", "win share against expert")
    assert height_at(axes.lines[0], 1000) == result.rows[0]["Hard/win_share"] == 0.25
    assert result.table[2][4:] == ["Hard: win share against expert", "0.250 [0.000, 0.885]"]


def test_an_extra_evaluation_of_solitaire_has_its_own_optimum(write_columns, reported):
    evaluation = {"opponent": "heuristic", "extra": {"short": {"opponent": None, "optimum": 40}}}
    write_columns({"short/regret": [30, 20, 5]}, evaluation=evaluation)
    assert reported()["table"][2][4:] == ["short: expected score", "35.000"]


def test_an_extra_evaluation_without_its_column_is_named(write_columns, reported):
    write_columns({}, evaluation=HARD)
    assert "the evaluation Hard is left out" in reported()["warnings"][0]


def test_extra_evaluations_of_one_name_and_other_rules_are_told_apart(write_columns, drawn):
    for algorithm, sheet in {"a": "mixx-a", "b": "mixx-b"}.items():
        config = {"evaluation": {"extra": {"Hard": {"rules": {"sheet": sheet}}}}}
        write_columns({"Hard/win_share": [0, 0, 0]}, algorithm, config=config, evaluation=HARD)
    result, figures = drawn()
    assert result.table[2][4] == "Hard: win share against expert (sheet=mixx-a)"
    assert [text.get_text() for text in figures["extra"].legends[0].texts] == [
        "a (against expert, sheet=mixx-a)",
        "b (against expert, sheet=mixx-b)",
    ]


@pytest.mark.usefixtures("no_plots")
def test_an_extra_evaluation_keeps_a_standard_task_ranked(write_run, tmp_path):
    stored = json.loads((ROOT / "tests/data/format-1/standard-v0-configs.json").read_text())
    config = stored["qwixx-4p/ppo"]
    config["evaluation"]["extra"] = {"Hard": {"opponent": "expert", "rules": {}}}
    metrics = "steps,seconds,win_share,Hard/win_share\n1000000,9,0.5,0.2"
    write_run("qwixx-4p", "mine", 0, 0, config, metrics=metrics, evaluation=HARD)
    result = dicegym.report([tmp_path / "runs", "standard-v0"], tasks="qwixx-4p")
    assert (result.overall[0]["algorithm"], len(result.overall), result.warnings) == ("mine", 5, [])


def test_going_on_from_a_trained_agent_is_neither_ranked_nor_pooled_with_fresh_seeds(
    write_run, reported
):
    write_run("x", "fresh", 0, 0.5)
    write_run("x", "tuned", 0, 0.5, {"init_from": "ppo"})
    result = reported()
    assert "tuned is not ranked" in result["warnings"][0] and list(result["scores"]) == ["fresh"]
    write_run("x", "tuned", 1, 0.5)
    with pytest.raises(InputError, match=r"init_from \(ppo and None\)"):
        reported()


@pytest.fixture
def write_arm(write_run):
    def write(share, **values):
        name = f"ppo {values}".replace(":", "")
        labels = {"task": "x", "algorithm": name, "sweep": {"algorithm": "ppo", "values": values}}
        for seed in range(2):
            write_run("x", name, seed, share + 0.02 * seed, {"labels": labels})

    return write


def test_a_sweep_has_each_arms_mean_and_interval_at_its_value(write_arm, drawn):
    for share, rate in [(0.5, 0.01), (0.3, 1e-4), (0.4, 0.001)]:
        write_arm(share, rate=rate)
    result, figures = drawn()
    (axes,) = figures["sweeps"].axes
    line, _, (bars,) = axes.containers[0]
    assert (axes.get_xscale(), axes.get_xlabel()) == ("log", "rate")
    assert np.allclose(line.get_xydata(), [[1e-4, 0.31], [0.001, 0.41], [0.01, 0.51]])
    assert bars.get_segments()[0][:, 1] == pytest.approx([0.31 - 0.127062, 0.31 + 0.127062], 1e-4)
    assert sorted(row["sweep/rate"] for row in result.rows) == [1e-4, 0.001, 0.01]


@pytest.mark.filterwarnings("ignore:longer is not ranked")
def test_a_comparable_algorithm_that_was_not_swept_is_a_level_line(write_arm, write_run, drawn):
    for rate in (1, 2):
        write_arm(0.5, **{"hyperparameters.rate": rate})
    for seed, share in enumerate([0.2, 0.22]):
        write_run("x", "plain", seed, share)
        write_run("x", "longer", seed, share, steps=5000)
    figure = drawn()[1]["sweeps"]
    (axes,) = figure.axes
    assert [text.get_text() for text in figure.legends[0].texts] == ["plain (not swept)", "ppo"]
    assert axes.lines[-1].get_ydata() == pytest.approx([0.21, 0.21])
    assert (axes.get_xlabel(), len(axes.patches)) == ("rate", 1)
    assert axes.get_ylim()[0] < 0.21 - 0.127


def test_a_sweep_of_two_keys_has_lines_for_the_one_with_fewer_values(write_arm, drawn):
    for masks in (False, True):
        for widths in ([64], [64, 64], None):
            write_arm(0.5, masks=masks, widths=widths)
    figure = drawn()[1]["sweeps"]
    assert {tick.get_text() for tick in figure.axes[0].get_xticklabels()} == {
        "[64]",
        "[64, 64]",
        "null",
    }
    assert [text.get_text() for text in figure.legends[0].texts] == [
        "ppo, masks=false",
        "ppo, masks=true",
    ]


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([1e-4, 3e-4, 1e-3], "log"),
        ([64, 128, 256], "log"),
        ([0, 0.001, 0.01, 0.1], "symlog"),
        ([1, 5, 10, 15], "linear"),
        ([0.9, 0.95, 0.99], "linear"),
        ([-1, 1, 100], "linear"),
        ([3], "linear"),
        ([True, False], "category"),
        (["auto", 0.1], "category"),
    ],
)
def test_the_axis_fits_the_swept_values(values, scale):
    assert scale_of(values) == scale
