"""`--ray` on a real head and worker, on the loopback address."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest

import dicegym
from harness import load_suite
from ray_settings import ENVIRONMENT, HOME_FILE, HOME_FILE_TEXT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Ray has no clusters there.")

SUITE = """
seeds: 1
common: {steps: 12_000, num_envs: 64, evaluation: {games: 20, times: 10}}
tasks: {qwixx: {game: qwixx, opponents: self}}
algorithms: {mine: {algorithm: maskable-ppo}, wrong: {algorithm: "builtins:len"}}
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    (tmp_path / HOME_FILE).write_text(HOME_FILE_TEXT)
    for name, value in (ENVIRONMENT | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    from ray.cluster_utils import Cluster

    head = {"num_cpus": 0, "include_dashboard": False, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    yield cluster
    cluster.shutdown()


def wait_until(condition, driver, deadline):
    """Return the first true result of `condition`. The driver must stay alive until then."""
    while not (result := condition()):
        assert driver.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)
    return result


@pytest.mark.slow
def test_a_run_whose_worker_is_killed_comes_back_as_a_local_one(cluster, tmp_path, monkeypatch):
    def add_worker(disk):
        disk.mkdir()
        with monkeypatch.context() as patch:
            patch.setenv("TMPDIR", str(disk))
            return cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1")

    (suite := tmp_path / "suite.yaml").write_text(SUITE)
    command = ["-m", "dicegym", "benchmark", suite, "--ray", "--json", "--out", tmp_path / "out"]
    with (log := tmp_path / "stderr.txt").open("w") as stderr:
        driver = subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, stderr=stderr)
    try:
        deadline = time.monotonic() + 200
        # All nodes share one address, so a driver that found the worker could attach to it and
        # die with it. The worker therefore joins after the driver.
        wait_until(lambda: "wait until one joins" in log.read_text(), driver, deadline)
        doomed = add_worker(tmp_path / "first")
        begun = wait_until(lambda: list(tmp_path.glob("first/*/run.json")), driver, deadline)
        cluster.remove_node(doomed, allow_graceful=False)
        add_worker(tmp_path / "second")
        result = json.loads(driver.communicate(timeout=200)[0])
    finally:
        driver.kill()
    assert json.loads(begun[0].read_text())["status"] == "running"
    assert (result["finished"], driver.returncode) == (1, 1)
    assert "len()" in result["failed"][str(tmp_path / "out/qwixx/wrong/seed-0")]
    assert "Traceback" in (tmp_path / "out/qwixx/wrong/seed-0/error.txt").read_text()

    dicegym.train.run(next(iter(load_suite(suite).values())), tmp_path / "local")
    remote, local = (
        np.load(tmp_path / f / "agent.npz") for f in ("out/qwixx/mine/seed-0", "local")
    )
    assert all(np.array_equal(remote[name], local[name]) for name in local)


@pytest.mark.slow
def test_one_cpu_takes_one_run_which_comes_back_when_stopped(cluster, tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    with monkeypatch.context() as patch:
        patch.setenv("TMPDIR", str(disk))
        cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1")
    (suite := tmp_path / "suite.yaml").write_text("""
    seeds: 4
    common: {steps: 1e9, num_envs: 8, evaluation: {games: 4, times: 1}}
    tasks: {duel: {game: qwixx}}
    algorithms: {maskable-ppo: {}}
    """)
    out = tmp_path / "out"
    command = [sys.executable, "-m", "dicegym", "benchmark", suite, "--ray", "--out", out]
    with subprocess.Popen(command) as driver:
        try:
            wait_until(lambda: any(disk.glob("*/run.json")), driver, time.monotonic() + 200)
            time.sleep(5)  # Any run that Ray has started beside it gets time to show.
            driver.terminate()
            assert driver.wait(100) == 143
        finally:
            driver.kill()
    (saved,) = out.rglob("run.json")
    summary = json.loads(saved.read_text())
    assert (summary["status"], summary["steps"] > 0) == ("interrupted", True)
    assert any(saved.parent.glob("checkpoints/*")) and not any(out.rglob("error.txt"))
