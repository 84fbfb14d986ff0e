"""`benchmark --ray` on two hosts that share no files, while the link between them is cut.

A host is a set of namespaces. Its only route leads to the other host.
"""

import contextlib
import csv
import json
import os
import secrets
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest

import dicegym
from harness import load_suite
from ray_settings import ENVIRONMENT, HOME_FILE, HOME_FILE_TEXT
from tabletop import ROOT

HEAD, WORKER = "192.0.2.1", "192.0.2.2"  # Reserved for examples.
CLUSTER = f"{HEAD}:6379"
SUITE = "quick"
NAME = "{task}/{algorithm}/seed-{seed}"
# The first argument becomes /tmp, and the others, which hold the code, stay where they are.
BOOT = """
disk=$1; shift
for code; do mkdir -p "$disk${code#/tmp}"; mount --rbind "$code" "$disk${code#/tmp}"; done
mount --rbind "$disk" /tmp
mount -t tmpfs none /dev/shm
ip link set lo up
echo ready
cat
"""


class Host:
    """All its processes end with `init`, which ends with its input."""

    def __init__(self, disk, ip, token):
        self.disk, self.ip = disk, ip
        disk.mkdir()
        (disk / HOME_FILE).write_text(HOME_FILE_TEXT)
        self.env = {
            **{name: os.environ.get(name, "") for name in ("PATH", "PYTHONPATH")},
            **ENVIRONMENT,
            **{"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token, "RAY_ADDRESS": CLUSTER},
            **{"HOME": "/tmp", "OMP_NUM_THREADS": "1"},
        }
        code = {ROOT, Path(sys.prefix), *map(Path, sys.path)}
        code = sorted(path for path in code if Path("/tmp") in path.parents and path.is_dir())
        unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc"]
        boot = [*unshare, "sh", "-ec", BOOT, "boot", disk, *code]
        self.init = subprocess.Popen(boot, stdin=PIPE, stdout=PIPE, text=True)
        assert self.init.stdout.readline() == "ready\n"

    def ip_command(self, words):
        command = ["nsenter", f"--target={self.init.pid}", "--net", "ip", *words.split()]
        return subprocess.check_output(command, text=True)

    def python(self, *arguments):
        """Starts it in a process group of its own."""
        pid = self.init.pid
        enter = [f"--target={pid}", "--net", "--mount", f"--pid=/proc/{pid}/ns/pid_for_children"]
        command = ["nsenter", *enter, "env", "--chdir=/tmp", sys.executable, *arguments]
        with (self.disk / "stderr").open("a") as log:
            return subprocess.Popen(
                command, env=self.env, stdout=PIPE, stderr=log, text=True, start_new_session=True
            )

    def said(self):
        return (self.disk / "stderr").read_text()

    def start_ray(self):
        node = self.python(Path(__file__).with_name("ray_node.py"), self.ip, CLUSTER)
        assert node.stdout.readline() == "ready\n", self.said()


@pytest.fixture
def hosts(tmp_path):
    token = secrets.token_hex()
    head, worker = Host(tmp_path / "head", HEAD, token), Host(tmp_path / "worker", WORKER, token)
    with head.init, worker.init:
        head.ip_command(f"link add wire type veth peer name wire netns {worker.init.pid}")
        for host in (head, worker):
            host.ip_command(f"address add {host.ip}/30 dev wire")
            host.ip_command("link set wire up")
            assert [route.split()[0] for route in host.ip_command("route").splitlines()] == [
                "192.0.2.0/30"
            ]
        head.start_ray()
        worker.start_ray()
        yield head, worker


class Watch:
    """Follows the runs on the worker's disk, where each try has a temporary folder."""

    def __init__(self, head, worker, driver):
        self.head, self.worker, self.driver = head, worker, driver
        self.tries = {}

    def until(self, condition, seconds=600):
        deadline = time.monotonic() + seconds
        while not condition():
            assert self.driver.poll() is None and time.monotonic() < deadline, self.head.said()
            for path in self.worker.disk.glob("tmp*/run.json"):
                with contextlib.suppress(FileNotFoundError):
                    run = json.loads(path.read_text())
                    self.tries[path.parent] = NAME.format_map(run | run["labels"])
            time.sleep(0.02)

    def next_run(self):
        """Waits until another run is training, and gives its folder and its name."""
        before = len(self.tries)
        self.until(lambda: len(self.tries) > before)
        return [*self.tries.items()][-1]


@contextlib.contextmanager
def link_cut(worker):
    worker.ip_command("link set wire down")
    yield
    worker.ip_command("link set wire up")


def test_no_run_is_lost_or_counted_twice_when_the_link_is_cut(hosts, tmp_path):
    head, worker = hosts
    driver = head.python("-m", "dicegym", "benchmark", SUITE, "--ray", "--json", "--out", "out")
    watch, out, configs = Watch(head, worker, driver), head.disk / "out", load_suite(SUITE)

    def until_the_worker_is_given_up():
        begun, before = time.monotonic(), head.said().count("has lost a node")
        watch.until(lambda: head.said().count("has lost a node") > before)
        print(f"\nThe worker was given up after {time.monotonic() - begun:.0f} seconds")

    _, briefly_cut = watch.next_run()
    with link_cut(worker):
        time.sleep(5)

    # The worker finishes this run alone, and is back only after Ray has given it up.
    folder, cut_in_training = watch.next_run()
    with link_cut(worker):
        until_the_worker_is_given_up()
        watch.until(lambda: not folder.exists())
    worker.start_ray()

    # Word that this run has finished reaches the head, but its files do not.
    folder, cut_in_sending = watch.next_run()
    inside = Path(f"/proc/{driver.pid}/task/{driver.pid}/children").read_text()
    os.kill(int(inside), signal.SIGSTOP)  # nsenter then stops too.
    watch.until(lambda: not folder.exists())
    time.sleep(3)
    with link_cut(worker):
        os.killpg(driver.pid, signal.SIGCONT)
        until_the_worker_is_given_up()
        assert not (out / cut_in_sending).exists()
    worker.start_ray()

    watch.until(lambda: driver.poll() is not None, seconds=3000)
    result, names = json.loads(driver.stdout.read()), [folder.as_posix() for folder in configs]
    assert (result["finished"], result["ran"], result["failed"]) == (len(names), len(names), {})
    assert Counter(watch.tries.values()) == Counter([*names, cut_in_training, cut_in_sending])
    assert not (worker.disk / "out").exists()
    assert "wait until one joins" in result["warnings"][0]

    for folder, config in configs.items():
        with (out / folder / "metrics.csv").open() as file:
            steps = [int(row["steps"]) for row in csv.DictReader(file)]
        assert steps == sorted({*steps}) and steps[-1] >= config.steps
        assert len([*(out / folder).glob("tensorboard/**/events.*")]) == 1
    with pytest.warns(dicegym.ResultWarning, match="the trained agent chose illegal actions"):
        report = dicegym.report([out], tmp_path / "report")  # The suite's `ppo` has no masks.
    assert sorted(map(NAME.format_map, report.seed_rows)) == sorted(names)

    for name in {briefly_cut, cut_in_training, cut_in_sending}:
        dicegym.train.run(configs[Path(name)], tmp_path / "local" / name)
        remote, local = (np.load(root / name / "agent.npz") for root in (out, tmp_path / "local"))
        assert all(np.array_equal(remote[key], local[key]) for key in local)


def test_a_benchmark_that_loses_the_head_stops_and_the_next_one_finishes_it(hosts):
    _, worker = hosts
    run = {"game": "qwixx", "steps": 10_000, "num_envs": 64, "evaluation": {"games": 20}}
    suite = {"seeds": 2, "tasks": {"t": run}, "algorithms": {"maskable-ppo": {}}}
    (worker.disk / "suite.json").write_text(json.dumps(suite))
    command = "-m", "dicegym", "benchmark", "suite.json", "--ray", "--json", "--out", "out"
    driver = worker.python(*command)
    watch = Watch(worker, worker, driver)
    watch.next_run()
    watch.next_run()
    with link_cut(worker):
        begun = time.monotonic()
        assert driver.wait(timeout=600) != 0
        print(f"\nThe benchmark stopped after {time.monotonic() - begun:.0f} seconds")
    kept = {path: path.stat().st_mtime_ns for path in worker.disk.glob("out/**/run.json")}
    worker.start_ray()
    result = json.loads(worker.python(*command).communicate(timeout=600)[0])
    assert (result["finished"], result["ran"], result["failed"]) == (2, 2 - len(kept), {})
    assert kept and kept == {path: path.stat().st_mtime_ns for path in kept}
