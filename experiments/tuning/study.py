"""A study's folder: its config and its search are in `study.json`, its trials in `study.log`."""

import os
from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.files import is_unused, read_json, write_json
from dicegym.common.notices import warn
from dicegym.experiments.suites.code_changes import check_changes
from dicegym.train.config.config import Config
from dicegym.train.config.defaults import resolve
from dicegym.train.config.loading import load
from dicegym.train.config.roles import OF_A_RUN
from dicegym.train.config.settings import overlap
from dicegym.train.config.upgrade import upgrade_study
from dicegym.train.digests.code_digest import Digests, RunDigests
from dicegym.train.digests.upgrade_digests import upgrade_digests
from .search_space import Space

FORMAT = 1
_STUDY_FILE, _JOURNAL = "study.json", "study.log"
_RANDOM_TRIALS = 10
_UNPRUNED_TRIALS = 5


class _NoLock:
    """A dummy in place of Optuna's lock file, which a killed process would leave behind.

    That lock is not needed, because `tune` locks the study's whole folder.
    """

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def stored_space(out: Path) -> Space | None:
    """Read the search of the study in `out`, or return `None` if the folder is new."""
    if is_unused(out):
        return None
    if not (path := out / _STUDY_FILE).is_file():
        raise InputError(f"{out} is not empty, and holds no study: choose a new --out")
    return checks.mapping(f"space in {path}", read_json(path, FORMAT).get("space"))


class Study:
    """A new or continued study. The caller must hold the lock of the folder `out`."""

    def __init__(self, out: Path, config: Config, space: Space) -> None:
        self.out, self.config, self.space = out, config, space
        self._start_or_check_files()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        journal = JournalFileBackend(str(out / _JOURNAL), _NoLock())  # type: ignore[arg-type]
        self.optuna = optuna.create_study(
            study_name="dicegym",
            storage=JournalStorage(journal),
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(
                n_startup_trials=_UNPRUNED_TRIALS, n_warmup_steps=config.steps // 3
            ),
            load_if_exists=True,
        )
        # A trial that is still marked as running was killed. Mark it as failed, since the sampler
        # may avoid the settings of running trials.
        for trial in self._in_state(TrialState.RUNNING):
            self.optuna.tell(trial.number, state=TrialState.FAIL)
        seed = (config.seed + len(self.optuna.trials)) % 2**32
        self.optuna.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        # If no trial is complete, the cause was probably the code and not the sampled values. So
        # the failed trials so far do not count towards the study's size.
        if not self.complete():
            self.optuna.set_user_attr("first_counted", len(self.optuna.trials))

    def complete(self) -> list[FrozenTrial]:
        return self._in_state(TrialState.COMPLETE)

    def pruned(self) -> list[FrozenTrial]:
        return self._in_state(TrialState.PRUNED)

    def errors(self) -> dict[int, str]:
        """Return the error of each failed trial by its number. An interrupted trial has no error.

        Failures before `first_counted` are left out: see the constructor.
        """
        trials = self.optuna.trials[self.optuna.user_attrs.get("first_counted", 0) :]
        return {t.number: t.user_attrs["error"] for t in trials if "error" in t.user_attrs}

    def counted(self) -> list[FrozenTrial]:
        """List the trials that count towards the study's size: complete, pruned and failed ones."""
        errors, ended = self.errors(), (TrialState.COMPLETE, TrialState.PRUNED)
        return [t for t in self.optuna.trials if t.state in ended or t.number in errors]

    def best(self) -> FrozenTrial:
        """Return the best complete trial. Settings that failed in other trials rank last."""
        counted = self.counted()

        def merit(trial: FrozenTrial) -> tuple[float, float | None]:
            states = [other.state for other in counted if other.params == trial.params]
            return -states.count(TrialState.FAIL) / len(states), trial.value

        return max(self.complete(), key=merit)

    def check_code(self, today: Digests, adds_trials: bool, accept_changes: bool) -> None:
        """Refuse to continue with other code than earlier trials had, unless that is accepted."""
        path = self.out / _STUDY_FILE
        stored = read_json(path, FORMAT)
        digests = checks.mapping(f"digests in {path}", stored.get("digests", {}))
        before = RunDigests(upgrade_digests(digests, today, self.out), {})
        updated = stored | {"digests": today} if today else stored
        if self.complete():
            check_changes(
                before,
                today,
                self.config,
                self.out,
                adds_results=adds_trials,
                accept_changes=accept_changes,
            )
            if before.changed(today) or (before.unknown(today) and adds_trials):
                updated["trials_before_change"] = len(self.optuna.trials)
            elif before.unknown(today):  # The code of these trials stays unknown.
                updated = stored
        if updated != stored:
            write_json(path, updated)
        if first := updated.get("trials_before_change"):
            warn(
                f"the trials with numbers below {first} came before a change to your code or files"
            )

    def _in_state(self, state: TrialState) -> list[FrozenTrial]:
        return self.optuna.get_trials(deepcopy=False, states=[state])

    def _start_or_check_files(self) -> None:
        """Start a study in a new folder, or make sure that the study there is the same one."""
        path, journal = self.out / _STUDY_FILE, self.out / _JOURNAL
        if not path.is_file():
            config = self.config.model_dump(mode="json")
            write_json(path, {"format": FORMAT, "config": config, "space": self.space})
            return
        stored = upgrade_study(read_json(path, FORMAT))
        earlier = resolve(load(checks.mapping(f"config in {path}", stored.get("config"))))
        changed = [
            str(difference)
            for difference in earlier.differences(resolve(self.config), OF_A_RUN)
            if not any(overlap(difference.key, searched) for searched in self.space)
        ]
        if changed or stored.get("space") != self.space:
            raise InputError(
                f"{self.out} holds a study of another config or search, which differs in "
                f"{changed[0] if changed else 'the search'}: choose a new --out"
            )
        if journal.is_file():  # A full disk can leave half a line, to which Optuna would append.
            os.truncate(journal, journal.read_bytes().rfind(b"\n") + 1)
