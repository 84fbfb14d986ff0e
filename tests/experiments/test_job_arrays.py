"""A cluster's job array fills one folder, a run for each job."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest

import dicegym
from tabletop import cli_json

SUITE = {
    "seeds": 2,
    "common": {"steps": 512, "num_envs": 32, "evaluation": {"games": 10, "times": 2}},
    "tasks": {"two": {"game": "qwixx"}},
    "algorithms": {"maskable-a2c": {}, "maskable-ppo": {"hyperparameters": {"n_steps": 4}}},
}


def written(folder, suite):
    (file := folder / "mine.json").write_text(json.dumps(suite))
    return file


def start(file, out, index):
    command = "benchmark", file, "--out", out, "--only", str(index)
    return subprocess.Popen([sys.executable, "-m", "dicegym", *command])


def test_the_list_numbers_the_runs_and_writes_nothing(tmp_path):
    file, out = written(tmp_path, SUITE), tmp_path / "out"
    runs = cli_json("benchmark", file, "--out", out, "--list")["runs"]
    assert [(run["index"], run["seed"]) for run in runs] == [(0, 0), (1, 0), (2, 1), (3, 1)]
    assert {run["status"] for run in runs} == {"not started"} and not out.exists()
    with pytest.raises(dicegym.InputError, match=r"only must be .* 3"):
        dicegym.benchmark(file, out, only=4)


def test_a_job_can_take_a_range_of_runs(tmp_path, runs_in_this_process):
    file, out = written(tmp_path, SUITE), tmp_path / "out"
    assert cli_json("benchmark", file, "--out", out, "--only", "1-2", "--jobs", 1)["ran"] == 2
    runs = cli_json("benchmark", file, "--out", out, "--list")["runs"]
    assert [run["index"] for run in runs if run["status"] == "finished"] == [1, 2]
    again = dicegym.benchmark(file, out, only=[2, 1, 2])
    assert (again.ran, [row["seed"] for row in again.rows]) == (0, [0, 1])
    with pytest.raises(dicegym.InputError, match="only is empty"):
        dicegym.benchmark(file, out, only=[])


@pytest.mark.slow
def test_jobs_at_once_give_the_report_of_one_command(tmp_path):
    file, array = written(tmp_path, SUITE), tmp_path / "array"
    jobs = [start(file, array, index) for index in range(4)]
    assert [job.wait() for job in jobs] == [0] * 4
    whole = dicegym.benchmark(file, tmp_path / "whole").out
    assert repr(dicegym.report([array]).rows) == repr(dicegym.report([whole]).rows)  # NaN too.
    for weights in whole.glob("two/*/seed-*/agent.npz"):
        ours, theirs = np.load(array / weights.relative_to(whole)), np.load(weights)
        assert {np.array_equal(ours[k], theirs[k]) for k in ours if "weight" in k} == {True}
    assert (array / "suite.json").read_bytes() == (whole / "suite.json").read_bytes()
    assert dicegym.benchmark(file, array).ran == 0


@pytest.mark.slow
def test_a_killed_job_resumes(tmp_path):
    longer = SUITE["common"] | {"steps": 40_000, "evaluation": {"games": 10, "times": 20}}
    file, out = written(tmp_path, SUITE | {"common": longer}), tmp_path / "out"
    job, run = start(file, out, 3), out / "two/maskable-ppo/seed-1"
    while len([*run.glob("history/*.npz")]) < 3 and job.poll() is None:
        time.sleep(0.02)
    job.kill()
    job.wait()
    time.sleep(2)  # Its worker stops once it sees that it is alone.
    assert start(file, out, 3).wait() == 0
    record = json.loads((run / "run.json").read_bytes())
    assert (record["status"], record["resumes"]) == ("finished", 1)
    assert [path.name for path in out.glob("two/*/seed-*")] == ["seed-1"]


def test_a_job_is_refused_if_the_suite_has_changed_for_another_finished_run(tmp_path):
    dicegym.benchmark(SUITE, tmp_path, only=0)
    changed = SUITE | {"common": SUITE["common"] | {"steps": 1024}}
    with pytest.raises(dicegym.InputError, match=r"the suite has changed: .*seed-0"):
        dicegym.benchmark(changed, tmp_path, only=2)
    assert [path.name for path in tmp_path.glob("two/*/seed-*")] == ["seed-0"]
