"""Reading a run's config and choosing its folder. Nothing here needs torch."""

import itertools
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from dicegym.agents.sources import AGENT_FILES
from dicegym.common.errors import InputError
from dicegym.common.files import LOCK, is_unused
from dicegym.train.config.config import Config
from dicegym.train.config.early_checks import check_early, naming
from dicegym.train.config.loading import ConfigSource, find, load
from dicegym.train.results.record import RunRecord


class PlannedRun(NamedTuple):
    """A run whose config has been read, and has none of the usual mistakes."""

    source: ConfigSource
    config: Config
    folder: Path
    has_begun: bool
    """Whether the run is resumed from results that the folder holds."""


def plan_run(
    source: ConfigSource,
    settings: Sequence[str],
    out: str | os.PathLike[str] | None,
    resume: bool,
    taken: Collection[Path] = (),
) -> PlannedRun:
    """Read a config, and choose its folder. The folders in `taken` count as in use.

    A run that is resumed keeps the defaults that it started with.
    """
    config = load(source, settings)
    folder = Path(out or _default_path(source, config, resume, taken)).expanduser()
    if has_begun := bool(resume and RunRecord.in_folder(folder).status):
        config = load(source, settings, folder)
    with naming(source):
        check_early(config)
    if not resume:
        refuse_used_folder(folder)
    return PlannedRun(source, config, folder, has_begun)


def refuse_used_folder(folder: Path) -> None:
    if not is_unused(folder):
        raise InputError(f"{folder} is not empty: choose another folder, or resume the run in it")


def _default_path(
    source: ConfigSource, config: Config, resume: bool, taken: Collection[Path]
) -> Path:
    """Choose the folder `runs/NAME-seedN`, with a number appended if it exists or is `taken`.

    To resume, choose the last such folder that exists.
    """
    name = config.game.split(":")[0].split(".")[-1].lower()
    if isinstance(source, str | os.PathLike):
        file = find(source)
        of_a_run = (
            file.with_name(name) for name in ("checkpoints", "run.json", LOCK, *AGENT_FILES)
        )
        if resume and file.name == "config.yaml" and any(map(Path.exists, of_a_run)):
            return file.parent
        name = name if file.stem == "config" else file.stem
    stem = f"{name}-seed{config.seed}"
    last = Path("runs", stem)
    for number in itertools.count(2):
        if not (last.exists() or last in taken):
            break
        following = Path("runs", f"{stem}-{number}")
        if resume and not following.exists():
            break
        last = following
    if resume and not last.exists():
        raise InputError(f"there is no run in {last} to resume: name its folder with --out")
    return last
