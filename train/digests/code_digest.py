"""Telling whether the user's code and agent files are still those that made a run's results.

A config holds only the names of code and files, so each run stores a digest (a hash) for each of
those names in `run.json`. When the user accepts a change, the run also stores the new digest. A
report can then pool that run with later seeds, and say that the run came before the change.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dicegym.agents.sources import AGENT_FILES
from dicegym.common.errors import InputError
from dicegym.common.imports import MAIN, import_object, is_import_path
from dicegym.common.text import leaves
from dicegym.train.config.config import Config
from dicegym.train.results.record import RunRecord
from .module_source import Name, UsedSource
from .script_source import describe_script_object
from .upgrade_digests import CODE_PREFIX, is_old_digest, upgrade_digests

Digests = dict[str, str]
"""A digest for each import path and each file that a config names."""

RECEIVED_SCRIPT: Digests = {}
"""In a benchmark's worker, the digests of the calling script, whose source the worker lacks.

A run outside a benchmark has no digest of its script, because the script's variables change as it
loops over seeds.
"""
_KEYS_OF_FILES = ("opponents", "opponent", "init_from", "start_states")


class RunDigests(NamedTuple):
    """The two fields of `run.json` that hold digests."""

    own: Digests
    """The digests of the code and the files that the run began with."""
    accepted: Digests
    """For each name that has changed since, the digest of the version that the user accepted."""

    @classmethod
    def of(cls, record: RunRecord, today: Digests, experiment: Path | None = None) -> "RunDigests":
        """Read a run's digests, and convert any that version 0.3.0 stored.

        `today` holds the digests of the code and files as they are now. `experiment` is the folder
        that holds all seeds of the run's experiment.
        """
        return cls(upgrade_digests(record.digests, today, experiment), record.accepted_digests)

    def unknown(self, today: Digests) -> list[str]:
        """List the names for which the run has stored no digest."""
        return [name for name in today if name not in self.own and name not in self.accepted]

    def changed(self, today: Digests) -> list[str]:
        """List the names whose current digest is neither the original one nor an accepted one."""
        return [
            name
            for name, digest in today.items()
            if digest not in (self.own.get(name), self.accepted.get(name))
            and name not in self.unknown(today)
        ]

    def accepting(self, today: Digests, but: Collection[str] = ()) -> "RunDigests":
        """Return a copy that accepts the current version of every name that is not in `but`."""
        latest = self.accepted | {name: today[name] for name in today if name not in but}
        return RunDigests(self.own, {k: v for k, v in latest.items() if v != self.own.get(k)})


def run_digests(config: Config, earlier: RunRecord | None = None) -> RunDigests:
    """Return the digests for a run's record. `earlier` is the record of work that it continues."""
    today = current_digests(config, RECEIVED_SCRIPT)
    if earlier is None:
        return RunDigests(today, {})
    stored = RunDigests.of(earlier, today)
    return stored.accepting(today, but=stored.unknown(today))


def check_resumed_code(
    folder: Path, config: Config, record: RunRecord, accept_changes: bool = False
) -> None:
    """Refuse to resume a run with other agent files, or to extend a finished run with other code.

    An unfinished run may be resumed with changed code, so that the user can fix a bug. The file
    `init_from` is not read again, so it may change too.
    """
    today = current_digests(config, RECEIVED_SCRIPT)
    changed = [
        name
        for name in RunDigests.of(record, today).changed(today)
        if (record.is_finished if is_import_path(name) else name != config.init_from)
    ]
    if changed and not (accept_changes and can_be_accepted(changed, config)):
        raise InputError(
            f"{' and '.join(changed)} changed after the run in {folder} began"
        ).with_advice("Undo the change, or start a new run")


def can_be_accepted(names: Iterable[str], config: Config) -> bool:
    """Tell whether the user may accept changes to these names.

    A change to the evaluation opponent's file cannot be accepted, since the results before and
    after it would not be comparable.
    """
    return all(is_import_path(name) or name != config.evaluation.opponent for name in names)


def changed_between(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    """List the names whose digests show that two runs had different code or files."""
    return [
        name
        for name, digest in one.items()
        if other.get(name, digest) != digest
        and is_old_digest(name, digest) == is_old_digest(name, other[name])
    ]


def current_digests(config: Config, script: Mapping[str, str]) -> Digests:
    """Digest the modules and the files that a config names. `script` is from `script_digests`."""
    digests = {}
    for key, name in _texts_in(config):
        if is_import_path(name):
            module, _, attributes = name.partition(":")
            source = UsedSource()
            source.add_from_config(Name(module, tuple(attributes.split("."))))
            if parts := source.parts():
                digests[name] = CODE_PREFIX + _digest(parts)
            elif name in script:
                digests[name] = script[name]
        elif key.endswith(_KEYS_OF_FILES):
            path = Path(name).expanduser()
            if files := list(filter(Path.is_file, [path, *(path / each for each in AGENT_FILES)])):
                digests[name] = _digest([hashlib.sha256(f.read_bytes()).hexdigest() for f in files])
    return digests


def script_paths(configs: Iterable[Config]) -> list[str]:
    """List the import paths in the configs that name something in the calling script."""
    paths = {text for config in configs for _, text in _texts_in(config) if is_import_path(text)}
    return sorted(path for path in paths if path.startswith(f"{MAIN}:"))


def script_digests(configs: Iterable[Config]) -> Digests:
    """Digest what the configs name in the calling script or notebook, as it is at this moment."""
    return {
        path: CODE_PREFIX + _digest(describe_script_object(import_object(path)))
        for path in script_paths(configs)
    }


def _texts_in(config: Config) -> Iterator[tuple[str, str]]:
    """Yield each piece of text in a config, with the dotted key that it stands under."""
    for key, value in leaves(config.model_dump(exclude={"labels"})):
        if isinstance(value, str):
            yield key, value


def _digest(parts: list[str]) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
