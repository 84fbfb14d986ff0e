"""Training runs on a Ray cluster. Each run's folder is sent back, so no shared disk is needed."""

import _thread
import contextlib
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from dicegym.common.errors import InputError
from dicegym.common.files import write_bytes
from dicegym.common.imports import require
from dicegym.common.notices import warn
from dicegym.train.config.resolved import ResolvedConfig
from dicegym.train.results.record import RECORD_FILE
from dicegym.train.runs.locks import locked
from dicegym.train.runs.signals import stop_requests
from .attempt import Failure, Outcomes, attempt, clear_failure

if TYPE_CHECKING:
    from ray.actor import ActorHandle

_RETRIES = 5  # How many times a run is restarted after its worker has died.
_POLL_SECONDS = 1.0
Packed = tuple[dict[str, bytes], Failure | None]
"""What a worker sends back: the files of a run's folder by their names, and the run's failure."""


class _Switch:
    """A Ray actor that tells the runs to stop. Cancelling their tasks would lose their files."""

    def __init__(self) -> None:
        self._begun: set[Path] = set()
        self._is_off = False

    def may_run(self, folder: Path) -> bool:
        if not self._is_off:
            self._begun.add(folder)
        return not self._is_off

    def turn_off(self) -> set[Path]:
        """Stop all runs, and return the folders of those that have begun."""
        self._is_off = True
        return self._begun


@contextlib.contextmanager
def _cluster() -> Iterator[ModuleType]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = require("ray", "ray")
    with contextlib.redirect_stdout(sys.stderr):  # Ray prints to stdout when a node dies.
        try:
            ray.init(address=os.environ.get("RAY_ADDRESS", "auto"), log_to_driver=False)
        except (ConnectionError, ray.exceptions.RayError) as error:
            raise InputError(f"cannot join the Ray cluster at RAY_ADDRESS: {error}") from None
        try:
            yield ray
        finally:
            ray.shutdown()


def on_ray(runs: Mapping[Path, ResolvedConfig], script: bytes) -> Outcomes:
    """Train the runs, and yield each outcome. `script` is from `pack_script`.

    After SIGINT or SIGTERM, the runs in progress save and send their folders back, and then this
    function raises `KeyboardInterrupt` or `SystemExit`.
    """
    with _cluster() as ray, stop_requests() as signals:
        here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
            ray.get_runtime_context().get_node_id(), soft=False
        )
        switch = ray.remote(num_cpus=0, scheduling_strategy=here)(_Switch).remote()
        # Each run gets a fresh process, as it does locally, so that no state reaches the next run.
        remote = ray.remote(max_retries=_RETRIES, max_calls=1)(_run_and_pack)
        nodes = _live_nodes(ray)
        pending = {
            remote.options(**resources(config, nodes.values())).remote(
                config, script, folder, switch
            ): folder
            for folder, config in runs.items()
        }
        while pending:
            if signals:
                begun = ray.get(switch.turn_off.remote())
                pending = {task: folder for task, folder in pending.items() if folder in begun}
            for ready in ray.wait(list(pending), timeout=_POLL_SECONDS)[0]:
                folder = pending.pop(ready)
                try:
                    files, failure = ray.get(ready)
                    clear_failure(folder)
                    _unpack(files, folder)
                except (ray.exceptions.RayError, OSError, InputError) as error:
                    failure = Failure.of(error)
                if not (failure and signals):  # A run that is stopped has not failed.
                    yield folder, failure
            before, nodes = nodes, _live_nodes(ray)
            if before.keys() - nodes.keys() and not signals:
                logging.getLogger(__name__).warning(
                    "The Ray cluster has lost a node. That node's runs will be restarted."
                )
                for folder in pending.values():  # This warns if no node fits the run now.
                    resources(runs[folder], nodes.values())


def _live_nodes(ray: ModuleType) -> dict[str, Mapping[str, float]]:
    """List each live node's resources by its id."""
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def resources(config: ResolvedConfig, nodes: Collection[Mapping[str, float]]) -> dict[str, int]:
    """Return the CPUs and GPUs to request for a run. Ray only assigns a GPU that is requested."""
    any_gpu = any(node.get("GPU") for node in nodes)
    gpus = int(config.device.startswith("cuda") or (config.device == "auto" and any_gpu))
    cpus = config.threads
    if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
        warn(  # This is only a warning, since a cluster may grow.
            f"no node of the Ray cluster can take a run with threads: {cpus} and "
            f"device: {config.device}: such runs wait until one joins"
        )
    return {"num_cpus": cpus, "num_gpus": gpus}


def _run_and_pack(
    config: ResolvedConfig, script: bytes, folder: Path, switch: "ActorHandle[_Switch]"
) -> Packed:
    """Train a run on a Ray worker, and return its files even if it fails or is stopped."""
    ray, ended = require("ray", "ray"), threading.Event()
    stopped = Failure.of(KeyboardInterrupt())

    def may_run() -> bool:
        # Wait on a future and not with `ray.get`. While a task blocks in `ray.get`, Ray gives its
        # CPU to another run, which then keeps that CPU.
        return bool(switch.may_run.remote(folder).future().result())

    def stop_when_told() -> None:
        # Stop polling if the process that runs the benchmark cannot be reached.
        with contextlib.suppress(ray.exceptions.RayError):
            while not ended.wait(_POLL_SECONDS):
                if not may_run() and not ended.is_set():
                    _thread.interrupt_main()  # Ray blocks the real SIGINT in its workers.
                    break

    if not may_run():
        return {}, stopped
    with tempfile.TemporaryDirectory() as name:
        try:
            threading.Thread(target=stop_when_told, daemon=True).start()
            failure = attempt(config, Path(name), script)
        except KeyboardInterrupt:
            failure = stopped
        ended.set()
        files = (path for path in Path(name).rglob("[!.]*") if path.is_file())
        return {path.relative_to(name).as_posix(): path.read_bytes() for path in files}, failure


def _unpack(files: dict[str, bytes], folder: Path) -> None:
    """Write the files that a worker has sent back into the run's folder.

    As in a local run, `config.yaml` is written first and `run.json` last, so that the run can be
    resumed if this process is killed in between.
    """
    with locked(folder):
        for name in sorted(files, key=lambda name: (name != "config.yaml", name == RECORD_FILE)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(folder / name, files[name])
