"""A benchmark's worker processes: their locks, their signals, and both start methods."""

import contextlib
import errno
import json
import os
import signal
import subprocess
import sys
import time

import pytest

import dicegym
from tabletop import cli_json

if sys.platform == "win32":  # A mark would not do, since the parameters below name these things.
    pytest.skip("Windows has no flock, process groups or SIGKILL.", allow_module_level=True)

pytestmark = pytest.mark.filterwarnings("ignore:.*writes no agent file", "ignore:.*resumed")

COMMON = {"steps": 64, "num_envs": 8, "evaluation": {"games": 4, "times": 1}}
TASKS = {"duel": {"game": "qwixx"}}
WAITING = """
import pathlib, time
def train(task, seed, steps, report):
    report("random", 0)
    while not pathlib.Path("go").exists():
        time.sleep(0.05)
    report("random", steps)
"""
# It has no `__main__` guard, and its callback is defined in the script itself.
SCRIPT = """
import multiprocessing, os, sys
import dicegym
from stable_baselines3.common.callbacks import BaseCallback

with open("starts", "a") as file:
    file.write("started ")
multiprocessing.set_start_method(sys.argv[1])

class Tell(BaseCallback):
    def _on_step(self):
        if self.n_calls == 1:
            print("from the run", flush=True)
            with open("worker.tmp", "w") as file:
                file.write(f"{os.getpid()} {multiprocessing.get_start_method()}")
            os.rename("worker.tmp", "worker")
        return True

common = {"steps": int(sys.argv[2]), "num_envs": 8, "evaluation": {"games": 4, "times": 1}}
suite = {"seeds": 1, "common": common, "tasks": {"duel": {"game": "qwixx"}}}
suite["algorithms"] = {"maskable-ppo": {"callbacks": [Tell]}}
print(dicegym.benchmark(suite, "out").finished)
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextlib.contextmanager
def started(*arguments):
    """Start Python in a process group of its own, which is killed at the end."""
    command, pipe = [sys.executable, *map(str, arguments)], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, process_group=0) as process:
        try:
            yield process
        finally:
            # macOS raises PermissionError if the group's processes have ended, but are not reaped.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for(path, process):
    deadline = time.monotonic() + 400
    while not path.exists():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_running_job_is_left_alone_and_a_killed_one_is_resumed(tmp_path, monkeypatch):
    def status():
        return cli_json("benchmark", "mine.json", "--out", out, "--list")["runs"][0]["status"]

    def files():
        return {path: path.stat().st_mtime_ns for path in out.rglob("*") if path.is_file()}

    (tmp_path / "waiting.py").write_text(WAITING)
    monkeypatch.syspath_prepend(tmp_path)
    algorithms, out = {"mine": {"algorithm": "waiting:train"}}, tmp_path / "out"
    suite = {"seeds": 1, "common": COMMON, "tasks": TASKS, "algorithms": algorithms}
    (tmp_path / "mine.json").write_text(json.dumps(suite))
    with started("-m", "dicegym", "benchmark", "mine.json", "--out", out, "--only", 0) as job:
        wait_for(out / "duel/mine/seed-0/run.json", job)
        before = files()
        with pytest.warns(dicegym.ResultWarning, match="seed-0 is in progress"):
            result = dicegym.benchmark(suite, out, only=0)
        assert (result.finished, result.ran, result.failed) == (0, 0, {})
        assert (result.rows[0]["status"], status()) == ("running", "running")
        assert files().keys() == before.keys() and not list(out.rglob("error.txt"))
        assert files()[out / "suite.json"] == before[out / "suite.json"]
        job.kill()
        job.communicate(timeout=60)  # The pipes close only once its workers have ended too.
    assert status() == "killed"
    (tmp_path / "go").touch()
    assert dicegym.benchmark(suite, out, only=0).finished == 1


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_is_refused_at_the_start(tmp_path, monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", flock)
    suite = {"common": COMMON, "tasks": TASKS, "algorithms": {"a": {"algorithm": "builtins:len"}}}
    with pytest.raises(dicegym.InputError, match="does not support file locks"):
        dicegym.benchmark(suite, "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".lock"]


def test_spawned_workers_train_a_scripts_own_code_without_running_the_script(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with started("script.py", "spawn", 64) as script:
        printed, errors = script.communicate(timeout=400)
    assert printed == "1\n" and "from the run" in errors, errors
    assert (tmp_path / "worker").read_text().endswith(" spawn")
    assert (tmp_path / "starts").read_text() == "started "


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "send", "number", "status"),
    [
        ("spawn", os.kill, signal.SIGTERM, "interrupted"),
        ("spawn", os.killpg, signal.SIGINT, "interrupted"),
        ("spawn", os.kill, signal.SIGKILL, "running"),
        ("forkserver", os.killpg, signal.SIGTERM, "interrupted"),
    ],
)
def test_a_signal_leaves_no_worker_behind(tmp_path, method, send, number, status):
    (tmp_path / "script.py").write_text(SCRIPT)
    record = tmp_path / "out/duel/maskable-ppo/seed-0/run.json"
    with started("script.py", method, 10**9) as script:
        wait_for(tmp_path / "worker", script)
        wait_for(record, script)
        send(script.pid, number)
        script.communicate(timeout=100)
        with pytest.raises(ProcessLookupError):
            os.kill(int((tmp_path / "worker").read_text().split()[0]), 0)
    assert json.loads(record.read_text())["status"] == status
    assert not list(tmp_path.rglob("error.txt"))
