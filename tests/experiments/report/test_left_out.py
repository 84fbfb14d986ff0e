"""Whatever a report leaves out, or cannot vouch for, it names."""

import json
import shutil

import pytest

from dicegym import InputError
from dicegym.cli.commands.report import report as command


def test_what_is_left_out_is_named_in_every_output(write_run, reported, tmp_path, capsys):
    for task in ("x", "y"):
        write_run(task, "whole", 0, 0.5, warnings=["It never made an update."])
    write_run("x", "partial", 0, 0.5)
    write_run("x", "whole", 9, 0.1)
    write_run("x", "whole", 1, 0.5, status="running")
    write_run("x", "whole", 2, 0.5, status="failed")
    (crashed := tmp_path / "runs/x/whole/seed-3").mkdir()
    (crashed / "error.txt").write_text("Traceback")
    listed = ["y/whole/seed-0", "x/partial/seed-0", *(f"x/whole/seed-{seed}" for seed in range(5))]
    (tmp_path / "runs/suite.json").write_text(json.dumps({"format": 1, "runs": listed}))

    result = reported()
    command([tmp_path / "runs"], tmp_path / "report")
    files = ("report.html", "report.md", "scores.json")
    outputs = [(tmp_path / "report" / name).read_text("utf-8") for name in files]
    for output in [*outputs, " ".join(result["warnings"]), capsys.readouterr().out]:
        assert "partial is not ranked overall, as it has no run of y" in output
        assert "seed-0: It never made an update." in output
        assert "seed-1: left out, as the status in run.json is" in output
        assert "seed-2: left out, as the status in run.json is" in output
        assert "seed-3: left out, as the run failed (see its error.txt)" in output
        assert "seed-4: left out, as the run has not started" in output
        assert "Left out, as their suite no longer lists them" in output
    assert result["warnings"][0].endswith(f": {tmp_path / 'runs/x/whole/seed-9'}.")
    assert ["x", "whole", "1 of 5"] in [row[:3] for row in result["table"]]
    again = reported(runs=tmp_path / "report" / "runs.json")
    assert again["warnings"] == result["warnings"]


def test_a_part_of_a_benchmark_has_its_own_missing_runs_named(write_run, reported, tmp_path):
    write_run("x", "a", 0, 0.5)
    listed = ["x/a/seed-0", "x/a/seed-1", "y/a/seed-0"]
    (tmp_path / "runs/suite.json").write_text(json.dumps({"format": 1, "runs": listed}))
    assert reported(runs=tmp_path / "runs/x")["warnings"] == [
        f"{tmp_path / 'runs/x/a/seed-1'}: left out, as the run has not started.",
        "a is not ranked: on x, only 1 of 2 seeds finished.",
    ]


def test_a_runs_backup_of_its_curve_is_no_run(write_run, reported):
    (backup := write_run("x", "a", 0, 0.5) / "backup-1").mkdir()
    shutil.copy(backup.with_name("metrics.csv"), backup)
    assert reported()["warnings"] == []


def test_a_task_without_a_scale_is_named(write_run, reported):
    write_run("x", "a", 0, 0.5)
    write_run("y", "a", 0, 0, metrics="steps,seconds,mean_score\n1000,1,80", evaluation={})
    result = reported()
    assert result["tasks"] == ["x"]
    assert result["warnings"][0].endswith("no scale: y.")


def test_with_no_finished_run_the_status_is_named(write_run, reported):
    write_run("x", "a", 0, 0.5, status="done")
    with pytest.raises(InputError, match="'done', not 'finished'"):
        reported()


@pytest.mark.usefixtures("needs_symlinks")
def test_links_are_followed_once_and_a_broken_one_is_named(write_run, reported, tmp_path):
    near, far = write_run("x", "a", 0, 0.5), write_run("x", "a", 1, 0.7)
    far.symlink_to(shutil.move(far, tmp_path / "elsewhere"))
    (tmp_path / "runs/best").symlink_to(near)
    (near / "loop").symlink_to(tmp_path / "runs")
    (tmp_path / "runs/gone").symlink_to(tmp_path / "nowhere")
    result = reported()
    assert result["scores"] == {"a": [[0.5], [0.7]]}
    assert result["warnings"] == [f"Left out, as the link leads nowhere: {tmp_path / 'runs/gone'}."]


@pytest.mark.parametrize(("final", "score"), [({"win_share": 0.8}, 0.8), ({}, 0.3)])
def test_metrics_that_end_before_the_run_does_are_named(write_run, reported, final, score):
    path = write_run("x", "a", 0, 0.3, evaluation={"opponent": "random"} | final) / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"steps": 2000, "seconds": 20}))
    result = reported()
    assert result["scores"] == {"a": [[score]]}
    assert "metrics.csv ends at step 1,000 of 2,000" in result["warnings"][0]


def test_an_unknown_illegal_rate_does_not_count_as_none(write_run, reported):
    write_run("x", "a", 0, 0.5, illegal_rate=0.4)
    write_run("x", "a", 1, 0.6)
    assert reported()["table"][-1] == ["x", "a", "1 of 2", "1000", "illegal rate", "0.400"]
