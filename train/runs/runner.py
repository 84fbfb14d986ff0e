"""A training run, from its config to its folder."""

import contextlib
import errno
import gc
import os
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback
from threadpoolctl import threadpool_limits
from torch.distributions import Distribution

from dicegym.arena.reporting.configs import settings_of
from dicegym.common.errors import InputError, located
from dicegym.common.imports import require
from dicegym.common.notices import collecting
from dicegym.common.progress import progress_bar
from .algorithms import find_algorithm, is_sb3
from .config import ALGORITHM_SUMMARIES, Config, Labels, earlier_meanings, find, load
from .custom_trainer import CustomTrainer
from .defaults import in_effect
from .reporter import Reporter, Watch
from .run_folder import RunFolder, default_path
from .sb3_trainer import SB3Trainer
from .task import Task


def run(
    config: str | os.PathLike[str] | Mapping[str, Any] | Config,
    out: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    progress: bool = False,
    callback: BaseCallback | Sequence[BaseCallback] | None = None,
) -> dict[str, Any]:
    """Train an agent.

    Args:
        config: A preset's name, a YAML file, or a mapping with the same keys.
        out: The run's folder, which must be new or empty. The default is a new one in `runs/`.
        resume: Continue from the last checkpoint in `out`. With more `steps`, a finished run too.
        progress: Show a progress bar on stderr.
        callback: SB3 callbacks, called after those of the config.

    Returns:
        What `run.json` holds, with the folder under `"out"`.

    Raises:
        InputError: The config is wrong, or the folder is in use. Nothing is written then.
            Also, with the last good agent kept, if the weights stop being finite.
        KeyboardInterrupt: After Ctrl-C, once a checkpoint is saved.
        SystemExit: After SIGTERM, likewise.
    """
    folder, settings = plan(config, (), out, resume)
    return run_config(settings, folder, resume, progress, callback=callback)


def plan(
    source: Any,
    settings: Sequence[str],
    out: str | os.PathLike[str] | None,
    resume: bool,
    taken: Collection[Path] = (),
) -> tuple[Path, Config]:
    """A run's folder and config. A stored run goes on with the defaults that it began with."""
    config = load(source, settings)
    folder = Path(out) if out else default_path(source, config, resume, taken)
    if not (resume and RunFolder(folder).summary()):
        is_named = isinstance(source, str | os.PathLike)
        with located(str(source)) if is_named else contextlib.nullcontext():
            config = _truly_labelled(config, source)
            Task(config).refuse_idle_keys()
        return folder, config
    for earlier in earlier_meanings(source, settings):
        with contextlib.suppress(InputError):
            RunFolder(folder).check_same(Task(earlier).config, further=True)
            return folder, earlier
    return folder, config


def _truly_labelled(config: Config, source: Any) -> Config:
    """A run's labels pass from its config.yaml to more seeds of it, and to no other experiment."""
    if isinstance(source, str | os.PathLike) and find(source).with_name("run.json").is_file():
        ran = RunFolder(find(source).parent).config_that_ran()
        if ran and settings_of(in_effect(ran)) != settings_of(in_effect(Task(config).config)):
            own = {
                name: label for name, label in config.labels if label != getattr(ran.labels, name)
            }
            config = config.model_copy(update={"labels": Labels(**own)})
    label, algorithm = (config.labels.algorithm or "").lower(), config.algorithm.lower()
    if label != algorithm and {label, algorithm} <= ALGORITHM_SUMMARIES.keys():
        raise InputError(f"labels.algorithm is {label}, but the run would train {algorithm}")
    return config


def run_config(
    config: Config,
    out: str | os.PathLike[str],
    resume: bool = False,
    progress: bool = False,
    watch: Watch | None = None,
    callback: Any = None,
) -> dict[str, Any]:
    require("train", "tensorboard")
    # An earlier run's buffers and solved games hang on SB3's reference cycles. The collector counts
    # objects and not bytes, so it would let gigabytes of them pile up over a study's trials.
    gc.collect()
    with _torch_settings(config), _full_disk_said_once(), collecting() as warnings:
        folder = RunFolder(out)
        continues = bool(resume and folder.checkpoints())
        trainer = _prepare(Task(config), watch, warnings, callback, continues)
        with folder.claimed(trainer.config, resume):
            if not folder.is_finished():
                with progress_bar(folder.path.name, config.steps, progress) as advance:
                    trainer.train(folder, advance)
    return {**folder.summary(), "out": str(folder.path)}


def check_config(config: Config) -> Config:
    """Refuse what a run would refuse, or return the complete config."""
    return _prepare(Task(config), None, []).config


def _prepare(
    task: Task,
    watch: Watch | None,
    warnings: list[str],
    callback: Any = None,
    continues: bool = False,
) -> SB3Trainer | CustomTrainer:
    reporter = Reporter(task, watch, warnings)
    if is_sb3(find_algorithm(task.config.algorithm)):
        return SB3Trainer(task, reporter, callback, continues)
    if callback is not None:
        raise InputError(
            f"callback is for SB3 algorithms, and {task.config.algorithm} is a function"
        )
    return CustomTrainer(task, reporter)


@contextlib.contextmanager
def _torch_settings(config: Config) -> Iterator[None]:
    """For the length of a run. Networks this small lose much time to argument checks."""
    threads, validate, precision = torch.get_num_threads(), Distribution._validate_args, "highest"
    with contextlib.suppress(RuntimeError):  # It raises if a backend's precision was set apart.
        precision = torch.get_float32_matmul_precision()
    backends: Any = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    each = [backend.fp32_precision for backend in backends]
    torch.set_num_threads(config.threads)
    torch.set_float32_matmul_precision(config.matmul_precision)
    Distribution.set_default_validate_args(False)
    try:
        with threadpool_limits(1, "blas"):  # NumPy's threads would fight torch's.
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_float32_matmul_precision(precision)
        for backend, own in zip(backends, each, strict=True):
            backend.fp32_precision = own
        Distribution.set_default_validate_args(validate)


@contextlib.contextmanager
def _full_disk_said_once() -> Iterator[None]:
    """TensorBoard's thread prints a traceback, and then hands its error to this thread too."""
    before = threading.excepthook

    def unless_full(failure: threading.ExceptHookArgs) -> None:
        tensorboards = type(failure.thread).__module__.startswith("tensorboard.")
        if not tensorboards or getattr(failure.exc_value, "errno", None) != errno.ENOSPC:
            before(failure)

    threading.excepthook = unless_full
    yield
    threading.excepthook = before  # Not after an error: that thread may not have ended yet.
