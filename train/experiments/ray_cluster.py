"""Runs on a Ray cluster. Each comes back as a whole folder, so no file system is shared."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

from dicegym.common.errors import InputError
from dicegym.common.files import write_bytes
from dicegym.common.imports import require
from dicegym.train.runs.config import Config
from dicegym.train.runs.folder_lock import locked

Outcomes = Iterator[tuple[Path, BaseException | None]]
"""Each run's folder as it ends, with its error if it failed."""
Runner = Callable[[Config, Path], None]
_RETRIES = 5  # Of a run whose worker died.


@contextlib.contextmanager
def _cluster() -> Iterator[ModuleType]:
    ray = require("ray", "ray")
    with contextlib.redirect_stdout(sys.stderr):  # Ray prints there when a node dies.
        try:
            ray.init(address=os.environ.get("RAY_ADDRESS", "auto"), log_to_driver=False)
        except (ConnectionError, ray.exceptions.RayError) as error:
            raise InputError(f"cannot join the Ray cluster at RAY_ADDRESS: {error}") from None
        try:
            yield ray
        finally:
            ray.shutdown()


def on_ray(runs: dict[Path, Config], run: Runner) -> Outcomes:
    with _cluster() as ray:
        # A fresh process for each run, as on one machine: no run's leftovers reach the next.
        remote = ray.remote(max_retries=_RETRIES, max_calls=1)(_run_and_pack)
        pending = {
            remote.options(num_cpus=config.threads).remote(run, config): folder
            for folder, config in runs.items()
        }
        while pending:
            (ready,), _ = ray.wait(list(pending))
            folder, failure = pending.pop(ready), None
            try:
                _unpack(ray.get(ready), folder)
            except (ray.exceptions.RayError, OSError) as error:
                failure = getattr(error, "cause", error)
            yield folder, failure


def _run_and_pack(run: Runner, config: Config) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as name:
        run(config, Path(name))
        files = (path for path in Path(name).rglob("[!.]*") if path.is_file())
        return {path.relative_to(name).as_posix(): path.read_bytes() for path in files}


def _unpack(files: dict[str, bytes], folder: Path) -> None:
    """In a run's own order, so that one cut short here can be resumed."""
    with locked(folder):
        for name in sorted(files, key=lambda name: (name != "config.yaml", name == "run.json")):
            (folder / name).parent.mkdir(exist_ok=True)
            write_bytes(folder / name, files[name])
