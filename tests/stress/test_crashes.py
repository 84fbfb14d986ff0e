"""Kills at random moments, full disks, and an install that cannot be written to."""

import contextlib
import csv
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

import dicegym
from tabletop import ROOT, SHORT

KILLS, FILLS = 20, 5
# With this many evaluations, much of a run's time goes into writing its files.
RUN = {"game": "qwixx", "opponents": "self", "num_envs": 64, "network": {"widths": [16, 16]}}
RUN |= {"hyperparameters": {"n_steps": 4, "batch_size": 256, "n_epochs": 1}}
RULES = [f"--rule={key}={value}" for key, value in SHORT.items()]


def busy_run(steps):
    return RUN | {"steps": steps, "evaluation": {"games": 2, "times": steps // 256}}


@contextlib.contextmanager
def started(*arguments, **settings):
    """In a process group of its own, so that what it leaves behind can be found."""
    process = subprocess.Popen(
        [sys.executable, "-m", "dicegym", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {name: str(value) for name, value in settings.items()},
        start_new_session=True,
    )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def finished(*arguments, **settings):
    with started(*arguments, "--json", **settings) as process:
        out, err = process.communicate(timeout=600)
    assert process.returncode == 0, err
    return json.loads(out)


def wait_for_a_write(folder, process):
    def files():
        with contextlib.suppress(FileNotFoundError):
            return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}

    before = files()
    while files() == before:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)


def wait_for_progress(out, steps, seconds):
    """Waits until the runs have `steps` in all, so that a fast machine leaves work for later."""

    def reached():
        runs = [list(folder.glob("step-*.zip")) for folder in out.rglob("checkpoints")]
        return sum(max(map(step_of, checkpoints), default=0) for checkpoints in runs)

    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and reached() < steps:
        time.sleep(0.01)


def step_of(checkpoint):
    return int(checkpoint.stem.removeprefix("step-"))


def kill(process):
    assert process.poll() is None, process.stderr.read()
    process.kill()
    process.communicate(timeout=30)  # Its pipes close once its workers have ended too.


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", disk], check=True)
    yield disk
    subprocess.run(["umount", disk], check=True)


@contextlib.contextmanager
def filled(disk, process=None):
    """Takes whatever space comes free, until the process has ended."""
    with (disk / "ballast").open("wb", buffering=0) as ballast:
        deadline = time.monotonic() + 120
        while True:
            with contextlib.suppress(OSError):
                while ballast.write(bytes(2**20)):
                    pass
            if process is None or process.poll() is not None:
                break
            assert time.monotonic() < deadline, "it hangs on a full disk"
            time.sleep(0.01)
    yield
    (disk / "ballast").unlink()


def steps_kept(folder):
    """How far a run's checkpoints have come. Every file that is there must be whole."""
    for checkpoint in (checkpoints := sorted(folder.glob("checkpoints/step-*.zip"))):
        with zipfile.ZipFile(checkpoint) as archive:
            assert archive.testzip() is None
    if (folder / "run.json").exists():
        rows = list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))
        assert json.loads((folder / "run.json").read_text())["steps"] <= int(rows[-1]["steps"])
        dicegym.load_agent(folder, "qwixx")
    return step_of(checkpoints[-1]) if checkpoints else 0


def finished_runs(out):
    done = [p.parent for p in out.rglob("run.json") if '"finished"' in p.read_text()]
    return {p: p.read_bytes() for folder in done for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("command", ["train", "benchmark"])
def test_runs_survive_kills_and_a_full_disk(command, tmp_path, small_disk):
    rng, out = random.Random(0), small_disk / "out"
    if command == "train":
        job, flags, steps, runs = busy_run(100_000), ["--resume"], 100_000, 1
    else:
        job, flags, steps, runs = {"seeds": 20, "tasks": {"t": busy_run(4000)}}, [], 4000, 20
        job["algorithms"] = {"a": {"algorithm": "maskable-ppo"}}
    (tmp_path / "job.json").write_text(json.dumps(job))
    line = [command, tmp_path / "job.json", "--out", out, *flags]
    progress, kept = {}, {}
    mishaps = rng.sample(["kill"] * KILLS + ["fill"] * FILLS, KILLS + FILLS)
    for number, mishap in enumerate(mishaps, 1):
        with started(*line) as process:
            wait_for_a_write(out, process)
            wait_for_progress(out, 0.7 * steps * runs * number / len(mishaps), rng.uniform(0, 1.5))
            time.sleep(rng.uniform(0, 0.05))
            if mishap == "kill":
                kill(process)
            else:
                with filled(small_disk, process):
                    said = "".join(process.communicate())
                assert process.returncode in (1, 2) and "No space left" in said, said
                # TensorBoard's writer is a thread, which reports the full disk by itself.
                assert said.count("Traceback") == said.count("Exception in thread"), said
        now = {config.parent: steps_kept(config.parent) for config in out.rglob("config.yaml")}
        assert all(now[folder] >= before for folder, before in progress.items())
        assert kept.items() <= finished_runs(out).items()
        progress, kept = now, finished_runs(out)
    print(f"\n{command}: {sum(progress.values()):,} of {steps * runs:,} steps came between mishaps")
    assert sum(progress.values()) > steps * runs / 10
    finished(*line)
    summaries = [json.loads(path.read_text()) for path in out.rglob("run.json")]
    assert [s["status"] for s in summaries if s["steps"] >= steps] == ["finished"] * runs
    assert kept.items() <= finished_runs(out).items()


def test_a_solver_survives_kills_and_a_full_disk(small_disk):
    rng, cache, line = random.Random(0), small_disk / "cache", ["solve", "qwixx", *RULES]
    finished(*line, DICEGYM_CACHE=cache / "warm-up")
    begun = time.monotonic()
    solution = finished(*line, DICEGYM_CACHE=cache / "timed")
    seconds, drafts = time.monotonic() - begun, 0
    for number in range(KILLS):
        shutil.rmtree(cache)
        with started(*line, DICEGYM_CACHE=cache) as process:
            if number % 2:  # Left to chance, hardly a kill would meet the writing.
                wait_for_a_write(cache, process)
            time.sleep(rng.uniform(0, 0.005 if number % 2 else 0.5 * seconds))
            kill(process)
        drafts += len(list(cache.glob(".*.partial")))
        assert finished(*line, DICEGYM_CACHE=cache) == solution
    print(f"\nsolve: {drafts} of {KILLS} kills came in mid-write")
    assert drafts
    shutil.rmtree(cache)
    with filled(small_disk):
        assert finished(*line, DICEGYM_CACHE=cache) == solution
        assert not list(cache.iterdir())
    assert finished(*line, DICEGYM_CACHE=cache) == solution
    assert len(list(cache.iterdir())) == 1


def test_a_read_only_install_works_with_no_home(small_disk, tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "tests", "__pycache__")
    shutil.copytree(ROOT, small_disk / "dicegym", ignore=ignored)
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    with pytest.raises(OSError, match="Read-only"):
        Path(small_disk, "dicegym", "__pycache__").mkdir()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), small_disk / "nobody")
    nowhere |= {"PYTHONPATH": small_disk, "DICEGYM_CACHE": ""}
    assert finished("match", "qwixx", "expert", "genetic", "--games=10", **nowhere)["games"] == 10
    assert finished("solve", "qwixx", *RULES, **nowhere)["value"] > 0
    (tmp_path / "run.json").write_text(json.dumps(busy_run(512)))
    line = "train", tmp_path / "run.json", "--out", tmp_path / "out"
    assert finished(*line, **nowhere)["status"] == "finished"
