"""A training run, from its config to its folder."""

import contextlib
import gc
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback
from threadpoolctl import threadpool_limits
from torch.distributions import Distribution

from dicegym.common.errors import InputError, located
from dicegym.common.imports import require
from dicegym.common.notices import collecting
from dicegym.common.progress import progress_bar
from .algorithms import find_algorithm, is_sb3
from .config import ALGORITHM_SUMMARIES, Config, Labels
from .custom_trainer import CustomTrainer
from .defaults import in_effect
from .differences import comparable, differences
from .loading import find, load
from .reporter import Reporter, Watch
from .roles import OF_AN_EXPERIMENT
from .run_folder import RunFolder, default_path
from .sb3_trainer import SB3Trainer
from .task import Task
from .upgrade import format_of_results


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
    """Choose a run's folder and config. A stored run goes on with the defaults that it had."""
    config = load(source, settings)
    folder = RunFolder(out or default_path(source, config, resume, taken))
    if resume and folder.record().status:
        return folder.path, load(source, settings, format_of_results(folder.path))
    is_named = isinstance(source, str | os.PathLike)
    with located(str(source)) if is_named else contextlib.nullcontext():
        task = Task(config)
        task.refuse_idle_keys()
        return folder.path, _with_true_labels(task, source)


def _with_true_labels(task: Task, source: Any) -> Config:
    """A run's labels pass from its config.yaml to more seeds of it, and to no other experiment."""
    config, ran = task.given, None
    if isinstance(source, str | os.PathLike) and find(source).name == "config.yaml":
        ran = RunFolder(find(source).parent).record().config
    if ran:
        settings = comparable(in_effect(ran)), comparable(in_effect(task.config))
        if differences(*settings, OF_AN_EXPERIMENT):
            own = {key: label for key, label in config.labels if label != getattr(ran.labels, key)}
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
    with _torch_settings(config), collecting() as warnings:
        folder = RunFolder(out)
        continues = bool(resume and folder.checkpoints.paths())
        trainer = _prepare(Task(config), watch, warnings, callback, continues)
        with folder.claimed(trainer.config, resume):
            if not folder.record().is_finished:
                with progress_bar(folder.path.name, config.steps, progress) as advance:
                    trainer.train(folder, advance)
    return folder.result()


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
    """Set torch up for one run. Networks this small lose much time to its argument checks."""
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
