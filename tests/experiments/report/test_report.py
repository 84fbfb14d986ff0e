import csv
import json

import numpy as np
import pytest
from scipy import stats

from dicegym import report
from dicegym.experiments.report import aggregates
from harness import read_runs

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*have no config", "ignore:.*is not ranked", "ignore:.*left out"
)

HOSTILE = '=1+1 <script>alert("$x^$")</script> | *'


def write_run(root, task, algorithm, seed, share, status="finished", metrics=None):
    """As a run from outside would, with no more than the docs ask for."""
    folder = root / str(len(list(root.iterdir())))
    folder.mkdir()
    labels = {"task": task, "algorithm": algorithm}
    summary = {"format": 1, "status": status, "seed": seed, "labels": labels}
    (folder / "run.json").write_text(json.dumps(summary | {"evaluation": {"opponent": "random"}}))
    (folder / "metrics.csv").write_text(metrics or f"steps,seconds,win_share\n0,0,0\n9,1,{share}\n")


def test_the_interquartile_mean_drops_the_outer_quarters():
    scores = [np.array([-99, 0, 1, 2, 3.0]), np.array([4, 5, 6, 8, 99.0])]
    estimate = aggregates.interquartile_mean(scores)
    assert estimate.value == pytest.approx(3.5)
    assert estimate.low < 3.5 < estimate.high


@pytest.mark.parametrize("seeds", [(1, 1), (3, 3, 3), (5, 5, 5, 5, 5), (2, 3), (1, 6, 4)])
def test_the_interquartile_mean_is_rliables_once_every_task_has_equally_many_seeds(seeds):
    random = np.random.default_rng(0)
    scores = [random.random(count) for count in seeds]
    repeated = np.concatenate(
        [np.repeat(task, np.lcm.reduce(seeds) // len(task)) for task in scores]
    )
    expected = stats.trim_mean(repeated, 0.25)
    assert aggregates.interquartile_mean(scores).value == pytest.approx(expected)


def test_the_bootstrap_never_mixes_tasks():
    scores = [np.linspace(0, 0.01, 5), np.linspace(0.99, 1, 5)]
    assert aggregates.interquartile_mean(scores) == pytest.approx([0.5] * 3, abs=0.01)


def test_a_profile_counts_every_task_the_same():
    shares, _, _ = aggregates.profile([np.zeros(2), np.ones(6)], np.array([-1, 0.5, 1]))
    assert shares.tolist() == [1, 0.5, 0]


@pytest.mark.parametrize("seeds", [2, 5])
def test_winning_every_pair_of_a_few_seeds_proves_no_certainty(seeds):
    better, worse = np.linspace(0.6, 0.7, seeds), np.linspace(0.3, 0.4, seeds)
    estimate = aggregates.probability_of_improvement([better], [worse])
    assert estimate.value == 1
    assert np.isnan([estimate.low, estimate.high]).all()


def test_too_few_seeds_and_seeds_that_all_agree_give_no_interval():
    assert np.isnan(aggregates.interquartile_mean([np.linspace(0, 1, 4)]).low)
    assert np.isnan(aggregates.over_seeds(np.full(3, 0.1), (0, 1)).low)


def test_the_chance_to_beat_is_mann_and_whitneys():
    one, other = np.array([1, 2, 3, 5.0]), np.array([0, 2, 4.0])
    assert aggregates.probability_of_improvement([one], [other]).value == pytest.approx(
        stats.mannwhitneyu(one, other).statistic / 12
    )


def test_a_report_keeps_names_as_text_and_exports_runs_by_tasks(tmp_path):
    for task, seed in [("a", 0), ("a", 1), ("a", 2), ("b", 0), ("b", 1), ("b", 2)]:
        write_run(tmp_path, task, HOSTILE, seed, 0.5 + seed / 10 + (task == "b") / 100)
        write_run(tmp_path, task, "weak", seed, 0.1)
    write_run(tmp_path, "a", "partial", 0, 0.9)
    write_run(tmp_path, "a", "partial", 3, 1.0, status="running")
    report([tmp_path], out := tmp_path / "report")
    page = (out / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert "partial is not ranked" in page
    assert "left out" in page
    assert "\\<script\\>" in (out / "report.md").read_text("utf-8")
    _, best, _ = csv.reader((out / "overall.csv").read_text("utf-8").splitlines())
    assert best[:2] == [f"'{HOSTILE}", "0.605"]
    exported = json.loads((out / "scores.json").read_text())["scores"][HOSTILE]
    assert np.allclose(exported, [[0.5, 0.51], [0.6, 0.61], [0.7, 0.71]])


def test_a_new_report_keeps_what_the_user_has_edited_or_added(tmp_path, no_plots, caplog):
    for algorithm in "xy":
        write_run(tmp_path, "a", algorithm, 0, 0.5)
    out = report([tmp_path]).out
    assert (out / "improvement.csv").is_file()
    (out / "tasks.tex").write_text("my caption")
    (out / "metrics.png").write_text("my plot")
    report([tmp_path], algorithms="x")
    report([tmp_path])
    assert [path.read_text("utf-8") for path in out.glob("backup-*/*")] == ["my caption"]
    assert "backup-1: tasks.tex" in caplog.text and "tabular" in (out / "tasks.tex").read_text(
        "utf-8"
    )
    assert (out / "metrics.png").read_text("utf-8") == "my plot"


def test_one_seed_is_not_counted_twice(tmp_path):
    for share in (0.1, 0.2):
        write_run(tmp_path, "a", "x", 0, share)
    with pytest.raises(ValueError, match="second run"):
        report([tmp_path], tmp_path / "report")


def test_start_up_time_is_left_out_and_shares_stay_within_their_bounds(tmp_path):
    write_run(tmp_path, "a", "x", 0, 0, metrics="steps,seconds,win_share\n0,20,0\n9,21,0.2")
    write_run(tmp_path, "a", "x", 1, 0.9)
    assert [run.seconds for run in read_runs([tmp_path])[0]] == [[0, 1]] * 2
    assert report([tmp_path], tmp_path / "report").table[1][-1] == "0.550 [0.000, 1.000]"


def test_a_reports_runs_stand_in_for_their_folders_but_for_their_times(tmp_path):
    (folder := tmp_path / "runs").mkdir()
    for seed, share in enumerate((0.2, 0.4)):
        write_run(folder, "a", HOSTILE, seed, share)
    first = report([folder], out := tmp_path / "report")
    assert (out / "seconds.png").exists()
    assert report([out / "runs.json"], out).table == first.table
    assert not (out / "seconds.png").exists()


def test_intervals_over_five_seeds_cover_what_they_say(monkeypatch):
    monkeypatch.setattr(aggregates, "_RESAMPLES", 400)
    rng, covered, differing = np.random.default_rng(0), 0, 0
    for means in [[0.5], [0.5, 0.5, 0.5], [0.1, 0.4, 0.6, 0.9]] * 300:
        one, other = ([rng.normal(mean, 0.03, 5) for mean in means] for _ in range(2))
        mean = aggregates.interquartile_mean(one)
        chance = aggregates.probability_of_improvement(one, other)
        covered += mean.low <= 0.5 <= mean.high
        differing += chance.low > 0.5 or chance.high < 0.5
    assert 0.935 <= covered / 900 < 0.98
    assert differing / 900 <= 0.065
