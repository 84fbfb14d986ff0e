"""Keeping the results of different code apart, unless the user accepts the change."""

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from dicegym.common.errors import InputError
from dicegym.common.files import read_json, write_json
from dicegym.train.config.config import Config
from dicegym.train.digests.code_digest import Digests, RunDigests, can_be_accepted
from dicegym.train.results.record import FORMAT, RECORD_FILE, RunRecord
from dicegym.train.runs.locks import FolderInUseError, locked
from dicegym.train.runs.run_folder import RunFolder
from .run_status import run_status


def check_changes(
    stored: RunDigests,
    today: Digests,
    config: Config,
    folder: Path,
    *,
    adds_results: bool,
    accept_changes: bool,
) -> None:
    """Raise an error if the user's code or files have changed since the results in `folder`.

    If the caller `adds_results`, it is also an error that the stored results do not record which
    code made them. `accept_changes` allows both cases, unless the file of the evaluation opponent
    has changed.
    """
    changed, unknown = stored.changed(today), stored.unknown(today) if adds_results else []
    anew = f"To start anew, delete {folder} or choose another --out"
    if not can_be_accepted(changed, config):
        raise InputError(
            f"{config.evaluation.opponent} changed after the results in {folder} were made, so "
            f"further results would be measured against another agent. {anew}"
        )
    if accept_changes or not (changed or unknown):
        return
    cause = (
        f"{' and '.join(changed)} changed after the results in {folder} were made"
        if changed
        else f"the results in {folder} do not record which version of {unknown[0]} made them"
    )
    raise InputError(
        f"{cause}. To keep those results and go on, give --accept-changes (in Python, "
        f"accept_changes=True). {anew}"
    )


def digest_updates(
    seeds: Iterable[Path], today: Digests, config: Config, accept_changes: bool
) -> dict[Path, RunDigests]:
    """Check the code of an experiment's runs, and return the digests that they must now store.

    Args:
        seeds: The folders of all the experiment's planned runs.
        today: The digests of the code and the files as they are now.
        config: The experiment's config.
        accept_changes: Whether the user has accepted any change.
    """
    records = {folder: _record_in(folder) for folder in seeds}
    adds_results = not all(record.is_finished for record in records.values())
    updates = {}
    for folder, record in records.items():
        if not record.status:
            continue
        stored = RunDigests.of(record, today, folder.parent)
        if _has_results_to_keep(folder, record):
            check_changes(
                stored,
                today,
                config,
                folder.parent,
                adds_results=adds_results,
                accept_changes=accept_changes,
            )
        elif not (accept_changes and can_be_accepted(stored.changed(today), config)):
            continue
        updated = stored.accepting(today, but=() if adds_results else stored.unknown(today))
        if updated != (record.digests, record.accepted_digests):
            updates[folder] = updated
    return updates


def store_digests(updates: Mapping[Path, RunDigests]) -> None:
    """Replace the digests in the runs' records, and leave all else in those files as it is."""
    for folder, digests in updates.items():
        # Skip a run that is in progress, since it would overwrite the new digests. The next call of
        # `benchmark` then asks the user to accept the change again.
        with contextlib.suppress(FolderInUseError), locked(folder, patience=0):
            record = read_json(folder / RECORD_FILE, FORMAT)
            record |= {"digests": digests.own, "accepted_digests": digests.accepted}
            write_json(folder / RECORD_FILE, record)


def _record_in(folder: Path) -> RunRecord:
    with contextlib.suppress(InputError):  # `sort_runs` reports a record that cannot be read.
        return RunFolder(folder).record()
    return RunRecord()


def _has_results_to_keep(folder: Path, record: RunRecord) -> bool:
    """Tell whether the run is finished, or was stopped with training that it will resume from.

    A run that has failed does not count, because changing the code is how the user fixes it.
    """
    has_trained = bool(record.steps and RunFolder(folder).checkpoints.paths())
    return record.is_finished or (has_trained and run_status(folder) != "failed")
