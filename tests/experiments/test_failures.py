"""A benchmark whose runs fail, or that is told to stop."""

import contextlib
import json
import os
import runpy
import signal
import subprocess
import sys
import time
from unittest import mock

import pytest

import dicegym
from dicegym.experiments.workers.ray_cluster import resources
from harness import load

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*To train it anew", "ignore:.*not in this suite", "ignore:.*writes no agent file"
)

SUITE = """
seeds: 1
common: {steps: 64, num_envs: 8, evaluation: {games: 4, times: 1}}
tasks: {duel: {game: qwixx}}
algorithms:
  mine: {algorithm: "fragile:train", hyperparameters: {fails: early}}
"""
FRAGILE = """
def train(task, seed, steps, report):
    assert task.hyperparameters["fails"] != "early", "too early"
    report("random", steps)
    assert task.hyperparameters["fails"] != "late", "too late"
"""


@pytest.fixture
def benchmark(tmp_path, monkeypatch, runs_in_this_process):
    (tmp_path / "fragile.py").write_text(FRAGILE)
    monkeypatch.syspath_prepend(tmp_path)

    def run(text, file=tmp_path / "suite.yaml"):
        file.write_text(text)
        return dicegym.benchmark(file, tmp_path / "out")

    return run


def test_a_failed_run_keeps_its_traceback_until_it_is_corrected(benchmark, tmp_path):
    error = tmp_path / "out/duel/mine/seed-0/error.txt"
    assert benchmark(SUITE).failed == {str(error.parent): "AssertionError: too early"}
    assert 'fragile.py", line 3, in train' in error.read_text()
    assert benchmark(SUITE.replace("early", "never")).finished == 1
    assert not error.exists()


def test_a_failed_run_with_results_is_kept_and_says_how_to_go_on(benchmark, tmp_path):
    folder = tmp_path / "out/duel/mine/seed-0"
    benchmark(SUITE.replace("early", "late"))
    result = benchmark(SUITE.replace("early", "never") + "  maskable-ppo: {}")
    assert f"delete {folder}" in result.failed[str(folder)]
    assert "too late" in (folder / "error.txt").read_text()
    assert result.finished == 1


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_a_stopped_benchmark_says_to_run_it_again(benchmark, monkeypatch, caplog, stop):
    monkeypatch.setattr("dicegym.experiments.suites.training.locally", mock.Mock(side_effect=stop))
    with pytest.raises(stop):
        benchmark(SUITE)
    assert "run it again" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "runs"),
    [(["benchmark", "suite.yaml"], 1), (["train", "a.yaml", "b.yaml", "--jobs", "2"], 2)],
)
def test_a_warning_from_a_worker_is_shown_once(tmp_path, arguments, runs):
    (tmp_path / "fragile.py").write_text(
        "def train(task, seed, steps, report): report('random', 9)"
    )
    (tmp_path / "suite.yaml").write_text(SUITE)
    config = "{game: qwixx, algorithm: 'fragile:train', steps: 64, evaluation: {games: 4}}"
    for name in "ab":
        (tmp_path / f"{name}.yaml").write_text(config)
    command = [sys.executable, "-m", "dicegym", *arguments]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    printed = ended.stdout + ended.stderr
    assert printed.count("its last report was at step 9") == runs
    assert "ResultWarning" not in printed


def test_a_wrong_config_refuses_the_suite_before_any_run_starts(benchmark, tmp_path):
    sound = SUITE.replace("early", "never")
    with pytest.raises(dicegym.InputError, match=r"maskable-ppo on duel: hyperparameters.gamma"):
        benchmark(sound + "  maskable-ppo: {hyperparameters: {gamma: 2}}")
    assert not (tmp_path / "out").exists()


def test_the_folder_lists_the_suites_current_runs(benchmark, tmp_path):
    sound = SUITE.replace("early", "never")
    benchmark(sound)
    warning = benchmark(sound.replace("mine", "new")).warnings[0]
    assert "not in its report: duel/mine/seed-0" in warning
    listed = json.loads((tmp_path / "out/suite.json").read_text())
    assert listed == {"format": 1, "runs": ["duel/new/seed-0"]}


def test_a_suite_called_suite_json_is_not_overwritten(benchmark, tmp_path):
    (tmp_path / "out").mkdir()
    own = {"algorithm": "fragile:train", "hyperparameters": {"fails": "early"}}
    suite = {"format": 1, "seeds": 1, "tasks": {"t": {"game": "qwixx"}}, "algorithms": {"a": own}}
    benchmark(json.dumps(suite), tmp_path / "out/suite.json")
    assert json.loads((tmp_path / "out/suite.json").read_text()) == suite
    assert json.loads((tmp_path / "out/suite-runs.json").read_text())["runs"] == ["t/a/seed-0"]


def test_the_command_names_an_algorithm_that_lacks_a_seed(benchmark, tmp_path, capsys, monkeypatch):
    (tmp_path / "odd.py").write_text(
        "def train(task, seed, steps, report):\n    assert seed % 2\n    report('random', steps)"
    )
    suite = SUITE.replace("seeds: 1", "seeds: 5").replace("fragile", "odd")
    (tmp_path / "suite.yaml").write_text(suite)
    monkeypatch.setattr("sys.argv", ["dicegym", "benchmark", "suite.yaml", "--out", "out"])
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="1"):
        runpy.run_module("dicegym", run_name="__main__")
    assert "mine on duel: 2 of 5 seeds finished" in capsys.readouterr().out
    assert len(json.loads((tmp_path / "out/suite.json").read_text())["runs"]) == 5


def test_a_shared_setting_must_act_in_some_run(benchmark):
    sound = SUITE.replace("early", "never").replace(
        "common: {", "common: {network: {widths: [4, 4]}, "
    )
    with pytest.raises(dicegym.InputError, match="mine on duel: network can have no effect"):
        benchmark(sound)
    assert benchmark(sound + "  maskable-ppo: {}").finished == 2


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
@pytest.mark.parametrize(
    ("number", "to_all", "exit_code"), [(signal.SIGTERM, False, 143), (signal.SIGINT, True, 130)]
)
@pytest.mark.slow
def test_a_signal_makes_the_runs_save_and_stop(tmp_path, number, to_all, exit_code):
    (suite := tmp_path / "suite.yaml").write_text("""
    seeds: 2
    common: {steps: 1e9, num_envs: 8, threads: 1, evaluation: {games: 4, times: 1}}
    tasks: {duel: {game: qwixx}}
    algorithms: {maskable-ppo: {}}
    """)
    out = tmp_path / "out"
    command = [sys.executable, "-m", "dicegym", "benchmark", suite, "--out", out]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            deadline = time.monotonic() + 120
            while not (begun := list(out.rglob("run.json"))):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            (os.killpg if to_all else os.kill)(process.pid, number)
            assert process.wait(60) == exit_code
        finally:
            process.kill()
    assert json.loads(begun[0].read_text())["status"] == "interrupted"
    assert not list(out.rglob("error.txt"))


@pytest.mark.parametrize(
    ("device", "present", "asked", "waits"),
    [("cpu", 1, 0, 0), ("cuda", 1, 1, 0), ("cuda", 0, 1, 1), ("auto", 1, 1, 0), ("auto", 0, 0, 0)],
)
def test_a_run_asks_ray_for_the_gpu_that_it_uses(device, present, asked, waits):
    config = load({"game": "qwixx", "device": device, "threads": 2})
    with pytest.warns(match="no node") if waits else contextlib.nullcontext():
        assert resources(config, [{"CPU": 4, "GPU": present}]) == {"num_cpus": 2, "num_gpus": asked}
