"""A training run, from its config to its folder."""

import contextlib
import gc
import os
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback
from threadpoolctl import threadpool_limits
from torch.distributions import Distribution

from dicegym.common.errors import InputError
from dicegym.common.imports import require
from dicegym.common.notices import collecting
from dicegym.common.progress import progress_bar
from dicegym.train.config.algorithms import find_algorithm, is_sb3
from dicegym.train.config.config import Labels
from dicegym.train.config.defaults import resolve
from dicegym.train.config.early_checks import naming
from dicegym.train.config.loading import ConfigSource, find
from dicegym.train.config.resolved import ResolvedConfig
from dicegym.train.config.unused_keys import refuse_unused_keys
from .custom_trainer import CustomTrainer
from .planning import PlannedRun, plan_run
from .reporter import Reporter, Watch
from .run_folder import RunFolder
from .sb3_trainer import Callbacks, SB3Trainer
from .task import Task


def run(
    config: ConfigSource,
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
        resume: Continue from the last checkpoint in `out`. A finished run is trained further if
            the config has more `steps`.
        progress: Show the progress and the latest evaluation on stderr: as a bar in a terminal,
            and as a line every few seconds in a notebook or a log file.
        callback: SB3 callbacks, called after those of the config.

    Returns:
        What `run.json` holds, with the folder under `"out"`.

    Raises:
        InputError: The config is wrong, or the folder is in use. Nothing is written then.
            It is also raised if the weights stop being finite. The last good agent is then kept.
        KeyboardInterrupt: After Ctrl-C, once a checkpoint is saved.
        SystemExit: After SIGTERM, likewise.
    """
    planned = plan_run(config, (), out, resume)
    return run_config(resolve_run(planned), planned.folder, resume, progress, callback=callback)


def resolve_run(planned: PlannedRun) -> ResolvedConfig:
    """Fill in the defaults of a run's config, and refuse the keys that could have no effect."""
    if planned.has_begun:
        return resolve(planned.config)
    with naming(planned.source):
        refuse_unused_keys(planned.config)
        return _without_stale_labels(resolve(planned.config), planned.source)


def _without_stale_labels(config: ResolvedConfig, source: ConfigSource) -> ResolvedConfig:
    """Drop the labels that a config inherited from another run's config.yaml.

    They are kept if the new run is another seed of the same experiment.
    """
    if not (isinstance(source, str | os.PathLike) and find(source).name == "config.yaml"):
        return config
    earlier = RunFolder(find(source).parent).record().config
    if earlier is None or resolve(earlier).experiment_key == config.experiment_key:
        return config
    inherited = dict(earlier.labels)
    own = {key: label for key, label in config.labels if label != inherited[key]}
    return config.model_copy(update={"labels": Labels(**own)})


def run_config(
    config: ResolvedConfig,
    out: str | os.PathLike[str],
    resume: bool = False,
    progress: bool = False,
    watch: Watch | None = None,
    callback: Callbacks = None,
) -> dict[str, Any]:
    """Train in the folder `out`, and return what `run` returns."""
    require("train", "tensorboard")
    # SB3's reference cycles keep an earlier run's buffers and solved games alive. The garbage
    # collector counts objects and not bytes, so gigabytes would pile up over a study's trials.
    gc.collect()
    with _torch_settings(config), collecting() as warnings:
        folder = RunFolder(out)
        continues = bool(resume and folder.checkpoints.paths())
        trainer = _prepare(Task(config), watch, warnings, callback, continues)
        with folder.claimed(trainer.config, resume):
            if not folder.record().is_finished:
                with progress_bar(f"train {folder.path.name}", config.steps, progress) as advance:
                    trainer.train(folder, advance)
    return folder.result()


def check_config(config: ResolvedConfig) -> ResolvedConfig:
    """Build all that a run needs without training, to raise the errors that the run would raise."""
    return _prepare(Task(config), None, []).config


def _prepare(
    task: Task,
    watch: Watch | None,
    warnings: list[str],
    callback: Callbacks = None,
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
def _torch_settings(config: ResolvedConfig) -> Iterator[None]:
    """Set torch's threads and precision for one run, and restore them afterwards.

    This also turns off the argument checks of torch's distributions, which would take a large
    share of the time with networks this small.
    """
    threads, validate, precision = torch.get_num_threads(), Distribution._validate_args, "highest"
    with contextlib.suppress(RuntimeError):  # Raised if a backend has its own precision.
        precision = torch.get_float32_matmul_precision()
    backends: Any = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    each = [backend.fp32_precision for backend in backends]
    torch.set_num_threads(config.threads)
    torch.set_float32_matmul_precision(config.matmul_precision)
    Distribution.set_default_validate_args(False)
    try:
        with threadpool_limits(1, "blas"):  # NumPy's threads would compete with torch's.
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_float32_matmul_precision(precision)
        for backend, own in zip(backends, each, strict=True):
            backend.fp32_precision = own
        Distribution.set_default_validate_args(validate)
