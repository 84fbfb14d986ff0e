"""Hyperparameter search with Optuna."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.imports import as_paths, require
from dicegym.common.notices import keeps_warnings, warn
from dicegym.common.outputs import replace_outputs
from dicegym.common.progress import progress_bar
from dicegym.common.yaml import as_yaml, read_setting
from dicegym.experiments.suites.results import Row, results_folder
from dicegym.train.config.early_checks import check_early, naming
from dicegym.train.config.loading import ConfigSource, load
from dicegym.train.config.settings import flattened
from dicegym.train.digests.code_digest import current_digests, script_digests
from dicegym.train.runs.locks import locked

if TYPE_CHECKING:
    from .study import Study


class WithSettings(NamedTuple):
    """A config with the command line's `--set` settings. The default search skips their keys."""

    config: str
    settings: Sequence[str]


@dataclass(frozen=True)
class TuneResult:
    """The results of a study so far, including the trials of earlier calls.

    Attributes:
        out: The study's folder.
        config: The path of `best.yaml`, the best trial's config, which `train.run` takes.
        trials: How many trials are complete, pruned or failed.
        pruned: How many of them were stopped early.
        failed: The error of each trial that failed, by its number.
        best_value: The best trial's objective, where higher is better. This is the win share in a
            multiplayer game. In solitaire it is the negative regret, or the mean score if no regret
            is computed. With `evaluation.exploitability`, it is the negative exploitability.
        best_settings: That trial's values of the searched keys.
        rows: A flat dict for each trial, as `pandas.DataFrame` takes them: `trial`, `status`,
            `value`, the searched keys and `error`. Only a complete trial has a `value`.
        warnings: The warnings of this call.
    """

    out: Path
    config: Path
    trials: int
    pruned: int
    failed: dict[int, str]
    best_value: float
    best_settings: dict[str, object]
    rows: list[Row] = field(repr=False)
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, object]:
        """Return everything but the folder and the rows, as plain JSON data."""
        summary = {k: v for k, v in vars(self).items() if k not in ("out", "rows")}
        failed = {str(number): error for number, error in self.failed.items()}
        return summary | {"config": str(self.config), "failed": failed}


@keeps_warnings
def tune(
    config: ConfigSource | WithSettings,
    out: str | os.PathLike[str] | None = None,
    *,
    trials: int = 20,
    search: Mapping[str, object] | None = None,
    progress: bool = False,
    accept_changes: bool = False,
) -> TuneResult:
    """Search hyperparameters with Optuna, one trial after another in this process.

    The first 10 trials that do not fail are random. For pruning, trials are compared at equal
    fractions of their steps, and `evaluation.times` sets how many such points there are. Settings
    that failed in any trial rank below those that never failed. If every trial of a study has
    failed, the next call runs all its trials again.

    A range has the type of its key, so `gae_lambda` gets real numbers and `n_steps` gets integers.

    Args:
        config: A preset's name, a YAML file, or a mapping with the same keys.
        out: The study's folder. A study that is there is continued. The default is
            `runs/tune-NAME` for a name or a file, and a new folder in `runs/` for a mapping.
        trials: How many trials the study should have in the end.
        search: For keys such as `"hyperparameters.gamma"`, a list of choices, or a mapping with
            `low`, `high` and optionally `log`. The default is the search of the built-in
            algorithm, which its subclasses get too.
        progress: Show a progress bar on stderr.
        accept_changes: Continue the study in `out` although your code or an agent file has changed
            since its trials. A warning then says which trials came before the change.

    Returns:
        The best trial's settings and config file, the warnings, and a row for each trial.

    Raises:
        InputError: The config or the search is wrong, `out` is in use, it holds a study of another
            config or of other code, or every trial has failed.
        KeyboardInterrupt: After Ctrl-C. The study keeps the trials that had ended.
    """
    require("tune", "optuna")
    require("train", "tensorboard")  # Without it, every trial would fail.
    trials, progress = checks.integer("trials", trials, 1), checks.flag("progress", progress)
    accept_changes = checks.flag("accept_changes", accept_changes)
    source, settings = config if isinstance(config, WithSettings) else (config, ())
    out = results_folder(out, source, "tune-", "tune")
    base, given = load(source, settings, out), _as_stored(search)
    held = flattened(dict(read_setting(text, "--set") for text in settings))
    with naming(source):
        check_early(base)
    # These modules import torch and Optuna, so the usual mistakes are found before this point.
    from dicegym.train.sb3.global_rngs import keeping_rngs
    from .search_space import samples, search_space
    from .study import Study, stored_space

    # Digest the calling script first. Checking the search runs the script's code, which can change
    # the script's variables.
    of_script = script_digests([base])
    with keeping_rngs():
        space = search_space(base, given, held, stored_space(out))
        # The choices of a search may name code and files too.
        variants = [base, *(base.with_settings({k: v}) for k in space for v in samples(space[k]))]
        of_script = script_digests(variants) | of_script
        digests = {k: v for each in variants for k, v in current_digests(each, of_script).items()}
        with locked(out):
            study = Study(out, base, space)
            study.check_code(digests, len(study.counted()) < trials, accept_changes)
            return _search(study, trials, progress)


def _as_stored(search: Mapping[str, object] | None) -> dict[str, object]:
    """Convert a search to what study.json will hold. For the default search, that is empty."""
    if search is None:
        return {}
    if not (given := checks.mapping("search", search)):
        raise InputError("search is empty: give keys to search, or None for the default search")
    for key, values in given.items():
        # A tuple is ambiguous: it could list choices, but other libraries read a pair as a range.
        if isinstance(values, tuple):
            raise invalid_value(f"the search of {key}", values, "a list, or have low and high")
        if checks.is_list(values):
            given[key] = [
                os.fspath(value) if isinstance(value, Path) else value for value in values
            ]
    return dict(as_paths(given))


def _search(study: "Study", trials: int, progress: bool) -> TuneResult:
    """Add trials until the study has enough, and keep `best.yaml` up to date."""
    from dicegym.train.config.defaults import resolve
    from .trial import run_trial, trial_row

    def write_best() -> None:
        best = resolve(study.config.with_settings(study.best().params))
        replace_outputs(study.out, {"best.yaml": as_yaml(best.stated()).encode()})

    with progress_bar("tune", trials, progress) as advance:
        while len(study.counted()) < trials:
            run_trial(study)
            if study.complete():
                write_best()
                advance(len(study.counted()), f"best objective so far {study.best().value:z.3f}")
    if not (complete := study.complete()):
        raise InputError(f"every trial has failed: the tracebacks are in {study.out}")
    write_best()
    best = study.best()
    assert best.value is not None
    if len(complete) > 1 and len({trial.value for trial in complete}) == 1:
        warn(f"every complete trial scored {best.value:z.3f}: the best is merely the first")
    return TuneResult(
        out=study.out,
        config=study.out / "best.yaml",
        trials=len(study.counted()),
        pruned=len(study.pruned()),
        failed=study.errors(),
        best_value=best.value,
        best_settings=best.params,
        rows=[trial_row(trial) for trial in study.counted()],
    )
